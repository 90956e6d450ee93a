//! What rustc is asked in the copy of a device function, which never runs.

use super::types::{Data, Plain, Scalar};
use std::marker::PhantomData;

/// Lets rustc check an operand, and changes nothing.
pub fn scalar<T: Scalar>(operand: T) -> T {
    operand
}

#[diagnostic::on_unimplemented(message = "a device function can take a part only of a slice, and not of a `{Self}`")]
pub trait Slice {}

impl<T> Slice for [T] {}
impl<T: Slice + ?Sized> Slice for &T {}

pub fn slice<T: Slice + ?Sized>(whole: &T) -> &T {
    whole
}

/// The type that rustc infers for a literal in the function's own code.
pub struct Literal<T>(PhantomData<T>);

impl<T> Literal<T> {
    pub const UNKNOWN: Self = Self(PhantomData);

    pub fn of(&self, literal: T) -> T {
        literal
    }
}

pub fn same<T>(one: T, _: T) -> T {
    one
}

pub fn any<T>() -> T {
    unreachable!("the copy never runs")
}

#[diagnostic::on_unimplemented(message = "a device function can call this only on an iterator, and not on a `{Self}`")]
pub trait Adapted {}

#[diagnostic::do_not_recommend]
impl<T: Iterator> Adapted for T {}

/// On an iterator, a method of the user's own would be ambiguous with the standard one.
pub fn iterator<T: Adapted>(receiver: T) -> T {
    receiver
}

/// The closure calls `into_iter` in our edition, which doesn't pass over that of arrays.
pub fn iterable<T: IntoIterator>(receiver: T, _: impl FnOnce(T) -> T::IntoIter) -> T {
    receiver
}

/// Before rustc finds a standard method through a reference or an array, it tries the traits in scope. It ends with their
/// methods that take `&mut self` on one of these types. So a decoy there is called only if no method of the user's comes first.
pub trait TriedLast {}

impl<T: Scalar + Plain> TriedLast for &T {}
impl<T, const N: usize> TriedLast for [T; N] {}
impl<T> TriedLast for &&[T] {}

/// What a decoy returns.
pub struct Standard;

/// A receiver whose method is the standard one, if its call with a decoy in scope gives a `T`.
#[diagnostic::on_unimplemented(
    message = "a device function can call only standard methods, and on a `{Self}` this is another",
    label = "it is not that of a number, a slice or an array",
    note = "if a trait in scope has a method of this name, call the standard one on the value: `(*x).abs()`"
)]
pub trait Resolves<T, const IS_OF_ORD: bool> {}

#[diagnostic::do_not_recommend]
impl<R: Data, const IS_OF_ORD: bool> Resolves<Standard, IS_OF_ORD> for &R {}
#[diagnostic::do_not_recommend]
impl<R, const N: usize> Resolves<Standard, false> for [R; N] {}
#[diagnostic::do_not_recommend]
impl<R: Scalar + Ord> Resolves<&R, true> for &R {}

/// Their own methods come before any trait's. The tracer knows which those are.
macro_rules! direct {
    ($($($element:ident in)? [$receiver:ty])*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($element,)? T, const IS_OF_ORD: bool> Resolves<T, IS_OF_ORD> for $receiver {}
    )*};
}

direct!([u8] [u16] [u32] [u64] [usize] [i8] [i16] [i32] [i64] [isize] [f32] [f64] [bool] E in [[E]] E in [&[E]]);

// These are refused as parameters, and need no second error.
direct!([&str] E in [Vec<E>] E in [&Vec<E>]);

/// A receiver, and what its call gave.
pub struct Trial<'a, R: ?Sized, T>(&'a R, PhantomData<T>);

impl<'a, R: ?Sized, T> Trial<'a, R, T> {
    pub fn of(receiver: &'a R, _: impl FnOnce(&'a R) -> T) -> Self {
        Self(receiver, PhantomData)
    }

    pub fn receiver<const IS_OF_ORD: bool>(self) -> &'a R
    where
        R: Resolves<T, IS_OF_ORD>,
    {
        self.0
    }
}

#[diagnostic::on_unimplemented(
    message = "a device function cannot have a `{Self}` on the right of this assignment: write `*` before it",
    note = "with a reference there, Rust evaluates the two sides in the other order"
)]
pub trait ByValue {}

#[diagnostic::do_not_recommend]
impl<T: Plain> ByValue for T {}

pub fn by_value<T: ByValue>(operand: T) -> T {
    operand
}
