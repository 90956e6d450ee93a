//! Prices and sizes.

use super::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.56
    Point,
    /// 1.234,56
    Comma,
}

const MISSING: [&str; 9] = ["", "null", "na", "n/a", "#n/a", "none", "-", ".", "\\n"];
/// These only ever set thousands apart.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
/// A whole price in billionths is at least this, and no real one is.
const FEWEST_BILLIONTHS: f64 = 1e6;

#[derive(Clone, Copy)]
pub struct Numbers {
    /// `None` if nothing has shown it.
    decimal: Option<Decimal>,
    /// `1.234` is read as it would be in code.
    trusts_points: bool,
    in_billionths: bool,
}

impl Numbers {
    /// `sample` has values from the first rows, the prices first. Semicolons hint that points may set thousands apart.
    pub fn learn(given: Option<Decimal>, sample: &[&str], has_semicolons: bool) -> Self {
        let shown = |text: &&str| match [Decimal::Point, Decimal::Comma].map(|decimal| read(text, decimal)) {
            [Some(_), None] => Some(Decimal::Point),
            [None, Some(_)] => Some(Decimal::Comma),
            _ => None,
        };
        let votes = |decimal| sample.iter().filter_map(shown).filter(|&shown| shown == decimal).count();
        let (points, commas) = (votes(Decimal::Point), votes(Decimal::Comma));
        let decimal =
            given.or((points + commas > 0).then_some(if commas > points { Decimal::Comma } else { Decimal::Point }));
        Self {
            decimal,
            trusts_points: decimal.map_or(!has_semicolons, |decimal| decimal == Decimal::Point),
            in_billionths: false,
        }
    }

    /// Whether the sample showed a decimal mark, or one was given.
    pub fn knows_its_mark(self) -> bool {
        self.decimal.is_some()
    }

    /// For a vendor whose prices may be either plain or in billionths.
    pub fn scaled_as(self, prices: &[&str]) -> Self {
        let given = || prices.iter().filter(|price| !price.is_empty());
        let is_huge = |price: &&str| price.parse::<i64>().is_ok_and(|price| price as f64 >= FEWEST_BILLIONTHS);
        Self { in_billionths: given().all(|price| price.parse::<i64>().is_ok()) && given().any(is_huge), ..self }
    }

    #[inline(always)]
    pub fn price(self, text: &[u8]) -> Result<Option<f64>, Problem> {
        let price = self.number(text)?;
        Ok(if self.in_billionths {
            price.filter(|&price| price != i64::MAX as f64).map(|price| price / 1e9)
        } else {
            price
        })
    }

    #[inline(always)]
    pub fn number(self, text: &[u8]) -> Result<Option<f64>, Problem> {
        match short_decimal(text) {
            Some(number) if self.trusts_points => Ok(Some(number)),
            _ if text.is_empty() => Ok(None),
            _ => self.unusual(text),
        }
    }

    #[inline(never)]
    fn unusual(self, text: &[u8]) -> Result<Option<f64>, Problem> {
        let text = str::from_utf8(text).map_err(|_| "is not UTF-8 text")?;
        if let (true, Ok(number)) = (self.trusts_points, text.parse()) {
            return Ok(Some(number));
        }
        if MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        match (self.decimal, read(text, Decimal::Point), read(text, Decimal::Comma)) {
            (_, None, None) => Err("is not a number such as 1234.56"),
            (Some(Decimal::Point), None, _) => {
                Err("has a decimal comma, but the file was taken to have points: see --decimal")
            }
            (Some(Decimal::Comma), _, None) => {
                Err("has a decimal point, but the file was taken to have commas: see --decimal")
            }
            (None, Some(one), Some(other)) if one.total_cmp(&other).is_ne() => {
                Err("may have decimals or thousands after its mark: give --decimal point or --decimal comma")
            }
            (Some(Decimal::Comma), _, number) | (_, None, number) | (_, number, _) => Ok(number),
        }
    }
}

/// Up to 15 digits and a power of ten are both exact as floats, so their quotient is rounded as `parse` would round it.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<f64> {
    const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    if text.len() > POWERS.len() || matches!(text, [] | [b'.']) {
        return None;
    }
    let (mut digits, mut decimals) = (0, None);
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if decimals.is_none() => decimals = Some(text.len() - at - 1),
            _ => return None,
        }
    }
    Some(digits as f64 / POWERS[decimals.unwrap_or(0)])
}

/// The other mark may set thousands apart, but only where they are.
fn read(text: &str, decimal: Decimal) -> Option<f64> {
    let [mark, other] = if decimal == Decimal::Point { ['.', ','] } else { [',', '.'] };
    let is_separator = |c: char| c == other || SPACERS.contains(&c);
    let (whole, fraction) = text.split_once(mark).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let mut plain = String::with_capacity(text.len());
    for (nth, group) in whole.split(is_separator).enumerate() {
        let lead = plain.trim_start_matches(['-', '+']);
        let is_in_place =
            nth == 0 || group.len() == 3 && (nth > 1 || (1..=3).contains(&lead.len()) && !lead.starts_with('0'));
        is_in_place.then(|| plain.push_str(group))?;
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    plain.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(sample: &[&str], has_semicolons: bool, text: &str) -> Option<f64> {
        Numbers::learn(None, sample, has_semicolons).number(text.as_bytes()).ok()?
    }

    #[test]
    fn the_first_rows_settle_what_a_mark_means() {
        for (sample, text, expected) in [
            ("1.5", "1,234", 1234.0),
            ("1.5", "1.234", 1.234),
            ("1.5", "1,234,567.5", 1_234_567.5),
            ("1.5", "1'234.5", 1234.5),
            ("1,5", "1,234", 1.234),
            ("1,5", "1.234", 1234.0),
            ("1,5", "-1\u{a0}234,5", -1234.5),
            ("1,5", "1,5E-3", 0.0015),
            ("7", "0,125", 0.125),
            ("7", "1234,567", 1234.567),
            ("7", ".8494", 0.8494),
        ] {
            assert_eq!(number(&[sample], true, text), Some(expected), "{text} after {sample}");
        }
        assert_eq!(number(&["1.234"], false, "1.234"), Some(1.234));
    }

    #[test]
    fn short_decimals_are_read_as_the_standard_library_reads_them() {
        use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..20_000 {
            let text: String = (0..random.random_range(0..16))
                .map(|_| char::from(b"0123456789."[random.random_range(0..11)]))
                .collect();
            assert_eq!(short_decimal(text.as_bytes()), text.parse().ok(), "{text}");
        }
    }

    #[test]
    fn what_would_be_a_guess_is_refused() {
        for (sample, text) in
            [("7", "1,234"), ("1.234", "1.234"), ("1.5", "1,5"), ("1,5", "1.5"), ("1.5", "12,34,5"), ("7", "$5")]
        {
            assert_eq!(number(&[sample], true, text), None, "{text} after {sample}");
        }
    }
}
