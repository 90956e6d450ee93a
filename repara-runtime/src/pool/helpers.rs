//! Helpers: threads that join a job, work until it has nothing more for them, and wait for the next.

use super::context::Needs;
use super::heartbeat::Heartbeat;
use super::notifier::Notifier;
use crate::constants::{RETIREMENT, SPIN};
use crate::sys::stdout::STALL;
use crate::sys::sync::{self, AtomicUsize, Lock};
use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) trait Job: Send + Sync {
    /// Runs on a helper, and doesn't panic.
    fn help(self: Arc<Self>);
}

/// How crowded the pool may be for a job to get another helper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It gets one only if a core is free. That is how recursion shares a few threads.
    IfIdle,
    /// It gets one unless a great many loops are running.
    Usual,
    /// Its stages block, or it has asked for that number of workers.
    Required,
}

struct Assignment {
    job: Arc<dyn Job>,
    needs: Needs,
}

struct Helper {
    notifier: Arc<Notifier>,
    stack_size: usize,
    assignment: Lock<Option<Assignment>>,
}

pub(crate) struct Pool {
    /// The latest to become idle is last.
    idle: Lock<Vec<Arc<Helper>>>,
    /// Helpers that have a job.
    busy: AtomicUsize,
    /// Threads that sleep in a loop until others have done some of its work.
    waiting: AtomicUsize,
    pub heartbeat: Arc<Heartbeat>,
}

impl Pool {
    pub fn new() -> Arc<Self> {
        let (busy, waiting) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Arc::new(Self { idle: Lock::new(Vec::new()), busy, waiting, heartbeat: Arc::new(Heartbeat::new()) })
    }

    /// The limits are loose: threads that ask at the same time may each get a helper.
    pub fn can_spare(&self, urgency: Urgency, cores: usize) -> bool {
        let busy = self.busy.load(Relaxed);
        match urgency {
            Urgency::IfIdle => busy + 1 < cores + self.waiting.load(Relaxed) && busy < 3 * cores,
            Urgency::Usual => busy < 4 * cores + 8,
            Urgency::Required => true,
        }
    }

    /// Sleeps until notified, and leaves the thread's core to another helper meanwhile. It calls `on_stall`
    /// every few seconds.
    pub fn sleep(&self, own: &Notifier, on_stall: impl Fn()) {
        self.waiting.fetch_add(1, Relaxed);
        while !own.sleep_for(STALL) {
            on_stall();
        }
        self.waiting.fetch_sub(1, Relaxed);
    }

    /// Gives `job` a helper at once. No job ever queues behind another, which might be waiting for a lock that it holds.
    pub fn hire(self: &Arc<Self>, job: Arc<dyn Job>, needs: &Needs) -> io::Result<()> {
        let assignment = Assignment { job, needs: needs.clone() };
        self.busy.fetch_add(1, Relaxed);
        let mut idle = self.idle.lock();
        if let Some(at) = idle.iter().rposition(|helper| helper.stack_size >= needs.stack_size) {
            let helper = idle.remove(at);
            *helper.assignment.lock() = Some(assignment);
            drop(idle);
            helper.notifier.notify();
            return Ok(());
        }
        drop(idle);
        let (pool, stack_size) = (self.clone(), needs.stack_size);
        let spawned = sync::spawn("repara.helper", stack_size, move || pool.serve(assignment, stack_size));
        spawned.inspect_err(|_| _ = self.busy.fetch_sub(1, Relaxed))
    }

    fn serve(&self, first: Assignment, stack_size: usize) {
        let own = Arc::new(Helper { notifier: Notifier::of_this_thread(), stack_size, assignment: Lock::new(None) });
        let (mut next, mut cores) = (Some(first), None);
        while let Some(Assignment { job, needs }) = next {
            if cores.as_ref() != Some(&needs.allowed.cores) {
                needs.allowed.adopt();
                cores = Some(needs.allowed.cores.clone());
            }
            needs.run(|| job.help());
            let kept = needs.allowed.parallelism;
            // A span ends only once nobody holds it.
            drop(needs);
            next = self.await_assignment(&own, kept);
        }
    }

    fn await_assignment(&self, own: &Arc<Helper>, kept: usize) -> Option<Assignment> {
        self.idle.lock().push(own.clone());
        self.busy.fetch_sub(1, Relaxed);
        loop {
            own.notifier.reset();
            if let Some(assignment) = own.assignment.lock().take() {
                return Some(assignment);
            }
            // A helper that is still spinning joins the next call of a short loop at once.
            if own.notifier.spin(Duration::from_nanos(SPIN)) || own.notifier.sleep_for(Duration::from_nanos(RETIREMENT))
            {
                continue;
            }
            let mut idle = self.idle.lock();
            let is_surplus = idle.len() > kept;
            if let Some(at) = idle.iter().position(|helper| Arc::ptr_eq(helper, own)).filter(|_| is_surplus) {
                idle.remove(at);
                return None;
            }
        }
    }
}

sync::thread_local!(static IS_NESTED: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is running a stage of a loop that has helpers.
#[inline]
pub(crate) fn is_nested() -> bool {
    IS_NESTED.with(Cell::get)
}

/// Returns what it was before.
#[inline]
pub(crate) fn set_nested(is_nested: bool) -> bool {
    IS_NESTED.with(|own| own.replace(is_nested))
}

/// Makes [`is_nested`] true until the result is dropped.
pub(crate) fn nest() -> impl Drop {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            set_nested(self.0);
        }
    }

    Restore(set_nested(true))
}
