//! `hft-example feed`.

use super::wire::Encoder;
use crate::arguments::{Symbols, positive, up_to};
use crate::feed::{Block, Feed, Ready};
use crate::input::{Input, InputOptions};
use crate::merge::Merge;
use crate::stop::Stop;
use crate::tick::{RawTick, Time};
use crate::timing;
use anyhow::{Context, Result, bail};
use std::io::{self, BufWriter, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Args {
    /// A file to replay, as for `run` [default: made-up ticks]
    #[arg(conflicts_with_all = ["quotes", "Symbols"])]
    file: Option<PathBuf>,
    /// HOST:PORT, or a port of 127.0.0.1. Port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878")]
    listen: String,
    /// Ticks a second [default: as fast as they are read]
    #[arg(long, value_name = "R", value_parser = positive, conflicts_with = "speed")]
    rate: Option<f64>,
    /// Send ticks at their own times, this many times faster
    #[arg(long, value_name = "N", value_parser = positive)]
    speed: Option<f64>,
    /// End once so many clients, one after the other, have had the whole stream
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(1_000_000_000))]
    clients: usize,
    /// How many quotes to make up [default: no end]
    #[arg(long, value_name = "N", help_heading = "Made-up ticks")]
    quotes: Option<usize>,
    #[command(flatten, next_help_heading = "Made-up ticks")]
    symbols: Symbols,
    #[command(flatten)]
    input: InputOptions,
}

/// Whose fault it is that a stream ended early.
enum Fault {
    Client(io::Error),
    Input(anyhow::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Client(error)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let open = || {
        args.file
            .as_ref()
            .map(|file| Input::open(std::slice::from_ref(file), &args.input, &Stop::default()))
            .transpose()
    };
    let (mut opened, generator) = (open()?, args.symbols.generator()?);
    if opened.is_none() && args.input != InputOptions::default() {
        bail!("the options for files need a FILE to replay; for made-up trades there is --trade-share");
    }
    let address = super::with_host(&args.listen);
    let listener = TcpListener::bind(&address).with_context(|| format!("cannot listen on {address}"))?;
    say(format_args!("listening on {}", listener.local_addr()?));
    let mut clients_left = args.clients;
    loop {
        let (client, peer) = listener.accept()?;
        let is_repeatable = opened.as_ref().is_none_or(|(input, _)| input.is_repeatable());
        let served =
            match opened {
                Some((mut input, mut merge)) => serve(args, &mut input, &mut merge, client).inspect(|()| {
                    input.zones.iter().for_each(|zone| say(format_args!("the zone of {zone}")));
                    input.notes.iter().for_each(say);
                    merge.skipped.first.iter().for_each(|first| {
                        say(format_args!("skipped {} bad rows; the first: {first}", merge.skipped.rows))
                    });
                }),
                None => {
                    let ticks = generator.clone().until(args.quotes.unwrap_or(usize::MAX));
                    serve(args, &mut Ready(ticks), &mut Merge::default(), client)
                }
            };
        match served {
            Ok(()) if clients_left == 1 => return Ok(()),
            Ok(()) => clients_left -= 1,
            Err(Fault::Client(error)) => say(format_args!("{peer} left before the end: {error}")),
            Err(Fault::Input(error)) => return Err(error),
        }
        anyhow::ensure!(is_repeatable, "the input can be read only once, so no other client can be served");
        opened = open()?;
    }
}

fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn serve(args: &Args, feed: &mut impl Feed, merge: &mut Merge, client: TcpStream) -> Result<(), Fault> {
    let mut client = super::tuned(client)?;
    let mut encoder = Encoder::new(BufWriter::with_capacity(1 << 16, &client))?;
    let failure = match send_all(Schedule::new(args), feed, merge, &mut encoder) {
        Ok(()) => None,
        Err(Fault::Input(error)) => Some(error),
        Err(left) => return Err(left),
    };
    let ended = encoder.end(failure.as_ref().map(|error| format!("{error:#}")).as_deref());
    // A client that leaves with ticks unread resets the connection.
    let closed = ended.and_then(|()| client.shutdown(Shutdown::Write)).and_then(|()| client.read(&mut [0]));
    failure.map_or(Ok(()), |error| Err(Fault::Input(error)))?;
    Ok(closed.and_then(|_| client.take_error()?.map_or(Ok(()), Err))?)
}

fn send_all(
    mut schedule: Schedule,
    feed: &mut impl Feed,
    merge: &mut Merge,
    encoder: &mut Encoder<impl Write>,
) -> Result<(), Fault> {
    while let Some((block, _)) = feed.receive().map_err(Fault::Input)? {
        for tick in merge.ticks(block.parse()) {
            let tick = tick.map_err(Fault::Input)?;
            let due = schedule.due(&tick);
            while let Some(early) = due.and_then(|due| due.checked_sub(schedule.start.elapsed())) {
                encoder.flush()?;
                timing::wait(early);
            }
            encoder.tick(tick)?;
        }
        encoder.flush()?;
    }
    Ok(())
}

struct Schedule {
    rate: Option<f64>,
    speed: Option<f64>,
    start: Instant,
    sent: u64,
    first_time: Option<Time>,
}

impl Schedule {
    fn new(args: &Args) -> Self {
        Self { rate: args.rate, speed: args.speed, start: Instant::now(), sent: 0, first_time: None }
    }

    /// Since the start, if ticks are paced.
    fn due(&mut self, tick: &RawTick) -> Option<Duration> {
        let since_first = (tick.time() - *self.first_time.get_or_insert(tick.time())).max(0) as f64 / 1e9;
        let seconds = self.rate.map(|rate| self.sent as f64 / rate).or(self.speed.map(|speed| since_first / speed));
        self.sent += 1;
        seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }
}
