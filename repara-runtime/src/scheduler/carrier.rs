//! What an item may ask of the thread that is polling it.

#![allow(unsafe_code, reason = "it calls sources whose type it doesn't know")]

use super::board::Lease;
use super::frontier::{Frontier, Output};
use super::observer::Activity;
use super::program::{Carrier, Consumer, Fed, Maker, Multicast, SourceRef, Step};
use super::runner::Runner;
use super::slot::Next;
use super::staffing::Goal;
use crate::pool::heartbeat;
use crate::sys::sync;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

impl Carrier for Runner<'_> {
    fn is_left(&self, level: usize) -> bool {
        self.run.is_left(level)
    }

    fn frontier(&self) -> Frontier {
        self.run.frontier()
    }

    fn output(&self) -> Option<&dyn Output> {
        self.run.output.get().map(|output| &**output)
    }

    unsafe fn feed(&self, outer: &Maker, source: SourceRef, tick: u64) -> Fed {
        let (filling, alarm) = (&self.filling[outer.level + 1], self.run.alarm());
        let mut fed = Fed { loops_ended: 1, has_made_items: false, has_left: false };
        let mut next = filling.take().or_else(|| self.open(None, outer, source));
        while let Some(mut open) = next {
            let before = open.job.position;
            // SAFETY: the source makes the level's iterations, and only this thread has it.
            let may_go_on = unsafe { self.fill(&mut open.job, &*source, Some(outer)) };
            self.made.set(self.made.get() + open.job.position - before);
            fed.has_made_items |= open.job.position > before;
            let loops_ended = std::mem::take(&mut open.job.loops_ended);
            if may_go_on {
                filling.set(Some(open));
            } else if loops_ended == 0 && heartbeat::tick() == tick {
                next = self.open(Some(*open), outer, source);
                continue;
            } else {
                self.hand_on(*open);
            }
            fed.loops_ended = loops_ended;
            break;
        }
        alarm.cancel();
        Fed { has_left: self.run.is_left(outer.level + 1), ..fed }
    }

    fn drain(&self, level: usize) {
        let _away = self.run.span(Activity::Away);
        self.run.guarded(|| self.flush(level));
        self.serve_until(&Goal::Drained(level));
        if self.run.is_broken() {
            self.outwait_the_others(level);
        }
    }

    fn next_number(&self, level: usize) -> u64 {
        let open = self.filling[level].take();
        let number = open.as_ref().map(|open| open.job.claim.current_number());
        self.filling[level].set(open);
        number.unwrap_or_else(|| self.run.state.lock().board.levels[level].next_number)
    }

    fn multicast(&self, step: &Step, next: Next, copy: Multicast) {
        self.run.copies.lock().entry((next.stage(), step.number)).or_default().push((next.lane(), copy));
    }

    fn is_alone(&self, runs_own_stages: bool) -> bool {
        let mut is_alone = true;
        self.run.guarded(|| {
            let state = self.hand_on_earlier();
            let state = if runs_own_stages { self.run_own_stages(state) } else { state };
            is_alone = self.run.is_reached(&state, &Goal::Earlier);
            self.run.dispatch(state);
        });
        is_alone
    }

    fn wait_until_oldest(&self, level: usize, number: u64) -> bool {
        let (run, start, _away) = (self.run, sync::now(), self.run.span(Activity::Away));
        run.guarded(|| {
            self.flush(level + 1);
            let mut state = run.state.lock();
            let is_own = |lease: &Lease| {
                Arc::ptr_eq(&lease.thread, &self.notifier) && run.shape.nodes[lease.node].level == level
            };
            let innermost = state.board.leases.iter().filter(|(_, it)| is_own(it)).max_by_key(|(_, it)| it.node);
            let (id, &Lease { node, is_interrupted, .. }) = innermost.expect("the item is in a job");
            (state.board.costs.items_take_turns, state.staff.is_solo) = (true, false);
            if !is_interrupted {
                state.board.interrupt(id, Some(usize::MAX));
            }
            state.board.release_for_turns(node);
            run.dispatch(self.serve(state, &Goal::Oldest { node, number }));
        });
        self.paused.set(self.paused.get() + sync::now() - start);
        !run.is_broken() && run.cutoffs[level].load(Relaxed) >= number
    }

    unsafe fn hold_values(&self, number: u64, consumer: NonNull<dyn Consumer>) {
        self.run.holds_values.store(true, SeqCst);
        self.held.set(Some((number, consumer)));
    }

    fn finish_earlier(&self) {
        let (start, _away) = (sync::now(), self.run.span(Activity::Away));
        self.run.guarded(|| self.run.dispatch(self.serve(self.hand_on_earlier(), &Goal::Earlier)));
        self.paused.set(self.paused.get() + sync::now() - start);
    }
}
