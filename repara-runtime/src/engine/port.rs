//! How a cluster's proxy takes the items of its farm, and brings them back.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::program::ProgramRef;
use super::run::Run;
use super::runner::Runner;
use super::staffing::{Goal, Role};
use super::step::Step;
use crate::pool::Notifier;
use crate::route::{Item, Next};
use crate::sys::unwind::catch;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// An item that a proxy has. It must be given back.
pub(crate) struct Away(Item, ProgramRef);

impl Away {
    pub fn number(&self) -> u64 {
        self.0.number
    }

    pub fn lane(&self) -> usize {
        self.0.next.lane()
    }

    /// Whether it has been sent, and has no result yet.
    pub fn is_waiting(&self) -> bool {
        self.0.next.stage() == Next::AWAY
    }
}

pub(crate) struct Port<'a> {
    runner: Runner<'a>,
    node: usize,
    stage: usize,
    /// Which of the farm's proxies this is.
    proxy: usize,
    lanes: Range<usize>,
}

impl<'a> Port<'a> {
    pub fn new(run: &'a Arc<Run>, stage: usize, proxy: usize, lanes: Range<usize>) -> Self {
        let runner = Runner::new(run, Role::Proxy);
        Self { runner, node: run.shape.node_of(stage), stage, proxy, lanes }
    }

    pub fn notifier(&self) -> Arc<Notifier> {
        self.runner.notifier.clone()
    }

    fn level(&self) -> usize {
        self.runner.run.shape.nodes[self.node].level
    }

    /// The number from which items are no longer wanted.
    pub fn cutoff(&self) -> u64 {
        self.runner.run.cutoffs[self.level()].load(Relaxed)
    }

    /// Cuts off every item that has yet to pass the farm. What the last stage has seen is then a correct prefix.
    pub fn abandon(&self) {
        self.runner.run.leave(self.level(), 0, None, false);
    }

    /// About `most` items, or `None` once the loop has ended.
    pub fn take(&self, most: usize) -> Option<Vec<Away>> {
        let mut state = self.runner.run.state.lock();
        if state.is_closed {
            return None;
        }
        let items = state.scheduler.send_away(self.node, self.lanes.clone(), most);
        let program = state.scheduler.levels[self.level()].program;
        self.runner.run.dispatch(state);
        Some(items.into_iter().filter_map(|item| Some(Away(item, program?))).collect())
    }

    /// Polls an item that is to be sent, or that is waiting, unless it has been cut off.
    ///
    /// # Safety
    /// The iteration finds in `parcel` what it expects there.
    pub unsafe fn poll(&self, Away(item, program): &mut Away, parcel: *mut ()) {
        let (run, level, is_back) = (self.runner.run, self.level(), item.next.stage() == Next::AWAY);
        assert!(is_back || usize::from(item.next.stage()) == self.stage);
        let (lane, runner) = (item.next.lane(), Some(&self.runner));
        let mut step = Step {
            runner,
            lanes: &run.shape.lanes,
            until: 0,
            number: item.number,
            worker: self.proxy,
            lane,
            parcel,
            ..Step::inline(level)
        };
        let observer = run.observer.as_deref().filter(|_| is_back);
        observer.inspect(|observer| observer.take(self.stage, self.proxy, item.number));
        // SAFETY: the item is this thread's, and it waits at a cut.
        let polled = catch(|| unsafe {
            match item.number < self.cutoff() {
                true => program.poll(item, &mut step),
                false => program.cancel(item),
            }
        });
        item.next = if polled.is_ok() { step.next } else { Next::at(Next::SKIPPED) };
        if polled.is_err() || step.has_left {
            run.leave(level, item.number, polled.err(), false);
        }
        if let Some(observer) = observer {
            self.runner.polled(self.stage, &step).hand_on(observer);
            observer.finish(self.stage, self.proxy);
        }
    }

    /// Hands on items that are no longer waiting, and that the proxy has spent `busy` nanoseconds on.
    pub fn give_back(&self, items: Vec<Away>, busy: u64) {
        if !items.is_empty() {
            assert!(!items.iter().any(Away::is_waiting));
            let mut state = self.runner.run.state.lock();
            state.scheduler.bring_back(self.node, items.into_iter().map(|away| away.0).collect(), busy);
            self.runner.run.dispatch(state);
        }
    }

    /// Sleeps until there are items, if it `has_room`, or the cutoff isn't `cutoff`, or the loop has ended, or it is
    /// notified. `has_news` is asked once a notification can no longer be missed.
    pub fn wait(&self, has_room: bool, cutoff: u64, has_news: impl FnOnce() -> bool) {
        let lanes = if has_room { self.lanes.clone() } else { 0..0 };
        let (run, goal) = (self.runner.run, Goal::Jobs { node: self.node, lanes, cutoff });
        self.runner.notifier.reset();
        let state = run.state.lock();
        if !has_news() && !run.is_reached(&state, &goal, true) {
            run.dispatch(self.runner.wait(state, &goal, false).0);
        }
    }
}
