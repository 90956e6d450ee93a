//! Where a chain's last stage leaves its values for the consumer.
//!
//! A switch of stacks costs as much as a small item, so the values of a job are handed over together, at its end. If items have
//! effects that the consumer could tell from its own, each is handed over alone, before its item ends.

use super::cut::Here;
use crate::scheduler::{Carrier, Consumer, Position};
use crate::sys::fiber::Yielder;
use crossbeam_utils::CachePadded;
use std::cell::{Cell, UnsafeCell};
use std::collections::VecDeque;
use std::ptr::NonNull;

/// One buffer takes both forms in turn, since a vector is quicker to add to.
struct Values<T> {
    coming: Vec<T>,
    ready: VecDeque<T>,
}

pub struct Handover<T> {
    /// They change for each item, while other threads read the variables around them.
    values: CachePadded<UnsafeCell<Values<T>>>,
    is_one_by_one: bool,
    /// The first item of those that were last handed over.
    first: Cell<u64>,
    yielder: Cell<Option<NonNull<Yielder>>>,
}

// SAFETY: only the last stage and the consumer use it, and both are on the calling thread.
unsafe impl<T> Sync for Handover<T> {}

impl<T> Handover<T> {
    #[inline]
    pub fn new(is_one_by_one: bool) -> Self {
        let values = UnsafeCell::new(Values { coming: Vec::new(), ready: VecDeque::new() }).into();
        Self { values, is_one_by_one, first: Cell::new(0), yielder: Cell::new(None) }
    }

    /// Returns whether the item may end without leaving the loop.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn give(&self, here: Here, value: T) -> bool {
        if here.is_surely_inline() {
            // SAFETY: `Chain::run_one` has made this poll, with room for such a value.
            unsafe { here.output.cast::<Option<T>>().write(Some(value)) };
            return true;
        }
        // SAFETY: the consumer is waiting for this thread.
        let coming = unsafe { &mut (*self.values.get()).coming };
        let is_first = coming.is_empty();
        coming.push(value);
        // SAFETY: this is the poll.
        !is_first || unsafe { self.give_first(here.carrier(), here.step().number) }
    }

    #[inline(never)]
    unsafe fn give_first(&self, carrier: Option<&dyn Carrier>, number: u64) -> bool {
        self.first.set(number);
        let Some(carrier) = carrier.filter(|_| !self.is_one_by_one) else { return self.take_values() };
        // SAFETY: only the lifetime changes, and this outlives the chain's jobs.
        unsafe {
            let consumer =
                std::mem::transmute::<NonNull<dyn Consumer + '_>, NonNull<dyn Consumer>>(NonNull::from(self));
            carrier.hold_values(number, consumer);
        }
        true
    }

    /// # Safety
    /// This is the fiber's own, and every poll that isn't surely inline is on that fiber until it returns.
    pub(super) unsafe fn set_yielder(&self, yielder: &Yielder) {
        self.yielder.set(Some(yielder.into()));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn take(&self) -> Option<T> {
        // SAFETY: the last stage is waiting for this thread, and no borrow of the values outlasts a call.
        unsafe { &mut *self.values.get() }.ready.pop_front()
    }

    /// Takes all that are ready. `add` doesn't use the handover.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn fold<S>(&self, so_far: S, add: impl FnMut(S, T) -> S) -> S {
        // SAFETY: the last stage is waiting for this thread.
        unsafe { &mut *self.values.get() }.ready.drain(..).fold(so_far, add)
    }

    /// Where the consumer has left the loop, if it wants no more of these values.
    pub(super) fn position(&self) -> Position {
        Position::new(0, self.first.get())
    }
}

impl<T> Consumer for Handover<T> {
    fn take_values(&self) -> bool {
        let Some(yielder) = self.yielder.get() else { unreachable!("only a poll on the fiber leads here") };
        let values = self.values.get();
        // SAFETY: this is the fiber, and it has no borrow of the values while it is suspended.
        unsafe {
            (*values).ready = VecDeque::from(std::mem::take(&mut (*values).coming));
            let wants_more = yielder.as_ref().suspend(());
            // Those that nobody wants are dropped with the chain.
            (*values).coming = Vec::from(std::mem::take(&mut (*values).ready));
            wants_more
        }
    }
}
