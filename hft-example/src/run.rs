//! `hft-example run`.

use crate::arguments::{self, duration, names_of, up_to};
use crate::database::{Database, Description, Ending, Recording};
use crate::feed::Moment;
use crate::forecast::{Forecast, SETTINGS, Settings};
use crate::input::{Input, InputOptions};
use crate::job::{Job, Variant};
use crate::pricing::Vwap;
use crate::store::{self, CsvStore, Line, Row, Store};
use crate::summary::{Summary, Written};
use crate::{destination, interrupt, net, overwrite, symbol};
use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Args {
    /// Files of ticks, to be read in this order; - for standard input, or tcp://HOST:PORT for a feed
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How the loop is parallelized
    #[arg(long, default_value = "hash")]
    variant: Variant,
    /// Workers in each farm [default: one for each core]
    #[arg(long, value_name = "N", value_parser = up_to(1024))]
    workers: Option<usize>,
    /// Fit on these `worker` processes, with the variant hash or otf
    #[arg(long, value_name = "HOST:PORT,..", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    cluster: Vec<String>,
    #[command(flatten)]
    curve: arguments::Curve,
    /// How far past the last quote to forecast, such as 0s, 250ms or 1m [default: one slide's share of the window's span]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    horizon: Option<Duration>,
    /// Trades in a symbol's fair price
    #[arg(long, value_name = "N", default_value_t = SETTINGS.vwap_window, value_parser = up_to(1_000_000_000))]
    vwap_window: usize,
    /// Write the CSV to this file, or to tcp://HOST:PORT, instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also add the run and its results to this SQLite database
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
}

pub struct Outputs {
    csv: CsvStore<Box<dyn Write + Send>>,
    recording: Option<Recording>,
    written: Written,
}

impl Outputs {
    pub fn nowhere() -> Result<Self> {
        let csv = CsvStore::new(Box::new(io::sink()) as _, "nowhere", false)?;
        Ok(Self { csv, recording: None, written: Written::default() })
    }
}

impl Store for Outputs {
    fn line(forecast: Forecast, vwap: Vwap) -> Line {
        let row = Row { forecast, vwap };
        Line { figures: store::figures(&row), row }
    }

    fn write(&mut self, line: Line, received: Moment) -> Result<()> {
        self.recording.iter_mut().try_for_each(|recording| recording.write(line.row.clone(), received))?;
        self.written.forecasts += 1;
        self.written.with_vwap += u64::from(line.row.vwap.get().is_some());
        self.csv.write(&line)
    }
}

/// Once this has passed, no file that the run opens is one of the database's.
fn refuse_overlaps(args: &Args, output: &Path) -> Result<()> {
    let database = args.db.as_deref().map(overwrite::files_of).unwrap_or_default();
    for input in args.files.iter().chain(&args.input.trades) {
        overwrite::refuse("input", input, output)?;
        database.iter().try_for_each(|file| overwrite::refuse("input", input, file))?;
    }
    database.iter().try_for_each(|file| overwrite::refuse("database", file, output))
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    ensure!(
        args.cluster.is_empty() || Variant::ON_CLUSTER.contains(&args.variant),
        "--cluster goes with --variant hash or otf"
    );
    let cluster = args.cluster.iter().map(|address| net::with_host(address.trim())).collect();
    let stop = interrupt::catch()?;
    let output = args.output.clone().unwrap_or("-".into());
    // Results on the terminal would tear the bar.
    args.input.shows_progress = output.as_os_str() != "-" || !io::stdout().is_terminal();
    refuse_overlaps(&args, &output)?;
    // All that can be refused is opened first, so that a mistake doesn't cost the user an earlier output.
    let (mut input, merge) = Input::open(&args.files, &args.input, &stop)?;
    let database = args.db.as_deref().map(Database::open).transpose()?;
    let (writer, name, end) = destination::open(&output)?;
    let csv = CsvStore::new(writer, &name, input.is_live)?;

    let settings = Settings { horizon: args.horizon, vwap_window: args.vwap_window, ..args.curve.settings() };
    let trades = Some(names_of(&args.input.trades)).filter(|names| !names.is_empty());
    let description = Description {
        input: &input.name,
        trades: trades.as_deref(),
        variant: args.variant,
        workers: args.workers,
        settings,
    };
    let recording = database.map(|database| database.begin(&description, stop)).transpose()?;
    let (mut outputs, mut job) =
        (Outputs { csv, recording, written: Written::default() }, Job { merge, cluster, ..Job::new(settings) });

    let start = Instant::now();
    let ran = job.run(args.variant, args.workers.unwrap_or(0), &mut input, &mut outputs).and(outputs.csv.flush());
    let (elapsed, zones, mut notes) = (start.elapsed(), input.zones.clone(), input.notes.clone());
    let ran = ran.and_then(|()| end.confirm().with_context(|| format!("cannot write to {name}")));
    notes.extend(
        symbol::look_alikes()
            .map(|[one, other]| format!("symbols that look alike, as {one:?} and {other:?} do, are kept apart")),
    );
    drop(input);
    let summary = Summary { job: &job, written: outputs.written, elapsed, zones: &zones, notes: &notes };
    let ran = ran.and_then(|()| if interrupt::has_come() { Ok(()) } else { summary.require_a_trade() });
    let is_cut_off = ran.as_ref().is_err_and(destination::is_closed_pipe);
    let ending = match &ran {
        Err(error) if !is_cut_off => Ending::Failed(format!("{error:#}")),
        _ if is_cut_off || interrupt::has_come() => Ending::Interrupted,
        _ => Ending::Finished,
    };
    let recorded = outputs.recording.map_or(Ok(()), |recording| recording.end(&ending, &summary));
    if !is_cut_off {
        let advice = summary.advice().filter(|_| matches!(ending, Ending::Finished) && recorded.is_ok());
        let _ = write!(io::stderr(), "{summary}{}", advice.map_or(String::new(), |advice| advice + "\n"));
    }
    recorded.and(ran)?;
    Ok(if let Ending::Interrupted = ending { interrupt::EXIT_STATUS.into() } else { ExitCode::SUCCESS })
}
