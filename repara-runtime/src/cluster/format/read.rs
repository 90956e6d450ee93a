//! Reads a value, and refuses it unless its type asks for just what was written.

use super::{Error, Kind, Name, Result, Shape, error};
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

const OTHER_SHAPE: &str = "its `Serialize` and `Deserialize` disagree on a type, as with `serialize_with` alone";

/// The value must take up all of the `input`.
#[inline]
pub(crate) fn read<'de, T: Deserialize<'de>>(input: &'de [u8]) -> Result<T> {
    let mut reader = Reader { input, shape: Shape::default() };
    let value = T::deserialize(&mut reader)?;
    if reader.input == reader.shape.bytes() { Ok(value) } else { Err(error(OTHER_SHAPE)) }
}

struct Reader<'de> {
    input: &'de [u8],
    shape: Shape,
}

impl<'de> Reader<'de> {
    #[inline]
    fn take<T: Deserialize<'de>>(&mut self) -> Result<T> {
        let (primitive, rest) = postcard::take_from_bytes(self.input).map_err(|_| error(OTHER_SHAPE))?;
        self.input = rest;
        Ok(primitive)
    }

    #[inline]
    fn take_as<T: Deserialize<'de>>(&mut self, kind: Kind) -> Result<T> {
        self.shape.add(kind);
        self.take()
    }

    /// Lets `visit` read a compound's elements, and makes sure that it reads them all.
    #[inline]
    fn elements<T>(&mut self, length: usize, visit: impl FnOnce(&mut Elements<'_, 'de>) -> Result<T>) -> Result<T> {
        let mut elements = Elements { reader: self, left: length };
        let value = visit(&mut elements)?;
        if elements.left > 0 {
            return Err(error(format_args!("{length} elements are written, and {} read", length - elements.left)));
        }
        self.shape.add(Kind::End);
        Ok(value)
    }
}

macro_rules! primitives {
    ($($method:ident($visit:ident) as $kind:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.take_as(Kind::$kind)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    primitives! {
        deserialize_bool(visit_bool) as Bool
        deserialize_i8(visit_i8) as I8
        deserialize_i16(visit_i16) as I16
        deserialize_i32(visit_i32) as I32
        deserialize_i64(visit_i64) as I64
        deserialize_i128(visit_i128) as I128
        deserialize_u8(visit_u8) as U8
        deserialize_u16(visit_u16) as U16
        deserialize_u32(visit_u32) as U32
        deserialize_u64(visit_u64) as U64
        deserialize_u128(visit_u128) as U128
        deserialize_f32(visit_f32) as F32
        deserialize_f64(visit_f64) as F64
        deserialize_char(visit_char) as Char
        deserialize_str(visit_borrowed_str) as Text
        deserialize_string(visit_borrowed_str) as Text
        deserialize_bytes(visit_borrowed_bytes) as Bytes
        deserialize_byte_buf(visit_borrowed_bytes) as Bytes
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    /// Such a type guesses what it was from the data, and nothing shows a wrong guess.
    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(error("serde's `untagged`, `tag` and `flatten`, and types such as `serde_json::Value`, cannot be sent"))
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.take_as(Kind::Option)? { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let length = self.take_as(Kind::Sequence)?;
        self.elements(length, |elements| visitor.visit_seq(elements))
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let length = self.take_as(Kind::Map)?;
        self.elements(length, |entries| visitor.visit_map(entries))
    }

    /// Some types ask for the longest tuple that they might be, so only the shape tells if they read too little.
    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.shape.add(Kind::Tuple);
        let value = visitor.visit_seq(Elements { reader: self, left: length })?;
        self.shape.add(Kind::End);
        Ok(value)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, name: Name, length: usize, visitor: V) -> Result<V::Value> {
        let written: usize = self.take_as(Kind::Tuple)?;
        if written != length {
            return Err(error(format_args!(
                "`{name}` is written with {written} fields and read with {length}, as with `skip_serializing_if`"
            )));
        }
        self.elements(length, |fields| visitor.visit_seq(fields))
    }

    /// The fields go to the visitor as a sequence. From a map it would quietly fill in those that are missing.
    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(self, name: Name, known: &'static [Name], visitor: V) -> Result<V::Value> {
        let length = self.take_as(Kind::Struct)?;
        let mut fields = Fields { reader: self, name, known, is_complete: length == known.len(), left: length };
        let value = visitor.visit_seq(&mut fields)?;
        if fields.left > 0 {
            return Err(unread_field(name, fields.reader.take()?));
        }
        self.shape.add(Kind::End);
        Ok(value)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, name: Name, known: &'static [Name], visitor: V) -> Result<V::Value> {
        let written: &[u8] = self.take_as(Kind::Variant)?;
        let mut matches = known.iter().filter(|variant| variant.as_bytes() == written);
        match (matches.next(), matches.next()) {
            (Some(variant), None) => visitor.visit_enum(Variant { reader: self, name: variant }),
            (Some(variant), Some(_)) => Err(error(format_args!("`{name}` has two variants named `{variant}`"))),
            // The visitor would take it for the variant that is marked `other`.
            (None, _) => {
                let written = String::from_utf8_lossy(written);
                Err(error(format_args!("`{name}` writes the variant `{written}`, but doesn't read it")))
            }
        }
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Elements<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Elements<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        // A length that was misread must not reserve more than the input could fill.
        Some(self.left.min(self.reader.input.len()))
    }
}

impl<'de> de::MapAccess<'de> for Elements<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        de::SeqAccess::size_hint(self)
    }
}

struct Fields<'a, 'de> {
    reader: &'a mut Reader<'de>,
    name: Name,
    /// The names that the struct reads after the latest field, in order. Aliases are among them.
    known: &'static [Name],
    /// As many fields are written as it has names.
    is_complete: bool,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Fields<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.left == 0 {
            return if self.is_complete { Ok(None) } else { Err(unwritten_field(self.name)) };
        }
        self.left -= 1;
        let written: &[u8] = self.reader.take()?;
        let at = self.known.iter().position(|field| field.as_bytes() == written);
        let at = at.ok_or_else(|| unread_field(self.name, written))?;
        self.known = &self.known[at + 1..];
        seed.deserialize(&mut *self.reader).map(Some)
    }
}

#[cold]
fn unread_field(name: Name, field: &[u8]) -> Error {
    error(format_args!("`{name}` writes the field `{}`, but doesn't read it", String::from_utf8_lossy(field)))
}

#[cold]
fn unwritten_field(name: Name) -> Error {
    error(format_args!("`{name}` reads a field that it doesn't write, as with `skip_serializing`"))
}

struct Variant<'a, 'de> {
    reader: &'a mut Reader<'de>,
    name: Name,
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Error;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(BorrowedStrDeserializer::new(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Error;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.reader)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.reader.deserialize_tuple_struct(self.name, length, visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, known: &'static [Name], visitor: V) -> Result<V::Value> {
        self.reader.deserialize_struct(self.name, known, visitor)
    }
}
