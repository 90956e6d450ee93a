//! Where forecasts go.

use crate::forecast::Forecast;
use anyhow::{Context, Result};
use jiff::Timestamp;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

pub trait Store: Send {
    fn write(&mut self, forecast: Forecast) -> Result<()>;
}

impl Store for Vec<Forecast> {
    fn write(&mut self, forecast: Forecast) -> Result<()> {
        self.push(forecast);
        Ok(())
    }
}

/// A spreadsheet would run text that starts with one of these as a formula. The last is the escape itself.
const FORMULA_STARTS: [char; 5] = ['=', '+', '-', '@', '\''];

pub struct CsvStore<W: Write> {
    csv: csv::Writer<W>,
    name: String,
    /// For input that may pause, when a reader mustn't wait for a buffer to fill.
    flushes_each_row: bool,
    field: String,
    pub written: u64,
}

impl<W: Write> CsvStore<W> {
    pub fn new(output: W, name: &str, flushes_each_row: bool) -> Result<Self> {
        let csv = csv::Writer::from_writer(output);
        let mut store = Self { csv, name: name.to_owned(), flushes_each_row, field: String::new(), written: 0 };
        store.row(&[&"symbol", &"window", &"time", &"bid", &"ask", &"status"])?;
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
    fn write(&mut self, Forecast { symbol, window, time, bid, ask }: Forecast) -> Result<()> {
        let symbol = symbol.name();
        let escape = if symbol.starts_with(FORMULA_STARTS) { "'" } else { "" };
        let price = |price: Option<f64>| std::fmt::from_fn(move |f| price.map_or(Ok(()), |price| price.fmt(f)));
        let status = std::fmt::from_fn(|f| match bid.status == ask.status {
            true => bid.status.fmt(f),
            false => write!(f, "{}/{}", bid.status, ask.status),
        });
        let time = Timestamp::from_nanosecond(time.into())?;
        self.row(&[&format_args!("{escape}{symbol}"), &window, &time, &price(bid.price), &price(ask.price), &status])?;
        self.written += 1;
        Ok(())
    }
}
