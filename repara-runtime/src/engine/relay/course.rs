//! The user's loop, as a relay calls it.

#![allow(unsafe_code, reason = "threads use different places of one buffer")]

use crate::sys::sync::AtomicUsize;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// What is done with the items of a piece.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leg {
    /// Each begins, and runs to the end of the farm.
    Farm,
    /// Each that hasn't ended runs the last stage.
    Last,
    /// Each that hasn't ended is dropped.
    Cancel,
}

pub(crate) trait Course: Sync {
    /// What one place of a buffer takes.
    fn bytes(&self) -> usize;

    fn buffer(&self, places: usize) -> Arc<dyn Buffer + '_>;

    /// The header has no more values than this.
    ///
    /// # Safety
    /// No other thread is using the header.
    unsafe fn most_left(&self) -> usize;
}

/// A row of places, each with room for one of the header's values and for its iteration.
pub(crate) trait Buffer: Send + Sync {
    /// Takes up to `most` values from the header, and returns how many there were.
    ///
    /// # Safety
    /// No other thread is using the header or this buffer, which has so many places, and holds no iteration.
    unsafe fn read(&self, most: usize) -> usize;

    /// [`Progress::sweep`]. `first_number` is that of the item in place 0.
    ///
    /// # Safety
    /// The progress is over places that are this thread's. For the farm each has a value that hasn't been used, and the thread
    /// has that `worker`. Otherwise each has just been through the farm, and the thread has the last stage's turn.
    unsafe fn run(&self, leg: Leg, first_number: u64, worker: usize, progress: &Progress) -> bool;
}

/// How far a thread is in its piece, and how far it is to go.
#[derive(Default)]
pub(crate) struct Progress(CachePadded<(AtomicUsize, AtomicUsize)>);

impl Progress {
    /// `end` is above `start`.
    pub(super) fn begin(&self, start: usize, end: usize) {
        self.0.0.store(start, Relaxed);
        self.0.1.store(end, Relaxed);
    }

    /// The places before this one are finished, and any thread may use them.
    pub(super) fn place(&self) -> usize {
        self.0.0.load(Acquire)
    }

    /// Asks the thread to stop after its item. It may see that a little late, which does no harm.
    pub(super) fn interrupt(&self) {
        self.0.1.store(0, Relaxed);
    }

    /// Gives `run` each place in turn. If that says that an item has left the loop, so does this, and it stays at that place.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn sweep(&self, mut run: impl FnMut(usize) -> bool) -> bool {
        let (finished, end) = &*self.0;
        let mut place = finished.load(Relaxed);
        while !run(place) {
            place += 1;
            finished.store(place, Release);
            if place >= end.load(Relaxed) {
                return false;
            }
        }
        true
    }
}
