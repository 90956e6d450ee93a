//! The prices that were really quoted, to show beside a forecast and to score earlier ones against.

use crate::tick::Point;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quoted {
    /// Of the mid prices of the window's last slide.
    pub candle: Candle,
    /// The window's last of each.
    pub bid: Option<f64>,
    pub ask: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candle {
    pub open: f64,
    pub high: f64,
    pub low: f64,
    pub close: f64,
}

impl Candle {
    fn of(prices: impl Iterator<Item = f64>) -> Option<Self> {
        prices.map(|price| Self { open: price, high: price, low: price, close: price }).reduce(Self::then)
    }

    pub fn then(self, later: Self) -> Self {
        Self { open: self.open, high: self.high.max(later.high), low: self.low.min(later.low), close: later.close }
    }
}

impl Quoted {
    pub fn of(window: &[Point], slide: usize) -> Self {
        let latest = &window[window.len().saturating_sub(slide)..];
        let mids = latest.iter().map(|point| (point.bid + point.ask) / 2.0).filter(|mid| !mid.is_nan());
        // `max` passes over a side that is NaN.
        let lone_sides = || Candle::of(latest.iter().map(|point| point.bid.max(point.ask)));
        let last = |side: fn(&Point) -> f64| window.iter().rev().map(side).find(|price| !price.is_nan());
        let candle = Candle::of(mids).or_else(lone_sides).expect("a window isn't empty");
        Self { candle, bid: last(|point| point.bid), ask: last(|point| point.ask) }
    }
}
