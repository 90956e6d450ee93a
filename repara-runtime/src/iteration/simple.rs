//! Finds the headers that a relay may read: on any thread, under its lock, and well ahead.

use super::Here;
use super::exits::Witness;
use super::stream::Header;
use crate::kinds::{Is, Simple};

/// The header of a simple loop, if its iterator is simple too.
pub struct SimpleHeader<I>(I);

impl<I: Iterator> Header for SimpleHeader<I> {
    type Item = I::Item;

    const IS_RELAYED: bool = !std::mem::needs_drop::<I::Item>();

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn next_item(&mut self, _: Option<Here>) -> Option<I::Item> {
        self.0.next()
    }

    fn most_left(&self) -> usize {
        self.0.size_hint().1.unwrap_or(usize::MAX)
    }
}

/// `(&&witness).__header(items, wrap)` takes the first of these that applies.
pub trait IsSimple<I> {
    #[inline]
    fn __header<W>(&self, items: I, _: impl FnOnce(I) -> W) -> SimpleHeader<I> {
        SimpleHeader(items)
    }
}

impl<I: Iterator<Item: Send> + Is<Simple> + Send> IsSimple<I> for &Witness<I> {}

pub trait MayWait<I> {
    #[inline]
    fn __header<W>(&self, items: I, wrap: impl FnOnce(I) -> W) -> W {
        wrap(items)
    }
}

impl<I> MayWait<I> for Witness<I> {}
