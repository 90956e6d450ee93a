//! The engine's two inner loops, which with a relay's are all of it that is compiled anew for each of the user's loops. An item's poll is
//! inlined into them, and each instruction here counts. So they leave whatever is unusual to the runner.

use super::claim::Cursor;
use super::step::Step;
use crate::route::{Item, Next, Slot};
use crate::sys::sync::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// What a source may still do for its batch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quota {
    /// The number of the batch's first item.
    pub(super) first_number: u64,
    /// How many more iterations it may begin.
    pub(super) attempts: usize,
}

/// Why a sweep has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It has done what it may.
    Done,
    /// The cursor is at an item that has left a loop.
    Left,
    /// The source has no more items.
    Exhausted,
}

/// A source's [`fill`], without its types.
pub(crate) type Fill<'f> = dyn FnMut(&mut Cursor, &mut Step, &AtomicU64, &mut Quota) -> Stop + 'f;

#[cfg_attr(not(debug_assertions), inline(always))]
fn note_poll(item: &mut Item, step: &Step) {
    let next = step.next;
    item.next = next;
    if next.stage() == Next::JOIN {
        item.ticket = step.inner_end as u32;
    }
}

/// Polls each item once, unless it skips the stage. None is a copy, and a slot has so many `bytes`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn run(cursor: &mut Cursor, step: &mut Step, bytes: usize, poll: impl Fn(Slot, &mut Step)) -> Stop {
    let cursor = &mut cursor.in_registers().copy;
    loop {
        cursor.prefetch(bytes);
        let Some(item) = cursor.begin() else { return Stop::Done };
        if item.next.stage() <= step.last_stage {
            (step.number, step.lane) = (item.number, item.next.lane());
            poll(item.slot, step);
            note_poll(item, step);
            if step.has_left_a_loop() {
                return Stop::Left;
            }
        }
        cursor.advance();
    }
}

/// Makes items, up to the `cutoff`. `begin` puts an iteration in the slot and polls it, or returns false.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn fill(
    cursor: &mut Cursor,
    step: &mut Step,
    (cutoff, quota): (&AtomicU64, &mut Quota),
    bytes: usize,
    mut begin: impl FnMut(Slot, &mut Step) -> bool,
) -> Stop {
    let (cursor, Quota { first_number, mut attempts }) = (&mut cursor.in_registers().copy, *quota);
    let stop = loop {
        let number = first_number + cursor.position() as u64;
        let Some(item) = cursor.current().filter(|_| attempts > 0 && number < cutoff.load(Relaxed)) else {
            break Stop::Done;
        };
        (item.number, step.number) = (number, number);
        if !begin(item.slot, step) {
            break Stop::Exhausted;
        }
        attempts -= 1;
        let has_ended = step.next.has_ended();
        note_poll(item, step);
        if step.has_left_a_loop() {
            break Stop::Left;
        }
        // One that has ended already leaves its slot to the next.
        if !has_ended {
            cursor.prefetch(bytes);
            cursor.advance();
        }
    };
    quota.attempts = attempts;
    stop
}

/// Runs iterations inline, all in `slot`, until the `cutoff` is down to the step's number. Returns how many there were.
pub(crate) fn fill_inline(fill: &mut Fill, slot: Slot, step: &mut Step, cutoff: &AtomicU64) -> (usize, Stop) {
    let (mut item, mut quota) = (Item::empty(slot), Quota { first_number: step.number, attempts: usize::MAX });
    let stop = Cursor::over(&mut item, |cursor| fill(cursor, step, cutoff, &mut quota));
    (usize::MAX - quota.attempts, stop)
}

/// Begins one iteration in `slot`, and returns its item, unless the source has no more.
pub(crate) fn fill_one(fill: &mut Fill, slot: Slot, step: &mut Step) -> Option<Item> {
    let (mut item, mut quota) = (Item::empty(slot), Quota { first_number: step.number, attempts: 1 });
    let stop = Cursor::over(&mut item, |cursor| fill(cursor, step, &AtomicU64::new(u64::MAX), &mut quota));
    (stop != Stop::Exhausted).then_some(item)
}
