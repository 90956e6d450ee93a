//! A serde format in which a value reads back as it was written, or is an error.
//!
//! A type's `Serialize` and `Deserialize` may disagree, and the usual formats then give another value. The compact ones go
//! by position, which a skipped variant or field shifts. The self-describing ones turn `Some(None)` into `None`, fill in
//! a missing field, and let an `untagged` enum take the first variant that fits. So postcard writes only the primitives:
//!
//! | value | bytes |
//! | --- | --- |
//! | option | a `bool`, and the value if there is one |
//! | sequence, map, tuple struct | its length, and its elements |
//! | tuple | its elements |
//! | struct | its length, and each field's name and value |
//! | variant | its name, and its contents |
//!
//! The whole value is followed by its [`Shape`].

mod read;
mod write;

pub(super) use read::read;
pub(super) use write::write;

/// It holds only a message.
type Error = serde::de::value::Error;
type Result<T> = std::result::Result<T, Error>;

type Name = &'static str;

/// What a value is written as, or read as.
#[derive(Clone, Copy)]
enum Kind {
    Bool = 1,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    Char,
    Text,
    Bytes,
    Option,
    Variant,
    Sequence,
    Map,
    Tuple,
    Struct,
    /// Closes each of the four above.
    End,
}

/// A hash of the kinds in a value, in their order. It shows that an `i64` was read as a `u64`, as a tag before each number
/// would, but doesn't double the size of a `Vec<u8>`.
#[derive(Default)]
struct Shape(u32);

impl Shape {
    /// The 32-bit prime of the FNV hash.
    const PRIME: u32 = 0x0100_0193;

    #[inline]
    fn add(&mut self, kind: Kind) {
        self.0 = (self.0 ^ kind as u32).wrapping_mul(Self::PRIME);
    }

    #[inline]
    fn bytes(&self) -> [u8; 4] {
        self.0.to_le_bytes()
    }
}

#[cold]
fn error(message: impl std::fmt::Display) -> Error {
    serde::de::Error::custom(message)
}
