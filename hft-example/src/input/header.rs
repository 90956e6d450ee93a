//! Finds the header under any titles, and with it the delimiter.

use super::columns::{self, Given};
use super::names::Role;
use super::options::Holds;
use super::rows::{Dialect, Row};
use super::shown;
use super::text::{LONGEST_ROW, Text};
use super::time::{Clock, Times};
use super::{formats, vendors};
use anyhow::{Result, bail, ensure};
use std::ops::{ControlFlow, Range};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among the first so many rows that aren't blank.
const MOST_TITLES: usize = 100;

/// A row that isn't blank.
pub struct Seen {
    place: Range<usize>,
    pub fields: Vec<String>,
}

/// The rows at the start of a file, as one dialect reads them.
pub struct Start {
    pub dialect: Dialect,
    pub header: Vec<String>,
    /// The shape of the first row, if the file has no header of its own.
    pub shape: Option<String>,
    /// The place of the header, which is empty if the file has none.
    pub place: Range<usize>,
    pub rows: Vec<Seen>,
}

fn rows_of(text: &[u8], dialect: Dialect) -> Vec<Seen> {
    let (mut rows, as_text) =
        (Vec::new(), |row: &Row| row.fields().map(|field| String::from_utf8_lossy(field).into_owned()).collect());
    let _ = dialect.split(&text[..dialect.whole_rows(text)], |row| {
        rows.extend((!row.is_blank()).then(|| Seen { fields: as_text(&row), place: row.place }));
        ControlFlow::Continue(())
    });
    rows
}

/// The first line break shows it.
fn terminator_of(text: &[u8]) -> u8 {
    let from_first_break = text.iter().skip_while(|byte| !b"\r\n".contains(byte));
    if from_first_break.into_iter().find(|&&byte| byte != b'\r').is_none_or(|&byte| byte == b'\n') {
        b'\n'
    } else {
        b'\r'
    }
}

/// As [`vendors::Vendor::shapes`] writes it.
fn shape_of(row: &Seen) -> String {
    let kind = |field: &String| match field.split_once(' ') {
        Some((date, time)) if date.len() == 8 && field.split(' ').all(|part| part.parse::<u64>().is_ok()) => {
            if time.contains(' ') { 'f' } else { 't' }
        }
        _ if field.replace(',', ".").parse::<f64>().is_ok() => 'n',
        _ if field.to_ascii_lowercase().parse::<bool>().is_ok() => 'b',
        _ => '?',
    };
    row.fields.iter().map(kind).collect()
}

/// Whether there is a time in the column that is given for it by number. Then the row is no header, whatever else it has.
fn has_time(row: &Seen, given: &[(Role, String)]) -> bool {
    let columns = given.iter().filter(|(role, _)| matches!(role, Role::Time | Role::Date));
    let mut fields = columns.filter_map(|(_, column)| row.fields.get(column.parse::<usize>().ok()?.checked_sub(1)?));
    row.fields.len() > 1
        && fields.any(|field| {
            field.starts_with(|c: char| c.is_ascii_digit())
                || Clock::new(Times::default()).time(None, field.as_bytes()).is_ok()
        })
}

impl Start {
    /// With how sure it is: the number of names that it knows.
    fn in_dialect(text: &[u8], dialect: Dialect, given: &Given) -> Option<(usize, Self)> {
        let mut rows = rows_of(text, dialect);
        let is_data = |row: &Seen| row.fields.iter().any(|field| field.starts_with(|c: char| c.is_ascii_digit()));
        let first_rows = || rows.iter().take(MOST_TITLES).enumerate();
        let (at, sureness, names) = match given {
            Given::All(names) => {
                let (at, _) = first_rows().find(|(_, row)| row.fields.len() == names.len() && is_data(row))?;
                (at, names.len(), Some(names.clone()))
            }
            Given::Some(given) => {
                let names_in =
                    |row: &Seen| if has_time(row, given) { 0 } else { columns::known_names(&row.fields, given) };
                let first_tick = first_rows().position(|(_, row)| has_time(row, given)).unwrap_or(MOST_TITLES);
                let candidates = first_rows().take(first_tick + 1).filter_map(|(at, row)| {
                    let is_named =
                        || rows[..at].iter().any(|above| above.fields.len() == row.fields.len() && names_in(above) > 0);
                    let headerless = vendors::header_for(&shape_of(row)).filter(|_| !is_named());
                    let names = headerless.map(|names| names.split(',').map(str::to_owned).collect::<Vec<_>>());
                    let by_number = given
                        .iter()
                        .filter(|(_, column)| column.parse().is_ok_and(|number: usize| number <= row.fields.len()));
                    let by_name =
                        names.as_ref().map_or_else(|| names_in(row), |names| columns::known_names(names, given));
                    let known = by_name + by_number.count();
                    (known > 0 && row.fields.len() > 1).then_some((at, known.min(3), by_name.min(3), names))
                });
                let (at, sureness, _, names) =
                    candidates.rev().max_by_key(|&(_, sureness, by_name, _)| (sureness, by_name))?;
                (at, sureness, names)
            }
        };
        // A bad first row is no title.
        let bad =
            rows[..at].iter().rev().take_while(|row| names.is_some() && row.fields.len() > 1 && is_data(row)).count();
        let mut rows = rows.split_off(at - bad);
        let is_unnamed = matches!(given, Given::Some(given)
            if has_time(&rows[0], given) || columns::known_names(&rows[0].fields, given) == 0 && is_data(&rows[0]));
        let shape = (names.is_some() || is_unnamed).then(|| shape_of(&rows[bad]));
        let (header, place) = match names.or_else(|| is_unnamed.then(|| vec!["_".to_owned(); rows[0].fields.len()])) {
            Some(names) => (names, rows[0].place.start..rows[0].place.start),
            None => Some(rows.remove(0)).map(|Seen { fields, place }| (fields, place))?,
        };
        Some((sureness, Self { dialect, header, shape, place, rows }))
    }

    /// Reads until there is a header with a row under it, or no hope of one.
    pub fn find(text: &mut Text, given: &Given, holds: Holds) -> Result<Self> {
        let option = holds.option("columns");
        let (usual, example) = match holds {
            Holds::Quotes => ("bid and ask", "time,bid,ask,_"),
            Holds::Trades => ("price and size", "time,price,size,_"),
        };
        loop {
            let has_more = text.read_more(crate::feed::BLOCK_BYTES)?;
            let (sample, terminator) = (text.pending(), terminator_of(text.pending()));
            formats::refuse_text(&text.name, sample)?;
            let dialects = DELIMITERS.map(|delimiter| Dialect { delimiter, terminator });
            let found = dialects.iter().rev().filter_map(|&dialect| Self::in_dialect(sample, dialect, given));
            let rows = rows_of(sample, dialects[0]);
            let is_all = !has_more || rows.len() > MOST_TITLES || sample.len() > 2 * LONGEST_ROW;
            match found.max_by_key(|&(sureness, _)| sureness) {
                Some((sureness, start)) if is_all || sureness >= 3 && !start.rows.is_empty() => return Ok(start),
                None if is_all => {
                    let (name, first) =
                        (&text.name, sample.trim_ascii().split(|&byte| byte == terminator).next().unwrap_or_default());
                    ensure!(!first.is_empty(), "{name} is empty: expected a header such as time,symbol,bid,ask");
                    ensure!(first.len() <= LONGEST_ROW, "{name}: the first row is longer than 1 MiB");
                    let first = shown(first.trim_ascii());
                    match given {
                        Given::All(names) => bail!(
                            "{name} has no row of the {} fields that {option} names: it begins {first}",
                            names.len()
                        ),
                        Given::Some(_) => bail!(
                            "{name} has no header, or its names are unknown: it begins {first}. Say which columns have the time, {usual}, \
                             and any symbol: by role, as in {option} time=NAME,symbol=NAME,.., or all in order, as in {option} {example}"
                        ),
                    }
                }
                _ => {}
            }
        }
    }
}
