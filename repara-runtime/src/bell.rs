//! Waiting and waking.
//!
//! A producer publishes an item, then looks whether the consumer sleeps. A consumer says that it sleeps, then looks for
//! an item. For one of them to see the other, both need a full fence, and a fence for each item costs several times
//! the hop itself. So only the sleeper has one. The producer's store may then still be in its core's store buffer when
//! the sleeper looks, for some tens of nanoseconds. To cover that, every sleep is timed and followed by another look:
//! a missed wake costs [`FIRST_SLEEP`], never a hang. The limit grows quickly, so an idle thread costs nothing.

use crate::options::Wait;
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{Parker, Unparker};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence, fence};
use std::time::{Duration, Instant};
use std::{hint, thread};

const SPINS: u32 = 16;
pub(crate) const SHORT_RUN: usize = 32;
const YIELDING: Duration = Duration::from_micros(20);
const FIRST_SLEEP: Duration = Duration::from_millis(4);
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Even a spinner gives way this often, or threads that share a core would each wait out a whole time slice.
const SPINS_PER_YIELD: u32 = 512;

/// What a thread does before it sleeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    None,
    /// For threads that share cores: spinning would keep out the very thread that is waited for.
    Yield,
    SpinThenYield,
    Endless,
}

impl Patience {
    pub fn of(wait: Wait, is_crowded: bool) -> Self {
        match wait {
            Wait::Block => Self::None,
            Wait::Adaptive if is_crowded => Self::Yield,
            Wait::Adaptive => Self::SpinThenYield,
            Wait::Spin => Self::Endless,
        }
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
        self.asleep().swap(false, Ordering::SeqCst);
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

    pub fn wait_until(&self, mut ready: impl FnMut() -> bool) {
        if !poll(self.patience, &mut ready) {
            self.sleep_until(ready);
        }
    }

    /// Call after taking `items`, before looking for more. A consumer that keeps pace with its producer an item at a time
    /// never finds its queue empty, yet spends a whole core on cache misses while a thread with real work waits.
    #[inline]
    pub fn give_way_after(&self, items: usize) {
        if items < SHORT_RUN && self.patience == Patience::Yield {
            thread::yield_now();
        }
    }

    /// A short sleep that ringing doesn't end.
    pub fn nap(&self) {
        self.parker.park_timeout(Duration::from_millis(1));
    }

    pub fn sleep_until(&self, mut ready: impl FnMut() -> bool) {
        let mut limit = FIRST_SLEEP;
        loop {
            if !self.bell.asleep().swap(true, Ordering::SeqCst) {
                limit = FIRST_SLEEP;
            }
            fence(Ordering::SeqCst);
            // Looking a few times outlasts nearly every store buffer.
            if spin(&mut ready, 4) {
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
pub(crate) fn poll(patience: Patience, mut ready: impl FnMut() -> bool) -> bool {
    match patience {
        Patience::None => ready(),
        Patience::Endless => {
            while !spin(&mut ready, SPINS_PER_YIELD) {
                thread::yield_now();
            }
            true
        }
        Patience::Yield | Patience::SpinThenYield => {
            if if patience == Patience::Yield { ready() } else { spin(&mut ready, SPINS) } {
                return true;
            }
            let start = Instant::now();
            while start.elapsed() < YIELDING {
                thread::yield_now();
                if ready() {
                    return true;
                }
            }
            false
        }
    }
}

fn spin(mut ready: impl FnMut() -> bool, times: u32) -> bool {
    for _ in 0..times {
        if ready() {
            return true;
        }
        hint::spin_loop();
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;

    /// Starts a sleeper, and returns once it has taken its last look before it sleeps.
    fn asleep_until(flag: Arc<AtomicBool>) -> (Bell, mpsc::Receiver<()>) {
        let sleeper = Sleeper::new(Patience::None);
        let bell = sleeper.bell();
        let ((looked, looks), (done, finished)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            sleeper.sleep_until(|| {
                let ready = flag.load(Ordering::Acquire);
                let _ = looked.send(());
                ready
            });
            done.send(())
        });
        looks.iter().nth(3).unwrap();
        (bell, finished)
    }

    #[test]
    fn ringing_wakes_once() {
        let flag = Arc::new(AtomicBool::new(false));
        let (bell, finished) = asleep_until(flag.clone());
        assert!(bell.has_sleeper());
        flag.store(true, Ordering::Release);
        bell.ring();
        finished.recv_timeout(Duration::from_secs(30)).unwrap();
        assert!(!bell.has_sleeper());
    }

    #[test]
    fn a_missed_ring_is_not_a_hang() {
        let flag = Arc::new(AtomicBool::new(false));
        let (_bell, finished) = asleep_until(flag.clone());
        flag.store(true, Ordering::Release);
        finished.recv_timeout(Duration::from_secs(30)).unwrap();
    }
}
