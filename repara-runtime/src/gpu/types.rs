//! The types that a device has, and their values as its bytes and as its constants.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Of code that doesn't go on, and of a variable that has yet to be set.
    Never,
    Bool,
    Integer {
        bits: usize,
        is_signed: bool,
    },
    Float {
        bits: usize,
    },
    Tuple(Vec<Type>),
    Array(Box<Type>, usize),
    Slice(Box<Type>),
}

impl Type {
    pub(super) const U32: Self = Self::Integer { bits: 32, is_signed: false };
    pub(super) const U64: Self = Self::Integer { bits: 64, is_signed: false };
    pub(super) const USIZE: Self = Self::Integer { bits: usize::BITS as usize, is_signed: false };

    /// Its size and its alignment in C, where nothing is empty.
    pub(super) fn layout(&self) -> (usize, usize) {
        match self {
            Self::Never | Self::Bool => (1, 1),
            Self::Integer { bits, .. } | Self::Float { bits } => (bits / 8, bits / 8),
            Self::Slice(_) => (16, 8),
            Self::Array(element, length) => (element.layout().0.saturating_mul(*length.max(&1)), element.layout().1),
            Self::Tuple(fields) => {
                let add =
                    |(end, most): (usize, usize), (size, align)| (end.next_multiple_of(align) + size, most.max(align));
                let (end, align) = fields.iter().map(Self::layout).fold((0, 1), add);
                (end.max(1).next_multiple_of(align), align)
            }
        }
    }

    /// The C name of a number or a `bool`.
    pub(super) fn scalar_name(&self) -> Option<String> {
        match *self {
            Self::Bool => Some("uchar".to_owned()),
            Self::Float { bits } => Some(if bits == 32 { "float" } else { "double" }.to_owned()),
            Self::Integer { bits, is_signed } => {
                let name = ["char", "short", "int", "long"][bits.ilog2() as usize - 3];
                Some(format!("{}{name}", if is_signed { "" } else { "u" }))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => write!(f, "!"),
            Self::Bool => write!(f, "bool"),
            Self::Integer { bits, is_signed } => write!(f, "{}{bits}", if *is_signed { 'i' } else { 'u' }),
            Self::Float { bits } => write!(f, "f{bits}"),
            Self::Tuple(fields) => write!(f, "({})", Vec::from_iter(fields.iter().map(Self::to_string)).join(", ")),
            Self::Array(element, length) => write!(f, "[{element}; {length}]"),
            Self::Slice(element) => write!(f, "[{element}]"),
        }
    }
}

/// What a device function may be given, and what its constants may be. A reference stands for what it refers to.
#[diagnostic::on_unimplemented(
    message = "a device function cannot use a `{Self}`",
    note = "it takes integers of up to 64 bits, `f32`, `f64`, `bool`, tuples and arrays of those, and shared slices"
)]
pub trait Data {
    fn ty() -> Type;

    /// Appends it, as C lays it out. The bytes so far end at its alignment.
    fn put(&self, bytes: &mut Vec<u8>);

    /// Its initializer in C.
    fn text(&self) -> String;

    /// Of a slice.
    fn length(&self) -> Option<usize> {
        None
    }
}

/// Data that borrows nothing.
#[diagnostic::on_unimplemented(
    message = "a device function cannot return a `{Self}`, or take one inside a tuple, an array or a slice",
    note = "these may be integers of up to 64 bits, `f32`, `f64`, `bool`, and tuples and arrays of those"
)]
pub trait Plain: Data + Sized {
    const ALIGN: usize;

    /// Reads it at the next aligned place from `at` on, and moves `at` past it.
    fn take(bytes: &[u8], at: &mut usize) -> Self;

    fn has_nan(&self) -> bool;
}

#[diagnostic::on_unimplemented(
    message = "a device function cannot do this with a `{Self}`",
    note = "only numbers of up to 64 bits and `bool` are compared, cast, or have their methods called"
)]
pub trait Scalar: Data {}

macro_rules! numbers {
    ($($($number:ident)* => $ty:expr, $text:expr, $is_nan:expr;)*) => {$($(
        impl Scalar for $number {}

        impl Data for $number {
            fn ty() -> Type {
                $ty(8 * size_of::<Self>())
            }

            #[inline]
            fn put(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_le_bytes());
            }

            fn text(&self) -> String {
                format!("({}){}", Self::ty().scalar_name().expect("it is a number"), $text(*self as _))
            }
        }

        impl Plain for $number {
            const ALIGN: usize = size_of::<Self>();

            #[inline]
            fn take(bytes: &[u8], at: &mut usize) -> Self {
                *at = at.next_multiple_of(Self::ALIGN) + Self::ALIGN;
                Self::from_le_bytes(*bytes[..*at].last_chunk().expect("it has been written"))
            }

            #[inline]
            fn has_nan(&self) -> bool {
                $is_nan(*self as _)
            }
        }
    )*)*};
}

numbers! {
    u8 u16 u32 u64 usize => |bits| Type::Integer { bits, is_signed: false }, integer_text, |_: u8| false;
    i8 i16 i32 i64 isize => |bits| Type::Integer { bits, is_signed: true }, integer_text, |_: u8| false;
    f32 => |bits| Type::Float { bits }, |number: f32| float_text(format!("{number:e}"), "f"), f32::is_nan;
    f64 => |bits| Type::Float { bits }, |number: f64| float_text(format!("{number:e}"), ""), f64::is_nan;
}

fn integer_text(bits: u64) -> String {
    format!("{bits}UL")
}

/// The shortest digits read back as the same number.
fn float_text(digits: String, suffix: &str) -> String {
    match digits.as_str() {
        "NaN" => "(0.0f / 0.0f)".to_owned(),
        "inf" => "(1.0f / 0.0f)".to_owned(),
        "-inf" => "(-1.0f / 0.0f)".to_owned(),
        _ => format!("({digits}{suffix})"),
    }
}

impl Scalar for bool {}

impl Data for bool {
    fn ty() -> Type {
        Type::Bool
    }

    #[inline]
    fn put(&self, bytes: &mut Vec<u8>) {
        bytes.push((*self).into());
    }

    fn text(&self) -> String {
        u8::from(*self).to_string()
    }
}

impl Plain for bool {
    const ALIGN: usize = 1;

    #[inline]
    fn take(bytes: &[u8], at: &mut usize) -> Self {
        u8::take(bytes, at) != 0
    }

    fn has_nan(&self) -> bool {
        false
    }
}

impl<T: Scalar> Scalar for &T {}

impl<T: Data + ?Sized> Data for &T {
    fn ty() -> Type {
        T::ty()
    }

    #[inline]
    fn put(&self, bytes: &mut Vec<u8>) {
        T::put(self, bytes);
    }

    fn text(&self) -> String {
        T::text(self)
    }

    #[inline]
    fn length(&self) -> Option<usize> {
        T::length(self)
    }
}

impl<T: Plain> Data for [T] {
    fn ty() -> Type {
        Type::Slice(T::ty().into())
    }

    fn put(&self, bytes: &mut Vec<u8>) {
        self.iter().for_each(|element| element.put(bytes));
    }

    fn text(&self) -> String {
        format!("{{{}}}", braces(self.iter().map(T::text).collect()))
    }

    fn length(&self) -> Option<usize> {
        Some(self.len())
    }
}

fn braces(parts: Vec<String>) -> String {
    format!("{{{}}}", if parts.is_empty() { "0".to_owned() } else { parts.join(", ") })
}

impl<T: Plain, const N: usize> Data for [T; N] {
    fn ty() -> Type {
        Type::Array(T::ty().into(), N)
    }

    fn put(&self, bytes: &mut Vec<u8>) {
        self[..].put(bytes);
        if N == 0 {
            bytes.resize(bytes.len() + T::ty().layout().0, 0);
        }
    }

    fn text(&self) -> String {
        self[..].text()
    }
}

impl<T: Plain, const N: usize> Plain for [T; N] {
    const ALIGN: usize = T::ALIGN;

    fn take(bytes: &[u8], at: &mut usize) -> Self {
        if N == 0 {
            T::take(bytes, at);
        }
        std::array::from_fn(|_| T::take(bytes, at))
    }

    fn has_nan(&self) -> bool {
        self.iter().any(T::has_nan)
    }
}

macro_rules! tuples {
    ($(($($field:ident $index:tt)*))*) => {$(
        impl<$($field: Plain),*> Data for ($($field,)*) {
            fn ty() -> Type {
                Type::Tuple(vec![$($field::ty()),*])
            }

            fn put(&self, bytes: &mut Vec<u8>) {
                let start = bytes.len();
                $(
                    bytes.resize(bytes.len().next_multiple_of($field::ALIGN), 0);
                    self.$index.put(bytes);
                )*
                bytes.resize(bytes.len().max(start + 1).next_multiple_of(Self::ALIGN), 0);
            }

            fn text(&self) -> String {
                braces(vec![$(self.$index.text()),*])
            }
        }

        impl<$($field: Plain),*> Plain for ($($field,)*) {
            const ALIGN: usize = 1 << (1usize $(| $field::ALIGN)*).ilog2();

            #[allow(unused_variables, clippy::let_unit_value, clippy::unused_unit, reason = "one tuple has no fields")]
            fn take(bytes: &[u8], at: &mut usize) -> Self {
                let start = at.next_multiple_of(Self::ALIGN);
                *at = start;
                let tuple = ($($field::take(bytes, at),)*);
                *at = (*at).max(start + 1).next_multiple_of(Self::ALIGN);
                tuple
            }

            fn has_nan(&self) -> bool {
                false $(|| self.$index.has_nan())*
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6) (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}
