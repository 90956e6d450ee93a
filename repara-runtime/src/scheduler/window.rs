//! What the board lets begin: which nodes have a job, and which sources have room. This bounds the items in flight.
//!
//! Nothing here ever holds up the oldest item, so a loop can't wait for itself.

use super::backlog::Backlog;
use super::batch::{Batch, ThreadMark, Ticket};
use super::board::{Board, Choice};
use super::collector::Order;
use super::frontier::Frontier;
use super::observer::{NodeState, Waiting};
use super::queue::StageQueue;
use super::shape::{Kind, Place};
use crate::constants::{LAUNCHES, QUEUE_DEPTH};
use std::sync::atomic::Ordering::Relaxed;

/// A job, and whether its items or its shard were last with the thread that asks.
pub(super) struct Offer {
    pub choice: Choice,
    pub is_own: bool,
}

impl Board {
    /// The batches that may have the oldest item of a level.
    fn oldest_batches(&self, level: usize) -> impl Iterator<Item = (usize, &Batch)> {
        let mut are_in_order = true;
        let nodes = self.shape.nodes.iter().enumerate().filter(move |(_, node)| node.level == level);
        nodes.flat_map(move |(at, node)| {
            let oldest = self.queues[at].oldest(are_in_order);
            are_in_order &= node.shape.order == Order::Total;
            oldest.map(move |batch| (at, batch))
        })
    }

    /// All the items of the level before this one have ended.
    pub fn oldest(&self, level: usize) -> u64 {
        let begun = self.oldest_batches(level).filter(|&(node, _)| node != self.shape.sources[level]);
        begun.map(|(_, batch)| batch.number).fold(self.levels[level].next_number, u64::min)
    }

    pub fn frontier(&self) -> Frontier {
        let mut frontier = Frontier::default();
        for (level, cutoff) in self.cutoffs.iter().enumerate() {
            frontier.0[level] = self.oldest(level).min(cutoff.load(Relaxed));
        }
        frontier
    }

    /// The oldest outer item that may have items of this level in flight. A source that has been interrupted has none, and
    /// comes back before its outer item can finish with one.
    pub fn oldest_outer(&self, level: usize) -> u64 {
        let source = self.shape.sources[level];
        let own = self.leases.iter().filter(|(_, lease)| lease.node == source && !lease.is_interrupted);
        let being_made = own.map(|(_, lease)| (lease.claim.shares[0].ticket(0) >> u64::BITS) as u64);
        let made = self.queues[source].collector.held.first().map(|batch| batch.outer);
        let begun = self.oldest_batches(level).filter(|&(node, _)| node != source).map(|(_, batch)| batch.outer);
        being_made.chain(made).chain(begun).min().unwrap_or(u64::MAX)
    }

    /// Whether nothing of this level or of deeper ones is in flight, but what their sources are making.
    pub fn has_only_sources(&self, level: usize) -> bool {
        let of_levels = self.shape.nodes.iter().zip(&self.queues).filter(|(node, _)| node.level >= level);
        of_levels.into_iter().all(|(node, queue)| match node.kind {
            Kind::Source => queue.collector.held.len() == 0,
            _ => queue.jobs == 0 && queue.oldest(true).next().is_none(),
        })
    }

    /// Whether the node after this one can take more. With `is_ample`, whether it can take as many again as it has.
    pub fn has_room_after(&self, node: usize, is_ample: bool) -> bool {
        let own = &self.shape.nodes[node];
        if let Some(bounds) = &self.shape.settings.bounds {
            return own.kind != Kind::Source || self.levels[own.level].in_flight < bounds[own.level];
        }
        let Some(mut next) = own.next.filter(|_| own.kind != Kind::Emitter) else { return true };
        let is_below = |count: usize, limit: usize| if is_ample { 2 * count <= limit } else { count < limit };
        let (kind, waiting) = (self.shape.nodes[next].kind, &self.queues[next].waiting);
        let (mut batches, mut items) = (waiting.len(), waiting.live());
        // An emitter's queue counts as part of its farm's.
        next += usize::from(kind == Kind::Emitter);
        let (shape, queue) = (&self.shape.nodes[next].shape, &self.queues[next]);
        let workers = shape.workers.max(self.costs.feeders(node, next));
        if let Some(backlog) = &queue.backlog {
            let (new, inside) =
                (waiting.from(0).filter(|batch| !batch.is_back), [&queue.running, &queue.collector.held]);
            let most = if backlog.is_short_of_files { 1 } else { (LAUNCHES + 1) * self.full_backlog(next, backlog) };
            return is_below(new.count(), self.batches_for(workers))
                && is_below(items + inside[0].live() + inside[1].live(), most);
        }
        match kind {
            Kind::Emitter if !shape.awaits => {
                for later in [&self.queues[next - 1].collector.held, &queue.running, &queue.collector.held] {
                    batches += later.len();
                    items += later.live();
                }
                is_below(batches, 2 * self.batches_for(workers) / self.shape.spread(next))
                    || is_below(items, self.costs.pile(next) + 2 * queue.most_away)
            }
            // Each inner item in flight may have an outer item of its own.
            Kind::Join => {
                is_below(batches, 2 * self.batches_for(usize::MAX))
                    || is_below(items, self.levels[own.level + 1].in_flight + self.costs.pile(next))
            }
            // Its results count against its own workers, in `reach`.
            _ if own.kind == Kind::Stage && own.shape.awaits && !own.shape.has_lanes() => true,
            _ => is_below(batches, self.batches_for(workers)) || is_below(items, QUEUE_DEPTH * workers),
        }
    }

    /// Whether a level's source may make another batch, for the outer item `outer`.
    pub fn has_room(&self, level: usize, outer: u64, is_ample: bool) -> bool {
        let source = self.shape.sources[level];
        let is_earlier = |maker: &Batch| maker.number + maker.len() as u64 <= outer;
        if !self.shape.has_several_makers(level) {
            return self.has_room_after(source, is_ample);
        }
        let held = &self.queues[source].collector.held;
        match self.queues[1].oldest_unfinished().is_some_and(is_earlier) {
            true => self.has_room_after(source, is_ample) && held.len() < self.batches_for(usize::MAX),
            // The later makers' batches can't go on before this one's, so they mustn't keep it from making them.
            false => {
                self.has_room_after(source, is_ample)
                    || (source + 1..self.queues.len()).all(|node| self.is_idle(node, level))
            }
        }
    }

    fn is_idle(&self, node: usize, level: usize) -> bool {
        self.shape.nodes[node].level != level || self.queues[node].oldest(true).next().is_none()
    }

    /// How many items from `ticket` on a farm may begin, given the results that wait in front of them.
    fn reach(&self, node: usize, ticket: Ticket) -> usize {
        let (own, queue) = (&self.shape.nodes[node], &self.queues[node]);
        let held = &queue.collector.held;
        let (batches, items) = held
            .from(ticket)
            .fold((held.len(), held.live()), |(batches, items), later| (batches - 1, items - later.live));
        let (farm, farm_queue) = match own.kind {
            Kind::Emitter => (&self.shape.nodes[node + 1], &self.queues[node + 1]),
            _ => (own, queue),
        };
        if farm.shape.awaits {
            // As with `buffered(n)`, a result counts until the next stage takes it.
            let untaken = farm.next.map_or(0, |next| self.untaken(next, farm.shape.workers));
            let in_lanes = if own.kind == Kind::Emitter { queue.jobs + farm_queue.collector.held.len() } else { 0 };
            let left = farm.shape.workers.saturating_sub(farm_queue.running.len() + in_lanes + items + untaken);
            return if own.kind == Kind::Emitter { left.min(1) } else { left };
        }
        let is_bounded = self.shape.settings.bounds.is_some();
        let has_reach =
            is_bounded || batches < 2 * self.batches_for(own.shape.workers) || items < self.costs.pile(node);
        if has_reach { usize::MAX } else { 0 }
    }

    /// The items that wait for a node. A farm has taken as many as its own queue holds, up to `most`.
    fn untaken(&self, node: usize, most: usize) -> usize {
        let shape = &self.shape.nodes[node].shape;
        let has_queue = shape.workers > 1 && !shape.awaits;
        let taken = if has_queue { self.batches_for(shape.workers) * self.costs.job_size(node) } else { 0 };
        self.queues[node].waiting.live().saturating_sub(taken.min(most))
    }

    /// The job that a node other than a source has for this thread. A dedicated thread names its `worker`.
    pub fn offer(&self, node: usize, worker: Option<usize>, thread: ThreadMark) -> Option<Offer> {
        let (own, queue) = (&self.shape.nodes[node], &self.queues[node]);
        if queue.jobs >= own.shape.workers + usize::from(queue.has_results_next()) {
            return None;
        }
        let (lane, most, is_own) = match (&queue.emitter, worker) {
            (Some(emitter), Some(worker)) => (emitter.is_ready(worker).then_some(worker)?, usize::MAX, true),
            (Some(emitter), None) => {
                let is_own = |&lane: &usize| own.shape.place != Place::Pool || emitter.last_thread(lane) == thread;
                let own_lane = emitter.ready().find(is_own);
                let most = if own.shape.awaits { 1 } else { usize::MAX };
                (own_lane.or_else(|| emitter.ready().next())?, most, own_lane.is_some())
            }
            (None, _) => {
                let batch = queue.waiting.first()?;
                let most = match own.kind {
                    Kind::Join => {
                        self.oldest_outer(own.level + 1).saturating_sub(batch.number).try_into().unwrap_or(usize::MAX)
                    }
                    // A thread that began outer items now would only wait in the middle of one.
                    Kind::Begin if own.has_inner_loop && !self.has_room(1, batch.number, false) => 0,
                    _ => self.reach(node, batch.ticket),
                };
                // Most allocators free memory fastest on the thread that allocated it.
                let owner = if own.next.is_none() && own.kind != Kind::Begin { batch.origin } else { batch.carrier };
                (0, most, owner == thread)
            }
        };
        (most > 0 && self.has_room_after(node, false))
            .then_some(Offer { choice: Choice { node, lane, worker, most, is_launch: false }, is_own })
    }

    /// Which of these lanes is the first that a cluster's proxy may take items from.
    #[cfg(feature = "cluster")]
    pub fn lane_to_send(&self, node: usize, lanes: &[usize]) -> Option<usize> {
        let emitter = self.queues[node].emitter.as_ref()?;
        lanes.iter().position(|&lane| emitter.is_ready(lane)).filter(|_| self.has_room_after(node, false))
    }

    fn full_backlog(&self, node: usize, backlog: &Backlog) -> usize {
        backlog.launch_size.min(self.costs.backlog(node))
    }

    /// If a node's backlog is to be launched, whether it is full. A device takes as long for one item as for thousands. So
    /// fewer go only to one that is idle, and only once no more are on their way, or a tick has passed.
    pub fn launch_for(&self, node: usize) -> Option<bool> {
        let backlog = self.queues[node].backlog.as_ref().filter(|it| it.items > 0 && it.launches() < LAUNCHES)?;
        let is_full = backlog.items >= self.full_backlog(node, backlog);
        (is_full || backlog.launches() == 0 && (backlog.is_late || !self.are_items_coming(node))).then_some(is_full)
    }

    fn are_items_coming(&self, node: usize) -> bool {
        let is_before = |other: usize| other <= node && self.shape.nodes[other].level == self.shape.nodes[node].level;
        let will_read =
            |level: usize| self.queues[self.shape.sources[level]].jobs == 0 && self.has_room(level, 0, true);
        self.leases.iter().any(|(_, lease)| is_before(lease.node) && !lease.is_interrupted)
            || self.root.as_ref().is_some_and(|root| root.is_open && will_read(root.level))
    }

    /// The threads that are waiting for a device.
    pub fn launches(&self) -> usize {
        self.queues.iter().flat_map(|queue| &queue.backlog).map(Backlog::launches).sum()
    }

    pub fn is_pool_running(&self) -> bool {
        self.shape.nodes.iter().zip(&self.queues).any(|(node, queue)| node.shape.place == Place::Pool && queue.jobs > 0)
    }

    /// For a profile.
    pub fn waits(&self) -> impl Iterator<Item = NodeState> {
        let nodes = self.shape.nodes.iter().zip(&self.queues).enumerate();
        nodes.filter(|(at, (node, _))| *at == 0 || node.runs_stages() && node.main_stage() > 0).map(
            |(at, (node, queue))| {
                let waiting = match queue.queued() {
                    _ if queue.jobs + queue.items_away + queue.backlog.as_ref().map_or(0, Backlog::launches) > 0 => {
                        None
                    }
                    0 if at > 0 => Some(Waiting::ForItems),
                    _ => (!self.has_room_after(at, true)).then_some(Waiting::ForRoom),
                };
                (node.main_stage() as u8..node.stages.end, waiting, queue.queued())
            },
        )
    }

    /// Whether a job or a batch may be hiding items that could go on.
    pub fn needs_watching(&self) -> bool {
        let has_backlog = |queue: &StageQueue| queue.backlog.as_ref().is_some_and(|backlog| backlog.items > 0);
        self.interruptible > 0 || self.queues.iter().any(|queue| queue.may_hold_items_back() || has_backlog(queue))
    }
}
