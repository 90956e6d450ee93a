//! The `trending-example` command.

mod input;
mod posts;
mod schedule;
mod trends;

use anyhow::{Context, Result};
use clap::Parser;
use schedule::Schedule;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// Writes the commonest hashtags of a sliding window of posts, on every slide, as CSV.
///
/// The exit status is 1 after an error, and 3 if the deadline was missed.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// CSV or JSON Lines with a time and a text, or - for standard input [default: made-up posts]
    file: Option<PathBuf>,
    /// How many posts to make up. Their times are 10,000 to a second
    #[arg(long, value_name = "N", default_value_t = 300_000, conflicts_with = "file")]
    posts: u64,
    /// Posts a second [default: as fast as it can]
    #[arg(long, value_name = "R", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// A window's length, by the posts' own times
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = positive)]
    window: Duration,
    /// From one window to the next
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive)]
    slide: Duration,
    /// How long a window stays open for posts that come out of order
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    lateness: Duration,
    /// Hashtags in a ranking
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// From when the post that closes a window is due until the ranking is written
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = positive)]
    deadline: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    duration.ok_or("expected a duration with its unit, such as 250ms, 10s or 5m")
}

fn positive(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or("expected a duration above zero")
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(is_held) => ExitCode::from(if is_held { 0 } else { 3 }),
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", format!("{error:#}").replace(char::is_control, "?"));
            ExitCode::FAILURE
        }
    }
}

/// Says whether the deadline held.
fn run(args: &Args) -> Result<bool> {
    const MOST_OVERLAP: f64 = 100_000.0;
    anyhow::ensure!(
        args.window.div_duration_f64(args.slide) <= MOST_OVERLAP,
        "a window may be at most {MOST_OVERLAP} slides long"
    );
    let posts = match &args.file {
        Some(file) => input::open(file)?,
        None => Box::new(posts::made_up().take(args.posts as usize).map(Ok)),
    };
    let (mut schedule, mut out) = (Schedule::new(args.rate), io::BufWriter::new(io::stdout()));
    let (mut counter, mut rankings, mut misses, mut slowest) =
        (trends::Counter::new(args.window, args.slide, args.lateness), 0, 0, Duration::ZERO);
    writeln!(out, "end,rank,hashtag,count")?;
    let mut write = |ranking: trends::Ranking| {
        write!(out, "{ranking}").and_then(|()| out.flush()).context("cannot write to standard output")?;
        let latency = ranking.due.elapsed();
        (rankings, misses, slowest) = (rankings + 1, misses + u64::from(latency > args.deadline), slowest.max(latency));
        Ok(())
    };
    repara::Error::catch(|| trends::trending(posts, &mut schedule, &mut counter, args.top, &mut write))??;

    let (posts, seconds) = (schedule.released, schedule.start.elapsed().as_secs_f64());
    let verdict = if misses == 0 { "held".to_owned() } else { format!("was missed {misses} times") };
    let mut said = io::stderr();
    writeln!(
        said,
        "{posts} posts with {} hashtags in {seconds:.3} s, at {:.0} posts/s",
        counter.uses,
        posts as f64 / seconds
    )?;
    writeln!(
        said,
        "{rankings} rankings, the slowest after {slowest:.1?}: the deadline of {:?} {verdict}",
        args.deadline
    )?;
    if counter.late > 0 {
        writeln!(
            said,
            "{} hashtags came after a window of theirs had closed: sort the posts by time, or give --lateness",
            counter.late
        )?;
    }
    Ok(misses == 0)
}
