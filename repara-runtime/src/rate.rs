//! Thins a stream out, for when the stages after can't take every item. These are plain sequential values, and read no
//! clock of their own.

use std::time::Duration;

/// Admits the first item, and then every `n`-th.
///
/// ```
/// # use repara_runtime as repara;
/// let mut decimator = repara::rate::Decimator::one_in(3);
/// assert!((0..7).filter(|_| decimator.admit()).eq([0, 3, 6]));
/// ```
#[derive(Clone, Debug)]
pub struct Decimator {
    every: u64,
    to_skip: u64,
}

impl Decimator {
    /// Admits one item in `n`.
    ///
    /// # Panics
    /// If `n` is 0.
    #[must_use]
    #[track_caller]
    pub fn one_in(n: u64) -> Self {
        assert!(n > 0, "a decimator admits one item in at least 1");
        Self { every: n, to_skip: 0 }
    }

    /// Whether the next item goes on.
    #[must_use]
    pub fn admit(&mut self) -> bool {
        let is_admitted = self.to_skip == 0;
        self.to_skip = if is_admitted { self.every } else { self.to_skip } - 1;
        is_admitted
    }
}

/// Admits items that are at least an interval apart, after any burst that is allowed.
///
/// ```
/// # use repara_runtime as repara;
/// use std::time::Duration;
///
/// let admitted = |mut limiter: repara::rate::RateLimiter| -> Vec<u64> {
///     [0, 1, 2, 10, 15, 21, 50, 51, 52].into_iter().filter(|&time| limiter.admit(Duration::from_millis(time))).collect()
/// };
/// let limiter = repara::rate::RateLimiter::one_per(Duration::from_millis(10));
/// assert_eq!(admitted(limiter.clone()), [0, 10, 21, 50]);
/// assert_eq!(admitted(limiter.burst(2)), [0, 1, 10, 21, 50, 51]);
/// ```
#[derive(Clone, Debug)]
pub struct RateLimiter {
    interval: Duration,
    /// How far ahead of the steady rate it may get.
    credit: Duration,
    /// When the next item would be due at the steady rate.
    due: Duration,
}

impl RateLimiter {
    /// Admits one item in each `interval`.
    #[must_use]
    pub fn one_per(interval: Duration) -> Self {
        Self { interval, credit: Duration::ZERO, due: Duration::ZERO }
    }

    /// Lets up to `items` through at once after a lull, as a token bucket of that size does. The default is 1.
    #[must_use]
    pub fn burst(self, items: u32) -> Self {
        Self { credit: self.interval.saturating_mul(items.saturating_sub(1)), ..self }
    }

    /// Whether an item at `time` goes on. With the item's own time, the result is the same in every run; for the wall
    /// clock, give `start.elapsed()`.
    #[must_use]
    pub fn admit(&mut self, time: Duration) -> bool {
        let is_admitted = time.saturating_add(self.credit) >= self.due;
        if is_admitted {
            self.due = self.due.max(time).saturating_add(self.interval);
        }
        is_admitted
    }
}
