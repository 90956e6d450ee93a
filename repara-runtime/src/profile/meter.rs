//! Counts one thread's items of one stage, and times a sample of them.
//!
//! A stage's time is a series of *stretches*: from taking an item until handing one on or dropping it, and under `flatten`
//! also from one item handed on to the next.

use super::sampler::Sampler;
use super::watch::{Gauge, Watch};
use crate::halt::lock;
use crate::os;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// A burst of samples takes a microsecond or two. Each stage of a loop adds this to the time between them.
const SPACING: Duration = Duration::from_micros(200);

/// It is empty unless the run is watched.
#[derive(Default)]
pub(crate) struct Meter(Option<Box<Active>>);

/// Each thread writes its own for each item, so none shares a cache line.
#[repr(align(128))]
struct Active {
    watch: Arc<Watch>,
    stage: usize,
    gauge: Arc<CachePadded<Gauge>>,
    /// It keeps a gap, or notes births that weren't sampled here.
    minds_each_item: bool,
    sampler: Sampler,
    /// Of the item being flattened.
    birth: Option<u64>,
    next_release: Instant,
}

impl Meter {
    pub fn new(watch: Option<&Arc<Watch>>, stage: usize, worker: usize) -> Self {
        Self(watch.map(|watch| {
            let (own, sampler) =
                (&watch.stages[stage], Sampler::new(SPACING * watch.stages.len() as u32, stage << 16 | worker));
            let minds_each_item = own.min_gap.is_some() || own.shape.fans_out || stage == 0 && watch.deadline.is_some();
            let (watch, gauge) = (watch.clone(), own.gauges[worker].clone());
            Box::new(Active {
                watch,
                stage,
                gauge,
                minds_each_item,
                sampler,
                birth: None,
                next_release: Instant::now(),
            })
        }))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take(&mut self, number: u64) {
        if let Some(active) = &mut self.0 {
            active.take(number);
        }
    }

    /// `number` is that of the item handed on.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn hand_on(&mut self, number: u64) {
        if let Some(active) = &mut self.0 {
            active.hand_on(number);
        }
    }

    /// An inner loop goes on.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn resume(&mut self) {
        if let Some(active) = &mut self.0 {
            active.start();
        }
    }

    /// `was_item` is false for the turn in which a source finds its input ended.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn finish(&mut self, was_item: bool) {
        if let Some(active) = self.0.as_mut().filter(|active| active.sampler.is_timing() || !was_item) {
            active.finish(was_item);
        }
    }
}

/// Only one thread writes it.
#[inline]
fn add(count: &AtomicU64, change: i64) {
    count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
}

/// These are cold so that a loop that isn't watched is compiled as if they weren't there.
impl Active {
    #[cold]
    fn take(&mut self, number: u64) {
        if self.minds_each_item {
            self.mind(number);
        }
        add(&self.gauge.items_in, 1);
        self.sampler.start();
    }

    #[inline(never)]
    fn mind(&mut self, number: u64) {
        let stage = &self.watch.stages[self.stage];
        if let Some(gap) = stage.min_gap {
            // From when a release was due and not from when the thread woke, or the delays would add up.
            let now = Instant::now();
            thread::sleep(self.next_release.saturating_duration_since(now));
            self.next_release = self.next_release.max(now) + gap;
        }
        if stage.shape.fans_out {
            self.birth = self.watch.birth(self.stage, number);
        }
    }

    #[cold]
    fn start(&mut self) {
        self.sampler.start();
    }

    #[cold]
    fn hand_on(&mut self, number: u64) {
        if self.sampler.is_timing() || self.minds_each_item {
            self.hand_on_with_care(number);
        }
        add(&self.gauge.items_out, 1);
    }

    #[inline(never)]
    fn hand_on_with_care(&mut self, number: u64) {
        let was_timed = self.sampler.is_timing();
        self.finish(true);
        let is_born = self.stage == 0 && (was_timed || self.watch.deadline.is_some());
        if let Some(birth) = if is_born { Some(self.watch.now()) } else { self.birth } {
            self.watch.note_birth(self.stage + 1, number, birth);
        }
    }

    #[cold]
    fn finish(&mut self, was_item: bool) {
        let Self { watch, stage, gauge, sampler, .. } = self;
        if !was_item {
            return add(&gauge.items_in, -1);
        }
        if sampler.is_timing() {
            sampler.stop(|samples, weight| {
                let (queued, mut kept) = (watch.waiting_before(*stage), lock(&gauge.samples));
                samples.iter().for_each(|sample| kept.add(sample.cost, sample.stall, queued, weight));
                gauge.core.store(os::current_core(), Relaxed);
            });
        }
    }
}
