//! Where every batch is, and how it moves on. This is plain data behind the run's lock: it reads no clock, and wakes no thread.

#![allow(unsafe_code, reason = "it knows when a batch's labels may be read")]

use super::batch::{Batch, Share, ThreadMark, Ticket};
use super::collector::Order;
use super::cursor::Counts;
use super::emitter::Routing;
use super::frontier::Position;
use super::job::{Claim, Job, Pass};
use super::level::Level;
use super::program::{ProgramRef, SourceRef};
use super::queue::StageQueue;
use super::shape::{Kind, Place, Shape};
use super::shuffle::Shuffle;
use super::sizing::{Costs, believed};
use crate::constants::{OVERDUE, QUEUE_DEPTH};
use crate::pool::Notifier;
use crate::sys::sync::AtomicU64;
use slab::Slab;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The scheduler's end of a job.
pub(super) struct Lease {
    pub claim: Arc<Claim>,
    pub node: usize,
    lane: usize,
    /// The positions that the job still has.
    held: Range<usize>,
    /// Its thread will come back after its current item.
    pub is_interrupted: bool,
    can_be_interrupted: bool,
    /// When it began, or when it was interrupted.
    pub since: u64,
    /// Once it is overdue, how many jobs its node had finished when that was first seen.
    pub overdue_at: Option<u64>,
    pub thread: Arc<Notifier>,
}

/// The source that is fed from outside the scheduler. The outer loops, if it has any, are running inline.
pub(super) struct Root {
    pub level: usize,
    pub source: SourceRef,
    /// Its items are wanted, and it may have more.
    pub is_open: bool,
    /// How many loops have ended, counting outwards from its own.
    pub loops_ended: u8,
    pub most_left: usize,
}

/// A job that a thread may take.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub node: usize,
    pub lane: usize,
    /// A dedicated thread has its own.
    pub worker: Option<usize>,
    /// The most items that it may take.
    pub most: usize,
    /// It is no job, but takes the node's backlog to its device.
    pub is_launch: bool,
}

pub(super) struct Board {
    pub shape: Arc<Shape>,
    pub queues: Vec<StageQueue>,
    pub levels: Vec<Level>,
    pub costs: Costs,
    pub leases: Slab<Lease>,
    /// How many of them can be interrupted.
    pub interruptible: usize,
    pub root: Option<Root>,
    /// For each level, the number from which its items are dropped. They change only under the lock.
    pub cutoffs: Arc<[AtomicU64]>,
    shuffle: Option<Shuffle>,
    /// The iterations that have ended, and the nanoseconds that the stages after the source have taken.
    pub ended: u64,
    pub work: u64,
}

pub(super) fn mark(thread: &Arc<Notifier>) -> ThreadMark {
    Arc::as_ptr(thread).addr()
}

impl Board {
    pub fn new(shape: Arc<Shape>) -> Self {
        let mut levels = Vec::from_iter(shape.sources.iter().map(|_| Level::default()));
        for (at, node) in shape.nodes.iter().enumerate() {
            let level = &mut levels[node.level];
            level.has_lanes |= node.shape.has_lanes();
            level.spread = level.spread.max(shape.spread(at));
        }
        Self {
            queues: shape.nodes.iter().map(StageQueue::new).collect(),
            levels,
            costs: Costs::new(shape.clone(), None, usize::MAX),
            leases: Slab::new(),
            interruptible: 0,
            root: None,
            cutoffs: shape.sources.iter().map(|_| AtomicU64::new(u64::MAX)).collect(),
            shuffle: shape.settings.shuffle.map(Shuffle::new),
            ended: 0,
            work: 0,
            shape,
        }
    }

    /// Whether no item of this level, or of a deeper one, is in flight.
    pub fn is_drained(&self, level: usize) -> bool {
        self.levels[level..].iter().all(|level| level.in_flight + level.jobs == 0)
    }

    /// Whether another thread could make this level's next batch. If not, its one thread must keep the others supplied.
    pub fn is_source_free(&self, level: usize) -> bool {
        match self.shape.has_several_makers(level) {
            true => {
                self.queues[1].jobs > 1
                    && self.queues[self.shape.sources[level]].collector.held.len() < self.batches_for(usize::MAX)
            }
            false => level == 0 && self.shape.nodes[0].shape.place == Place::Pool,
        }
    }

    /// How many batches keep `workers` busy.
    pub fn batches_for(&self, workers: usize) -> usize {
        QUEUE_DEPTH * workers.min(self.shape.cores())
    }

    /// No item from this one on is to run any further. Every job comes back soon, and its next one sees the cutoff.
    pub fn cut_off(&mut self, exit: Position) {
        self.cutoffs[exit.level()].fetch_min(exit.number(), Relaxed);
        self.cutoffs[..exit.level()].iter().for_each(|outer| outer.store(0, Relaxed));
        self.leases.iter().for_each(|(_, lease)| lease.claim.progress.ask_to_stop());
        if let Some(root) = &mut self.root {
            root.is_open = false;
        }
    }

    /// Takes empty slots for a source that has room. `outer` is the number of the item that runs it.
    pub fn open(&mut self, level: usize, (program, outer): (ProgramRef, u64), thread: &Arc<Notifier>, now: u64) -> Job {
        let node = self.shape.sources[level];
        self.levels[level].program = Some(program);
        self.costs.stretch(self.work);
        let most_left = self.root.as_ref().filter(|root| root.level == level).map_or(usize::MAX, |root| root.most_left);
        let largest = self.levels[level].largest_batch();
        let (attempts, mut size) = match &mut self.shuffle {
            Some(shuffle) => [shuffle.batch_size(); 2].into(),
            None => (self.costs.job_size(node), self.costs.batch_size(level, most_left)),
        };
        if let Some(bound) = self.shape.settings.bounds.as_ref().map(|bounds| bounds[level]) {
            let share_of_bound =
                if self.shuffle.is_some() { bound } else { bound / (QUEUE_DEPTH * self.shape.width()) };
            size = size.min(share_of_bound).min(bound.saturating_sub(self.levels[level].in_flight));
        }
        let mut batch = self.levels[level].reserve(size.min(attempts).clamp(1, largest), largest, mark(thread));
        // Several makers' batches are in the program's order if their outer items are.
        batch.ticket = Ticket::from(outer) << u64::BITS | self.queues[node].issue_tickets(batch.len());
        batch.outer = outer;
        let shares = vec![batch.share()];
        self.queues[node].running.insert(batch);
        Job { attempts, ..self.lease(node, (0, 0), shares, thread, now) }
    }

    /// Takes a job that `offer` has named, or one of the root.
    pub fn claim(&mut self, choice: Choice, thread: &Arc<Notifier>, now: u64) -> Job {
        let (Choice { node, lane, worker, most, .. }, own) = (choice, &self.shape.nodes[choice.node]);
        if own.kind == Kind::Source {
            let program = self.root.as_ref().expect("only the root is offered").source.program();
            return self.open(own.level, (program, 0), thread, now);
        }
        let queue = &mut self.queues[node];
        let (pass, size) = match &queue.backlog {
            Some(it) if queue.has_results_next() => (Some(Pass::AfterLaunch), self.costs.job_size_at(it.cost_after)),
            backlog => (backlog.as_ref().map(|_| Pass::BeforeLaunch), self.costs.job_size(node)),
        };
        let size = self.shuffle.as_mut().map_or(size, Shuffle::batch_size);
        queue.keeper = mark(thread);
        let worker = match own.shape.routing {
            Routing::RoundRobin | Routing::Directed => lane,
            // After a launch, a worker's number matters only to a profile.
            _ if pass == Some(Pass::AfterLaunch) => queue.free_workers.last().copied().unwrap_or(0),
            Routing::OnDemand | Routing::Hash => worker.or_else(|| queue.free_workers.pop()).expect("a worker is free"),
        };
        let shares = match &mut queue.emitter {
            Some(emitter) => emitter.take(lane, size.min(most), Some(mark(thread))),
            None => {
                let whole = queue.waiting.pop().expect("a batch waits");
                // A batch stays whole unless its items have turned much slower.
                let count = most.min(if whole.len() <= 2 * size { whole.len() } else { size });
                let [batch, rest] = queue.split(whole, count);
                let mut batch = batch.expect("it takes an item");
                batch.carrier = mark(thread);
                if own.kind == Kind::Begin {
                    batch.origin = batch.carrier;
                }
                let shares = vec![batch.share()];
                queue.running.insert(batch);
                queue.waiting.extend(rest);
                shares
            }
        };
        Job { pass, ..self.lease(node, (worker, lane), shares, thread, now) }
    }

    fn lease(
        &mut self,
        node: usize,
        (worker, lane): (usize, usize),
        shares: Vec<Share>,
        thread: &Arc<Notifier>,
        now: u64,
    ) -> Job {
        let claim = Arc::new(Claim::new(shares));
        let own = &self.shape.nodes[node];
        // Outer items wait at their join for an inner loop's source, even if that has only one place.
        let can_be_interrupted =
            own.kind != Kind::Emitter && claim.len() > 1 || own.kind == Kind::Source && own.level > 0;
        self.interruptible += usize::from(can_be_interrupted);
        let id = self.leases.insert(Lease {
            can_be_interrupted,
            held: 0..claim.len(),
            claim: claim.clone(),
            node,
            lane,
            is_interrupted: false,
            since: now,
            overdue_at: None,
            thread: thread.clone(),
        });
        let level = &mut self.levels[self.shape.nodes[node].level];
        level.jobs += 1;
        self.queues[node].jobs += 1;
        Job {
            id,
            node,
            worker,
            lane,
            claim,
            program: level.program.expect("the source has begun"),
            source: self.root.as_ref().map(|root| root.source),
            pass: None,
            attempts: 0,
            delay: self.shuffle.as_mut().map(Shuffle::delay).unwrap_or_default(),
            position: 0,
            counts: Counts::default(),
            inner_items: 0,
            loops_ended: 0,
            sorted: None,
            copy: None,
            fused_counts: Vec::new(),
        }
    }

    /// Ends a job that has taken `busy` nanoseconds.
    pub fn finish(&mut self, mut job: Job, busy: u64) {
        let (node, queue) = (&self.shape.nodes[job.node], &mut self.queues[job.node]);
        if let Some(sorted) = job.sorted.take() {
            queue.running.holding(job.claim.shares[0].ticket(0)).sorted = Some(Arc::new(sorted));
        }
        if let Some(emitter) = &mut queue.emitter {
            emitter.release(job.lane);
        }
        let has_own_worker = matches!(node.shape.routing, Routing::RoundRobin | Routing::Directed)
            || job.pass == Some(Pass::AfterLaunch);
        if node.kind != Kind::Source && node.shape.place != Place::Dedicated && !has_own_worker {
            queue.free_workers.push(job.worker);
        }
        queue.jobs -= 1;
        queue.finished_jobs += 1;
        self.levels[node.level].jobs -= 1;

        let inputs = if node.kind == Kind::Source { job.counts.taken() } else { job.position };
        if node.kind == Kind::Source {
            self.ended += inputs.saturating_sub(job.position) as u64;
            self.costs.note_size(node.level, job.position.max(1));
            if let Some(root) = self.root.as_mut().filter(|root| root.level == node.level) {
                root.most_left -= if root.most_left == usize::MAX { 0 } else { inputs.min(root.most_left) };
                root.loops_ended = job.loops_ended;
                root.is_open &= job.loops_ended == 0;
            }
        } else {
            self.work += busy;
        }
        if let Some(backlog) = self.queues[job.node].backlog.as_mut().filter(|_| job.pass == Some(Pass::AfterLaunch)) {
            backlog.cost_after = believed(backlog.cost_after, busy as f64 / inputs.max(1) as f64);
        } else if inputs > 0 {
            // An outer item stays in flight for as long as its inner items take.
            let inner = if node.has_inner_loop { self.costs.after_source(node.level + 1) } else { 0.0 };
            self.costs.note(job.node, (busy as f64 + inner * job.inner_items as f64) / inputs as f64);
        }
        self.settle(job.id, job.position, job.counts.live(), false);
        self.interruptible -= usize::from(self.leases.remove(job.id).can_be_interrupted);
        self.collect(job.node);
        self.release_for_turns(job.node);
    }

    /// Leaves a job only the item that it is at. Its own thread knows how many of the finished items are `live`.
    pub fn interrupt(&mut self, id: usize, live: Option<usize>) -> Option<usize> {
        let lease = &mut self.leases[id];
        let position = lease.claim.progress.interrupt(live.is_some())?;
        let node = lease.node;
        lease.is_interrupted = true;
        self.interruptible -= usize::from(std::mem::take(&mut lease.can_be_interrupted));
        self.settle(id, position, live.unwrap_or(position), true);
        self.collect(node);
        Some(position)
    }

    /// Interrupts each overdue job, and notes that its items have turned slow.
    pub fn interrupt_overdue(&mut self, now: u64) {
        let allowed = OVERDUE * self.costs.batch_time as u64;
        let overdue = self.leases.iter().filter(|(_, lease)| now > lease.since + allowed);
        for id in Vec::from_iter(overdue.map(|(id, _)| id)) {
            let (node, age) = (self.leases[id].node, now - self.leases[id].since);
            let finished = if self.leases[id].can_be_interrupted { self.interrupt(id, None) } else { None };
            let (lease, finished_jobs) = (&mut self.leases[id], self.queues[node].finished_jobs);
            if finished.is_some() {
                lease.since = now;
            }
            // Once other jobs have passed it, they say more about the cost than one straggler does.
            let is_passed = *lease.overdue_at.get_or_insert(finished_jobs) != finished_jobs;
            // An inner loop's time may have gone to waiting for room.
            if !is_passed && !self.shape.nodes[node].has_inner_loop {
                self.costs.note_least(node, age as f64 / (finished.unwrap_or(0) + 1) as f64);
            }
        }
    }

    /// On a tick: lets the finished items of a batch in lanes go on without those that are slow, and a backlog without more.
    pub fn release_stalled(&mut self) {
        for node in 0..self.queues.len() {
            self.queues[node].note_tick();
            if self.queues[node].is_front_stalled() {
                self.release_finished(node);
            }
        }
    }

    /// The same at once, for a farm whose items wait for each other.
    pub fn release_for_turns(&mut self, node: usize) {
        if self.costs.items_take_turns && self.queues[node].may_hold_items_back() {
            self.release_finished(node);
        }
    }

    fn release_finished(&mut self, node: usize) {
        let own = self.leases.iter().map(|(_, lease)| lease).filter(|lease| lease.node == node);
        let claimed = Vec::from_iter(own.flat_map(|lease| lease.claim.parts(lease.held.clone())).map(Cow::into_owned));
        let shape = &self.shape.nodes[node];
        // After the last node, order matters only to the frontier.
        let order = shape.next.map_or(Order::Total, |_| shape.shape.order);
        for batch in self.queues[node].release_finished(order, &claimed) {
            self.hold(node, batch);
        }
        self.collect(node);
    }

    /// Takes a job's items from it: those before `position` are finished, and the later ones haven't been begun.
    /// If it `goes_on`, it keeps the one at that position, and a source all its empty places.
    fn settle(&mut self, id: usize, position: usize, live: usize, goes_on: bool) {
        let lease = &mut self.leases[id];
        let (node, claim, held) = (lease.node, &lease.claim, lease.held.clone());
        let (is_source, queue) = (self.shape.nodes[node].kind == Kind::Source, &mut self.queues[node]);
        let kept = match (goes_on, is_source) {
            (false, _) => 0,
            (true, false) => 1.min(held.end - position),
            (true, true) => held.end - position,
        };
        lease.held = position..position + kept;
        if let Some(emitter) = &mut queue.emitter {
            emitter.put_back(lease.lane, claim.parts(position + kept..held.end).map(Cow::into_owned).collect());
            let mut finished = Vec::new();
            for share in claim.parts(held.start..position) {
                queue.finish_share(&share, live, &mut finished);
            }
            finished.into_iter().for_each(|batch| self.hold(node, batch));
        } else if !held.is_empty() {
            let (whole, count) = (queue.running.remove(claim.shares[0].ticket(held.start)), position - held.start);
            let [finished, rest] = if is_source { whole.split(count) } else { queue.split(whole, count) };
            let [own, untouched] =
                rest.map_or([None, None], |rest| if is_source { rest.split(kept) } else { queue.split(rest, kept) });
            queue.running.extend(own);
            match untouched {
                Some(empty) if is_source => self.levels[self.shape.nodes[node].level].release(&empty),
                untouched => queue.waiting.extend(untouched),
            }
            if let Some(mut batch) = finished {
                batch.live = batch.live.min(live);
                self.hold(node, batch);
            }
        }
    }

    /// Gives results to the node's collector, unless they can go on at once, or wait for a device. Those that have all ended need
    /// no order, unless a capacity counts them.
    pub fn hold(&mut self, node: usize, batch: Box<Batch>) {
        let own = &self.shape.nodes[node];
        let may_be_spent = own.kind != Kind::Source && self.shape.settings.bounds.is_none();
        let StageQueue { collector, backlog, running, .. } = &mut self.queues[node];
        let first_held = collector.held.first_ticket();
        if let Some(backlog) = backlog.as_mut().filter(|_| !batch.is_back && batch.live > 0) {
            backlog.add(batch.ticket, batch.len());
            running.insert(batch);
        } else if may_be_spent && (batch.live == 0 || own.next.is_none()) {
            self.retire(node, &batch);
        } else if batch.ticket < self.first_to_wait_for(node).min(first_held) {
            self.pass_on(node, batch);
        } else {
            self.queues[node].collector.held.insert(batch);
        }
    }

    /// The ticket of the oldest item that a node's results wait for. A maker may be yet to add it.
    fn first_to_wait_for(&self, node: usize) -> Ticket {
        let (own, queue) = (&self.shape.nodes[node], &self.queues[node]);
        let has_several_makers = own.kind == Kind::Source && self.shape.has_several_makers(own.level);
        let maker = has_several_makers.then(|| self.queues[1].oldest_unfinished()).flatten();
        let of_later_makers =
            maker.map_or(Ticket::MAX, |maker| Ticket::from(maker.number + maker.len() as u64) << u64::BITS);
        queue.first_to_wait_for().min(of_later_makers)
    }

    fn retire(&mut self, node: usize, batch: &Batch) {
        self.ended += batch.len() as u64;
        self.levels[self.shape.nodes[node].level].release(batch);
        let mut later = self.shape.nodes[node].next;
        while let Some(node) = later {
            self.costs.note(node, 0.0);
            later = self.shape.nodes[node].next;
        }
    }

    /// Passes on the results whose turn has come.
    pub fn collect(&mut self, node: usize) {
        if self.queues[node].collector.held.len() > 0 {
            let unfinished = self.first_to_wait_for(node);
            while let Some(batch) = self.queues[node].collector.pop(unfinished) {
                self.pass_on(node, batch);
            }
            for batch in self.queues[node].let_keys_pass() {
                self.pass_on(node, batch);
            }
        }
        if self.shape.nodes[node].kind == Kind::Begin && self.shape.has_several_makers(1) {
            self.collect(self.shape.sources[1]);
        }
    }

    /// For a source's batch, whose place in the program's order is now known.
    fn number(&mut self, level: usize, batch: &mut Batch) {
        batch.number = self.levels[level].next_number;
        batch.live = batch.len();
        self.levels[level].next_number += batch.len() as u64;
        if level > 0 {
            // SAFETY: an inner loop's source begins its items itself.
            unsafe { batch.find_outer() };
        }
        if self.shape.has_several_makers(level) && batch.outer > self.cutoffs[0].load(Relaxed) {
            self.cutoffs[level].fetch_min(batch.number, Relaxed);
        }
        let next = self.shape.nodes[self.shape.sources[level]].next;
        if !self.is_source_free(level) && next.is_some_and(|next| self.shape.nodes[next].kind != Kind::Emitter) {
            // The source's thread has better things to do than to carry it.
            batch.carrier = 0;
        }
    }

    fn pass_on(&mut self, node: usize, mut batch: Box<Batch>) {
        if self.shape.nodes[node].kind == Kind::Source {
            self.number(self.shape.nodes[node].level, &mut batch);
        }
        let Some(next) = self.shape.nodes[node].next.filter(|_| batch.live > 0) else {
            return self.retire(node, &batch);
        };
        if let Some(spent) = self.queues[next].admit(batch, self.shape.nodes[next].kind, || self.costs.job_size(next)) {
            self.retire(node, &spent);
        } else if self.queues[next].emitter.is_some() {
            self.collect(next);
        }
    }
}
