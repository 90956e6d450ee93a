use super::{Findings, Table, cores, plot, progress, with_full_windows};
use crate::arguments::{trial_time, up_to};
use crate::forecast::SETTINGS;
use crate::generate::{Distribution, RATE, SYMBOLS};
use crate::job::Variant;
use crate::timing::{self, Arrival};
use anyhow::Result;
use clap::ValueEnum;
use std::path::PathBuf;
use std::time::Duration;

/// The plot shows the mean in each of this many stretches.
const POINTS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Quotes a second
    #[arg(long, value_name = "R", default_value_t = RATE, value_parser = up_to(10_000_000))]
    rate: usize,
    /// Workers in each farm [default: one for each core, or none while that is faster]
    #[arg(long, value_name = "N", value_parser = up_to(1024))]
    workers: Option<usize>,
    /// How many symbols
    #[arg(long, value_name = "N", default_value_t = SYMBOLS, value_parser = up_to(100_000))]
    symbols: usize,
    /// How long each variant runs
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = trial_time)]
    duration: Duration,
    /// Where the plot goes
    #[arg(long, short, value_name = "FILE", default_value = "latency.svg")]
    pub output: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<Findings> {
    let (mut job, mut feed) = with_full_windows(SETTINGS, args.symbols, Distribution::Uniform);
    let progress = progress(Variant::value_variants().len())?;
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for &variant in Variant::value_variants() {
        progress.set_message(variant.name());
        let quotes = feed.by_ref().take((args.rate as f64 * args.duration.as_secs_f64()) as usize);
        let run =
            timing::run(&mut job, variant, args.workers.unwrap_or(0), quotes, Some(args.rate as f64 / RATE as f64))?;
        let latencies = run.latencies()?;
        let figures =
            [latencies.mean(), latencies.value_at_quantile(0.5) as f64, latencies.value_at_quantile(0.99) as f64];
        rows.push((
            variant.name(),
            figures.map(|nanoseconds| (!latencies.is_empty()).then_some(nanoseconds / 1e3)).into(),
        ));
        let stretches = run.arrivals.chunks(run.arrivals.len().div_ceil(POINTS).max(1));
        lines.push((variant.name(), stretches.map(mean).collect()));
        progress.inc(1);
    }
    let title =
        format!("Latency at {} quotes a second with {} workers, in µs", args.rate, args.workers.unwrap_or_else(cores));
    let svg = plot::lines(&title, "seconds", "mean latency, µs", &lines)?;
    Ok(Findings {
        svg,
        table: Table { title, columns: ["mean", "p50", "p99"].map(String::from).into(), rows, decimals: 1 },
    })
}

/// The stretch's end in seconds, and its mean latency in µs.
fn mean(stretch: &[Arrival]) -> (f64, f64) {
    let total: Duration = stretch.iter().map(Arrival::latency).sum();
    (stretch[stretch.len() - 1].due.as_secs_f64(), total.as_secs_f64() * 1e6 / stretch.len() as f64)
}
