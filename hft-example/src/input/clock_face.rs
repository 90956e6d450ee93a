//! The ways in which a time of day is written, alone or after a date.

use super::date;
use crate::tick::Time;

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: Time = 86_400 * SECOND;

/// A time as it is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub time: Time,
    /// It has no offset, so `time` is what a clock in the file's zone showed.
    pub is_local: bool,
}

/// The date and the time of day. Either may be empty.
pub fn split(text: &str) -> (&str, &str) {
    // That is how kdb+ writes the time since midnight.
    let text = text.strip_prefix("0D").unwrap_or(text);
    if let Some((date, time)) = text.split_once(' ')
        && with_spaced_fraction(time).is_some()
    {
        return (date, time);
    }
    let hour = text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let is_before_digits =
        |&at: &usize| text.as_bytes()[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count() >= 6;
    let compact = text.rfind([' ', 'T', 't', '_']).filter(is_before_digits).map(|at| at + 1);
    let (date, time) = text.split_at(compact.or(hour).unwrap_or(text.len()));
    (if time.is_empty() { date } else { date.trim_end_matches([' ', 'T', 't', '_', ',', 'D', '-']) }, time)
}

/// Spreadsheets write a date with the time at which it begins.
pub fn date_of(text: &str) -> &str {
    match split(text) {
        (date, time) if time_of_day(time).is_some_and(|stamp| stamp.time == 0) => date,
        _ => text,
    }
}

/// The digits before and after the point, if the text is nothing else.
#[inline]
pub fn number(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let are_digits = |part: &[u8]| part.iter().fold(true, |all, byte| all & byte.is_ascii_digit());
    if are_digits(text) {
        return (!text.is_empty()).then_some((text, &[]));
    }
    match text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?) {
        (whole @ [_, ..], [b'.' | b',', fraction @ ..]) if are_digits(fraction) => Some((whole, fraction)),
        _ => None,
    }
}

#[inline]
pub fn value(digits: &[u8]) -> Option<u64> {
    atoi_simd::parse_pos::<u64, true>(digits).ok()
}

#[inline]
pub fn part_of(mut unit: i64, fraction: &[u8]) -> i64 {
    fraction.iter().take(9).fold(0, |sum, digit| {
        unit /= 10;
        sum + i64::from(digit - b'0') * unit
    })
}

/// A leap second is read as the one before it.
fn since_midnight(hour: u64, minute: u64, second: u64) -> Option<Time> {
    (hour < 24 && minute < 60 && second <= 60).then(|| ((hour * 60 + minute) * 60 + second.min(59)) as i64 * SECOND)
}

pub fn clock(digits: &[u8], fraction: &[u8], width: usize) -> Option<Time> {
    let per_second = 10u64.pow(width.checked_sub(6).filter(|&places| places <= 9)? as u32);
    let (all, unit) = (value(digits)?, SECOND / per_second as i64);
    let (whole, ticks) = (all / per_second, (all % per_second) as i64);
    Some(since_midnight(whole / 10_000, whole / 100 % 100, whole % 100)? + ticks * unit + part_of(unit, fraction))
}

pub fn date_and_clock(digits: &[u8], fraction: &[u8]) -> Option<Time> {
    let (date, time) = digits.split_at_checked(8)?;
    let time = if time.len() == 4 { clock(&[time, b"00"].concat(), b"", 6) } else { clock(time, fraction, time.len()) };
    date::parse(str::from_utf8(date).ok()?, None).ok()?.checked_add(time?)
}

/// As in `143000 2500000`.
fn with_spaced_fraction(text: &str) -> Option<Time> {
    let (digits, [b' ', fraction @ ..]) = text.as_bytes().split_at_checked(6)? else { return None };
    clock(digits, value(fraction).map(|_| fraction)?, 6)
}

/// As in `6:24`, `2:30:00.25 PM`, `143000250` or `14:30:00 GMT+0100`, less its offset.
pub fn time_of_day(text: &str) -> Option<Stamp> {
    if let Some(time) = with_spaced_fraction(text) {
        return Some(Stamp { time, is_local: true });
    }
    let (digits, rest) = text.split_at(text.find(|c: char| !matches!(c, '0'..=':' | '.' | ',')).unwrap_or(text.len()));
    let mut parts = digits.as_bytes().splitn(3, |&byte| byte == b':');
    let mut time = match (parts.next()?, parts.next(), parts.next()) {
        (compact, None, _) => number(compact).and_then(|(digits, fraction)| clock(digits, fraction, digits.len()))?,
        (hour, Some(minute), second) => {
            let (second, fraction) = second.map_or(Some((&b"0"[..], &[][..])), number)?;
            since_midnight(value(hour)?, value(minute)?, value(second)?)? + part_of(SECOND, fraction)
        }
    };
    let mut rest = rest.trim_start();
    if let Some(half) =
        ["am", "pm"].iter().position(|word| rest.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(word)))
    {
        time = Some(time).filter(|&time| time < 13 * DAY / 24)? % (DAY / 2) + half as i64 * DAY / 2;
        rest = rest[2..].trim_start();
    }
    Some(Stamp { time: time - offset(rest)?, is_local: rest.is_empty() })
}

/// As in `Z`, `-5`, `+05:30` or `GMT+0100`.
pub fn offset(zone: &str) -> Option<Time> {
    let zone = ["UTC", "GMT", "Z", "z"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let (sign, digits) = match zone.as_bytes() {
        [] => return Some(0),
        [b'+', digits @ ..] => (1, digits),
        [b'-', digits @ ..] => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match digits {
        [_] | [_, _] => (digits, &b"0"[..]),
        [hours @ .., b':', _, _] | [hours @ .., _, _] => (hours, &digits[digits.len() - 2..]),
        [] => return None,
    };
    Some(sign * since_midnight(value(hours)?, value(minutes)?, 0)?)
}
