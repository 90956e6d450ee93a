//! Reads quotes from CSV.

mod columns;
mod time;

use crate::quote::{Feed, RawQuote};
use crate::symbol::Symbol;
use anyhow::{Context, Result, anyhow, bail, ensure};
use columns::Columns;
use csv::{ByteRecord, ReaderBuilder, Terminator};
use std::io::{Chain, Read, Take};
use time::Clock;

const LONGEST_ROW: u64 = 1 << 20;
const LONGEST_SYMBOL: usize = 256;
const READ_SIZE: usize = 1 << 16;
const NO_PRICE: [&str; 4] = ["", "null", "na", "n/a"];

pub struct CsvFeed<R> {
    rows: Rows<R>,
    header: ByteRecord,
    columns: Columns,
    clock: Clock,
    /// Rows that were skipped for being trades.
    pub trades: u64,
}

type WithLineFeed<R> = Chain<R, &'static [u8]>;

/// The rows that aren't blank, each with its line.
struct Rows<R> {
    name: String,
    csv: csv::Reader<Take<WithLineFeed<WithLineFeed<R>>>>,
    row: ByteRecord,
}

impl<R: Read> Rows<R> {
    fn new(input: R, name: &str) -> Self {
        // Every row then ends in a line feed that has been read, so the reader's position gives its line.
        // Only a row with an open quote goes on to read the second one.
        let input = input.chain(&b"\n"[..]).chain(&b"\n"[..]).take(0);
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).terminator(Terminator::Any(b'\n')).buffer_capacity(READ_SIZE);
        Self { name: name.to_owned(), csv: builder.from_reader(input), row: ByteRecord::new() }
    }

    fn advance(&mut self) -> Result<bool> {
        loop {
            let start = self.csv.position().clone();
            self.csv.get_mut().set_limit(LONGEST_ROW + READ_SIZE as u64);
            let found =
                self.csv.read_byte_record(&mut self.row).with_context(|| format!("cannot read {}", self.name))?;

            let is_cut_short = self.csv.position().byte() - start.byte() > LONGEST_ROW;
            ensure!(
                !is_cut_short,
                "{}, line {}: the row is longer than 1 MiB; is a quote left open?",
                self.name,
                start.line()
            );
            let is_open = found && self.csv.get_ref().get_ref().get_ref().1.is_empty();
            ensure!(!is_open, "{}, line {}: a quote is opened and never closed", self.name, start.line());
            if !found || !self.row.as_slice().trim_ascii().is_empty() {
                return Ok(found);
            }
        }
    }

    fn place(&self) -> String {
        let breaks = self.row.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        format!("{}, line {}", self.name, (self.csv.position().line() - 1 - breaks).max(1))
    }
}

impl<R: Read> CsvFeed<R> {
    /// Reads the header. `name` is for messages.
    pub fn new(input: R, name: &str) -> Result<Self> {
        let mut rows = Rows::new(input, name);
        ensure!(rows.advance()?, "{name} is empty: expected a header such as time,symbol,bid,ask");
        let has_bare_return = rows.row.as_slice().trim_ascii_end().contains(&b'\r');
        ensure!(
            !has_bare_return,
            "{}: lines end in a carriage return alone: save the file with LF or CRLF",
            rows.place()
        );
        let columns = Columns::find(&rows.row).with_context(|| rows.place())?;
        Ok(Self { header: rows.row.clone(), rows, columns, clock: Clock::default(), trades: 0 })
    }

    fn quote(&mut self) -> Result<Option<RawQuote>> {
        let Self { rows, header, columns, clock, .. } = self;
        if rows.row.len() != header.len() {
            let row: Vec<_> = rows.row.iter().collect();
            let (found, expected) = (row.len(), header.len());
            bail!(
                "{}: the row has {found} fields, but the header has {expected}: {}",
                rows.place(),
                shown(&row.join(&b','))
            );
        }
        let field = Fields { rows, header };
        if columns.kind.is_some_and(|kind| rows.row[kind].trim_ascii().eq_ignore_ascii_case(b"trade")) {
            return Ok(None);
        }
        let day = columns.date.map(|date| field.parse(date, |text| clock.day(text))).transpose()?;
        Ok(Some(RawQuote {
            time: field.parse(columns.time, |text| clock.time(day, text))?,
            symbol: field.parse(columns.symbol, symbol)?,
            bid: field.parse(columns.bid, price)?,
            ask: field.parse(columns.ask, price)?,
        }))
    }
}

impl<R: Read> Feed for CsvFeed<R> {
    fn receive(&mut self) -> Result<Option<RawQuote>> {
        while self.rows.advance()? {
            match self.quote()? {
                None => self.trades += 1,
                quote => return Ok(quote),
            }
        }
        Ok(None)
    }
}

struct Fields<'a, R> {
    rows: &'a Rows<R>,
    header: &'a ByteRecord,
}

impl<R: Read> Fields<'_, R> {
    #[inline]
    fn parse<T>(&self, column: usize, parse: impl FnOnce(&str) -> Result<T, &'static str>) -> Result<T> {
        let bytes = self.rows.row[column].trim_ascii();
        str::from_utf8(bytes).map_err(|_| "is not UTF-8 text").and_then(parse).map_err(|problem| {
            let (place, name) = (self.rows.place(), shown(self.header[column].trim_ascii()));
            anyhow!("{place}, column {} ({name}): {} {problem}", column + 1, shown(bytes))
        })
    }
}

/// Quoted, short, and harmless on a terminal.
fn shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let start: String = text.chars().take(80).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

fn symbol(text: &str) -> Result<Symbol, &'static str> {
    match text {
        "" => Err("is an empty symbol"),
        _ if text.len() > LONGEST_SYMBOL => Err("is longer than the 256 bytes that a symbol may have"),
        _ if text.contains(char::is_control) => Err("holds a control character"),
        _ => Ok(Symbol::new(text)),
    }
}

fn price(text: &str) -> Result<Option<f64>, &'static str> {
    match text.parse() {
        Ok(price) => Ok(Some(price)),
        Err(_) if NO_PRICE.iter().any(|word| text.eq_ignore_ascii_case(word)) => Ok(None),
        Err(_) => Err("is not a price: write it as in 1234.56"),
    }
}
