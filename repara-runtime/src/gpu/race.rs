//! Decides whether a loop's items go to the device or to threads. Times are in nanoseconds, and add up over its calls.
//!
//! The faster way runs for a long stretch, and the other then gets a short trial.

use crate::constants::MARGIN;

/// About what it takes to load a driver and compile. A loop that has run for less would only lose by that.
const BEFORE_FIRST_TRIAL: u64 = 500_000_000;
const TRIAL: u64 = 100_000_000;
/// The winner runs for this many times as long as the trial took.
const THRIFT: u64 = 30;

pub(super) struct Race {
    pub is_on_device: bool,
    /// The time for an item on threads, and on the device, in the last stretch of each.
    pub costs: [Option<f64>; 2],
    is_trial: bool,
    /// Of this stretch.
    length: u64,
    time: u64,
    items: u64,
}

impl Race {
    pub const NEW: Self =
        Self { is_on_device: false, costs: [None; 2], is_trial: false, length: BEFORE_FIRST_TRIAL, time: 0, items: 0 };

    /// Another call may have changed the way since these items began.
    pub fn record(&mut self, were_on_device: bool, time: u64, items: u64) {
        if were_on_device == self.is_on_device {
            (self.time, self.items) = (self.time + time, self.items + items);
        }
    }

    pub fn is_over_after(&self, more: u64) -> bool {
        self.time + more >= self.length
    }

    /// Begins the next stretch, if this one is over.
    pub fn advance(&mut self) {
        if !self.is_over_after(0) {
            return;
        }
        let (time, items) = (std::mem::take(&mut self.time), std::mem::take(&mut self.items));
        self.costs[usize::from(self.is_on_device)] = Some(time as f64 / items as f64);
        (self.is_on_device, self.length) = match (self.is_trial, self.costs) {
            (true, [Some(threads), Some(device)]) => (device * MARGIN < threads, THRIFT * time),
            _ => (!self.is_on_device, TRIAL),
        };
        self.is_trial = !self.is_trial;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a minute that is spent on the device.
    fn share_on_device(race: &mut Race, costs: [u64; 2]) -> f64 {
        let on_device = (0..60_000).filter(|_| {
            let is_on_device = race.is_on_device;
            race.record(is_on_device, 1_000_000, 1_000_000 / costs[usize::from(is_on_device)]);
            race.advance();
            is_on_device
        });
        on_device.count() as f64 / 60_000.0
    }

    #[test]
    fn the_device_is_used_only_while_it_is_faster() {
        let mut race = Race::NEW;
        assert!(share_on_device(&mut race, [1000, 100]) > 0.95);
        assert!(share_on_device(&mut race, [100, 1000]) < 0.09);
        assert!(share_on_device(&mut race, [100, 100]) < 0.04);
        assert!(share_on_device(&mut race, [100, 50]) > 0.9);
    }
}
