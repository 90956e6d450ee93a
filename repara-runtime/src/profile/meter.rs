//! The scheduler's observer. It counts every item and times every batch, and times a sample of single items.

use super::asked::ASKED;
use super::pacing::DUE;
use super::sampler::Sampler;
use super::spans::{self, Segment};
use super::tally::Outline;
use super::trace::{self, TRACE};
use super::watch::{Watch, Watched};
use crate::scheduler::{Activity, Observer, Routing, Waiting};
use crate::sys::sync::Lock;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// A burst of samples takes a microsecond or two. Each stage of a loop adds this to the time between them.
const SPACING: Duration = Duration::from_micros(200);
/// Showing an item costs about 70 ns, so a stage may show one for this many nanoseconds of its work.
const WORK_FOR_EACH_SHOWN: i64 = 8000;
/// Inline it costs about 15 ns.
const INLINE_WORK_FOR_EACH_SHOWN: u64 = 1000;
/// It may go into debt to show this many in a row. Else it would show only the first items of each short inner loop.
const LEAST_SHOWN: i64 = 16;
/// It begins with the credit for this many.
const FIRST_SHOWN: i64 = 64;

/// Only the thread that holds a worker uses its meter, so the lock is never contended.
struct Meter {
    sampler: Sampler,
    /// Of the item being flattened.
    birth: Option<i64>,
    next_release: Instant,
}

/// Most items are only counted, and for those even a lock that is free would cost too much.
struct Worker {
    meter: Lock<Meter>,
    /// The stretches to pass over before the sampler is next asked.
    skips: AtomicI64,
    is_timing: AtomicBool,
    /// The nanoseconds of its work that no shown item has used up.
    credit: AtomicI64,
}

pub(super) struct Meters {
    pub watch: Watch,
    /// By stage and worker.
    workers: Vec<Vec<CachePadded<Worker>>>,
    /// That of the item that runs inline.
    inline_birth: AtomicI64,
    shows_all: bool,
    /// For a trace: each stage's, and last that of the loop inline.
    labels: Option<Vec<Arc<str>>>,
}

const UNBORN: i64 = i64::MIN;

/// Only one thread at a time writes it.
fn add(count: &AtomicI64, change: i64) {
    count.store(count.load(Relaxed) + change, Relaxed);
}

impl Meters {
    pub fn new(name: &str, outline: Outline) -> Arc<Self> {
        let stages = &outline.stages;
        let worker = |stage: usize, worker: usize| {
            let sampler = Sampler::new(SPACING * stages.len() as u32, (stage << 16 | worker) as u64);
            let meter = Lock::new(Meter { sampler, birth: None, next_release: Instant::now() });
            let credit = AtomicI64::new(FIRST_SHOWN * WORK_FOR_EACH_SHOWN);
            Worker { meter, skips: AtomicI64::new(0), is_timing: AtomicBool::new(false), credit }.into()
        };
        let names = stages.iter().map(|stage| stage.name.as_str()).chain(["inline"]);
        let meters = Arc::new(Self {
            workers: (0..stages.len())
                .map(|at| (0..outline.threads_in(at)).map(|nth| worker(at, nth)).collect())
                .collect(),
            inline_birth: AtomicI64::new(UNBORN),
            shows_all: outline.deadline.is_some() || stages.iter().any(|stage| stage.min_gap.is_some()),
            labels: ASKED
                .as_ref()
                .filter(|asked| asked.is_trace())
                .map(|_| names.map(|stage| trace::label(name, stage)).collect()),
            watch: Watch::new(outline),
        });
        meters.watch.tap.show_more(FIRST_SHOWN as u64);
        meters
    }

    fn record(&self, segment: Option<Segment>) {
        let Some(segment) = segment else { return };
        let stage = match segment.activity {
            Activity::Away => return,
            Activity::Inline => {
                self.watch.tap.show_more(segment.length.as_nanos() as u64 / INLINE_WORK_FOR_EACH_SHOWN);
                self.workers.len()
            }
            Activity::Batch { stage, worker } => {
                add(&self.workers[stage][worker].credit, segment.length.as_nanos() as i64);
                stage
            }
        };
        self.watch.add(&segment);
        self.labels.iter().for_each(|labels| TRACE.add(&labels[stage], &segment));
    }

    #[inline]
    fn begin_stretch(&self, stage: usize, worker: usize) {
        let worker = &self.workers[stage][worker];
        match worker.skips.load(Relaxed) {
            0 => worker.start_timing(),
            _ => add(&worker.skips, -1),
        }
    }

    /// Returns whether it was timed.
    #[inline]
    fn end_stretch(&self, stage: usize, worker: usize) -> bool {
        let is_timing = self.workers[stage][worker].is_timing.load(Relaxed);
        if is_timing {
            self.stop_timing(stage, worker);
        }
        is_timing
    }

    #[cold]
    fn stop_timing(&self, stage: usize, nth: usize) {
        let worker = &self.workers[stage][nth];
        let skips = worker.meter.lock().sampler.stop(|samples, weight| {
            let kept = &mut self.watch.stages[stage].gauges[nth].lock().samples;
            samples.iter().for_each(|sample| kept.add(sample.cost, sample.stall, weight));
        });
        worker.skips.store(skips as i64, Relaxed);
        worker.is_timing.store(false, Relaxed);
    }

    /// When the item that the source has just made was due, if it has said so, and else now.
    fn birth(&self) -> i64 {
        self.watch.time_of(DUE.take().unwrap_or_else(Instant::now))
    }
}

impl Worker {
    #[cold]
    fn start_timing(&self) {
        self.is_timing.store(true, Relaxed);
        self.meter.lock().sampler.start();
    }
}

impl Observer for Meters {
    fn enter(&self, activity: Activity) {
        self.record(spans::enter(std::ptr::from_ref(self).addr(), activity));
    }

    fn leave(&self) {
        self.record(spans::leave());
    }

    fn count(&self, stage: usize, taken: usize, handed_on: usize) {
        self.watch.stages[stage].items_in.fetch_add(taken as u64, Relaxed);
        self.watch.stages[stage].items_out.fetch_add(handed_on as u64, Relaxed);
    }

    fn note_routing(&self, nanoseconds: u64) {
        self.watch.routing.fetch_add(nanoseconds, Relaxed);
    }

    fn note_state(&self, stage: usize, waiting: Option<Waiting>, queued: usize, nanoseconds: u64) {
        let Watched { waits, queued: [sum, seen], .. } = &*self.watch.stages[stage];
        if let Some(waiting) = waiting {
            waits[waiting as usize].fetch_add(nanoseconds, Relaxed);
        }
        sum.fetch_add(queued as u64, Relaxed);
        seen.fetch_add(1, Relaxed);
    }

    fn note_suspension(&self, stage: usize, nanoseconds: u64) {
        self.watch.add_suspension(stage, Duration::from_nanos(nanoseconds));
    }

    fn items_to_show(&self, stage: usize, worker: usize) -> usize {
        let credit = self.workers[stage][worker].credit.load(Relaxed);
        match credit / WORK_FOR_EACH_SHOWN {
            _ if self.shows_all => usize::MAX,
            ..=0 => 0,
            count => count.max(LEAST_SHOWN) as usize,
        }
    }

    fn take(&self, stage: usize, nth: usize, number: u64) {
        let (worker, shape) = (&self.workers[stage][nth], &self.watch.outline.stages[stage]);
        if let Some(gap) = shape.min_gap {
            // From when a release was due and not from when the thread woke, or the delays would add up.
            let (now, mut meter) = (Instant::now(), worker.meter.lock());
            thread::sleep(meter.next_release.saturating_duration_since(now));
            meter.next_release = meter.next_release.max(now) + gap;
        }
        if shape.inner_loops > 0 {
            worker.meter.lock().birth = self.watch.birth(stage, number).filter(|_| stage > 0);
        }
        if stage == 0 {
            DUE.set(None);
        }
        add(&worker.credit, -WORK_FOR_EACH_SHOWN);
        self.begin_stretch(stage, nth);
    }

    fn hand_on(&self, stage: usize, nth: usize, number: u64, hash: u64, has_arrived: bool) {
        let (stages, is_timed) = (&self.watch.outline.stages, self.end_stretch(stage, nth));
        let birth = match (stage, stages[stage].inner_loops) {
            (0, _) if !is_timed && !self.shows_all => None,
            (0, 0) => Some(self.birth()),
            (_, 0) => None,
            _ => {
                let birth = &mut self.workers[stage][nth].meter.lock().birth;
                // The inner items of one outer item were all due at once.
                *birth = birth.or_else(|| (stage == 0 && DUE.get().is_some()).then(|| self.birth()));
                birth.or_else(|| (stage == 0).then(|| self.birth()))
            }
        };
        birth.into_iter().for_each(|birth| self.watch.note_birth(stage + 1, number, birth));
        if hash != 0 && stages.get(stage + 1).is_some_and(|next| matches!(next.farm, Some((Routing::Hash, _)))) {
            self.watch.stages[stage + 1].keys.lock().note(hash);
        }
        if let Some(birth) = self.watch.birth(stages.len(), number).filter(|_| has_arrived) {
            self.watch.note_latency(birth);
        }
    }

    fn resume(&self, stage: usize, worker: usize) {
        add(&self.workers[stage][worker].credit, -WORK_FOR_EACH_SHOWN);
        self.begin_stretch(stage, worker);
    }

    fn abandon(&self, stage: usize, worker: usize) {
        self.workers[stage][worker].is_timing.store(false, Relaxed);
    }

    fn finish(&self, stage: usize, worker: usize) {
        self.end_stretch(stage, worker);
    }

    fn note_inline_step(&self, from: Option<usize>, to: Option<usize>) {
        match from {
            // At an item's end, the next begins in the source.
            Some(from) if self.end_stretch(from, 0) && from == 0 && to > Some(0) => {
                self.inline_birth.store(self.birth(), Relaxed)
            }
            Some(_) => {}
            None => (0..self.workers.len()).for_each(|stage| self.abandon(stage, 0)),
        }
        to.into_iter().for_each(|to| self.begin_stretch(to, 0));
    }

    fn note_inline_end(&self, has_arrived: bool) {
        let birth = self.inline_birth.load(Relaxed);
        self.inline_birth.store(UNBORN, Relaxed);
        if has_arrived && birth != UNBORN {
            self.watch.note_latency(birth);
        }
    }
}
