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

    /// For a vendor whose prices may be either plain or in billionths.
    pub fn scaled_as(self, prices: &[&str]) -> Self {
        let given = || prices.iter().filter(|price| !price.is_empty());
        let is_huge = |price: &&str| price.parse::<i64>().is_ok_and(|price| price as f64 >= FEWEST_BILLIONTHS);
        Self { in_billionths: given().all(|price| price.parse::<i64>().is_ok()) && given().any(is_huge), ..self }
    }

    #[inline]
    pub fn price(self, text: &[u8]) -> Result<Option<f64>, Problem> {
        let price = self.number(text)?;
        Ok(if self.in_billionths {
            price.filter(|&price| price != i64::MAX as f64).map(|price| price / 1e9)
        } else {
            price
        })
    }

    #[inline]
    pub fn number(self, text: &[u8]) -> Result<Option<f64>, Problem> {
        match fast_float2::parse(text) {
            Ok(number) if self.trusts_points => Ok(Some(number)),
            _ if text.is_empty() => Ok(None),
            _ => self.unusual(str::from_utf8(text).map_err(|_| "is not UTF-8 text")?),
        }
    }

    fn unusual(self, text: &str) -> Result<Option<f64>, Problem> {
        if MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        let as_ = |decimal| read(text, decimal);
        let number =
            match self.decimal {
                Some(Decimal::Point) => as_(Decimal::Point)
                    .ok_or("is not a number such as 1234.56; for decimal commas, give --decimal comma"),
                Some(Decimal::Comma) => as_(Decimal::Comma)
                    .ok_or("is not a number such as 1234,56; for decimal points, give --decimal point"),
                None => match (as_(Decimal::Point), as_(Decimal::Comma)) {
                    (Some(one), Some(other)) if one.total_cmp(&other).is_ne() => {
                        Err("may have decimals or thousands after its mark: give --decimal point or --decimal comma")
                    }
                    (one, other) => one.or(other).ok_or("is not a number such as 1234.56"),
                },
            };
        number.map(Some)
    }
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
    fn what_would_be_a_guess_is_refused() {
        for (sample, text) in
            [("7", "1,234"), ("1.234", "1.234"), ("1.5", "1,5"), ("1,5", "1.5"), ("1.5", "12,34,5"), ("7", "$5")]
        {
            assert_eq!(number(&[sample], true, text), None, "{text} after {sample}");
        }
    }
}
