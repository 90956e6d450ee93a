//! Waiting and waking.
//!
//! A producer publishes an item, then looks whether the consumer sleeps. A consumer says that it sleeps, then looks for
//! an item. For one of them to see the other, both need a full fence, and a fence for each item costs several times
//! the hop itself. So only the sleeper has one. The producer's store may then still be in its core's store buffer when
//! the sleeper looks, for some tens of nanoseconds. To cover that, every sleep is timed and followed by another look:
//! a missed wake costs [`FIRST_SLEEP`], never a hang. The limit grows quickly, so an idle thread costs nothing.

use crate::options::Wait;
use crate::sync::{AtomicBool, Parker, Unparker, fence};
use crossbeam_utils::CachePadded;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{Ordering, compiler_fence};
use std::time::{Duration, Instant};
use std::{hint, thread};

const SPINS: u32 = 16;
const YIELDING: Duration = Duration::from_micros(20);
const SLOW_YIELD: Duration = Duration::from_millis(1);
const WARINESS: Duration = Duration::from_millis(50);
const FIRST_SLEEP: Duration = Duration::from_millis(4);
const NAP: Duration = Duration::from_millis(4);
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Even a spinner gives way this often, or threads that share a core would each wait out a whole time slice.
const SPINS_PER_YIELD: u32 = 512;

/// Not generic, so that waiting is compiled once and not for each loop.
pub(crate) type Condition<'a> = &'a mut dyn FnMut() -> bool;

/// What a thread does before it sleeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    None,
    /// For threads that share cores: spinning would keep out the very thread that is waited for.
    Yield(Yielding),
    SpinThenYield(Yielding),
    Endless,
}

impl Patience {
    pub fn of(wait: Wait, is_crowded: bool, yielding: Yielding) -> Self {
        match wait {
            Wait::Block => Self::None,
            Wait::Adaptive if is_crowded => Self::Yield(yielding),
            Wait::Adaptive => Self::SpinThenYield(yielding),
            Wait::Spin => Self::Endless,
        }
    }

    pub fn shares_cores(self) -> bool {
        matches!(self, Self::Yield(_))
    }
}

/// Beside a busy process a yield costs a whole time slice, where a sleeper gets its core back when it is woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Yielding {
    /// For queues that deepen until they last a time slice.
    Always,
    /// Not for a while after a yield was slow.
    Warily,
}

impl Yielding {
    /// Says whether it yielded.
    pub fn give_way(self) -> bool {
        thread_local! {
            static WARY_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
        }
        let start = (self == Self::Warily).then(Instant::now);
        if start.is_some() && start < WARY_UNTIL.get() {
            return false;
        }
        thread::yield_now();
        if let Some(start) = start.filter(|start| start.elapsed() > SLOW_YIELD) {
            WARY_UNTIL.set(Some(start + WARINESS));
        }
        true
    }
}

/// Wakes one [`Sleeper`].
#[derive(Clone)]
pub(crate) struct Bell(Arc<CachePadded<(AtomicBool, Unparker)>>);

impl Bell {
    /// Call after the store that the sleeper waits for.
    #[inline]
    pub fn ring(&self) {
        if self.has_sleeper() {
            self.wake();
        }
    }

    #[inline]
    pub fn has_sleeper(&self) -> bool {
        compiler_fence(Ordering::SeqCst);
        self.asleep().load(Ordering::Relaxed)
    }

    /// As `ring`, but never missed, for events that are rare.
    #[cold]
    pub fn wake(&self) {
        if self.asleep().swap(false, Ordering::SeqCst) {
            self.0.1.unpark();
        }
    }

    /// As `wake`, and it also ends a `nap`.
    pub fn nudge(&self) {
        self.wake();
        self.0.1.unpark();
    }

    #[inline]
    fn asleep(&self) -> &AtomicBool {
        &self.0.0
    }
}

pub(crate) struct Sleeper {
    patience: Patience,
    parker: Parker,
    bell: Bell,
}

impl Sleeper {
    pub fn new(patience: Patience) -> Self {
        let parker = Parker::new();
        let bell = Bell(Arc::new(CachePadded::new((AtomicBool::new(false), parker.unparker().clone()))));
        Self { patience, parker, bell }
    }

    pub fn bell(&self) -> Bell {
        self.bell.clone()
    }

    pub fn wait_until(&self, ready: Condition) {
        if !poll(self.patience, ready) {
            self.sleep_until(ready);
        }
    }

    /// For a producer whose queue is full. That is a long wait, so it leaves a shared core to the consumer at once.
    pub fn wait_for_room(&self, has_room: Condition) {
        if self.patience.shares_cores() { self.sleep_until(has_room) } else { self.wait_until(has_room) }
    }

    /// A short sleep that ringing doesn't end.
    pub fn nap(&self) {
        self.parker.park_timeout(NAP);
    }

    pub fn sleep_until(&self, ready: Condition) {
        let mut limit = FIRST_SLEEP;
        loop {
            if !self.bell.asleep().swap(true, Ordering::SeqCst) {
                limit = FIRST_SLEEP;
            }
            fence(Ordering::SeqCst);
            // Looking a few times outlasts nearly every store buffer.
            if spin(ready, 4) {
                break;
            }
            self.parker.park_timeout(limit);
            if ready() {
                break;
            }
            limit = LONGEST_SLEEP.min(limit * 16);
        }
        self.bell.asleep().store(false, Ordering::Relaxed);
    }
}

/// Waits without sleeping for as long as `patience` allows, and says whether that was enough.
pub(crate) fn poll(patience: Patience, ready: Condition) -> bool {
    match patience {
        Patience::None => ready(),
        Patience::Endless => {
            while !spin(ready, SPINS_PER_YIELD) {
                thread::yield_now();
            }
            true
        }
        Patience::Yield(yielding) | Patience::SpinThenYield(yielding) => {
            if if patience.shares_cores() { ready() } else { spin(ready, SPINS) } {
                return true;
            }
            let start = Instant::now();
            while start.elapsed() < YIELDING && yielding.give_way() {
                if ready() {
                    return true;
                }
            }
            false
        }
    }
}

fn spin(ready: Condition, times: u32) -> bool {
    for _ in 0..times {
        if ready() {
            return true;
        }
        hint::spin_loop();
    }
    false
}
