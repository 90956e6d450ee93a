use std::time::{Duration, Instant};

/// Lets posts in at a steady rate, or at once.
pub struct Schedule {
    rate: Option<u32>,
    pub start: Instant,
    pub released: u64,
}

impl Schedule {
    pub fn new(rate: Option<u32>) -> Self {
        Self { rate, start: Instant::now(), released: 0 }
    }

    /// Waits until the next post is due, and says when that was. A loop that falls behind can't hide it.
    pub fn release(&mut self) -> Instant {
        let now = Instant::now();
        let due = self.rate.map_or(now, |rate| self.start + Duration::from_secs(self.released) / rate);
        self.released += 1;
        repara::profile::wait_until(due);
        due
    }
}
