//! Which job a thread takes next, and how many helpers a run gets.

use super::batch::ThreadMark;
use super::board::{Board, Choice, Lease};
use super::shape::{Kind, Node, Place};
use crate::constants::{QUEUE_DEPTH, STARVATION, TICK, WAKE_UP};
use crate::pool::{Notifier, Pool, Urgency};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Helper,
    Caller,
    /// A thread of the loop's own, for one worker of one stage.
    Dedicated {
        stage: usize,
        worker: usize,
    },
    /// It takes a cluster farm's items to one host.
    #[cfg(feature = "cluster")]
    Proxy,
}

/// What a thread is waiting for. Meanwhile it runs the jobs that its role allows.
#[derive(Clone, PartialEq)]
pub(super) enum Goal {
    /// The end of the run. A helper leaves sooner, when it finds nothing to do.
    Close,
    /// That this tick has passed, or that the root has ended.
    Tick(u64),
    /// That the root with this serial number has been taken away.
    NextRoot(u64),
    /// That it should make more items of this level, for this outer item.
    Room { level: usize, outer: u64 },
    /// The end of all the items of this level, and of deeper ones.
    Drained(usize),
    /// The end of all the items but the one that the source is making.
    Earlier,
    /// The same, while the thread runs only the stages that nobody else can.
    Quiet,
    /// The end of the items before this one, which the thread is running in this node.
    Oldest { node: usize, number: u64 },
    /// For the calling task: that the pool has no job, running or waiting.
    PoolIdle,
    /// That no helper is running a job.
    Paused,
    /// Items in these lanes of a node, for a cluster's host, or that the loop has been left.
    #[cfg(feature = "cluster")]
    Jobs { node: usize, lanes: Vec<usize>, cutoff: u64 },
}

pub(super) struct Waiter {
    pub role: Role,
    pub goal: Goal,
    pub notifier: Arc<Notifier>,
}

impl Waiter {
    pub fn is_idle_helper(&self) -> bool {
        self.role == Role::Helper && self.goal == Goal::Close
    }
}

#[derive(Default)]
pub(super) struct Staff {
    pub waiters: Vec<Waiter>,
    /// The pool's threads that have joined the run, or are about to.
    pub helpers: usize,
    /// Those of them that have been called for work, and haven't looked yet.
    pub coming: usize,
    /// How many more helpers it may have, one for each of its threads that was found blocked.
    pub extra: usize,
    /// The loop has been measured to be faster with no helper.
    pub is_solo: bool,
    /// The loop awaits, and its task isn't being polled.
    pub is_paused: bool,
    pub is_out_of_threads: bool,
    /// The loop was started inside a stage of another.
    pub is_nested: bool,
}

/// A thread takes the job of the first rank that it can, and among those the one of the latest stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// No other thread may run it, or it only deals out what this thread has made.
    Duty,
    /// Only this thread can make more items, and the others are running short. Or a device's backlog is full.
    Supply,
    /// Its items, or its shard, are in this thread's cache.
    Own,
    NewItems,
    Other,
    /// It would end items that another thread has begun, or launch a backlog that might yet grow.
    EndOfOther,
}

/// One look at a run, under its lock.
pub(super) struct Roster<'a> {
    pub board: &'a Board,
    pub staff: &'a Staff,
    pub pool: &'a Pool,
}

impl Roster<'_> {
    /// Without `is_eager` a source needs ample room, so that it isn't woken for each item.
    pub fn choose(&self, role: Role, goal: &Goal, thread: ThreadMark, is_eager: bool) -> Option<Choice> {
        let (board, source) = (self.board, self.source_of(role, goal));
        // If it ran a slow item, nobody would refill the queues meanwhile.
        let is_supplier = source.is_some_and(|(level, _)| level > 0 || !board.is_source_free(level));
        let mut best = source.and_then(|(level, outer)| {
            let node = board.shape.sources[level];
            let is_taken = board.queues[node].jobs > 0 && !board.shape.has_several_makers(level);
            let is_short = || !board.is_source_free(level) && board.has_room(level, outer, true);
            (!is_taken && board.has_room(level, outer, !is_eager)).then(|| {
                let rank = if is_short() { Rank::Supply } else { Rank::NewItems };
                (rank, Choice { node, lane: 0, worker: None, most: usize::MAX, is_launch: false })
            })
        });
        for (at, node) in board.shape.nodes.iter().enumerate().rev().filter(|(_, node)| node.kind != Kind::Source) {
            let place = if board.queues[at].has_results_next() { Place::Pool } else { node.shape.place };
            let worker = match role {
                Role::Dedicated { worker, .. } if place == Place::Dedicated => Some(worker),
                _ => None,
            };
            let may_launch =
                || self.may_take(role, goal, node, Place::Pool) && (!is_supplier || self.is_short_handed());
            if let Some(is_full) = board.launch_for(at).filter(|_| may_launch()) {
                let rank = if is_full { Rank::Supply } else { Rank::EndOfOther };
                if best.is_none_or(|(best, _)| rank < best) {
                    best = Some((rank, Choice { node: at, lane: 0, worker, most: usize::MAX, is_launch: true }));
                }
            }
            if board.queues[at].queued() == 0 || !self.may_take(role, goal, node, place) {
                continue;
            }
            let is_duty = place != Place::Pool;
            if is_supplier && !is_duty && !self.can_supplier_spare_time_for(at) {
                continue;
            }
            let Some(offer) = board.offer(at, worker, thread) else { continue };
            let is_last = node.next.is_none() && node.shape.workers == 1;
            let half_full = || board.costs.feeders(at - 1, at).min(board.shape.cores()).max(QUEUE_DEPTH);
            let rank = match offer.is_own {
                _ if is_duty => Rank::Duty,
                // It is the source of its inner loop, and a source's variables stay in one core's cache.
                _ if node.has_inner_loop && node.shape.workers == 1 => {
                    if board.queues[at].keeper == thread {
                        Rank::Supply
                    } else {
                        Rank::EndOfOther
                    }
                }
                true if node.kind == Kind::Emitter => Rank::Duty,
                true => Rank::Own,
                // A last stage that waited for each batch's own thread would fall behind, until it held them all up.
                false if is_last && board.queues[at].waiting.len() > half_full() => Rank::Own,
                // That thread may have left, and slow items that join the batch make no pile.
                false if is_last && board.queues[at].is_neglected() => Rank::Own,
                false if is_last => Rank::EndOfOther,
                false => Rank::Other,
            };
            if best.is_none_or(|(best, _)| rank < best) {
                best = Some((rank, offer.choice));
            }
        }
        best.map(|(_, choice)| choice)
    }

    /// The level whose items the thread may make, and their outer item.
    fn source_of(&self, role: Role, goal: &Goal) -> Option<(usize, u64)> {
        match *goal {
            Goal::Room { level, outer } => Some((level, outer)),
            Goal::Close | Goal::Tick(_) | Goal::NextRoot(_) | Goal::PoolIdle => {
                let root = self.board.root.as_ref().filter(|root| root.is_open)?;
                let source = &self.board.shape.nodes[0];
                let is_own = match root.level {
                    0 => self.may_take(role, goal, source, source.shape.place),
                    _ => role == Role::Caller,
                };
                is_own.then_some((root.level, 0))
            }
            _ => None,
        }
    }

    fn may_take(&self, role: Role, goal: &Goal, node: &Node, place: Place) -> bool {
        let nodes = &self.board.shape.nodes;
        let is_own = match (role, place) {
            (Role::Caller, Place::Caller) => true,
            // If it blocked in an earlier stage, the items that wait for its `caller` stage would wait for a later item.
            (Role::Caller, Place::Pool) => {
                nodes[0].shape.place == Place::Caller || nodes.iter().all(|node| node.shape.place != Place::Caller)
            }
            (Role::Dedicated { stage, .. }, Place::Dedicated) => stage == node.stages.start.into(),
            (Role::Dedicated { .. }, Place::Pool) => true,
            (Role::Helper, Place::Pool) => !self.staff.is_paused,
            _ => false,
        };
        // A thread inside the user's code runs only what comes after that code. Anything else might want a lock that it holds.
        is_own
            && match *goal {
                Goal::Room { level, .. } | Goal::Drained(level) => node.level >= level,
                Goal::Oldest { node: own, .. } => std::ptr::from_ref(node) > &raw const nodes[own],
                Goal::Quiet => node.shape.place == Place::Caller,
                Goal::Paused => false,
                _ => true,
            }
    }

    fn can_supplier_spare_time_for(&self, at: usize) -> bool {
        let is_bookkeeping = !self.board.shape.nodes[at].runs_stages();
        is_bookkeeping || self.board.costs.of(at).is_some() && !self.needs_a_helper(at) || self.is_short_handed()
    }

    /// Under a fixed capacity, the source is to keep the queues filled.
    fn needs_a_helper(&self, at: usize) -> bool {
        self.board.shape.settings.bounds.is_some()
            || self.board.costs.of(at).is_some_and(|cost| cost >= TICK as f64)
            || self.board.shape.nodes[at].lets_items_pass()
    }

    /// Whether a source must run whatever there is. With inner loops, all the helpers may be sources themselves.
    fn is_short_handed(&self) -> bool {
        self.staff.is_solo || (self.staff.helpers == 0 || self.board.shape.sources.len() > 1) && !self.can_get_helper()
    }

    /// The helpers that the run is to have even if every core is busy: a farm with a number gets one for each slow worker.
    fn required(&self) -> usize {
        let is_slow = |at: usize| {
            self.board.costs.of(at).is_some_and(|cost| cost >= WAKE_UP as f64)
                || self.board.leases.iter().any(|(_, lease)| lease.node == at && lease.overdue_at.is_some())
        };
        let farms = self.board.shape.nodes.iter().map(|node| &node.shape).enumerate();
        let slow = farms.filter(|&(at, farm)| farm.is_numbered && farm.place == Place::Pool && is_slow(at));
        let numbered: usize = if self.staff.is_nested { 0 } else { slow.map(|(_, farm)| farm.workers).sum() };
        // An earlier item may be waiting in another lane of the same farm.
        let in_line = self.staff.waiters.iter().filter(|waiter| matches!(waiter.goal, Goal::Oldest { .. }));
        self.staff.extra + numbered + in_line.count() + self.board.launches()
    }

    /// The most helpers that the run may have now. The caller has the last core, and a source that waits leaves its own.
    pub fn limit(&self) -> usize {
        if self.staff.is_solo {
            return 0;
        }
        let (board, shape) = (self.board, &self.board.shape);
        let supplies = |waiter: &&Waiter| {
            self.source_of(waiter.role, &waiter.goal)
                .is_some_and(|(level, _)| level > 0 || !board.is_source_free(level))
        };
        let sources = self.staff.waiters.iter().filter(supplies);
        let helpers = sources.clone().filter(|waiter| waiter.role == Role::Helper).count();
        let mut stages = (0..shape.nodes.len()).filter(|&at| shape.nodes[at].runs_stages());
        let is_caller_free =
            sources.count() > helpers || !board.is_source_free(0) && stages.any(|at| self.needs_a_helper(at));
        shape.cores() - 1 + usize::from(is_caller_free) + helpers + self.required()
    }

    pub fn can_get_helper(&self) -> bool {
        let urgency = match self.staff.is_nested {
            _ if self.staff.helpers < self.required() => Urgency::Required,
            true => Urgency::IfIdle,
            false if self.staff.helpers == 0 && self.board.shape.is_explicit() => Urgency::Required,
            false => Urgency::Usual,
        };
        !self.staff.is_out_of_threads && self.pool.can_spare(urgency, self.board.shape.cores())
    }

    pub fn can_hire(&self) -> bool {
        self.staff.helpers < self.limit() && self.can_get_helper()
    }

    /// The node that a helper would work for, if one came.
    pub fn unserved(&self) -> Option<usize> {
        self.choose(Role::Helper, &Goal::Close, usize::MAX, true).map(|choice| choice.node)
    }

    /// The threads that may be blocked, and whether one may be spinning until the work at the node `unserved` is done.
    pub fn suspects(&self, unserved: usize, now: u64) -> (Vec<Arc<Notifier>>, bool) {
        let leases = || self.board.leases.iter().map(|(_, lease)| lease);
        // A thread in an inner loop has two jobs, or is waiting for room. The calling task's jobs are suspended.
        let is_innermost = |lease: &&Lease| {
            let is_same = |thread| Arc::ptr_eq(thread, &lease.thread);
            !self.staff.waiters.iter().any(|waiter| is_same(&waiter.notifier))
                && !leases().any(|other| other.node > lease.node && is_same(&other.thread))
        };
        let is_slow = |lease: &&Lease| {
            let is_expensive = self.board.costs.of(lease.node).is_none_or(|cost| cost >= WAKE_UP as f64);
            !self.board.shape.nodes[lease.node].shape.awaits && (is_expensive || now > lease.since + TICK)
        };
        let slow = Vec::from_iter(leases().filter(is_slow).filter(is_innermost));
        let is_starved = slow.iter().any(|lease| lease.node < unserved && now > lease.since + STARVATION);
        (slow.iter().map(|lease| lease.thread.clone()).collect(), is_starved)
    }
}
