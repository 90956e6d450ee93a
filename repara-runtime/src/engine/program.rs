//! The user's iterations, as the engine calls them.

#![allow(unsafe_code, reason = "the slots hold futures whose type the engine doesn't know")]

use super::claim::Cursor;
use super::step::Step;
use super::sweep::Stop;
use crate::route::{Item, Next, Slot};
use std::alloc::Layout;
use std::ptr::NonNull;

/// A copy of an item's statement for another worker of a multicast. It polls a future of its own.
pub(crate) type Multicast = Box<dyn FnMut(&mut Step) + Send>;

/// # Safety of the methods
/// Each slot has this program's `layout`, and no other thread is using it. Except for `prepare`, it has been prepared.
/// For `run` and `cancel` it holds an iteration that hasn't ended, and for the others it holds none.
pub(crate) trait Program {
    fn layout(&self) -> Layout;

    unsafe fn prepare(&self, slot: Slot);

    /// [`sweep::run`](super::sweep::run), with each iteration running up to its next cut.
    unsafe fn run(&self, cursor: &mut Cursor, step: &mut Step) -> Stop;

    /// Drops the iteration's variables.
    unsafe fn cancel(&self, slot: Slot);

    /// Drops what the slot keeps from one iteration to the next.
    unsafe fn retire(&self, slot: Slot);
}

#[derive(Clone, Copy)]
pub(crate) struct ProgramRef(NonNull<dyn Program>);

// SAFETY: `new` asks for it.
unsafe impl Send for ProgramRef {}

impl ProgramRef {
    /// # Safety
    /// The program outlives the run that it is given to, up to its `close`. Any thread may call it, and each stage of its
    /// iterations may run on the threads that the run's shape says.
    #[inline]
    pub unsafe fn new(program: &dyn Program) -> Self {
        // SAFETY: only the lifetime changes, for which the caller answers.
        Self(unsafe { std::mem::transmute::<NonNull<dyn Program + '_>, NonNull<dyn Program>>(program.into()) })
    }

    pub(super) fn get(&self) -> &dyn Program {
        // SAFETY: see `new`.
        unsafe { self.0.as_ref() }
    }

    /// Polls one item, which may be a copy.
    ///
    /// # Safety
    /// The item is this program's and this thread's, and it hasn't ended.
    pub(super) unsafe fn poll(self, item: &mut Item, step: &mut Step) {
        if !item.slot.is_copy() {
            // SAFETY: the caller answers for it.
            return Cursor::over(item, |cursor| _ = unsafe { self.get().run(cursor, step) });
        }
        // SAFETY: as above.
        let mut copy = unsafe { take_copy(item.slot) };
        step.number = item.number;
        copy(step);
        item.next = step.next;
        // It goes on only if it waits for a cluster's host.
        if step.next.stage() == Next::AWAY {
            item.slot = slot_of_copy(copy);
        }
    }

    /// # Safety
    /// As for `poll`.
    pub(super) unsafe fn cancel(self, item: &mut Item) {
        item.next = Next::at(Next::SKIPPED);
        // SAFETY: the caller answers for it.
        unsafe { if item.slot.is_copy() { drop(take_copy(item.slot)) } else { self.get().cancel(item.slot) } }
    }
}

pub(super) fn slot_of_copy(copy: Multicast) -> Slot {
    Slot(NonNull::from(Box::leak(Box::new(copy))).cast().map_addr(|address| address | 1))
}

/// # Safety
/// The slot is from `slot_of_copy`, and is taken once.
unsafe fn take_copy(slot: Slot) -> Multicast {
    // SAFETY: the caller answers for it.
    *unsafe { Box::from_raw(slot.0.as_ptr().map_addr(|address| address & !1).cast()) }
}
