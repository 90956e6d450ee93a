//! Lets the compiler answer what the macro can't tell from syntax.

use super::answers::{Answer, No, Yes};
use super::lend::{Access, Changed, Mode};
use crate::kinds::{Is, Plain};
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

#[inline]
pub fn is_changed<M: Mode>(_: Access<M>) -> M::IsChanged {
    Default::default()
}

/// Asks whether a `T` is of this kind. `(&&&&question).__answer()` takes the first of the `methods` that applies.
pub struct Question<Kind, T: ?Sized>(PhantomData<fn(Kind, &T)>);

#[inline]
pub fn ask<Kind, T: ?Sized>(_: *const T) -> Question<Kind, T> {
    Question(PhantomData)
}

/// A `Read`. Of plain data, only a slice of bytes counts.
pub enum Reader {}

/// A `Write` that isn't plain data.
pub enum Writer {}

/// A closure or a function.
pub enum Function {}

/// A type with a `Drop` of its own, which may show what it holds.
pub enum Dropping {}

/// A type that is `Sync`, and so holds no `Cell` or `RefCell`.
pub enum Shareable {}

pub enum Sendable {}

/// The very function `F`.
pub struct Same<F>(PhantomData<F>);

pub fn ask_if_same<F, T>(_: &F, _: &T) -> Question<Same<F>, T> {
    Question(PhantomData)
}

impl<F> Is<Same<F>> for F {}
impl<T: Sync + ?Sized> Is<Shareable> for T {}
impl<T: Send + ?Sized> Is<Sendable> for T {}
#[allow(drop_bounds, reason = "it is the type's own `Drop` that is asked for")]
impl<T: Drop + ?Sized> Is<Dropping> for T {}
impl<T: io::Read + ?Sized> Is<Reader> for T {}
impl<T: io::Write + ?Sized> Is<Writer> for T {}

/// Asking a vector of integer literals whether it is a `Write` would make them bytes. So plain data is answered first, and
/// this says what a slice is once its type is known.
pub trait Integer {
    type IsByte: Answer;
}

macro_rules! integers {
    ($($answer:ident: $($type:ty)*;)*) => {$($(impl Integer for $type { type IsByte = $answer; })*)*};
}

integers!(Yes: u8; No: u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize;);

pub mod methods {
    use super::*;

    macro_rules! answers {
        ($($name:ident $(<$($parameter:ident),*>)? { $([$($generics:tt)*] $question:ty => $answer:ty;)* })*) => {$(
            pub trait $name $(<$($parameter),*>)? {
                type Answer: Answer;

                #[inline]
                fn __answer(&self) -> Self::Answer {
                    Default::default()
                }
            }

            answers!(@impl ($name $(<$($parameter),*>)?) $([$($generics)*] $question => $answer;)*);
        )*};
        (@impl $name:tt $([$($generics:tt)*] $question:ty => $answer:ty;)*) => {$(
            answers!(@one $name [$($generics)*] $question => $answer);
        )*};
        (@one ($($name:tt)*) [$($generics:tt)*] $question:ty => $answer:ty) => {
            impl<$($generics)*> $($name)* for $question {
                type Answer = $answer;
            }
        };
    }

    answers! {
        IsAPointer {
            [T: ?Sized] &&&Question<Dropping, Box<T>> => No;
            [T: Integer] &&&Question<Reader, &[T]> => T::IsByte;
            [T: Integer] &&&Question<Reader, &mut &[T]> => T::IsByte;
        }
        IsPlainData {
            [T: Is<Plain> + ?Sized] &&Question<Reader, T> => No;
            [T: Is<Plain> + ?Sized] &&Question<Writer, T> => No;
            [T: Is<Plain> + ?Sized] &&Question<Dropping, T> => No;
        }
        IsOfTheKind { [Kind, T: Is<Kind> + ?Sized] &Question<Kind, T> => Yes; }
        TakesNothing { [F: FnMut() -> R + ?Sized, R] &Question<Function, F> => Yes; }
        TakesOne<A> { [F: FnMut(A) -> R + ?Sized, A, R] &Question<Function, F> => Yes; }
        TakesTwo<A, B> { [F: FnMut(A, B) -> R + ?Sized, A, B, R] &Question<Function, F> => Yes; }
        IsOpaque { [Kind, T: ?Sized] Question<Kind, T> => No; }
    }
}

/// An item of the iterator, for a pattern to take apart in code that never runs.
pub fn item_of<I: Iterator>(_: &I) -> I::Item {
    unreachable!("only its type is asked for")
}

/// Stands for a variable in a copy of a `for`'s header that never runs. As a `Handle` does, it learns of any change.
pub struct Spy<T: ?Sized, M>(Access<M>, PhantomData<*mut T>);

impl<T: ?Sized, M: Mode> Spy<T, M> {
    pub fn on(_: *const T, access: Access<M>) -> Self {
        Self(access, PhantomData)
    }

    /// Also gives the `copy` the types that the loop's body has settled. It is no method, which would hide one of the variable's.
    pub fn sees_a_change<I: Iterator>(_: &I, _copy: impl IntoIterator<Item = I::Item>, spy: &Self) -> M::IsChanged {
        is_changed(spy.0)
    }
}

impl<T: ?Sized, M> Deref for Spy<T, M> {
    type Target = T;

    fn deref(&self) -> &T {
        unreachable!("the copy never runs")
    }
}

impl<T: ?Sized> DerefMut for Spy<T, Changed> {
    fn deref_mut(&mut self) -> &mut T {
        unreachable!("the copy never runs")
    }
}

/// Makes the compiler see to it that the closure is called once at most.
#[inline]
pub fn once<F: FnOnce() -> R, R>(closure: F) -> F {
    closure
}
