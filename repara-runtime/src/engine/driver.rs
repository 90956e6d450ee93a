//! Runs a loop that awaits, from the polls of its calling task.
//!
//! The source and the stages that await are the caller's. An item that is *suspended* in one of the user's awaits keeps its
//! batch, and so its worker or its turn, and is polled again when its own waker is woken. The other stages are the pool's,
//! but only during a poll: a future can be leaked, so no helper may be in the user's code between two.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::fate::InBatch;
use super::observer::Activity;
use super::program::ProgramRef;
use super::run::{Run, State};
use super::runner::Runner;
use super::scheduler::Task;
use super::shape::Kind;
use super::staffing::{Goal, Role};
use super::step::Step;
use super::sweep::{Fill, fill_one};
use crate::pool;
use crate::route::Next;
use crate::sys::hook;
use crate::sys::sync::{self, Guard, Lock};
use crate::sys::unwind::catch;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

/// After so many nanoseconds a poll begins no more batches, and lets the executor's other tasks run.
const SLICE: u64 = 1_000_000;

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

/// A place for one of the caller's batches.
struct Seat {
    waker: Waker,
    /// The iteration keeps a pointer to it while it is suspended.
    step: Box<Step<'static>>,
    /// The batch, while its current item is suspended.
    task: Option<Task>,
    /// The items that it has run or begun, and the nanoseconds that its polls have taken.
    inputs: usize,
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
    has_source_ended: bool,
}

// SAFETY: the steps' pointers are set anew in each poll. Whoever owns the driver answers for the iterations being `Send`.
unsafe impl Send for Driver {}

impl Driver {
    pub fn new(run: Arc<Run>) -> Self {
        Self { run, seats: Vec::new(), free: Vec::new(), woken: Arc::default(), source: None, has_source_ended: false }
    }

    /// Is ready once the source has ended, and no item is in flight.
    ///
    /// # Safety
    /// As for [`Runner::feed`]. The loop has one level.
    pub unsafe fn poll(&mut self, context: &Context, program: ProgramRef, fill: &mut Fill) -> Poll<()> {
        let (run, deadline) = (self.run.clone(), sync::now() + SLICE);
        let runner = Runner::new(&run, Role::Caller);
        self.woken.lock().task = None;
        let mut state = run.state.lock();
        (state.staff.is_paused, state.scheduler.deadline) = (false, Some(deadline));
        let has_more = loop {
            let (now, due) = (sync::now(), self.due(&state));
            if now >= deadline {
                self.woken.lock().seats.extend(due);
                break true;
            }
            let own = self.claim(&mut state, &runner, program, now);
            if own.is_some() || !due.is_empty() {
                run.dispatch(state);
                // SAFETY: the caller answers for it.
                unsafe { due.into_iter().chain(own).for_each(|seat| self.go_on(seat, &runner, Some(fill))) };
                state = run.state.lock();
            } else if let Some(work) = run.roster(&state).work_for(&Role::Caller, &Goal::Room(0)) {
                state = runner.run_batch(state, work, now).0;
            } else if state.scheduler.has_work_for_pool() {
                state = runner.doze(state, if self.wants_room() { Goal::Room(0) } else { Goal::Quiet }, deadline);
            } else {
                break false;
            }
        };
        let is_over = (self.has_source_ended || run.is_left(0)) && state.scheduler.is_drained(0);
        self.pause_helpers(state, &runner);
        if is_over {
            return Poll::Ready(());
        }
        let mut woken = self.woken.lock();
        if has_more || !woken.seats.is_empty() {
            context.waker().wake_by_ref();
        }
        woken.task = Some(context.waker().clone());
        Poll::Pending
    }

    fn wants_room(&self) -> bool {
        self.source.is_none() && !self.has_source_ended && !self.run.is_left(0)
    }

    fn pause_helpers<'a>(&self, mut state: Guard<'a, State>, runner: &Runner<'a>) {
        state.staff.is_paused = true;
        self.run.dispatch(runner.serve(state, &Goal::Paused));
    }

    /// The seats whose items have been woken or cut off.
    fn due(&mut self, state: &State) -> Vec<usize> {
        let mut due = std::mem::take(&mut self.woken.lock().seats);
        let (cutoff, is_alone) = (self.run.cutoffs[0].load(Relaxed), state.scheduler.levels[0].in_flight == 1);
        if cutoff != u64::MAX {
            due.extend((0..self.seats.len()).filter(|&at| self.seats[at].step.number >= cutoff));
        }
        due.extend(self.source.filter(|&at| is_alone && std::mem::take(&mut self.seats[at].step.awaits_earlier)));
        due.sort_unstable();
        due.dedup();
        due.retain(|&at| self.seats[at].task.is_some());
        due
    }

    /// Seats a batch of one of the caller's stages, or else of the source.
    fn claim(&mut self, state: &mut State, runner: &Runner, program: ProgramRef, now: u64) -> Option<usize> {
        let task = match self.run.roster(state).stage_of_caller(&Role::Caller, 0) {
            Some(node) => state.scheduler.claim(node, None, &runner.notifier, now)?,
            None if self.wants_room() && self.run.is_reached(state, &Goal::Room(0), true) => {
                state.scheduler.open(0, program, &runner.notifier, now)
            }
            None => return None,
        };
        let at = self.free.pop().unwrap_or_else(|| {
            let waker = Arc::new(SeatWaker(self.seats.len(), self.woken.clone())).into();
            self.seats.push(Seat {
                waker,
                step: Box::new(Step::inline(0)),
                task: None,
                inputs: 0,
                busy: 0,
                suspended_at: None,
            });
            self.seats.len() - 1
        });
        let seat = &mut self.seats[at];
        // SAFETY: the lanes are the run's, which outlives the seat. The runner is set before each poll.
        *seat.step = unsafe { std::mem::transmute::<Step, Step<'static>>(runner.step(&task)) };
        (seat.task, seat.inputs, seat.busy) = (Some(task), 0, 0);
        Some(at)
    }

    /// Runs a seat's batch until it has ended, or an item is suspended. Without `fill`, every item has been cut off.
    unsafe fn go_on(&mut self, at: usize, runner: &Runner, mut fill: Option<&mut Fill>) {
        let (run, seat, start) = (runner.run(), &mut self.seats[at], sync::now());
        let Some(mut task) = seat.task.take() else { return };
        let (node, step, _nested) = (&run.shape.nodes[task.node], &mut *seat.step, pool::nest());
        // SAFETY: they are followed only in the polls below.
        let (own, waker) = unsafe { (&*std::ptr::from_ref(runner).cast(), &*std::ptr::from_ref(&seat.waker)) };
        (step.runner, step.waker) = (Some(own), Some(waker));
        let is_source = node.kind == Kind::Source;
        let mut is_resumed = is_source && self.source.take() == Some(at);
        let (stage, observer) = (usize::from(node.stages.start), run.observer.as_deref());
        observer
            .zip(seat.suspended_at.take())
            .inspect(|(observer, since)| observer.note_suspension(stage, start - since));
        let span = run.span(Activity::Batch { stage, worker: task.worker });
        let is_suspended = loop {
            let number = task.quota.first_number + task.cursor.position() as u64;
            let Some(item) = task.cursor.current() else { break false };
            let begins = is_source && !std::mem::take(&mut is_resumed);
            if begins && (task.quota.attempts == 0 || run.is_left(0)) {
                break false;
            }
            // An iteration that stops at a cut or at its end says so.
            (step.next, step.number) =
                (Next::at(Next::AWAY).in_lane(task.lane), if begins { number } else { item.number });
            let number = step.number;
            let running = InBatch { runner, node: task.node, number: || number };
            // SAFETY: the item is this thread's, and it hasn't ended.
            let poll = || unsafe {
                match fill.as_deref_mut().filter(|_| begins) {
                    Some(fill) => fill_one(fill, item.slot, step).map(|made| *item = made).is_some(),
                    None if item.number >= run.cutoffs[0].load(Relaxed) => (task.program.cancel(item), true).1,
                    None if item.next.stage() == Next::AWAY || item.next.stage() < node.stages.end => {
                        step.last_stage = Next::AWAY;
                        (task.program.poll(item, step), true).1
                    }
                    None => true,
                }
            };
            let polled = catch(|| hook::while_running(&running, poll));
            if matches!(polled, Ok(false)) {
                self.has_source_ended = true;
                break false;
            }
            task.quota.attempts -= usize::from(begins);
            if polled.is_err() || std::mem::take(&mut step.has_left) {
                item.next = Next::at(Next::SKIPPED);
                run.leave(0, step.number, polled.err(), is_source);
            }
            if item.next.stage() == Next::AWAY {
                break true;
            }
            seat.inputs += 1;
            if !(is_source && item.next.has_ended()) {
                task.cursor.advance();
            }
        };
        drop(span);
        let end = sync::now();
        (seat.busy, seat.suspended_at) = (seat.busy + end - start, is_suspended.then_some(end));
        let mut state = run.state.lock();
        if is_suspended {
            state.scheduler.cut_short(&task);
            seat.task = Some(task);
            self.source = is_source.then_some(at).or(self.source);
        } else {
            observer.filter(|_| node.has_fused_stages()).inspect(|observer| observer.count(stage, seat.inputs, 0));
            state.scheduler.finish(task, seat.inputs, seat.busy);
            self.free.push(at);
        }
        run.dispatch(state);
    }
}

/// Drops the items that are still in flight.
impl Drop for Driver {
    fn drop(&mut self) {
        let run = self.run.clone();
        if run.state.lock().scheduler.is_drained(0) {
            return;
        }
        let runner = Runner::new(&run, Role::Caller);
        run.cutoffs[0].store(0, Relaxed);
        // SAFETY: the program outlives the run, and nothing is polled.
        (0..self.seats.len()).for_each(|seat| unsafe { self.go_on(seat, &runner, None) });
        runner.drain(0);
    }
}
