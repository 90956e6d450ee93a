//! How much costlier the stages are on threads than in the plain loop, where they share no allocator, lock or cache line.
//!
//! The tuner now and then runs a loop inline. The start of each such stretch is compared with the time on threads just
//! before it, since a stream's items may change as it goes on.

use std::time::Duration;

/// So much is compared on each side of a switch.
const WINDOW: Duration = Duration::from_millis(4);
/// Fewer items than this say too little of the others.
const FEWEST: u64 = 30;
const KEPT: usize = 64;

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

/// For each of the latest switches, an item's work on threads before it, over that inline after it.
#[derive(Clone, Default)]
pub(super) struct Comparison(Vec<f64>);

impl Comparison {
    pub fn plus(mut self, later: Self) -> Self {
        later.0.into_iter().for_each(|ratio| self.push(ratio));
        self
    }

    fn push(&mut self, ratio: f64) {
        self.0.drain(..(self.0.len() + 1).saturating_sub(KEPT));
        self.0.push(ratio);
    }

    /// The work on threads, over that inline. It is the lower median, since a loop's first items find cold caches and
    /// fresh pages, and those are on threads.
    pub fn inflation(&self) -> Option<f64> {
        let mut ratios = self.0.clone();
        ratios.sort_by(f64::total_cmp);
        ratios.get(ratios.len().checked_sub(1)? / 2).map(|ratio| ratio.max(1.0))
    }
}

#[derive(Default)]
pub(super) struct Baseline {
    /// Two points of the stretch on threads. The older is at least a window back, or its start.
    marks: [Progress; 2],
    rotations: u64,
    last: Progress,
    /// Seconds for an item on threads, before the last switch, and the progress inline since.
    before_switch: Option<(f64, Progress)>,
    was_inline: bool,
    /// Of the switches before the last.
    earlier: Comparison,
}

impl Baseline {
    pub fn comparison(&self) -> Comparison {
        let last = self.before_switch.filter(|(_, inline)| inline.items >= FEWEST && !inline.work.is_zero());
        let ratio = last.map(|(cost, inline)| cost * inline.items as f64 / inline.work.as_secs_f64());
        self.earlier.clone().plus(Comparison(Vec::from_iter(ratio)))
    }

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
            self.earlier = self.comparison();
            // The work lags behind the items that are in flight, so both ends must have some, or neither.
            let end = if self.rotations < 2 { now.since(own) } else { self.last };
            let shared = end.since(self.marks[0]);
            let cost = shared.work.as_secs_f64() / shared.items as f64;
            self.before_switch = (shared.items >= FEWEST).then_some((cost, Progress::default()));
        }
        if let Some((_, inline)) = self.before_switch.as_mut().filter(|(_, inline)| inline.work < WINDOW) {
            *inline = Progress { items: inline.items + own.items, work: inline.work + own.work };
        }
        self.last = now;
    }
}
