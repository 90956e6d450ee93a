//! `REPARA_SHUFFLE`: seeded batch sizes and delays, so that a short test meets the schedules that a long run would.

use crate::sys::sync;
use std::time::Duration;

/// A seeded source of numbers that look random.
pub(crate) struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % end
    }

    /// From 1 to twice `mean`, less 1.
    pub fn around(&mut self, mean: u64) -> u64 {
        1 + self.below(2 * mean - 1)
    }
}

/// After this many batches of a call, only one in `THINNED` is small or delayed, so that a long loop still ends soon.
const THOROUGH: u64 = 20_000;
const THINNED: u64 = 16;

pub(super) struct Shuffle {
    dice: Dice,
    batches: u64,
}

impl Shuffle {
    pub fn new(seed: u64) -> Self {
        Self { dice: Dice::new(seed), batches: 0 }
    }

    fn is_spared(&mut self) -> bool {
        self.batches > THOROUGH && self.dice.below(THINNED) > 0
    }

    /// From 1 to 64, and more often small.
    pub fn batch_size(&mut self) -> usize {
        self.batches += 1;
        if self.is_spared() {
            return 64;
        }
        let most = 1 << self.dice.below(7);
        1 + self.dice.below(most) as usize
    }

    /// Mostly none. A few are long enough for the other threads to fill the window.
    pub fn delay(&mut self) -> Duration {
        match self.dice.below(64) {
            _ if self.is_spared() => Duration::ZERO,
            0 => Duration::from_micros(self.dice.below(400)),
            1..8 => Duration::from_micros(self.dice.below(20)),
            _ => Duration::ZERO,
        }
    }
}

/// It doesn't sleep, so it never looks like a stage that blocks.
pub(super) fn pause(delay: Duration) {
    if !delay.is_zero() {
        sync::spin_until(delay, || false);
    }
}
