//! The scheduler's inner loops, which are all of it that is compiled anew for each of the user's loops. An item's poll is
//! inlined into them, and each instruction here counts. So they leave whatever is unusual to the runner.
//!
//! # Safety
//! The cursor's items are this thread's.

#![allow(unsafe_code, reason = "they read and write the slots' labels")]

use super::cursor::{Counts, Cursor};
use super::program::{Step, Stop};
use super::slot::{Next, Slot};

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn note_poll(slot: Slot, next: Next, counts: &mut Counts) {
    // SAFETY: this thread has just polled the item.
    unsafe { slot.set_next(next) };
    counts.taken += 1;
    counts.done += usize::from(next.stage() == Next::DONE);
    counts.skipped += usize::from(next.stage() == Next::SKIPPED);
}

/// Polls each item once, unless it has ended or waits for a later stage. A slot has `bytes` bytes.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn resume(cursor: &mut Cursor, step: &mut Step, bytes: usize, poll: impl Fn(Slot, &mut Step)) -> Stop {
    let mut own = *cursor;
    let mut stop = Stop::Done;
    while own.has_item() {
        own.prefetch(bytes);
        let (slot, number) = own.current();
        // SAFETY: the item is this thread's until the cursor advances.
        let next = unsafe { slot.next() };
        if next.stage() < step.until {
            step.number = number;
            poll(slot, step);
            // SAFETY: the cursor hasn't advanced.
            unsafe { note_poll(slot, step.next, &mut own.counts) };
            if step.has_left_a_loop() {
                stop = Stop::Left;
                break;
            }
        } else {
            own.counts.passed += usize::from(!next.has_ended());
        }
        own.advance(1);
    }
    (cursor.at, cursor.end, cursor.counts) = (own.at, own.end, own.counts);
    stop
}

/// Begins an item in each slot. `begin` makes it from the value that was read for its place, and polls it.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn begin(cursor: &mut Cursor, step: &mut Step, begin: impl Fn(usize, Slot, &mut Step)) -> Stop {
    let mut own = Cursor { list: std::ptr::null(), ..*cursor };
    let mut stop = Stop::Done;
    while own.has_item() {
        let (slot, number) = own.current();
        step.number = number;
        begin(own.first_place + own.at, slot, step);
        // SAFETY: the item is this thread's until the cursor advances.
        unsafe { note_poll(slot, step.next, &mut own.counts) };
        if step.has_left_a_loop() {
            stop = Stop::Left;
            break;
        }
        own.advance(1);
    }
    (cursor.at, cursor.end, cursor.counts) = (own.at, own.end, own.counts);
    stop
}

/// Makes items. `begin` puts the header's next iteration in the slot and polls it, or returns false.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn fill(
    cursor: &mut Cursor,
    step: &mut Step,
    bytes: usize,
    mut begin: impl FnMut(Slot, &mut Step) -> bool,
) -> Stop {
    let mut own = Cursor { list: std::ptr::null(), ..*cursor };
    let mut stop = Stop::Done;
    while own.may_begin() {
        let (slot, number) = own.current();
        step.number = number;
        if !begin(slot, step) {
            stop = Stop::Exhausted;
            break;
        }
        // SAFETY: the item is this thread's until the cursor advances.
        unsafe {
            slot.set_outer(own.outer as u32);
            note_poll(slot, step.next, &mut own.counts);
        }
        if step.has_left_a_loop() {
            stop = Stop::Left;
            break;
        }
        own.prefetch(bytes);
        // An item that has ended already leaves its slot to the next.
        own.advance(usize::from(!step.next.has_ended()));
    }
    (cursor.at, cursor.end, cursor.counts) = (own.at, own.end, own.counts);
    stop
}
