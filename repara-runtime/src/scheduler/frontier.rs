//! Places in the program's order, and how far a loop has come in it.

use std::any::Any;
use std::cmp::Reverse;

/// The macro refuses a deeper nest of `flatten`.
pub(crate) const MOST_LEVELS: usize = 8;

/// Where an iteration left the loop. The least is the earliest in the program's order: inner items are numbered in order,
/// so one of them comes before all the outer items that have yet to reach their inner loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(Reverse<usize>, u64);

impl Position {
    #[inline]
    pub fn new(level: usize, number: u64) -> Self {
        Self(Reverse(level), number)
    }

    pub fn level(self) -> usize {
        self.0.0
    }

    pub fn number(self) -> u64 {
        self.1
    }
}

/// For each level, the last item whose effects may be made: all before it have ended, and none of those left the loop.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frontier(pub [u64; MOST_LEVELS]);

/// Effects that must be made as soon as the frontier reaches them, even if their own item is blocked.
pub(crate) trait Output: Any + Send + Sync {
    /// Returns whether more of them are now due. It never blocks. An older frontier may come after a newer one.
    fn advance(&self, frontier: Frontier) -> bool;

    /// Makes those that are due, if this thread can, and returns the item of one that has failed. It holds no lock of the run.
    fn flush(&self) -> Option<Position>;

    /// The caller, with no item in flight, makes all that are due. It panics if one has failed.
    fn finish(&self);

    /// Whether the source should stop until those that are waiting have been made.
    fn is_full(&self) -> bool;
}
