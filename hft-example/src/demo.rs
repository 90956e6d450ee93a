//! Runs all five variants on one generated feed, checks that they agree, and compares their speed.

use crate::forecast::SETTINGS;
use crate::generate::{Distribution, Generator, RATE, SYMBOLS};
use crate::job::{Job, Variant, cores};
use crate::store::Row;
use crate::timing;
use anyhow::{Result, ensure};
use clap::ValueEnum;
use hdrhistogram::Histogram;
use std::io::Write;

/// Once the windows are full, some quotes are timed at full speed, and then some arrive on schedule.
pub struct Script {
    pub symbols: usize,
    pub timed: usize,
    pub paced: usize,
}

pub const FULL: Script = Script { symbols: SYMBOLS, timed: 4_000_000, paced: 200_000 };

struct Measured {
    rows: Vec<Row>,
    quotes_per_second: f64,
    latency: Histogram<u64>,
}

pub fn run(script: &Script, mut out: impl Write) -> Result<()> {
    let Script { symbols, timed, .. } = script;
    let workers = cores();
    writeln!(
        out,
        "Forecasting {symbols} symbols, window {}, slide {}, with {workers} workers.",
        SETTINGS.window, SETTINGS.slide
    )?;
    writeln!(out, "Speed is over {timed} quotes once the windows are full; latency is at {RATE} quotes/s.\n")?;
    writeln!(out, "{:<12}{:>12}{:>10}{:>14}{:>14}", "variant", "quotes/s", "speed-up", "latency p50", "latency p99")?;
    let mut sequential: Option<Measured> = None;
    for &variant in Variant::value_variants() {
        let name = variant.name();
        let measured = measure(script, variant)?;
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

fn measure(script: &Script, variant: Variant) -> Result<Measured> {
    let (mut job, mut feed) = (Job::new(SETTINGS), Generator::new(script.symbols, Distribution::Uniform, 1));
    timing::fill(&mut job, &mut feed);
    let timed = timing::run(&mut job, variant, 0, feed.by_ref().take(script.timed), None)?;
    let paced = timing::run(&mut job, variant, 0, feed.take(script.paced), Some(1.0))?;
    let (quotes_per_second, latency) = (script.timed as f64 / timed.elapsed().as_secs_f64(), paced.latencies()?);
    Ok(Measured { rows: [timed.into_rows(), paced.into_rows()].concat(), quotes_per_second, latency })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_script_reports_every_variant() {
        let mut out = Vec::new();
        run(&Script { symbols: 1, timed: 500, paced: 100 }, &mut out).unwrap();
        let out = String::from_utf8(out).unwrap();
        assert!(
            ["sequential", "pipeline", "farm", "hash", "otf"].iter().all(|name| out.contains(&format!("\n{name} ")))
        );
        assert!(out.ends_with("agree on 24 forecasts, bit for bit.\n"), "{out}");
    }
}
