//! A source makes the items of one level. It is the user's loop header, so it is never handed to another thread: it calls
//! the engine for each item, and helps with the later stages when their queue is full.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::fate::InBatch;
use super::observer::{Activity, Observer};
use super::program::ProgramRef;
use super::run::{Run, State};
use super::runner::{Runner, Timed};
use super::scheduler::Task;
use super::staffing::{Goal, Waiter};
use super::step::Step;
use super::sweep::{Fill, Stop, fill_one};
use crate::pool::heartbeat;
use crate::sys::hook;
use crate::sys::sync::{self, Guard};
use crate::sys::unwind::catch;
use std::sync::Arc;
use std::time::Duration;

/// Why a source has stopped making items.
pub(crate) struct Fed {
    /// How many loops have ended, counting outwards from its own. With 0, it has only paused for a tick.
    pub loops_ended: u8,
    /// The number after that of the last item that it left in flight.
    pub inner_end: Option<u64>,
}

impl<'a> Runner<'a> {
    /// Makes items until the loop ends, or until a batch is full after `tick` has passed.
    ///
    /// # Safety
    /// `fill` puts iterations of `program` in the slots. The level always has the same program, and only one thread at a
    /// time makes its items.
    pub unsafe fn feed(&self, level: usize, program: ProgramRef, tick: u64, fill: &mut Fill) -> Fed {
        let mut fed = Fed { loops_ended: 0, inner_end: None };
        let filling = &self.filling[level];
        loop {
            let Some(mut open) = filling.take().or_else(|| self.open(level, program)) else {
                return Fed { loops_ended: 1, ..fed };
            };
            let Timed { task, .. } = &mut *open;
            let made_before = task.cursor.position();
            // An inner loop's time is its outer item's, which has a span already.
            let span = (level == 0).then(|| self.run.span(Activity::Batch { stage: 0, worker: 0 }));
            // SAFETY: the task is finished only after the last use of this.
            let (watch, first_number) = (unsafe { task.cursor.watch() }, task.quota.first_number);
            let running = InBatch { runner: self, node: task.node, number: || first_number + watch().0 as u64 };
            // SAFETY: the caller answers for `fill`.
            let filled = catch(|| hook::while_running(&running, || unsafe { self.fill(task, fill) }));
            drop(span);
            let next_number = task.quota.first_number + task.cursor.position() as u64;
            fed.inner_end = (task.cursor.position() > made_before).then_some(next_number).or(fed.inner_end);
            fed.loops_ended = filled.unwrap_or_else(|payload| {
                self.run.leave(level, next_number, Some(payload), self.run.shape.nodes[task.node].stages.start == 0);
                1
            });
            if fed.loops_ended > 0 {
                filling.set(Some(open));
                return fed;
            }
            self.run.dispatch(self.finish(*open).0);
            if heartbeat::tick() != tick {
                return fed;
            }
        }
    }

    /// Waits for room. Returns `None` if the loop has been left.
    fn open(&self, level: usize, program: ProgramRef) -> Option<Box<Timed>> {
        let (run, goal, mut state) = (self.run, Goal::Room(level), self.run.state.lock());
        if let Some(pause) = state.scheduler.loads.pause_of_source().filter(|_| level == 0) {
            state = self.pause(state, sync::now() + pause);
        }
        if !run.is_reached(&state, &goal, true) || run.roster(&state).stage_for_source(&self.role, level).is_some() {
            let (start, _away) = (sync::now(), (level > 0).then(|| run.span(Activity::Away)));
            while let Some(node) = run.roster(&state).stage_for_source(&self.role, level) {
                state = self.run_batch(state, (node, None), sync::now()).0;
            }
            if !run.is_reached(&state, &goal, true) {
                state = self.serve(state, &goal);
            }
            self.paused.set(self.paused.get() + sync::now() - start);
        }
        let task = (!run.is_left(level)).then(|| state.scheduler.open(level, program, &self.notifier, sync::now()));
        run.dispatch(state);
        task.map(|task| Box::new(self.time(task)))
    }

    /// Waits until no item is in flight, or until the `deadline`.
    fn pause(&self, mut state: Guard<'a, State>, deadline: u64) -> Guard<'a, State> {
        while !self.run.is_reached(&state, &Goal::Quiet, true) && sync::now() < deadline {
            state = self.run_own_stages(state);
            state = self.doze(state, Goal::Quiet, deadline);
        }
        state
    }

    pub(super) fn run_own_stages(&self, mut state: Guard<'a, State>) -> Guard<'a, State> {
        while let Some(node) = self.run.roster(&state).stage_of_caller(&self.role, 0) {
            state = self.run_batch(state, (node, None), sync::now()).0;
        }
        state
    }

    /// Sleeps until there is a batch for it, or the `goal` is reached, or the `deadline` is.
    pub(super) fn doze(&self, mut state: Guard<'a, State>, goal: Goal, deadline: u64) -> Guard<'a, State> {
        self.notifier.reset();
        state.staff.waiters.push(Waiter { role: self.role.clone(), goal, notifier: self.notifier.clone() });
        self.run.dispatch(state);
        self.notifier.sleep_at_most(Duration::from_nanos(deadline.saturating_sub(sync::now())));
        let mut state = self.run.state.lock();
        state.staff.waiters.retain(|waiter| !Arc::ptr_eq(&waiter.notifier, &self.notifier));
        state
    }

    /// Begins iterations until the batch is full, and returns how many loops have ended.
    ///
    /// # Safety
    /// As for `feed`.
    #[inline]
    unsafe fn fill(&self, task: &mut Task, fill: &mut Fill) -> u8 {
        let mut step = self.step(task);
        let cutoff = &self.run.cutoffs[step.level];
        let stop = match self.run.observer.as_deref() {
            // SAFETY: the caller answers for it.
            Some(observer) => unsafe { self.fill_shown(task, &mut step, fill, observer) },
            None => None,
        };
        let stop = stop.unwrap_or_else(|| fill(&mut task.cursor, &mut step, cutoff, &mut task.quota));
        match stop {
            Stop::Exhausted => return 1,
            Stop::Done => return self.run.is_left(step.level).into(),
            // It is an outer item whose inner loop was left.
            Stop::Left if !step.next.has_ended() => task.cursor.advance(),
            Stop::Left => {}
        }
        if step.has_left {
            self.run.leave(step.level, step.number, None, self.run.shape.nodes[task.node].stages.start == 0);
            return 1;
        }
        step.loops_ended
    }

    /// What `fill` does, but one item and one stage at a time, for as many items as the observer wants to see.
    ///
    /// # Safety
    /// As for `feed`.
    unsafe fn fill_shown(
        &self,
        task: &mut Task,
        step: &mut Step,
        fill: &mut Fill,
        observer: &dyn Observer,
    ) -> Option<Stop> {
        let node = &self.run.shape.nodes[task.node];
        // An inner loop's time is the outer item's, which is being measured already.
        let (stage, of_source) = (usize::from(node.stages.start), (node.level == 0).then_some(observer));
        let mut to_show = self.run.items_to_show(node, 0);
        while task.quota.attempts > 0 && !self.run.is_left(node.level) {
            if to_show == 0 {
                observer.abandon(stage);
                step.until = node.stages.end;
                return None;
            }
            (to_show, step.until) = (to_show - 1, 0);
            step.number = task.quota.first_number + task.cursor.position() as u64;
            let Some(item) = task.cursor.current() else { break };
            step.hash = 0;
            of_source.inspect(|observer| observer.take(stage, 0, step.number));
            let Some(made) = fill_one(fill, item.slot, step) else {
                of_source.inspect(|observer| observer.abandon(stage));
                return Some(Stop::Exhausted);
            };
            (*item, task.quota.attempts) = (made, task.quota.attempts - 1);
            let has_handed_on = self.polled(stage, step).hand_on(observer);
            of_source.inspect(|observer| observer.finish(stage, 0));
            if node.has_fused_stages() {
                observer.count(stage, (node.level == 0).into(), has_handed_on.into());
            }
            // SAFETY: the item is this thread's, and `advance` doesn't poll one that has ended.
            unsafe { self.advance(task.program, item, step, node, Some(observer)) };
            if node.level > 0 && has_handed_on {
                observer.resume(stage);
            }
            if step.has_left_a_loop() {
                return Some(Stop::Left);
            }
            if !item.next.has_ended() {
                task.cursor.prefetch(1);
                task.cursor.advance();
            }
        }
        Some(Stop::Done)
    }

    /// Hands on what this thread has made, and works until all the items of this level and of deeper ones have ended.
    pub fn drain(&self, level: usize) {
        let _away = self.run.span(Activity::Away);
        self.flush(level);
        self.run.dispatch(self.serve(self.run.state.lock(), &Goal::Drained(level)));
    }

    /// For the outermost source, in the middle of an item: hands on those before it, and returns whether they have ended.
    pub fn is_alone(&self) -> bool {
        let state = self.run_own_stages(self.hand_on_earlier());
        let is_alone = self.run.is_reached(&state, &Goal::Earlier, true);
        self.run.dispatch(state);
        is_alone
    }

    /// For a source that awaits, whose driver hands the earlier items on and runs them.
    pub fn is_only_item(&self) -> bool {
        self.run.is_reached(&self.hand_on_earlier(), &Goal::Earlier, true)
    }

    /// Works until the earlier items have ended.
    pub fn finish_earlier(&self) {
        let (start, _away) = (sync::now(), self.run.span(Activity::Away));
        self.run.dispatch(self.serve(self.hand_on_earlier(), &Goal::Earlier));
        self.paused.set(self.paused.get() + sync::now() - start);
    }

    fn hand_on_earlier(&self) -> Guard<'a, State> {
        self.flush(1);
        let mut state = self.run.state.lock();
        state.scheduler.cut_source_short();
        state
    }

    /// The number of the next item of an inner loop that this thread is about to run.
    pub fn next_number(&self, level: usize) -> u64 {
        let open = self.filling[level].take();
        let number = open.as_ref().map(|open| open.task.quota.first_number + open.task.cursor.position() as u64);
        self.filling[level].set(open);
        number.unwrap_or_else(|| self.run.state.lock().scheduler.levels[level].next_number)
    }

    /// What the caller does while the source runs elsewhere.
    pub fn serve_until_source_is_done(&self) {
        self.run.dispatch(self.serve(self.run.state.lock(), &Goal::SourceDone));
    }
}

impl Run {
    /// Says whether a source that runs elsewhere than on the caller is at work.
    pub fn set_source_running(self: &Arc<Self>, is_running: bool) {
        let mut state = self.state.lock();
        state.is_source_running = is_running;
        self.dispatch(state);
    }
}
