//! Works out, from the start of a file, how to read the rest.

use super::columns::{Columns, Given};
use super::header::{Seen, Start};
use super::names::{HABITS, Habit, Role};
use super::number::Numbers;
use super::rows::Dialect;
use super::text::Text;
use super::time::{Hints, Times};
use super::{InputOptions, date, shown};
use crate::symbol::Symbol;
use anyhow::{Context, Result, anyhow, ensure};
use std::path::Path;

/// What a file is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Quotes,
    Trades,
}

pub struct Layout {
    pub name: String,
    pub holds: Holds,
    pub dialect: Dialect,
    pub header: Vec<String>,
    /// Beside the header's own, the number of fields that a row may have, if only empty ones make the difference.
    pub other_width: usize,
    pub columns: Columns,
    /// Of a file that has no such column.
    pub symbol: Option<Symbol>,
    pub times: Times,
    pub numbers: Numbers,
    /// The column whose bits say what has changed.
    pub changes: Option<usize>,
    pub skips_bad_rows: bool,
    pub notes: Vec<String>,
}

impl Layout {
    /// Leaves `text` at the first row of ticks. `symbol` is to be taken if the file names none.
    pub fn find(
        text: &mut Text,
        path: &Path,
        options: &InputOptions,
        holds: Holds,
        symbol: Option<Symbol>,
    ) -> Result<Self> {
        let (option, list, needed) = match holds {
            Holds::Quotes => ("--columns", &options.columns, &[Role::Time, Role::Bid, Role::Ask][..]),
            Holds::Trades => ("--trades-columns", &options.trades_columns, &[Role::Time, Role::Price][..]),
        };
        let given = Given::parse(list.as_deref())?;
        let Start { dialect, header, place, rows } = Start::find(text, &given, option, holds)?;
        let (name, line) = (text.name.clone(), 1 + dialect.lines_in(&text.pending()[..place.start]));
        let find = || {
            let columns = Columns::find(&header, if let Given::Some(given) = &given { given } else { &[] }, option)?;
            let has_only_trades = columns[Role::Price].is_some() && columns[Role::Bid].or(columns[Role::Ask]).is_none();
            ensure!(
                holds == Holds::Trades || !has_only_trades,
                "there are trades here, but no `bid` or `ask`: give this file to --trades, beside one of quotes"
            );
            columns.require(needed, &header, option).map(|()| columns)
        };
        let columns = find().with_context(|| format!("{name}, line {line}"))?;
        text.take(place.end, dialect);

        let habit = |wanted| {
            header.iter().position(|name| {
                HABITS.iter().any(|&(known, habit)| habit == wanted && known.eq_ignore_ascii_case(name))
            })
        };
        let field = |row: &'_ Seen, role| columns[role].filter(|&column| column < row.fields.len());
        let values = |roles: &[Role]| -> Vec<&str> {
            rows.iter()
                .flat_map(|row| roles.iter().filter_map(move |&role| Some(row.fields[field(row, role)?].as_str())))
                .collect()
        };
        let mut numbers = Numbers::learn(
            options.decimal,
            &values(&[Role::Bid, Role::Ask, Role::Price, Role::Size]),
            dialect.delimiter == b';',
        );
        if habit(Habit::Billionths).is_some() {
            numbers = numbers.scaled_as(&values(&[Role::Bid, Role::Ask, Role::Price]));
        }
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let sample: Vec<_> = rows
            .iter()
            .filter_map(|row| {
                Some((
                    field(row, Role::Date).map(|date| row.fields[date].as_str()),
                    row.fields[field(row, Role::Time)?].as_str(),
                ))
            })
            .collect();
        let hints = Hints {
            unit: options.time_unit,
            order: options.date_order,
            day: options.date,
            expects_clock: habit(Habit::ClockDigits).is_some(),
        };
        let (mut times, mut notes) = (Times::learn(hints, &sample), Vec::new());
        let undated = || sample.iter().filter(|(date, _)| date.is_none()).map(|&(_, time)| time);
        let doubtful: Vec<_> = undated().filter_map(|time| Some((time, times.doubtful_digits(time)?))).collect();
        if 2 * doubtful.len() > sample.len() {
            let (first, digits) = doubtful[0];
            // Shorter numbers are no clock or date, but may well count the rows of a made-up file.
            ensure!(
                digits < 5,
                "{name}: as a count since 1970, the time {} is before 1978: give --time-unit clock for HHMMSS, or s, ms, us or ns for a count. \
                 If it is a date, write it as 2026-01-05, or name the column of times, as in {option} time=NAME",
                shown(first.as_bytes())
            );
            notes.push(format!("{name} has times so small that they fall in 1970: see --time-unit and --date"));
        }
        if undated().next().is_some() && undated().all(|time| times.is_only_date(time)) {
            notes.push(format!(
                "{name} has only dates for times, so its ticks are at midnight: if a column has the time of day, give {option} time=NAME"
            ));
        }
        if times.day.is_none() && sample.iter().any(|&(date, time)| date.is_none() && times.is_time_of_day(time)) {
            times.day = date::in_name(&file_name);
            notes.extend(
                times
                    .day
                    .is_none()
                    .then(|| format!("{name} has no dates, so its times are put on 1970-01-01: give --date")),
            );
        }
        let symbol = match (columns[Role::Symbol], &options.symbol, symbol) {
            (Some(_), ..) => None,
            (None, Some(given), _) => Some(Symbol::new(given).map_err(|problem| anyhow!("--symbol {problem}"))?),
            (None, None, Some(symbol)) => Some(symbol),
            (None, None, None) => {
                let symbol =
                    symbol_in_name(path).with_context(|| format!("{name} has no `symbol` column: give --symbol"))?;
                notes.push(format!("{name} has no `symbol` column, so all its rows are {symbol:?}: see --symbol"));
                Some(symbol)
            }
        };
        let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let other_width = rows
            .first()
            .map(|row| row.fields.len())
            .filter(|&width| width >= named && columns.are_within(width))
            .unwrap_or(header.len());
        let changes = habit(Habit::OnlyChanges).filter(|_| symbol.is_some());
        Ok(Self {
            name,
            holds,
            dialect,
            header,
            other_width,
            columns,
            symbol,
            times,
            numbers,
            changes,
            skips_bad_rows: options.skip_bad_rows,
            notes,
        })
    }
}

fn symbol_in_name(path: &Path) -> Option<Symbol> {
    let name = Path::new(
        path.file_name().filter(|_| path != "-" && !path.starts_with("/dev"))?.to_str()?.trim_end_matches(".gz"),
    );
    Symbol::new(name.file_stem()?.to_str()?).ok()
}
