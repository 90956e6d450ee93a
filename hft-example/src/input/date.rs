//! Dates, as the time at which they begin in UTC.

use super::Problem;
use crate::tick::Time;
use jiff::{civil::Date, tz::TimeZone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
    /// Year, month, day
    Ymd,
}

const MONTHS: &str = "january february march april may june july august september october november december";
const NOT_A_DATE: Problem = "is not a date: write it as 2005-12-27";
pub const AMBIGUOUS: Problem = "doesn't show which is the day and which the month: give --date-order dmy or mdy";
pub const OUT_OF_RANGE: Problem = "is not a time between 1970 and 2262";

/// The runs of digits and of letters.
fn parts(text: &str) -> Vec<&str> {
    let runs = text.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    let runs = runs.filter_map(|run| str::from_utf8(run).ok());
    runs.map(|run| run.trim_matches([' ', '-', '/', '.', ','])).filter(|run| !run.is_empty()).collect()
}

fn month_named(word: &str) -> Option<i16> {
    let word = word.to_ascii_lowercase();
    MONTHS
        .split(' ')
        .zip(1..)
        .find_map(|(month, number)| (word.len() >= 3 && month.starts_with(&word)).then_some(number))
}

/// The order that a date such as 27/12/2005 must be in.
pub fn order_shown(text: &str) -> Option<DateOrder> {
    let [first, second, year] = parts(text)[..] else { return None };
    match (first.parse::<u8>().ok()?, second.parse::<u8>().ok()?, year.len()) {
        (13..=31, ..=12, 4) => Some(DateOrder::Dmy),
        (..=12, 13..=31, 4) => Some(DateOrder::Mdy),
        _ => None,
    }
}

pub fn parse(text: &str, order: Option<DateOrder>) -> Result<Time, Problem> {
    let is_word = |part: &str| !part.starts_with(|c: char| c.is_ascii_digit());
    let [year, month, day] = match parts(text)[..] {
        [digits] if digits.len() == 8 && !is_word(digits) => [&digits[..4], &digits[4..6], &digits[6..]],
        [year, month, day] if year.len() == 4 && !is_word(year) => [year, month, day],
        [month, day, year] if is_word(month) => [year, month, day],
        [day, month, year] if is_word(month) && order != Some(DateOrder::Ymd) => [year, month, day],
        [first, second, third] => {
            // No country writes the month first with dots.
            let needs_no_telling = third.len() == 4 && (text.contains('.') || first == second);
            match order.or(order_shown(text)).or(needs_no_telling.then_some(DateOrder::Dmy)).ok_or(AMBIGUOUS)? {
                DateOrder::Dmy => [third, second, first],
                DateOrder::Mdy => [third, first, second],
                DateOrder::Ymd => [first, second, third],
            }
        }
        _ => return Err(NOT_A_DATE),
    };
    let date = || {
        let year = match (year.parse().ok()?, year.len()) {
            (year @ 70.., 2) => 1900 + year,
            (year, 2) => 2000 + year,
            (year, _) => year,
        };
        Date::new(year, month.parse().ok().or(month_named(month))?.try_into().ok()?, day.parse().ok()?).ok()
    };
    let start = TimeZone::UTC.to_timestamp(date().ok_or(NOT_A_DATE)?.into()).map_err(|_| OUT_OF_RANGE)?;
    in_range(start.as_nanosecond())
}

#[inline]
pub fn in_range(nanoseconds: i128) -> Result<Time, Problem> {
    Time::try_from(nanoseconds).ok().filter(|time| *time >= 0).ok_or(OUT_OF_RANGE)
}

/// The first date in a file's name, as in `quotes_20260401.psv` or `2026-04-01.csv`.
pub fn in_name(name: &str) -> Option<Time> {
    let runs: Vec<&str> = name.split(|c: char| !c.is_ascii_digit()).collect();
    (0..runs.len()).find_map(|at| match runs[at..] {
        [digits, ..] if digits.len() == 8 => parse(digits, None).ok(),
        [year, month, day, ..] if [year, month, day].map(str::len) == [4, 2, 2] => {
            parse(&[year, month, day].concat(), None).ok()
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_one_date_is_the_same() {
        let forms = "2005-12-27|2005.12.27|2005/12/27|20051227|27-DEC-2005|27DEC2005|27-Dec-05|27 December 2005|Dec 27, 2005|27.12.2005|27/12/2005|12/27/2005";
        for text in forms.split('|') {
            assert_eq!(parse(text, None), Ok(1_135_641_600_000_000_000), "{text}");
        }
        assert_eq!(in_name("EQY_5_20051227.psv"), in_name("a-2005-12-27.csv"));
        assert_eq!(in_name("EQY_5_20051227.psv"), parse("2005-12-27", None).ok());
    }

    #[test]
    fn an_order_that_does_not_show_must_be_given() {
        for text in ["01/02/2024", "1-2-2024", "13/02/24"] {
            assert_eq!(parse(text, None), Err(AMBIGUOUS));
        }
        assert_eq!(parse("1/2/24", Some(DateOrder::Mdy)), parse("2024-01-02", None));
        assert_eq!(parse("01/02/2024", Some(DateOrder::Dmy)), parse("2024-2-1", None));
        assert_eq!(parse("13/02/2024", Some(DateOrder::Mdy)), Err(NOT_A_DATE));
    }
}
