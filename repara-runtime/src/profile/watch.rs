//! What the threads of one watched run write to.

use super::keys::KeyCounts;
use super::tally::{Samples, Shape, Spread, StageTally, Tally};
use crate::engine::Waiting;
use crate::sys::sync::Lock;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// An item's birth is kept until so many later ones have been made.
const BIRTHS: usize = 1 << 16;
/// Enough for a sample.
const SAMPLED_BIRTHS: usize = 1 << 12;

/// One worker's figures for one stage.
#[derive(Default)]
pub(super) struct Gauge {
    pub items_in: AtomicU64,
    pub items_out: AtomicU64,
    pub core: AtomicUsize,
    pub samples: Lock<Samples>,
}

pub(super) struct Watched {
    pub shape: Shape,
    pub gauges: Vec<CachePadded<Gauge>>,
    /// Nanoseconds, by what it waited for.
    pub waits: [AtomicU64; 2],
    pub keys: Lock<KeyCounts>,
}

pub(super) struct Watch {
    pub(super) stages: Vec<Watched>,
    pub(super) deadline: Option<Duration>,
    /// For each stage, and what follows the last, by its item's number: that plus 1, and when the source made it.
    births: Vec<Arc<[(AtomicU64, AtomicU64)]>>,
    latencies: CachePadded<Lock<(Spread, u64)>>,
    start: Instant,
    cpus: usize,
    is_pinned: bool,
}

impl Watch {
    pub fn new(shapes: Vec<Shape>, deadline: Option<Duration>, cpus: usize, is_pinned: bool) -> Self {
        let kept = if deadline.is_some() { BIRTHS } else { SAMPLED_BIRTHS };
        let new_births = || (0..kept).map(|_| Default::default()).collect::<Arc<[_]>>();
        let mut births = vec![new_births()];
        for (at, shape) in shapes.iter().enumerate() {
            births.push(if shape.fans_out { new_births() } else { births[at].clone() });
        }
        let stages = shapes.into_iter().map(|shape| {
            let gauges = (0..shape.workers).map(|_| CachePadded::default()).collect();
            Watched { shape, gauges, waits: Default::default(), keys: Lock::default() }
        });
        let (stages, latencies) = (stages.collect(), CachePadded::default());
        Self { stages, deadline, births, latencies, start: Instant::now(), cpus, is_pinned }
    }

    pub(super) fn now(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    fn birth_slot(&self, stage: usize, number: u64) -> &(AtomicU64, AtomicU64) {
        let births = &self.births[stage];
        &births[number as usize & (births.len() - 1)]
    }

    pub(super) fn note_birth(&self, stage: usize, number: u64, time: u64) {
        let (tag, birth) = self.birth_slot(stage, number);
        birth.store(time, Relaxed);
        tag.store(number + 1, Release);
    }

    /// Under a deadline every item has one. If a later item's has taken its place, it was born no later than that.
    pub(super) fn birth(&self, stage: usize, number: u64) -> Option<u64> {
        let (tag, birth) = self.birth_slot(stage, number);
        (tag.load(Acquire) == number + 1 || self.deadline.is_some()).then(|| birth.load(Relaxed))
    }

    /// An item has come through the last stage.
    #[cold]
    pub fn note_arrival(&self, number: u64) {
        if let Some(birth) = self.birth(self.stages.len(), number) {
            let (latency, (latencies, misses)) =
                (Duration::from_nanos(self.now().saturating_sub(birth)), &mut *self.latencies.lock());
            latencies.add(latency, 1);
            *misses += u64::from(self.deadline.is_some_and(|deadline| latency > deadline));
        }
    }

    pub(super) fn misses(&self) -> Option<(Duration, u64)> {
        Some((self.deadline?, self.latencies.lock().1))
    }

    fn count(&self, stage: usize, count: fn(&Gauge) -> &AtomicU64) -> u64 {
        self.stages[stage].gauges.iter().map(|gauge| count(gauge).load(Relaxed)).sum()
    }

    /// The items that the stage before has handed on, and this one has not taken.
    pub(super) fn waiting_before(&self, stage: usize) -> u64 {
        let handed_on = stage.checked_sub(1).map_or(0, |before| self.count(before, |gauge| &gauge.items_out));
        handed_on.saturating_sub(self.count(stage, |gauge| &gauge.items_in))
    }

    pub(super) fn empty_tally(&self) -> Tally {
        let stages = self
            .stages
            .iter()
            .filter(|stage| !stage.shape.is_hidden)
            .map(|stage| StageTally { shape: stage.shape.clone(), ..StageTally::default() })
            .collect();
        Tally { cpus: self.cpus, is_pinned: self.is_pinned, deadline: self.deadline, stages, ..Tally::default() }
    }

    pub(super) fn tally(&self) -> Tally {
        let (latencies, misses) = self.latencies.lock().clone();
        let mut tally = Tally { runs: 1, elapsed: self.start.elapsed(), latencies, misses, ..self.empty_tally() };
        let shown = self.stages.iter().enumerate().filter(|(_, stage)| !stage.shape.is_hidden);
        for (sum, (at, stage)) in tally.stages.iter_mut().zip(shown) {
            (sum.items_out, sum.items_in) =
                (self.count(at, |gauge| &gauge.items_out), self.count(at, |gauge| &gauge.items_in));
            stage.gauges.iter().for_each(|gauge| sum.samples.merge(&gauge.samples.lock()));
            let waited = |waiting: Waiting| Duration::from_nanos(stage.waits[waiting as usize].load(Relaxed));
            (sum.blocked, sum.starved, sum.hottest) =
                (waited(Waiting::ForRoom), waited(Waiting::ForItems), stage.keys.lock().hottest());
            sum.cores = stage
                .gauges
                .iter()
                .filter(|gauge| gauge.items_in.load(Relaxed) > 0)
                .map(|gauge| gauge.core.load(Relaxed))
                .collect();
            sum.cores.sort_unstable();
            sum.cores.dedup();
        }
        tally
    }
}
