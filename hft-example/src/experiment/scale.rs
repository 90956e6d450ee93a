use super::{DISTRIBUTIONS, FARMS, Findings, Table, plot, progress, with_full_windows};
use crate::arguments::{trial_time, up_to};
use crate::forecast::{SETTINGS, Settings};
use crate::generate::SYMBOLS;
use crate::job::Variant;
use crate::timing;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// Long enough that the real work of 20 workers fits on 2 cores beside it.
const SLEEP: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Args {
    /// Workers in each farm
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = up_to(1024))]
    workers: usize,
    /// How many symbols
    #[arg(long, value_name = "N", default_value_t = SYMBOLS, value_parser = up_to(100_000))]
    symbols: usize,
    /// How long a run would take with a perfect speed-up
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = trial_time)]
    duration: Duration,
    /// Where the plot goes
    #[arg(long, short, value_name = "FILE", default_value = "scale.svg")]
    pub output: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<Findings> {
    let progress = progress(DISTRIBUTIONS.len() * (FARMS.len() + 1))?;
    let mut rows = Vec::new();
    for (name, distribution) in DISTRIBUTIONS {
        let (mut job, mut feed) =
            with_full_windows(Settings { simulated_work: SLEEP, ..SETTINGS }, args.symbols, distribution);
        let mut forecasts_per_second = |variant: Variant, workers: usize| -> Result<f64> {
            progress.set_message(format!("{name}: {}", variant.name()));
            let forecasts = args.duration.div_duration_f64(SLEEP).ceil() as usize * workers;
            let run = timing::run(&mut job, variant, workers, feed.by_ref().take(forecasts * SETTINGS.slide), None)?;
            progress.inc(1);
            Ok(run.arrivals.len() as f64 / run.elapsed().as_secs_f64())
        };
        let sequential = forecasts_per_second(Variant::Sequential, 1)?;
        let speed_ups = FARMS.iter().map(|&variant| {
            Ok(Some(forecasts_per_second(variant, args.workers)? / sequential).filter(|ratio| ratio.is_finite()))
        });
        rows.push((name.to_owned(), speed_ups.collect::<Result<_>>()?));
    }
    let title = format!("Speed-up with {} workers on simulated work: each forecast sleeps for {SLEEP:?}", args.workers);
    let table = Table { title, columns: FARMS.map(Variant::name).into(), rows, decimals: 1 };
    Ok(Findings { svg: plot::bars(&table, "", "times as fast as sequential")?, table })
}
