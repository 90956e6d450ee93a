//! The `hft-example` command.

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use hft_example::arguments::Symbols;
use hft_example::experiment::Experiment;
use hft_example::net::serve;
use hft_example::{demo, destination, generate, report, run, worker};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// It asks for huge pages. Without them, nearly every push into one of thousands of windows misses the TLB.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Forecasts bid and ask prices over each symbol's sliding window of quotes.
///
/// With no command, it runs all five variants on a generated feed and compares them.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Forecast from a file or a feed of quotes and trades
    Run(run::Args),
    /// Fit windows for runs that name this process in --cluster
    Worker(worker::Args),
    /// Serve a file or made-up ticks over TCP
    Feed(serve::Args),
    /// Write a page about a run in a database
    Report(report::Args),
    /// Write a CSV file of made-up ticks
    Generate(Generate),
    /// Measure the variants, and write a table and a plot
    #[command(subcommand)]
    Experiment(Experiment),
}

#[derive(Args)]
struct Generate {
    /// How many quotes
    #[arg(long, value_name = "N")]
    quotes: usize,
    #[command(flatten)]
    symbols: Symbols,
    /// Write here instead of to standard output
    #[arg(long, short, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
}

fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(code) => code,
        Err(error) if destination::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Option<Command>) -> Result<ExitCode> {
    match command {
        None => demo::run(&demo::FULL, io::stdout())?,
        Some(Command::Run(args)) => return run::run(args),
        Some(Command::Worker(args)) => worker::run(&args)?,
        Some(Command::Feed(args)) => serve::run(&args)?,
        Some(Command::Report(args)) => report::run(&args)?,
        Some(Command::Generate(args)) => generate(&args)?,
        Some(Command::Experiment(experiment)) => experiment.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn generate(args: &Generate) -> Result<()> {
    let generator = args.symbols.generator()?;
    let (output, name, end) = destination::open(&args.output)?;
    generate::write_csv(generator, args.quotes, output)
        .and_then(|()| end.confirm())
        .with_context(|| format!("cannot write to {name}"))
}
