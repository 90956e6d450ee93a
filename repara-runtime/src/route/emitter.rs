//! Which worker gets an item.

use super::item::Item;
use crate::sys::prefetch::prefetch_to_write;
use std::collections::VecDeque;
use std::mem;

/// How an emitter chooses among its queues, which are called lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    /// There is one lane, and any free worker takes from it.
    OnDemand,
    /// Each worker has a lane, and gets the items in turn.
    RoundRobin,
    /// Each shard of the keys has a lane. Any worker may take a shard, but only one at a time.
    Hash,
    /// Each worker has a lane, and the item names it.
    Directed,
}

/// Items that travel together.
pub(crate) struct Batch {
    /// How many items entered the stage before these. It is kept only on demand, where batches stay in one piece.
    pub first: u64,
    pub items: Vec<Item>,
}

impl Batch {
    fn end(&self) -> u64 {
        self.first + self.items.len() as u64
    }
}

pub(crate) struct Emitter {
    stage: u8,
    routing: Routing,
    lanes: Vec<VecDeque<Batch>>,
    /// Each lane's share of the batch that is being sorted.
    shares: Vec<Vec<Item>>,
    /// Empty, for the next shares.
    spare: Vec<Vec<Item>>,
    admitted: u64,
    waiting: usize,
}

impl Emitter {
    pub fn new(stage: u8, routing: Routing, lanes: usize) -> Self {
        let (lanes, shares) = (0..lanes).map(|_| Default::default()).unzip();
        Self { stage, routing, lanes, shares, spare: Vec::new(), admitted: 0, waiting: 0 }
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// The number of the item at the front of a lane.
    pub fn oldest(&self, lane: usize) -> Option<u64> {
        self.lanes[lane].front().map(|batch| batch.items[0].number)
    }

    pub fn has_item_before(&self, number: u64) -> bool {
        self.lanes.iter().flatten().flat_map(|batch| &batch.items).any(|item| item.number < number)
    }

    /// `items` isn't empty.
    pub fn admit(&mut self, mut items: Vec<Item>, batch_size: usize) {
        let (first, lanes) = (self.admitted, self.lanes.len());
        self.admitted += items.len() as u64;
        self.waiting += items.len();
        if self.routing == Routing::OnDemand {
            return self.lanes[0].push_back(Batch { first, items });
        }
        if self.routing == Routing::RoundRobin {
            let turns = (0..lanes).cycle().skip((first % lanes as u64) as usize);
            let own = items.iter_mut().zip(turns).filter(|(item, _)| item.next.stage() == self.stage);
            own.for_each(|(item, lane)| item.next = item.next.in_lane(lane));
        }
        // The items join the batch at the back of their lane, which saves a worker from joining many small ones.
        for (lane, share) in self.lanes.iter_mut().zip(&mut self.shares) {
            if let Some(open) = lane.pop_back_if(|last| last.items.len() + items.len() / lanes <= batch_size) {
                *share = open.items;
            }
        }
        for item in items.drain(..) {
            // One that skips this farm has the lane that it wants in a later one.
            let share = &mut self.shares[item.next.lane().min(lanes - 1)];
            if share.capacity() == 0 {
                *share = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(batch_size));
            }
            // Another core has mostly used this memory last.
            prefetch_to_write(share.as_ptr().wrapping_add(share.len() + 16));
            share.push(item);
        }
        for (lane, share) in self.lanes.iter_mut().zip(&mut self.shares).filter(|(_, share)| !share.is_empty()) {
            lane.push_back(Batch { first: 0, items: mem::take(share) });
        }
        self.spare.extend((self.spare.len() < lanes).then_some(items));
    }

    /// About `size` items from the front of a lane that has some. It takes half as many again rather than split a batch.
    pub fn take(&mut self, lane: usize, size: usize) -> Batch {
        let (lane, is_numbered) = (&mut self.lanes[lane], self.routing == Routing::OnDemand);
        let mut batch = lane.pop_front().expect("the lane has items");
        if batch.items.len() > size + size / 2 {
            // All the rest is cut up now, or each later piece would move it again.
            let first = batch.first;
            for (nth, piece) in batch.items.chunks(size).enumerate().skip(1).rev() {
                lane.push_front(Batch { first: first + (nth * size) as u64, items: piece.to_vec() });
            }
            batch.items = batch.items[..size].to_vec();
        }
        while let Some(more) = lane.pop_front_if(|more| {
            batch.items.len() + more.items.len() <= size && (!is_numbered || more.first == batch.end())
        }) {
            batch.items.extend(more.items);
        }
        self.waiting -= batch.items.len();
        batch
    }

    /// Takes back items that a worker has not begun.
    pub fn put_back(&mut self, lane: usize, batch: Batch) {
        if !batch.items.is_empty() {
            self.waiting += batch.items.len();
            let lane = &mut self.lanes[lane];
            let is_numbered = self.routing == Routing::OnDemand;
            let at = if is_numbered { lane.partition_point(|other| other.first < batch.first) } else { 0 };
            lane.insert(at, batch);
        }
    }
}
