//! What the threads of one watched run write to.

use super::keys::{KeyCounter, KeyCounts};
use super::tally::{Samples, Shape, Spread, StageTally, Tally};
use super::waits::{Waiting, Waits};
use crate::halt::lock;
use crate::layout::{Layout, Seat};
use crate::setup::{Kind, Setup};
use crossbeam_utils::CachePadded;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// An item's birth is kept until so many later ones have been made.
const BIRTHS: usize = 1 << 16;
/// Enough for a sample.
const SAMPLED_BIRTHS: usize = 1 << 12;

/// One thread's figures for one stage.
#[derive(Default)]
pub(super) struct Gauge {
    pub items_in: AtomicU64,
    pub items_out: AtomicU64,
    pub core: AtomicUsize,
    pub samples: Mutex<Samples>,
}

pub(super) struct Watched {
    pub shape: Shape,
    pub min_gap: Option<Duration>,
    pub gauges: Vec<Arc<CachePadded<Gauge>>>,
    /// Those of its threads.
    waits: Vec<Arc<Waits>>,
    keys: Arc<Mutex<KeyCounts>>,
}

pub(crate) struct Watch {
    pub(super) stages: Vec<Watched>,
    pub(super) deadline: Option<Duration>,
    /// For each stage, and what follows the last, by its item's number: that plus 1, and when the source made it.
    births: Vec<Arc<[(AtomicU64, AtomicU64)]>>,
    latencies: CachePadded<Mutex<(Spread, u64)>>,
    start: Instant,
    cpus: usize,
    is_pinned: bool,
}

impl Watch {
    pub(super) fn new(setup: &Setup, layout: &Layout) -> Self {
        let kept = if setup.options.deadline.is_some() { BIRTHS } else { SAMPLED_BIRTHS };
        let new_births = || (0..kept).map(|_| Default::default()).collect::<Arc<[_]>>();
        let (mut stages, mut births, mut thread): (_, _, Option<&Seat>) = (Vec::new(), vec![new_births()], None);
        for (at, ((name, kind), placement)) in setup.stages.iter().zip(&layout.stages).enumerate() {
            thread = placement.own.as_ref().or(thread);
            let seats: Vec<&Seat> =
                if placement.workers.is_empty() { Vec::from_iter(thread) } else { placement.workers.iter().collect() };
            thread = placement.collector.as_ref().or(thread);
            let shape = Shape {
                name: name.clone(),
                routing: if let Kind::Farm(_, routing) = kind { Some(*routing) } else { None },
                is_caller: matches!(kind, Kind::Caller),
                is_fused: placement.own.is_none()
                    && placement.workers.is_empty()
                    && layout.stages[at - 1].collector.is_none(),
                fans_out: layout.fans.contains(&at),
                workers: seats.len(),
            };
            births.push(if shape.fans_out { new_births() } else { births[at].clone() });
            let (gauges, waits) = (
                seats.iter().map(|_| Arc::default()).collect(),
                seats.iter().flat_map(|seat| seat.waits.clone()).collect(),
            );
            stages.push(Watched {
                shape,
                min_gap: setup.options.min_gaps.get(name).copied(),
                gauges,
                waits,
                keys: Arc::default(),
            });
        }
        let is_pinned = layout.stages[0].own.as_ref().is_some_and(|seat| seat.core.is_some());
        Self {
            stages,
            deadline: setup.options.deadline,
            births,
            latencies: CachePadded::default(),
            start: Instant::now(),
            cpus: layout.allowed.parallelism,
            is_pinned,
        }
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
                (Duration::from_nanos(self.now().saturating_sub(birth)), &mut *lock(&self.latencies));
            latencies.add(latency, 1);
            *misses += u64::from(self.deadline.is_some_and(|deadline| latency > deadline));
        }
    }

    pub(super) fn misses(&self) -> Option<(Duration, u64)> {
        Some((self.deadline?, lock(&self.latencies).1))
    }

    pub fn key_counter(&self, stage: usize) -> KeyCounter {
        KeyCounter::new(self.stages[stage].keys.clone())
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
            .map(|stage| StageTally { shape: stage.shape.clone(), ..StageTally::default() })
            .collect();
        Tally { cpus: self.cpus, is_pinned: self.is_pinned, deadline: self.deadline, stages, ..Tally::default() }
    }

    pub(super) fn tally(&self) -> Tally {
        let (latencies, misses) = lock(&self.latencies).clone();
        let mut tally = Tally { runs: 1, elapsed: self.start.elapsed(), latencies, misses, ..self.empty_tally() };
        for (at, (sum, stage)) in tally.stages.iter_mut().zip(&self.stages).enumerate() {
            (sum.items_out, sum.items_in) =
                (self.count(at, |gauge| &gauge.items_out), self.count(at, |gauge| &gauge.items_in));
            stage.gauges.iter().for_each(|gauge| sum.samples.merge(&lock(&gauge.samples)));
            let waited = |waiting| {
                stage.waits.iter().map(|waits| waits.of(waiting)).sum::<Duration>() / stage.waits.len().max(1) as u32
            };
            (sum.blocked, sum.starved, sum.hottest) =
                (waited(Waiting::ForRoom), waited(Waiting::ForItems), lock(&stage.keys).hottest());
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
