//! How much of a queue is used. Small items need thousands in flight to pay for a switch of threads; as many slow ones
//! would only hold memory and add delay.

use std::time::{Duration, Instant};

pub(crate) struct Depth {
    now: usize,
    least: usize,
    most: usize,
    /// The queue deepens when it turns over faster than this, and gets shallower when it takes eight times as long.
    turnover: Duration,
    sent: usize,
    since: Instant,
}

impl Depth {
    pub fn new(least: usize, most: usize, turnover: Duration) -> Self {
        Self { now: least, least, most, turnover, sent: 0, since: Instant::now() }
    }

    /// As last reviewed.
    #[cfg(feature = "cluster")]
    #[inline]
    pub fn now(&self) -> usize {
        self.now
    }

    pub fn adapts(&self) -> bool {
        self.least < self.most
    }

    pub fn count(&mut self, items: usize) {
        self.sent = self.sent.saturating_add(items);
    }

    pub fn reviewed(&mut self) -> usize {
        if self.sent >= self.now && self.adapts() {
            let reviewed = Instant::now();
            let turnover = reviewed - self.since;
            if turnover < self.turnover {
                self.now = self.most.min(self.now * 2);
            } else if turnover > 8 * self.turnover {
                self.now = self.least.max(self.now / 2);
            }
            (self.sent, self.since) = (0, reviewed);
        }
        self.now
    }
}
