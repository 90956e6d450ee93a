//! The `hft-example` command.

use anyhow::{Context, Result, bail};
use clap::{Args, Parser, Subcommand, ValueEnum};
use hft_example::arguments::{duration, name_of, refuse_to_overwrite, share, up_to};
use hft_example::experiment::Experiment;
use hft_example::forecast::Settings;
use hft_example::generate::{self, Distribution, Generator};
use hft_example::input::CsvFeed;
use hft_example::job::{Job, Variant};
use hft_example::models::Model;
use hft_example::output::CsvStore;
use hft_example::{demo, summary::Summary};
use same_file::Handle;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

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
    /// Forecast from a CSV file of quotes
    Run(Run),
    /// Write a CSV file of made-up quotes
    Generate(Generate),
    /// Measure the variants, and write a table and a plot
    #[command(subcommand)]
    Experiment(Experiment),
}

#[derive(Args)]
struct Run {
    /// CSV with the columns time, symbol, bid and ask; or - for standard input
    file: PathBuf,
    /// How the loop is parallelized
    #[arg(long, default_value = "hash")]
    variant: Variant,
    /// Workers in the farm [default: one for each core]
    #[arg(long, value_name = "N", value_parser = up_to(1024))]
    workers: Option<usize>,
    /// Quotes in a window
    #[arg(long, value_name = "N", default_value_t = demo::SETTINGS.window, value_parser = up_to(10_000_000))]
    window: usize,
    /// A symbol's quotes from one window to the next
    #[arg(long, value_name = "N", default_value_t = demo::SETTINGS.slide, value_parser = up_to(10_000_000))]
    slide: usize,
    /// The curve to fit
    #[arg(long, default_value = "parabola")]
    model: Model,
    /// How far past the last quote to forecast, such as 0s, 250ms or 1m [default: one slide's share of the window's span]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    horizon: Option<Duration>,
    /// Write here instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args)]
struct Generate {
    /// How many quotes
    #[arg(long, value_name = "N")]
    quotes: usize,
    /// How many symbols
    #[arg(long, value_name = "N", default_value_t = generate::SYMBOLS, value_parser = up_to(10_000_000))]
    symbols: usize,
    /// How often each symbol is quoted [default: uniform, or skewed with --hot]
    #[arg(long)]
    distribution: Option<Law>,
    /// The share of the hot symbol under `skewed`, from 0 to 1 [default: 0.2]
    #[arg(long, value_name = "P", value_parser = share)]
    hot: Option<f64>,
    /// The same seed gives the same quotes
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Write here instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Law {
    /// All equally often
    Uniform,
    /// As on NASDAQ, where the busiest 100 of 2,836 have 45% of the quotes
    Nasdaq,
    /// One hot symbol, and the others equally often
    Skewed,
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        None => demo::run(&demo::FULL, io::stdout()),
        Some(Command::Run(args)) => run(&args),
        Some(Command::Generate(args)) => generate(&args),
        Some(Command::Experiment(experiment)) => experiment.run(),
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// The reader has all that it wants, as under `| head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn create(path: Option<&Path>) -> Result<(Box<dyn Write + Send>, String)> {
    let Some(path) = path.filter(|path| *path != "-") else {
        return Ok((Box::new(io::stdout()), "standard output".to_owned()));
    };
    let file = File::create(path).with_context(|| format!("cannot create {}", name_of(path)))?;
    Ok((Box::new(file), name_of(path)))
}

fn run(args: &Run) -> Result<()> {
    let (input, name) = match &args.file {
        path if path == "-" => (Handle::stdin(), "standard input".to_owned()),
        path => (Handle::from_path(path), name_of(path)),
    };
    let input = input.with_context(|| format!("cannot open {name}"))?;
    let is_file = input.as_file().metadata()?.is_file();
    args.output.iter().try_for_each(|output| refuse_to_overwrite(&input, &name, output))?;
    // The header is read first, so that a wrong input doesn't cost the user an earlier output.
    let mut feed = CsvFeed::new(input.as_file(), &name)?;
    let (output, output_name) = create(args.output.as_deref())?;
    let mut store = CsvStore::new(output, &output_name, !is_file)?;

    let mut job = Job::new(Settings {
        window: args.window,
        slide: args.slide,
        model: args.model,
        horizon: args.horizon,
        ..demo::SETTINGS
    });
    let start = Instant::now();
    let ran = job.run(args.variant, args.workers.unwrap_or(0), &mut feed, &mut store);
    let ran = ran.and(store.flush());
    if !ran.as_ref().is_err_and(is_closed_pipe) {
        let summary = Summary {
            job: &job,
            window: args.window,
            trades: feed.trades,
            forecasts: store.written,
            elapsed: start.elapsed(),
        };
        let _ = write!(io::stderr(), "{summary}");
        if let (Ok(()), Some(advice)) = (&ran, summary.advice()) {
            let _ = writeln!(io::stderr(), "{advice}");
        }
    }
    ran
}

fn generate(args: &Generate) -> Result<()> {
    let distribution = match (args.distribution, args.hot) {
        (Some(Law::Uniform) | None, None) => Distribution::Uniform,
        (Some(Law::Nasdaq), None) => Distribution::Nasdaq,
        (Some(Law::Skewed) | None, hot) => Distribution::Skewed(hot.unwrap_or(0.2)),
        (Some(_), Some(_)) => bail!("--hot goes with --distribution skewed"),
    };
    let (output, name) = create(args.output.as_deref())?;
    let generator = Generator::new(args.symbols, distribution, args.seed);
    generate::write_csv(generator, args.quotes, output).with_context(|| format!("cannot write to {name}"))
}
