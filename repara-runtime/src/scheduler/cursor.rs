//! A thread's way through the items of its job, which another thread may cut short.
//!
//! The runner publishes how many items it has finished, and then looks at a signal. To *interrupt* the job, another thread
//! sets the signal, and then reads the count. With a fence between on each side, at least one of them sees the other's
//! store. So the items before the count are finished, and those after it won't be begun: an item that blocks holds up only
//! itself.

#![allow(unsafe_code, reason = "it walks over slots whose type it doesn't know")]

use super::slot::{Slot, Slots};
use crate::constants::PREFETCH_DISTANCE;
use crate::sys::barrier;
use crate::sys::sync::{AtomicU8, AtomicUsize, fence};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

/// The signal while the thread that interrupts can make the runner pass its fence.
const GO: u8 = 0;
/// The signal while it can't.
const FENCE: u8 = 1;
const STOP: u8 = 2;

pub(crate) struct Progress {
    finished: AtomicUsize,
    signal: AtomicU8,
    has_own_fence: bool,
}

impl Progress {
    pub fn new() -> Self {
        let has_own_fence = !barrier::is_available();
        let signal = AtomicU8::new(if has_own_fence { FENCE } else { GO });
        Self { finished: AtomicUsize::new(0), signal, has_own_fence }
    }

    /// For items that no other thread knows of.
    pub fn private() -> Self {
        Self { finished: AtomicUsize::new(0), signal: AtomicU8::new(GO), has_own_fence: false }
    }

    pub fn finished(&self) -> usize {
        self.finished.load(Acquire)
    }

    /// The runner may see it a few items late.
    pub fn ask_to_stop(&self) {
        self.signal.store(STOP, Relaxed);
    }

    /// Returns how many items are finished. The runner ends its job after one more at most.
    /// It fails if the system refuses the fence, which the runner's own thread doesn't need.
    pub fn interrupt(&self, is_runner: bool) -> Option<usize> {
        self.ask_to_stop();
        fence(SeqCst);
        (is_runner || self.has_own_fence || barrier::fence_all_threads()).then(|| self.finished())
    }

    /// For the runner. Returns whether it may begin the next item.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn publish(&self, finished: usize) -> bool {
        self.finished.store(finished, Release);
        compiler_fence(SeqCst);
        self.signal.load(Relaxed) == GO || !self.is_stopped()
    }

    #[cold]
    fn is_stopped(&self) -> bool {
        fence(SeqCst);
        self.signal.load(Relaxed) == STOP
    }
}

/// What has become of a job's items.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// Of those that were polled: the ones that go on, that have come to the end of the body, and that have ended otherwise.
    pub onward: usize,
    pub done: usize,
    pub skipped: usize,
    /// Those that weren't polled, since they wait for a later stage.
    pub passed: usize,
}

impl Counts {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn taken(&self) -> usize {
        self.onward + self.done + self.skipped
    }

    /// The items that have yet to end.
    pub fn live(&self) -> usize {
        self.onward + self.passed
    }
}

/// Positions count a job's items from 0. It is `Copy`, so that an inner loop can keep it in registers.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    pub(super) progress: &'a Progress,
    pub(super) at: usize,
    pub(super) end: usize,
    pub(super) slots: Slots,
    /// The place at each position, or null if they are in a row from `first_place` on.
    pub(super) list: *const u16,
    pub(super) first_place: usize,
    /// The number of the item in place 0.
    pub(super) base: u64,
    /// For a source: how many iterations it may begin in all, and the number of its outer item.
    pub(super) attempts: usize,
    pub(super) outer: u64,
    pub counts: Counts,
}

impl<'a> Cursor<'a> {
    /// For one item that is in no job. A source may try up to `attempts` iterations in its slot.
    pub fn of_one(progress: &'a Progress, slot: Slot, number: u64, attempts: usize) -> Self {
        let (slots, list, counts) = (Slots { first: slot, stride: 0 }, std::ptr::null(), Counts::default());
        Self { progress, at: 0, end: 1, slots, list, first_place: 0, base: number, attempts, outer: 0, counts }
    }

    /// The same for the current item, whose end isn't published.
    pub(super) fn only_current<'b>(&self, progress: &'b Progress) -> Cursor<'b> {
        Cursor { progress, end: self.at + 1, attempts: 1, counts: Counts::default(), ..*self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_item(&self) -> bool {
        self.at < self.end
    }

    /// Whether a source may begin another iteration.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn may_begin(&self) -> bool {
        self.has_item() && self.counts.taken() < self.attempts
    }

    /// The places that are left.
    pub fn places(&self) -> std::ops::Range<usize> {
        self.first_place + self.at..self.first_place + self.end
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn place_at(&self, position: usize) -> usize {
        match self.list.is_null() {
            true => self.first_place + position,
            // SAFETY: the position is before `end`, and the job's share keeps the list alive.
            false => unsafe { *self.list.wrapping_add(position) as usize },
        }
    }

    /// The slot and the number of the current item, which there must be.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn current(&self) -> (Slot, u64) {
        debug_assert!(self.has_item());
        let place = self.place_at(self.at);
        // SAFETY: a job's places are in its buffer.
        (unsafe { self.slots.at(place) }, self.base.wrapping_add(place as u64))
    }

    /// Asks for the first slots, which a sweep's own prefetching never reaches.
    pub(super) fn prefetch_first(&self) {
        for position in self.at..self.end.min(self.at + PREFETCH_DISTANCE) {
            // SAFETY: a job's places are in its buffer.
            unsafe { self.slots.at(self.place_at(position)) }.prefetch(0, 1);
        }
    }

    /// From the current slot to that of an item which is soon to come.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn bytes_to_later_slot(&self, slot: Slot) -> usize {
        // SAFETY: a job's places are in its buffer.
        let later = unsafe { self.slots.at(self.place_at((self.at + PREFETCH_DISTANCE).min(self.end - 1))) };
        later.0.addr().get() - slot.0.addr().get()
    }

    /// Releases the next `count` items, and returns false if the job has been stopped. Only a source may release more than one at once.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn advance(&mut self, count: usize) -> bool {
        self.at += count;
        if !self.progress.publish(self.at) {
            self.end = 0;
            return false;
        }
        true
    }

    /// Whether the job is to end here, whatever items it has left.
    pub(super) fn is_stopped(&self) -> bool {
        self.end == 0
    }

    /// A panic has left an inner loop before it could write its copy back.
    pub(super) fn recover(&mut self) {
        let position = self.progress.finished();
        self.counts.passed += position - self.at;
        self.at = position;
    }
}
