//! Time zones: their names, and the instant that a local time stands for.

use super::Problem;
use super::clock_face::{SECOND, offset};
use super::date::in_range;
use crate::tick::{Time, timestamp};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use std::ops::Range;

/// `EET` and `CET` keep summer time, as they do in the tz database.
const ABBREVIATIONS: &str = "UTC=UTC GMT=UTC Z=UTC ET=America/New_York CT=America/Chicago MT=America/Denver \
    PT=America/Los_Angeles EST=-5 EDT=-4 CDT=-5 MST=-7 MDT=-6 PST=-8 PDT=-7 WET=WET CET=CET CEST=+2 EET=EET EEST=+3 \
    MSK=Europe/Moscow HKT=Asia/Hong_Kong SGT=Asia/Singapore JST=Asia/Tokyo KST=Asia/Seoul AEST=+10 AEDT=+11";
/// Each of these is the name of several zones.
const AMBIGUOUS: [&str; 4] = ["AST", "BST", "CST", "IST"];
const NOT_A_ZONE: Problem = "is not a time zone such as America/New_York, UTC or +02:00";
const LARGEST_OFFSET: Time = 18 * 3600 * SECOND;

fn abbreviated(text: &str) -> Option<&'static str> {
    let mut pairs = ABBREVIATIONS.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.find_map(|(short, zone)| short.eq_ignore_ascii_case(text).then_some(zone))
}

pub fn is_abbreviation(text: &str) -> bool {
    abbreviated(text).is_some() || AMBIGUOUS.iter().any(|short| short.eq_ignore_ascii_case(text))
}

/// A name, an abbreviation, or an offset, which may be in hours with decimals.
pub fn parse(text: &str) -> Result<TimeZone, Problem> {
    let text = abbreviated(text).unwrap_or(text);
    let in_hours = || Some((text.parse::<f64>().ok().filter(|hours| hours.is_finite())? * 3600.0) as i64);
    match offset(text).filter(|_| !text.is_empty()).or_else(|| in_hours()?.checked_mul(SECOND)) {
        Some(0) => Ok(TimeZone::UTC),
        Some(offset) if offset.unsigned_abs() <= LARGEST_OFFSET as u64 => {
            Offset::from_seconds((offset / SECOND) as i32).map(TimeZone::fixed).map_err(|_| NOT_A_ZONE)
        }
        _ => TimeZone::get(text).map_err(|_| NOT_A_ZONE),
    }
}

/// The zone in a column's name, such as `Time (EET)`, `Time[G]`, `Gmt time` or `time_et`. It is an error if the name
/// seems to have one that isn't known.
pub fn in_name(name: &str) -> Option<Result<TimeZone, Problem>> {
    let bracketed = name.split_once(['(', '[']).map(|(_, rest)| rest.trim_end_matches([')', ']']).trim());
    let is_like_a_zone = |text: &str| {
        let is_capitals = text.bytes().all(|byte| byte.is_ascii_uppercase());
        is_capitals && (3..=5).contains(&text.len()) && text.ends_with('T')
    };
    match bracketed.map(|text| (text, parse(if text == "G" { "UTC" } else { text }))) {
        Some((text, Ok(zone))) if !text.starts_with(|c: char| c.is_ascii_digit()) => Some(Ok(zone)),
        Some((text, Err(problem))) if is_like_a_zone(text) => Some(Err(problem)),
        _ => {
            let (lower, mut words) = (name.to_ascii_lowercase(), name.split(|c: char| !c.is_alphanumeric()));
            let is_utc = ["utc", "gmt"].iter().any(|word| lower.starts_with(word) || lower.ends_with(word));
            if is_utc { Some(Ok(TimeZone::UTC)) } else { words.find(|word| is_abbreviation(word)).map(parse) }
        }
    }
}

pub fn name_of(zone: &TimeZone) -> String {
    match (zone.iana_name(), zone.to_fixed_offset()) {
        (None, Ok(offset)) => format!("UTC{offset}"),
        (name, _) => name.unwrap_or_default().to_owned(),
    }
}

/// Turns one zone's local times into instants.
pub struct Converter {
    zone: TimeZone,
    /// Local times that all have this offset, and no other.
    plain: Range<Time>,
    offset: Time,
}

impl Converter {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, plain: 0..0, offset: 0 }
    }

    /// Where clocks were put back and showed this time twice, it is the first, with how much later the second is.
    #[inline]
    pub fn instant(&mut self, local: Time) -> Result<(Time, Option<Time>), Problem> {
        let repeats_after = if self.plain.contains(&local) { None } else { self.look_up(local)? };
        Ok((in_range(i128::from(local) - i128::from(self.offset))?, repeats_after))
    }

    /// Zones change their offsets on whole minutes, since 1972.
    fn look_up(&mut self, local: Time) -> Result<Option<Time>, Problem> {
        const MINUTE: Time = 60 * SECOND;
        let nanoseconds = |offset: Offset| Time::from(offset.seconds()) * SECOND;
        match self.zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(local))).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                let start = local - local % MINUTE;
                (self.plain, self.offset) = (start..start.saturating_add(MINUTE), nanoseconds(offset));
                Ok(None)
            }
            AmbiguousOffset::Fold { before, after } => {
                (self.plain, self.offset) = (0..0, nanoseconds(before));
                Ok(Some(nanoseconds(before) - nanoseconds(after)))
            }
            AmbiguousOffset::Gap { .. } => {
                Err("never came in the file's time zone, whose clocks skipped it: see --zone")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_columns_name_gives_its_zone() {
        let zone = |name| in_name(name).map(|zone| zone.map_or("?".to_owned(), |zone| name_of(&zone)));
        for (name, expected) in [
            ("Time (EET)", "EET"),
            ("time_et", "America/New_York"),
            ("Time [Asia/Tokyo]", "Asia/Tokyo"),
            ("Time (GMT+5:30)", "UTC+05:30"),
            ("Time (EDT)", "UTC-04"),
            ("Time[G]", "UTC"),
            ("Gmt time", "UTC"),
            ("TimeUTC", "UTC"),
            ("Time (IST)", "?"),
            ("time_cst", "?"),
        ] {
            assert_eq!(zone(name).as_deref(), Some(expected), "{name}");
        }
        assert_eq!(["time", "Time[L]", "Time (ms)", "Local time", "time (1)"].map(zone), [const { None }; 5]);
    }
}
