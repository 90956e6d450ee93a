//! Works out, from the start of a file, how to read the rest.

use super::columns::{Columns, Given};
use super::header::Start;
use super::kinds::{Evidence, Prices};
use super::names::Role;
use super::nights::Nights;
use super::number::Numbers;
use super::options::{Holds, InputOptions};
use super::rows::Dialect;
use super::sample::Sample;
use super::text::Text;
use super::timekeeping::Timekeeping;
use super::vendors::{self, Vendor};
use super::{series, shown};
use crate::symbol::Symbol;
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

pub struct Layout {
    pub name: String,
    pub holds: Holds,
    pub vendor: &'static Vendor,
    pub dialect: Dialect,
    pub header: Vec<String>,
    /// Beside the header's own, the number of fields that a row may have, if only empty ones make the difference.
    pub other_width: usize,
    pub columns: Columns,
    /// Of a file that has no such column. It is for the caller to settle.
    pub symbol: Option<Symbol>,
    pub timekeeping: Timekeeping,
    pub nights: Option<Nights>,
    pub numbers: Numbers,
    pub prices: Prices,
    pub skips_bad_rows: bool,
    pub notes: Vec<String>,
}

impl Layout {
    /// Leaves `text` at the first row of ticks.
    pub fn find(text: &mut Text, path: &Path, options: &InputOptions, holds: Holds) -> Result<Self> {
        let list = if holds == Holds::Quotes { &options.columns } else { &options.trades_columns };
        let (given, option) = (Given::parse(list.as_deref())?, holds.option("columns"));
        let Start { dialect, header, shape, place, rows } = Start::find(text, &given, holds)?;
        let name = text.name.clone();
        let at_header = format!("{name}, line {}", 1 + dialect.lines_in(&text.pending()[..place.start]));
        text.take(place.end, dialect);

        let vendor = vendors::of(&header, shape.as_deref());
        let sample = Sample { header: &header, rows: rows.iter().map(|row| &row.fields[..]).collect() };
        let mut columns = Columns::find(&sample, &given, vendor, &option).with_context(|| at_header.clone())?;
        let numbers = numbers_of(&sample, &columns, vendor, dialect, options);
        let evidence = Evidence { sample: &sample, given: &given, vendor, numbers, holds, is_live: text.is_live() };
        let prices = evidence.prices(&mut columns);
        require(&columns, &header, prices, holds).context(at_header)?;

        let mut notes = notes_on_trades(&name, &evidence, &columns, prices)?;
        let timekeeping = Timekeeping::find(&name, path, &evidence, &columns, options, &mut notes)?;
        series::refuse_hidden_symbols(&name, &evidence, &columns)?;
        series::refuse_disorder(&name, &evidence, &columns, &timekeeping)?;
        let nights = Nights::find(&header, &columns).filter(|_| vendor.has_nights);
        let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let first_width = rows.first().map(|row| row.fields.len());
        let other_width = first_width.filter(|&width| width >= named && columns.are_within(width));
        Ok(Self {
            name,
            holds,
            vendor,
            dialect,
            other_width: other_width.unwrap_or(header.len()),
            header,
            columns,
            symbol: None,
            timekeeping,
            nights,
            numbers,
            prices,
            skips_bad_rows: options.skip_bad_rows,
            notes,
        })
    }

    pub fn names_symbols(&self) -> bool {
        self.columns[Role::Symbol].is_some()
    }
}

fn numbers_of(
    sample: &Sample,
    columns: &Columns,
    vendor: &Vendor,
    dialect: Dialect,
    options: &InputOptions,
) -> Numbers {
    let values = |roles: &[Role]| roles.iter().flat_map(|&role| sample.values(columns[role])).collect::<Vec<_>>();
    let all = values(&[Role::Bid, Role::Ask, Role::Price, Role::Size]);
    let learn = |given| Numbers::learn(given, &all, dialect.delimiter == b';');
    // Of two files, the option may be meant for the other.
    let own = Some(learn(None)).filter(|own| own.knows_its_mark() && !options.trades.is_empty());
    let numbers = own.unwrap_or_else(|| learn(options.decimal));
    if vendor.has_billionths { numbers.scaled_as(&values(&[Role::Bid, Role::Ask, Role::Price])) } else { numbers }
}

fn require(columns: &Columns, header: &[String], prices: Prices, holds: Holds) -> Result<()> {
    let is_for_trades = holds == Holds::Trades || prices == Prices::ByType;
    ensure!(
        is_for_trades || columns[Role::Price].is_none() || columns[Role::Bid].or(columns[Role::Ask]).is_some(),
        "there are trades here, but no `bid` or `ask`: give this file to --trades, beside one of quotes"
    );
    let needed = if is_for_trades { &[Role::Time, Role::Price][..] } else { &[Role::Time, Role::Bid, Role::Ask] };
    columns.require(needed, header, &holds.option("columns"))
}

/// Names the columns that bear on the VWAP and can't be used.
fn notes_on_trades(name: &str, evidence: &Evidence, columns: &Columns, prices: Prices) -> Result<Vec<String>> {
    let Evidence { sample, vendor, holds, .. } = evidence;
    let (title, option) = (|column: usize| shown(sample.header[column].as_bytes()), holds.option("columns"));
    let Some(price) = columns[Role::Price] else { return Ok(Vec::new()) };
    let mut notes = Vec::new();
    let is_told = [Role::Type, Role::Action, Role::Changes].into_iter().any(|role| columns[role].is_some());
    if prices == Prices::LastSale && !is_told {
        let note = format!(
            "{name} gives no trades, since column {} seems only to repeat the last sale: if each row is a trade, \
             give {option} price={},size=NAME; for a running total of the volume, give total_volume=NAME",
            title(price),
            price + 1
        );
        if *holds == Holds::Trades {
            bail!(note);
        }
        notes.push(note);
    }
    if let (Prices::WithTotal, Some(total)) = (prices, columns[Role::Size]) {
        notes.push(format!(
            "{name} has a running total in column {}, so each rise is taken for a trade at the row's price: \
             if it is each trade's own size, give {option} size={}",
            title(total),
            total + 1
        ));
    }
    let has_numbers =
        |&column: &usize| sample.values(Some(column)).any(|codes| codes.contains(|c| matches!(c, '1'..='9')));
    if let Some(conditions) = columns[Role::Condition].filter(has_numbers).filter(|_| !vendor.is_known()) {
        notes.push(format!(
            "{name} has numbers in column {} whose vendor isn't known, so no trade is left out for them",
            title(conditions)
        ));
    }
    Ok(notes)
}
