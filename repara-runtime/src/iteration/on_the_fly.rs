//! The emitter of `on_the_fly`: it pushes each value in order, in the stage before the farm, and the item takes a view of
//! the window that it completed to whichever worker is free.

use super::Here;
use super::exits::Witness;
use super::locals::BorrowsAs;
use super::part::{FarmPart, Part};
use crate::sys::unwind::Cleanup;
use crate::window::Windows;
use crate::window::shared::{SharedWindows, View};
use std::cell::UnsafeCell;
use std::hash::Hash;

pub struct OnTheFly<'a, K, T>(UnsafeCell<SharedWindows<'a, K, T>>);

impl<'a, K: Hash + Eq + Clone, T: Clone> OnTheFly<'a, K, T> {
    pub fn new(windows: &'a mut Windows<K, T>) -> Self
    where
        K: Send + Sync,
        T: Send + Sync, // under `on_the_fly`, several workers read a value at once
    {
        Self(windows.share().into())
    }

    /// `stage` is the farm's.
    pub fn part(&self, stage: usize) -> Part<'_> {
        Part { stage, part: self }
    }

    /// Checks the key of `on_the_fly(..)` against that of the windows.
    pub fn is_keyed_by<Q: ?Sized>(&self, _: &Q)
    where
        K: BorrowsAs<Q>,
    {
    }

    /// The types of the key and of the value.
    pub fn types(&self) -> (Witness<K>, Witness<T>) {
        (Witness::NEW, Witness::NEW)
    }

    /// The view must be dropped by the end of the iteration.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn push(&self, here: Here, key: K, value: T) -> Option<View<K, T>> {
        // SAFETY: the thread has the turn of the stage before the farm. Inline, no other iteration is in flight.
        unsafe {
            let shared = &mut *self.0.get();
            if here.is_inline() { shared.push_alone(key, value) } else { shared.push_for_view(key, value) }
        }
    }

    #[cfg(feature = "cluster")]
    pub(crate) unsafe fn size_and_slide(&self) -> (usize, usize) {
        // SAFETY: the loop hasn't begun.
        unsafe { &*self.0.get() }.windows.size_and_slide()
    }
}

impl<K: Hash + Eq + Clone, T: Clone> FarmPart for OnTheFly<'_, K, T> {
    unsafe fn split(&self, _: usize, _: usize) {}

    unsafe fn merge(&self, cleanup: &mut Cleanup) {
        // SAFETY: no item of its level is in flight.
        cleanup.attempt(|| unsafe { &mut *self.0.get() }.forget_readers());
    }
}
