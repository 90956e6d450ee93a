//! Rows as CSV.

use super::{OrEmpty, Row, Store};
use crate::feed::Moment;
use crate::tick::timestamp;
use anyhow::{Context, Result};
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

const HEADER: [&str; 11] =
    ["symbol", "window", "time", "bid", "ask", "status", "vwap", "signal", "last_bid", "last_ask", "target_time"];
/// A spreadsheet would run text that starts with one of these as a formula. The last is the escape itself.
const FORMULA_STARTS: [char; 5] = ['=', '+', '-', '@', '\''];

pub struct CsvStore<W: Write> {
    csv: csv::Writer<W>,
    name: String,
    /// For input that may pause, when a reader mustn't wait for a buffer to fill.
    flushes_each_row: bool,
    field: String,
}

impl<W: Write> CsvStore<W> {
    pub fn new(output: W, name: &str, flushes_each_row: bool) -> Result<Self> {
        let csv = csv::Writer::from_writer(output);
        let mut store = Self { csv, name: name.to_owned(), flushes_each_row, field: String::new() };
        store.row(&HEADER.each_ref().map(|name| name as &dyn Display))?;
        Ok(store)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.csv.flush().with_context(|| format!("cannot write to {}", self.name))
    }

    fn row(&mut self, fields: &[&dyn Display]) -> Result<()> {
        let mut write = || -> csv::Result<()> {
            for field in fields {
                self.field.clear();
                write!(self.field, "{field}").map_err(io::Error::other)?;
                self.csv.write_field(&self.field)?;
            }
            self.csv.write_record(None::<&[u8]>)
        };
        write().map_err(as_io).with_context(|| format!("cannot write to {}", self.name))?;
        if self.flushes_each_row { self.flush() } else { Ok(()) }
    }
}

/// Keeps the kind of an I/O error, which csv's own conversion loses.
fn as_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

impl<W: Write + Send> Store for CsvStore<W> {
    fn write(&mut self, row: Row, _: Moment) -> Result<()> {
        let (forecast, symbol) = (&row.forecast, row.forecast.symbol.name());
        let escape = if symbol.starts_with(FORMULA_STARTS) { "'" } else { "" };
        self.row(&[
            &format_args!("{escape}{symbol}"),
            &forecast.window,
            &timestamp(forecast.time),
            &OrEmpty(forecast.bid.price),
            &OrEmpty(forecast.ask.price),
            &row.status(),
            &OrEmpty(row.vwap.get()),
            &OrEmpty(row.signal()),
            &OrEmpty(forecast.quoted.bid),
            &OrEmpty(forecast.quoted.ask),
            &timestamp(forecast.target),
        ])
    }
}
