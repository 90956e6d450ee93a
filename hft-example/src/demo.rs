//! Runs all five variants on one generated feed, checks that they agree, and compares their speed.

use crate::forecast::{Forecast, Settings};
use crate::generate::{Distribution, Generator, INTERVAL, SYMBOLS};
use crate::job::{Job, Variant};
use crate::models::Model;
use crate::output::Store;
use crate::quote::{RawQuote, Time};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use hdrhistogram::Histogram;
use std::io::Write;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

pub const SETTINGS: Settings = Settings { window: 1000, slide: 25, model: Model::Parabola, horizon: None };

/// The feed has three parts: one fills the windows, one is timed at full speed, and one arrives on schedule.
pub struct Script {
    pub symbols: usize,
    pub filling: usize,
    pub timed: usize,
    pub paced: usize,
}

pub const FULL: Script = Script { symbols: SYMBOLS, filling: SYMBOLS * 1150, timed: 4_000_000, paced: 200_000 };

struct Measured {
    rows: Vec<Forecast>,
    quotes_per_second: f64,
    latency: Histogram<u64>,
}

pub fn run(script: &Script, mut out: impl Write) -> Result<()> {
    let Script { symbols, timed, .. } = script;
    let (workers, rate) = (thread::available_parallelism()?.get(), 1_000_000_000 / INTERVAL);
    writeln!(
        out,
        "Forecasting {symbols} symbols, window {}, slide {}, with {workers} workers.",
        SETTINGS.window, SETTINGS.slide
    )?;
    writeln!(out, "Speed is over {timed} quotes once the windows are full; latency is at {rate} quotes/s.\n")?;
    writeln!(out, "{:<12}{:>12}{:>10}{:>14}{:>14}", "variant", "quotes/s", "speed-up", "latency p50", "latency p99")?;
    let mut sequential: Option<Measured> = None;
    for &variant in Variant::value_variants() {
        let name = format!("{variant:?}").to_lowercase();
        let measured = measure(script, variant, workers)?;
        let reference = sequential.as_ref().unwrap_or(&measured);
        ensure!(measured.rows == reference.rows, "`{name}` does not give the rows of `sequential`");
        let speed_up = measured.quotes_per_second / reference.quotes_per_second;
        let [p50, p99] = [0.5, 0.99].map(|quantile| measured.latency.value_at_quantile(quantile) as f64 / 1000.0);
        writeln!(out, "{name:<12}{:>12.0}{speed_up:>9.2}x{p50:>11.1} µs{p99:>11.1} µs", measured.quotes_per_second)?;
        sequential.get_or_insert(measured);
    }
    let rows = sequential.map_or(0, |measured| measured.rows.len());
    Ok(writeln!(out, "\nAll five variants agree on {rows} forecasts, bit for bit.")?)
}

fn measure(script: &Script, variant: Variant, workers: usize) -> Result<Measured> {
    let (mut job, mut feed) = (Job::new(SETTINGS), Generator::new(script.symbols, Distribution::Uniform, 1));
    let mut rows = Vec::new();
    job.run(variant, workers, &mut feed.by_ref().take(script.filling), &mut rows)?;

    let starts = [Start::new(), Start::new()];
    let timed = clocked(&starts[0], &mut job, variant, workers, feed.by_ref().take(script.timed), false)?;
    let elapsed = timed.arrivals.last().map_or(Duration::MAX, |(_, at)| *at);
    let paced = clocked(&starts[1], &mut job, variant, workers, feed.take(script.paced), true)?;
    let mut latency = Histogram::new(3)?;
    for (scheduled, at) in paced.arrivals {
        latency.record(at.saturating_sub(scheduled).as_nanos() as u64)?;
    }

    rows.extend(timed.rows.into_iter().chain(paced.rows));
    // Stable, so that each symbol's order is compared too.
    rows.sort_by(|one, other| one.symbol.cmp(&other.symbol));
    Ok(Measured { rows, quotes_per_second: script.timed as f64 / elapsed.as_secs_f64(), latency })
}

/// When the first quote was received, and its own time.
type Start = OnceLock<(Instant, Time)>;

struct Clocked<'a> {
    start: &'a Start,
    rows: Vec<Forecast>,
    /// Since the start: when each row's last quote was due, and when the row came.
    arrivals: Vec<(Duration, Duration)>,
}

fn due(time: Time, first: Time) -> Duration {
    Duration::from_nanos(time.abs_diff(first))
}

impl Store for Clocked<'_> {
    fn write(&mut self, forecast: Forecast) -> Result<()> {
        let &(start, first) = self.start.wait();
        self.arrivals.push((due(forecast.time, first), start.elapsed()));
        self.rows.write(forecast)
    }
}

/// Latency counts from when a quote was due, not from when the loop got round to it, so that a stall can't hide.
fn clocked<'a>(
    start: &'a Start,
    job: &mut Job,
    variant: Variant,
    workers: usize,
    quotes: impl Iterator<Item = RawQuote>,
    is_paced: bool,
) -> Result<Clocked<'a>> {
    let mut feed = quotes.inspect(|quote| {
        let &(start, first) = start.get_or_init(|| (Instant::now(), quote.time));
        while is_paced && start.elapsed() < due(quote.time, first) {
            thread::yield_now();
        }
    });
    let mut store = Clocked { start, rows: Vec::new(), arrivals: Vec::new() };
    job.run(variant, workers, &mut feed, &mut store)?;
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_script_reports_every_variant() {
        let mut out = Vec::new();
        run(&Script { symbols: 1, filling: 1000, timed: 500, paced: 100 }, &mut out).unwrap();
        let out = String::from_utf8(out).unwrap();
        assert!(
            ["sequential", "pipeline", "farm", "hash", "otf"].iter().all(|name| out.contains(&format!("\n{name} ")))
        );
        assert!(out.ends_with("agree on 25 forecasts, bit for bit.\n"), "{out}");
    }
}
