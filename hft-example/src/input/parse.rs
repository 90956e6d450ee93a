//! From a block of rows to ticks. It depends on no other block, so blocks can be parsed side by side.

use super::date::in_range;
use super::layout::{Holds, Layout};
use super::names::Role;
use super::rows::Row;
use super::text::Lines;
use super::time::Clock;
use super::{Problem, shown};
use crate::feed::Remarks;
use crate::symbol::{self, Symbol};
use crate::tick::{RawQuote, RawTick, RawTrade, Tick, Time};
use anyhow::anyhow;
use foldhash::HashMap;
use std::cell::RefCell;
use std::ops::ControlFlow::{Break, Continue};

/// MetaTrader's flags for a new bid or ask, and for a trade.
const QUOTE_BITS: u32 = 0b110;
const TRADE_BITS: u32 = 0b111_1000;

/// In a file of trades, the types and Databento's actions that mark a row as something else.
const OTHER_TYPES: [&str; 5] = ["quote", "q", "correction", "auction", "mkt. condition"];
const OTHER_ACTIONS: [&str; 6] = ["a", "c", "f", "m", "n", "r"];

thread_local! {
    /// So that workers don't contend for the table of all symbols.
    static KNOWN: RefCell<Known> = RefCell::default();
}

#[derive(Default)]
struct Known {
    /// Names of under 8 bytes, as numbers.
    short: HashMap<u64, Symbol>,
    long: HashMap<Box<[u8]>, Symbol>,
}

impl Known {
    #[inline(always)]
    fn symbol(&mut self, name: &[u8]) -> Result<Symbol, Problem> {
        let number = (name.len() < 8).then(|| name.iter().fold(1, |number, &byte| number << 8 | u64::from(byte)));
        match number.map_or_else(|| self.long.get(name), |number| self.short.get(&number)) {
            Some(&symbol) => Ok(symbol),
            None => self.learn(name, number),
        }
    }

    #[cold]
    fn learn(&mut self, name: &[u8], number: Option<u64>) -> Result<Symbol, Problem> {
        let symbol = Symbol::new(as_text(name)?)?;
        match number {
            Some(number) => self.short.insert(number, symbol),
            None => self.long.insert(name.into(), symbol),
        };
        Ok(symbol)
    }
}

enum Fault {
    Width,
    StrayQuote,
    Field(usize, Problem),
}

pub fn lines(lines: &Lines, layout: &Layout) -> (Vec<RawTick>, Remarks) {
    let mut ticks = Vec::with_capacity(layout.dialect.lines_in(&lines.text) as usize);
    let mut remarks = Remarks { repeats_sides: layout.changes.is_some(), ..Remarks::default() };
    KNOWN.with_borrow_mut(|known| {
        let mut parser = Parser { layout, clock: Clock::new(layout.times), known, joined: Vec::new() };
        let _ = layout.dialect.split(&lines.text, |row| match parser.row(&row, &mut ticks) {
            Ok(()) => Continue(()),
            Err(_) if holds_no_tick(&row, layout) => Continue(()),
            Err(fault) if layout.skips_bad_rows && !matches!(fault, Fault::Field(_, symbol::TOO_MANY)) => {
                remarks.skipped.rows += match fault {
                    Fault::StrayQuote => layout.dialect.lines_in(&lines.text[row.place.clone()]),
                    _ => 1,
                };
                remarks.skipped.first.get_or_insert_with(|| describe(&fault, &row, lines, layout));
                Continue(())
            }
            Err(fault) => {
                remarks.error = Some(anyhow!(describe(&fault, &row, lines, layout)));
                Break(())
            }
        });
    });
    (ticks, remarks)
}

/// A blank row, the header again where files were joined, or NYSE's last line.
#[cold]
fn holds_no_tick(row: &Row, layout: &Layout) -> bool {
    let is_header = || {
        row.fields()
            .map(|name| name.strip_prefix("\u{feff}".as_bytes()).unwrap_or(name))
            .eq(layout.header.iter().map(String::as_bytes))
    };
    let is_trailer =
        || layout.columns[Role::Time] == Some(0) && row.field(0).split(|&byte| byte == b' ').next() == Some(b"END");
    row.is_blank() || is_header() || is_trailer()
}

#[cold]
fn describe(fault: &Fault, row: &Row, lines: &Lines, Layout { name, header, dialect, .. }: &Layout) -> String {
    let line = lines.first + dialect.lines_in(&lines.text[..row.place.start]);
    match *fault {
        Fault::StrayQuote => {
            let last = line + dialect.lines_in(lines.text[row.place.clone()].trim_ascii_end());
            format!("{name}, line {line}: a stray quote mark joins all the rows up to line {last}")
        }
        Fault::Width => {
            let (found, expected, text) = (row.len(), header.len(), shown(lines.text[row.place.clone()].trim_ascii()));
            format!("{name}, line {line}: the row has {found} fields, but the header has {expected}: {text}")
        }
        Fault::Field(column, problem) => {
            let (title, value) = (shown(header[column].as_bytes()), shown(row.field(column)));
            format!("{name}, line {line}, column {} ({title}): {value} {problem}", column + 1)
        }
    }
}

struct Parser<'a> {
    layout: &'a Layout,
    clock: Clock,
    known: &'a mut Known,
    /// A symbol with its suffix.
    joined: Vec<u8>,
}

/// `None` if the file has no such column.
#[inline(always)]
fn read<T>(
    row: &Row,
    column: Option<usize>,
    parse: impl FnOnce(&[u8]) -> Result<T, Problem>,
) -> Result<Option<T>, Fault> {
    column.map(|column| parse(row.field(column)).map_err(|problem| Fault::Field(column, problem))).transpose()
}

fn as_text(bytes: &[u8]) -> Result<&str, Problem> {
    str::from_utf8(bytes).map_err(|_| "is not UTF-8 text")
}

/// An empty field is 0.
fn whole(bytes: &[u8]) -> Result<u32, Problem> {
    if bytes.is_empty() { Ok(0) } else { as_text(bytes)?.parse().map_err(|_| "is not a whole number") }
}

impl Parser<'_> {
    #[inline(always)]
    fn row(&mut self, row: &Row, ticks: &mut Vec<RawTick>) -> Result<(), Fault> {
        let Layout { header, other_width, columns, numbers, .. } = self.layout;
        if row.has_stray_quote {
            return Err(Fault::StrayQuote);
        }
        if row.len() != header.len()
            && (row.len() != *other_width || row.fields().skip(header.len()).any(|field| !field.is_empty()))
        {
            return Err(Fault::Width);
        }
        let (time, symbol) = (self.time(row)?, self.symbol(row)?);
        let (bid, ask) = (self.price(row, Role::Bid)?, self.price(row, Role::Ask)?);
        let (is_trade, is_quote) = self.kind(row, [bid, ask])?;
        if is_trade {
            let size = read(row, columns[Role::Size], |text| numbers.number(text))?.flatten();
            ticks.push(Tick::Trade(RawTrade { symbol, time, price: self.price(row, Role::Price)?, size }));
        }
        if is_quote {
            ticks.push(Tick::Quote(RawQuote { symbol, time, bid, ask }));
        }
        Ok(())
    }

    #[inline(always)]
    fn price(&self, row: &Row, role: Role) -> Result<Option<f64>, Fault> {
        let Some(column) = self.layout.columns[role] else { return Ok(None) };
        self.layout.numbers.price(row.field(column)).map_err(|problem| Fault::Field(column, problem))
    }

    /// Whether the row is a trade, and whether it is a quote.
    #[inline(always)]
    fn kind(&self, row: &Row, sides: [Option<f64>; 2]) -> Result<(bool, bool), Fault> {
        let columns = &self.layout.columns;
        if let Some(changes) = read(row, self.layout.changes, whole)? {
            let is_trade = changes & TRADE_BITS != 0;
            return Ok((is_trade, !is_trade || changes & QUOTE_BITS != 0));
        }
        let says = |role: Role, words: &[&str]| {
            columns[role].map(|column| words.iter().any(|word| row.field(column).eq_ignore_ascii_case(word.as_bytes())))
        };
        let has_price = || columns[Role::Price].is_some_and(|price| !row.field(price).is_empty());
        if self.layout.holds == Holds::Trades {
            let is_other = [says(Role::Type, &OTHER_TYPES), says(Role::Action, &OTHER_ACTIONS)].contains(&Some(true));
            return Ok((!is_other && (has_price() || sides == [None; 2]), false));
        }
        // Some files write 0 for what a row doesn't have.
        let is_set = |price: Option<f64>| price.is_some_and(|price| price != 0.0);
        let has_only_price = || match sides {
            [bid, ask] if is_set(bid) || is_set(ask) => false,
            [None, None] => has_price(),
            _ => self.price(row, Role::Price).is_ok_and(is_set),
        };
        Ok(match (says(Role::Type, &["trade", "t"]), says(Role::Action, &["trade", "t"])) {
            (Some(is_trade), _) => (is_trade, !is_trade),
            (_, Some(is_trade)) => (is_trade, true),
            _ if has_only_price() => (true, false),
            _ => (false, true),
        })
    }

    #[inline(always)]
    fn time(&mut self, row: &Row) -> Result<Time, Fault> {
        let columns = &self.layout.columns;
        let day = read(row, columns[Role::Date], |text| self.clock.day(as_text(text)?))?;
        let time = read(row, columns[Role::Time], |text| self.clock.time(day, text))?.expect("a layout has a time");
        Ok(read(row, columns[Role::Nanos], |text| in_range(i128::from(time) + i128::from(whole(text)?)))?
            .unwrap_or(time))
    }

    #[inline(always)]
    fn symbol(&mut self, row: &Row) -> Result<Symbol, Fault> {
        let columns = &self.layout.columns;
        let named = read(row, columns[Role::Symbol], |root| {
            let name = match columns[Role::Suffix].map(|suffix| row.field(suffix)) {
                Some(suffix @ [_, ..]) => {
                    self.joined.clear();
                    [root, b" ", suffix].iter().for_each(|part| self.joined.extend_from_slice(part));
                    &self.joined
                }
                _ => root,
            };
            self.known.symbol(name)
        })?;
        Ok(named.or(self.layout.symbol).expect("a layout has a symbol or a column of them"))
    }
}
