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

/// Lists a batch's items for each of a stage's `lanes`. It needs no lock. `copies_of` gives an item's copies, with their lanes.
///
/// # Safety
/// The share's items have begun, and are this thread's.
pub(super) unsafe fn sort(
    share: &Share,
    (stage, routing, lanes): (u8, Routing, usize),
    mut copies_of: impl FnMut(u64) -> Vec<(usize, Multicast)>,
) -> Sorted {
    let mut sorted = Sorted::default();
    let mut entries: Vec<(u32, u32)> = Vec::with_capacity(share.len());
    let mut copies = Vec::new();
    for place in share.range.clone() {
        // SAFETY: the place is in the buffer, and its item is this thread's.
        let next = unsafe { share.buffer.slots.at(place).next() };
        if next.stage() != stage {
            sorted.passing += usize::from(!next.has_ended());
            continue;
        }
        if routing == Routing::Directed {
            for (lane, copy) in copies_of(share.base.wrapping_add(place as u64)) {
                copies.push((entries.len(), copy));
                entries.push((lane as u32, place as u32));
            }
        }
        let lane = if routing == Routing::RoundRobin { entries.len() % lanes } else { next.lane() };
        entries.push((lane as u32, place as u32));
    }

    // A counting sort, over only the lanes from the lowest to the highest that is used.
    let lowest = entries.iter().map(|&(lane, _)| lane).min().unwrap_or(0);
    let highest = entries.iter().map(|&(lane, _)| lane).max().unwrap_or(0);
    let mut cursors = vec![0; (highest - lowest) as usize + 1];
    for &(lane, _) in &entries {
        cursors[(lane - lowest) as usize] += 1;
    }
    let mut end = 0;
    for (lane, cursor) in (lowest as usize..).zip(&mut cursors).filter(|(_, count)| **count > 0) {
        let start = end;
        end += std::mem::replace(cursor, start);
        sorted.lanes.push((lane, start..end));
    }
    sorted.places = vec![0; end];
    sorted.copies.resize_with(if copies.is_empty() { 0 } else { end }, || Lock::new(None));
    let mut copies = copies.into_iter().peekable();
    for (nth, &(lane, place)) in entries.iter().enumerate() {
        let cursor = &mut cursors[(lane - lowest) as usize];
        sorted.places[*cursor] = place;
        if let Some((_, copy)) = copies.next_if(|(entry, _)| *entry == nth) {
            sorted.copies[*cursor] = Lock::new(Some(copy));
        }
        *cursor += 1;
    }
    sorted
}

#[derive(Default)]
struct Lane {
    shares: VecDeque<Share>,
    is_taken: bool,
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
        let oldest = |lane: &Lane| lane.shares.front().filter(|_| !lane.is_taken).map(|share| share.ticket(0));
        let before = oldest(&self.lanes[lane]);
        let result = change(&mut self.lanes[lane]);
        let after = oldest(&self.lanes[lane]);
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
            self.change((first_lane + lane) % lanes, |lane| lane.shares.push_back(share));
        }
        (batch.pending, batch.survivors) = (sorted.places.len(), sorted.passing);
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
