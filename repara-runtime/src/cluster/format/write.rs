//! Writes a value, and refuses one that is known not to read back.

use super::{Error, Kind, Name, Result, Shape, error};
use serde::ser::{self, Serialize, Serializer};

/// Appends the value to `out`.
#[inline]
pub(crate) fn write<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    let mut writer = Writer { out, shape: Shape::default() };
    value.serialize(&mut writer)?;
    writer.out.extend(writer.shape.bytes());
    Ok(())
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    shape: Shape,
}

impl Writer<'_> {
    #[inline]
    fn put(&mut self, primitive: impl Serialize) -> Result<()> {
        postcard::to_io(&primitive, &mut *self.out).map(drop).map_err(error)
    }

    #[inline]
    fn put_as(&mut self, kind: Kind, primitive: impl Serialize) -> Result<()> {
        self.shape.add(kind);
        self.put(primitive)
    }

    #[inline]
    fn open(&mut self, kind: Kind, length: Option<usize>) -> Result<&mut Self> {
        let length = length.ok_or_else(|| error("it has a map or a sequence of unknown length, as `flatten` makes"))?;
        self.put_as(kind, length)?;
        Ok(self)
    }
}

macro_rules! primitives {
    ($($method:ident($type:ty) as $kind:ident)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<()> {
            self.put_as(Kind::$kind, value)
        }
    )*};
}

impl Serializer for &mut Writer<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeMap = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    primitives! {
        serialize_bool(bool) as Bool
        serialize_i8(i8) as I8
        serialize_i16(i16) as I16
        serialize_i32(i32) as I32
        serialize_i64(i64) as I64
        serialize_i128(i128) as I128
        serialize_u8(u8) as U8
        serialize_u16(u16) as U16
        serialize_u32(u32) as U32
        serialize_u64(u64) as U64
        serialize_u128(u128) as U128
        serialize_f32(f32) as F32
        serialize_f64(f64) as F64
        serialize_char(char) as Char
        serialize_str(&str) as Text
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result<()> {
        self.put_as(Kind::Bytes, serde_bytes::Bytes::new(value))
    }

    #[inline]
    fn serialize_none(self) -> Result<()> {
        self.put_as(Kind::Option, false)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        self.put_as(Kind::Option, true)?;
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<()> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self> {
        self.open(Kind::Sequence, length)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Self> {
        self.open(Kind::Map, length)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.shape.add(Kind::Tuple);
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, length: usize) -> Result<Self> {
        self.open(Kind::Tuple, Some(length))
    }

    #[inline]
    fn serialize_struct(self, _: Name, length: usize) -> Result<Self> {
        self.open(Kind::Struct, Some(length))
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<()> {
        self.put_as(Kind::Variant, variant)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: Name, _: u32, variant: Name, value: &T) -> Result<()> {
        self.put_as(Kind::Variant, variant)?;
        value.serialize(self)
    }

    #[inline]
    fn serialize_tuple_variant(self, _: Name, _: u32, variant: Name, length: usize) -> Result<Self> {
        self.put_as(Kind::Variant, variant)?;
        self.serialize_tuple_struct(variant, length)
    }

    #[inline]
    fn serialize_struct_variant(self, _: Name, _: u32, variant: Name, length: usize) -> Result<Self> {
        self.put_as(Kind::Variant, variant)?;
        self.serialize_struct(variant, length)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ident)?))* $(; $skip:ident)? })*) => {$(
        impl ser::$compound for &mut Writer<'_> {
            type Ok = ();
            type Error = Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<()> {
                $(self.put($name)?;)?
                value.serialize(&mut **self)
            })*

            // The field would come back as its default, which may not be what it held.
            $(fn $skip(&mut self, name: Name) -> Result<()> {
                Err(error(format_args!("serde's `skip_serializing_if` leaves its `{name}` out")))
            })?

            #[inline]
            fn end(self) -> Result<()> {
                self.shape.add(Kind::End);
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(name); skip_field }
    SerializeStructVariant { serialize_field(name); skip_field }
}
