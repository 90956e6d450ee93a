//! Notices a field that `skip_serializing_if` leaves out. postcard writes no names, so it would read the bytes after the
//! gap as that field, and might find nothing wrong with them.

use serde::ser::{self, Serialize, Serializer};
use std::cell::Cell;

/// Wraps a value, a serializer or a part of one, and passes everything on.
pub(super) struct Strict<'a, T> {
    pub inner: T,
    pub skipped: &'a Cell<Option<&'static str>>,
}

impl<T: Serialize + ?Sized> Serialize for Strict<'_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(Strict { inner: serializer, skipped: self.skipped })
    }
}

type Name = &'static str;

macro_rules! leaves {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method(self $(, $argument: $type)*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument),*)
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<T: Serialize + ?Sized>(self $(, $argument: $type)*, value: &T) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument,)* &Strict { inner: value, skipped: self.skipped })
        }
    )*};
}

macro_rules! openers {
    ($($method:ident($($argument:ident: $type:ty),*) -> $parts:ident)*) => {$(
        type $parts = Strict<'a, S::$parts>;

        #[inline]
        fn $method(self $(, $argument: $type)*) -> Result<Self::$parts, S::Error> {
            Ok(Strict { inner: self.inner.$method($($argument),*)?, skipped: self.skipped })
        }
    )*};
}

impl<'a, S: Serializer> Serializer for Strict<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    leaves! {
        serialize_i8(value: i8) serialize_i16(value: i16) serialize_i32(value: i32) serialize_i64(value: i64)
        serialize_u8(value: u8) serialize_u16(value: u16) serialize_u32(value: u32) serialize_u64(value: u64)
        serialize_i128(value: i128) serialize_u128(value: u128) serialize_f32(value: f32) serialize_f64(value: f64)
        serialize_bool(value: bool) serialize_char(value: char) serialize_str(value: &str) serialize_bytes(value: &[u8])
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    wrappers! {
        serialize_some() serialize_newtype_struct(name: Name) serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }

    openers! {
        serialize_seq(length: Option<usize>) -> SerializeSeq
        serialize_map(length: Option<usize>) -> SerializeMap
        serialize_tuple(length: usize) -> SerializeTuple
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant
        serialize_struct(name: Name, length: usize) -> SerializeStruct
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.collect_str(value)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! parts {
    ($($parts:ident { $($method:ident($($key:ident)?))* $(; $skip:ident)? })*) => {$(
        impl<S: ser::$parts> ser::$parts for Strict<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.inner.$method($($key,)? &Strict { inner: value, skipped: self.skipped })
            })*

            $(fn $skip(&mut self, key: Name) -> Result<(), S::Error> {
                self.skipped.set(Some(key));
                Ok(())
            })?

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

parts! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(key); skip_field }
    SerializeStructVariant { serialize_field(key); skip_field }
}
