//! Counts each worker's items of each stage, and times a sample of them.

use super::keys::KeyCounter;
use super::sampler::Sampler;
use super::watch::{Gauge, Watch};
use crate::engine::{Observer, Waiting};
use crate::route::Routing;
use crate::sys::os;
use crate::sys::sync::Lock;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// A burst of samples takes a microsecond or two. Each stage of a loop adds this to the time between them.
const SPACING: Duration = Duration::from_micros(200);

/// Only the thread that holds a worker uses its meter, so the lock is never contended.
struct Meter {
    sampler: Sampler,
    /// Of the item being flattened.
    birth: Option<u64>,
    next_release: Instant,
    /// For the keys of the next stage.
    keys: KeyCounter,
}

/// Most items are only counted, and for those even a lock that is free would cost too much.
struct Worker {
    meter: Lock<Meter>,
    /// The stretches to pass over before the sampler is next asked.
    skips: AtomicU64,
    is_timing: AtomicBool,
}

pub(super) struct Meters {
    watch: Arc<Watch>,
    /// By stage and worker.
    workers: Vec<Vec<CachePadded<Worker>>>,
}

/// Only one thread at a time writes it.
fn add(count: &AtomicU64, change: i64) {
    count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
}

impl Meters {
    pub fn new(watch: Arc<Watch>) -> Self {
        let meter = |stage: usize, worker: usize| {
            let sampler = Sampler::new(SPACING * watch.stages.len() as u32, (stage << 16 | worker) as u64);
            let meter =
                Lock::new(Meter { sampler, birth: None, next_release: Instant::now(), keys: KeyCounter::new() });
            Worker { meter, skips: AtomicU64::new(0), is_timing: AtomicBool::new(false) }.into()
        };
        let of_stage =
            |stage: usize| (0..watch.stages[stage].gauges.len()).map(|worker| meter(stage, worker)).collect();
        Self { workers: (0..watch.stages.len()).map(of_stage).collect(), watch }
    }

    fn of(&self, stage: usize, worker: usize) -> (&Worker, &Gauge) {
        (&self.workers[stage][worker], &self.watch.stages[stage].gauges[worker])
    }

    fn end_stretch(&self, stage: usize, worker: &Worker, gauge: &Gauge) {
        if worker.is_timing.load(Relaxed) {
            let skips = worker.meter.lock().sampler.stop(|samples, weight| {
                let (queued, mut kept) = (self.watch.waiting_before(stage), gauge.samples.lock());
                samples.iter().for_each(|sample| kept.add(sample.cost, sample.stall, queued, weight));
                gauge.core.store(os::current_core(), Relaxed);
            });
            worker.skips.store(skips, Relaxed);
            worker.is_timing.store(false, Relaxed);
        }
    }
}

impl Worker {
    fn begin_stretch(&self) {
        if self.skips.load(Relaxed) > 0 {
            return add(&self.skips, -1);
        }
        self.is_timing.store(true, Relaxed);
        self.meter.lock().sampler.start();
    }
}

impl Observer for Meters {
    fn take(&self, stage: usize, worker: usize, number: u64) {
        let ((worker, gauge), shape) = (self.of(stage, worker), &self.watch.stages[stage].shape);
        if let Some(gap) = shape.min_gap {
            // From when a release was due and not from when the thread woke, or the delays would add up.
            let (now, mut meter) = (Instant::now(), worker.meter.lock());
            thread::sleep(meter.next_release.saturating_duration_since(now));
            meter.next_release = meter.next_release.max(now) + gap;
        }
        if shape.fans_out {
            worker.meter.lock().birth = self.watch.birth(stage, number);
        }
        add(&gauge.items_in, 1);
        worker.begin_stretch();
    }

    fn hand_on(&self, stage: usize, worker: usize, number: u64, hash: u64) {
        let (worker, gauge) = self.of(stage, worker);
        let is_born = stage == 0 && (worker.is_timing.load(Relaxed) || self.watch.deadline.is_some());
        self.end_stretch(stage, worker, gauge);
        let inherited = || self.watch.stages[stage].shape.fans_out.then(|| worker.meter.lock().birth)?;
        if let Some(birth) = if is_born { Some(self.watch.now()) } else { inherited() } {
            self.watch.note_birth(stage + 1, number, birth);
        }
        add(&gauge.items_out, 1);
        let next = self.watch.stages.get(stage + 1);
        if let Some(farm) = next.filter(|next| matches!(next.shape.farm, Some((Routing::Hash, _))) && hash != 0) {
            worker.meter.lock().keys.note(hash, &farm.keys);
        }
    }

    fn resume(&self, stage: usize, worker: usize) {
        self.of(stage, worker).0.begin_stretch();
    }

    fn finish(&self, stage: usize, worker: usize, was_item: bool) {
        let (worker, gauge) = self.of(stage, worker);
        if was_item { self.end_stretch(stage, worker, gauge) } else { add(&gauge.items_in, -1) }
    }

    fn note_arrival(&self, number: u64) {
        self.watch.note_arrival(number);
    }

    fn note_wait(&self, stage: usize, waiting: Waiting, nanoseconds: u64) {
        add(&self.watch.stages[stage].waits[waiting as usize], nanoseconds as i64);
    }
}
