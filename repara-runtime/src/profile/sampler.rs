//! Picks the stretches to time, and times them.
//!
//! They are picked at random, so that no rhythm in the stream is missed, and each stands for those since the last. In a
//! quick stream they come in bursts, of which the first few only warm the timing code up: cold, it would cost more than a
//! small stage does. The thread's CPU clock, which takes a system call, tells work from waiting and from being pre-empted.

use super::pacing::{PAUSED, Paused};
use crate::scheduler::Dice;
use crate::sys::os;
use std::time::{Duration, Instant};

/// A stretch shorter than this was all work.
const SHORT: Duration = Duration::from_micros(3);
/// About what the calls around a stretch add to it, beside the clock.
const AROUND: Duration = Duration::from_nanos(15);
const WARM_UP: u64 = 3;
const BURST: u64 = 8;
const RAREST: u64 = 1 << 18;

pub(super) struct Sample {
    pub cost: Duration,
    /// The time off the CPU.
    pub stall: Duration,
}

pub(super) struct Sampler {
    started: Option<Instant>,
    /// The CPU clock as it was last read, and whether to read it before the next stretch.
    on_cpu: Option<Duration>,
    wants_cpu: bool,
    /// What the thread had spent waiting for items to be due, at the start of the stretch.
    paused: Paused,
    /// What is left of the burst, and how many of that are to be kept.
    burst: (u64, u64),
    samples: Vec<Sample>,
    gap: u64,
    mean_gap: u64,
    spacing: Duration,
    last_burst: Instant,
    dice: Dice,
}

impl Sampler {
    /// Bursts are about `spacing` apart.
    pub fn new(spacing: Duration, seed: u64) -> Self {
        let (samples, last_burst, dice) = (Vec::new(), Instant::now(), Dice::new(seed));
        Self {
            started: None,
            on_cpu: None,
            wants_cpu: true,
            paused: Paused::default(),
            burst: (1, 1),
            samples,
            gap: 1,
            mean_gap: 1,
            spacing,
            last_burst,
            dice,
        }
    }

    #[inline(never)]
    pub fn start(&mut self) {
        if self.wants_cpu {
            self.on_cpu = os::thread_time();
        }
        self.paused = PAUSED.get();
        self.started = Some(Instant::now());
    }

    #[inline(never)]
    fn stop_clock(&mut self) -> Duration {
        self.started.take().map_or(Duration::ZERO, |started| started.elapsed())
    }

    /// Ends a stretch that is being timed. At the end of a burst, `keep` gets its samples and the weight of each.
    /// Returns how many stretches to pass over before the next `start`.
    pub fn stop(&mut self, keep: impl FnOnce(&[Sample], u64)) -> u64 {
        let (passed, paused) = (self.stop_clock(), PAUSED.get());
        let passed = passed.saturating_sub(paused.time.saturating_sub(self.paused.time));
        self.wants_cpu = passed >= SHORT;
        let on_cpu = self.on_cpu.filter(|_| self.wants_cpu).and_then(|then| {
            Some(os::thread_time()?.saturating_sub(then + paused.on_cpu.saturating_sub(self.paused.on_cpu)))
        });
        let cost = on_cpu.map_or(passed, |on_cpu| on_cpu.min(passed));
        self.samples.extend((self.burst.0 <= self.burst.1).then_some(Sample { cost, stall: passed - cost }));
        self.burst.0 -= 1;
        if self.burst.0 == 0 {
            self.wants_cpu = false;
            let mut empty = [(); 3].map(|()| {
                self.start();
                self.stop_clock()
            });
            empty.sort_unstable();
            self.samples.iter_mut().for_each(|sample| sample.cost = sample.cost.saturating_sub(empty[1] + AROUND));
            keep(&self.samples, self.gap.div_ceil(self.burst.1));
            return self.schedule();
        }
        0
    }

    fn schedule(&mut self) -> u64 {
        let now = Instant::now();
        let at_this_pace = (self.gap as f64 * self.spacing.div_duration_f64(now - self.last_burst)) as u64;
        self.mean_gap = ((7 * self.mean_gap + at_this_pace.min(4 * self.mean_gap + 8)) / 8).clamp(1, RAREST);
        self.burst = if self.mean_gap < 8 * BURST { (1, 1) } else { (BURST, BURST - WARM_UP) };
        let to_come = self.dice.around(self.mean_gap);
        (self.gap, self.last_burst, self.wants_cpu) = (to_come + self.burst.0 - 1, now, true);
        self.samples.clear();
        to_come - 1
    }
}
