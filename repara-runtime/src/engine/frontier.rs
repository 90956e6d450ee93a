//! How far a loop has come in the program's order.

use super::run::Run;
use super::shape::MOST_LEVELS;
use std::any::Any;
use std::sync::Arc;

/// For each level, the last item whose effects may be made: all before it have ended, and none of those left the loop.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frontier(pub [u64; MOST_LEVELS]);

impl Frontier {
    pub(super) fn of(levels: impl Iterator<Item = u64>) -> Self {
        let mut frontier = Self::default();
        frontier.0.iter_mut().zip(levels).for_each(|(own, number)| *own = number);
        frontier
    }
}

/// Effects that must be made as soon as the frontier reaches them, even if their own item is blocked.
pub(crate) trait Output: Any + Send + Sync {
    /// Returns whether more of them are now due. It never blocks. An older frontier may come after a newer one.
    fn advance(&self, frontier: Frontier) -> bool;

    /// Makes those that are due, if this thread can. It holds no lock of the run.
    fn flush(&self, run: &Arc<Run>);

    /// The caller, with no item in flight, makes all that are due. It panics if one has failed.
    fn finish(&self);

    /// Whether so many are waiting that the source should stop until they are made.
    fn is_full(&self) -> bool;
}
