use super::{FARMS, Findings, Table, cores, plot, progress};
use crate::arguments::{duration, name_of, refuse_to_overwrite, up_to};
use crate::demo::SETTINGS;
use crate::forecast::Settings;
use crate::input::CsvFeed;
use crate::job::{Job, Variant};
use crate::models::Model;
use crate::quote::{Feed, RawQuote};
use crate::timing::{self, Arrival};
use anyhow::{Context, Result, ensure};
use same_file::Handle;
use std::path::PathBuf;
use std::time::Duration;

/// The file is held in memory, so that reading it isn't timed.
const MOST_QUOTES: usize = 100_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// CSV of quotes, as for `run`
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
    /// Quotes in a window
    #[arg(long, value_name = "N", default_value_t = SETTINGS.window, value_parser = up_to(10_000_000))]
    window: usize,
    /// A symbol's quotes from one window to the next
    #[arg(long, value_name = "N", default_value_t = SETTINGS.slide, value_parser = up_to(10_000_000))]
    slide: usize,
    /// The curve to fit
    #[arg(long, default_value = "parabola")]
    model: Model,
    /// Where the plot goes
    #[arg(long, short, value_name = "FILE", default_value = "workers.svg")]
    pub output: PathBuf,
}

pub(super) fn read(args: &Args) -> Result<Vec<RawQuote>> {
    let name = name_of(&args.file);
    let input = Handle::from_path(&args.file).with_context(|| format!("cannot open {name}"))?;
    refuse_to_overwrite(&input, &name, &args.output)?;
    let mut feed = CsvFeed::new(input.as_file(), &name)?;
    let quotes: Vec<_> =
        std::iter::from_fn(|| feed.receive().transpose()).take(MOST_QUOTES + 1).collect::<Result<_>>()?;
    ensure!(quotes.len() <= MOST_QUOTES, "{name} has more than the {MOST_QUOTES} quotes that can be replayed");
    Ok(quotes)
}

pub(super) fn run(args: &Args, quotes: &[RawQuote]) -> Result<Findings> {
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

fn fewest_workers(args: &Args, quotes: &[RawQuote], variant: Variant, speed: usize) -> Result<Option<usize>> {
    for workers in 1..=args.workers {
        let mut job = Job::new(Settings { window: args.window, slide: args.slide, model: args.model, ..SETTINGS });
        let run = timing::run(&mut job, variant, workers, quotes.iter().copied(), Some(speed as f64))?;
        let latest = run.arrivals.iter().map(Arrival::latency).max();
        if latest.context("no window ever filled: try a smaller --window")? <= args.deadline {
            return Ok(Some(workers));
        }
    }
    Ok(None)
}
