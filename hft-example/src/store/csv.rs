//! Rows as CSV.

use super::{Line, OrEmpty, Row};
use crate::forecast::Forecast;
use crate::tick::timestamp;
use anyhow::{Context, Result};
use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{BufWriter, Write};

const HEADER: &str = "window,time,bid,ask,status,vwap,signal,last_bid,last_ask,target_time";
/// A spreadsheet would run text that starts with one of these as a formula. The last is the escape itself.
const FORMULA_STARTS: [char; 5] = ['=', '+', '-', '@', '\''];
const USUAL_LENGTH: usize = 192;

/// A row's fields after its symbol. None of them needs quoting.
pub fn figures(row: &Row) -> String {
    let Forecast { window, time, target, bid, ask, quoted, .. } = &row.forecast;
    let [bid, ask, vwap, signal, last_bid, last_ask] =
        [bid.price, ask.price, row.vwap.get(), row.signal(), quoted.bid, quoted.ask].map(OrEmpty);
    let (time, status, target) = (timestamp(*time), row.status(), timestamp(*target));
    let mut text = String::with_capacity(USUAL_LENGTH);
    let _ = write!(text, "{window},{time},{bid},{ask},{status},{vwap},{signal},{last_bid},{last_ask},{target}");
    text
}

pub struct CsvStore<W: Write> {
    output: BufWriter<W>,
    name: String,
    /// For input that may pause, when a reader mustn't wait for a buffer to fill.
    flushes_each_row: bool,
}

impl<W: Write> CsvStore<W> {
    pub fn new(output: W, name: &str, flushes_each_row: bool) -> Result<Self> {
        let mut store =
            Self { output: BufWriter::with_capacity(1 << 16, output), name: name.to_owned(), flushes_each_row };
        store.row("symbol", HEADER)?;
        Ok(store)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.output.flush().with_context(|| format!("cannot write to {}", self.name))
    }

    /// A symbol has no line break, so only a comma or a quote mark has it quoted.
    pub fn write(&mut self, Line { row, figures }: &Line) -> Result<()> {
        let symbol = row.forecast.symbol.name();
        let mut field = Cow::from(&*symbol);
        if field.starts_with(FORMULA_STARTS) {
            field = format!("'{field}").into();
        }
        if field.contains([',', '"']) {
            field = format!("\"{}\"", field.replace('"', "\"\"")).into();
        }
        self.row(&field, figures)
    }

    fn row(&mut self, symbol: &str, figures: &str) -> Result<()> {
        let written = [symbol, ",", figures, "\n"].iter().try_for_each(|part| self.output.write_all(part.as_bytes()));
        written.with_context(|| format!("cannot write to {}", self.name))?;
        if self.flushes_each_row { self.flush() } else { Ok(()) }
    }
}
