//! The emitter of a farm with lanes: which worker gets an item. The hash router has a lane for each shard of the keys.

#![allow(unsafe_code, reason = "it reads the slots' labels")]

use super::batch::{Batch, Share, Sorted, ThreadMark, Ticket};
use super::program::Multicast;
use crate::sys::sync::Lock;
use std::collections::{BTreeSet, VecDeque};

/// How an emitter chooses among its lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    /// Any free worker takes the next items.
    OnDemand,
    /// Each worker has a lane, and gets the items in turn.
    RoundRobin,
    /// Each shard of the keys has a lane. Any worker may take a shard, but only one at a time.
    Hash,
    /// Each worker has a lane, and the item names it.
    Directed,
}

/// Lists a batch's items for each of a stage's `lanes`. It needs no lock. `copies` are a multicast's, each with its lane and
/// its item's place.
///
/// # Safety
/// The share's items have begun, and are this thread's.
pub(super) unsafe fn sort(
    share: &Share,
    (stage, routing, lanes): (u8, Routing, usize),
    copies: Vec<(usize, u16, Multicast)>,
) -> Sorted {
    let (slots, mut sorted) = (share.buffer.slots, Sorted::default());
    let (mut passing, mut turns) = (0, (0..lanes).cycle());
    let entries = share.range.clone().filter_map(|place| {
        // SAFETY: the place is in the buffer, and its item is this thread's.
        let next = unsafe { slots.at(place).next() };
        if next.stage() != stage {
            passing += usize::from(!next.has_ended());
            return None;
        }
        Some((if routing == Routing::RoundRobin { turns.next()? } else { next.lane() }, place as u16))
    });
    if share.len() >= lanes && copies.is_empty() {
        let mut of_lanes = Vec::from_iter((0..lanes).map(|_| Vec::with_capacity(2 * share.len() / lanes)));
        entries.for_each(|(lane, place)| of_lanes[lane].push(place));
        sorted.places.reserve(share.len());
        for (lane, places) in of_lanes.into_iter().enumerate().filter(|(_, places)| !places.is_empty()) {
            sorted.add_lane(lane, places);
        }
    } else {
        // The sort is stable, so a copy stays before its item.
        let has_copies = !copies.is_empty();
        let copies = copies.into_iter().map(|(lane, place, copy)| (lane, place, Some(copy)));
        let mut all = Vec::from_iter(copies.chain(entries.map(|(lane, place)| (lane, place, None))));
        all.sort_by_key(|&(lane, place, _)| (lane, place));
        for of_lane in all.chunk_by(|one, other| one.0 == other.0) {
            sorted.add_lane(of_lane[0].0, of_lane.iter().map(|&(_, place, _)| place));
        }
        sorted.copies.extend(all.into_iter().filter(|_| has_copies).map(|(.., copy)| Lock::new(copy)));
    }
    Sorted { passing, ..sorted }
}

#[derive(Default)]
struct Lane {
    shares: VecDeque<Share>,
    is_taken: bool,
    /// Its key in `ready`. Looking that up again would touch another core's memory.
    oldest: Option<Ticket>,
    /// The thread that had it last, whose cache has its data.
    last_thread: ThreadMark,
}

pub(super) struct Emitter {
    lanes: Vec<Lane>,
    /// The lanes that have items and aren't taken, by the ticket of their oldest.
    ready: BTreeSet<(Ticket, usize)>,
    /// Under `Routing::RoundRobin`, the lane whose turn it is.
    turn: Option<usize>,
    /// The items in all the lanes.
    pub queued: usize,
}

impl Emitter {
    pub fn new(routing: Routing, lanes: usize) -> Self {
        let lanes = (0..lanes).map(|_| Lane::default()).collect();
        Self { lanes, ready: BTreeSet::new(), turn: (routing == Routing::RoundRobin).then_some(0), queued: 0 }
    }

    /// Every change of a lane goes through this, which keeps `ready` true.
    fn change<R>(&mut self, lane: usize, change: impl FnOnce(&mut Lane) -> R) -> R {
        let own = &mut self.lanes[lane];
        let result = change(own);
        let after = own.shares.front().filter(|_| !own.is_taken).map(|share| share.ticket(0));
        let before = std::mem::replace(&mut own.oldest, after);
        if before != after {
            if let Some(ticket) = before {
                self.ready.remove(&(ticket, lane));
            }
            self.ready.extend(after.map(|ticket| (ticket, lane)));
        }
        result
    }

    /// Deals a batch out to the lanes that it has been sorted for.
    pub fn admit(&mut self, batch: &mut Batch) {
        let (sorted, whole) = (batch.sorted.take().expect("it has been sorted"), batch.share());
        let (first_lane, lanes) = (self.turn.unwrap_or(0), self.lanes.len());
        for (lane, range) in &sorted.lanes {
            let share = whole.of_lane(&sorted, range.clone());
            match &mut self.lanes[(first_lane + lane) % lanes] {
                own if own.is_taken || own.oldest.is_some() => own.shares.push_back(share),
                _ => self.change((first_lane + lane) % lanes, |lane| lane.shares.push_back(share)),
            }
        }
        (batch.pending, batch.survivors) = (sorted.places.len(), sorted.passing);
        batch.has_results = false;
        batch.live = batch.live.min(batch.pending + sorted.passing);
        self.queued += batch.pending;
        self.turn = self.turn.map(|turn| (turn + batch.pending) % lanes);
    }

    /// The lanes that have items and aren't taken, from the one with the oldest item on.
    pub fn ready(&self) -> impl Iterator<Item = usize> {
        self.ready.iter().map(|&(_, lane)| lane)
    }

    pub fn is_ready(&self, lane: usize) -> bool {
        !self.lanes[lane].is_taken && !self.lanes[lane].shares.is_empty()
    }

    pub fn last_thread(&self, lane: usize) -> ThreadMark {
        self.lanes[lane].last_thread
    }

    /// Up to `most` items from the front of a lane. A thread that names itself has the lane until it `release`s it.
    pub fn take(&mut self, lane: usize, most: usize, thread: Option<ThreadMark>) -> Vec<Share> {
        let (mut shares, mut left) = (Vec::new(), most);
        self.change(lane, |lane| {
            while let Some(share) = lane.shares.pop_front_if(|share| share.len() <= left) {
                left -= share.len();
                shares.push(share);
            }
            if let Some(large) = lane.shares.front_mut().filter(|_| shares.is_empty()) {
                shares.push(large.part(0..left));
                large.range.start += std::mem::take(&mut left);
            }
            (lane.is_taken, lane.last_thread) = (thread.is_some(), thread.unwrap_or(0));
        });
        self.queued -= most - left;
        shares
    }

    /// Takes back items that a worker hasn't begun.
    pub fn put_back(&mut self, lane: usize, shares: Vec<Share>) {
        self.queued += shares.iter().map(Share::len).sum::<usize>();
        self.change(lane, |lane| shares.into_iter().rev().for_each(|share| lane.shares.push_front(share)));
    }

    pub fn release(&mut self, lane: usize) {
        self.change(lane, |lane| lane.is_taken = false);
    }

    /// All that waits in the lanes.
    pub fn shares(&self) -> impl Iterator<Item = &Share> {
        self.lanes.iter().flat_map(|lane| &lane.shares)
    }
}
