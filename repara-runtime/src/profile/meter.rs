//! Counts one thread's items of one stage, and times a sample of them.
//!
//! A stage's time is a series of *stretches*: from taking an item until handing one on or dropping it, and under `flatten`
//! also from one item handed on to the next. Stretches are picked at random, so that no rhythm in the stream is missed,
//! and each stands for those since the last. The thread's CPU clock tells work from waiting and from being pre-empted.

use super::watch::{Gauge, Watch};
use crate::halt::lock;
use crate::os;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

/// A sample takes most of a microsecond. Each stage of a loop adds this to the time between them.
const SPACING: Duration = Duration::from_micros(40);
const RAREST: u64 = 1 << 16;
/// Below this the CPU clock is too coarse to better the other.
const SHORT: Duration = Duration::from_micros(3);

pub(super) struct Dice(u64);

impl Dice {
    pub fn new(seed: usize) -> Self {
        Self(seed as u64)
    }

    /// From 1 to twice `mean`, less 1.
    pub fn around(&mut self, mean: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        1 + (self.0 >> 33) % (2 * mean - 1)
    }
}

/// The CPU clock is read outside the other, being slower.
struct Clocks(Option<Duration>, Instant);

impl Clocks {
    fn start() -> Self {
        Self(os::thread_time(), Instant::now())
    }

    /// The time that has passed, and that on the CPU.
    fn read(self) -> (Duration, Duration) {
        let passed = self.1.elapsed();
        (passed, os::thread_time().zip(self.0).map_or(passed, |(now, then)| now.saturating_sub(then)))
    }
}

/// What the clocks show for nothing at all.
static IDLE_READING: LazyLock<(Duration, Duration)> = LazyLock::new(|| {
    let (mut passed, mut on_cpu): (Vec<_>, Vec<_>) = (0..63).map(|_| Clocks::start().read()).unzip();
    (*passed.select_nth_unstable(31).1, *on_cpu.select_nth_unstable(31).1)
});

/// It is empty unless the run is watched.
#[derive(Default)]
pub(crate) struct Meter(Option<Box<Active>>);

struct Active {
    watch: Arc<Watch>,
    stage: usize,
    worker: usize,
    timing: Option<Clocks>,
    dice: Dice,
    /// The stretches from the last sample to the next, and how many are still to come.
    gap: u64,
    to_come: u64,
    mean_gap: u64,
    last_sample: Instant,
    /// Of the item being flattened.
    birth: Option<u64>,
    next_release: Instant,
}

impl Meter {
    pub fn new(watch: Option<&Arc<Watch>>, stage: usize, worker: usize) -> Self {
        Self(watch.map(|watch| {
            LazyLock::force(&IDLE_READING);
            let (watch, dice, now) = (watch.clone(), Dice::new(stage << 16 | worker), Instant::now());
            Box::new(Active {
                watch,
                stage,
                worker,
                timing: None,
                dice,
                gap: 1,
                to_come: 1,
                mean_gap: 1,
                last_sample: now,
                birth: None,
                next_release: now,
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
        if let Some(active) = &mut self.0 {
            active.finish(was_item);
        }
    }
}

/// Only one thread writes it.
fn add(count: &AtomicU64, change: i64) {
    count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
}

impl Active {
    fn gauge(&self) -> &Gauge {
        &self.watch.stages[self.stage].gauges[self.worker]
    }

    #[inline(never)]
    fn take(&mut self, number: u64) {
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
        add(&self.gauge().items_in, 1);
        self.start();
    }

    #[inline(never)]
    fn start(&mut self) {
        self.to_come = self.to_come.saturating_sub(1);
        if self.to_come == 0 {
            self.timing = Some(Clocks::start());
        }
    }

    #[inline(never)]
    fn hand_on(&mut self, number: u64) {
        let was_timed = self.timing.is_some();
        self.finish(true);
        add(&self.gauge().items_out, 1);
        let is_born = self.stage == 0 && (was_timed || self.watch.deadline.is_some());
        if let Some(birth) = if is_born { Some(self.watch.now()) } else { self.birth } {
            self.watch.note_birth(self.stage + 1, number, birth);
        }
    }

    #[inline(never)]
    fn finish(&mut self, was_item: bool) {
        match self.timing.take() {
            _ if !was_item => add(&self.gauge().items_in, -1),
            Some(clocks) => self.record(clocks.read()),
            None => {}
        }
    }

    #[cold]
    fn record(&mut self, (passed, on_cpu): (Duration, Duration)) {
        let (passed, on_cpu) = (passed.saturating_sub(IDLE_READING.0), on_cpu.saturating_sub(IDLE_READING.1));
        let cost = if passed < SHORT { passed } else { passed.min(on_cpu) };
        let queued = self.watch.waiting_before(self.stage);
        lock(&self.gauge().samples).add(cost, passed - cost, queued, self.gap);
        self.gauge().core.store(os::current_core(), Relaxed);

        let now = Instant::now();
        let (since, wanted) =
            (now - std::mem::replace(&mut self.last_sample, now), SPACING * self.watch.stages.len() as u32);
        let at_this_pace = (self.gap as f64 * wanted.div_duration_f64(since)) as u64;
        self.mean_gap = ((7 * self.mean_gap + at_this_pace.min(4 * self.mean_gap + 8)) / 8).clamp(1, RAREST);
        self.gap = self.dice.around(self.mean_gap);
        self.to_come = self.gap;
    }
}
