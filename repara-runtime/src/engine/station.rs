//! One node's emitter, workers and collector, and which of its lanes a thread gets.

use super::shape::{Node, Place};
use crate::route::{Arrival, Batch, Collector, Emitter, Item, Routing};
use std::ops::Range;

/// A batch is gathered from more shards while it has less than one in so many of the items that it might.
const FEW: usize = 6;

/// A worker, or a shard: something that one thread has at a time.
#[derive(Clone, Default)]
struct Turn {
    is_taken: bool,
    /// The thread that had it last, whose cache has its data.
    last_thread: usize,
}

/// What a running batch holds of its station.
#[derive(Default)]
pub(super) struct Tenure {
    pub worker: usize,
    /// Each lane that it came from, with the places of that lane's items in it.
    pub lanes: Vec<(usize, Range<usize>)>,
    /// As in [`Batch`].
    pub first: u64,
}

pub(super) struct Station {
    pub emitter: Emitter,
    pub collector: Collector,
    routing: Routing,
    workers: Vec<Turn>,
    /// Under `Routing::Hash`.
    shards: Vec<Turn>,
    /// A batch may be gathered from several shards.
    gathers: bool,
    pub running: usize,
    /// How many batches it has finished.
    pub finished: u64,
    /// The items that a cluster's hosts have, and the most that they have had.
    pub away: usize,
    pub most_away: usize,
}

impl Station {
    pub fn new(Node { shape, stages, .. }: &Node, is_bounded: bool) -> Self {
        let arrival = match shape.routing {
            Routing::OnDemand if shape.place != Place::Remote => Arrival::InBatches,
            Routing::Hash if !is_bounded => Arrival::Independent,
            _ => Arrival::Singly,
        };
        Self {
            emitter: Emitter::new(stages.start, shape.routing, shape.lanes.max(1)),
            collector: Collector::new(shape.order, arrival),
            routing: shape.routing,
            workers: vec![Turn::default(); shape.workers],
            shards: vec![Turn::default(); if shape.routing == Routing::Hash { shape.lanes } else { 0 }],
            gathers: shape.routing == Routing::Hash && shape.place == Place::Pool,
            running: 0,
            finished: 0,
            away: 0,
            most_away: 0,
        }
    }

    /// Whether a worker is free, and so is a lane that has items. A dedicated thread names its `worker`.
    pub fn is_ready(&self, worker: Option<usize>) -> bool {
        self.emitter.waiting() > 0 && self.running < self.workers.len() && self.free_lanes(worker).next().is_some()
    }

    /// Each with its turn, and the number of its oldest item.
    fn free_lanes(&self, worker: Option<usize>) -> impl Iterator<Item = (usize, Option<&Turn>, u64)> {
        let (lanes, turns) = match (self.routing, worker) {
            (Routing::OnDemand, _) => (0..1, &[][..]),
            (_, Some(worker)) => (worker..worker + 1, &[][..]),
            (Routing::Hash, None) => (0..self.shards.len(), &self.shards[..]),
            (Routing::RoundRobin | Routing::Directed, None) => (0..self.workers.len(), &self.workers[..]),
        };
        let free = lanes.filter(|&lane| turns.get(lane).is_none_or(|turn| !turn.is_taken));
        free.filter_map(|lane| Some((lane, turns.get(lane), self.emitter.oldest(lane)?)))
    }

    /// Takes about `size` items, from the free lane with the oldest one. Those that `thread` had last come before the others.
    /// It is ready.
    pub fn claim(&mut self, worker: Option<usize>, thread: usize, size: usize) -> (Tenure, Vec<Item>) {
        let rank = |(lane, turn, oldest): (_, Option<&Turn>, _)| {
            (turn.is_some_and(|turn| turn.last_thread != thread), oldest, lane)
        };
        let (.., lane) = self.free_lanes(worker).map(rank).min().expect("it is ready");
        let worker = worker.unwrap_or_else(|| match self.routing {
            Routing::RoundRobin | Routing::Directed => lane,
            Routing::OnDemand | Routing::Hash => {
                let free = self.workers.iter().enumerate().filter(|(_, turn)| !turn.is_taken);
                free.min_by_key(|(_, turn)| turn.last_thread != thread).expect("a worker is free").0
            }
        });
        let taken = Turn { is_taken: true, last_thread: thread };
        self.shards.get_mut(lane).into_iter().for_each(|shard| *shard = taken.clone());
        self.workers[worker] = taken.clone();
        let Batch { first, mut items } = self.emitter.take(lane, size);
        let mut lanes = vec![(lane, 0..items.len())];
        // With many shards each has only a few items, and a claim for each would cost more than they do.
        for is_own in [true, false].into_iter().filter(|_| self.gathers) {
            for (lane, shard) in self.shards.iter_mut().enumerate() {
                let is_free = !shard.is_taken && (shard.last_thread == thread) == is_own;
                if items.len() < size / FEW && is_free && self.emitter.oldest(lane).is_some() {
                    let start = items.len();
                    items.extend(self.emitter.take(lane, size - start).items);
                    lanes.push((lane, start..items.len()));
                    *shard = taken.clone();
                }
            }
        }
        (Tenure { worker, lanes, first }, items)
    }

    /// Takes back a batch's items from `offset` on, which it hasn't begun, and frees the lanes but that of the item `kept`.
    pub fn give_back(&mut self, tenure: &mut Tenure, (offset, mut items): (usize, Vec<Item>), kept: Option<usize>) {
        for (lane, places) in tenure.lanes.iter().rev() {
            let start = places.start.max(offset);
            let items = items.split_off((start - offset).min(items.len()));
            self.emitter.put_back(*lane, Batch { first: tenure.first + start as u64, items });
        }
        let others = tenure.lanes.extract_if(.., |(_, places)| !kept.is_some_and(|kept| places.contains(&kept)));
        others.for_each(|(lane, _)| self.shards.get_mut(lane).into_iter().for_each(|shard| shard.is_taken = false));
    }

    pub fn finish(&mut self, tenure: &Tenure) {
        self.running -= 1;
        self.finished += 1;
        self.workers[tenure.worker].is_taken = false;
    }
}
