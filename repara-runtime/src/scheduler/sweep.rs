//! The scheduler's inner loops, which are all of it that is compiled anew for each of the user's loops. An item's poll is
//! inlined into them, and each instruction here counts. So they leave whatever is unusual to the runner.
//!
//! # Safety
//! The cursor's items are this thread's.

#![allow(unsafe_code, reason = "they read and write the slots' labels")]

use super::cursor::{Counts, Cursor};
use super::program::{Step, Stop};
use super::slot::{Next, Slot};
use crate::constants::PREFETCH_DISTANCE;

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn note_poll(slot: Slot, next: Next, counts: &mut Counts) {
    // SAFETY: this thread has just polled the item.
    unsafe { slot.set_next(next) };
    match next.stage() {
        Next::DONE => counts.done += 1,
        Next::SKIPPED => counts.skipped += 1,
        _ => counts.onward += 1,
    }
}

/// Polls each item once, unless it has ended or waits for a later stage. A slot has `bytes` bytes.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn resume(
    cursor: &mut Cursor,
    step: &mut Step,
    bytes: usize,
    poll: impl Fn(Slot, &mut Step),
) -> Stop {
    let (mut own, mut stop) = (*cursor, Stop::Done);
    'rows: while own.has_item() {
        // The items of a lane are rows of one each.
        let (mut slot, mut number) = own.current();
        let (end, ahead) = match own.list.is_null() {
            true => (own.end, PREFETCH_DISTANCE * own.slots.stride),
            false => (own.at + 1, own.bytes_to_later_slot(slot)),
        };
        loop {
            slot.prefetch(ahead, bytes);
            // SAFETY: the item is this thread's until the cursor advances.
            let next = unsafe { slot.next() };
            if next.stage() < step.until {
                step.number = number;
                poll(slot, step);
                // SAFETY: the cursor hasn't advanced.
                unsafe { note_poll(slot, step.next, &mut own.counts) };
                if step.has_left_a_loop() {
                    stop = Stop::Left;
                    break 'rows;
                }
            } else if !next.has_ended() {
                own.counts.passed += 1;
            }
            if !own.advance(1) || own.at == end {
                break;
            }
            // SAFETY: the row has another item.
            (slot, number) = (unsafe { own.slots.after(slot) }, number + 1);
        }
    }
    (cursor.at, cursor.end, cursor.counts) = (own.at, own.end, own.counts);
    stop
}

/// Begins an item in each slot. `begin` makes it from the next of the `values`, and polls it.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn begin<V>(
    cursor: &mut Cursor,
    step: &mut Step,
    (values, bytes): (*const V, usize),
    begin: impl Fn(V, Slot, &mut Step),
) -> Stop {
    let (mut own, mut stop) = (*cursor, Stop::Done);
    let (values, (mut slot, mut number)) = (values.wrapping_add(own.first_place), own.current());
    loop {
        slot.prefetch(PREFETCH_DISTANCE * own.slots.stride, bytes);
        step.number = number;
        // SAFETY: the place has a value that hasn't been used, and its item is this thread's until the cursor advances.
        unsafe {
            begin(values.add(own.at).read(), slot, step);
            note_poll(slot, step.next, &mut own.counts);
        }
        if step.has_left_a_loop() {
            stop = Stop::Left;
            break;
        }
        if !own.advance(1) || own.at == own.end {
            break;
        }
        // SAFETY: the row has another place.
        (slot, number) = (unsafe { own.slots.after(slot) }, number + 1);
    }
    (cursor.at, cursor.end, cursor.counts) = (own.at, own.end, own.counts);
    stop
}

/// Makes items, of which it may begin at least one. `begin` puts the header's next iteration in the slot and polls it, or returns false.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn fill(
    cursor: &mut Cursor,
    step: &mut Step,
    bytes: usize,
    mut begin: impl FnMut(Slot, &mut Step) -> bool,
) -> Stop {
    let (mut own, mut stop) = (*cursor, Stop::Done);
    let ((mut slot, mut number), mut attempts) = (own.current(), own.attempts - own.counts.taken());
    loop {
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
        attempts -= 1;
        // An item that has ended already leaves its slot to the next.
        let is_kept = !step.next.has_ended();
        if !own.advance(is_kept.into()) || own.at == own.end || attempts == 0 {
            break;
        }
        if is_kept {
            slot.prefetch(PREFETCH_DISTANCE * own.slots.stride, bytes);
            // SAFETY: the row has another place.
            (slot, number) = (unsafe { own.slots.after(slot) }, number + 1);
        }
    }
    (cursor.at, cursor.end, cursor.counts) = (own.at, own.end, own.counts);
    stop
}
