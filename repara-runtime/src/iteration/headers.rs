//! A loop's header, and the kinds of it whose items any thread may begin.

use super::Here;
use super::exits::{Never, Witness};
use crate::kinds::{Is, Simple, Text};
pub use crate::setup::Carriage;
use std::mem::MaybeUninit;

/// A loop's iterator, or a wrapper that must know where it runs.
pub trait Header {
    type Item;
    /// What is read for an item that another thread may begin, and what such values point into.
    type Value;
    type Store: Default;

    const CARRIAGE: Carriage = Carriage::None;

    /// `here` is the poll that the item will begin in. Inline, there may be none.
    unsafe fn next_item(&mut self, here: Option<Here>) -> Option<Self::Item>;

    /// Fills the first of `values`, and returns how many. It may block only before the first. At the end it returns 0.
    unsafe fn read(&mut self, _values: &mut [MaybeUninit<Self::Value>], _: &mut Self::Store, _: Here) -> usize {
        unreachable!("its items aren't carried")
    }

    /// The value's store hasn't been emptied since it was read.
    unsafe fn item_of(_: Self::Value) -> Self::Item {
        unreachable!("its items aren't carried")
    }

    fn empty(_: &mut Self::Store) {}

    /// It has no more items than this.
    fn most_left(&self) -> usize {
        usize::MAX
    }

    /// It surely has this many.
    #[inline]
    fn least_left(&self) -> usize {
        0
    }

    /// Whether `read` has stopped before an item that only the calling thread may begin.
    fn has_item_for_caller(&self) -> bool {
        false
    }
}

impl<I: Iterator> Header for I {
    type Item = I::Item;
    type Value = Never;
    type Store = ();

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn next_item(&mut self, _: Option<Here>) -> Option<I::Item> {
        self.next()
    }
}

/// An iterator that runs none of the user's code, and never waits.
pub struct SimpleHeader<I>(I);

impl<I: Iterator> Header for SimpleHeader<I> {
    type Item = I::Item;
    type Value = I::Item;
    type Store = ();

    const CARRIAGE: Carriage = Carriage::ReadAnywhere;

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn next_item(&mut self, _: Option<Here>) -> Option<I::Item> {
        self.0.next()
    }

    /// As arguments, the header and the values are known not to overlap, so the header stays in registers.
    #[inline(never)]
    unsafe fn read(&mut self, values: &mut [MaybeUninit<I::Item>], (): &mut (), _: Here) -> usize {
        values.iter_mut().map_while(|room| self.0.next().map(|value| _ = room.write(value))).count()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn item_of(value: I::Item) -> I::Item {
        value
    }

    fn most_left(&self) -> usize {
        self.0.size_hint().1.unwrap_or(usize::MAX)
    }

    /// The standard iterators keep to their hints.
    #[inline]
    fn least_left(&self) -> usize {
        self.0.size_hint().0
    }
}

/// What the macro has seen of a source's statements.
pub mod sources {
    /// It has none.
    pub struct Bare;
    /// It has only an inner loop over the parts of its item.
    pub struct Splits;
    /// It unwraps its item, and may then have such an inner loop.
    pub struct Unwraps;
}

#[inline]
pub fn kind_of_source<I, S>(_: &I, _: S) -> Witness<(I, S)> {
    Witness::NEW
}

/// `(&&kind_of_source(..)).__header(items, wrap)` takes the first of these that applies.
pub trait IsSimple<I> {
    #[inline]
    fn __header<W>(&self, items: I, _: impl FnOnce(I) -> W) -> SimpleHeader<I> {
        SimpleHeader(items)
    }
}

impl<I: Iterator<Item: Send> + Is<Simple> + Send> IsSimple<I> for &Witness<(I, sources::Bare)> {}
impl<I: Iterator<Item: Send + Is<Text>> + Is<Simple> + Send> IsSimple<I> for &Witness<(I, sources::Splits)> {}

pub trait IsOpaque<I> {
    #[inline]
    fn __header<W>(&self, items: I, wrap: impl FnOnce(I) -> W) -> W {
        wrap(items)
    }
}

impl<I, S> IsOpaque<I> for Witness<(I, S)> {}
