//! Adds a run to a results database. A thread gathers rows for a moment and commits them together, so they are stored
//! soon even if no more come.

pub mod schema;

use crate::arguments::{name_of, word_for};
use crate::feed::Moment;
use crate::forecast::{Forecast, Settings};
use crate::job::Variant;
use crate::quoted::{Candle, Quoted};
use crate::stop::Stop;
use crate::store::Row;
use crate::summary::Summary;
use anyhow::{Context, Result, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded};
use hdrhistogram::Histogram;
use jiff::Timestamp;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

const GATHERING: Duration = Duration::from_millis(100);
const LARGEST_BATCH: usize = 1 << 15;
const PERCENTILES: [f64; 5] = [50.0, 90.0, 99.0, 99.9, 100.0];

pub struct Description<'a> {
    pub input: &'a str,
    pub trades: Option<&'a str>,
    pub variant: Variant,
    pub workers: Option<usize>,
    pub settings: Settings,
}

pub enum Ending {
    Finished,
    Interrupted,
    Failed(String),
}

/// A database that is ready for a run.
pub struct Database {
    connection: Connection,
    name: String,
}

pub struct Recording {
    rows: Sender<(Row, Duration)>,
    /// Dropping it cuts the gathering short.
    open: Sender<()>,
    writer: JoinHandle<Result<Writer>>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let name = name_of(path);
        Ok(Self { connection: schema::open_to_write(path).with_context(|| format!("cannot use {name}"))?, name })
    }

    fn write<R>(&mut self, change: impl FnOnce(&Transaction) -> rusqlite::Result<R>) -> Result<R> {
        let done = self.connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
            let result = change(&transaction)?;
            transaction.commit().map(|()| result)
        });
        done.map_err(|error| anyhow!("cannot write to {}: {error}", self.name))
    }

    /// If the database fails, `stop` is raised.
    pub fn begin(mut self, description: &Description, stop: Stop) -> Result<Recording> {
        let Description { input, trades, variant, workers, settings } = description;
        let [window, slide, vwap_window] =
            [settings.window, settings.slide, settings.vwap_window].map(|size| size as i64);
        let run = self.write(|transaction| {
            transaction.execute(
                "INSERT INTO runs (state, started, input, trades, variant, workers, window, slide, model, horizon_ns, vwap_window)
                 VALUES ('unfinished', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    Timestamp::now().to_string(), input, trades, variant.name(), workers.map(|workers| workers as i64),
                    window, slide, word_for(&settings.model), settings.horizon.map(nanoseconds), vwap_window
                ],
            )?;
            Ok(transaction.last_insert_rowid())
        })?;
        let ((rows, arrivals), (open, closed)) = (bounded(LARGEST_BATCH), bounded(0));
        let mut writer = Writer { database: self, run, latencies: Histogram::new(3)? };
        let write_all = move || writer.write_all(&arrivals, &closed).map(|()| writer).inspect_err(|_| stop.raise());
        Ok(Recording { rows, open, writer: thread::Builder::new().name("database".to_owned()).spawn(write_all)? })
    }
}

fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl Recording {
    /// The cause of a failure comes from `end`.
    pub fn write(&mut self, row: Row, received: Moment) -> Result<()> {
        self.rows.send((row, received.elapsed())).map_err(|_| anyhow!("the database has failed"))
    }

    /// Commits the last rows, and then how the run ended.
    pub fn end(self, ending: &Ending, summary: &Summary) -> Result<()> {
        drop((self.rows, self.open));
        let Writer { mut database, run, .. } =
            self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let (state, error) = match ending {
            Ending::Finished => ("finished", None),
            Ending::Interrupted => ("interrupted", None),
            Ending::Failed(error) => ("failed", Some(error)),
        };
        database.write(|transaction| {
            for (name, count) in summary.counts() {
                transaction.execute("INSERT INTO counts VALUES (?, ?, ?)", params![run, name, count as i64])?;
            }
            let values = params![state, error, Timestamp::now().to_string(), summary.to_string(), run];
            transaction
                .execute("UPDATE runs SET state = ?, error = ?, ended = ?, summary = ? WHERE id = ?", values)
                .map(drop)
        })
    }
}

struct Writer {
    database: Database,
    run: i64,
    latencies: Histogram<u64>,
}

impl Writer {
    fn write_all(&mut self, arrivals: &Receiver<(Row, Duration)>, closed: &Receiver<()>) -> Result<()> {
        let mut rows = Vec::new();
        while let Ok(first) = arrivals.recv() {
            if arrivals.len() < LARGEST_BATCH / 2 {
                let _ = closed.recv_timeout(GATHERING);
            }
            for (row, latency) in [first].into_iter().chain(arrivals.try_iter()).take(LARGEST_BATCH) {
                self.latencies.record(latency.as_nanos() as u64)?;
                rows.push(row);
            }
            self.database.write(|transaction| {
                rows.drain(..).try_for_each(|row| insert(transaction, self.run, &row))?;
                PERCENTILES.into_iter().try_for_each(|percentile| {
                    let values = params![self.run, percentile, self.latencies.value_at_percentile(percentile) as i64];
                    transaction.execute("REPLACE INTO latencies VALUES (?, ?, ?)", values).map(drop)
                })
            })?;
        }
        Ok(())
    }
}

fn insert(transaction: &Transaction, run: i64, row: &Row) -> rusqlite::Result<()> {
    let Forecast { symbol, window, time, target, bid, ask, quoted } = &row.forecast;
    let Quoted { candle: Candle { open, high, low, close }, bid: last_bid, ask: last_ask } = quoted;
    let mut statement =
        transaction.prepare_cached("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    statement
        .execute(params![
            run,
            symbol.name(),
            *window as i64,
            time,
            bid.price,
            ask.price,
            row.status().to_string(),
            row.vwap.get(),
            row.signal(),
            target,
            open,
            high,
            low,
            close,
            last_bid,
            last_ask
        ])
        .map(drop)
}
