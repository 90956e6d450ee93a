//! The items of one loop of a nest: their memory, their numbers, and which of them have ended.

#![allow(unsafe_code, reason = "the memory holds futures whose type the engine doesn't know")]

use super::program::{Program, ProgramRef};
use crate::route::{Item, Slot};
use crate::sys::unwind::Cleanup;
use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::ptr::NonNull;

/// Neighbouring slots may be with different threads, so none shares a cache line.
const CACHE_LINE: usize = 64;

#[derive(Default)]
pub(super) struct Level {
    /// It is known once the level's source has begun.
    pub program: Option<ProgramRef>,
    /// Each with its number of slots.
    blocks: Vec<(Slot, usize)>,
    free: Vec<Vec<Item>>,
    /// A multicast's copies have their item's number, and end before it. They count as in flight.
    pub has_copies: bool,
    /// Slots that aren't free, so also those that the source is yet to fill.
    pub in_flight: usize,
    pub next_number: u64,
    /// If the level tracks its oldest item: whether each has ended, from the oldest that hasn't up to `next_number`.
    ended: VecDeque<bool>,
    /// The outer items that wait for this level's items, oldest first.
    pub joining: VecDeque<Item>,
}

pub(super) fn stride(program: &dyn Program) -> Layout {
    program.layout().align_to(CACHE_LINE).expect("a future is far smaller than memory").pad_to_align()
}

fn block(program: &dyn Program, slots: usize) -> Layout {
    let size = stride(program).size().saturating_mul(slots).max(1);
    Layout::from_size_align(size, stride(program).align()).expect("a batch of futures is far smaller than memory")
}

impl Level {
    /// Items with empty slots: `count`, or somewhat fewer if that saves moving them.
    pub fn reserve(&mut self, count: usize) -> Vec<Item> {
        let mut items = self.free.pop().unwrap_or_default();
        let count = if items.len() > count * 2 / 3 { count.min(items.len()) } else { count };
        self.in_flight += count;
        if items.len() > count {
            let wanted = items.split_off(items.len() - count);
            self.free.push(items);
            return wanted;
        }
        items.reserve(count - items.len());
        while items.len() < count {
            let lacking = count - items.len();
            let mut more = self.free.pop().unwrap_or_else(|| self.allocate(lacking));
            items.extend(more.drain(more.len().saturating_sub(lacking)..));
            self.free.extend((!more.is_empty()).then_some(more));
        }
        items
    }

    fn allocate(&mut self, slots: usize) -> Vec<Item> {
        let program = self.program.expect("the source has begun");
        let (program, layout) = (program.get(), block(program.get(), slots));
        // SAFETY: the size isn't 0.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).unwrap_or_else(|| alloc::handle_alloc_error(layout));
        self.blocks.push((Slot(start), slots));
        // SAFETY: each slot is new, and has the program's layout.
        let prepare = |&slot: &Slot| unsafe { program.prepare(slot) };
        slots_of(program, Slot(start), slots).inspect(prepare).map(Item::empty).collect()
    }

    /// Takes back slots that are empty, or whose iterations have ended.
    pub fn release(&mut self, mut items: Vec<Item>) {
        self.in_flight -= items.len();
        if self.has_copies {
            items.retain(|item| !item.slot.is_copy());
        }
        self.free.extend((!items.is_empty()).then_some(items));
    }

    /// Counts items that the source has made.
    pub fn note_made(&mut self, count: usize, tracks_oldest: bool) {
        self.next_number += count as u64;
        if tracks_oldest {
            self.ended.resize(self.ended.len() + count, false);
        }
    }

    /// All the items before this one have ended. It and `note_ended` are for a level that tracks it.
    pub fn oldest(&self) -> u64 {
        self.next_number - self.ended.len() as u64
    }

    pub fn note_ended(&mut self, items: &[Item]) {
        let oldest = self.oldest();
        for item in items.iter().filter(|item| !item.slot.is_copy()) {
            self.ended[(item.number - oldest) as usize] = true;
        }
        let prefix = self.ended.iter().take_while(|&&has_ended| has_ended).count();
        self.ended.drain(..prefix);
    }

    /// The outer items whose inner items have all ended.
    pub fn take_joined(&mut self) -> Vec<Item> {
        let oldest = self.oldest() as u32;
        let count = self.joining.iter().take_while(|outer| oldest.wrapping_sub(outer.ticket) as i32 >= 0).count();
        self.joining.drain(..count).collect()
    }

    /// Frees the memory, once no item is in flight.
    pub fn close(self, cleanup: &mut Cleanup) {
        assert_eq!(self.in_flight, 0);
        let Some(program) = self.program.as_ref().map(ProgramRef::get) else { return };
        for (start, slots) in self.blocks {
            // SAFETY: each slot was prepared, and holds no iteration.
            slots_of(program, start, slots).for_each(|slot| cleanup.attempt(|| unsafe { program.retire(slot) }));
            // SAFETY: the block was allocated with this layout.
            unsafe { alloc::dealloc(start.0.as_ptr(), block(program, slots)) };
        }
    }
}

fn slots_of(program: &dyn Program, start: Slot, slots: usize) -> impl Iterator<Item = Slot> {
    let size = stride(program).size();
    // SAFETY: the block has room for so many.
    (0..slots).map(move |nth| Slot(unsafe { start.0.add(nth * size) }))
}
