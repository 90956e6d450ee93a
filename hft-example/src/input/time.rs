//! Reads times exactly, never through a float. One without an offset is in UTC.

use crate::quote::Time;
use jiff::civil::{self, Date, DateTime};
use jiff::{Timestamp, tz::TimeZone};

type Problem = &'static str;

const SECOND: i128 = 1_000_000_000;
const DAY: Time = 86_400 * SECOND as Time;
const NOT_A_TIME: Problem =
    "is not a time: write it as 2026-01-05T14:30:00.25Z, or in seconds to nanoseconds since 1970";
const OUT_OF_RANGE: Problem = "is not a time between 1970 and 2262";

/// Remembers what the rows of one file have in common.
#[derive(Default)]
pub struct Clock {
    /// Nanoseconds in the unit of the epoch times so far.
    unit: Option<i128>,
    last_day: Option<(String, Time)>,
}

impl Clock {
    /// The start of a date.
    pub fn day(&mut self, text: &str) -> Result<Time, Problem> {
        if let Some((_, day)) = self.last_day.as_ref().filter(|(last, _)| last == text) {
            return Ok(*day);
        }
        let date = text.parse::<Date>().or_else(|_| Date::strptime("%d-%b-%Y", text));
        let day = in_utc(date.map_err(|_| "is not a date: write it as 2005-12-27 or 27-DEC-2005")?.into())?;
        self.last_day = Some((text.to_owned(), day));
        Ok(day)
    }

    /// `day` is from the row's date column, if there is one.
    #[inline]
    pub fn time(&mut self, day: Option<Time>, text: &str) -> Result<Time, Problem> {
        let Some(day) = day else { return self.instant(text) };
        if text.as_bytes().get(2) == Some(&b':') {
            // The parser would take an offset, and ignore it.
            let time = text
                .parse::<civil::Time>()
                .ok()
                .filter(|_| text.bytes().all(|byte| matches!(byte, b'0'..=b':' | b'.')));
            let time = time.ok_or("is not a time of day: write it as 14:30:00.25")?;
            return in_range(i128::from(day) + time.duration_since(civil::Time::midnight()).as_nanos());
        }
        // A whole instant beside a date must agree with it, in some time zone.
        let instant = self.instant(text).ok().filter(|instant| (-DAY..2 * DAY).contains(&(instant - day)));
        instant.ok_or("is neither a time of day, such as 14:30:00.25, nor an instant on the row's date")
    }

    #[inline]
    fn instant(&mut self, text: &str) -> Result<Time, Problem> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        match whole.parse::<u64>() {
            Ok(whole) if fraction.bytes().all(|byte| byte.is_ascii_digit()) => self.epoch(whole, fraction),
            Ok(_) => Err(NOT_A_TIME),
            Err(_) => match text.parse::<Timestamp>() {
                Ok(instant) => in_range(instant.as_nanosecond()),
                // A zone's name in brackets would be ignored.
                Err(_) if text.contains('[') => Err(NOT_A_TIME),
                Err(_) => in_utc(text.parse().map_err(|_| NOT_A_TIME)?),
            },
        }
    }

    /// The units are a thousand times apart, so for any date after 1973 the size tells which it is.
    #[inline]
    fn epoch(&mut self, whole: u64, fraction: &str) -> Result<Time, Problem> {
        let unit = match whole {
            ..100_000_000_000 => SECOND,
            100_000_000_000..100_000_000_000_000 => 1_000_000,
            100_000_000_000_000..100_000_000_000_000_000 => 1_000,
            _ => 1,
        };
        if *self.unit.get_or_insert(unit) != unit {
            return Err("is, by its size, in another unit than the times before it");
        }
        let (mut nanoseconds, mut place) = (i128::from(whole) * unit, unit as i64);
        for digit in fraction.bytes() {
            place /= 10;
            nanoseconds += i128::from(i64::from(digit - b'0') * place);
        }
        in_range(nanoseconds)
    }
}

fn in_utc(time: DateTime) -> Result<Time, Problem> {
    in_range(TimeZone::UTC.to_timestamp(time).map_err(|_| OUT_OF_RANGE)?.as_nanosecond())
}

fn in_range(nanoseconds: i128) -> Result<Time, Problem> {
    Time::try_from(nanoseconds).ok().filter(|time| *time >= 0).ok_or(OUT_OF_RANGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2020-02-22T00:00:01.096Z
    const INSTANT: Time = 1_582_329_601_096_000_000;

    #[test]
    fn every_form_of_one_instant_is_the_same() {
        for text in [
            "1582329601.096",
            "1582329601096",
            "1582329601096000",
            "1582329601096000000",
            "2020-02-22T00:00:01.096Z",
            "2020-02-21t19:00:01.096-05:00",
            "2020-02-22 00:00:01.096",
        ] {
            assert_eq!(Clock::default().time(None, text), Ok(INSTANT), "{text}");
        }
        for (date, time) in
            [("22-FEB-2020", "00:00:01.096"), ("2020-02-22", "00:00:01.096"), ("2020-02-21", "1582329601096")]
        {
            let mut clock = Clock::default();
            let day = clock.day(date).unwrap();
            assert_eq!(clock.time(Some(day), time), Ok(INSTANT), "{date} {time}");
        }
    }

    #[test]
    fn no_nanosecond_is_lost() {
        for text in
            ["1582329601096000001", "1582329601.096000001", "1582329601096.000001", "2020-02-22T00:00:01.096000001Z"]
        {
            assert_eq!(Clock::default().time(None, text), Ok(INSTANT + 1), "{text}");
        }
    }

    #[test]
    fn what_would_be_a_guess_is_refused() {
        for text in ["", "14:30:00", "1.58233E+15", "01/02/2024 10:00", "-5", "20200101170000", "1969-12-31T00:00:00Z"]
        {
            assert!(Clock::default().time(None, text).is_err(), "{text}");
        }
        for text in ["93000", "09:30:00-05:00", "25:00:00"] {
            assert!(Clock::default().time(Some(INSTANT), text).is_err(), "{text}");
        }
        let mut clock = Clock::default();
        assert!(clock.time(None, "1582329601").is_ok() && clock.time(None, "1582329601096").is_err());
    }
}
