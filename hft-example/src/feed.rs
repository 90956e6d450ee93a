//! Where ticks come from: blocks that are cheap to receive, and can be parsed side by side.

use crate::group::{Group, Grouping};
use crate::tick::{RawTick, Time};
use anyhow::{Result, ensure};
use repara::Options;
use std::collections::VecDeque;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

/// About as many as a block of a file has.
pub const BLOCK_TICKS: usize = 2048;
/// Of a file's text: what its layout is learnt from, and the least that is parsed at a time.
pub const BLOCK_BYTES: usize = 1 << 16;

pub static FILE_BLOCK: LazyLock<usize> = LazyLock::new(|| block_bytes(available_parallelism().map_or(1, usize::from)));

/// Every group of a block costs a turn of the scheduler, which all the cores share. So blocks grow with the cores.
pub fn block_bytes(cores: usize) -> usize {
    BLOCK_BYTES * (cores / 4).clamp(1, 8)
}

pub trait Feed: Send {
    type Block: Block;

    /// The next block, with when it came. `None` is the end.
    fn receive(&mut self) -> Result<Option<(Self::Block, Moment)>>;

    /// These release a `receive` that is blocked when a later stage fails.
    fn options(&self) -> Options {
        Options::new()
    }
}

pub trait Block: Send {
    fn parse(self) -> Batch;
}

pub struct Batch {
    pub ticks: Vec<RawTick>,
    /// Ticks that have been taken out and sorted.
    pub groups: Vec<(Group, Vec<RawTick>)>,
    pub remarks: Remarks,
}

impl Batch {
    pub fn new(ticks: Vec<RawTick>, remarks: Remarks) -> Self {
        Self { ticks, groups: Vec::new(), remarks }
    }

    /// Sorts the ticks, unless they must first be completed in order, or `is_merged` with a second file.
    pub fn into_groups(self, grouping: Grouping, is_merged: bool) -> Self {
        if is_merged || self.remarks.dependence.is_some() {
            return self;
        }
        Self { groups: grouping.sort(&self.ticks), ticks: Vec::new(), ..self }
    }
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
#[derive(Clone, Copy, Default, PartialEq, derive_more::AddAssign)]
pub struct LeftOut {
    /// Cancelled trades, and the records of cancellations and corrections.
    pub cancelled: u64,
    pub auction_repeats: u64,
    pub last_sales: u64,
    pub other_types: u64,
}

impl LeftOut {
    /// How many there are of each kind that has any.
    pub fn causes(self) -> impl Iterator<Item = String> {
        let causes = [
            (self.cancelled, "cancelled trades and records of corrections"),
            (self.auction_repeats, "repeats of an auction's price"),
            (self.last_sales, "repeats of the last sale"),
            (self.other_types, "rows of other types"),
        ];
        causes.into_iter().filter(|&(count, _)| count > 0).map(|(count, what)| format!("{count} {what}"))
    }

    /// For a file that has given no trade. `option` names its columns.
    pub fn refuse_all(self, name: &str, option: &str) -> Result<()> {
        let roles = [
            (self.cancelled, "correction=_,cancelled=_"),
            (self.auction_repeats, "condition=_"),
            (self.other_types, "type=_"),
        ];
        let roles = Vec::from_iter(roles.into_iter().filter(|&(count, _)| count > 0).map(|(_, role)| role)).join(",");
        let causes = Vec::from_iter(self.causes()).join(", ");
        ensure!(
            roles.is_empty(),
            "every trade of {name} is left out: {causes}. If each of those rows is a trade that counts, add {roles} to {option}; \
             to do without trades, leave their file out, or give --columns price=_"
        );
        Ok(())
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

/// Ticks that need no parsing.
pub struct Ready<I>(pub I);

impl<I: Iterator<Item = RawTick> + Send> Feed for Ready<I> {
    type Block = Vec<RawTick>;

    fn receive(&mut self) -> Result<Option<(Vec<RawTick>, Moment)>> {
        let mut ticks = Vec::with_capacity(BLOCK_TICKS);
        ticks.extend(self.0.by_ref().take(BLOCK_TICKS));
        Ok((!ticks.is_empty()).then(|| (ticks, Moment::now())))
    }
}

impl Block for Vec<RawTick> {
    fn parse(self) -> Batch {
        Batch::new(self, Remarks::default())
    }
}
