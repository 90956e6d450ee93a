//! Compares forecasts with what was quoted later, and with the naive forecast that nothing will change.

use crate::tick::Time;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The bid and the ask.
pub type Sides = [Option<f64>; 2];

#[derive(Clone, Copy, Default)]
pub struct Score {
    pub forecasts: u64,
    pub scored: u64,
    /// Those in which the model was nearer than the last price, and those in which it was further.
    pub wins: u64,
    pub losses: u64,
    /// Sums of absolute errors, in basis points.
    pub model: f64,
    pub naive: f64,
}

impl Score {
    pub fn plus(self, other: &Self) -> Self {
        Self {
            forecasts: self.forecasts + other.forecasts,
            scored: self.scored + other.scored,
            wins: self.wins + other.wins,
            losses: self.losses + other.losses,
            model: self.model + other.model,
            naive: self.naive + other.naive,
        }
    }
}

/// A forecast whose time has not come. Prices are kept as bits, only so that it can be ordered.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Open {
    target: Time,
    made: Time,
    /// For each side, the forecast and the price then.
    prices: [Option<(u64, u64)>; 2],
}

/// One symbol's. Only the prices at the ends of windows are stored, so a forecast is held against the end that is nearest
/// to its target, if that is within half the horizon of it.
#[derive(Default)]
pub struct Scorer {
    open: BinaryHeap<Reverse<Open>>,
    latest: (Time, Sides),
    score: Score,
}

impl Scorer {
    pub fn add(&mut self, time: Time, quoted: Sides, target: Time, forecast: Sides) {
        while let Some(Reverse(due)) =
            self.open.peek().is_some_and(|first| first.0.target <= time).then(|| self.open.pop()).flatten()
        {
            let is_earlier_nearer = self.latest.0.abs_diff(due.target) < time.abs_diff(due.target);
            self.judge(&due, if is_earlier_nearer { self.latest } else { (time, quoted) });
        }
        self.latest = (time, quoted);
        self.score.forecasts += 1;
        if target > time {
            let prices = [0, 1].map(|side| Some((forecast[side]?.to_bits(), quoted[side]?.to_bits())));
            self.open.push(Reverse(Open { target, made: time, prices }));
        }
    }

    pub fn finish(mut self) -> Score {
        std::mem::take(&mut self.open).into_iter().for_each(|open| self.judge(&open.0, self.latest));
        self.score
    }

    fn judge(&mut self, open: &Open, (time, quoted): (Time, Sides)) {
        let errors = open.prices.iter().zip(quoted).filter_map(|(prices, actual)| {
            let ((forecast, last), actual) = ((*prices)?, actual.filter(|&actual| actual != 0.0)?);
            Some([forecast, last].map(|price| (f64::from_bits(price) / actual - 1.0).abs() * 1e4))
        });
        let (sides, model, naive) =
            errors.fold((0.0, 0.0, 0.0), |sums, [model, naive]| (sums.0 + 1.0, sums.1 + model, sums.2 + naive));
        if sides > 0.0 && time.abs_diff(open.target) <= open.target.abs_diff(open.made) / 2 {
            let (wins, losses) = ((model < naive).into(), (model > naive).into());
            self.score = self.score.plus(&Score {
                forecasts: 0,
                scored: 1,
                wins,
                losses,
                model: model / sides,
                naive: naive / sides,
            });
        }
    }
}
