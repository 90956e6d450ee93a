//! Figures that can be added up, over workers and over runs.

use super::baseline::Comparison;
use super::device::DeviceReport;
use super::spans::Spent;
use crate::scheduler::{Order, Routing};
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
}

impl Samples {
    pub fn add(&mut self, cost: Duration, stall: Duration, weight: u64) {
        self.costs.add(cost, weight);
        self.stalls.add(stall, weight);
    }

    pub fn merge(&mut self, other: &Self) {
        self.costs.merge(&other.costs);
        self.stalls.merge(&other.stalls);
    }
}

/// How a stage was declared and laid out.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Shape {
    pub name: String,
    /// For a farm.
    pub farm: Option<(Routing, Order)>,
    /// No report shows it.
    pub is_hidden: bool,
    pub is_caller: bool,
    pub is_fused: bool,
    /// How many inner loops begin in it.
    pub inner_loops: usize,
    pub workers: usize,
    pub min_gap: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LoopKind {
    Stream,
    Awaiting,
    Map,
}

/// How a loop was declared and laid out.
#[derive(Clone, PartialEq)]
pub(crate) struct Outline {
    pub kind: LoopKind,
    pub stages: Vec<Shape>,
    pub deadline: Option<Duration>,
    /// How many threads can run at once, and the cores that they may run on.
    pub cpus: usize,
    pub cores: Vec<usize>,
    /// Any thread may begin its items, and any may run its source.
    pub is_carried: bool,
    pub is_source_free: bool,
    pub is_pinned: bool,
    pub is_sequential: bool,
    pub is_on_pool: bool,
}

impl Outline {
    /// How many threads may be in a stage at once. Items that are carried begin on the workers of the first farm, or on all.
    pub(super) fn threads_in(&self, stage: usize) -> usize {
        if stage == 0 && self.is_carried { self.cpus.max(self.stages[1].workers) } else { self.stages[stage].workers }
    }

    pub(super) fn has_stages_of(&self, other: &Self) -> bool {
        self.stages.iter().map(|stage| &stage.name).eq(other.stages.iter().map(|stage| &stage.name))
    }
}

#[derive(Clone, Default)]
pub(super) struct StageTally {
    pub shape: Shape,
    pub items_in: u64,
    pub items_out: u64,
    /// On all its items, and the part of that which was inline.
    pub spent: Spent,
    pub inline: Duration,
    pub samples: Samples,
    /// The sum of the queue's lengths, and how many were seen.
    pub queued: (u64, u64),
    /// The time in which it ran nothing, for want of room and of items.
    pub blocked: Duration,
    pub starved: Duration,
    pub cores: Vec<usize>,
    /// Sampled items with the commonest key, and in all.
    pub hottest: (u64, u64),
    pub device: Option<DeviceReport>,
}

impl StageTally {
    /// For each item taken.
    pub fn stretches(&self) -> f64 {
        1.0 + if self.shape.inner_loops > 0 { self.items_out as f64 / self.items_in.max(1) as f64 } else { 0.0 }
    }

    /// The part of its work that the plain loop would have too, if work on threads is costlier by this factor.
    pub fn plain_share(&self, inflation: f64) -> f64 {
        let inline = self.inline.as_secs_f64() / self.spent.work().as_secs_f64().max(1e-12);
        inline + (1.0 - inline) / inflation
    }

    pub fn hottest_share(&self) -> f64 {
        self.hottest.0 as f64 / self.hottest.1.max(1) as f64
    }
}

#[derive(Clone)]
pub(super) struct Tally {
    pub outline: Outline,
    pub runs: u64,
    pub elapsed: Duration,
    /// The part of that in which it ran inline.
    pub inline: Duration,
    /// The emitters' and the collectors' time.
    pub routing: Duration,
    pub comparison: Comparison,
    /// How many of its cores other processes have kept busy, on average.
    pub cores_of_others: f64,
    pub misses: u64,
    pub latencies: Spread,
    /// Those that aren't hidden.
    pub stages: Vec<StageTally>,
}

impl Tally {
    pub fn empty(outline: &Outline) -> Self {
        let shown = outline.stages.iter().filter(|shape| !shape.is_hidden);
        Self {
            outline: outline.clone(),
            runs: 0,
            elapsed: Duration::ZERO,
            inline: Duration::ZERO,
            routing: Duration::ZERO,
            comparison: Comparison::default(),
            cores_of_others: 0.0,
            misses: 0,
            latencies: Spread::default(),
            stages: shown.map(|shape| StageTally { shape: shape.clone(), ..StageTally::default() }).collect(),
        }
    }

    /// Its source has waited for its items to be due, for more than a little of the time.
    pub fn is_paced(&self) -> bool {
        self.stages[0].spent.paced > self.elapsed / 10
    }

    /// The work on threads, over that inline. A paced loop goes to threads when it is behind, so there the two aren't alike.
    pub fn inflation(&self) -> Option<f64> {
        self.comparison.inflation().filter(|_| !self.is_paced())
    }

    /// The layout is the later one's.
    pub fn plus(self, mut later: Self) -> Self {
        later.runs += self.runs;
        later.elapsed += self.elapsed;
        later.inline += self.inline;
        later.routing += self.routing;
        later.misses += self.misses;
        later.comparison = self.comparison.plus(later.comparison);
        later.latencies.merge(&self.latencies);
        for (sum, stage) in later.stages.iter_mut().zip(&self.stages) {
            (sum.items_in, sum.items_out) = (sum.items_in + stage.items_in, sum.items_out + stage.items_out);
            (sum.blocked, sum.starved) = (sum.blocked + stage.blocked, sum.starved + stage.starved);
            sum.hottest = (sum.hottest.0 + stage.hottest.0, sum.hottest.1 + stage.hottest.1);
            sum.queued = (sum.queued.0 + stage.queued.0, sum.queued.1 + stage.queued.1);
            sum.spent += stage.spent;
            sum.inline += stage.inline;
            sum.samples.merge(&stage.samples);
            sum.device = DeviceReport::sum(stage.device.clone(), sum.device.take());
        }
        later
    }
}
