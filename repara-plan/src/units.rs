//! Times and rates, as they are written.

pub type Nanos = u64;

/// About 11 days, which keeps every sum of times within an integer.
pub const LONGEST: Nanos = 1_000_000_000_000_000;

const TIMES: [(&str, f64); 8] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("min", 6e10), ("h", 3.6e12)];
const RATES: [(&str, f64); 4] = [("Hz", 1.0), ("kHz", 1e3), ("MHz", 1e6), ("GHz", 1e9)];

fn quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let (_, scale) = units.iter().find(|(unit, _)| *unit == &text.trim()[number.len()..])?;
    number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| number * scale)
}

/// Rounded to the nearest nanosecond.
pub(crate) fn time(text: &str) -> Result<Nanos, &'static str> {
    let time = quantity(text, &TIMES)
        .ok_or("expected a time with its unit, such as \"250ns\", \"4us\", \"1.5ms\" or \"2s\"")?;
    Some(time.round() as Nanos).filter(|&time| time <= LONGEST).ok_or("a time may be at most 1000000s")
}

pub fn positive_time(text: &str) -> Result<Nanos, &'static str> {
    Some(time(text)?).filter(|&time| time > 0).ok_or("this must be at least 1ns")
}

/// The nanoseconds between items at this rate.
pub fn period_of_rate(text: &str) -> Result<f64, &'static str> {
    let rate =
        quantity(text, &RATES).ok_or("expected a rate with its unit, such as \"50Hz\", \"200kHz\" or \"1.5MHz\"")?;
    Some(1e9 / rate)
        .filter(|period| (1.0..=LONGEST as f64).contains(period))
        .ok_or("a rate must be above zero: from 0.000001Hz to 1GHz")
}

/// To `digits` figures, or more if they come before the point.
fn rounded(value: f64, units: &[(&str, f64)], digits: i32) -> String {
    let (unit, scale) = units.iter().rev().find(|(_, scale)| value >= *scale).unwrap_or(&units[0]);
    let decimals = (digits - 1 - (value / scale).max(1e-9).log10().floor() as i32).max(0) as usize;
    let number = format!("{:.decimals$}", value / scale);
    format!("{}{unit}", if decimals > 0 { number.trim_end_matches('0').trim_end_matches('.') } else { &number })
}

const SHOWN_TIMES: [(&str, f64); 4] = [TIMES[0], TIMES[1], TIMES[4], TIMES[5]];

pub fn show_time(time: Nanos) -> String {
    rounded(time as f64, &SHOWN_TIMES, 3)
}

/// So that it reads back the same.
pub(crate) fn exact_time(time: Nanos) -> String {
    let (unit, scale) = SHOWN_TIMES.iter().rev().find(|(_, scale)| time as f64 >= *scale).unwrap_or(&TIMES[5]);
    format!("{}{unit}", time as f64 / scale)
}

pub fn show_response(response: Option<Nanos>) -> String {
    response.map_or("unbounded".to_owned(), show_time)
}

pub fn show_rate(hertz: f64) -> String {
    if hertz.is_finite() { rounded(hertz, &RATES, 3) } else { "any".to_owned() }
}

pub(crate) fn exact_rate(hertz: f64) -> String {
    rounded(hertz, &RATES, 12)
}

pub fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share < 0.0995), 100.0 * share)
}
