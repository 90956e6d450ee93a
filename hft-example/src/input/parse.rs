//! From a block of rows to ticks. It depends on no other block, so blocks can be parsed side by side.

use super::clock_face::SECOND;
use super::date::in_range;
use super::kinds::{self, Prices, is_one_of, is_set};
use super::layout::Layout;
use super::names::Role;
use super::options::Holds;
use super::rows::Row;
use super::sample::unit_of;
use super::symbols::{self, Known};
use super::text::Lines;
use super::time::Clock;
use super::timekeeping::Basis;
use super::zone::{self, Converter};
use super::{Problem, nights, shown};
use crate::feed::{Dependence, LeftOut, Remarks};
use crate::symbol::{self, Symbol};
use crate::tick::{RawQuote, RawTick, RawTrade, Tick, Time};
use anyhow::anyhow;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

/// MetaTrader's flags for a new bid or ask, and for a trade.
const QUOTE_BITS: u32 = 0b110;
const TRADE_BITS: u32 = 0b111_1000;
const PARTS_OF_SECONDS: [Role; 3] = [Role::Millis, Role::Micros, Role::Nanos];

thread_local! {
    /// Ticks are made here, and copied out at once. Memory that another core has read would stall the parser at each store.
    static KEPT: RefCell<(Known, Vec<RawTick>)> = RefCell::default();
}

enum Fault {
    Width,
    StrayQuote,
    Field(usize, Problem),
}

pub fn lines(lines: &Lines, layout: &Layout) -> (Vec<RawTick>, Remarks) {
    let mut remarks = Remarks::default();
    KEPT.with_borrow_mut(|(known, ticks)| {
        ticks.clear();
        let mut parser = Parser::new(layout, known);
        let _ = layout.dialect.split(&lines.text, |row| match parser.row(&row, ticks) {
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
        remarks.left_out = parser.left_out;
        remarks.dependence = parser.dependence();
        (ticks.clone(), remarks)
    })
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
    converter: Converter,
    /// What the converter's zone was read from, where each row has its own.
    zone_text: Option<Vec<u8>>,
    repeats: VecDeque<(usize, Time)>,
    known: &'a mut Known,
    /// Room for a symbol, if it is put together from several columns.
    joined: Option<Vec<u8>>,
    has_parts_of_seconds: bool,
    left_out: LeftOut,
}

/// The bid and the ask.
type Sides = [Option<f64>; 2];

/// What a row's price is.
#[derive(Clone, Copy, PartialEq)]
enum Sale {
    None,
    Trade,
    Last,
    /// That of a type of row that isn't read.
    Other,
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

impl<'a> Parser<'a> {
    fn new(layout: &'a Layout, known: &'a mut Known) -> Self {
        let has_any = |roles: &[Role]| roles.iter().any(|&role| layout.columns[role].is_some());
        Self {
            layout,
            clock: Clock::new(layout.timekeeping.times),
            converter: Converter::new(layout.timekeeping.zone.clone()),
            zone_text: None,
            repeats: VecDeque::new(),
            known,
            joined: has_any(&symbols::PARTS).then(Vec::new),
            has_parts_of_seconds: has_any(&PARTS_OF_SECONDS),
            left_out: LeftOut::default(),
        }
    }

    fn dependence(self) -> Option<Box<Dependence>> {
        let Layout { columns, prices, timekeeping, .. } = self.layout;
        let (repeats_sides, has_total_volume) = (columns[Role::Changes].is_some(), *prices == Prices::WithTotal);
        let may_repeat = timekeeping.zone.to_fixed_offset().is_err() || self.zone_text.is_some();
        (repeats_sides || has_total_volume || may_repeat)
            .then(|| Box::new(Dependence { repeats_sides, has_total_volume, repeats: self.repeats, passed: 0 }))
    }

    #[inline(always)]
    fn row(&mut self, row: &Row, ticks: &mut Vec<RawTick>) -> Result<(), Fault> {
        let Layout { header, other_width, .. } = self.layout;
        if row.has_stray_quote {
            return Err(Fault::StrayQuote);
        }
        if row.len() != header.len()
            && (row.len() != *other_width || row.fields().skip(header.len()).any(|field| !field.is_empty()))
        {
            return Err(Fault::Width);
        }
        let ((time, repeats_after), symbol, first) = (self.time(row)?, self.symbol(row)?, ticks.len());
        let (sale, quote) = self.kind(row, [self.price(row, Role::Bid)?, self.price(row, Role::Ask)?])?;
        if sale != Sale::None {
            ticks.extend(self.trade(row, sale, symbol, time)?.map(Tick::Trade));
        }
        if let Some([bid, ask]) = quote {
            ticks.push(Tick::Quote(RawQuote { symbol, time, bid, ask }));
        }
        if let Some(later) = repeats_after {
            self.repeats.extend((first..ticks.len()).map(|place| (place, later)));
        }
        Ok(())
    }

    #[inline(always)]
    fn price(&self, row: &Row, role: Role) -> Result<Option<f64>, Fault> {
        let Some(column) = self.layout.columns[role] else { return Ok(None) };
        self.layout.numbers.price(row.field(column)).map_err(|problem| Fault::Field(column, problem))
    }

    /// `None` if it is left out.
    fn trade(&mut self, row: &Row, sale: Sale, symbol: Symbol, time: Time) -> Result<Option<RawTrade>, Fault> {
        let Layout { columns, numbers, vendor, .. } = self.layout;
        let field = |role| columns[role].map_or(&[][..], |column| row.field(column));
        let count = match sale {
            Sale::Other if is_one_of(field(Role::Type), "correction") => &mut self.left_out.cancelled,
            Sale::Other => &mut self.left_out.other_types,
            Sale::Last => &mut self.left_out.last_sales,
            _ if read(row, columns[Role::Correction], kinds::is_void)? == Some(true)
                || read(row, columns[Role::Cancelled], kinds::is_yes)? == Some(true) =>
            {
                &mut self.left_out.cancelled
            }
            _ if columns[Role::Condition].is_some()
                && kinds::repeats_an_auction(field(Role::Condition), vendor.conditions) =>
            {
                &mut self.left_out.auction_repeats
            }
            _ => {
                let size = read(row, columns[Role::Size], |text| numbers.number(text))?.flatten();
                return Ok(Some(RawTrade { symbol, time, price: self.price(row, Role::Price)?, size }));
            }
        };
        *count += 1;
        Ok(None)
    }

    /// What the row's price is, and its quote if it has one.
    #[inline(always)]
    fn kind(&self, row: &Row, sides: Sides) -> Result<(Sale, Option<Sides>), Fault> {
        let Layout { columns, holds, prices, .. } = self.layout;
        let field = |role: Role| columns[role].map(|column| row.field(column));
        let trade_if = |is_trade| if is_trade { Sale::Trade } else { Sale::None };
        if let Some(changes) = read(row, columns[Role::Changes], whole)? {
            let is_trade = changes & TRADE_BITS != 0;
            return Ok((trade_if(is_trade), (!is_trade || changes & QUOTE_BITS != 0).then_some(sides)));
        }
        let has_price = field(Role::Price).is_some_and(|price| !price.is_empty());
        let is_other = |kind: &[u8]| kinds::OTHER_TYPES.iter().any(|other| kind.eq_ignore_ascii_case(other.as_bytes()));
        Ok(match (field(Role::Type), field(Role::Action)) {
            (Some(kind), _) if is_one_of(kind, kinds::TRADE_TYPES) => (Sale::Trade, None),
            (Some(kind), _) if *prices == Prices::ByType => match self.price(row, Role::Price)? {
                bid if is_one_of(kind, kinds::BID_TYPES) => (Sale::None, Some([bid, None])),
                ask if is_one_of(kind, kinds::ASK_TYPES) => (Sale::None, Some([None, ask])),
                _ => (Sale::Other, None),
            },
            (Some(kind), _) if is_one_of(kind, "quote q") => (Sale::None, Some(sides)),
            (Some(kind), _) if is_other(kind) && sides == [None; 2] => (Sale::Other, None),
            (kind, action) if *holds == Holds::Trades => {
                let is_other =
                    kind.is_some_and(is_other) || action.is_some_and(|to| is_one_of(to, kinds::OTHER_ACTIONS));
                let is_repeat =
                    *prices == Prices::TradesIfAlone && kind.or(action).is_none() && sides.into_iter().any(is_set);
                (if is_repeat { Sale::None } else { trade_if(!is_other && (has_price || sides == [None; 2])) }, None)
            }
            (None, Some(action)) => (trade_if(is_one_of(action, kinds::TRADE_TYPES)), Some(sides)),
            _ if !has_price => (Sale::None, Some(sides)),
            (kind, _) => {
                let is_priced = self.price(row, Role::Price).is_ok_and(is_set);
                match (prices, sides.into_iter().any(is_set)) {
                    (_, has_quote) if !is_priced && (has_quote || sides != [None; 2]) => (Sale::None, Some(sides)),
                    (Prices::WithTotal, _) => (Sale::Trade, Some(sides)),
                    (Prices::LastSale, _) | (Prices::TradesIfAlone, true) => (Sale::Last, Some(sides)),
                    // A type that isn't known may be that of a quote.
                    (_, has_quote) if kind.is_some() => (Sale::Other, has_quote.then_some(sides)),
                    (_, has_quote) => (Sale::Trade, has_quote.then_some(sides)),
                }
            }
        })
    }

    /// With how much later it may be, in an hour that the clocks showed twice.
    #[inline(always)]
    fn time(&mut self, row: &Row) -> Result<(Time, Option<Time>), Fault> {
        let columns = &self.layout.columns;
        let column = columns[Role::Time].expect("a layout has a time");
        let mut day = |at| as_text(row.field(at)).and_then(|it| self.clock.day(it)).map_err(|it| Fault::Field(at, it));
        let (day, is_trading_day) = match &self.layout.nights {
            Some(nights) => nights.date_of(row, day).map(|(day, is_trading_day)| (Some(day), is_trading_day))?,
            None => (columns[Role::Date].map(&mut day).transpose()?, false),
        };
        let mut stamp = self.clock.time(day, row.field(column)).map_err(|problem| Fault::Field(column, problem))?;
        let is_time_of_day = stamp.is_local && row.field(column).len() <= "23:59:59.999".len();
        if let Some(day) = day.filter(|_| is_trading_day && is_time_of_day) {
            stamp.time += nights::calendar_day(day, stamp.time - day) - day;
        }
        let time = if self.has_parts_of_seconds { self.with_parts_of_seconds(row, stamp.time)? } else { stamp.time };
        if !stamp.is_local {
            return Ok((time, None));
        }
        if let Basis::Rows(column, _) = self.layout.timekeeping.basis
            && self.zone_text.as_deref() != Some(row.field(column))
        {
            let zone = as_text(row.field(column)).and_then(zone::parse);
            self.converter = Converter::new(zone.map_err(|problem| Fault::Field(column, problem))?);
            self.zone_text = Some(row.field(column).to_vec());
        }
        self.converter.instant(time).map_err(|problem| Fault::Field(column, problem))
    }

    fn with_parts_of_seconds(&self, row: &Row, written: Time) -> Result<Time, Fault> {
        PARTS_OF_SECONDS.into_iter().try_fold(written, |time, role| {
            let add = |text: &[u8]| match i64::from(whole(text)?) * unit_of(role) {
                SECOND.. => Err("is a second or more, so it is no part of one"),
                // The column may only repeat what the time has already.
                part if part == written % SECOND - written % unit_of(role) => Ok(time),
                part => in_range(i128::from(time) + i128::from(part)),
            };
            Ok(read(row, self.layout.columns[role], add)?.unwrap_or(time))
        })
    }

    #[inline(always)]
    fn symbol(&mut self, row: &Row) -> Result<Symbol, Fault> {
        let Layout { columns, symbol, .. } = self.layout;
        let (column, named) = match (columns[Role::Symbol], &mut self.joined) {
            (Some(column), None) => (column, self.known.symbol(row.field(column))),
            (None, None) => return Ok(symbol.expect("a layout has a symbol or a column of them")),
            (column, Some(joined)) => {
                joined.clear();
                joined.extend(column.map_or(&[][..], |column| row.field(column)));
                symbol.iter().for_each(|symbol| joined.extend(symbol.name().as_bytes()));
                symbols::add_parts(joined, row, columns);
                let part = || symbols::PARTS.into_iter().find_map(|role| columns[role]);
                (column.or_else(part).unwrap_or_default(), self.known.symbol(joined))
            }
        };
        named.map_err(|problem| Fault::Field(column, problem))
    }
}
