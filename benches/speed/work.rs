//! Synthetic work of a chosen cost.

use crate::race::{Lap, median, timed};
use std::hint::black_box;
use std::sync::OnceLock;

pub use crate::peers::CORES;

/// A chain of dependent multiplications. `tbb.cpp` has the same.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Work {
    pub steps: u64,
    /// Items cost 1, 10 or 100 times `steps`, at random.
    pub varies: bool,
}

impl Work {
    pub fn of_nanoseconds(nanoseconds: f64) -> Self {
        static STEP: OnceLock<f64> = OnceLock::new();
        let long = Self { steps: black_box(5_000_000), varies: false };
        let step =
            STEP.get_or_init(|| median((0..9).map(|item| timed(|| black_box(long.on(item))).1 * 1e9 / 5e6).collect()));
        Self { steps: (nanoseconds / step).round() as u64, varies: false }
    }

    #[inline]
    pub fn on(self, item: u64) -> u64 {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        let factor = if self.varies {
            [1, 1, 10, 100][(item.wrapping_mul(ODD).rotate_left(29).wrapping_mul(ODD) >> 62) as usize]
        } else {
            1
        };
        (0..self.steps * factor).fold(black_box(item), |state, _| (state ^ state >> 29).wrapping_mul(ODD))
    }

    pub fn sequential(self, items: u64) -> u64 {
        let mut sum = 0;
        for item in 0..items {
            let result = self.on(item);
            fold(&mut sum, result);
        }
        sum
    }

    /// A lap of about 30 ms, which must give the sequential result. `run` is given the number of items.
    pub fn lap<'a>(self, mut run: impl FnMut(u64) -> u64 + 'a) -> Lap<'a> {
        self.self_timed_lap(move |items| timed(|| run(items)))
    }

    pub fn self_timed_lap<'a>(self, mut run: impl FnMut(u64) -> (u64, f64) + 'a) -> Lap<'a> {
        let items = lap_length(|items| run(items).1);
        let expected = self.sequential(items);
        Box::new(move || {
            let (sum, seconds) = run(items);
            assert_eq!(sum, expected);
            seconds / items as f64
        })
    }
}

/// Each trial is run twice, since one hiccup would make the lap far too short.
pub fn lap_length(mut seconds_for: impl FnMut(u64) -> f64) -> u64 {
    let mut trials =
        (0..).map(|power| 256 << (2 * power)).map(|items| (items, seconds_for(items).min(seconds_for(items))));
    trials
        .find(|&(_, seconds)| seconds > 0.008)
        .map_or(0, |(items, seconds)| (items as f64 * 0.03 / seconds) as u64)
        .max(256)
}

/// Depends on the order of the results.
#[inline]
pub fn fold(sum: &mut u64, result: u64) {
    *sum = sum.wrapping_mul(31).wrapping_add(result);
}
