//! A batch that one thread is running, and that another may cut short.
//!
//! The runner publishes how many items it has finished, and then looks at a signal. To *preempt* the batch, another thread
//! sets the signal, and then reads the count. With a fence between on each side, at least one of them sees the other's
//! store. So the items before the count are finished, and those after it won't be begun: an item that blocks holds up only
//! itself.

#![allow(unsafe_code, reason = "two threads use different parts of one array")]

use crate::route::Item;
use crate::sys::barrier;
use crate::sys::prefetch::prefetch_to_write;
use crate::sys::sync::{AtomicU8, AtomicUsize, fence};
use crossbeam_utils::CachePadded;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

/// So many items ahead, a slot has time to come from another core.
const PREFETCH_DISTANCE: usize = 32;
/// How much of a slot is fetched ahead, in cache lines.
const PREFETCHED_LINES: usize = 3;

/// The signal while the thread that preempts can make the runner pass its fence.
const GO: u8 = 0;
/// The signal while it can't.
const FENCE: u8 = 1;
const STOP: u8 = 2;

struct Progress {
    finished: AtomicUsize,
    signal: AtomicU8,
    /// That of the item which a stage is running. Only the runner's own thread looks at it.
    number: std::sync::atomic::AtomicU64,
}

impl Progress {
    fn new(signal: u8) -> Self {
        Self { finished: AtomicUsize::new(0), signal: AtomicU8::new(signal), number: 0.into() }
    }

    #[cold]
    fn must_stop(&self) -> bool {
        fence(SeqCst);
        self.signal.load(Relaxed) == STOP
    }
}

/// The scheduler's end. Only `finish` frees its memory, so the cursor never dangles.
pub(super) struct Claim {
    progress: NonNull<CachePadded<Progress>>,
    /// It is reached only through `first` while the cursor is about.
    items: ManuallyDrop<Vec<Item>>,
    first: *mut Item,
    /// The items that the runner has.
    held: Range<usize>,
}

// SAFETY: the progress gives each item to one thread at a time, and the items are `Send`.
unsafe impl Send for Claim {}

/// The runner's end.
pub(crate) struct Cursor {
    progress: NonNull<Progress>,
    first: *mut Item,
    at: usize,
    end: usize,
}

/// The items that a runner no longer has.
pub(super) struct Released {
    /// How many of the batch come before these.
    pub offset: usize,
    pub finished: Vec<Item>,
    /// The same count for `untouched`.
    pub untouched_offset: usize,
    pub untouched: Vec<Item>,
}

impl Claim {
    pub fn new(items: Vec<Item>) -> (Self, Cursor) {
        items.iter().take(PREFETCH_DISTANCE).for_each(|item| prefetch_to_write(item.slot.0.as_ptr()));
        let progress = Progress::new(if barrier::is_available() { GO } else { FENCE });
        let (progress, mut items) = (NonNull::from(Box::leak(Box::new(progress.into()))), ManuallyDrop::new(items));
        let (first, end) = (items.as_mut_ptr(), items.len());
        let claim = Self { progress, items, first, held: 0..end };
        let cursor = Cursor { progress: claim.progress().into(), first, at: 0, end };
        (claim, cursor)
    }

    fn progress(&self) -> &Progress {
        // SAFETY: it is freed only with the claim.
        unsafe { self.progress.as_ref() }
    }

    /// Whether it holds an item with a lower number. A source's have none yet.
    pub fn has_item_before(&self, number: u64) -> bool {
        // SAFETY: the items are in the array, and a stage's runner writes only their other fields.
        self.held.clone().any(|at| unsafe { (&raw const (*self.first.add(at)).number).read() } < number)
    }

    pub fn can_be_preempted(&self) -> bool {
        self.held.len() > 1
    }

    /// Leaves the runner only the item that it is at. Returns `None` if it has finished them all.
    /// The runner itself needs no fence.
    pub fn preempt(&mut self, is_runner: bool) -> Option<Released> {
        if !self.can_be_preempted() {
            return None;
        }
        let has_own_fence = self.progress().signal.swap(STOP, Relaxed) == FENCE;
        fence(SeqCst);
        if !is_runner && !has_own_fence && !barrier::fence_all_threads() {
            return None;
        }
        let (at, end) = (self.progress().finished.load(Acquire), self.held.end);
        // SAFETY: the runner has counted the items before `at`, and so released them. It begins none after that one.
        let copy = |range: Range<usize>| unsafe {
            std::slice::from_raw_parts(self.first.add(range.start), range.len()).to_vec()
        };
        let released = (at < end).then(|| Released {
            offset: 0,
            finished: copy(0..at),
            untouched_offset: at + 1,
            untouched: copy(at + 1..end),
        })?;
        self.held = at..at + 1;
        Some(released)
    }

    pub fn finish(self, Cursor { first, at, .. }: Cursor) -> Released {
        assert_eq!(first, self.first, "the cursor is this claim's");
        // SAFETY: it came from a box, and the cursor is gone.
        drop(unsafe { Box::from_raw(self.progress.as_ptr()) });
        let (mut finished, held) = (ManuallyDrop::into_inner(self.items), self.held);
        finished.truncate(held.end);
        let untouched = finished.split_off(at);
        finished.drain(..held.start);
        Released { offset: held.start, finished, untouched_offset: at, untouched }
    }
}

impl Cursor {
    /// For an item that is in no batch.
    pub(super) fn over<R>(item: &mut Item, run: impl FnOnce(&mut Self) -> R) -> R {
        let progress = Progress::new(GO);
        run(&mut Self { progress: (&progress).into(), first: item, at: 0, end: 1 })
    }

    /// A copy that the compiler can keep in registers. This cursor catches up when it is dropped.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn in_registers(&mut self) -> InRegisters<'_> {
        InRegisters { copy: Self { ..*self }, original: self }
    }

    /// Tells how many items have been finished, and the number that was last noted.
    ///
    /// # Safety
    /// The result is called only while the cursor lives.
    pub(super) unsafe fn watch(&self) -> impl Fn() -> (usize, u64) + use<> {
        let progress = self.progress;
        // SAFETY: the progress outlives the cursor.
        move || unsafe { (progress.as_ref().finished.load(Relaxed), progress.as_ref().number.load(Relaxed)) }
    }

    /// The current item, whose number it notes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn begin(&mut self) -> Option<&mut Item> {
        // SAFETY: it outlives the cursor.
        let progress = unsafe { self.progress.as_ref() };
        self.current().inspect(|item| progress.number.store(item.number, Relaxed))
    }

    /// How many items have been finished.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn position(&self) -> usize {
        self.at
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn current(&mut self) -> Option<&mut Item> {
        // SAFETY: the item is in the array, and isn't released until `advance` has counted it.
        (self.at < self.end).then(|| unsafe { NonNull::new_unchecked(self.first.add(self.at)).as_mut() })
    }

    /// Asks for the slot of an item that is soon to come, if slots have so many bytes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn prefetch(&self, bytes: usize) {
        if self.at + PREFETCH_DISTANCE < self.end {
            // SAFETY: the item is in the array. A thread that preempts the batch only reads it too.
            let slot = unsafe { (*self.first.add(self.at + PREFETCH_DISTANCE)).slot.0.as_ptr() };
            (0..bytes.div_ceil(64).min(PREFETCHED_LINES))
                .for_each(|line| prefetch_to_write(slot.wrapping_add(64 * line)));
        }
    }

    /// Releases the current item, which there must be.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn advance(&mut self) {
        // SAFETY: it outlives the cursor.
        let progress = unsafe { self.progress.as_ref() };
        self.at += 1;
        progress.finished.store(self.at, Release);
        compiler_fence(SeqCst);
        if progress.signal.load(Relaxed) != GO && progress.must_stop() {
            self.end = self.at;
        }
    }
}

pub(super) struct InRegisters<'a> {
    pub copy: Cursor,
    original: &'a mut Cursor,
}

impl Drop for InRegisters<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        (self.original.at, self.original.end) = (self.copy.at, self.copy.end);
    }
}
