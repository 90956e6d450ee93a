//! An answer is a type, `Yes` or `No`. The macro combines answers with `and`, `or` and `not`, and gives the result to a
//! trait of its own, which only `No` has, and whose message is the refusal.

use std::marker::PhantomData;

pub trait Answer: Copy + Default {
    const IS_YES: bool;
    type And<B: Answer>: Answer;
    type Not: Answer;
    /// Keeps something borrowed, unless the answer is yes.
    type Borrow<'a>: Default;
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
}

impl Answer for No {
    const IS_YES: bool = false;
    type And<B: Answer> = Self;
    type Not = Yes;
    type Borrow<'a> = PhantomData<&'a ()>;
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
