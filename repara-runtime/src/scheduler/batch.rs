//! A batch: items in a row, whose futures lie side by side in one buffer.

#![allow(unsafe_code, reason = "the buffer holds futures whose type the scheduler doesn't know")]

use super::program::{Multicast, Piece, Program};
use super::slot::{Slot, Slots};
use crate::sys::sync::Lock;
use crate::sys::unwind::Cleanup;
use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

/// An item's place in the order that it came to a stage in.
pub(super) type Ticket = u128;

/// Tells threads apart. No thread has 0.
pub(super) type ThreadMark = usize;

/// Its memory is freed only by `close`, so items that can't be ended are leaked, which is sound.
pub(super) struct Buffer {
    pub slots: Slots,
    pub places: usize,
    layout: Layout,
    /// The source writes it before it publishes a value, and afterwards only adds values.
    pub piece: UnsafeCell<Piece>,
    /// Each item's class in the `ordered(key)` farm that it is in. It has none if it had ended by then.
    pub keys: Lock<Vec<Option<u8>>>,
}

// SAFETY: each slot and each value belongs to one job at a time, and the program's maker has checked that they may move.
unsafe impl Send for Buffer {}
// SAFETY: threads use different slots and values, and the rest doesn't change.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `slot` is the program's layout, or a wider one.
    pub fn new(program: &dyn Program, slot: Layout, places: usize) -> Self {
        assert!(places <= usize::from(u16::MAX), "an emitter's lists have no room for more");
        let layout = Layout::from_size_align(slot.size() * places, slot.align()).expect("a batch fits the memory");
        // SAFETY: the size isn't 0, since a slot has a label and a buffer has a place.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).unwrap_or_else(|| alloc::handle_alloc_error(layout));
        let slots = Slots { first: Slot(start.cast()), stride: slot.size() };
        // SAFETY: the slots are new, and have room for the program's layout.
        unsafe { program.prepare(slots, places) };
        Self { slots, places, layout, piece: UnsafeCell::new(None), keys: Lock::new(Vec::new()) }
    }

    /// # Safety
    /// It holds no item, and isn't used again. `program` is the one that it was made for.
    pub unsafe fn close(&self, program: &dyn Program, cleanup: &mut Cleanup) {
        // SAFETY: every slot was prepared and is empty, and the memory came with this layout.
        unsafe {
            program.retire(self.slots, self.places, cleanup);
            *self.piece.get() = None;
            alloc::dealloc(self.slots.first.0.as_ptr().cast(), self.layout);
        }
    }
}

/// The items of a batch that enter a farm with lanes, lane by lane.
#[derive(Default)]
pub(super) struct Sorted {
    pub places: Vec<u16>,
    /// Each lane that has items, with its part of `places`.
    pub lanes: Vec<(usize, Range<usize>)>,
    /// Beside each place, the multicast's copy that runs there in place of the item. It is empty if there is no copy.
    pub copies: Vec<Lock<Option<Multicast>>>,
    /// The items that wait for a later stage.
    pub passing: usize,
}

impl Sorted {
    pub fn add_lane(&mut self, lane: usize, places: impl IntoIterator<Item = u16>) {
        let start = self.places.len();
        self.places.extend(places);
        self.lanes.push((lane, start..self.places.len()));
    }
}

#[derive(Clone)]
pub(super) struct Batch {
    pub buffer: Arc<Buffer>,
    /// Which of its level's buffers that is.
    pub buffer_id: usize,
    pub places: Range<usize>,
    /// The number and the ticket of its first item.
    pub number: u64,
    pub ticket: Ticket,
    /// No item of it belongs to an earlier outer item than this.
    pub outer: u64,
    /// At most this many of its items have yet to end.
    pub live: usize,
    /// The thread that began its items, and the one that had them last.
    pub origin: ThreadMark,
    pub carrier: ThreadMark,
    /// On the way from an emitter to its lanes.
    pub sorted: Option<Arc<Sorted>>,
    /// While it is dealt out to lanes: the items that have yet to run, and at most how many of the others go on.
    pub pending: usize,
    pub survivors: usize,
    /// Some of those have been through the farm.
    pub has_results: bool,
    /// In a farm that has a device, its items are back from there.
    pub is_back: bool,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// The ticket after that of its last item.
    pub fn end(&self) -> Ticket {
        self.ticket + self.len() as Ticket
    }

    /// Its first `count` items, and the others.
    pub fn split(mut self: Box<Self>, count: usize) -> [Option<Box<Self>>; 2] {
        if count == 0 || count == self.len() {
            return if count == 0 { [None, Some(self)] } else { [Some(self), None] };
        }
        let middle = self.places.start + count;
        let front = Box::new(Self { places: self.places.start..middle, live: self.live.min(count), ..(*self).clone() });
        self.places.start = middle;
        self.number += count as u64;
        self.ticket += count as Ticket;
        self.live = self.live.min(self.len());
        [Some(front), Some(self)]
    }

    /// Makes `outer` exact, so that the outer items before it needn't wait for this batch. Its items are an inner loop's.
    ///
    /// # Safety
    /// Its first item has begun.
    pub unsafe fn find_outer(&mut self) {
        // SAFETY: the place is in the buffer, and its label has been written.
        let low_bits = unsafe { self.buffer.slots.at(self.places.start).outer() };
        self.outer += u64::from(low_bits.wrapping_sub(self.outer as u32));
    }

    /// All its items, for one job.
    pub fn share(&self) -> Share {
        Share {
            buffer: self.buffer.clone(),
            base: self.number.wrapping_sub(self.places.start as u64),
            ticket_base: self.ticket.wrapping_sub(self.places.start as Ticket),
            sorted: None,
            range: self.places.clone(),
        }
    }
}

/// The items of one batch that one job runs: a row of them, or those of one lane.
#[derive(Clone)]
pub(super) struct Share {
    pub buffer: Arc<Buffer>,
    /// The number and the ticket that an item in place 0 would have.
    pub base: u64,
    ticket_base: Ticket,
    pub sorted: Option<Arc<Sorted>>,
    /// Of the sorted places if there are any, and else of the buffer's.
    pub range: Range<usize>,
}

impl Share {
    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn place(&self, nth: usize) -> usize {
        let at = self.range.start + nth;
        self.sorted.as_ref().map_or(at, |sorted| sorted.places[at].into())
    }

    pub fn number(&self, nth: usize) -> u64 {
        self.base.wrapping_add(self.place(nth) as u64)
    }

    pub fn ticket(&self, nth: usize) -> Ticket {
        self.ticket_base.wrapping_add(self.place(nth) as Ticket)
    }

    pub fn part(&self, part: Range<usize>) -> Self {
        Self { range: self.range.start + part.start..self.range.start + part.end, ..self.clone() }
    }

    pub fn of_lane(&self, sorted: &Arc<Sorted>, range: Range<usize>) -> Self {
        Self { sorted: Some(sorted.clone()), range, ..self.clone() }
    }

    pub fn has_copies(&self) -> bool {
        self.sorted.as_ref().is_some_and(|sorted| !sorted.copies.is_empty())
    }

    /// If a multicast's copy is to run in place of this item.
    pub fn take_copy(&self, nth: usize) -> Option<Multicast> {
        self.sorted.as_ref()?.copies.get(self.range.start + nth)?.lock().take()
    }
}

/// Batches in the order of their tickets. They mostly come in that order, and leave in it.
#[derive(Default)]
pub(super) struct Batches {
    by_ticket: VecDeque<(Ticket, Box<Batch>)>,
    live: usize,
    places: usize,
}

impl Batches {
    pub fn len(&self) -> usize {
        self.by_ticket.len()
    }

    /// At most this many of their items have yet to end.
    pub fn live(&self) -> usize {
        self.live
    }

    pub fn are_all_single(&self) -> bool {
        self.places == self.len()
    }

    pub fn first(&self) -> Option<&Batch> {
        self.by_ticket.front().map(|(_, batch)| &**batch)
    }

    /// It is `Ticket::MAX` if there is none.
    pub fn first_ticket(&self) -> Ticket {
        self.by_ticket.front().map_or(Ticket::MAX, |&(ticket, _)| ticket)
    }

    fn count_before(&self, ticket: Ticket) -> usize {
        self.by_ticket.partition_point(|&(other, _)| other < ticket)
    }

    pub fn from(&self, ticket: Ticket) -> impl Iterator<Item = &Batch> {
        self.by_ticket.range(self.count_before(ticket)..).map(|(_, batch)| &**batch)
    }

    /// The one that has the item with this ticket. Its `live` mustn't be changed.
    pub fn holding(&mut self, ticket: Ticket) -> &mut Batch {
        let at = self.count_before(ticket + 1) - 1;
        &mut self.by_ticket[at].1
    }

    pub fn insert(&mut self, batch: Box<Batch>) {
        self.live += batch.live;
        self.places += batch.len();
        self.by_ticket.insert(self.count_before(batch.ticket), (batch.ticket, batch));
    }

    /// For a batch that follows all the others. If it was cut from the end of the last, the two are one again, unless they
    /// have more than `most` items. Queues are bounded in batches.
    pub fn append(&mut self, batch: Box<Batch>, most: impl Fn() -> usize) {
        let is_continued = |last: &Batch| {
            (last.buffer_id, last.places.end, last.end()) == (batch.buffer_id, batch.places.start, batch.ticket)
                && last.number + last.len() as u64 == batch.number
                && !last.is_back
                && last.len() + batch.len() <= most()
        };
        let Some((_, last)) = self.by_ticket.back_mut().filter(|(_, last)| is_continued(last)) else {
            return self.insert(batch);
        };
        last.places.end = batch.places.end;
        last.live += batch.live;
        self.live += batch.live;
        self.places += batch.len();
    }

    /// The one that begins with this ticket.
    pub fn remove(&mut self, ticket: Ticket) -> Box<Batch> {
        let found = self.by_ticket.remove(self.count_before(ticket)).filter(|&(own, _)| own == ticket);
        let (_, batch) = found.expect("a batch begins with this ticket");
        self.live -= batch.live;
        self.places -= batch.len();
        batch
    }

    pub fn pop(&mut self) -> Option<Box<Batch>> {
        (self.len() > 0).then(|| self.remove(self.first_ticket()))
    }
}

impl Extend<Box<Batch>> for Batches {
    fn extend<I: IntoIterator<Item = Box<Batch>>>(&mut self, batches: I) {
        batches.into_iter().for_each(|batch| self.insert(batch));
    }
}
