//! Whether the plain loop would have reached the item that a thread is running.

use super::run::{Position, Run};
use super::runner::Runner;
use super::shape::{Kind, Place};
use super::staffing::Role;
use crate::sys::hook::{self, Fate, Running, Ticket};

/// A batch, as its own thread sees it.
pub(super) struct InBatch<'a, N> {
    pub runner: &'a Runner<'a>,
    pub node: usize,
    /// Gives the number of the item that it is at.
    pub number: N,
}

impl<N: Fn() -> u64> Running for InBatch<'_, N> {
    fn ticket(&self) -> Ticket {
        let (run, node, number) = (self.runner.run.clone(), self.node, (self.number)());
        std::sync::Arc::new(move || hook::within(run.outer.as_ref(), run.fate_of(node, number)))
    }

    fn is_in_the_way(&self) -> bool {
        let Runner { run, role, .. } = self.runner;
        let has_stage_of_caller = run.shape.nodes[self.node + 1..].iter().any(|node| node.shape.place == Place::Caller);
        run.is_in_task() || *role == Role::Caller && has_stage_of_caller
    }

    fn make_way(&self) -> bool {
        let run = self.runner.run;
        if run.is_in_task() {
            return false;
        }
        run.dispatch(self.runner.run_own_stages(run.state.lock()));
        run.outer.is_none()
    }
}

impl Run {
    /// The task's poll waits for every item that is running, and only it can run those that await.
    fn is_in_task(&self) -> bool {
        self.state.lock().scheduler.deadline.is_some()
    }

    fn fate_of(&self, node: usize, number: u64) -> Fate {
        let (state, own) = (self.state.lock(), &self.shape.nodes[node]);
        // An item at its join only drops its variables, as it does on the way out too.
        let is_oldest = own.kind == Kind::Join || state.is_closed || !state.scheduler.has_item_before(node, number);
        match state.left_at {
            Some(exit) if exit < Position::new(own.level, number) && own.kind != Kind::Join => Fate::Unreached,
            _ if is_oldest => Fate::Reached,
            _ => Fate::Open,
        }
    }
}
