//! Works out how a file writes its times, and in which zone.

use super::clock_face::{SECOND, Stamp};
use super::columns::Columns;
use super::kinds::Evidence;
use super::names::Role;
use super::options::{Holds, InputOptions};
use super::time::{Clock, EARLIEST_GUESS, Hints, Times};
use super::zone::{self, Converter};
use super::{date, shown};
use crate::tick::Time;
use anyhow::{Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use std::path::Path;

/// Two files that begin within this are taken to begin together. Most zones are further apart.
const TOGETHER: u64 = 1800 * SECOND as u64;

pub struct Timekeeping {
    pub times: Times,
    /// Of times that have no offset.
    pub zone: TimeZone,
    pub basis: Basis,
    first: Option<Stamp>,
}

/// Why a zone is taken.
#[derive(Clone, PartialEq)]
pub enum Basis {
    /// As the summary puts it.
    Said(String),
    /// Each row names its own, in the column of this number and name.
    Rows(usize, String),
    Assumed,
}

impl Timekeeping {
    pub fn find(
        name: &str,
        path: &Path,
        evidence: &Evidence,
        columns: &Columns,
        options: &InputOptions,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let sample = evidence.sample.times(columns[Role::Date], columns[Role::Time]);
        let mut times = learn(&sample, evidence, options);
        times.has_local_counts = evidence.vendor.has_local_counts;
        notes.extend(doubts(name, times, evidence, columns)?);
        if times.day.is_none() && sample.iter().any(|&(date, time)| date.is_none() && times.is_time_of_day(time)) {
            times.day = date::in_name(&path.file_name().unwrap_or_default().to_string_lossy());
            if times.day.is_none() {
                notes.push(format!("{name} has no dates, so its times are put on 1970-01-01: give --date"));
            }
        }
        let first =
            evidence.sample.stamps(times, columns[Role::Date], columns[Role::Time]).into_iter().flatten().next();
        let (zone, basis) = match zone_of(name, evidence, columns, options) {
            Err(_) if first.is_some_and(|first| !first.is_local) => (TimeZone::UTC, Basis::Assumed),
            found => found?,
        };
        let is_given = options.zone.is_some() || options.trades_zone.is_some();
        let unused = format!("{name} has times that count from 1970 or have an offset, so --zone is not applied to it");
        notes.extend((is_given && first.is_some_and(|first| !first.is_local)).then_some(unused));
        Ok(Self { times, zone, basis, first })
    }

    /// Which zone is taken, and why.
    pub fn account(&self, holds: Holds) -> String {
        let option = holds.option("zone");
        match &self.basis {
            _ if !self.is_local() => "UTC, since the times count from 1970 or have an offset".to_owned(),
            Basis::Said(why) => format!("{}, {why}", zone::name_of(&self.zone)),
            Basis::Rows(_, title) => format!("each row's own, as column {title} says"),
            Basis::Assumed => format!("UTC, since none is named: see {option}. The file's own zone isn't known"),
        }
    }

    fn is_local(&self) -> bool {
        self.first.is_none_or(|first| first.is_local)
    }

    fn start_in(&self, zone: &TimeZone) -> Option<Time> {
        Some(Converter::new(zone.clone()).instant(self.first?.time).ok()?.0)
    }

    /// A file that names no zone, beside an `other` in local time, may be in that zone as well as in UTC. A wrong guess
    /// would show quotes the trades of hours later, so the two must begin together in one of them.
    pub fn agree_with(&mut self, other: &Self, [name, other_name]: [&str; 2], holds: Holds) -> Result<()> {
        let is_open = self.basis == Basis::Assumed && self.is_local() && other.is_local();
        let starts = (self.start_in(&other.zone), self.start_in(&TimeZone::UTC), other.start_in(&other.zone));
        let (true, (Some(local), Some(utc), Some(start))) = (is_open, starts) else { return Ok(()) };
        match [local, utc].map(|time| time.abs_diff(start) < TOGETHER) {
            _ if local == utc => return Ok(()),
            [true, false] => self.zone = other.zone.clone(),
            [false, true] => {}
            _ => bail!(
                "{name} names no time zone, and {other_name} is in {zone}: give {option} {zone} or {option} UTC",
                zone = zone::name_of(&other.zone),
                option = holds.option("zone")
            ),
        }
        self.basis = Basis::Said(format!("in which it begins together with {other_name}"));
        Ok(())
    }
}

/// Of two files, an option may be meant for the other, so there what a file shows by itself comes first.
fn learn(sample: &[(Option<&str>, &str)], Evidence { vendor, holds, .. }: &Evidence, options: &InputOptions) -> Times {
    let is_one_of_two = !options.trades.is_empty();
    let order = Times::order_shown(sample).filter(|_| is_one_of_two).or(options.date_order);
    let hints = Hints { unit: None, order, day: options.date, expects_clock: vendor.has_clock_digits };
    let own = Times::learn(hints, sample);
    let unit = match options.trades_time_unit.filter(|_| *holds == Holds::Trades) {
        None if is_one_of_two && (own.shows_its_unit() || vendor.has_clock_digits) => None,
        unit => unit.or(options.time_unit),
    };
    unit.map_or(own, |_| Times::learn(Hints { unit, ..hints }, sample))
}

/// An error if the times are most likely misread, and a note if they may be.
fn doubts(name: &str, times: Times, evidence: &Evidence, found: &Columns) -> Result<Option<String>> {
    let sample = evidence.sample.times(found[Role::Date], found[Role::Time]);
    let (columns, unit) = (evidence.holds.option("columns"), evidence.holds.option("time-unit"));
    let undated = || sample.iter().filter(|(date, _)| date.is_none()).map(|&(_, time)| time);
    let doubtful: Vec<_> = undated().filter_map(|time| Some((time, times.doubtful_digits(time)?))).collect();
    if 2 * doubtful.len() > sample.len() {
        let (first, digits) = doubtful[0];
        let stamp = |text: &str| Clock::new(Times::default()).time(None, text.as_bytes());
        let is_time = |text| stamp(text).is_ok_and(|it| it.is_local || it.time > EARLIEST_GUESS);
        let has_times = |&column: &usize| !found.has(column) && evidence.sample.values(Some(column)).all(is_time);
        let (other, own) = ((0..evidence.sample.header.len()).find(has_times), found[Role::Time].unwrap_or(0) + 1);
        let advice = match (other, date::parse(first, None).is_ok()) {
            (Some(other), false) => format!("column {} seems to hold the times: add time={0} to {columns}", other + 1),
            (_, true) => {
                format!("it seems to be a date: add date={own},time=NAME to {columns}, for the column of times")
            }
            (None, false) => format!(
                "give {unit} clock for HHMMSS, or s, ms, us or ns for a count, but only if that is what it is. A spreadsheet's \
                 number of the day must be saved as 2026-01-05 14:30:00.25. For another column, give {columns} time=NAME"
            ),
        };
        // Shorter numbers are no clock or date, but may well count the rows of a made-up file.
        let (first, is_short) = (shown(first.as_bytes()), digits < 5);
        ensure!(
            is_short && other.is_none(),
            "{name}: as a count since 1970, the time {first} is before 1978: {advice}"
        );
        return Ok(Some(format!("{name} has times so small that they fall in 1970: see {unit} and --date")));
    }
    Ok((undated().next().is_some() && undated().all(|time| times.is_only_date(time))).then(|| {
        format!(
            "{name} has only dates for times, so its ticks are at midnight: if a column has the time of day, give {columns} time=NAME"
        )
    }))
}

fn zone_of(name: &str, evidence: &Evidence, columns: &Columns, options: &InputOptions) -> Result<(TimeZone, Basis)> {
    let Evidence { sample, vendor, holds, .. } = evidence;
    let title = |column: usize| shown(sample.header[column].as_bytes());
    let said = |zone: &TimeZone, why: String| Ok((zone.clone(), Basis::Said(why)));
    let option = holds.option("zone");
    if let Some(zone) = if *holds == Holds::Quotes { &options.zone } else { &options.trades_zone } {
        return said(zone, format!("as {option} says"));
    }
    let in_name = |role| columns[role].and_then(|column| Some((column, zone::in_name(&sample.header[column])?)));
    if let Some((column, zone)) = in_name(Role::Time).or_else(|| in_name(Role::Date)) {
        let unknown = || {
            anyhow!("{name}: column {} names a time zone that isn't known, or several: give {option}", title(column))
        };
        return said(&zone.map_err(|_| unknown())?, format!("as column {} says", title(column)));
    }
    match (columns[Role::Zone], vendor.zone, &options.zone) {
        (Some(column), ..) => Ok((TimeZone::UTC, Basis::Rows(column, title(column)))),
        (_, Some(zone), _) => said(
            &zone::parse(zone).expect("the vendors' zones exist"),
            format!("as {} files are{}", vendor.name, vendor.doubt),
        ),
        (.., Some(zone)) => said(zone, "as --zone says".to_owned()),
        _ => Ok((TimeZone::UTC, Basis::Assumed)),
    }
}
