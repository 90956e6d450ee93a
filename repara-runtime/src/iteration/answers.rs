//! An answer is a type, `Yes` or `No`. The macro combines answers with `and`, `or` and `not`, and gives the result to a
//! trait of its own, which only `No` has, and whose message is the refusal.

use std::convert::Infallible;
use std::marker::PhantomData;

pub trait Answer: Copy + Default {
    const IS_YES: bool;
    type And<B: Answer>: Answer;
    type Not: Answer;
    /// Keeps something borrowed, unless the answer is yes.
    type Borrow<'a>: Default;
    /// It has no value unless the answer is yes.
    type Only<T>;

    fn only<T>(value: T) -> Self::Only<T>;
}

#[derive(Clone, Copy, Default)]
pub struct Yes;

#[derive(Clone, Copy, Default)]
pub struct No;

impl Answer for Yes {
    const IS_YES: bool = true;
    type And<B: Answer> = B;
    type Not = No;
    type Borrow<'a> = ();
    type Only<T> = T;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn only<T>(value: T) -> T {
        value
    }
}

impl Answer for No {
    const IS_YES: bool = false;
    type And<B: Answer> = Self;
    type Not = Yes;
    type Borrow<'a> = PhantomData<&'a ()>;
    type Only<T> = Infallible;

    fn only<T>(_: T) -> Infallible {
        unreachable!("the branch is for the other answer")
    }
}

#[inline]
pub fn and<A: Answer, B: Answer>(_: A, _: B) -> A::And<B> {
    Default::default()
}

#[inline]
pub fn not<A: Answer>(_: A) -> A::Not {
    Default::default()
}

#[inline]
pub fn or<A: Answer, B: Answer>(_: A, _: B) -> <<A::Not as Answer>::And<B::Not> as Answer>::Not {
    Default::default()
}

#[inline]
pub fn is_yes<A: Answer>(_: A) -> bool {
    A::IS_YES
}

/// If the answer is no, this can't return, so the borrow checker passes over the code after it.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn only_if<A: Answer, T>(_: A, value: T) -> A::Only<T> {
    A::only(value)
}

/// For code that never runs: the value's type, or one that passes every check if the answer is yes.
pub fn unless<A: Answer, T>(_: A, value: T) -> <A::Not as Answer>::Only<T> {
    A::Not::only(value)
}
