//! Whether the plain loop would have reached the item that a thread is running.

use super::frontier::Position;
use super::job::Claim;
use super::run::Run;
use super::runner::Runner;
use super::shape::{Kind, Place};
use super::staffing::Role;
use crate::sys::hook::{self, Fate, Running, Ticket};
use crate::sys::stdout::STALL;
use crate::sys::sync;
use std::sync::atomic::Ordering::SeqCst;

/// A job, as its own thread sees it.
pub(super) struct InJob<'a> {
    pub runner: &'a Runner<'a>,
    pub node: usize,
    pub claim: &'a Claim,
}

impl Running for InJob<'_> {
    fn ticket(&self) -> Ticket {
        let (run, node, number) = (self.runner.run.clone(), self.node, self.claim.current_number());
        let own = &run.shape.nodes[node];
        // In the last stage, the earlier items of a row have ended.
        let is_last = own.next.is_none() && !own.shape.has_lanes();
        let first = if is_last { self.claim.shares[0].number(0) } else { number };
        std::sync::Arc::new(move || hook::within(run.outer.as_ref(), run.fate_of(node, first, number)))
    }

    fn is_in_the_way(&self) -> bool {
        let Runner { run, role, .. } = self.runner;
        let has_stage_of_caller = run.shape.nodes[self.node + 1..].iter().any(|node| node.shape.place == Place::Caller);
        // A task's poll waits for every item that is running, and only it can run those that await.
        run.shape.settings.is_in_task || *role == Role::Caller && has_stage_of_caller
    }

    fn make_way(&self) -> bool {
        let run = self.runner.run;
        if run.shape.settings.is_in_task {
            return false;
        }
        run.dispatch(self.runner.run_own_stages(run.state.lock()));
        run.outer.is_none()
    }
}

impl Run {
    /// The items from `first` up to `number` have ended.
    fn fate_of(&self, node: usize, first: u64, number: u64) -> Fate {
        // The panic may be the scheduler's own, on a thread that holds the lock.
        let deadline = sync::now() + STALL.as_nanos() as u64;
        let state = loop {
            match self.state.try_lock() {
                Some(state) => break state,
                None if sync::now() > deadline || self.is_broken() => return Fate::Reached,
                None => std::thread::yield_now(),
            }
        };
        let (board, own) = (&state.board, &self.shape.nodes[node]);
        let has_inner_items = || own.has_inner_loop && board.oldest_outer(own.level + 1) <= number;
        match state.left_at {
            // An item at its join only drops its variables, as it does on the way out too.
            _ if own.kind == Kind::Join || own.kind == Kind::Emitter => Fate::Reached,
            Some(exit) if exit < Position::new(own.level, number) => Fate::Unreached,
            _ if self.holds_values.load(SeqCst) => Fate::Open,
            _ if state.is_closed || board.oldest(own.level) >= first && !has_inner_items() => Fate::Reached,
            _ => Fate::Open,
        }
    }
}
