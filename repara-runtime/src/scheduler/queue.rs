//! The batches that are at one node: those that wait, those that are being run, and the results that its collector holds.

#![allow(unsafe_code, reason = "it knows when a batch's labels may be read")]

use super::backlog::Backlog;
use super::batch::{Batch, Batches, Share, ThreadMark, Ticket};
use super::collector::{Collector, Order};
use super::emitter::Emitter;
use super::shape::{Kind, Node, Place};
use slab::Slab;

pub(super) struct StageQueue {
    pub waiting: Batches,
    /// In a farm with lanes, those that have been dealt out.
    pub running: Batches,
    pub collector: Collector,
    pub emitter: Option<Emitter>,
    /// A stack, so that a thread usually gets the worker whose values are in its cache.
    pub free_workers: Vec<usize>,
    pub jobs: usize,
    /// The thread that began its last job.
    pub keeper: ThreadMark,
    pub finished_jobs: u64,
    issued: Ticket,
    /// What a cluster's hosts have, how many items that is, and the most that they have had.
    pub away: Slab<Share>,
    pub items_away: usize,
    pub most_away: usize,
    /// While a device has its items.
    pub backlog: Option<Backlog>,
    /// The oldest batch that was dealt out at the last tick.
    front_at_tick: Option<Ticket>,
    /// The oldest item that waited for a worker, at each of the last two ticks.
    waiting_at_ticks: [Ticket; 2],
    is_inner: bool,
}

impl StageQueue {
    pub fn new(node: &Node) -> Self {
        let shape = &node.shape;
        Self {
            waiting: Batches::default(),
            running: Batches::default(),
            collector: Collector::new(shape.order),
            emitter: shape.has_lanes().then(|| Emitter::new(shape.routing, shape.lanes)),
            free_workers: (0..if shape.place == Place::Remote { 0 } else { shape.workers }).rev().collect(),
            jobs: 0,
            keeper: 0,
            finished_jobs: 0,
            issued: 0,
            away: Slab::new(),
            items_away: 0,
            most_away: 0,
            backlog: None,
            front_at_tick: None,
            waiting_at_ticks: [Ticket::MAX; 2],
            is_inner: node.level > 0,
        }
    }

    pub fn issue_tickets(&mut self, count: usize) -> Ticket {
        self.issued += count as Ticket;
        self.issued - count as Ticket
    }

    /// Takes a batch from the node before. Returns it, if it has turned out that all its items have ended.
    pub fn admit(&mut self, mut batch: Box<Batch>, kind: Kind, job_size: impl Fn() -> usize) -> Option<Box<Batch>> {
        (batch.ticket, batch.is_back) = (self.issue_tickets(batch.len()), false);
        if kind == Kind::Stage {
            // SAFETY: a batch that is between two nodes is at rest, and only `Begin` gets items that haven't begun.
            unsafe { self.collector.expect(&batch) };
        }
        let Some(emitter) = &mut self.emitter else {
            self.waiting.append(batch, job_size);
            return None;
        };
        emitter.admit(&mut batch);
        match (batch.live, batch.pending) {
            (0, _) => return Some(batch),
            (_, 0) => self.collector.held.insert(batch),
            _ => self.running.insert(batch),
        }
        None
    }

    /// As [`Batch::split`], for items that have all been made.
    pub fn split(&self, batch: Box<Batch>, count: usize) -> [Option<Box<Batch>>; 2] {
        let mut parts = batch.split(count);
        if let ([Some(_), Some(rest)], true) = (&mut parts, self.is_inner) {
            // SAFETY: an inner loop's source begins its items itself.
            unsafe { rest.find_outer() };
        }
        parts
    }

    /// The oldest items of the backlog, each share a whole batch.
    pub fn take_for_launch(&mut self) -> Vec<Share> {
        let (mut shares, mut room) = (Vec::new(), self.backlog.as_ref().map_or(0, |backlog| backlog.launch_size));
        while let Some((ticket, count)) = self.backlog.as_mut().and_then(|backlog| backlog.take(room)) {
            let whole = self.running.remove(ticket);
            let parts = self.split(whole, count);
            shares.extend(parts[0].as_ref().map(|batch| batch.share()));
            self.running.extend(parts.into_iter().flatten());
            room -= count;
        }
        shares
    }

    /// Lets the workers have a launch's items again.
    pub fn bring_back(&mut self, shares: &[Share], launch_size: usize) {
        self.backlog.iter_mut().for_each(|backlog| backlog.launch_size = launch_size);
        for share in shares {
            let mut batch = self.running.remove(share.ticket(0));
            batch.is_back = true;
            self.waiting.insert(batch);
        }
    }

    /// Whether its next job is of items that are back from a device. Every worker may be in a later item that waits for
    /// those. So any thread may take them, as one more worker.
    pub fn has_results_next(&self) -> bool {
        self.backlog.is_some() && self.waiting.first().is_some_and(|batch| batch.is_back)
    }

    /// The items that wait for a worker.
    pub fn queued(&self) -> usize {
        self.emitter.as_ref().map_or(self.waiting.live(), |emitter| emitter.queued)
    }

    pub fn oldest_unfinished(&self) -> Option<&Batch> {
        self.waiting.first().into_iter().chain(self.running.first()).min_by_key(|batch| batch.ticket)
    }

    /// The ticket that a result must be before in order to go on. Without an order that is any, but results go on as they
    /// are finished, which keeps those of one key in order. So none passes one that a batch in the lanes still holds.
    pub fn first_to_wait_for(&self) -> Ticket {
        match self.collector.order {
            Order::Total | Order::ByKey => self.waiting.first_ticket().min(self.running.first_ticket()),
            Order::Any if !self.may_hold_items_back() => Ticket::MAX,
            Order::Any => {
                self.running.from(0).find(|batch| batch.has_results).map_or(Ticket::MAX, |batch| batch.ticket)
            }
        }
    }

    /// The batches that may have its oldest item. If they came in order, that is one of the first ones.
    pub fn oldest(&self, are_in_order: bool) -> impl Iterator<Item = &Batch> {
        let most = if are_in_order { 1 } else { usize::MAX };
        [&self.waiting, &self.running, &self.collector.held].into_iter().flat_map(move |all| all.from(0).take(most))
    }

    /// The results that may go on past a slow item, under `ordered(key)`. A quick batch is waited for, which keeps the later ones whole.
    pub fn let_keys_pass(&mut self) -> Vec<Box<Batch>> {
        let is_slow = |oldest: &Batch| oldest.len() == 1 || self.front_at_tick == Some(oldest.end());
        if self.collector.held.len() == 0 || !self.running.first().is_some_and(is_slow) {
            return Vec::new();
        }
        self.collector.let_keys_pass(self.waiting.from(0).chain(self.running.from(0)))
    }

    /// Counts a lane's items as finished, of which at most `live` go on. The batches that this completes are `finished`.
    pub fn finish_share(&mut self, share: &Share, live: usize, finished: &mut Vec<Box<Batch>>) {
        let mut counted = 0;
        while counted < share.len() {
            let batch = self.running.holding(share.ticket(counted));
            let end = batch.end();
            let count = match share.ticket(share.len() - 1) < end {
                true => share.len() - counted,
                false => (counted..share.len()).take_while(|&nth| share.ticket(nth) < end).count(),
            };
            counted += count;
            batch.pending -= count;
            batch.survivors += live.min(count);
            batch.has_results |= live > 0;
            if batch.pending == 0 {
                let ticket = batch.ticket;
                let mut batch = self.running.remove(ticket);
                batch.live = batch.live.min(batch.survivors);
                finished.push(batch);
            }
        }
    }

    /// Whether items that are finished may be waiting for others of their batch.
    pub fn may_hold_items_back(&self) -> bool {
        self.emitter.is_some() && !self.running.are_all_single()
    }

    pub fn note_tick(&mut self) {
        self.waiting_at_ticks = [self.waiting_at_ticks[1], self.waiting.first_ticket()];
        self.backlog.iter_mut().for_each(|backlog| backlog.is_late = backlog.items > 0);
    }

    /// Whether its oldest item has waited for a whole tick.
    pub fn is_neglected(&self) -> bool {
        self.waiting_at_ticks[0] == self.waiting.first_ticket()
    }

    /// On a tick: whether the oldest batch in the lanes was the oldest at the last one too.
    pub fn is_front_stalled(&mut self) -> bool {
        let front = self.running.first().filter(|_| self.emitter.is_some()).map(Batch::end);
        std::mem::replace(&mut self.front_at_tick, front) == front && self.may_hold_items_back()
    }

    /// Cuts the finished items out of the batches in the lanes, as far as they could go on. `claimed` are the jobs' shares.
    pub fn release_finished(&mut self, order: Order, claimed: &[Share]) -> Vec<Box<Batch>> {
        let shares = self
            .emitter
            .iter()
            .flat_map(Emitter::shares)
            .chain(claimed)
            .chain(self.away.iter().map(|(_, share)| share));
        let most = if order == Order::Total { 1 } else { usize::MAX };
        let in_lanes = shares.flat_map(|share| (0..share.len().min(most)).map(|nth| share.ticket(nth)));
        let mut unfinished = Vec::from_iter(in_lanes);
        unfinished.sort_unstable();

        let (mut dealt, mut finished) = (std::mem::take(&mut self.running), Vec::new());
        let mut batch = dealt.pop();
        for mut row in unfinished.chunk_by(|one, other| other - one <= 1).take(most) {
            while let Some(mut own) = batch.take_if(|_| !row.is_empty()) {
                own.survivors = own.live;
                let count = (row[0] - own.ticket).min(own.len() as Ticket) as usize;
                let [front, rest] = self.split(own, count);
                finished.extend(front);
                let Some(rest) = rest else {
                    batch = dealt.pop();
                    continue;
                };
                if order == Order::Total {
                    batch = Some(rest);
                    break;
                }
                let pending = row.partition_point(|&ticket| ticket < rest.end());
                let count = (row[pending - 1] + 1 - rest.ticket) as usize;
                let [mut stalled, rest] = self.split(rest, count);
                if let Some(stalled) = &mut stalled {
                    (stalled.pending, stalled.has_results) = (pending, false);
                }
                self.running.extend(stalled);
                (row, batch) = (&row[pending..], rest.or_else(|| dealt.pop()));
            }
        }
        let later = batch.into_iter().chain(std::iter::from_fn(|| dealt.pop()));
        if order == Order::Total {
            self.running.extend(later)
        } else {
            finished.extend(later)
        }
        finished
    }
}
