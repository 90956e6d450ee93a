//! Figures that can be added up, over workers and over runs.

use crate::route::{Order, Routing};
use hdrhistogram::Histogram;
use std::time::Duration;

/// Nanoseconds, each counted with a weight.
#[derive(Clone)]
pub(super) struct Spread {
    histogram: Histogram<u64>,
    sum: f64,
}

impl Default for Spread {
    fn default() -> Self {
        Self { histogram: Histogram::new(2).expect("2 digits are allowed"), sum: 0.0 }
    }
}

impl Spread {
    pub fn add(&mut self, time: Duration, weight: u64) {
        self.histogram.record_n(time.as_nanos() as u64, weight).expect("the histogram grows");
        self.sum += time.as_nanos() as f64 * weight as f64;
    }

    pub fn merge(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("the histogram grows");
        self.sum += other.sum;
    }

    pub fn is_empty(&self) -> bool {
        self.histogram.is_empty()
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.histogram.len().max(1) as f64
    }

    pub fn quantile(&self, quantile: f64) -> f64 {
        self.histogram.value_at_quantile(quantile) as f64
    }
}

#[derive(Clone, Default)]
pub(super) struct Samples {
    pub costs: Spread,
    /// Time within the stage that was not spent on a CPU.
    pub stalls: Spread,
    /// The sum of the queue's lengths, and how many were seen.
    pub queued: (u64, u64),
}

impl Samples {
    pub fn add(&mut self, cost: Duration, stall: Duration, queued: u64, weight: u64) {
        self.costs.add(cost, weight);
        self.stalls.add(stall, weight);
        self.queued = (self.queued.0 + queued, self.queued.1 + 1);
    }

    pub fn merge(&mut self, other: &Self) {
        self.costs.merge(&other.costs);
        self.stalls.merge(&other.stalls);
        self.queued = (self.queued.0 + other.queued.0, self.queued.1 + other.queued.1);
    }
}

/// How a stage was declared and laid out.
#[derive(Clone, Default)]
pub(crate) struct Shape {
    pub name: String,
    /// For a farm.
    pub farm: Option<(Routing, Order)>,
    /// No report shows it.
    pub is_hidden: bool,
    pub is_caller: bool,
    pub is_fused: bool,
    pub fans_out: bool,
    pub workers: usize,
    pub min_gap: Option<Duration>,
}

#[derive(Clone, Default)]
pub(super) struct StageTally {
    pub shape: Shape,
    pub items_in: u64,
    pub items_out: u64,
    pub samples: Samples,
    /// The time in which it ran nothing, for want of room and of items.
    pub blocked: Duration,
    pub starved: Duration,
    pub cores: Vec<usize>,
    /// Sampled items with the commonest key, and in all.
    pub hottest: (u64, u64),
}

impl StageTally {
    /// For each item taken.
    pub fn stretches(&self) -> f64 {
        1.0 + if self.shape.fans_out { self.items_out as f64 / self.items_in.max(1) as f64 } else { 0.0 }
    }

    pub fn hottest_share(&self) -> f64 {
        self.hottest.0 as f64 / self.hottest.1.max(1) as f64
    }
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub runs: u64,
    pub elapsed: Duration,
    pub cpus: usize,
    pub is_pinned: bool,
    pub deadline: Option<Duration>,
    pub misses: u64,
    pub latencies: Spread,
    pub stages: Vec<StageTally>,
}

impl Tally {
    pub fn has_stages_of(&self, other: &Self) -> bool {
        self.stages.iter().map(|stage| &stage.shape.name).eq(other.stages.iter().map(|stage| &stage.shape.name))
    }

    /// The layout is the later one's.
    pub fn plus(self, mut later: Self) -> Self {
        (later.runs, later.elapsed, later.misses) =
            (later.runs + self.runs, later.elapsed + self.elapsed, later.misses + self.misses);
        later.latencies.merge(&self.latencies);
        for (sum, stage) in later.stages.iter_mut().zip(&self.stages) {
            (sum.items_in, sum.items_out) = (sum.items_in + stage.items_in, sum.items_out + stage.items_out);
            (sum.blocked, sum.starved) = (sum.blocked + stage.blocked, sum.starved + stage.starved);
            sum.hottest = (sum.hottest.0 + stage.hottest.0, sum.hottest.1 + stage.hottest.1);
            sum.samples.merge(&stage.samples);
        }
        later
    }
}
