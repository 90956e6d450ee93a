//! The dataflow's timestamp: a batch's number, among those of one worker.

use serde::{Deserialize, Serialize};
use timely::order::PartialOrder;
use timely::progress::timestamp::{PathSummary, Refines, Timestamp};

/// Those of two workers can't be compared, so a slow worker holds back only its own part of the frontier.
/// Batches count from 1, and the default comes before them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub worker: usize,
    pub batch: u64,
}

impl PartialOrder for Turn {
    fn less_equal(&self, other: &Self) -> bool {
        self.batch == 0 || self.worker == other.worker && self.batch <= other.batch
    }
}

impl Timestamp for Turn {
    type Summary = ();

    fn minimum() -> Self {
        Self::default()
    }
}

/// No path changes a turn.
impl PathSummary<Turn> for () {
    fn results_in(&self, turn: &Turn) -> Option<Turn> {
        Some(*turn)
    }

    fn followed_by(&self, (): &()) -> Option<()> {
        Some(())
    }
}

impl Refines<()> for Turn {
    fn to_inner((): ()) -> Self {
        Self::default()
    }

    fn to_outer(self) {}

    fn summarize((): ()) {}
}
