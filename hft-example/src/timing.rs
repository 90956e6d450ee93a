//! Runs the job against the clock, at full speed or with quotes that arrive on schedule.

use crate::feed::{BLOCK_TICKS, Feed, Moment, Ready};
use crate::generate::Generator;
use crate::job::{Job, Variant};
use crate::store::{Line, Row, Store};
use crate::tick::{RawTick, Time};
use anyhow::Result;
use hdrhistogram::Histogram;
use std::iter::Peekable;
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
            if let Some(quote) = job.book.prices.filter.quote(feed.quote(symbol)) {
                job.book.windows.push(quote.symbol, quote.point);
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

    fn wait_for(&self, time: Time) {
        let (&(start, _), due) = (self.start.get_or_init(|| (Instant::now(), time)), self.due(time));
        repara::profile::wait_until_with(start + due, || {
            while let Some(left) = due.checked_sub(self.elapsed()) {
                wait(left);
            }
        });
    }

    fn elapsed(&self) -> Duration {
        self.start.get().map_or(Duration::ZERO, |(start, _)| start.elapsed())
    }
}

/// Gives the quotes that are due, as soon as there is one.
struct Paced<'a, I: Iterator> {
    quotes: Ready<Peekable<I>>,
    schedule: &'a Schedule,
    ended: Duration,
}

impl<I: Iterator<Item = RawTick> + Send> Feed for Paced<'_, I> {
    type Block = Vec<RawTick>;

    fn receive(&mut self) -> Result<Option<(Vec<RawTick>, Moment)>> {
        let schedule = self.schedule;
        if schedule.speed.is_infinite() {
            let block = self.quotes.receive()?;
            block.iter().for_each(|(ticks, _)| _ = schedule.start.get_or_init(|| (Instant::now(), ticks[0].time())));
            self.ended = schedule.elapsed();
            return Ok(block);
        }
        let Some(first) = self.quotes.0.next() else { return Ok(None) };
        schedule.wait_for(first.time());
        self.ended = schedule.elapsed();
        let due = std::iter::from_fn(|| self.quotes.0.next_if(|quote| schedule.due(quote.time()) <= self.ended));
        Ok(Some(([first].into_iter().chain(due).take(BLOCK_TICKS).collect(), Moment::now())))
    }
}

struct Clocked<'a>(&'a Schedule, Vec<Arrival>);

impl Store for Clocked<'_> {
    fn write(&mut self, Line { row, .. }: Line, _: Moment) -> Result<()> {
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
    // Growing it would stall the last stage for many milliseconds.
    let expected = quotes.size_hint().1.map_or(0, |quotes| quotes / job.settings.slide * 9 / 8);
    let mut store = Clocked(&schedule, Vec::with_capacity(expected.min(1 << 22)));
    let mut paced = Paced { quotes: Ready(quotes.peekable()), schedule: &schedule, ended: Duration::ZERO };
    job.run(variant, workers, &mut paced, &mut store)?;
    Ok(Run { arrivals: store.1, last_quote: paced.ended })
}

/// A sleep overshoots, so the last stretch is spent yielding.
pub fn wait(time: Duration) {
    match time.checked_sub(Duration::from_micros(300)) {
        Some(long) => thread::sleep(long),
        None if time.is_zero() => {}
        None => thread::yield_now(),
    }
}
