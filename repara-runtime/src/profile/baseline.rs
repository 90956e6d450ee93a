//! How much dearer the stages are on threads than in the plain loop, where they share no allocator, lock or cache line.
//!
//! The tuner now and then runs a loop inline. The start of each such stretch is compared with the time on threads just
//! before it, since a stream's items may change as it goes on.

use std::time::Duration;

/// So much is compared on each side of a switch.
const WINDOW: Duration = Duration::from_millis(4);
/// Fewer items than this say too little of the others.
const FEWEST: u64 = 30;

/// A loop's items and its stages' work, so far or in some stretch.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub items: u64,
    pub work: Duration,
}

impl Progress {
    fn since(self, earlier: Self) -> Self {
        Self { items: self.items - earlier.items, work: self.work - earlier.work }
    }
}

/// The same items' work, inline and on threads.
#[derive(Clone, Copy, Default)]
pub(super) struct Comparison {
    items: u64,
    inline: f64,
    shared: f64,
}

impl Comparison {
    pub fn plus(self, other: Self) -> Self {
        Self { items: self.items + other.items, inline: self.inline + other.inline, shared: self.shared + other.shared }
    }

    /// The work on threads, over that inline.
    pub fn inflation(&self) -> Option<f64> {
        (self.items >= FEWEST && self.inline > 0.0).then(|| (self.shared / self.inline).max(1.0))
    }
}

#[derive(Default)]
pub(super) struct Baseline {
    /// Two points of the stretch on threads. The older is at least a window back, or its start.
    marks: [Progress; 2],
    rotations: u64,
    last: Progress,
    /// Seconds for an item on threads, while the window after a switch is open, and the work inline since the switch.
    before_switch: Option<(f64, Duration)>,
    was_inline: bool,
    pub comparison: Comparison,
}

impl Baseline {
    /// The source has ended a batch.
    pub fn note_shared(&mut self, now: Progress) {
        if std::mem::take(&mut self.was_inline) {
            (self.marks, self.rotations) = ([self.last; 2], 0);
        }
        if now.since(self.marks[1]).work > 4 * WINDOW {
            (self.marks, self.rotations) = ([self.marks[1], now], self.rotations + 1);
        }
        self.last = now;
    }

    /// A stretch has run inline, which has made up the `own` part of the progress.
    pub fn note_inline(&mut self, now: Progress, own: Progress) {
        if !std::mem::replace(&mut self.was_inline, true) {
            // The work lags behind the items that are in flight, so both ends must have some, or neither.
            let end = if self.rotations < 2 { now.since(own) } else { self.last };
            let shared = end.since(self.marks[0]);
            let cost = shared.work.as_secs_f64() / shared.items as f64;
            self.before_switch = (shared.items >= FEWEST).then_some((cost, Duration::ZERO));
        }
        if let Some((cost, so_far)) = self.before_switch.filter(|&(_, so_far)| so_far < WINDOW) {
            let more = Comparison { items: own.items, inline: own.work.as_secs_f64(), shared: cost * own.items as f64 };
            (self.comparison, self.before_switch) = (self.comparison.plus(more), Some((cost, so_far + own.work)));
        }
        self.last = now;
    }
}
