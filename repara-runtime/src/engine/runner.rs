//! One thread's part in a run: it takes batches, polls their iterations, and waits when there is nothing to take.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::fate::InBatch;
use super::observer::{Activity, Observer, Polled};
use super::program::{Multicast, ProgramRef, slot_of_copy};
use super::run::{OnStop, Run, State};
use super::scheduler::Task;
use super::shape::{Kind, MOST_LEVELS, Node, Shape, Wait};
use super::shuffle;
use super::staffing::{Goal, Role, Waiter};
use super::step::Step;
use super::sweep::Stop;
use crate::pool::{self, Notifier, Pool};
use crate::route::{Item, Next};
use crate::sys::hook;
use crate::sys::sync::{self, Guard};
use crate::sys::unwind::catch;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A task, with what is needed to time it.
pub(super) struct Timed {
    pub task: Task,
    started: u64,
    /// The runner's `paused` at the start.
    paused: u64,
    /// For a source, how many iterations it was allowed to begin.
    attempts: usize,
}

pub(crate) struct Runner<'a> {
    pub(super) run: &'a Arc<Run>,
    pub(super) role: Role,
    pub(super) notifier: Arc<Notifier>,
    /// For each level, the batch that this thread is filling. An inner loop's goes on from one outer item to the next.
    pub(super) filling: [Cell<Option<Box<Timed>>>; MOST_LEVELS],
    /// Nanoseconds that it has spent waiting for room, which are no part of the outer item's cost.
    pub(super) paused: Cell<u64>,
}

impl Run {
    pub fn new(
        shape: Shape,
        pool: Arc<Pool>,
        observer: Option<Arc<dyn Observer>>,
        on_stop: Option<OnStop>,
    ) -> Arc<Self> {
        Self::with_helpers(shape, pool, observer, on_stop, |run| {
            let mut state = run.state.lock();
            state.staff.coming -= 1;
            let mut state = Runner::new(run, Role::Helper).serve(state, &Goal::Close);
            state.staff.helpers -= 1;
            run.dispatch(state);
        })
    }
}

impl<'a> Runner<'a> {
    pub fn new(run: &'a Arc<Run>, role: Role) -> Self {
        Self::with_notifier(run, role, Notifier::of_this_thread())
    }

    fn with_notifier(run: &'a Arc<Run>, role: Role, notifier: Arc<Notifier>) -> Self {
        Self { run, role, notifier, filling: Default::default(), paused: Cell::new(0) }
    }

    pub fn run(&self) -> &'a Arc<Run> {
        self.run
    }

    /// What a dedicated thread does.
    pub fn serve_until_closed(&self) {
        self.run.dispatch(self.serve(self.run.state.lock(), &Goal::Close));
    }

    /// Runs batches until `goal` is reached.
    pub(super) fn serve(&self, mut state: Guard<'a, State>, goal: &Goal) -> Guard<'a, State> {
        let run = self.run;
        let is_helper = self.role == Role::Helper && *goal == Goal::Close;
        let (mut now, mut is_patient) = (sync::now(), true);
        while !run.is_reached(&state, goal, false) {
            state.staff.is_paused |= state.scheduler.deadline.is_some_and(|deadline| now >= deadline);
            let roster = run.roster(&state);
            if is_helper && state.staff.helpers > roster.limit() {
                break;
            }
            if let Some(work) = roster.work_for(&self.role, goal) {
                (state, now) = self.run_batch(state, work, now);
                is_patient = true;
            } else if run.is_reached(&state, goal, true) || is_helper && !is_patient {
                break;
            } else {
                self.notifier.reset();
                (state, is_patient) = self.wait(state, goal, is_patient);
                now = sync::now();
            }
        }
        state
    }

    /// The batch gets a runner of its own, since this one may be in the middle of an item.
    pub(super) fn run_batch(
        &self,
        mut state: Guard<'a, State>,
        (node, worker): (usize, Option<usize>),
        now: u64,
    ) -> (Guard<'a, State>, u64) {
        let task = state.scheduler.claim(node, worker, &self.notifier, now).expect("the node is ready");
        self.run.dispatch(state);
        let inner = Self::with_notifier(self.run, self.role.clone(), self.notifier.clone());
        inner.execute(inner.time(task))
    }

    /// Spins if it `is_patient`, and else sleeps. Returns whether it should spin the next time too.
    /// The notifier has been reset since the thread last woke.
    pub(super) fn wait(&self, mut state: Guard<'a, State>, goal: &Goal, is_patient: bool) -> (Guard<'a, State>, bool) {
        let run = self.run;
        let waiter = Waiter { role: self.role.clone(), goal: goal.clone(), notifier: self.notifier.clone() };
        let (is_helper, wait) = (waiter.is_idle_helper(), run.shape.settings.wait);
        // With a helper on every core, spinning would only take time from them.
        let has_a_core = state.staff.helpers + usize::from(state.is_source_running) < run.shape.cores();
        let spins = is_helper || wait == Wait::Spin || is_patient && has_a_core;
        let patience = run.shape.patience(state.scheduler.can_preempt());
        state.staff.waiters.push(waiter);
        run.dispatch(state);
        match spins {
            true => drop(self.notifier.spin(patience)),
            false => run.pool.sleep(&self.notifier),
        }
        let mut state = run.state.lock();
        let Some(at) = state.staff.waiters.iter().position(|waiter| Arc::ptr_eq(&waiter.notifier, &self.notifier))
        else {
            state.staff.coming -= usize::from(is_helper);
            return (state, true);
        };
        state.staff.waiters.remove(at);
        state.scheduler.preempt_overdue(sync::now());
        // A batch that is running will soon hand on its items, or be overdue.
        let is_patient = wait == Wait::Spin || wait == Wait::Adaptive && state.scheduler.can_preempt();
        (state, is_patient)
    }

    pub(super) fn time(&self, task: Task) -> Timed {
        Timed { attempts: task.quota.attempts, task, started: sync::now(), paused: self.paused.get() }
    }

    #[inline]
    pub(super) fn step(&'a self, task: &Task) -> Step<'a> {
        let (shape, &Task { worker, lane, .. }) = (&self.run.shape, task);
        let node = &shape.nodes[task.node];
        let (until, last_stage) = (node.stages.end, node.stages.end - 1);
        Step { runner: Some(self), lanes: &shape.lanes, until, last_stage, worker, lane, ..Step::inline(node.level) }
    }

    fn execute(&self, mut timed: Timed) -> (Guard<'a, State>, u64) {
        let (task, _nested) = (&mut timed.task, pool::nest());
        let node = &self.run.shape.nodes[task.node];
        let batch = Activity::Batch { stage: node.stages.start.into(), worker: task.worker };
        let span = (node.kind == Kind::Stage).then(|| self.run.span(batch));
        // SAFETY: the task is finished only after the last use of this.
        let watch = unsafe { task.cursor.watch() };
        let running = InBatch { runner: self, node: task.node, number: || watch().1 };
        while let Err(payload) = catch(|| hook::while_running(&running, || self.poll_batch(task, node))) {
            let item = task.cursor.current().expect("it panicked in an item");
            item.next = Next::at(Next::SKIPPED);
            self.run.leave(node.level, item.number, Some(payload), false);
            task.cursor.advance();
        }
        drop(span);
        self.finish(timed)
    }

    /// A batch that began before the loop was left runs to its end, unless it was left in that batch.
    fn poll_batch(&self, task: &mut Task, node: &Node) {
        let (mut step, Task { program, cursor, has_copies, .. }) = (self.step(task), task);
        // An item at its join has nothing left to do but drop its variables.
        let is_stage = node.kind == Kind::Stage;
        let cutoff = || if is_stage { self.run.cutoffs[node.level].load(Relaxed) } else { u64::MAX };
        let shown = if is_stage { self.run.items_to_show(node, step.worker) } else { 0 };
        // SAFETY: the batch is this thread's, and each of its iterations waits at a cut.
        unsafe {
            while let (position, Some(item)) = (cursor.position(), cursor.begin()) {
                let observer = self.run.observer.as_deref().filter(|_| position < shown);
                if item.number >= cutoff() {
                    program.cancel(item);
                } else if observer.is_some() || *has_copies || cutoff() != u64::MAX {
                    self.advance(*program, item, &mut step, node, observer);
                    cursor.prefetch(1);
                } else if program.get().run(cursor, &mut step) == Stop::Done {
                    return;
                }
                if step.has_left_a_loop() {
                    self.leave_in_stage(&mut step);
                }
                cursor.advance();
            }
        }
    }

    #[cold]
    fn leave_in_stage(&self, step: &mut Step) {
        // The macro refuses this wherever it can see the jump.
        let panic = catch(|| assert!(step.has_left, "a later stage cannot end only an inner loop")).err();
        (step.has_left, step.loops_ended) = (false, 0);
        self.run.leave(step.level, step.number, panic, false);
    }

    /// Polls an iteration through those of the node's stages that it has yet to run.
    ///
    /// # Safety
    /// The item is this thread's, it is `program`'s, and its iteration hasn't ended.
    pub(super) unsafe fn advance(
        &self,
        program: ProgramRef,
        item: &mut Item,
        step: &mut Step,
        node: &Node,
        observer: Option<&dyn Observer>,
    ) {
        // A profile times fused stages apart.
        step.until = if observer.is_some() { 0 } else { node.stages.end };
        while item.next.stage() < node.stages.end {
            let stage = item.next.stage().into();
            step.hash = 0;
            observer.inspect(|observer| observer.take(stage, step.worker, item.number));
            // SAFETY: the caller answers for the first poll, and each later one follows a cut.
            unsafe { program.poll(item, step) };
            if let Some(observer) = observer {
                let is_handed_on = self.polled(stage, step).hand_on(observer);
                observer.finish(stage, step.worker);
                if node.has_fused_stages() {
                    observer.count(stage, 1, is_handed_on.into());
                }
            }
        }
    }

    pub(super) fn polled(&self, stage: usize, step: &Step) -> Polled {
        let Step { worker, number, next, hash, level, .. } = *step;
        Polled { stage, worker, number, next, hash, is_innermost: level + 1 == self.run.cutoffs.len() }
    }

    /// Hands a task back, after the inner items that it has made. Returns the lock, and the time.
    pub(super) fn finish(&self, Timed { task, started, paused, attempts }: Timed) -> (Guard<'a, State>, u64) {
        let node = &self.run.shape.nodes[task.node];
        if node.has_inner_loop {
            self.flush(node.level + 1);
        }
        let (now, delay) = (sync::now(), task.delay);
        let inputs = if node.kind == Kind::Source { attempts - task.quota.attempts } else { task.cursor.position() };
        let mut state = self.run.state.lock();
        state.scheduler.finish(task, inputs, (now - started).saturating_sub(self.paused.get() - paused));
        self.run.observer.iter().for_each(|observer| observer.note_routing(sync::now() - now));
        if delay.is_zero() {
            return (state, now);
        }
        self.run.dispatch(state);
        shuffle::pause(delay);
        (self.run.state.lock(), sync::now())
    }

    /// Hands on the items that this thread has made, of this level and of deeper ones.
    pub(super) fn flush(&self, level: usize) {
        self.filling[level..].iter().filter_map(Cell::take).for_each(|open| self.run.dispatch(self.finish(*open).0));
    }

    /// Sends a copy of the item that `step` is polling to a lane of the stage that the item is about to enter.
    pub fn multicast(&self, step: &Step, next: Next, copy: Multicast) {
        let copy = Item { number: step.number, next, ..Item::empty(slot_of_copy(copy)) };
        self.run.state.lock().scheduler.add_copy(step.level, copy);
    }
}
