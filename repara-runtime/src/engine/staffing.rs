//! Which thread may take which batch, and how many helpers a run gets.

use super::scheduler::{Running, Scheduler};
use super::shape::{Kind, Node, Place, Shape};
use crate::pool::{Notifier, Pool, Urgency};
use std::sync::Arc;

/// A source helps only with items that take less than this many nanoseconds, since nobody else can refill its queue.
const QUICK: f64 = 1e6;
/// From this cost on, a farm with a number gets a thread for each worker. Waking one costs about as much.
const SLOW: f64 = 20e3;
/// With fewer items than this in a queue, making more always comes first.
const AMPLE_STOCK: usize = 16;
/// Work that has waited so long behind a thread that is spinning gets a helper all the same.
const STALLED: u64 = 20_000_000;

#[derive(Clone, PartialEq)]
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

/// What a thread is waiting for. Meanwhile it runs the batches that its role allows.
#[derive(Clone, PartialEq)]
pub(super) enum Goal {
    /// The end of the run. A helper leaves sooner, when it finds nothing to do.
    Close,
    /// Room for more items of this level.
    Room(usize),
    /// The end of all the items of this level, and of deeper ones.
    Drained(usize),
    /// The end of all the items but the one that the source is making.
    Earlier,
    /// The end of all the items, while the thread runs only the stages that nobody else can.
    Quiet,
    /// That no helper is running a batch.
    Paused,
    /// That the source, which runs elsewhere, has returned, and that all its items have ended.
    SourceDone,
    /// Items in these lanes of a node, for a cluster's host, or that the loop has been left.
    #[cfg(feature = "cluster")]
    Jobs { node: usize, lanes: std::ops::Range<usize>, cutoff: u64 },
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
    /// How many more helpers it may have, because so many of its threads were found blocked.
    pub extra: usize,
    /// The loop has been measured to be faster with no helper.
    pub is_solo: bool,
    /// The loop awaits, and its task isn't being polled.
    pub is_paused: bool,
    pub is_out_of_threads: bool,
    /// The loop was started inside a stage of another.
    pub is_nested: bool,
}

/// One look at a run, under its lock.
pub(super) struct Roster<'a> {
    pub shape: &'a Shape,
    pub scheduler: &'a Scheduler,
    pub staff: &'a Staff,
    pub pool: &'a Pool,
}

impl Roster<'_> {
    /// The node to take a batch of, and the worker that the thread must be there.
    ///
    /// Later nodes come first, which carries a batch on while it is in cache. But a helper leaves the last stage to the
    /// source's thread if it can: most allocators free memory fastest on the thread that allocated it.
    pub fn work_for(&self, role: &Role, goal: &Goal) -> Option<(usize, Option<usize>)> {
        let is_left = |node: &usize| *goal == Goal::Close && *node + self.shape.sources.len() >= self.shape.nodes.len();
        let all = (0..self.shape.nodes.len()).rev();
        let mut by_preference = all.clone().filter(|node| !is_left(node)).chain(all.filter(is_left));
        by_preference.find_map(|node| {
            let worker = match *role {
                Role::Dedicated { stage, worker } if stage == self.shape.nodes[node].stages.start.into() => {
                    Some(worker)
                }
                _ => None,
            };
            (self.scheduler.is_ready(node, worker) && self.may_take(role, goal, node)).then_some((node, worker))
        })
    }

    /// A stage of this level or a deeper one that has items, and that only the caller can run.
    pub fn stage_of_caller(&self, role: &Role, level: usize) -> Option<usize> {
        let is_own = |node: &Node| *role == Role::Caller && node.shape.place == Place::Caller && node.level >= level;
        (1..self.shape.nodes.len()).rfind(|&at| is_own(&self.shape.nodes[at]) && self.scheduler.is_ready(at, None))
    }

    /// What a source should run before it makes more items. The last stage is such, if the helpers have other work meanwhile.
    pub fn stage_for_source(&self, role: &Role, level: usize) -> Option<usize> {
        self.stage_of_caller(role, level).or_else(|| self.last_stage_for_source(role, level))
    }

    fn last_stage_for_source(&self, role: &Role, level: usize) -> Option<usize> {
        let last = self.shape.nodes.len() - self.shape.sources.len();
        let is_stocked = |at: usize| {
            self.scheduler.waiting(at) >= AMPLE_STOCK.max(self.staff.helpers * self.scheduler.loads[at].batch)
        };
        (self.shape.nodes[last].shape.lanes == 0
            && (0..last).any(is_stocked)
            && self.scheduler.is_ready(last, None)
            && self.may_take(role, &Goal::Room(level), last))
        .then_some(last)
    }

    fn may_take(&self, role: &Role, goal: &Goal, at: usize) -> bool {
        let node = &self.shape.nodes[at];
        let is_own = match (role, node.shape.place) {
            (Role::Dedicated { .. }, _) if node.kind == Kind::Join => true,
            (Role::Dedicated { stage, .. }, place) => place == Place::Dedicated && *stage == node.stages.start.into(),
            (Role::Caller, Place::Caller) => true,
            // If it blocked in an earlier stage, the items that wait for the caller would wait for a later item.
            (Role::Caller, Place::Pool) => *goal != Goal::SourceDone,
            (Role::Helper, Place::Pool) => !self.staff.is_paused,
            _ => false,
        };
        // A thread inside the user's code runs only what comes after that code. Anything else might want a lock that it holds.
        is_own
            && match *goal {
                Goal::Room(level) => {
                    let is_needed = node.shape.place == Place::Caller || self.is_short_handed();
                    node.level >= level && (is_needed || self.can_source_spare_time_for(at))
                }
                Goal::Drained(level) => node.level >= level,
                Goal::Quiet => node.shape.place == Place::Caller,
                Goal::Paused => false,
                _ => true,
            }
    }

    fn can_source_spare_time_for(&self, at: usize) -> bool {
        let (node, load) = (&self.shape.nodes[at], &self.scheduler.loads[at]);
        // If the item blocks after all, the farm's other workers must still find theirs.
        let leaves_enough = || {
            let upstream = (0..=at).filter(|&earlier| self.shape.nodes[earlier].level == node.level);
            upstream.map(|earlier| self.scheduler.waiting(earlier)).sum::<usize>() + 1
                >= load.batch * 3 / 2 + node.shape.workers
        };
        load.cost.is_some() && !self.needs_a_helper(at) && (!node.shape.is_numbered || leaves_enough())
    }

    /// Under a fixed capacity, the source is to keep the queues filled.
    fn needs_a_helper(&self, at: usize) -> bool {
        self.shape.settings.bounds.is_some()
            || self.scheduler.loads[at].cost.is_some_and(|cost| cost >= QUICK)
            || self.shape.nodes[at].lets_items_pass()
    }

    /// Whether a source must run whatever there is. With inner loops, all the helpers may be sources themselves.
    fn is_short_handed(&self) -> bool {
        self.staff.is_solo || (self.staff.helpers == 0 || self.shape.sources.len() > 1) && !self.can_get_helper()
    }

    /// The helpers that the run is to have even if every core is busy.
    fn required(&self) -> usize {
        let is_slow = |at: usize| {
            self.scheduler.loads[at].cost.is_some_and(|cost| cost >= SLOW) || self.scheduler.has_overdue(at)
        };
        let farms = self.shape.nodes.iter().map(|node| &node.shape).enumerate();
        let slow = farms.filter(|&(at, farm)| farm.is_numbered && farm.place == Place::Pool && is_slow(at));
        let numbered: usize = if self.staff.is_nested { 0 } else { slow.map(|(_, farm)| farm.workers).sum() };
        self.staff.extra + numbered
    }

    /// The most helpers that the run may have now. The caller has the last core, and a source that waits leaves its own.
    pub fn limit(&self) -> usize {
        if self.staff.is_solo {
            return 0;
        }
        let mut stages = (0..self.shape.nodes.len()).filter(|&at| self.shape.nodes[at].kind != Kind::Source);
        let sources = self.staff.waiters.iter().filter(|waiter| matches!(waiter.goal, Goal::Room(_)));
        let helpers = sources.clone().filter(|waiter| waiter.role == Role::Helper).count();
        let is_caller_free = sources.count() > helpers || stages.any(|at| self.needs_a_helper(at));
        self.shape.cores() - 1 + usize::from(is_caller_free) + helpers + self.required()
    }

    pub fn can_get_helper(&self) -> bool {
        let urgency = match self.staff.is_nested {
            _ if self.staff.helpers < self.required() => Urgency::Required,
            true => Urgency::IfIdle,
            false if self.staff.helpers == 0 && self.shape.is_explicit() => Urgency::Required,
            false => Urgency::Usual,
        };
        !self.staff.is_out_of_threads && self.pool.can_spare(urgency, self.shape.cores())
    }

    pub fn can_hire(&self) -> bool {
        self.staff.helpers < self.limit() && self.can_get_helper()
    }

    /// For a node that has work and no thread: the threads that may be blocked, and whether one is spinning on that work.
    pub fn suspects(&self, unserved: usize, now: u64) -> (Vec<Arc<Notifier>>, bool) {
        // A thread in an inner loop has two batches, or is waiting for room.
        let is_innermost = |running: &&Running| {
            let is_same = |thread| Arc::ptr_eq(thread, &running.thread);
            !self.staff.waiters.iter().any(|waiter| is_same(&waiter.notifier))
                && !self.scheduler.running().any(|other| other.node > running.node && is_same(&other.thread))
        };
        let is_slow = |running: &&Running| {
            self.scheduler.loads[running.node].cost.is_none_or(|cost| cost >= SLOW)
                || now > running.since + QUICK as u64
        };
        let slow: Vec<_> = self.scheduler.running().filter(is_slow).filter(is_innermost).collect();
        let is_stalled = slow.iter().any(|running| running.node < unserved && now > running.since + STALLED);
        (slow.iter().map(|running| running.thread.clone()).collect(), is_stalled)
    }
}
