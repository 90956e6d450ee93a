//! Runs the job against the clock, at full speed or with quotes that arrive on schedule.

use crate::feed::{Moment, Ready};
use crate::generate::Generator;
use crate::job::{Job, Variant};
use crate::store::{Row, Store};
use crate::tick::{RawTick, Time};
use anyhow::Result;
use hdrhistogram::Histogram;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

/// Fills every symbol's window, each to a different point in its slide, without fitting any.
pub fn fill(job: &mut Job, feed: &mut Generator) {
    let (window, slide) = (job.settings.window, job.settings.slide);
    // At one and a half windows, a symbol's memory has stopped growing.
    let full = window * 3 / 2;
    for round in 0..full + slide {
        for symbol in (0..feed.symbols()).filter(|symbol| round < full + symbol % slide) {
            if let Some(quote) = job.filter.quote(feed.quote(symbol)) {
                job.windows.push(quote.symbol, quote.point);
            }
        }
    }
}

/// A forecast, with the times since the start at which its last quote was due and at which it came.
pub struct Arrival {
    pub row: Row,
    pub due: Duration,
    pub came: Duration,
}

impl Arrival {
    /// From when the quote was due, not from when the loop got round to it, so that a stall can't hide.
    pub fn latency(&self) -> Duration {
        self.came.saturating_sub(self.due)
    }
}

pub struct Run {
    pub arrivals: Vec<Arrival>,
    /// When the last quote was taken.
    last_quote: Duration,
}

impl Run {
    /// From the first quote to the last quote or forecast. Setting a variant up is not part of it.
    pub fn elapsed(&self) -> Duration {
        self.arrivals.last().map_or(Duration::ZERO, |arrival| arrival.came).max(self.last_quote)
    }

    /// The seconds for each forecast, once the first `settling` of them have come.
    pub fn settled_pace(&self, settling: usize) -> f64 {
        (self.elapsed() - self.arrivals[settling].came).as_secs_f64() / (self.arrivals.len() - settling - 1) as f64
    }

    /// In nanoseconds.
    pub fn latencies(&self) -> Result<Histogram<u64>> {
        let mut latencies = Histogram::new(3)?;
        for arrival in &self.arrivals {
            latencies.record(arrival.latency().as_nanos() as u64)?;
        }
        Ok(latencies)
    }

    /// Each symbol's together, in the order that they came.
    pub fn into_rows(self) -> Vec<Row> {
        let mut rows: Vec<Row> = self.arrivals.into_iter().map(|arrival| arrival.row).collect();
        rows.sort_by_key(|row| row.forecast.symbol);
        rows
    }
}

struct Schedule {
    /// When the first quote was taken, and its own time.
    start: OnceLock<(Instant, Time)>,
    speed: f64,
}

impl Schedule {
    fn due(&self, time: Time) -> Duration {
        Duration::from_nanos(((time - self.start.wait().1).max(0) as f64 / self.speed) as u64)
    }

    /// Returns when the quote was due, which is never before the one before it was.
    #[inline(never)]
    fn wait_for(&self, time: Time, earlier: Duration) -> Duration {
        let &(start, _) = self.start.get_or_init(|| (Instant::now(), time));
        let due = earlier.max(self.due(time));
        if self.speed.is_finite() {
            repara::profile::wait_until_with(start + due, || {
                while let Some(left) = due.checked_sub(self.elapsed()) {
                    wait(left);
                }
            });
        }
        due
    }

    fn elapsed(&self) -> Duration {
        self.start.get().map_or(Duration::ZERO, |(start, _)| start.elapsed())
    }
}

/// Gives each quote when it is due. The standard adaptors would be calls, whose result waits for the job's last cache miss.
struct Paced<'a, I> {
    quotes: I,
    schedule: &'a Schedule,
    due: Duration,
    ended: &'a mut Duration,
}

impl<I: Iterator<Item = RawTick>> Iterator for Paced<'_, I> {
    type Item = RawTick;

    #[inline(always)]
    fn next(&mut self) -> Option<RawTick> {
        let Some(quote) = self.quotes.next() else {
            *self.ended = self.schedule.elapsed();
            return None;
        };
        if self.schedule.speed.is_finite() || self.schedule.start.get().is_none() {
            self.due = self.schedule.wait_for(quote.time(), self.due);
        }
        Some(quote)
    }
}

struct Clocked<'a>(&'a Schedule, Vec<Arrival>);

impl Store for Clocked<'_> {
    fn write(&mut self, row: Row, _: Moment) -> Result<()> {
        self.1.push(Arrival { due: self.0.due(row.forecast.time), came: self.0.elapsed(), row });
        Ok(())
    }
}

/// With a `speed`, quotes arrive at their own times, that many times faster.
pub fn run(
    job: &mut Job,
    variant: Variant,
    workers: usize,
    quotes: impl Iterator<Item = RawTick> + Send,
    speed: Option<f64>,
) -> Result<Run> {
    let schedule = Schedule { start: OnceLock::new(), speed: speed.unwrap_or(f64::INFINITY) };
    let (mut store, mut last_quote) = (Clocked(&schedule, Vec::new()), Duration::ZERO);
    let paced = Paced { quotes, schedule: &schedule, due: Duration::ZERO, ended: &mut last_quote };
    job.run(variant, workers, &mut Ready::new(paced), &mut store)?;
    Ok(Run { arrivals: store.1, last_quote })
}

/// A sleep overshoots, so the last stretch is spent yielding.
pub fn wait(time: Duration) {
    match time.checked_sub(Duration::from_micros(300)) {
        Some(long) => thread::sleep(long),
        None if time.is_zero() => {}
        None => thread::yield_now(),
    }
}
