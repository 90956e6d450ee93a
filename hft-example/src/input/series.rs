//! Refuses a file whose first rows aren't each symbol's one series, in the order of its times.

use super::columns::{Columns, named};
use super::kinds::Evidence;
use super::names::{self, Role};
use super::sample::field;
use super::{clock_face::Stamp, shown, timekeeping::Timekeeping, zone::Converter};
use crate::tick::JITTER;
use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

/// Some files have their symbols under these names, and others something else.
const LOOSE_NAMES: &str = "id code name contract security isin product market asset stock coin epic";

/// A column that has no role may tell instruments apart: by its name, or since the prices beside its words lie apart.
pub fn refuse_hidden_symbols(name: &str, evidence: &Evidence, columns: &Columns) -> Result<()> {
    let Evidence { sample, given, numbers, holds, .. } = evidence;
    let is_open = columns[Role::Symbol].is_none() && !given.settles(Role::Symbol);
    for column in
        (0..sample.header.len()).filter(|&column| is_open && !columns.has(column) && sample.header[column] != "_")
    {
        let (mut ranges, mut count) = (HashMap::<&str, [f64; 2]>::default(), 0);
        for row in &sample.rows {
            let price = |role| numbers.price(field(row, columns[role])?.as_bytes()).ok()?.filter(|&price| price > 0.0);
            let word = field(row, Some(column)).filter(|word| word.contains(char::is_alphabetic));
            let Some((word, price)) = word.zip(price(Role::Bid).or_else(|| price(Role::Price))) else { continue };
            let [low, high] = ranges.entry(word).or_insert([price; 2]);
            (*low, *high, count) = (low.min(price), high.max(price), count + 1);
        }
        let (lowest_high, highest_low) =
            ranges.values().fold((f64::MAX, 0.0), |ends, [low, high]| (high.min(ends.0), low.max(ends.1)));
        let (title, option, plain) =
            (shown(sample.header[column].as_bytes()), holds.option("columns"), names::plain(&sample.header[column]));
        let (is_named, word) = (
            names::has_word(LOOSE_NAMES, &plain),
            if named(sample.header, &plain) == Some(column) && !plain.is_empty() {
                plain.clone()
            } else {
                (column + 1).to_string()
            },
        );
        ensure!(
            !(2..=count / 2).contains(&ranges.len()) || !is_named && highest_low < 1.05 * lowest_high,
            "{name} has no `symbol` column, but column {title} seems to tell instruments apart: add symbol={word} to {option}, \
             or symbol=_ if all its rows are of one"
        );
    }
    Ok(())
}

pub fn refuse_disorder(
    name: &str,
    Evidence { sample, vendor, holds, .. }: &Evidence,
    columns: &Columns,
    keeping: &Timekeeping,
) -> Result<()> {
    let (mut latest, [mut rises, mut falls, mut leaps]) = (HashMap::default(), [0; 3]);
    // Times go back when the clocks do.
    let mut zone = Converter::new(keeping.zone.clone());
    let mut is_sure = |stamp: &Stamp| !stamp.is_local || !matches!(zone.instant(stamp.time), Ok((_, Some(_))));
    for (row, stamp) in sample.rows.iter().zip(sample.stamps(keeping.times, columns[Role::Date], columns[Role::Time])) {
        let key = [Role::Symbol, Role::Suffix, Role::Expiry, Role::Strike, Role::Right, Role::Type]
            .map(|role| field(row, columns[role]));
        let Some(step) =
            stamp.filter(&mut is_sure).and_then(|stamp| Some(stamp.time - latest.insert(key, stamp.time)?))
        else {
            continue;
        };
        [rises, falls, leaps] =
            [rises + usize::from(step > 0), falls + usize::from(step < 0), leaps + usize::from(step < -JITTER)];
    }
    let option = holds.option("columns");
    match falls > 1 + 2 * rises {
        true => bail!("{name} is newest first: reverse the order of its rows, or sort them by time"),
        false if leaps > latest.len().max((rises + falls) / 10) && !vendor.has_nights => bail!(
            "{name} is out of order: its times often go back by more than a minute, as where two series are mixed. \
             Sort it by time, or if a column tells the series apart, add symbol=NAME to {option}"
        ),
        false => Ok(()),
    }
}
