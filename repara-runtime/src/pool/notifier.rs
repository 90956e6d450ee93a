//! How one thread sleeps, and another wakes it.

use crate::sys::load;
use crate::sys::os::ThreadId;
use crate::sys::sync::{self, AtomicBool, Thread};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

/// Each thread has one. The thread resets it, tells others where to find it, and waits.
pub(crate) struct Notifier {
    is_notified: AtomicBool,
    is_asleep: AtomicBool,
    thread: Thread,
    pub id: ThreadId,
}

sync::thread_local!(static OWN: Arc<Notifier> = Notifier::new());

impl Notifier {
    pub fn new() -> Arc<Self> {
        let (is_notified, is_asleep) = (AtomicBool::new(false), AtomicBool::new(false));
        Arc::new(Self { is_notified, is_asleep, thread: sync::current(), id: ThreadId::current() })
    }

    pub fn of_this_thread() -> Arc<Self> {
        // A loop may run in the destructor of a thread-local.
        OWN.try_with(Arc::clone).unwrap_or_else(|_| Self::new())
    }

    /// Whatever a notification before this one was for, the thread can now see it.
    pub fn reset(&self) {
        self.is_notified.swap(false, Acquire);
    }

    pub fn notify(&self) {
        self.is_notified.swap(true, Release);
        self.thread.unpark();
    }

    fn is_notified(&self) -> bool {
        self.is_notified.load(Acquire)
    }

    /// Waits without sleeping, for at most `limit`. Returns whether it was notified.
    pub fn spin(&self, limit: Duration) -> bool {
        sync::spin_until(limit, || self.is_notified())
    }

    pub fn sleep(&self) {
        self.is_asleep.store(true, Relaxed);
        while !self.is_notified() {
            sync::park();
        }
        self.is_asleep.store(false, Relaxed);
    }

    /// Sleeps until it is notified or `limit` has passed. Returns whether it was notified.
    pub fn sleep_for(&self, limit: Duration) -> bool {
        let deadline = sync::now() + limit.as_nanos() as u64;
        self.is_asleep.store(true, Relaxed);
        while !self.is_notified()
            && let left @ 1.. = deadline.saturating_sub(sync::now())
        {
            sync::park_timeout(Duration::from_nanos(left));
        }
        self.is_asleep.store(false, Relaxed);
        self.is_notified()
    }

    /// Whether the thread is waiting in the user's code, as for a disk, a lock or a socket.
    pub fn is_blocked(&self, cores: usize) -> bool {
        !self.is_asleep.load(Relaxed) && self.id.is_runnable().map_or_else(|| load::has_idle_core(cores), |runs| !runs)
    }
}
