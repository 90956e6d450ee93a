//! Helpers: threads that join a job, work until it has nothing more for them, and wait for the next.

use super::context::Context;
use super::heartbeat::Heartbeat;
use super::notifier::Notifier;
use crate::constants::{RETIREMENT, SPIN};
use crate::sys::cores::Allowed;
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

/// What a helper must have in order to stand in for a loop's caller.
#[derive(Clone)]
pub(crate) struct Needs {
    pub allowed: Allowed,
    pub stack_size: usize,
    pub context: Context,
}

impl Needs {
    /// It is made on the caller.
    pub fn new(allowed: Allowed, stack_size: usize) -> Self {
        Self { allowed, stack_size, context: Context::current() }
    }
}

/// How crowded the pool may be for a job to get another helper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It gets one only if a core is free. That is how recursion shares a few threads.
    IfIdle,
    /// It gets one unless a great many loops are running.
    Usual,
    /// Its stages block, or it has asked for so many.
    Required,
}

struct Assignment {
    job: Arc<dyn Job>,
    allowed: Allowed,
    context: Context,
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

    /// Sleeps until notified, and leaves the thread's core to another helper meanwhile.
    pub fn sleep(&self, own: &Notifier) {
        self.waiting.fetch_add(1, Relaxed);
        own.sleep();
        self.waiting.fetch_sub(1, Relaxed);
    }

    /// Gives `job` a helper at once. No job ever queues behind another, which might be waiting for a lock that it holds.
    pub fn hire(self: &Arc<Self>, job: Arc<dyn Job>, needs: &Needs) -> io::Result<()> {
        let assignment = Assignment { job, allowed: needs.allowed.clone(), context: needs.context.clone() };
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
        while let Some(Assignment { job, allowed, context }) = next {
            if cores.as_ref() != Some(&allowed.cores) {
                allowed.adopt();
                cores = Some(allowed.cores);
            }
            context.run(|| job.help());
            next = self.await_assignment(&own, allowed.parallelism);
        }
    }

    fn await_assignment(&self, own: &Arc<Helper>, kept: usize) -> Option<Assignment> {
        self.idle.lock().push(own.clone());
        self.busy.fetch_sub(1, Relaxed);
        let since = sync::now();
        loop {
            own.notifier.reset();
            if let Some(assignment) = own.assignment.lock().take() {
                return Some(assignment);
            }
            // A helper that is still spinning joins the next call of a short loop at once.
            if own.notifier.spin(Duration::from_nanos(SPIN))
                || own.notifier.sleep_at_most(Duration::from_nanos(RETIREMENT))
            {
                continue;
            }
            let mut idle = self.idle.lock();
            let is_surplus = idle.len() > kept && sync::now() - since >= RETIREMENT;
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

/// Makes [`is_nested`] true until the result is dropped.
pub(crate) fn nest() -> impl Drop {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_NESTED.with(|is_nested| is_nested.set(self.0));
        }
    }

    Restore(IS_NESTED.with(|is_nested| is_nested.replace(true)))
}
