//! A thread that counts ticks while loops are active, and looks at each running loop from outside.
//!
//! A loop learns that time has passed by comparing one number for each item, where a clock would cost 30 ns. And a loop
//! whose threads are all stuck in the user's code can't call for help itself.

use super::notifier::Notifier;
use crate::constants;
use crate::sys::sync::{self, AtomicBool, Lock};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

const STACK: usize = 256 << 10;

static TIME_OF_TICK: AtomicU64 = AtomicU64::new(0);

/// The number of the latest tick. It is never 0.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn tick() -> u64 {
    sync::TICKS.load(Relaxed)
}

pub(super) fn advance() {
    sync::TICKS.fetch_add(1, SeqCst);
}

/// The least time that has passed since `earlier` stopped being the latest tick, in nanoseconds.
pub(crate) fn time_since(earlier: u64) -> u64 {
    let later_ticks = tick().saturating_sub(earlier + 1);
    later_ticks * constants::TICK + sync::now().saturating_sub(TIME_OF_TICK.load(Relaxed))
}

/// What the heartbeat looks at on each tick.
pub(crate) trait Watched: Send + Sync {
    /// Returns whether it must be looked at again, even if nothing happens meanwhile.
    fn inspect(self: Arc<Self>) -> bool;
}

pub(crate) struct Heartbeat {
    /// Somebody wants one more tick.
    is_armed: AtomicBool,
    has_started: AtomicBool,
    /// The thread's, while it has no tick to make.
    sleeper: Lock<Option<Arc<Notifier>>>,
    watched: Lock<Vec<Arc<dyn Watched>>>,
}

impl Heartbeat {
    pub(super) fn new() -> Self {
        let (is_armed, has_started) = (AtomicBool::new(false), AtomicBool::new(false));
        Self { is_armed, has_started, sleeper: Lock::new(None), watched: Lock::new(Vec::new()) }
    }

    /// Returns whether there is a thread.
    pub fn start(self: &Arc<Self>) -> bool {
        if self.has_started.load(SeqCst) {
            return true;
        }
        let (_alone, own) = (self.sleeper.lock(), self.clone());
        let beat = move || {
            loop {
                own.await_arming();
                own.beat_while_armed();
            }
        };
        let has_started = self.has_started.load(SeqCst) || sync::spawn("repara.beat", STACK, beat).is_ok();
        self.has_started.store(has_started, SeqCst);
        has_started
    }

    /// Asks for a tick after this call.
    #[inline]
    pub fn arm(&self) {
        if !self.is_armed.load(SeqCst) && !self.is_armed.swap(true, SeqCst) {
            self.sleeper.lock().take().inspect(|sleeper| sleeper.notify());
        }
    }

    pub fn watch(&self, watched: Arc<dyn Watched>) {
        self.watched.lock().push(watched);
    }

    pub fn forget(&self, watched: &dyn Watched) {
        self.watched.lock().retain(|other| !std::ptr::addr_eq(&raw const **other, watched));
    }

    pub fn await_arming(&self) {
        let own = Notifier::of_this_thread();
        own.reset();
        let mut sleeper = self.sleeper.lock();
        if !self.is_armed.load(SeqCst) {
            *sleeper = Some(own.clone());
            drop(sleeper);
            own.sleep();
        }
    }

    pub fn beat_while_armed(&self) {
        loop {
            sync::sleep(Duration::from_nanos(constants::TICK));
            if !self.is_armed.swap(false, SeqCst) {
                return;
            }
            TIME_OF_TICK.store(sync::now(), Relaxed);
            advance();
            let watched = self.watched.lock().clone();
            for each in watched {
                if each.inspect() {
                    self.is_armed.store(true, SeqCst);
                }
            }
        }
    }
}
