//! From a window of quotes to a forecast.

use crate::breaks;
use crate::models::{Fitters, Model, Status};
use crate::quoted::Quoted;
use crate::symbol::Symbol;
use crate::tick::{Point, Time};
use repara::window::Window;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How far a forecast may lie outside its window's prices, in multiples of their range.
const MOST_RANGES: f64 = 2.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub window: usize,
    pub slide: usize,
    pub model: Model,
    /// `None` is one slide's share of the window's trading time.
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
    /// One pass, since the window comes from main memory. Returns the bitwise or of the gaps between the times, which is
    /// negative if any is, and otherwise no less than the longest.
    fn fill(&mut self, points: &[Point]) -> Time {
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
        gaps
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
        let (last, gaps) = (&points[points.len() - 1], self.columns.fill(points));
        let is_even = (0..breaks::SHORTEST).contains(&gaps);
        let (resumed_at, trading_time) = if is_even { (0, last.time - points[0].time) } else { breaks::find(points) };
        let Settings { window: size, slide, horizon, .. } = self.settings;
        let horizon =
            horizon.map_or(trading_time as f64 * slide as f64 / size as f64, |horizon| horizon.as_nanos() as f64);
        let target = (last.time, horizon);

        // A tidy side has no missing price, and none so far from the last that there could be a jump.
        let is_tidy = [0, 1].map(|side| {
            let limit = price(last, side).abs() / 2.0;
            // No early exit, so that it runs on SIMD.
            let are_near = self.columns.prices[side].iter().fold(true, |all, change| all & (change.abs() < limit));
            are_near && gaps >= 0 && resumed_at == 0
        });
        let mut sides = [0, 1].map(|side| is_tidy[side].then(|| self.side(points, side, target, false)));
        let [bid, ask] =
            [0, 1].map(|side| sides[side].take().unwrap_or_else(|| self.untidy_side(points, resumed_at, side, target)));
        Forecast {
            symbol,
            window,
            time: last.time,
            target: last.time.saturating_add(horizon as Time),
            bid,
            ask,
            quoted: Quoted::of(points, slide),
        }
    }

    #[cold]
    fn untidy_side(&mut self, points: &[Point], resumed_at: usize, side: usize, target: (Time, f64)) -> Side {
        let start = resumed_at.max(breaks::last_jump(points));
        let mut tidied = std::mem::take(&mut self.tidied);
        tidied.clear();
        tidied.extend(points[start..].iter().filter(|point| !price(point, side).is_nan()));
        tidied.sort_by_key(|point| point.time);
        let mut forecast = Side { price: None, status: Status::Missing };
        if !tidied.is_empty() {
            self.columns.fill(&tidied);
            forecast = self.side(&tidied, side, target, start > 0);
        }
        self.tidied = tidied;
        forecast
    }

    /// `points` are in the columns, in order, and each has a price.
    fn side(&mut self, points: &[Point], side: usize, (time, horizon): (Time, f64), is_resumed: bool) -> Side {
        let (first, last) = (points[0].time, &points[points.len() - 1]);
        let second = points.iter().map(|point| point.time).find(|&time| time > first);
        let distinct_times = second.map_or(1, |second| if second < last.time { 3 } else { 2 });
        let at = ((time - first) as f64 + horizon) / ((last.time - first) as f64).max(1.0);
        let Columns { times, prices } = &self.columns;
        let (change, status) = self.fitters.extrapolate(self.settings.model, times, &prices[side], distinct_times, at);
        // Whoever gives a horizon wants the curve's value there, but didn't choose it for a few quotes after a break.
        let is_bounded = self.settings.horizon.is_none() || is_resumed;
        if is_bounded && runs_away(price(last, side), &prices[side], change) {
            return Side { price: Some(price(last, side)), status: Status::Runaway };
        }
        Side { price: Some(price(last, side) + change), status: if is_resumed { Status::Resumed } else { status } }
    }
}

/// `changes` are the prices less the `last`, and `change` is the forecast less the same.
fn runs_away(last: f64, changes: &[f64], change: f64) -> bool {
    // The range is at least as wide as any one change, so the first few mostly settle it.
    if change.abs() < last.abs() && changes.iter().any(|other| change.abs() <= MOST_RANGES * other.abs()) {
        return false;
    }
    let (low, high) = changes.iter().fold((0.0, 0.0), |(low, high), change| (change.min(low), change.max(high)));
    let margin = MOST_RANGES * (high - low);
    !(low - margin..=high + margin).contains(&change) || last + low > 0.0 && last + change <= 0.0
}
