//! From a window of quotes to a forecast.

use crate::models::{Fitters, Model, Status};
use crate::quoted::Quoted;
use crate::symbol::Symbol;
use crate::tick::{Point, Time};
use repara::window::Window;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub window: usize,
    pub slide: usize,
    pub model: Model,
    /// `None` is one slide's share of the window's time span.
    pub horizon: Option<Duration>,
    /// The trades in the fair price.
    pub vwap_window: usize,
    /// Each forecast also sleeps for this long, to stand in for more cores than there are.
    pub simulated_work: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub symbol: Symbol,
    pub window: usize,
    /// That of the window's last quote.
    pub time: Time,
    /// The time that is forecast.
    pub target: Time,
    pub bid: Side,
    pub ask: Side,
    pub quoted: Quoted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
        Self { symbol: *window.key(), index: window.index(), points: window.to_vec() }
    }
}

/// Holds only scratch space, so a forecast depends on nothing but its window.
#[derive(Clone)]
pub struct Forecaster {
    settings: Settings,
    fitters: Fitters,
    columns: Columns,
    /// One side's quotes in the order of their times, for a window that is not that already.
    tidied: Vec<Point>,
}

/// A window as the fitter takes it.
#[derive(Clone, Default)]
struct Columns {
    /// From 0 at the first to 1 at the last. They stay integers until the first is subtracted: an `f64` can't hold them.
    times: Vec<f64>,
    /// The bids and the asks, each less its last.
    prices: [Vec<f64>; 2],
}

impl Columns {
    /// One pass, since the window comes from main memory. Says whether the times are in order.
    fn fill(&mut self, points: &[Point]) -> bool {
        let (first, last) = (points[0], points[points.len() - 1]);
        let scale = ((last.time - first.time) as f64).max(1.0).recip();
        let Self { times, prices: [bids, asks] } = self;
        [&mut *times, bids, asks].into_iter().for_each(|column| column.resize(points.len(), 0.0));
        let (mut previous, mut gaps) = (first.time, 0);
        for (point, (time, (bid, ask))) in points.iter().zip(times.iter_mut().zip(bids.iter_mut().zip(asks))) {
            (*time, *bid, *ask) =
                ((point.time - first.time) as f64 * scale, point.bid - last.bid, point.ask - last.ask);
            (gaps, previous) = (gaps | (point.time - previous), point.time);
        }
        gaps >= 0
    }
}

fn price(point: &Point, side: usize) -> f64 {
    [point.bid, point.ask][side]
}

impl Forecaster {
    pub fn new(settings: Settings) -> Self {
        Self { settings, fitters: Fitters::new(), columns: Columns::default(), tidied: Vec::new() }
    }

    pub fn fit(&mut self, window: &Window<Symbol, Point>) -> Forecast {
        self.forecast(*window.key(), window.index(), window)
    }

    pub fn fit_snapshot(&mut self, window: &Snapshot) -> Forecast {
        self.forecast(window.symbol, window.index, &window.points)
    }

    fn forecast(&mut self, symbol: Symbol, window: usize, points: &[Point]) -> Forecast {
        if !self.settings.simulated_work.is_zero() {
            std::thread::sleep(self.settings.simulated_work);
        }
        let (time, is_in_order) = (points[points.len() - 1].time, self.columns.fill(points));
        let times = || points.iter().map(|point| point.time);
        let span = if is_in_order {
            time - points[0].time
        } else {
            times().fold(0, Time::max) - times().fold(time, Time::min)
        };
        let Settings { window: size, slide, horizon, .. } = self.settings;
        let horizon = horizon.map_or(span as f64 * slide as f64 / size as f64, |horizon| horizon.as_nanos() as f64);

        // No early exit, so that it runs on SIMD.
        let is_complete =
            self.columns.prices.each_ref().map(|prices| !prices.iter().fold(false, |any, price| any | price.is_nan()));
        let mut sides =
            [0, 1].map(|side| (is_in_order && is_complete[side]).then(|| self.side(points, side, (time, horizon))));
        let [bid, ask] =
            [0, 1].map(|side| sides[side].take().unwrap_or_else(|| self.untidy_side(points, side, (time, horizon))));
        Forecast {
            symbol,
            window,
            time,
            target: time.saturating_add(horizon as Time),
            bid,
            ask,
            quoted: Quoted::of(points, slide),
        }
    }

    #[cold]
    fn untidy_side(&mut self, points: &[Point], side: usize, target: (Time, f64)) -> Side {
        let mut tidied = std::mem::take(&mut self.tidied);
        tidied.clear();
        tidied.extend(points.iter().filter(|point| !price(point, side).is_nan()));
        tidied.sort_by_key(|point| point.time);
        let mut forecast = Side { price: None, status: Status::Missing };
        if !tidied.is_empty() {
            self.columns.fill(&tidied);
            forecast = self.side(&tidied, side, target);
        }
        self.tidied = tidied;
        forecast
    }

    /// `points` are in the columns, in order, and each has a price.
    fn side(&mut self, points: &[Point], side: usize, (time, horizon): (Time, f64)) -> Side {
        let (first, last) = (points[0].time, &points[points.len() - 1]);
        let second = points.iter().map(|point| point.time).find(|&time| time > first);
        let distinct_times = second.map_or(1, |second| if second < last.time { 3 } else { 2 });
        let at = ((time - first) as f64 + horizon) / ((last.time - first) as f64).max(1.0);
        let Columns { times, prices } = &self.columns;
        let (change, status) = self.fitters.extrapolate(self.settings.model, times, &prices[side], distinct_times, at);
        Side { price: Some(price(last, side) + change), status }
    }
}
