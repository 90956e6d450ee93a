//! Runs a loop that awaits, from the polls of its calling task.
//!
//! The source and the stages that await are the caller's. An item that is *suspended* in one of the user's awaits keeps its
//! job, and so its worker or its turn, and is polled again when its own waker is woken. The other stages are the pool's,
//! but only during a poll: a future can be leaked, so no helper may be in the user's code between two.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::board::{Root, mark};
use super::cursor::Progress;
use super::fate::InJob;
use super::frontier::Position;
use super::job::Job;
use super::observer::Activity;
use super::program::{Carrier, SourceRef, Step, Stop};
use super::run::{Run, State};
use super::runner::Runner;
use super::shape::{Kind, Place};
use super::slot::Next;
use super::staffing::{Goal, Role};
use super::sweep;
use crate::constants::TICK;
use crate::pool;
use crate::sys::hook;
use crate::sys::sync::{self, Guard, Lock};
use crate::sys::unwind::{catch, discard};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

#[derive(Default)]
struct Woken {
    seats: Vec<usize>,
    /// The calling task's, between two polls.
    task: Option<Waker>,
}

/// The waker of whichever item has a seat.
struct SeatWaker(usize, Arc<Lock<Woken>>);

impl Wake for SeatWaker {
    fn wake(self: Arc<Self>) {
        let mut woken = self.1.lock();
        woken.seats.push(self.0);
        let task = woken.task.take();
        drop(woken);
        task.into_iter().for_each(Waker::wake);
    }
}

/// A place for one of the caller's jobs.
struct Seat {
    waker: Waker,
    /// The iteration keeps a pointer to it while it is suspended.
    step: Box<Step<'static>>,
    job: Option<Job>,
    /// The nanoseconds that the job's polls have taken.
    busy: u64,
    suspended_at: Option<u64>,
}

pub(crate) struct Driver {
    run: Arc<Run>,
    seats: Vec<Seat>,
    free: Vec<usize>,
    woken: Arc<Lock<Woken>>,
    /// The seat of the source, while it is suspended.
    source: Option<usize>,
    /// The seats that are cut off have been told of this cutoff.
    cutoff: u64,
}

// SAFETY: the steps' pointers are set anew in each poll. The future that owns the driver is `Send` only if the iterations are.
unsafe impl Send for Driver {}

impl Driver {
    pub fn new(run: Arc<Run>) -> Self {
        Self { run, seats: Vec::new(), free: Vec::new(), woken: Arc::default(), source: None, cutoff: u64::MAX }
    }

    /// Is ready once the source has ended, and no item is in flight.
    ///
    /// # Safety
    /// The loop has one level, and the source makes the same program's iterations in every poll.
    pub unsafe fn poll(&mut self, context: &Context, source: SourceRef, name_of: &dyn Fn(usize) -> String) -> Poll<()> {
        let run = self.run.clone();
        let runner = Runner::of_caller(&run, name_of);
        self.woken.lock().task = None;
        let mut is_over = false;
        // SAFETY: the source is this loop's, and is used only during the call.
        run.guarded(|| is_over = unsafe { self.serve(&runner, source, context.waker()) });
        if run.is_broken() {
            runner.drain(0);
        }
        if is_over || run.is_broken() {
            return Poll::Ready(());
        }
        let mut woken = self.woken.lock();
        if !woken.seats.is_empty() {
            context.waker().wake_by_ref();
        }
        woken.task = Some(context.waker().clone());
        Poll::Pending
    }

    /// Works for a tick at most, so that the executor's other tasks can run. Returns whether the loop is over.
    unsafe fn serve(&mut self, runner: &Runner, source: SourceRef, task: &Waker) -> bool {
        let (run, start) = (runner.run, sync::now());
        let mut state = run.state.lock();
        let root = Root { level: 0, source, is_open: !run.is_left(0), loops_ended: 0, most_left: usize::MAX };
        state.board.root.get_or_insert(root).source = source;
        state.staff.is_paused = false;
        let mut next_time = Vec::new();
        while !run.is_broken() {
            let now = sync::now();
            if now >= start + TICK {
                task.wake_by_ref();
                break;
            }
            let due = self.due(&state, start, &mut next_time);
            let choose = || run.roster(&state).choose(Role::Caller, &Goal::PoolIdle, mark(&runner.notifier), true);
            if !due.is_empty() {
                for seat in due {
                    // SAFETY: the seat's job is this thread's.
                    state = unsafe { self.go_on(state, seat, runner, Some(source)) };
                }
            } else if let Some(choice) = choose() {
                state = match run.shape.nodes[choice.node].shape.place {
                    Place::Caller => {
                        let seat = self.seat(state.board.claim(choice, &runner.notifier, now), runner);
                        // SAFETY: the job has just been given to this thread.
                        unsafe { self.go_on(state, seat, runner, Some(source)) }
                    }
                    _ => runner.run_job(state, choice, now).0,
                };
            } else if !run.is_reached(&state, &Goal::PoolIdle) {
                state = runner.doze(state, Goal::PoolIdle, start + TICK);
            } else {
                break;
            }
        }
        self.woken.lock().seats.extend(next_time);
        let is_over = !state.board.root.as_ref().is_some_and(|root| root.is_open) && state.board.is_drained(0);
        state.staff.is_paused = true;
        run.dispatch(runner.serve(state, &Goal::Paused));
        is_over
    }

    /// The seats whose items have been woken or cut off. An item that has suspended since `start` is left for `next_time`:
    /// it may have woken itself to make the task yield, as tokio's resources do when its budget is spent.
    fn due(&mut self, state: &State, start: u64, next_time: &mut Vec<usize>) -> Vec<usize> {
        let mut due = std::mem::take(&mut self.woken.lock().seats);
        next_time.extend(due.extract_if(.., |at| self.seats[*at].suspended_at.is_some_and(|time| time > start)));
        let cutoff = self.run.cutoffs[0].load(Relaxed);
        if std::mem::replace(&mut self.cutoff, cutoff) != cutoff {
            due.extend((0..self.seats.len()).filter(|&at| self.seats[at].step.number >= cutoff));
        }
        let is_released = |seat: &mut Seat| seat.step.awaits_earlier && state.board.has_only_sources(0);
        due.extend(self.source.filter(|&at| is_released(&mut self.seats[at])));
        due.sort_unstable();
        due.dedup();
        due.retain(|&at| self.seats[at].job.is_some());
        due
    }

    fn seat(&mut self, job: Job, runner: &Runner) -> usize {
        let at = self.free.pop().unwrap_or_else(|| {
            let waker = Arc::new(SeatWaker(self.seats.len(), self.woken.clone())).into();
            self.seats.push(Seat { waker, step: Box::new(Step::inline(0)), job: None, busy: 0, suspended_at: None });
            self.seats.len() - 1
        });
        let seat = &mut self.seats[at];
        // SAFETY: the lanes are the run's, which outlives the seat. The carrier is set before each poll.
        *seat.step = unsafe { std::mem::transmute::<Step, Step<'static>>(runner.step(&job)) };
        seat.job = Some(job);
        seat.busy = 0;
        at
    }

    /// Runs a seat's job until it has ended, or an item is suspended. Without a source, every item has been cut off.
    unsafe fn go_on<'a>(
        &mut self,
        state: Guard<'a, State>,
        at: usize,
        runner: &Runner<'a>,
        source: Option<SourceRef>,
    ) -> Guard<'a, State> {
        let (run, seat) = (runner.run, &mut self.seats[at]);
        let Some(mut job) = seat.job.take() else { return state };
        run.dispatch(state);
        let (node, start) = (&run.shape.nodes[job.node], sync::now());
        // SAFETY: they are followed only in the polls below.
        unsafe {
            seat.step.carrier = Some(&*std::ptr::from_ref(runner).cast::<Runner<'static>>());
            seat.step.waker = Some(&*std::ptr::from_ref(&seat.waker));
        }
        let suspended_at = seat.suspended_at.take();
        if let Some((observer, since)) = run.observer.as_ref().zip(suspended_at) {
            observer.note_suspension(node.main_stage(), start - since);
        }
        let span = run.span(Activity::Batch { stage: node.main_stage(), worker: job.worker });
        // SAFETY: the job is this thread's, and its first item is suspended if the seat was.
        let is_suspended = unsafe { poll_items(runner, &mut job, &mut seat.step, suspended_at.is_some(), source) };
        drop(span);
        let end = sync::now();
        seat.busy += end - start;
        self.source = if job.node == 0 { is_suspended.then_some(at) } else { self.source };

        let mut state = run.state.lock();
        if is_suspended {
            if !state.board.leases[job.id].is_interrupted {
                state.board.interrupt(job.id, Some(job.counts.live()));
            }
            seat.suspended_at = Some(end);
            seat.job = Some(job);
        } else {
            runner.count(&job);
            state.board.finish(job, seat.busy);
            self.free.push(at);
        }
        state
    }
}

/// Polls a job's items one by one. Returns whether the one that it is at is suspended.
unsafe fn poll_items(
    runner: &Runner,
    job: &mut Job,
    step: &mut Step,
    mut is_resumed: bool,
    source: Option<SourceRef>,
) -> bool {
    let (run, node, _nested) = (runner.run, &runner.run.shape.nodes[job.node], pool::nest());
    let (share, is_source) = (&job.claim.shares[0], node.kind == Kind::Source);
    let mut cursor = job.claim.cursor((0, share), job.position, job.counts);
    cursor.attempts = if is_source { job.attempts } else { usize::MAX };
    let is_suspended = hook::while_running(&InJob { runner, node: job.node, claim: &job.claim }, || {
        while cursor.may_begin() {
            let (slot, number) = cursor.current();
            let begins = is_source && !is_resumed;
            if begins && run.is_left(0) {
                break;
            }
            let is_cut_off = number >= run.cutoffs[0].load(Relaxed);
            job.copy = job.copy.take().or_else(|| share.take_copy(cursor.at));
            let is_copy = job.copy.is_some();
            // SAFETY: the item is this thread's, and has begun unless it `begins` here.
            let before =
                if begins || is_resumed || is_copy { Next::at(node.stages.start) } else { unsafe { slot.next() } };
            is_resumed = false;
            if !is_copy && (before.has_ended() || before.stage() >= node.stages.end && !is_cut_off) {
                cursor.counts.passed += usize::from(!before.has_ended());
                cursor.advance(1);
                continue;
            }
            // An iteration that stops at a cut or at its end says so.
            (step.next, step.number, step.awaits_earlier) = (Next::at(Next::AWAY), number, false);
            let progress = Progress::private();
            let one = &mut cursor.only_current(&progress);
            // SAFETY: the item is this thread's, and it hasn't ended.
            let polled = catch(|| unsafe {
                match (&mut job.copy, source) {
                    (None, Some(source)) if begins => return source.fill(one, step),
                    (Some(_), _) if is_cut_off => {}
                    (Some(copy), _) => copy(step),
                    (None, _) if is_cut_off => job.program.cancel(slot),
                    (None, _) => {
                        slot.set_next(before);
                        job.program.resume(one, step);
                    }
                }
                Stop::Done
            });
            if matches!(polled, Ok(Stop::Exhausted)) {
                job.loops_ended = 1;
                break;
            }
            if is_cut_off || polled.is_err() || step.has_left {
                step.next = Next::at(Next::SKIPPED);
            }
            if polled.is_err() || std::mem::take(&mut step.has_left) {
                run.leave(Position::new(0, number), polled.err(), is_source);
            }
            if step.next.stage() == Next::AWAY {
                return true;
            }
            if is_copy {
                discard(job.copy.take());
            } else {
                // SAFETY: the item is this thread's until the cursor advances.
                unsafe { sweep::note_poll(slot, step.next, &mut cursor.counts) };
            }
            cursor.advance(usize::from(!(is_source && step.next.has_ended())));
        }
        false
    });
    (job.position, job.counts) = (cursor.at, cursor.counts);
    is_suspended
}

/// Drops the items that are still in flight.
impl Drop for Driver {
    fn drop(&mut self) {
        let run = self.run.clone();
        if run.is_broken() || run.state.lock().board.is_drained(0) {
            return;
        }
        let runner = Runner::new(&run, Role::Caller);
        let mut state = run.state.lock();
        state.board.cut_off(Position::new(0, 0));
        for seat in 0..self.seats.len() {
            // SAFETY: the program outlives the run, and nothing is polled.
            state = unsafe { self.go_on(state, seat, &runner, None) };
        }
        run.dispatch(state);
        runner.drain(0);
    }
}
