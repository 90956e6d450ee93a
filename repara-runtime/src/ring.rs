//! A ring of slots from one thread to another. Nothing here waits.
//!
//! The producer owns the slots from `written` up to a lap past `read`, and the consumer the rest. Each hands slots over
//! by a release store of its count, which the other acquires.

#![allow(unsafe_code, reason = "a push must inline, or its item goes through the stack and stalls on the way")]

use crate::prefetch::prefetch;
use crate::sync::{AtomicU64, UnsafeCell, uninit_cells};
use crossbeam_utils::CachePadded;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The consumer fetches slots this far ahead.
const READ_AHEAD: usize = 512;

struct Ring<T> {
    /// A power of two of them.
    slots: Box<[UnsafeCell<MaybeUninit<T>>]>,
    written: CachePadded<AtomicU64>,
    read: CachePadded<AtomicU64>,
}

// SAFETY: a slot is touched only by its one owner, so items move between threads and are never shared.
unsafe impl<T: Send> Sync for Ring<T> {}

impl<T> Ring<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn slot(&self, count: u64) -> &UnsafeCell<MaybeUninit<T>> {
        &self.slots[count as usize & (self.slots.len() - 1)]
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        for count in self.read.load(Relaxed)..self.written.load(Relaxed) {
            // SAFETY: both ends are gone, and these slots were written but not read.
            self.slot(count).with_mut(|cell| unsafe { (*cell).assume_init_drop() });
        }
    }
}

/// With room for at least `capacity` items.
pub fn ring<T>(capacity: usize) -> (Producer<T>, Consumer<T>) {
    let [written, read] = [0, 0].map(|count| CachePadded::new(AtomicU64::new(count)));
    let ring = Arc::new(Ring { slots: uninit_cells(capacity.next_power_of_two()), written, read });
    (Producer { ring: ring.clone(), written: 0, reserved: 0 }, Consumer { ring, read: 0, written: 0 })
}

pub struct Producer<T> {
    ring: Arc<Ring<T>>,
    written: u64,
    /// The slots below this count are free.
    reserved: u64,
}

impl<T> Producer<T> {
    pub fn len(&self) -> usize {
        (self.written - self.ring.read.load(Acquire)) as usize
    }

    /// Sets aside the next `slots`. They were last read by another core, and clearing them in one go fetches their cache
    /// lines side by side, where pushing would wait for each in turn.
    pub fn reserve(&mut self, slots: usize) {
        assert!(slots <= self.ring.slots.len() - self.len(), "the ring has no room");
        self.reserved = self.written + slots as u64;
        for count in self.written..self.reserved {
            // SAFETY: the consumer has read this slot, as `len` has just seen.
            self.ring.slot(count).with_mut(|cell| unsafe { cell.write(MaybeUninit::zeroed()) });
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_reserved(&self) -> bool {
        self.written < self.reserved
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, item: T) {
        assert!(self.has_reserved());
        // SAFETY: the slot was free when it was reserved, and the consumer leaves it alone until the store below.
        self.ring.slot(self.written).with_mut(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |cell| unsafe { cell.write(MaybeUninit::new(item)) },
        );
        self.written += 1;
        self.ring.written.store(self.written, Release);
    }
}

pub struct Consumer<T> {
    ring: Arc<Ring<T>>,
    read: u64,
    /// As it was at the last look.
    written: u64,
}

impl<T> Consumer<T> {
    /// Looks how many items there are.
    #[inline]
    pub fn look(&mut self) -> usize {
        self.written = self.ring.written.load(Acquire);
        self.seen()
    }

    /// Those that are left from the last look.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn seen(&self) -> usize {
        (self.written - self.read) as usize
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_items(&mut self) -> bool {
        self.seen() > 0 || self.look() > 0
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn peek(&mut self) -> Option<&T> {
        // SAFETY: the slot was written before `written` passed it, and stays ours while `self` is borrowed.
        self.has_items().then(|| self.ring.slot(self.read).with_mut(|cell| unsafe { (*cell).assume_init_ref() }))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pop(&mut self) -> Option<T> {
        if !self.has_items() {
            return None;
        }
        let slot = self.ring.slot(self.read);
        // Only what is written already: a line that the producer has yet to fill would have to go back.
        if self.seen() * size_of::<T>() > READ_AHEAD + 64 {
            prefetch(std::ptr::from_ref(slot).wrapping_byte_add(READ_AHEAD));
        }
        // SAFETY: the slot was written before `written` passed it, and `read` moves on at once, so it is read only once.
        let item = slot.with_mut(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |cell| unsafe { cell.read().assume_init() },
        );
        self.read += 1;
        self.ring.read.store(self.read, Release);
        Some(item)
    }
}
