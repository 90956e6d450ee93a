//! What the threads of a watched loop write to. It serves one run at a time.

use super::baseline::{Baseline, Progress};
use super::device::DeviceReport;
use super::keys::KeyCounts;
use super::spans::{Segment, Spent};
use super::tally::{Outline, Samples, Spread, StageTally, Tally};
use crate::scheduler::{Activity, Tap, Waiting};
use crate::sys::os;
use crate::sys::sync::Lock;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

/// An item's birth is kept until this many later ones have been made.
const BIRTHS: usize = 1 << 16;
/// Enough for a sample.
const SAMPLED_BIRTHS: usize = 1 << 12;

/// One worker's figures for one stage.
#[derive(Default)]
pub(super) struct Gauge {
    /// In its batches, which include the stages that are fused with it.
    spent: Spent,
    core: Option<usize>,
    pub samples: Samples,
}

#[derive(Default)]
pub(super) struct Watched {
    pub items_in: AtomicU64,
    pub items_out: AtomicU64,
    pub gauges: Vec<CachePadded<Lock<Gauge>>>,
    /// Nanoseconds, by what it waited for.
    pub waits: [AtomicU64; 2],
    /// The sum of the queue's lengths, and how many were seen.
    pub queued: [AtomicU64; 2],
    pub keys: Lock<KeyCounts>,
    pub device: Lock<Option<DeviceReport>>,
}

/// What only the source's thread writes to.
#[derive(Default)]
struct Course {
    runs: u64,
    elapsed: Duration,
    /// Of the run that is going on.
    start: Option<Instant>,
    inline: Spent,
    inline_time: Duration,
    inline_items: u64,
    baseline: Baseline,
}

pub(super) struct Watch {
    pub outline: Outline,
    pub stages: Vec<CachePadded<Watched>>,
    pub tap: Arc<Tap>,
    /// For each stage, and what follows the last, by its item's number: that item's tag, and when the source made it.
    births: Vec<Arc<[(AtomicU64, AtomicI64)]>>,
    /// It is added to an item's number, so that no earlier run's birth is taken for its own.
    tags: AtomicU64,
    latencies: CachePadded<Lock<(Spread, u64)>>,
    course: CachePadded<Lock<Course>>,
    /// Nanoseconds of all the stages' work, and of routing.
    work: CachePadded<AtomicU64>,
    pub routing: AtomicU64,
    epoch: Instant,
}

impl Watch {
    pub fn new(outline: Outline) -> Self {
        let kept = if outline.deadline.is_some() { BIRTHS } else { SAMPLED_BIRTHS };
        let new_births = || (0..kept).map(|_| Default::default()).collect::<Arc<[_]>>();
        let mut births = vec![new_births()];
        for (at, shape) in outline.stages.iter().enumerate() {
            births.push(if shape.inner_loops > 0 { new_births() } else { births[at].clone() });
        }
        let stages = (0..outline.stages.len()).map(|at| {
            Watched {
                gauges: (0..outline.threads_in(at)).map(|_| CachePadded::default()).collect(),
                ..Watched::default()
            }
            .into()
        });
        let inner_sources =
            outline.stages.iter().enumerate().flat_map(|(at, shape)| std::iter::repeat_n(at, shape.inner_loops));
        Self {
            stages: stages.collect(),
            tap: Tap::new(&Vec::from_iter(inner_sources)).into(),
            outline,
            births,
            tags: AtomicU64::new(1),
            latencies: CachePadded::default(),
            course: CachePadded::default(),
            work: CachePadded::default(),
            routing: AtomicU64::new(0),
            epoch: Instant::now(),
        }
    }

    pub fn begin_run(&self) {
        self.tags.fetch_add(1 << 40, Relaxed);
        let mut course = self.course.lock();
        (course.runs, course.start) = (course.runs + 1, Some(Instant::now()));
    }

    /// Returns how long it took.
    pub fn end_run(&self) -> Duration {
        let mut course = self.course.lock();
        let took = course.start.take().map_or(Duration::ZERO, |start| start.elapsed());
        course.elapsed += took;
        took
    }

    pub fn add(&self, Segment { activity, length, spent, .. }: &Segment) {
        if let Activity::Batch { stage, worker } = *activity {
            let gauge = &mut *self.stages[stage].gauges[worker].lock();
            gauge.spent += *spent;
            gauge.core = Some(os::current_core());
        }
        let own = spent.work().as_nanos() as u64;
        let work = Duration::from_nanos(self.work.fetch_add(own, Relaxed) + own);
        if let Activity::Inline | Activity::Batch { stage: 0, .. } = activity {
            let (course, [inline_items, _]) = (&mut *self.course.lock(), self.tap.counts(0));
            let now = Progress { items: self.stages[0].items_in.load(Relaxed) + inline_items, work };
            if *activity != Activity::Inline {
                return course.baseline.note_shared(now);
            }
            course.inline += *spent;
            course.inline_time += *length;
            let own_items = inline_items - std::mem::replace(&mut course.inline_items, inline_items);
            course.baseline.note_inline(now, Progress { items: own_items, work: spent.work() });
        }
    }

    pub fn add_suspension(&self, stage: usize, waiting: Duration) {
        self.stages[stage].gauges[0].lock().spent.waiting += waiting;
    }

    /// In nanoseconds. An item may have been due before the loop began.
    pub fn time_of(&self, instant: Instant) -> i64 {
        let [after, before] = [instant - self.epoch, self.epoch - instant].map(|time| time.as_nanos() as i64);
        after - before
    }

    fn birth_slot(&self, stage: usize, number: u64) -> &(AtomicU64, AtomicI64) {
        let births = &self.births[stage];
        &births[number as usize & (births.len() - 1)]
    }

    pub fn note_birth(&self, stage: usize, number: u64, time: i64) {
        let (tag, birth) = self.birth_slot(stage, number);
        birth.store(time, Relaxed);
        tag.store(number.wrapping_add(self.tags.load(Relaxed)), Release);
    }

    /// Under a deadline every item has one. If a later item's has taken its place, it was born no later than that.
    #[inline]
    pub fn birth(&self, stage: usize, number: u64) -> Option<i64> {
        let (tag, birth) = self.birth_slot(stage, number);
        let is_own = tag.load(Acquire) == number.wrapping_add(self.tags.load(Relaxed));
        (is_own || self.outline.deadline.is_some()).then(|| birth.load(Relaxed))
    }

    /// An item that was born then has come through the last stage.
    #[cold]
    pub fn note_latency(&self, birth: i64) {
        let latency = Duration::from_nanos((self.time_of(Instant::now()) - birth).max(1) as u64);
        let (latencies, misses) = &mut *self.latencies.lock();
        latencies.add(latency, 1);
        *misses += u64::from(self.outline.deadline.is_some_and(|deadline| latency > deadline));
    }

    pub fn misses(&self) -> u64 {
        self.latencies.lock().1
    }

    pub fn tally(&self) -> Tally {
        let mut stages = Vec::from_iter((0..self.stages.len()).map(|at| self.stage_tally(at)));
        for group in stages.chunk_by_mut(|_, next| next.shape.is_fused) {
            let spent = group.iter_mut().fold(Spent::default(), |mut sum, stage| {
                sum += std::mem::take(&mut stage.spent);
                sum
            });
            deal_out(spent, group).into_iter().zip(group).for_each(|(part, stage)| stage.spent = part);
        }
        let (course, (latencies, misses)) = (self.course.lock(), self.latencies.lock().clone());
        for (part, stage) in deal_out(course.inline, &stages).into_iter().zip(&mut stages) {
            stage.spent += part;
            stage.inline = part.work();
        }
        // The first stage is never hidden.
        while let Some(at) = stages.iter().position(|stage| stage.shape.is_hidden) {
            let hidden = stages.remove(at);
            stages[at - 1].spent += hidden.spent;
            stages[at - 1].inline += hidden.inline;
        }
        Tally {
            runs: course.runs,
            elapsed: course.elapsed + course.start.map_or(Duration::ZERO, |start| start.elapsed()),
            inline: course.inline_time,
            routing: Duration::from_nanos(self.routing.load(Relaxed)),
            comparison: course.baseline.comparison(),
            misses,
            latencies,
            stages,
            ..Tally::empty(&self.outline)
        }
    }

    fn stage_tally(&self, at: usize) -> StageTally {
        let (stage, [inline_in, inline_out]) = (&self.stages[at], self.tap.counts(at));
        let waited = |waiting: Waiting| Duration::from_nanos(stage.waits[waiting as usize].load(Relaxed));
        let mut tally = StageTally {
            shape: self.outline.stages[at].clone(),
            items_in: stage.items_in.load(Relaxed) + inline_in,
            items_out: stage.items_out.load(Relaxed) + inline_out,
            queued: (stage.queued[0].load(Relaxed), stage.queued[1].load(Relaxed)),
            blocked: waited(Waiting::ForRoom),
            starved: waited(Waiting::ForItems),
            device: stage.device.lock().clone(),
            hottest: stage.keys.lock().hottest(),
            ..StageTally::default()
        };
        for gauge in stage.gauges.iter().map(|gauge| gauge.lock()) {
            tally.spent += gauge.spent;
            tally.samples.merge(&gauge.samples);
            tally.cores.extend(gauge.core);
        }
        tally.cores.sort_unstable();
        tally.cores.dedup();
        tally
    }
}

/// Splits the time of stages that ran in one thread, in the proportions that their samples have. What the samples haven't
/// seen is the first stage's, as are the rare waits of a source that reads through a buffer.
fn deal_out(spent: Spent, stages: &[StageTally]) -> Vec<Spent> {
    let sampled = |of: fn(&Samples) -> &Spread| {
        Vec::from_iter(
            stages.iter().map(|stage| of(&stage.samples).mean() * stage.stretches() * stage.items_in as f64 / 1e9),
        )
    };
    let part = |whole: Duration, weights: &[f64], least: f64, at: usize| {
        let sum = weights.iter().sum::<f64>();
        let unseen = (least - sum).max(f64::MIN_POSITIVE);
        whole.mul_f64((weights[at] + if at == 0 { unseen } else { 0.0 }) / (sum + unseen))
    };
    let (costs, stalls) = (sampled(|samples| &samples.costs), sampled(|samples| &samples.stalls));
    let parts = (0..stages.len()).map(|at| Spent {
        on_cpu: part(spent.on_cpu, &costs, 0.0, at),
        waiting: part(spent.waiting, &stalls, spent.waiting.as_secs_f64(), at),
        preempted: part(spent.preempted, &costs, 0.0, at),
        paced: if at == 0 { spent.paced } else { Duration::ZERO },
    });
    parts.collect()
}
