//! Lets the tuner choose between threads and the caller alone, for a map whose writes may cost more than threads gain.

#![allow(unsafe_code, reason = "it has a trait's unsafe methods, which do nothing")]

use crate::iteration::Site;
use crate::iteration::part::{FarmPart, Part};
use crate::scheduler::{Dice, Mode, Sample};
use crate::{pool, setup::Setup, sys::sync, sys::unwind::Cleanup};

/// It only counts a map's writes, since `Turns` makes them.
pub(super) struct WriteCount<'a>(pub &'a [Part<'a>]);

impl FarmPart for WriteCount<'_> {
    unsafe fn split(&self, _: usize, _: usize) {}

    unsafe fn merge(&self, _: &mut Cleanup) {}

    fn repeated_writes(&self) -> u64 {
        self.0.iter().map(|target| target.part.repeated_writes()).sum()
    }
}

pub(super) struct Race<'a> {
    site: &'a Site,
    writes: WriteCount<'a>,
    workers: usize,
    is_nested: bool,
    /// A shuffled loop changes its way at random.
    dice: Option<Dice>,
    /// At the last look: the time, the items that were left, and the writes that had been held back.
    last: (u64, usize, u64),
}

impl<'a> Race<'a> {
    pub fn new(site: &'a Site, setup: &Setup, writes: WriteCount<'a>, items: usize) -> Self {
        let (workers, dice) = (setup.workers(1), setup.shuffle().map(Dice::new));
        Self { site, writes, workers, dice, is_nested: pool::is_nested(), last: (sync::now(), items, 0) }
    }

    /// Records how the map `ran` since the last look, and returns how it is to go on.
    pub fn look(&mut self, ran: Mode, left: usize) -> Mode {
        if let Some(dice) = &mut self.dice {
            return if dice.below(4) == 0 { Mode::Alone } else { Mode::Shared };
        }
        let (now, writes) = (sync::now(), self.writes.repeated_writes());
        let (since, left_before, writes_before) = std::mem::replace(&mut self.last, (now, left, writes));
        let (items, time) = ((left_before - left) as u64, now - since);
        let work = Some(if ran == Mode::Shared { time * self.workers as u64 } else { time });
        let sample = Sample { items, time, work, calls: (left == 0).into(), writes: writes - writes_before };
        self.site.record(ran, sample, self.workers, self.is_nested).unwrap_or(ran)
    }
}
