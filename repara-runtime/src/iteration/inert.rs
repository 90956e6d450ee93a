//! Finds the headers that a relay may read: on any thread, under its lock, and well ahead.

use super::Here;
use super::exits::Witness;
use super::stream::Header;
use std::collections::{btree_map, btree_set, hash_map, hash_set, vec_deque};
use std::{iter, ops, slice, str, vec};

/// An iterator that never waits, and runs none of the user's code unless its items have a `Drop`.
pub trait Inert: Iterator {}

macro_rules! inert {
    ($(<$($generic:ident $(: $bound:ident)?),*> $type:ty,)*) => {$(
        impl<$($generic $(: $bound)?),*> Inert for $type where Self: Iterator {}
    )*};
}

inert! {
    <T> ops::Range<T>,
    <T> ops::RangeInclusive<T>,
    <T> slice::Iter<'_, T>,
    <T> slice::IterMut<'_, T>,
    <T> slice::Chunks<'_, T>,
    <T> slice::ChunksMut<'_, T>,
    <T> slice::ChunksExact<'_, T>,
    <T> slice::ChunksExactMut<'_, T>,
    <T> slice::Windows<'_, T>,
    <T> vec::IntoIter<T>,
    <T> vec_deque::Iter<'_, T>,
    <T> hash_set::Iter<'_, T>,
    <T> btree_set::Iter<'_, T>,
    <K, V> hash_map::Iter<'_, K, V>,
    <K, V> btree_map::Iter<'_, K, V>,
    <> str::Chars<'_>,
    <> str::Lines<'_>,
    <> str::SplitWhitespace<'_>,
    <I: Inert> iter::Copied<I>,
    <I: Inert> iter::Enumerate<I>,
    <I: Inert> iter::Rev<I>,
    <I: Inert> iter::StepBy<I>,
    <I: Inert> iter::Take<I>,
    <I: Inert, J: Inert> iter::Zip<I, J>,
}

/// The header of a simple loop, if it is inert.
pub struct InertHeader<I>(I);

impl<I: Iterator> Header for InertHeader<I> {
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
pub trait IsInert<I> {
    #[inline]
    fn __header<W>(&self, items: I, _: impl FnOnce(I) -> W) -> InertHeader<I> {
        InertHeader(items)
    }
}

impl<I: Inert<Item: Send> + Send> IsInert<I> for &Witness<I> {}

pub trait MayWait<I> {
    #[inline]
    fn __header<W>(&self, items: I, wrap: impl FnOnce(I) -> W) -> W {
        wrap(items)
    }
}

impl<I> MayWait<I> for Witness<I> {}
