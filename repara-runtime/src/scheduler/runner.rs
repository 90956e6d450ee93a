//! One thread's part in a run: it takes jobs, and waits when there is nothing to take.

use super::board::{Choice, Lease, mark};
use super::frontier::MOST_LEVELS;
use super::job::Job;
use super::observer::{Activity, Observer};
use super::program::{Consumer, Maker, SourceRef};
use super::run::{OnStop, Run, State};
use super::shape::{Kind, Shape, Wait};
use super::shuffle;
use super::staffing::{Goal, Role, Waiter};
use crate::constants::{SPIN, TICK};
use crate::pool::{self, Notifier, Pool};
use crate::sys::stdout::{self, STALL};
use crate::sys::sync::{self, Guard};
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

/// A job, with what is needed to time it.
pub(super) struct Timed {
    pub job: Job,
    started: u64,
    /// The runner's `paused` and `made` at the start.
    paused: u64,
    made: usize,
}

pub(crate) struct Runner<'a> {
    pub(super) run: &'a Arc<Run>,
    pub(super) role: Role,
    pub(super) notifier: Arc<Notifier>,
    /// For the caller, how a message names each stage.
    name_of: Option<&'a dyn Fn(usize) -> String>,
    /// For each inner level, the batch that this thread is filling. It goes on from one outer item to the next.
    pub(super) filling: [Cell<Option<Box<Timed>>>; MOST_LEVELS],
    /// Nanoseconds that it has spent on other jobs, in the scheduler or waiting, which are no part of the outer item's cost.
    pub(super) paused: Cell<u64>,
    /// The inner items that it has made.
    pub(super) made: Cell<usize>,
    /// For the caller: how many items had ended, and since when.
    progress: Cell<Option<(u64, u64)>>,
    /// The first item of its job whose value waits for a chain's consumer.
    pub(super) held: Cell<Option<(u64, NonNull<dyn Consumer>)>>,
}

/// A source that has left the caller to its `caller` stage, and keeps one helper to itself.
struct MovedSource(Arc<Run>, Goal);

impl pool::Job for MovedSource {
    fn help(self: Arc<Self>) {
        Runner::new(&self.0, Role::Dedicated { stage: 0, worker: 0 }).serve_until(&self.1);
    }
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

    /// Gives the next root's source a thread of the pool. Returns false if none can be started.
    pub fn move_source(self: &Arc<Self>) -> bool {
        let goal = Goal::NextRoot(self.state.lock().roots);
        self.pool.hire(Arc::new(MovedSource(self.clone(), goal)), &self.shape.settings.needs).is_ok()
    }
}

impl<'a> Runner<'a> {
    pub fn new(run: &'a Arc<Run>, role: Role) -> Self {
        Self::with_notifier(run, role, Notifier::of_this_thread())
    }

    pub fn of_caller(run: &'a Arc<Run>, name_of: &'a dyn Fn(usize) -> String) -> Self {
        Self { name_of: Some(name_of), ..Self::new(run, Role::Caller) }
    }

    fn with_notifier(run: &'a Arc<Run>, role: Role, notifier: Arc<Notifier>) -> Self {
        Self {
            run,
            role,
            notifier,
            name_of: None,
            filling: Default::default(),
            paused: Cell::new(0),
            made: Cell::new(0),
            progress: Cell::new(None),
            held: Cell::new(None),
        }
    }

    /// What a dedicated thread does.
    pub fn serve_until_closed(&self) {
        self.serve_until(&Goal::Close);
    }

    /// What the caller does. Returns whether the root has more items after this tick.
    pub fn serve_during(&self, tick: u64) -> bool {
        self.serve_until(&Goal::Tick(tick));
        if self.run.is_broken() {
            return false;
        }
        let state = self.run.state.lock();
        let (ended, is_open) = (state.board.ended, state.board.root.as_ref().is_some_and(|root| root.is_open));
        drop(state);
        self.look_for_stall(ended);
        is_open
    }

    /// While the source is open, each tick wakes the caller, so the length of its sleep shows no stall.
    fn look_for_stall(&self, ended: u64) {
        let now = sync::now();
        match self.progress.get() {
            Some((before, since)) if before == ended && Duration::from_nanos(now - since) < STALL => return,
            Some((before, _)) if before == ended => self.explain_stall(),
            _ => {}
        }
        self.progress.set(Some((ended, now)));
    }

    pub(super) fn serve_until(&self, goal: &Goal) {
        self.run.guarded(|| self.run.dispatch(self.serve(self.run.state.lock(), goal)));
    }

    /// Runs jobs until `goal` is reached.
    pub(super) fn serve(&self, mut state: Guard<'a, State>, goal: &Goal) -> Guard<'a, State> {
        let run = self.run;
        let is_helper = self.role == Role::Helper && *goal == Goal::Close;
        let (mut now, mut is_patient, mut has_paused) = (sync::now(), true, false);
        while !run.is_broken() && !run.is_reached(&state, goal) {
            let roster = run.roster(&state);
            if is_helper && state.staff.helpers >= run.shape.cores() && state.staff.helpers > roster.limit()
                || is_helper && state.staff.is_solo
            {
                break;
            }
            let Some(choice) = roster.choose(self.role, goal, mark(&self.notifier), true) else {
                // Once the source has ended, a helper is better off in the pool, where the next call will look for it.
                if is_helper && (!is_patient || state.board.root.as_ref().is_some_and(|root| !root.is_open)) {
                    break;
                }
                self.notifier.reset();
                (state, is_patient) = self.wait(state, goal, is_patient);
                now = sync::now();
                continue;
            };
            if run.shape.nodes[choice.node].kind == Kind::Source && matches!(goal, Goal::Room { .. }) {
                break;
            }
            let may_pause = choice.node == 0 && !has_paused && !state.board.is_drained(0);
            if let Some(pause) = may_pause.then(|| state.board.costs.pause_of_source()).flatten() {
                state = self.pause(state, now + pause);
                (now, has_paused) = (sync::now(), true);
                continue;
            }
            has_paused &= choice.node != 0;
            (state, now) = self.run_job(state, choice, now);
            is_patient = true;
        }
        state
    }

    /// The job gets a runner of its own, since this one may be in the middle of an item. Returns the lock, and the time.
    pub(super) fn run_job(&self, mut state: Guard<'a, State>, choice: Choice, now: u64) -> (Guard<'a, State>, u64) {
        if choice.is_launch {
            return (self.launch(state, choice.node), sync::now());
        }
        let job = state.board.claim(choice, &self.notifier, now);
        self.run.dispatch(state);
        let inner = Self { name_of: self.name_of, ..Self::with_notifier(self.run, self.role, self.notifier.clone()) };
        let mut timed = inner.time(job);
        inner.execute(&mut timed.job);
        inner.finish(timed)
    }

    /// Spins if it `is_patient`, and else sleeps. Returns whether it should spin the next time too.
    /// The notifier has been reset since the thread last woke.
    pub(super) fn wait(&self, mut state: Guard<'a, State>, goal: &Goal, is_patient: bool) -> (Guard<'a, State>, bool) {
        let run = self.run;
        let waiter = Waiter { role: self.role, goal: goal.clone(), notifier: self.notifier.clone() };
        let (is_helper, wait) = (waiter.is_idle_helper(), run.shape.settings.wait);
        // With a helper on every core, spinning would only take time from them.
        let has_a_core = state.staff.helpers < run.shape.cores();
        let spins = is_helper || wait == Wait::Spin || is_patient && has_a_core;
        let patience = match wait {
            Wait::Block => 0,
            _ if state.board.interruptible > 0 => SPIN.min(run.shape.batch_time() / 2),
            _ => SPIN,
        };
        state.staff.waiters.push(waiter);
        run.dispatch(state);
        match spins {
            true => drop(self.notifier.spin(Duration::from_nanos(patience))),
            false => run.pool.sleep(&self.notifier, || self.explain_stall()),
        }
        let mut state = run.state.lock();
        let Some(at) = state.staff.waiters.iter().position(|waiter| Arc::ptr_eq(&waiter.notifier, &self.notifier))
        else {
            state.staff.coming -= usize::from(is_helper);
            return (state, true);
        };
        state.staff.waiters.remove(at);
        if !run.is_broken() {
            state.board.interrupt_overdue(sync::now());
        }
        // A job that is running will soon hand on its items, or be overdue.
        let is_patient = wait == Wait::Spin || wait == Wait::Adaptive && state.board.interruptible > 0;
        (state, is_patient)
    }

    #[cold]
    fn explain_stall(&self) {
        let Some(name_of) = self.name_of else { return };
        let stage_of = |lease: &Lease| (lease.thread.id, self.run.shape.nodes[lease.node].main_stage());
        let threads = Vec::from_iter(self.run.state.lock().board.leases.iter().map(|(_, lease)| stage_of(lease)));
        stdout::explain_stall(&threads, name_of);
    }

    /// Waits until no item is in flight, or until the `deadline`.
    fn pause(&self, mut state: Guard<'a, State>, deadline: u64) -> Guard<'a, State> {
        loop {
            state = self.run_own_stages(state);
            if self.run.is_reached(&state, &Goal::Quiet) || sync::now() >= deadline {
                return state;
            }
            state = self.doze(state, Goal::Quiet, deadline);
        }
    }

    /// Runs the jobs that only the caller can.
    pub(super) fn run_own_stages(&self, mut state: Guard<'a, State>) -> Guard<'a, State> {
        while !self.run.is_broken()
            && let Some(choice) = self.run.roster(&state).choose(self.role, &Goal::Quiet, mark(&self.notifier), true)
        {
            state = self.run_job(state, choice, sync::now()).0;
        }
        state
    }

    /// Sleeps until there is a job for it, or the `goal` is reached, or the `deadline` is.
    pub(super) fn doze(&self, mut state: Guard<'a, State>, goal: Goal, deadline: u64) -> Guard<'a, State> {
        self.notifier.reset();
        state.staff.waiters.push(Waiter { role: self.role, goal, notifier: self.notifier.clone() });
        self.run.dispatch(state);
        self.notifier.sleep_for(Duration::from_nanos(deadline.saturating_sub(sync::now())));
        let mut state = self.run.state.lock();
        state.staff.waiters.retain(|waiter| !Arc::ptr_eq(&waiter.notifier, &self.notifier));
        state
    }

    fn time(&self, job: Job) -> Timed {
        Timed { job, started: sync::now(), paused: self.paused.get(), made: self.made.get() }
    }

    /// Hands a job back, after the inner items that it has made. Returns the lock, and the time.
    fn finish(&self, Timed { mut job, started, paused, made }: Timed) -> (Guard<'a, State>, u64) {
        let node = &self.run.shape.nodes[job.node];
        if node.has_inner_loop {
            job.inner_items = self.made.get() - made;
            self.flush(node.level + 1);
        }
        self.count(&job);
        let (now, delay) = (sync::now(), job.delay);
        let mut state = self.run.state.lock();
        if !self.run.is_broken() {
            state.board.finish(job, (now - started).saturating_sub(self.paused.get() - paused));
        }
        if let Some(observer) = &self.run.observer {
            observer.note_routing(sync::now() - if node.kind == Kind::Emitter { started } else { now });
        }
        if delay.is_zero() {
            return (state, now);
        }
        self.run.dispatch(state);
        shuffle::pause(delay);
        (self.run.state.lock(), sync::now())
    }

    /// Hands on the items that this thread has made, of this level and of deeper ones.
    pub(super) fn flush(&self, level: usize) {
        for open in self.filling[level..].iter().filter_map(Cell::take) {
            self.hand_on(*open);
        }
    }

    pub(super) fn hand_on(&self, open: Timed) {
        let (state, start) = self.finish(open);
        self.run.dispatch(state);
        self.paused.set(self.paused.get() + sync::now() - start);
    }

    /// Hands on the `full` batch, and works until it should make more of an inner loop's items. Returns `None` if the loop
    /// has been left.
    pub(super) fn open(&self, full: Option<Timed>, outer: &Maker, source: SourceRef) -> Option<Box<Timed>> {
        let (level, away) = (outer.level + 1, self.run.span(Activity::Away));
        let start = sync::now();
        let state = full.map_or_else(|| self.run.state.lock(), |full| self.finish(full).0);
        let mut state = self.serve(state, &Goal::Room { level, outer: outer.number });
        let now = sync::now();
        let maker = (source.program(), outer.number);
        let job = (!self.run.is_left(level)).then(|| state.board.open(level, maker, &self.notifier, now));
        self.run.dispatch(state);
        drop(away);
        self.paused.set(self.paused.get() + sync::now() - start);
        job.map(|job| Box::new(self.time(Job { worker: outer.worker, ..job })))
    }

    /// Takes the items that the outermost source has made so far out of its job.
    pub(super) fn hand_on_earlier(&self) -> Guard<'a, State> {
        self.flush(1);
        let mut state = self.run.state.lock();
        let own = state.board.leases.iter().find(|(_, lease)| lease.node == 0 && !lease.is_interrupted);
        if let Some((id, _)) = own.filter(|_| !self.run.is_broken()) {
            state.board.interrupt(id, Some(usize::MAX));
        }
        state
    }

    /// After the scheduler has panicked: waits until no other thread is in the user's code, at this level or a deeper one.
    pub(super) fn outwait_the_others(&self, level: usize) {
        let is_anyone_inside = |state: &State| {
            let others = state
                .board
                .leases
                .iter()
                .map(|(_, lease)| lease)
                .filter(|lease| !Arc::ptr_eq(&lease.thread, &self.notifier));
            let is_inside =
                |lease: &Lease| self.run.shape.nodes[lease.node].level >= level && Arc::strong_count(&lease.claim) > 1;
            others.into_iter().any(is_inside) || state.board.launches() > 0
        };
        while is_anyone_inside(&self.run.state.lock()) {
            sync::sleep(Duration::from_nanos(TICK));
        }
        sync::fence(Acquire);
    }
}
