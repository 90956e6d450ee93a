//! Reads times exactly, never through a float.

use super::Problem;
use super::clock_face::{
    DAY, SECOND, Stamp, clock, date_and_clock, date_of, number, part_of, split, time_of_day, value,
};
use super::date::{self, DateOrder, in_range};
use crate::tick::Time;
use jiff::Timestamp;

const NOT_A_TIME: Problem =
    "is not a time: write it as 2026-01-05T14:30:00.25Z, or in seconds to nanoseconds since 1970";
const NOT_ON_THE_DATE: Problem = "is neither a time of day, such as 14:30:00.25, nor an instant on the row's date: if it counts from midnight, give --time-unit";

/// 1978. Read as a count since 1970, a time of day in digits is earlier: 235959999 is in 1977.
pub const EARLIEST_GUESS: Time = 252_460_800 * SECOND;
/// 2100.
const LATEST_GUESS: Time = 4_102_444_800 * SECOND;
/// Vendors change their unit now and then. A count in another unit is believed if it lands this near to the others.
const TEN_YEARS: u64 = 3653 * DAY as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Unit {
    /// Seconds since 1970 or, beside a date, since midnight
    S,
    /// Milliseconds
    Ms,
    /// Microseconds
    Us,
    /// Nanoseconds
    Ns,
    /// Hours, minutes, seconds and any fraction, as in 093000558
    Clock,
}

/// What a time that is only digits means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Digits {
    /// A count since 1970, in the unit that its size shows.
    #[default]
    BySize,
    /// The same, where most have this many nanoseconds in their unit, and one is at this time.
    Sized(i64, Time),
    /// A count of so many nanoseconds.
    Given(i64),
    /// `HHMMSS` and a fraction, this many digits with the leading zeros.
    Clock(usize),
    /// `YYYYMMDD`, and then the same.
    DateAndClock,
}

/// What the times of one file have in common.
#[derive(Clone, Copy, Default)]
pub struct Times {
    digits: Digits,
    order: Option<DateOrder>,
    /// For times of day that have no date beside them.
    pub day: Option<Time>,
    /// A count is since 1970 on the clock of the file's zone.
    pub has_local_counts: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub unit: Option<Unit>,
    pub order: Option<DateOrder>,
    pub day: Option<Time>,
    /// Digits are more likely a time of day than a count since 1970.
    pub expects_clock: bool,
}

impl Times {
    /// `sample` has the date, if there is such a column, and the time of each of the first rows.
    pub fn learn(Hints { unit, order, day, expects_clock }: Hints, sample: &[(Option<&str>, &str)]) -> Self {
        let order = order.or_else(|| Self::order_shown(sample));
        let numbers: Vec<_> =
            sample.iter().filter_map(|&(date, time)| Some((date, number(time.as_bytes())?.0))).collect();
        let width = numbers.iter().map(|(_, digits)| digits.len()).max().unwrap_or(0);
        let padded = width.next_multiple_of(3).clamp(6, 15);
        let most = |is: &dyn Fn(Option<&str>, &[u8]) -> bool| {
            2 * numbers.iter().filter(|&&(date, digits)| is(date, digits)).count() > numbers.len()
        };
        let is_on_its_date = |date: Option<&str>, digits: &[u8]| {
            let (day, count) =
                (date.and_then(|date| date::parse(date_of(date), order).ok()), value(digits).unwrap_or(0));
            day.is_some_and(|day| {
                is_near((i128::from(count) * i128::from(unit_by_size(count))).min(Time::MAX.into()) as Time, day)
            })
        };
        // Seconds since midnight stop at 86399, so from there on digits of that length are no such count.
        let is_no_count =
            width == padded || numbers.iter().any(|(_, digits)| digits.len() == width && *digits >= &b"864"[..]);
        let has_date = expects_clock || day.is_some() || sample.iter().any(|(date, _)| date.is_some());
        let digits = match unit {
            Some(Unit::Clock) => Digits::Clock(padded),
            Some(unit) => Digits::Given(SECOND / 1000i64.pow(unit as u32)),
            None if numbers.is_empty() => Digits::BySize,
            None if most(&|_, digits| {
                [12, 14, 17].contains(&digits.len())
                    && date_and_clock(digits, b"").is_some_and(|time| time < LATEST_GUESS)
            }) =>
            {
                Digits::DateAndClock
            }
            None if width >= 5
                && (has_date || width >= 14)
                && (is_no_count || expects_clock)
                && most(&|date, digits| clock(digits, b"", padded).is_some() && !is_on_its_date(date, digits)) =>
            {
                Digits::Clock(padded)
            }
            None => {
                let units = [SECOND, 1_000_000, 1000, 1].into_iter();
                let is_usual = |&unit: &i64| most(&|_, digits| value(digits).map(unit_by_size) == Some(unit));
                let mut counts = numbers.iter().filter_map(|(_, digits)| value(digits));
                let unit =
                    units.into_iter().find(is_usual).or(counts.clone().next().map(unit_by_size)).unwrap_or(SECOND);
                Digits::Sized(unit, count(counts.find(|&count| unit_by_size(count) == unit), b"", unit).unwrap_or(0))
            }
        };
        Self { digits, order, day, has_local_counts: false }
    }

    pub fn order_shown(sample: &[(Option<&str>, &str)]) -> Option<DateOrder> {
        sample.iter().find_map(|&(date, time)| date::order_shown(date.map_or(split(time).0, |date| date_of(date))))
    }

    /// Whether the digits are a date and time that nobody would doubt.
    pub fn shows_its_unit(&self) -> bool {
        matches!(self.digits, Digits::DateAndClock | Digits::Sized(_, EARLIEST_GUESS..LATEST_GUESS))
    }

    /// Whether `text` needs a date from elsewhere.
    pub fn is_time_of_day(&self, text: &str) -> bool {
        match (self.digits, number(text.as_bytes())) {
            (Digits::Clock(_), _) => true,
            (Digits::Given(unit), Some((digits, _))) => count(value(digits), b"", unit).is_ok_and(|time| time <= DAY),
            _ => split(text).0.is_empty() && time_of_day(text).is_some(),
        }
    }

    /// How many digits `text` has, if only a guess makes it a count since 1970 and that guess is hard to believe.
    pub fn doubtful_digits(&self, text: &str) -> Option<usize> {
        let (Digits::Sized(unit, _), Some((digits, _))) = (self.digits, number(text.as_bytes())) else { return None };
        count(value(digits), b"", unit).is_ok_and(|time| time < EARLIEST_GUESS).then_some(digits.len())
    }

    pub fn is_only_date(&self, text: &str) -> bool {
        number(text.as_bytes()).is_none() && date::parse(date_of(text), self.order).is_ok()
    }
}

/// Reads one block's times, and remembers the last date.
pub struct Clock {
    times: Times,
    last_day: Option<(String, Time)>,
}

impl Clock {
    pub fn new(times: Times) -> Self {
        Self { times, last_day: None }
    }

    /// The start of a date.
    pub fn day(&mut self, text: &str) -> Result<Time, Problem> {
        if let Some((_, day)) = self.last_day.as_ref().filter(|(last, _)| last == text) {
            return Ok(*day);
        }
        let day = date::parse(date_of(text), self.times.order)?;
        self.last_day = Some((text.to_owned(), day));
        Ok(day)
    }

    /// `date` is from the row's date column, if there is one.
    #[inline(always)]
    pub fn time(&mut self, date: Option<Time>, text: &[u8]) -> Result<Stamp, Problem> {
        if let (None, Digits::Sized(unit, _)) = (date, self.times.digits)
            && let Ok(whole) = atoi_simd::parse_pos::<u64, false>(text)
            && unit_by_size(whole) == unit
        {
            return count(Some(whole), b"", unit).map(|time| Stamp { time, is_local: self.times.has_local_counts });
        }
        self.in_any_form(date, text)
    }

    #[inline(never)]
    fn in_any_form(&mut self, date: Option<Time>, text: &[u8]) -> Result<Stamp, Problem> {
        let day = date.or(self.times.day).unwrap_or(0);
        let is_local = self.times.has_local_counts;
        let (local, counted) = (|time| Stamp { time, is_local: true }, |time| Stamp { time, is_local });
        let stamp = match (number(text), self.times.digits) {
            (Some((digits, fraction)), Digits::Clock(width)) => {
                let time =
                    clock(digits, fraction, width).ok_or("is not a time of day in digits, as those before it are");
                return on(day, local(time?));
            }
            (Some((digits, fraction)), Digits::DateAndClock) => {
                local(date_and_clock(digits, fraction).ok_or(NOT_A_TIME)?)
            }
            (Some((digits, fraction)), Digits::Given(unit)) => match count(value(digits), fraction, unit)? {
                since_midnight @ ..=DAY => return on(day, local(since_midnight)),
                instant => counted(instant),
            },
            (Some((digits, fraction)), expected) => {
                let whole = value(digits);
                let unit = unit_by_size(whole.unwrap_or(0));
                let time = count(whole, fraction, unit);
                if let Digits::Sized(usual, other) = expected
                    && whole.is_some()
                    && usual != unit
                    && !time.is_ok_and(|time| time >= EARLIEST_GUESS && time.abs_diff(other) < TEN_YEARS)
                {
                    return Err(
                        "is far from the other times, in any unit that its size allows: if it is right, give --time-unit",
                    );
                }
                counted(time?)
            }
            (None, _) => {
                let text = str::from_utf8(text).map_err(|_| NOT_A_TIME)?;
                match split(text) {
                    ("", time) => return on(day, time_of_day(time).ok_or(NOT_A_TIME)?),
                    parts => self.date_and_time(text, parts)?,
                }
            }
        };
        if date.is_none_or(|date| is_near(stamp.time, date)) { Ok(stamp) } else { Err(NOT_ON_THE_DATE) }
    }

    fn date_and_time(&mut self, whole: &str, (date, time): (&str, &str)) -> Result<Stamp, Problem> {
        match (self.day(date), time_of_day(if time.is_empty() { "0:00" } else { time })) {
            (Ok(day), Some(since_midnight)) => on(day, since_midnight),
            (Err(problem @ (date::AMBIGUOUS | date::OUT_OF_RANGE)), Some(_)) => Err(problem),
            _ => {
                let time = in_range(whole.parse::<Timestamp>().map_err(|_| NOT_A_TIME)?.as_nanosecond())?;
                Ok(Stamp { time, is_local: false })
            }
        }
    }
}

fn on(day: Time, since_midnight: Stamp) -> Result<Stamp, Problem> {
    Ok(Stamp { time: in_range(i128::from(day) + i128::from(since_midnight.time))?, ..since_midnight })
}

/// An instant beside a date must agree with it, in some time zone.
fn is_near(instant: Time, day: Time) -> bool {
    (-DAY..2 * DAY).contains(&(instant - day))
}

/// The units are a thousand times apart, so for any date after 1973 the size tells which it is.
#[inline]
fn unit_by_size(count: u64) -> i64 {
    match count {
        ..100_000_000_000 => SECOND,
        100_000_000_000..100_000_000_000_000 => 1_000_000,
        100_000_000_000_000..100_000_000_000_000_000 => 1_000,
        _ => 1,
    }
}

#[inline]
fn count(whole: Option<u64>, fraction: &[u8], unit: i64) -> Result<Time, Problem> {
    in_range(i128::from(whole.ok_or(date::OUT_OF_RANGE)?) * i128::from(unit) + i128::from(part_of(unit, fraction)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2020-02-22T14:30:01.096Z
    const INSTANT: Time = 1_582_381_801_096_000_000;

    /// A date in a column of its own comes before a `|`. The last row is read, and the others are only seen.
    fn read(unit: Option<Unit>, rows: &[&str]) -> Result<Time, Problem> {
        let sample: Vec<_> = rows
            .iter()
            .map(|row| row.split_once('|').map_or((None, *row), |(date, time)| (Some(date), time)))
            .collect();
        let mut clock = Clock::new(Times::learn(Hints { unit, ..Hints::default() }, &sample));
        let (date, time) = sample[sample.len() - 1];
        let day = date.map(|date| clock.day(date)).transpose()?;
        clock.time(day, time.as_bytes()).map(|stamp| stamp.time)
    }

    #[test]
    fn every_form_of_one_instant_is_the_same() {
        let forms = "1582381801.096; 1582381801,096; 1582381801096; 1582381801096000; 1582381801096000000; \
            2020-02-22T14:30:01.096Z; 2020-02-22t09:30:01.096-05:00; 2020-02-22 14:30:01.096; 2020-02-22 14:30:01.096+00; \
            2020-02-22T15:30:01.096+01:00[Europe/Paris]; 20200222T153001.096+01:00; 20200222 143001096; 20200222143001096; \
            20200222143001.096; 20200222 143001 0960000; 20200222-14:30:01.096; 2020.02.22 14:30:01.096; 22.02.2020 20:00:01.096 GMT+0530; \
            2/22/2020 2:30:01.096 PM; Feb 22, 2020 14:30:01.096 UTC; 22-FEB-2020|14:30:01.096; 2020-02-21|1582381801096; \
            2020-02-22 00:00:00|14:30:01,096; 20200222|143001096; 2020.02.22|9:30:01.096-05:00; 20200222|143001096000000";
        for text in forms.split("; ") {
            assert_eq!(read(None, &[text]), Ok(INSTANT), "{text}");
        }
        assert_eq!(read(Some(Unit::Ms), &["2020-02-22|52201096"]), Ok(INSTANT));
        assert_eq!(read(Some(Unit::Us), &["1582381801096"]), Ok(INSTANT / 1000));
    }

    #[test]
    fn no_nanosecond_is_lost() {
        for text in
            ["1582381801096000001", "1582381801.096000001", "1582381801096.000001", "2020-02-22T14:30:01.096000001Z"]
        {
            assert_eq!(read(None, &[text]), Ok(INSTANT + 1), "{text}");
        }
    }

    #[test]
    fn times_of_day_need_no_date_and_no_padding() {
        for text in ["9:30:00", "09:30", "093000000000000", "93000000000000", "9:30:00 am", "1970-01-01|93000"] {
            assert_eq!(read(Some(Unit::Clock).filter(|_| text.contains('|')), &[text]), Ok(34_200 * SECOND), "{text}");
        }
        assert_eq!(read(None, &["12:05 AM"]), Ok(300 * SECOND));
    }

    #[test]
    fn one_row_can_show_the_order_of_all() {
        assert_eq!(read(None, &["13/01/2024 10:00", "01/02/2024 10:00"]), read(None, &["2024-02-01 10:00"]));
    }

    #[test]
    fn what_would_be_a_guess_is_refused() {
        let forms = "; 1.58233E+15; 01/02/2024 10:00; -5; 1969-12-31T00:00:00Z; 2020-02-22|34200; 2020-02-22|25:00:00; 31:14.9; \
            14:31.9; 2020-02-22 14:30 EST; 2020-02-22 14:30[Asia/Tokyo]; 14:30 PM; 99999999999999999999999; 2020-02-30 10:00";
        for text in forms.split("; ") {
            assert!(read(None, &[text]).is_err(), "{text}");
        }
        assert!(read(None, &["1582329601", "158232960109"]).is_err());
    }

    #[test]
    fn the_unit_may_change_within_a_file() {
        assert_eq!(read(None, &["1582381800000", "1582381801000", "1582381801096000"]), Ok(INSTANT));
    }
}
