//! Forecasts by closed-form least squares in exact arithmetic. It shares no code with the product.

use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};
use std::collections::BTreeMap;

pub struct Quote {
    pub symbol: String,
    pub time: i64,
    pub prices: [Option<f64>; 2],
}

fn exact(integer: i64) -> BigRational {
    BigRational::from_integer(integer.into())
}

/// Solves the normal equations by elimination, with the highest degree up to 2 that the times determine.
fn polynomial_at(points: &[(i64, f64)], at: &BigRational) -> f64 {
    let terms = points.iter().map(|point| point.0).collect::<std::collections::BTreeSet<_>>().len().min(3);
    // The prices have at most four decimals, and sums of integers are far quicker than sums of fractions.
    let ticks = |price: f64| exact((price * 1e4).round() as i64).to_integer();
    let moment = |power: usize, is_weighted: bool| {
        let each = points.iter().map(|&(time, price)| {
            exact(time).to_integer().pow(power as u32) * ticks(if is_weighted { price } else { 1e-4 })
        });
        BigRational::from_integer(each.sum())
    };
    let row = |i| (0..terms).map(|j| moment(i + j, false)).chain([moment(i, true)]).collect();
    let mut system: Vec<Vec<BigRational>> = (0..terms).map(row).collect();
    for pivot in 0..terms {
        let scaled: Vec<_> = system[pivot].iter().map(|entry| entry / &system[pivot][pivot]).collect();
        for row in &mut system {
            *row = row.iter().zip(&scaled).map(|(entry, by)| entry - &row[pivot] * by).collect();
        }
        system[pivot] = scaled;
    }
    system.iter().rev().fold(BigRational::zero(), |sum, row| sum * at + &row[terms]).to_f64().unwrap() / 1e4
}

/// Checks `rows` against the default horizon's forecasts, and returns the largest relative error.
pub fn check_parabolas(rows: &[Vec<&str>], quotes: &[Quote], size: usize, slide: usize) -> f64 {
    let mut by_symbol: BTreeMap<&str, Vec<&Quote>> = BTreeMap::new();
    quotes.iter().for_each(|quote| by_symbol.entry(&quote.symbol).or_default().push(quote));
    let windows: Vec<_> =
        by_symbol.values().flat_map(|quotes| quotes.windows(size).step_by(slide).enumerate()).collect();
    assert_eq!(rows.len(), windows.len());
    let mut worst: f64 = 0.0;
    for (row, (index, window)) in rows.iter().zip(windows) {
        let (first, last) = (window[0].time, window[size - 1].time);
        let time = row[2].parse::<jiff::Timestamp>().unwrap().as_nanosecond();
        assert_eq!((row[0], row[1].parse(), time), (window[0].symbol.as_str(), Ok(index), last.into()));
        // The first quote since the last break, and the time without the breaks.
        let gaps: Vec<i64> = window.windows(2).map(|pair| pair[1].time - pair[0].time).collect();
        let is_break = |&gap: &i64| {
            let shorter: Vec<i64> = gaps.iter().copied().filter(|&other| other < gap).collect();
            let (minutes, means) =
                (gap / 60_000_000_000, gap as f64 * shorter.len() as f64 / shorter.iter().sum::<i64>() as f64);
            2 * shorter.len() >= gaps.len() && (minutes >= 4 && means > 100.0 || minutes >= 30 && means > 20.0)
        };
        let shortest =
            gaps.iter().copied().filter(|&gap| gap > 60_000_000_000).filter(is_break).min().unwrap_or(i64::MAX);
        let start = gaps.iter().rposition(|&gap| gap >= shortest).map_or(0, |before| before + 1);
        let open: i64 = gaps.iter().filter(|&&gap| gap < shortest).sum();
        let at = exact(last - first) + exact(open) * exact(slide as i64) / exact(size as i64);
        for side in 0..2 {
            let points: Vec<_> =
                window[start..].iter().filter_map(|quote| Some((quote.time - first, quote.prices[side]?))).collect();
            let prices = || points.iter().map(|&(_, price)| price);
            let (low, high, curve) =
                (prices().fold(f64::MAX, f64::min), prices().fold(0.0, f64::max), polynomial_at(&points, &at));
            let excess = (low - curve).max(curve - high) - 2.0 * (high - low);
            let has_run_away = row[5].split('/').cycle().nth(side) == Some("runaway");
            assert!(has_run_away == (excess > 0.0) || excess.abs() < 1e-9, "{row:?}, where the curve gives {curve}");
            let expected = if has_run_away { points[points.len() - 1].1 } else { curve };
            let error = (row[3 + side].parse::<f64>().unwrap() / expected - 1.0).abs();
            assert!(error < 1e-6, "{row:?} is off by {error:e}");
            worst = worst.max(error);
        }
    }
    worst
}
