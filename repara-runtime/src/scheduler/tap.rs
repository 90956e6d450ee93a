//! Counts a profiled loop's items while they run inline. It must cost next to nothing, or the tuner would choose otherwise
//! than it does without a profile.

use super::frontier::MOST_LEVELS;
use super::observer::Observer;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Only one thread at a time writes to it. It has a place for every byte, so no index is checked.
pub(crate) struct Tap {
    /// For each level, the stage that its items begin in.
    sources: [u8; MOST_LEVELS],
    innermost: usize,
    /// This many more items are shown to the observer.
    to_show: AtomicU64,
    taken: [AtomicU64; 256],
    handed_on: [AtomicU64; 256],
}

/// What an iteration that runs inline tells of its cuts and its end. It is part of the step, where the compiler mostly knows
/// the stage. An address that had to be loaded would hold up every later load.
#[derive(Clone, Copy)]
pub(crate) struct Tapped<'a> {
    level: &'a TappedLevel<'a>,
    stage: u8,
}

pub(crate) struct TappedLevel<'a> {
    tap: &'a Tap,
    observer: &'a dyn Observer,
    source: u8,
    is_outermost: bool,
    is_innermost: bool,
}

#[inline(always)]
fn add(count: &AtomicU64, more: u64) {
    count.store(count.load(Relaxed) + more, Relaxed);
}

impl Tap {
    /// `inner_sources` are the stages in which the inner loops begin.
    pub fn new(inner_sources: &[usize]) -> Self {
        let sources = std::array::from_fn(|level| {
            level.checked_sub(1).and_then(|at| inner_sources.get(at)).map_or(0, |&stage| stage as u8)
        });
        let [taken, handed_on] = [(); 2].map(|()| std::array::from_fn(|_| AtomicU64::new(0)));
        Self { sources, innermost: inner_sources.len(), to_show: AtomicU64::new(0), taken, handed_on }
    }

    pub fn show_more(&self, items: u64) {
        add(&self.to_show, items);
    }

    /// The items that a stage has taken, and handed on.
    pub fn counts(&self, stage: usize) -> [u64; 2] {
        [&self.taken, &self.handed_on].map(|counts| counts[stage].load(Relaxed))
    }
}

impl<'a> TappedLevel<'a> {
    pub fn begin(observer: &'a dyn Observer, tap: &'a Tap, level: usize) -> Self {
        if level == 0 && tap.to_show.load(Relaxed) > 0 {
            observer.note_inline_step(None, Some(0));
        }
        Self {
            tap,
            observer,
            source: tap.sources[level],
            is_outermost: level == 0,
            is_innermost: level == tap.innermost,
        }
    }

    pub fn for_items(&'a self) -> Tapped<'a> {
        Tapped { level: self, stage: self.source }
    }

    #[inline(never)]
    fn show_end(&self, from: u8, has_arrived: bool) {
        let left = self.tap.to_show.load(Relaxed).saturating_sub(1);
        self.tap.to_show.store(left, Relaxed);
        if has_arrived || self.is_outermost || left == 0 {
            self.observer.note_inline_end(has_arrived);
        }
        self.observer.note_inline_step(Some(from.into()), (left > 0).then_some(self.source.into()));
    }
}

impl Tapped<'_> {
    #[inline(always)]
    pub fn pass_cut(&mut self, to: u8) {
        let (tap, from) = (self.level.tap, std::mem::replace(&mut self.stage, to));
        add(&tap.handed_on[usize::from(from)], 1);
        add(&tap.taken[usize::from(to)], 1);
        if tap.to_show.load(Relaxed) > 0 {
            self.level.observer.note_inline_step(Some(from.into()), Some(to.into()));
        }
    }

    #[inline(always)]
    pub fn end_item(&mut self, is_done: bool) {
        let (level, from) = (self.level, std::mem::replace(&mut self.stage, self.level.source));
        let has_arrived = is_done && level.is_innermost;
        add(&level.tap.handed_on[usize::from(from)], has_arrived.into());
        add(&level.tap.taken[0], level.is_outermost.into());
        if level.tap.to_show.load(Relaxed) > 0 {
            level.show_end(from, has_arrived);
        }
    }
}
