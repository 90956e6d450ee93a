//! Whether the process leaves cores idle. That stands in for a thread's own state, where the system doesn't tell it.

use super::sync::{self, Lock};
use cpu_time::ProcessTime;

/// The nanoseconds over which the load is measured. Windows counts CPU time in steps of half as much.
const WINDOW: u64 = 32_000_000;

/// Times are in nanoseconds.
#[derive(Default)]
struct Meter {
    since: u64,
    cpu_time: u64,
    /// The cores that were busy in the last window, if that has only just ended.
    load: Option<f64>,
}

impl Meter {
    fn has_idle_core(&mut self, now: u64, cpu_time: u64, cores: usize) -> bool {
        let time = now - self.since;
        if time >= WINDOW {
            // A longer window began before this loop did.
            let load = (time < 2 * WINDOW).then(|| cpu_time.saturating_sub(self.cpu_time) as f64 / time as f64);
            *self = Self { since: now, cpu_time, load };
        }
        self.load.is_some_and(|load| load + 0.5 < cores as f64)
    }
}

pub(crate) fn has_idle_core(cores: usize) -> bool {
    static METER: Lock<Meter> = Lock::new(Meter { since: 0, cpu_time: 0, load: None });
    let Ok(cpu_time) = ProcessTime::try_now() else { return true };
    let mut meter = METER.lock();
    meter.has_idle_core(sync::now(), cpu_time.as_duration().as_nanos() as u64, cores)
}

#[cfg(test)]
mod tests {
    use super::{Meter, WINDOW};

    #[test]
    fn a_core_is_idle_only_if_it_has_just_been_seen_so() {
        let (mut meter, start) = (Meter::default(), 100 * WINDOW);
        assert!(!meter.has_idle_core(start, 0, 2), "the process was idle before the loop");
        assert!(!meter.has_idle_core(start + WINDOW, 2 * WINDOW, 2), "both cores are busy");
        assert!(meter.has_idle_core(start + 2 * WINDOW, 3 * WINDOW, 2), "one thread is blocked");
        assert!(meter.has_idle_core(start + 2 * WINDOW + 1, 3 * WINDOW, 2), "it holds until the next window");
    }
}
