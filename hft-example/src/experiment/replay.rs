use super::{FARMS, Findings, Table, cores, plot, progress};
use crate::arguments::{Curve, duration, up_to};
use crate::feed::{Block, Feed};
use crate::input::{Input, InputOptions};
use crate::job::{Job, Variant};
use crate::overwrite;
use crate::stop::Stop;
use crate::tick::RawTick;
use crate::timing::{self, Arrival};
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::time::Duration;

/// The file is held in memory, so that reading it isn't timed.
const MOST_TICKS: usize = 100_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// A file of ticks, as for `run`
    file: PathBuf,
    /// How many times faster than its own times the file is replayed
    #[arg(long, value_name = "N,..", required = true, value_delimiter = ',', value_parser = up_to(1_000_000_000))]
    speed: Vec<usize>,
    /// The most workers to try
    #[arg(long, value_name = "N", default_value_t = cores(), value_parser = up_to(1024))]
    workers: usize,
    /// A variant keeps up if no forecast is later than this
    #[arg(long, value_name = "DURATION", default_value = "20ms", value_parser = duration)]
    deadline: Duration,
    #[command(flatten)]
    curve: Curve,
    /// Where the plot goes
    #[arg(long, short, value_name = "FILE", default_value = "workers.svg")]
    pub output: PathBuf,
    #[command(flatten)]
    input: InputOptions,
}

pub(super) fn read(args: &Args) -> Result<Vec<RawTick>> {
    [&args.file]
        .into_iter()
        .chain(&args.input.trades)
        .try_for_each(|input| overwrite::refuse("input", input, &args.output))?;
    let ((mut input, mut merge), mut ticks) =
        (Input::open(std::slice::from_ref(&args.file), &args.input, &Stop::default())?, Vec::new());
    while let Some((block, _)) = input.receive()? {
        for tick in merge.ticks(block.parse()) {
            ensure!(
                ticks.len() < MOST_TICKS,
                "{} has more than the {MOST_TICKS} ticks that can be replayed",
                input.name
            );
            ticks.push(tick?);
        }
    }
    Ok(ticks)
}

pub(super) fn run(args: &Args, quotes: &[RawTick]) -> Result<Findings> {
    let progress = progress(args.speed.len() * FARMS.len())?;
    let mut rows = Vec::new();
    for &speed in &args.speed {
        let fewest = FARMS.iter().map(|&variant| {
            progress.set_message(format!("{speed}x: {}", variant.name()));
            let fewest = fewest_workers(args, quotes, variant, speed)?;
            progress.inc(1);
            Ok(fewest.map(|workers| workers as f64))
        });
        rows.push((format!("{speed}x"), fewest.collect::<Result<_>>()?));
    }
    let title =
        format!("Fewest workers, of up to {}, that keep every forecast within {:?}", args.workers, args.deadline);
    let table = Table { title, columns: FARMS.map(Variant::name).into(), rows, decimals: 0 };
    Ok(Findings { svg: plot::bars(&table, "speed of the replay (no bar: none keeps up)", "workers")?, table })
}

fn fewest_workers(args: &Args, quotes: &[RawTick], variant: Variant, speed: usize) -> Result<Option<usize>> {
    for workers in 1..=args.workers {
        let mut job = Job::new(args.curve.settings());
        let run = timing::run(&mut job, variant, workers, quotes.iter().copied(), Some(speed as f64))?;
        let latest = run.arrivals.iter().map(Arrival::latency).max();
        if latest.context("no window ever filled: try a smaller --window")? <= args.deadline {
            return Ok(Some(workers));
        }
    }
    Ok(None)
}
