//! How long each thread waits.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    ForItems,
    ForRoom,
}

#[derive(Default)]
pub(crate) struct Waits([AtomicU64; 2]);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Waits>>> = const { RefCell::new(None) };
}

/// Gives the thread back to the pipeline around this one, when it is dropped.
pub(crate) struct Counting(Option<Arc<Waits>>);

impl Waits {
    pub fn count_here(waits: Option<Arc<Self>>) -> Counting {
        Counting(CURRENT.replace(waits))
    }

    pub fn of(&self, waiting: Waiting) -> Duration {
        Duration::from_nanos(self.0[waiting as usize].load(Relaxed))
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// Counts until it is dropped.
pub(crate) struct Stopwatch(Waiting, Instant);

impl Waiting {
    #[must_use]
    pub fn begin(self) -> Option<Stopwatch> {
        CURRENT.with_borrow(Option::is_some).then(|| Stopwatch(self, Instant::now()))
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let waited = self.1.elapsed().as_nanos() as u64;
        CURRENT.with_borrow(|waits| {
            waits.iter().for_each(|waits| _ = waits.0[self.0 as usize].fetch_add(waited, Relaxed))
        });
    }
}
