//! Splits a thread's time among its activities, and each of those into work, waiting and being kept off its core.

use super::pacing::{PAUSED, Paused};
use crate::scheduler::Activity;
use crate::sys::os;
use std::cell::RefCell;
use std::ops::AddAssign;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub on_cpu: Duration,
    /// Blocked, as on a disk or a lock.
    pub waiting: Duration,
    /// Ready to run, while another thread had its core.
    pub preempted: Duration,
    /// Waiting for an item to be due.
    pub paced: Duration,
}

impl Spent {
    /// What the plain loop would spend too.
    pub fn work(&self) -> Duration {
        self.on_cpu + self.waiting
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.on_cpu += other.on_cpu;
        self.waiting += other.waiting;
        self.preempted += other.preempted;
        self.paced += other.paced;
    }
}

/// An unbroken time in one activity.
pub(super) struct Segment {
    pub activity: Activity,
    pub start: Instant,
    pub length: Duration,
    pub spent: Spent,
}

/// A thread's clocks.
#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    on_cpu: Option<Duration>,
    times_blocked: Option<u64>,
    paused: Paused,
}

impl Mark {
    fn now() -> Self {
        Self { at: Instant::now(), on_cpu: os::thread_time(), times_blocked: os::times_blocked(), paused: PAUSED.get() }
    }

    fn until(self, end: Self, activity: Activity) -> Segment {
        let (length, paced) = (end.at - self.at, end.paused.time - self.paused.time);
        let own = length.saturating_sub(paced);
        let on_cpu = end.on_cpu.zip(self.on_cpu).map_or(own, |(end, start)| end - start);
        let on_cpu = on_cpu.saturating_sub(end.paused.on_cpu - self.paused.on_cpu).min(own);
        let (waiting, preempted) = if end.times_blocked == self.times_blocked {
            (Duration::ZERO, own - on_cpu)
        } else {
            (own - on_cpu, Duration::ZERO)
        };
        Segment { activity, start: self.at, length, spent: Spent { on_cpu, waiting, preempted, paced } }
    }
}

struct Open {
    /// Tells loops apart. One that runs inside a stage of another is part of that stage's time.
    owner: usize,
    activity: Activity,
    since: Mark,
}

thread_local!(static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) });

/// The spans of a stack that its thread isn't on.
#[derive(Default)]
pub(crate) struct OpenSpans(Vec<Open>);

impl OpenSpans {
    /// Exchanges them for the thread's.
    pub fn swap(&mut self) {
        _ = OPEN.try_with(|open| std::mem::swap(&mut *open.borrow_mut(), &mut self.0));
    }
}

/// Returns the segment that this interrupts.
pub(super) fn enter(owner: usize, activity: Activity) -> Option<Segment> {
    let now = Mark::now();
    let enter = |open: &RefCell<Vec<Open>>| {
        let mut open = open.borrow_mut();
        let interrupted =
            open.last().filter(|last| last.owner == owner).map(|last| last.since.until(now, last.activity));
        open.push(Open { owner, activity, since: now });
        interrupted
    };
    // A loop may run in the destructor of another thread-local.
    OPEN.try_with(enter).ok()?
}

/// Returns the segment that this ends.
pub(super) fn leave() -> Option<Segment> {
    let now = Mark::now();
    let leave = |open: &RefCell<Vec<Open>>| {
        let mut open = open.borrow_mut();
        let ended = open.pop()?;
        open.last_mut().filter(|last| last.owner == ended.owner).into_iter().for_each(|last| last.since = now);
        Some(ended.since.until(now, ended.activity))
    };
    OPEN.try_with(leave).ok()?
}
