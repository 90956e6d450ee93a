//! Cuts pieces off the front of an iterator.
//!
//! Ranges and slices are cut in place. The standard adaptors hide what they wrap, so the macro puts those below in place
//! of `enumerate`, `zip` and the `chunks` family. Any other iterator is read as a stream.

#![allow(missing_docs, reason = "only generated code names these")]

use super::plain_slice::{PlainSlice, PlainSliceMut};
use crate::kinds::{Is, OfSimpleIterators, Simple};
use std::ops::{Range, RangeInclusive};
use std::{iter, mem, slice};

/// A simple iterator that knows its length.
pub trait InPlace: Iterator + Is<Simple> {
    type Piece: Iterator<Item = Self::Item>;

    /// `length` is at most what is left, and 0 only at the end.
    fn front(&mut self, length: usize) -> Self::Piece;
}

impl<T: Clone> InPlace for Range<T>
where
    Self: Iterator<Item = T>,
{
    type Piece = Self;

    fn front(&mut self, length: usize) -> Self {
        let start = self.start.clone();
        length.checked_sub(1).and_then(|last| self.nth(last));
        start..self.start.clone()
    }
}

impl<T: Clone> InPlace for RangeInclusive<T>
where
    Self: Iterator<Item = T>,
{
    type Piece = iter::Take<Self>;

    fn front(&mut self, length: usize) -> Self::Piece {
        let front = self.clone().take(length);
        length.checked_sub(1).and_then(|last| self.nth(last));
        front
    }
}

impl<T> InPlace for slice::Iter<'_, T> {
    type Piece = Self;

    fn front(&mut self, length: usize) -> Self {
        let (front, rest) = self.as_slice().split_at(length);
        *self = rest.iter();
        front.iter()
    }
}

impl<T> InPlace for slice::IterMut<'_, T> {
    type Piece = Self;

    fn front(&mut self, length: usize) -> Self {
        let (front, rest) = mem::take(self).into_slice().split_at_mut(length);
        *self = rest.iter_mut();
        front.iter_mut()
    }
}

pub struct Enumerate<I>(I, usize);

impl<Kind: OfSimpleIterators, I: Is<Kind>> Is<Kind> for Enumerate<I> {}

pub fn enumerate<I: Iterator>(items: I) -> Enumerate<I> {
    Enumerate(items, 0)
}

impl<I: Iterator> Iterator for Enumerate<I> {
    type Item = (usize, I::Item);

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.0.next()?;
        self.1 += 1;
        Some((self.1 - 1, item))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<I: InPlace> InPlace for Enumerate<I> {
    type Piece = iter::Zip<Range<usize>, I::Piece>;

    fn front(&mut self, length: usize) -> Self::Piece {
        self.1 += length;
        (self.1 - length..self.1).zip(self.0.front(length))
    }
}

pub struct Zip<A, B>(A, B);

impl<Kind: OfSimpleIterators, A: Is<Kind>, B: Is<Kind>> Is<Kind> for Zip<A, B> {}

pub fn zip<A: Iterator, B: IntoIterator>(one: A, other: B) -> Zip<A, B::IntoIter> {
    Zip(one, other.into_iter())
}

impl<A: Iterator, B: Iterator> Iterator for Zip<A, B> {
    type Item = (A::Item, B::Item);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.1.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (one, other) = (self.0.size_hint(), self.1.size_hint());
        (one.0.min(other.0), one.1.into_iter().chain(other.1).min())
    }
}

impl<A: InPlace, B: InPlace> InPlace for Zip<A, B> {
    type Piece = iter::Zip<A::Piece, B::Piece>;

    fn front(&mut self, length: usize) -> Self::Piece {
        self.0.front(length).zip(self.1.front(length))
    }
}

/// A slice that is yet to be cut into chunks, by the standard method that `chunks` calls.
pub struct Chunks<S, C> {
    slice: S,
    size: usize,
    left: usize,
    chunks: fn(S, usize) -> C,
}

impl<Kind: OfSimpleIterators, S, C> Is<Kind> for Chunks<S, C> {}

pub trait Slice: Default {
    fn length(&self) -> usize;

    fn split_at(self, at: usize) -> (Self, Self);
}

impl<T> Slice for &[T] {
    fn length(&self) -> usize {
        self.len()
    }

    fn split_at(self, at: usize) -> (Self, Self) {
        <[T]>::split_at(self, at)
    }
}

impl<T> Slice for &mut [T] {
    fn length(&self) -> usize {
        self.len()
    }

    fn split_at(self, at: usize) -> (Self, Self) {
        self.split_at_mut(at)
    }
}

impl<S: Slice, C: Iterator> Iterator for Chunks<S, C> {
    type Item = C::Item;

    fn next(&mut self) -> Option<C::Item> {
        self.front(self.left.min(1)).next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<S: Slice, C: Iterator> InPlace for Chunks<S, C> {
    type Piece = C;

    fn front(&mut self, length: usize) -> C {
        let at = self.slice.length().min(length.saturating_mul(self.size));
        let (front, rest) = mem::take(&mut self.slice).split_at(at);
        (self.slice, self.left) = (rest, self.left - length);
        (self.chunks)(front, self.size)
    }
}

macro_rules! chunk_methods {
    ($($ours:ident($($mutable:ident)?) $method:ident $chunks:ident $bound:ident $view:ident;)*) => {
        /// Every type has it, so that no call passes a type's own `chunks` by on its way to a slice.
        pub trait SliceChunks {$(
            #[track_caller]
            fn $ours(&$($mutable)? self, size: usize) -> Chunks<&$($mutable)? [Self::Element], slice::$chunks<'_, Self::Element>>
            where
                Self: $bound,
            {
                let slice = self.$view();
                Chunks { left: slice.$method(size).len(), slice, size, chunks: <[Self::Element]>::$method }
            }
        )*}
    };
}

chunk_methods! {
    __chunks() chunks Chunks PlainSlice elements;
    __chunks_exact() chunks_exact ChunksExact PlainSlice elements;
    __chunks_mut(mut) chunks_mut ChunksMut PlainSliceMut elements_mut;
    __chunks_exact_mut(mut) chunks_exact_mut ChunksExactMut PlainSliceMut elements_mut;
}

impl<T: ?Sized> SliceChunks for T {}
