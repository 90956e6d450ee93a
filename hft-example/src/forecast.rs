//! From a window of quotes to a forecast.

use crate::models::{Fitters, Model, Status};
use crate::quote::{Point, Symbol, Time};
use repara::window::Window;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub window: usize,
    pub slide: usize,
    pub model: Model,
    /// `None` is one slide's share of the window's time span.
    pub horizon: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub symbol: Symbol,
    pub window: usize,
    /// That of the window's last quote.
    pub time: Time,
    pub bid: Side,
    pub ask: Side,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Side {
    pub price: Option<f64>,
    pub status: Status,
}

/// A copy of a window.
pub struct Snapshot {
    symbol: Symbol,
    index: usize,
    points: Vec<Point>,
}

impl Snapshot {
    pub fn of(window: Window<Symbol, Point>) -> Self {
        Self { symbol: window.key().clone(), index: window.index(), points: window.to_vec() }
    }
}

/// Holds only scratch space, so a forecast depends on nothing but its window.
#[derive(Clone)]
pub struct Forecaster {
    settings: Settings,
    fitters: Fitters,
    /// From 0 at the earliest to 1 at the latest.
    times: Vec<f64>,
    /// Less the side's last price.
    prices: Vec<f64>,
    one_side: Vec<Point>,
}

/// Maps a window's times to 0..=1. They stay integers until the earliest is subtracted, for an `f64` can't hold them.
#[derive(Clone, Copy)]
struct Axis {
    earliest: Time,
    latest: Time,
}

impl Axis {
    fn of(points: &[Point]) -> Self {
        let times = || points.iter().map(|point| point.time);
        let (earliest, latest) = times().fold((Time::MAX, 0), |(low, high), time| (low.min(time), high.max(time)));
        Self { earliest, latest }
    }

    fn span(self) -> f64 {
        (self.latest - self.earliest) as f64
    }

    fn fill(self, times: &mut Vec<f64>, points: &[Point]) {
        let scale = self.span().max(1.0).recip();
        times.clear();
        times.extend(points.iter().map(|point| (point.time - self.earliest) as f64 * scale));
    }
}

impl Forecaster {
    pub fn new(settings: Settings) -> Self {
        Self { settings, fitters: Fitters::new(), times: Vec::new(), prices: Vec::new(), one_side: Vec::new() }
    }

    pub fn fit(&mut self, window: &Window<Symbol, Point>) -> Forecast {
        self.forecast(window.key(), window.index(), window)
    }

    pub fn fit_snapshot(&mut self, window: &Snapshot) -> Forecast {
        self.forecast(&window.symbol, window.index, &window.points)
    }

    fn forecast(&mut self, symbol: &Symbol, window: usize, points: &[Point]) -> Forecast {
        let (axis, time) = (Axis::of(points), points[points.len() - 1].time);
        let Settings { window: size, slide, horizon, .. } = self.settings;
        let horizon = horizon.map_or(axis.span() * slide as f64 / size as f64, |horizon| horizon.as_nanos() as f64);
        axis.fill(&mut self.times, points);
        let bid = self.side(points, axis, |point| point.bid, (time, horizon));
        let ask = self.side(points, axis, |point| point.ask, (time, horizon));
        Forecast { symbol: symbol.clone(), window, time, bid, ask }
    }

    /// `times` holds those of `points`, before and after.
    fn side(&mut self, points: &[Point], axis: Axis, price: impl Fn(&Point) -> f64, target: (Time, f64)) -> Side {
        if let Some(side) = self.complete_side(points, axis, &price, target) {
            return side;
        }
        let mut quoted = std::mem::take(&mut self.one_side);
        quoted.clear();
        quoted.extend(points.iter().filter(|point| !price(point).is_nan()));
        let own_axis = Axis::of(&quoted);
        own_axis.fill(&mut self.times, &quoted);
        let side = self.complete_side(&quoted, own_axis, &price, target);
        axis.fill(&mut self.times, points);
        self.one_side = quoted;
        side.unwrap_or(Side { price: None, status: Status::Missing })
    }

    /// `None` unless there are points, and each has a price.
    fn complete_side(
        &mut self,
        points: &[Point],
        axis: Axis,
        price: impl Fn(&Point) -> f64,
        (last, horizon): (Time, f64),
    ) -> Option<Side> {
        let level = price(points.last()?);
        self.prices.clear();
        self.prices.extend(points.iter().map(|point| price(point) - level));
        // No early exit, so that it runs on SIMD.
        if self.prices.iter().fold(false, |found, price| found | price.is_nan()) {
            return None;
        }
        let distinct_times = match () {
            () if points.iter().any(|point| axis.earliest < point.time && point.time < axis.latest) => 3,
            () if axis.earliest < axis.latest => 2,
            () => 1,
        };
        let at = ((last - axis.earliest) as f64 + horizon) / axis.span().max(1.0);
        let (change, status) =
            self.fitters.extrapolate(self.settings.model, &self.times, &self.prices, distinct_times, at);
        Some(Side { price: Some(level + change), status })
    }
}
