//! The experiments of *Data Stream Processing via Code Annotations*, on this machine.

mod latency;
mod plot;
mod rate;
mod replay;
mod scale;
mod table;

use crate::arguments::name_of;
use crate::forecast::Settings;
use crate::generate::{Distribution, Generator};
use crate::job::{Job, Variant, cores};
use crate::timing;
use anyhow::{Context, Result};
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use table::Table;

const DISTRIBUTIONS: [(&str, Distribution); 3] =
    [("uniform", Distribution::Uniform), ("nasdaq", Distribution::Nasdaq), ("skewed", Distribution::Skewed(0.2))];
const FARMS: [Variant; 3] = [Variant::Farm, Variant::Hash, Variant::Otf];

#[derive(Subcommand)]
pub enum Experiment {
    /// The highest rate that each variant sustains, for each distribution and window
    Rate(rate::Args),
    /// Latency over time at a steady rate
    Latency(latency::Args),
    /// The fewest workers that keep up with a file replayed at several speeds
    Workers(Box<replay::Args>),
    /// Speed-up on more workers than cores, with a sleep as simulated work
    Scale(scale::Args),
}

/// What an experiment found.
struct Findings {
    table: Table,
    svg: String,
}

impl Experiment {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Rate(args) => report(&args.output, || rate::run(args)),
            Self::Latency(args) => report(&args.output, || latency::run(args)),
            Self::Workers(args) => {
                let quotes = replay::read(args)?;
                report(&args.output, || replay::run(args, &quotes))
            }
            Self::Scale(args) => report(&args.output, || scale::run(args)),
        }
    }
}

fn report(plot: &Path, experiment: impl FnOnce() -> Result<Findings>) -> Result<()> {
    let cannot_write = || format!("cannot write to {}", name_of(plot));
    // A bad path is found before the minutes are spent, and an earlier plot is kept until there is a new one.
    crate::overwrite::refuse_any_database(plot)?;
    OpenOptions::new().create(true).append(true).open(plot).with_context(cannot_write)?;
    let Findings { table, svg } = experiment()?;
    let saved = fs::write(plot, svg).with_context(cannot_write);
    write!(io::stdout(), "{table}")?;
    saved?;
    Ok(writeln!(io::stderr(), "The plot is in {}.", name_of(plot))?)
}

/// Shown only on a terminal.
fn progress(steps: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?;
    Ok(ProgressBar::new(steps as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear))
}

fn with_full_windows(settings: Settings, symbols: usize, distribution: Distribution) -> (Job, Generator) {
    let (mut job, mut feed) = (Job::new(settings), Generator::new(symbols, distribution, 1));
    timing::fill(&mut job, &mut feed);
    (job, feed)
}
