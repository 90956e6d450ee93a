//! What the pool and the scheduler synchronize with. The loom tests and the simulation put their own in place of this file.

use crossbeam_utils::Backoff;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};
use std::{io, thread};

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, fence};
pub(crate) use std::thread::{Thread, current, park, park_timeout, sleep};
pub(crate) use std::thread_local;

/// The heartbeat's count, which is the clock that a loop can afford to read for each item.
pub(crate) static TICKS: AtomicU64 = AtomicU64::new(1);

/// A mutex that is never poisoned, since no lock of the runtime guards anything that a panic could leave half done.
#[derive(Default)]
pub(crate) struct Lock<T>(Mutex<T>);

pub(crate) type Guard<'a, T> = MutexGuard<'a, T>;

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline(never)]
    pub fn lock(&self) -> Guard<'_, T> {
        // These locks are held for a microsecond or two. The standard mutex would sleep sooner, which costs ten.
        let backoff = Backoff::new();
        while !backoff.is_completed() {
            match self.0.try_lock() {
                Ok(guard) => return guard,
                Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => snooze(&backoff),
            }
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.0.try_lock().ok()
    }
}

#[cold]
fn snooze(backoff: &Backoff) {
    backoff.snooze();
}

/// Nanoseconds since the first call.
pub(crate) fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// Spins and then yields, until `is_done` or for as long as `limit`. Returns whether it is done.
pub(crate) fn spin_until(limit: Duration, is_done: impl Fn() -> bool) -> bool {
    let (start, backoff) = (Instant::now(), Backoff::new());
    while !is_done() {
        if start.elapsed() >= limit {
            return false;
        }
        snooze(&backoff);
    }
    true
}

pub(crate) fn spawn(name: &str, stack_size: usize, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.to_owned()).stack_size(stack_size).spawn(job).map(drop)
}
