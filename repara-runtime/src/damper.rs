//! Keeps a consumer from treading on its producer's heels.
//!
//! Each look at a queue takes a cache line from the producer. A consumer that keeps pace with a quick stream a few items
//! at a time slows the producer severalfold, which keeps the runs short. So after a short run of a quick stream it waits
//! for a long one to gather. A slow stream, whose latency would show it, is never held up.

use crate::bell::Patience;
use std::hint;
use std::time::{Duration, Instant};

/// A run that is long enough.
pub(crate) const LONG_RUN: usize = 256;
/// A stream is quick if its items come closer together than this.
const QUICK: Duration = Duration::from_micros(2);
const LONGEST_PAUSE: Duration = Duration::from_micros(50);

pub(crate) struct Damper {
    patience: Patience,
    /// No longer run can be expected of the queue.
    long_run: usize,
    last_run: Instant,
}

impl Damper {
    pub fn new(patience: Patience, capacity: usize) -> Self {
        Self { patience, long_run: LONG_RUN.min(capacity / 4), last_run: Instant::now() }
    }

    /// Call between looks, with what the last one found. `wanted` is how many would have been taken.
    pub fn pause_after(&mut self, found: usize, wanted: usize) {
        let (Patience::Yield(yielding) | Patience::SpinThenYield(yielding)) = self.patience else { return };
        let (now, wanted) = (Instant::now(), wanted.min(self.long_run));
        let elapsed = now - std::mem::replace(&mut self.last_run, now);
        if (1..wanted).contains(&found) && elapsed < QUICK * found as u32 {
            if self.patience.shares_cores() {
                // The producer may be waiting for this very core.
                yielding.give_way();
                return;
            }
            let pause = LONGEST_PAUSE.min(elapsed * wanted as u32 / found as u32);
            while now.elapsed() < pause {
                hint::spin_loop();
            }
        }
    }
}
