//! Refuses a file whose first rows aren't each symbol's one series, in the order of its times.

use super::columns::{Columns, named};
use super::names::{self, Role};
use super::{clock_face::Stamp, kinds::Evidence, sample::field, shown, timekeeping::Timekeeping, zone::Converter};
use crate::tick::JITTER;
use anyhow::{Result, ensure};
use foldhash::HashMap;

/// Some files have their symbols under these names, and others something else.
const LOOSE_NAMES: &str = "id code name contract security isin product market asset stock coin epic";
const KEY: [Role; 6] = [Role::Symbol, Role::Suffix, Role::Expiry, Role::Strike, Role::Right, Role::Type];

/// A column that has no role may tell instruments apart: by its name, or since the prices beside its words lie apart.
pub fn refuse_hidden_symbols(name: &str, evidence: &Evidence, columns: &Columns) -> Result<()> {
    let Evidence { sample, given, numbers, holds, .. } = evidence;
    let is_open = columns[Role::Symbol].is_none() && !given.settles(Role::Symbol);
    for (column, title) in sample.header.iter().enumerate().filter(|it| is_open && !columns.has(it.0) && it.1 != "_") {
        let (mut ranges, mut count) = (HashMap::<&str, [f64; 2]>::default(), 0);
        for row in &sample.rows {
            let price = |role| numbers.price(field(row, columns[role])?.as_bytes()).ok()?.filter(|&price| price > 0.0);
            let word = field(row, Some(column)).filter(|word| word.contains(char::is_alphabetic));
            let Some((word, price)) = word.zip(price(Role::Bid).or_else(|| price(Role::Price))) else { continue };
            let [low, high] = ranges.entry(word).or_insert([price; 2]);
            (*low, *high, count) = (low.min(price), high.max(price), count + 1);
        }
        let lowest_high = ranges.values().fold(f64::MAX, |lowest, [_, high]| high.min(lowest));
        let lie_apart = ranges.values().any(|&[low, _]| low >= 1.05 * lowest_high);
        let (plain, title, option) = (names::plain(title), shown(title.as_bytes()), holds.option("columns"));
        let is_suspect = (2..=count / 2).contains(&ranges.len()) && (lie_apart || names::has_word(LOOSE_NAMES, &plain));
        let is_its_name = named(sample.header, &plain) == Some(column) && !plain.is_empty();
        let word = if is_its_name { plain } else { (column + 1).to_string() };
        ensure!(
            !is_suspect,
            "{name} has no `symbol` column, but column {title} seems to tell instruments apart: add symbol={word} to {option}, \
             or symbol=_ if all its rows are of one"
        );
    }
    Ok(())
}

pub fn refuse_disorder(name: &str, evidence: &Evidence, columns: &Columns, keeping: &Timekeeping) -> Result<()> {
    let (Evidence { sample, vendor, .. }, option) = (evidence, evidence.holds.option("columns"));
    // Times go back when the clocks do.
    let (mut zone, mut latest) = (Converter::new(keeping.zone.clone()), HashMap::default());
    let mut is_sure = |stamp: &Stamp| !stamp.is_local || !matches!(zone.instant(stamp.time), Ok((_, Some(_))));
    let stamps = sample.rows.iter().zip(sample.stamps(keeping.times, columns[Role::Date], columns[Role::Time]));
    let key = |row| KEY.map(|role| field(row, columns[role]));
    let times = stamps.filter_map(|(row, stamp)| Some((key(row), stamp.filter(&mut is_sure)?.time)));
    let steps: Vec<_> = times.filter_map(|(key, time)| Some(time - latest.insert(key, time)?)).collect();
    let below = |limit| steps.iter().filter(|&&step| step < limit).count();
    let (rises, falls, leaps) = (steps.len() - below(1), below(0), below(-JITTER));
    ensure!(falls <= 1 + 2 * rises, "{name} is newest first: reverse the order of its rows, or sort them by time");
    ensure!(
        leaps <= latest.len().max((rises + falls) / 10) || vendor.has_nights,
        "{name} is out of order: its times often go back by more than a minute, as where two series are mixed. \
         Sort it by time, or if a column tells the series apart, add symbol=NAME to {option}"
    );
    Ok(())
}
