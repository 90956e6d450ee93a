//! How a collector waits.
//!
//! Where threads outnumber cores, waking the collector for each result would take a worker's core each time. Items
//! already wait for milliseconds to enter a saturated farm, so there the collector naps, and takes results in bulk.

use crate::bell::{Bell, Condition, Sleeper};
use crate::damper::{Damper, LONG_RUN};
use crate::pace;
use crate::profile::Waiting;
use crate::queue::Settings;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// For each time that the farm is found saturated.
const NAPS: u32 = 8;

/// Tells the collector how busy the farm is.
#[derive(Clone)]
pub(crate) struct Saturation {
    naps_left: Arc<CachePadded<AtomicU32>>,
    naps: u32,
    collector: Bell,
}

impl Saturation {
    /// The emitter is about to wait for room, which leaves its core to the collector.
    pub fn report(&self) {
        pace::note_back_pressure();
        self.naps_left.store(self.naps, Relaxed);
        self.collector.nudge();
    }

    /// A worker has run out of jobs.
    pub fn end(&self) {
        if self.naps_left.swap(0, Relaxed) > 0 {
            self.collector.nudge();
        }
    }
}

pub(super) struct Rest {
    sleeper: Sleeper,
    saturation: Saturation,
    damper: Damper,
}

impl Rest {
    pub fn new(queues: Settings) -> Self {
        let (sleeper, naps) = (Sleeper::new(queues.patience), if queues.allow_naps() { NAPS } else { 0 });
        Self {
            saturation: Saturation { naps_left: Arc::default(), naps, collector: sleeper.bell() },
            sleeper,
            damper: queues.damper(),
        }
    }

    pub fn bell(&self) -> Bell {
        self.sleeper.bell()
    }

    pub fn saturation(&self) -> Saturation {
        self.saturation.clone()
    }

    /// Call after each round, which took `results`. Returns once there is more to do.
    pub fn after(&mut self, results: usize, is_ready: Condition) {
        if results < LONG_RUN {
            let _waiting = Waiting::ForItems.begin();
            match self.saturation.naps_left.fetch_update(Relaxed, Relaxed, |naps| naps.checked_sub(1)) {
                Ok(_) => self.sleeper.nap(),
                Err(_) => self.damper.pause_after(results, LONG_RUN),
            }
            self.sleeper.wait_until(is_ready);
        }
    }
}
