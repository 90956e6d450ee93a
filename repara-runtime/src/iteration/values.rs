//! The iterator that a chain's consumer is given, and the scope that it can't outlive.

use super::chain::{Links, Way};
use super::stream;
use crate::kinds::{Input, Is, Reading, Ready};
use crate::pool::heartbeat;
use std::any::type_name;
use std::marker::PhantomData;

/// How many values a chain over an `I` will have.
pub struct Expected<I> {
    least: usize,
    most: Option<usize>,
    source: PhantomData<fn() -> I>,
}

impl<I: Iterator> Expected<I> {
    #[inline]
    pub fn of(items: &I, may_drop_items: bool) -> Self {
        let (least, most) = items.size_hint();
        Self { least: if may_drop_items { 0 } else { least }, most, source: PhantomData }
    }
}

/// The time in which a chain may have items in flight.
pub struct Scope<'c, C: Links, I> {
    chain: &'c C,
    expected: Expected<I>,
}

impl<'c, C: Links, I> Scope<'c, C, I> {
    /// # Safety
    /// The chain has no other scope, and this one is dropped.
    #[inline]
    pub unsafe fn new(chain: &'c C, expected: Expected<I>) -> Self {
        Self { chain, expected }
    }

    #[inline]
    pub fn values(&mut self) -> Values<'_, C, I> {
        Values { chain: self.chain, expected: &self.expected, given: 0, header: None, stretch: Stretch::default() }
    }
}

impl<C: Links, I> Drop for Scope<'_, C, I> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the iterator, which borrows the scope, is no longer in use.
        unsafe { self.chain.end() };
    }
}

/// The iterator that takes the place of a chain's farms.
pub struct Values<'c, C: Links, I> {
    chain: &'c C,
    expected: &'c Expected<I>,
    given: usize,
    /// The chain's, while it runs inline. Here the compiler can keep it in registers.
    header: Option<C::Header>,
    stretch: Stretch,
}

/// The items that run inline during one tick.
#[derive(Default)]
struct Stretch {
    tick: u64,
    longest_stride: u64,
    count: u64,
    /// The count at which the tick is next looked at.
    next_look: u64,
}

impl Stretch {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn has_room(&mut self) -> bool {
        if self.count == self.next_look {
            if heartbeat::tick() != self.tick && self.count > 0 {
                return false;
            }
            self.next_look += stream::next_stride(self.longest_stride, self.count);
        }
        self.count += 1;
        true
    }
}

impl<C: Links, I> Values<'_, C, I> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn end_stretch(&mut self) {
        if let Some(header) = self.header.take() {
            // SAFETY: the header is the chain's own.
            unsafe { self.chain.end_inline(header, self.stretch.count) };
        }
    }
}

impl<C: Links, I> Iterator for Values<'_, C, I> {
    type Item = C::Item;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<C::Item> {
        self.given = self.given.wrapping_add(1);
        loop {
            while let Some(header) = &mut self.header
                && self.stretch.has_room()
            {
                // SAFETY: the chain runs inline while its header is here.
                if let Some(value) = unsafe { self.chain.next_inline(header) }? {
                    return Some(value);
                }
            }
            self.end_stretch();
            // SAFETY: this is the one iterator, which isn't `Send`, and which the chain's own code can't reach.
            match unsafe { self.chain.choose() } {
                Way::Give(value) => return Some(value),
                Way::Inline(header, [tick, longest_stride]) => {
                    self.header = Some(header);
                    self.stretch = Stretch { tick, longest_stride, ..Stretch::default() };
                }
                Way::End => return None,
            }
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let less_given = |count: usize| count.saturating_sub(self.given);
        (less_given(self.expected.least), self.expected.most.map(less_given))
    }

    /// A vector is filled by `fold`, since its own way asks for one value at a time. It takes the whole of another vector as it is.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn collect<B: FromIterator<C::Item>>(self) -> B {
        if type_name::<B>() != type_name::<Vec<C::Item>>() {
            return B::from_iter(self);
        }
        let mut all = Vec::with_capacity(self.size_hint().0);
        self.for_each(|value| all.push(value));
        B::from_iter(all)
    }

    /// Inline, it is one loop, which the compiler can vectorize.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn fold<S, G: FnMut(S, C::Item) -> S>(mut self, mut so_far: S, mut add: G) -> S {
        self.end_stretch();
        loop {
            // SAFETY: as in `next`.
            match unsafe { self.chain.choose() } {
                // SAFETY: as in `next`.
                Way::Give(value) => so_far = unsafe { self.chain.fold_given(add(so_far, value), &mut add) },
                Way::Inline(header, pace) => {
                    let has_more;
                    // SAFETY: it comes after that choice.
                    (so_far, has_more) = unsafe { self.chain.fold_inline((header, so_far), pace, &mut add) };
                    if !has_more {
                        return so_far;
                    }
                }
                Way::End => return so_far,
            }
        }
    }
}

impl<C: Links, I> Drop for Values<'_, C, I> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        self.end_stretch();
    }
}

impl<C: Links, I: Is<Ready>> Is<Ready> for Values<'_, C, I> {}
impl<C: Links, I: Is<Reading>> Is<Reading> for Values<'_, C, I> {}
/// No exit of a later loop ends this one's wait.
impl<C: Links, I: Is<Ready>> Is<Input> for Values<'_, C, I> {}
