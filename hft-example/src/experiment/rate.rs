use super::{DISTRIBUTIONS, Findings, Table, cores, plot, progress, with_full_windows};
use crate::arguments::{trial_time, up_to};
use crate::forecast::{SETTINGS, Settings};
use crate::generate::{Generator, RATE, SYMBOLS};
use crate::job::{Job, Variant};
use crate::timing;
use anyhow::Result;
use clap::ValueEnum;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A rate is sustained if the trial ends no more than this share of its length late.
const LATENESS: f64 = 0.03;
const TRIALS: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// Workers in each farm [default: one for each core, or none while that is faster]
    #[arg(long, value_name = "N", value_parser = up_to(1024))]
    workers: Option<usize>,
    /// How many symbols
    #[arg(long, value_name = "N", default_value_t = SYMBOLS, value_parser = up_to(100_000))]
    symbols: usize,
    /// The length of each trial
    #[arg(long, value_name = "DURATION", default_value = "500ms", value_parser = trial_time)]
    duration: Duration,
    /// Where the plot goes
    #[arg(long, short, value_name = "FILE", default_value = "rate.svg")]
    pub output: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<Findings> {
    let (variants, windows) = (Variant::value_variants(), [1000, 2000]);
    let progress = progress(variants.len() * windows.len() * DISTRIBUTIONS.len())?;
    let mut rows = Vec::new();
    for window in windows {
        for (name, distribution) in DISTRIBUTIONS {
            let (mut job, mut feed) = with_full_windows(Settings { window, ..SETTINGS }, args.symbols, distribution);
            let label = format!("{name}, window {window}");
            let rates = variants.iter().map(|&variant| {
                progress.set_message(format!("{label}: {}", variant.name()));
                let rate = highest_rate(&mut job, &mut feed, variant, args)?;
                progress.inc(1);
                Ok(rate.map(|rate| rate / 1e6))
            });
            let rates = rates.collect::<Result<_>>()?;
            rows.push((label, rates));
        }
    }
    let title = format!(
        "Highest sustained rate with {} workers, in millions of quotes a second",
        args.workers.unwrap_or_else(cores)
    );
    let table = Table { title, columns: variants.iter().map(|variant| variant.name()).collect(), rows, decimals: 3 };
    Ok(Findings { svg: plot::bars(&table, "", "million quotes/s")?, table })
}

/// Starts from the rate at which the variant takes quotes that are always ready, and lowers that until it keeps up with
/// quotes that arrive on schedule.
fn highest_rate(job: &mut Job, feed: &mut Generator, variant: Variant, args: &Args) -> Result<Option<f64>> {
    let (mut start, mut count) = (None, 0u64);
    let for_one_trial = feed.by_ref().take_while(|_| {
        count += 1;
        count % 1024 != 1 || start.get_or_insert_with(Instant::now).elapsed() < args.duration
    });
    let elapsed = timing::run(job, variant, args.workers.unwrap_or(0), for_one_trial, None)?.elapsed();
    let mut rate = count as f64 / elapsed.as_secs_f64();
    for _ in 0..TRIALS {
        let quotes = feed.by_ref().take((rate * args.duration.as_secs_f64()) as usize);
        let elapsed = timing::run(job, variant, args.workers.unwrap_or(0), quotes, Some(rate / RATE as f64))?.elapsed();
        if elapsed <= args.duration.mul_f64(1.0 + LATENESS) {
            return Ok(Some(rate));
        }
        rate *= 0.95;
    }
    Ok(None)
}
