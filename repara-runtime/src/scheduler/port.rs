//! How a cluster's proxy takes the items of its farm, and brings them back.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::batch::Share;
use super::cursor::{Cursor, Progress};
use super::frontier::Position;
use super::program::{Multicast, ProgramRef, Step};
use super::run::Run;
use super::runner::Runner;
use super::shape::Kind;
use super::slot::Next;
use super::staffing::{Goal, Role};
use crate::pool::Notifier;
use crate::sys::unwind::{catch, discard};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// An item that a proxy has, or a multicast's copy of one. It must be given back.
pub(crate) struct Away {
    item: Share,
    copy: Option<Multicast>,
    program: ProgramRef,
    lane: usize,
    next: Next,
}

impl Away {
    pub fn number(&self) -> u64 {
        self.item.number(0)
    }

    pub fn lane(&self) -> usize {
        self.lane
    }

    /// Whether it has been sent, and has no result yet.
    pub fn is_waiting(&self) -> bool {
        self.next.stage() == Next::AWAY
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
        let node = run.shape.nodes.iter().position(|node| node.kind == Kind::Stage && node.main_stage() == stage);
        Self { runner: Runner::new(run, Role::Proxy), node: node.expect("a farm has a node"), stage, proxy, lanes }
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
        self.runner.run.leave(Position::new(self.level(), 0), None, false);
    }

    /// Up to `most` items, or `None` once the loop has ended.
    pub fn take(&self, most: usize) -> Option<Vec<Away>> {
        let (run, mut items) = (self.runner.run, Vec::new());
        let mut state = run.state.lock();
        if state.is_closed || run.is_broken() {
            return None;
        }
        let board = &mut state.board;
        while let Some(lane) = board.lane_to_send(self.node, &self.lanes).filter(|_| items.len() < most) {
            let (program, queue) = (board.levels[self.level()].program?, &mut board.queues[self.node]);
            for share in queue.emitter.as_mut()?.take(lane, most - items.len(), None) {
                for nth in 0..share.len() {
                    *queue.away.entry(share.ticket(nth)).or_default() += 1;
                    let (item, copy, next) =
                        (share.part(nth..nth + 1), share.take_copy(nth), Next::at(self.stage as u8));
                    items.push(Away { item, copy, program, lane, next });
                }
            }
            queue.most_away = queue.most_away.max(queue.away.len());
        }
        run.dispatch(state);
        Some(items)
    }

    /// Polls an item that is to be sent, or that is waiting, unless it has been cut off.
    ///
    /// # Safety
    /// The iteration finds in `parcel` what it expects there.
    pub unsafe fn poll(&self, away: &mut Away, parcel: *mut ()) {
        let (run, level, number) = (self.runner.run, self.level(), away.number());
        assert!(away.is_waiting() || usize::from(away.next.stage()) == self.stage);
        let mut step = Step {
            carrier: Some(&self.runner),
            lanes: &run.shape.lanes,
            until: self.stage as u8 + 1,
            number,
            worker: self.proxy,
            lane: away.lane,
            parcel,
            ..Step::inline(level)
        };
        let observer = run.observer.as_deref().filter(|_| away.is_waiting());
        observer.inspect(|observer| observer.take(self.stage, self.proxy, number));
        // SAFETY: the place is in the buffer.
        let slot = unsafe { away.item.buffer.slots.at(away.item.place(0)) };
        // SAFETY: the item is this thread's, and it waits at a cut. A copy doesn't touch the slot.
        let polled = catch(|| unsafe {
            match (&mut away.copy, number < self.cutoff()) {
                (Some(copy), true) => copy(&mut step),
                (Some(_), false) => {}
                (None, true) => {
                    slot.set_next(Next::at(self.stage as u8));
                    away.program.resume(&mut Cursor::of_one(&Progress::private(), slot, number, 1), &mut step);
                }
                (None, false) => away.program.cancel(slot),
            }
        });
        away.next = if polled.is_ok() { step.next } else { Next::at(Next::SKIPPED) };
        match away.copy {
            // SAFETY: the item is this thread's.
            None => unsafe { slot.set_next(away.next) },
            Some(_) if !away.is_waiting() => discard(away.copy.take()),
            Some(_) => {}
        }
        if polled.is_err() || step.has_left {
            run.leave(Position::new(level, number), polled.err(), false);
        }
        if let Some(observer) = observer {
            let is_handed_on = away.next.is_handed_on(level + 1 == run.cutoffs.len());
            if is_handed_on {
                observer.hand_on(self.stage, self.proxy, number, step.hash, away.next.has_ended());
            }
            observer.finish(self.stage, self.proxy);
            observer.count(self.stage, 1, is_handed_on.into());
        }
    }

    /// Hands on items that are no longer waiting, and that the proxy has spent `busy` nanoseconds on.
    pub fn give_back(&self, items: Vec<Away>, busy: u64) {
        if items.is_empty() || self.runner.run.is_broken() {
            return;
        }
        assert!(!items.iter().any(Away::is_waiting));
        let (mut state, mut finished) = (self.runner.run.state.lock(), Vec::new());
        let queue = &mut state.board.queues[self.node];
        for Away { item, next, .. } in &items {
            let copies = queue.away.remove(&item.ticket(0)).expect("it was away") - 1;
            queue.away.extend((copies > 0).then_some((item.ticket(0), copies)));
            queue.finish_share(item, usize::from(!next.has_ended()), &mut finished);
        }
        // A host answers in any order, and the collector knows of none of these yet.
        finished.sort_by_key(|batch| batch.ticket);
        for batch in finished {
            state.board.hold(self.node, batch);
        }
        state.board.costs.note(self.node, busy as f64 / items.len() as f64);
        state.board.collect(self.node);
        self.runner.run.dispatch(state);
    }

    /// Sleeps until there are items, if it `has_room`, or the cutoff isn't `cutoff`, or the loop has ended, or it is
    /// notified. `has_news` is asked once a notification can no longer be missed.
    pub fn wait(&self, has_room: bool, cutoff: u64, has_news: impl FnOnce() -> bool) {
        let lanes = if has_room { self.lanes.clone() } else { 0..0 };
        let (run, goal) = (self.runner.run, Goal::Jobs { node: self.node, lanes, cutoff });
        self.runner.notifier.reset();
        let state = run.state.lock();
        if !has_news() && !run.is_broken() && !run.is_reached(&state, &goal) {
            run.dispatch(self.runner.wait(state, &goal, false).0);
        }
    }
}
