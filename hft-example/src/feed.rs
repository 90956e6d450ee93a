//! Where ticks come from: blocks that are cheap to receive, and can be parsed side by side.

use crate::tick::{RawTick, Time};
use anyhow::Result;
use repara::Options;
use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub trait Feed {
    type Block: Block;

    /// The next block, with when it came. `None` is the end.
    fn receive(&mut self) -> Result<Option<(Self::Block, Moment)>>;

    /// These release a `receive` that is blocked when a later stage fails.
    fn options(&self) -> Options {
        Options::new()
    }
}

pub trait Block: Send {
    type Ticks: Iterator<Item = RawTick> + Send;

    fn parse(self) -> Batch<Self::Ticks>;
}

pub struct Batch<I> {
    pub ticks: I,
    pub remarks: Remarks,
}

/// What there is to know of a batch beside its ticks.
#[derive(Default)]
pub struct Remarks {
    /// What ends the run after the ticks.
    pub error: Option<anyhow::Error>,
    pub skipped: Skipped,
    pub left_out: LeftOut,
    /// `None` if each tick is complete as it is.
    pub dependence: Option<Box<Dependence>>,
    pub is_last: bool,
}

/// How a block's ticks depend on the rows before them.
#[derive(Default)]
pub struct Dependence {
    /// An empty side has not changed.
    pub repeats_sides: bool,
    /// A trade's size is the volume so far.
    pub has_total_volume: bool,
    /// For each tick in an hour that the clocks showed twice, its place in the block, and how much later it may be.
    pub repeats: VecDeque<(usize, Time)>,
    /// The ticks that `next_repeat` has been asked about.
    pub passed: usize,
}

impl Dependence {
    /// How much later the next tick may be.
    pub fn next_repeat(&mut self) -> Option<Time> {
        self.passed += 1;
        self.repeats.pop_front_if(|(place, _)| *place < self.passed).map(|(_, later)| later)
    }
}

/// Good rows that have a price, but no trade that counts.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LeftOut {
    /// Cancelled trades, and the records of cancellations and corrections.
    pub cancelled: u64,
    pub auction_repeats: u64,
    pub last_sales: u64,
    pub other_types: u64,
}

impl LeftOut {
    pub fn add(&mut self, later: Self) {
        self.cancelled += later.cancelled;
        self.auction_repeats += later.auction_repeats;
        self.last_sales += later.last_sales;
        self.other_types += later.other_types;
    }
}

/// Bad rows, under `--skip-bad-rows`.
#[derive(Default)]
pub struct Skipped {
    pub rows: u64,
    pub first: Option<String>,
}

impl Skipped {
    pub fn add(&mut self, later: Self) {
        self.rows += later.rows;
        self.first = self.first.take().or(later.first);
    }
}

/// Half the size of an `Instant`, since it travels with every quote.
#[derive(Clone, Copy)]
pub struct Moment(u64);

impl Moment {
    pub fn now() -> Self {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self(START.elapsed().as_nanos() as u64)
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_nanos(Self::now().0.saturating_sub(self.0))
    }
}

/// Ticks that need no parsing. They are one block, however many there are.
pub struct Ready<I>(Option<I>);

impl<I> Ready<I> {
    pub fn new(ticks: I) -> Self {
        Self(Some(ticks))
    }
}

pub struct Parsed<I>(I);

impl<I: Iterator<Item = RawTick> + Send> Feed for Ready<I> {
    type Block = Parsed<I>;

    fn receive(&mut self) -> Result<Option<(Parsed<I>, Moment)>> {
        Ok(self.0.take().map(|ticks| (Parsed(ticks), Moment::now())))
    }
}

impl<I: Iterator<Item = RawTick> + Send> Block for Parsed<I> {
    type Ticks = I;

    fn parse(self) -> Batch<I> {
        Batch { ticks: self.0, remarks: Remarks::default() }
    }
}
