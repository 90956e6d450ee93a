//! A quicker way through a *simple* loop: a header that runs none of the user's code, a farm on demand, and at most one
//! sequential stage after it.
//!
//! Each thread takes a *piece* of the header's values, runs them through the farm in a buffer of its own, and then through the
//! last stage, if the pieces before it have been through. If not, the thread that finishes those does that too. So an item mostly
//! stays on one core, and only the last stage's turn is passed on.
//!
//! An item still never waits for a later one. A thread publishes each item that it has finished, and when its piece is
//! overdue, the heartbeat finds another thread to take those on.

#![allow(unsafe_code, reason = "the helpers outlive the loop that they borrow")]

mod course;
mod queue;
#[cfg(feature = "simulation")]
pub(super) mod simulation;

pub(crate) use course::{Buffer, Course, Leg, Progress};

use super::run::Position;
use super::shape::{Settings, Wait};
use super::shuffle;
use crate::pool::heartbeat::{self, Watched};
use crate::pool::{self, Job, Needs, Notifier, Pool, Urgency};
use crate::sys::hook::{self, Fate, Running, Ticket};
use crate::sys::sync::{self, Guard, Lock};
use crate::sys::unwind::{Payload, catch, earliest};
use crossbeam_utils::CachePadded;
use queue::{PIECE_TIME, Queue, Task};
use std::sync::Arc;
use std::time::Duration;

/// How a relay has ended, with no item in flight.
pub(crate) struct Outcome {
    /// The header has no more values.
    pub is_exhausted: bool,
    /// The number of the item that has left the loop.
    pub cutoff: Option<u64>,
    pub panic: Option<(Position, Payload)>,
}

#[derive(Default)]
struct State {
    /// It is taken away at the end, after which a helper finds nothing of the user's here.
    queue: Option<Queue<'static>>,
    /// The number of the earliest item that has left the loop so far.
    left_at: Option<u64>,
    panics: Vec<(Position, Payload)>,
    /// The pool's threads that have joined, or are about to.
    helpers: usize,
    /// One of them has been called, and hasn't looked yet.
    is_helper_coming: bool,
    is_caller_waiting: bool,
    /// A thread couldn't be started in this tick.
    is_out_of_threads: bool,
}

struct Relay {
    state: CachePadded<Lock<State>>,
    progress: Arc<[Progress]>,
    caller: Arc<Notifier>,
    needs: Needs,
    pool: Arc<Pool>,
}

/// Runs the loop, whose items are expected to `cost` so many nanoseconds. On each tick and at the end, `goes_on` is told how
/// many more have ended, and what they have taken.
///
/// # Safety
/// Nothing else uses the header meanwhile.
pub(crate) unsafe fn run(
    course: &dyn Course,
    (workers, cost): (usize, f64),
    (pool, settings): (&Arc<Pool>, &Settings),
    goes_on: &mut dyn FnMut(u64, u64) -> bool,
) -> Outcome {
    let progress: Arc<[Progress]> = (0..=workers).map(|_| Progress::default()).collect();
    // SAFETY: the caller answers for the header. The queue is dropped below, once it has no task out.
    let queue =
        unsafe { std::mem::transmute::<Queue, Queue<'static>>(Queue::new(course, progress.clone(), cost, settings)) };
    let state = State { queue: Some(queue), ..State::default() };
    let (caller, needs) = (Notifier::of_this_thread(), settings.needs.clone());
    let relay = Arc::new(Relay { state: Lock::new(state).into(), progress, caller, needs, pool: pool.clone() });
    pool.heartbeat.watch(relay.clone());
    pool.heartbeat.arm();

    let patience = Duration::from_nanos(if settings.wait == Wait::Block { 0 } else { PIECE_TIME as u64 });
    let mut report = |queue: &mut Queue| goes_on(std::mem::take(&mut queue.ended), std::mem::take(&mut queue.work));
    let (mut tick, mut now, mut state) = (heartbeat::tick(), sync::now(), relay.state.lock());
    let mut queue = loop {
        let queue = state.queue.as_mut().expect("only this thread takes it");
        if std::mem::replace(&mut tick, heartbeat::tick()) != tick {
            queue.is_reading &= report(queue);
        }
        if let Some(task) = queue.claim(now) {
            (state, now) = relay.execute(state, task);
        } else if let Some(queue) = state.queue.take_if(|queue| queue.is_over()) {
            break queue;
        } else {
            state = relay.wait(state, patience);
            now = sync::now();
        }
    };
    let panics = std::mem::take(&mut state.panics);
    drop(state);
    pool.heartbeat.forget(&*relay);
    report(&mut queue);
    Outcome {
        is_exhausted: queue.is_exhausted,
        cutoff: (queue.cutoff != u64::MAX).then_some(queue.cutoff),
        panic: earliest(panics),
    }
}

impl Relay {
    /// Returns the lock again, and the time.
    fn execute<'a>(self: &'a Arc<Self>, state: Guard<'a, State>, task: Task<'static>) -> (Guard<'a, State>, u64) {
        self.dispatch(state);
        let (piece, progress, start, _nested) = (&task.piece, &self.progress[task.worker], sync::now(), pool::nest());
        // SAFETY: the queue gives each place to one task at a time, for one leg after the other.
        let run = || unsafe { piece.buffer.run(task.leg, piece.first_number, task.worker, progress) };
        let has_left = catch(|| hook::while_running(&InPiece { relay: self, task: &task }, run));
        shuffle::pause(task.delay);
        let (now, mut state) = (sync::now(), self.state.lock());
        let has_left = has_left.unwrap_or_else(|payload| {
            state.panics.push((Position::new(0, piece.number_at(progress.place())), payload));
            true
        });
        let queue = state.queue.as_mut().expect("it has a task out");
        queue.finish(task, has_left, now - start);
        state.left_at = Some(queue.cutoff).filter(|&cutoff| cutoff != u64::MAX);
        (state, now)
    }

    /// For the caller. A helper with nothing to do goes back to the pool instead.
    fn wait<'a>(&'a self, mut state: Guard<'a, State>, patience: Duration) -> Guard<'a, State> {
        self.caller.reset();
        state.is_caller_waiting = true;
        drop(state);
        if !self.caller.spin(patience) {
            self.pool.sleep(&self.caller);
        }
        let mut state = self.state.lock();
        state.is_caller_waiting = false;
        state
    }

    /// Releases the lock, and calls one more thread if there is work for it. That one calls the next.
    fn dispatch(self: &Arc<Self>, mut state: Guard<'_, State>) {
        let Some(queue) = &state.queue else { return };
        // Whoever finishes a piece takes the last stage if it can, so such work is left only behind a slow item.
        let (is_urgent, has_work, workers) =
            (queue.has_work_for_last_stage(), queue.has_work_for_farm(), queue.workers());
        if (is_urgent || has_work || queue.is_over()) && std::mem::take(&mut state.is_caller_waiting) {
            drop(state);
            return self.caller.notify();
        }
        let is_wanted = has_work
            && state.helpers + 1 < workers
            && self.pool.can_spare(Urgency::Usual, self.needs.allowed.parallelism);
        if (is_urgent || is_wanted) && !state.is_out_of_threads && !std::mem::replace(&mut state.is_helper_coming, true)
        {
            state.helpers += 1;
            drop(state);
            if self.pool.hire(self.clone(), &self.needs).is_err() {
                let mut state = self.state.lock();
                (state.helpers, state.is_helper_coming, state.is_out_of_threads) = (state.helpers - 1, false, true);
                self.dispatch(state);
            }
        }
    }
}

/// A task, as its own thread sees it. No relay runs inside another loop's item.
struct InPiece<'a> {
    relay: &'a Arc<Relay>,
    task: &'a Task<'static>,
}

impl Running for InPiece<'_> {
    fn ticket(&self) -> Ticket {
        let (relay, is_in_farm) = (self.relay.clone(), self.task.leg == Leg::Farm);
        let number = self.task.piece.number_at(relay.progress[self.task.worker].place());
        Arc::new(move || {
            let state = relay.state.lock();
            match &state.queue {
                _ if state.left_at.is_some_and(|exit| exit < number) => Fate::Unreached,
                Some(queue) if is_in_farm && !queue.is_oldest(number) => Fate::Open,
                _ => Fate::Reached,
            }
        })
    }
}

impl Job for Relay {
    fn help(self: Arc<Self>) {
        let (mut now, mut state) = (sync::now(), self.state.lock());
        state.is_helper_coming = false;
        loop {
            let helpers = state.helpers;
            let queue =
                state.queue.as_mut().filter(|queue| helpers < queue.workers() || queue.has_work_for_last_stage());
            let Some(task) = queue.and_then(|queue| queue.claim(now)) else { break };
            (state, now) = self.execute(state, task);
        }
        state.helpers -= 1;
        self.dispatch(state);
    }
}

impl Watched for Relay {
    fn inspect(self: Arc<Self>) -> bool {
        let mut state = self.state.lock();
        state.queue.iter_mut().for_each(|queue| queue.interrupt_overdue(sync::now()));
        state.is_out_of_threads = false;
        self.dispatch(state);
        true
    }
}
