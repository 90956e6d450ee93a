//! From a window of quotes to a forecast.

use crate::breaks;
use crate::models::{self, Fitters, Model, Status};
use crate::moments::Moments;
use crate::quoted::Quoted;
use crate::symbol::Symbol;
use crate::tick::{Point, Time};
use pulp::Arch;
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

pub const SETTINGS: Settings = Settings {
    window: 1000,
    slide: 25,
    model: Model::Parabola,
    horizon: None,
    vwap_window: 100,
    simulated_work: Duration::ZERO,
};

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

/// Holds only scratch space, so a forecast depends on nothing but its window.
#[derive(Clone)]
pub struct Forecaster {
    settings: Settings,
    arch: Arch,
    fitters: Fitters,
    columns: Columns,
    /// One side's quotes in the order of their times, for a window that is not that already.
    tidied: Vec<Point>,
}

/// One side of a window, as the fitter takes it.
#[derive(Clone, Default)]
struct Columns {
    /// From 0 at the first to 1 at the last. They stay integers until the first is subtracted: an `f64` can't hold them.
    times: Vec<f64>,
    /// The prices, each less the last.
    changes: Vec<f64>,
}

impl Columns {
    fn fill(&mut self, points: &[Point], side: usize) {
        let (first, last) = (points[0], points[points.len() - 1]);
        let scale = ((last.time - first.time) as f64).max(1.0).recip();
        self.times.clear();
        self.times.extend(points.iter().map(|point| (point.time - first.time) as f64 * scale));
        self.changes.clear();
        self.changes.extend(points.iter().map(|point| point.price(side) - last.price(side)));
    }
}

/// What is asked of one side of a window.
#[derive(Clone, Copy)]
struct Question {
    side: usize,
    /// The forecast is for so many nanoseconds after this time.
    time: Time,
    horizon: f64,
}

impl Forecaster {
    pub fn new(settings: Settings) -> Self {
        Self { settings, arch: Arch::new(), fitters: Fitters::new(), columns: Columns::default(), tidied: Vec::new() }
    }

    pub fn fit(&mut self, window: &Window<Symbol, Point>) -> Forecast {
        let (symbol, window, points) = (*window.key(), window.index(), &**window);
        if !self.settings.simulated_work.is_zero() {
            std::thread::sleep(self.settings.simulated_work);
        }
        let (last, moments) = (&points[points.len() - 1], Moments::of(points, self.arch));
        let is_even = (0..breaks::SHORTEST).contains(&moments.gaps);
        let (resumed_at, trading_time) = if is_even { (0, last.time - points[0].time) } else { breaks::find(points) };
        let Settings { window: size, slide, horizon, .. } = self.settings;
        let horizon =
            horizon.map_or(trading_time as f64 * slide as f64 / size as f64, |horizon| horizon.as_nanos() as f64);
        let [bid, ask] = [0, 1].map(|side| {
            let (question, limit) = (Question { side, time: last.time, horizon }, last.price(side).abs() / 2.0);
            let changes = || points.iter().map(|point| point.price(side) - last.price(side));
            // A tidy side has no missing price, and none so far from the last that there could be a jump.
            let are_near = moments.largest_change() < limit || changes().all(|change| change.abs() < limit);
            if !(are_near && moments.gaps >= 0 && resumed_at == 0) {
                return self.untidy_side(points, resumed_at, question);
            }
            if changes().all(|change| change == 0.0) {
                return Side { price: Some(last.price(side)), status: Status::Flat };
            }
            let parabola = (self.settings.model == Model::Parabola).then(|| moments.parabola(side)).flatten();
            let curve = match parabola {
                Some(params) => (models::polynomial(&params, question.place_among(points)), Status::Ok),
                None => self.extrapolate(points, question),
            };
            self.side(points, side, curve, false)
        });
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
    fn untidy_side(&mut self, points: &[Point], resumed_at: usize, question: Question) -> Side {
        let start = resumed_at.max(breaks::last_jump(points));
        let mut tidied = std::mem::take(&mut self.tidied);
        tidied.clear();
        tidied.extend(points[start..].iter().filter(|point| !point.price(question.side).is_nan()));
        tidied.sort_by_key(|point| point.time);
        let mut forecast = Side { price: None, status: Status::Missing };
        if !tidied.is_empty() {
            let curve = self.extrapolate(&tidied, question);
            forecast = self.side(&tidied, question.side, curve, start > 0);
        }
        self.tidied = tidied;
        forecast
    }

    /// The fitted curve's change from the last price. `points` are in order, and each has a price.
    fn extrapolate(&mut self, points: &[Point], question: Question) -> (f64, Status) {
        let (first, last) = (points[0].time, points[points.len() - 1].time);
        let second = points.iter().map(|point| point.time).find(|&time| time > first);
        let distinct_times = second.map_or(1, |second| if second < last { 3 } else { 2 });
        self.columns.fill(points, question.side);
        let Columns { times, changes } = &self.columns;
        self.fitters.extrapolate(self.settings.model, times, changes, distinct_times, question.place_among(points))
    }

    fn side(&self, points: &[Point], side: usize, (change, status): (f64, Status), is_resumed: bool) -> Side {
        let last = points[points.len() - 1].price(side);
        // Whoever gives a horizon wants the curve's value there, but didn't choose it for a few quotes after a break.
        let is_bounded = self.settings.horizon.is_none() || is_resumed;
        if is_bounded && runs_away(last, points.iter().map(|point| point.price(side) - last), change) {
            return Side { price: Some(last), status: Status::Runaway };
        }
        Side { price: Some(last + change), status: if is_resumed { Status::Resumed } else { status } }
    }
}

impl Question {
    /// Where the forecast's time is, on a scale from 0 at the first point to 1 at the last.
    fn place_among(&self, points: &[Point]) -> f64 {
        let (first, last) = (points[0].time, points[points.len() - 1].time);
        ((self.time - first) as f64 + self.horizon) / ((last - first) as f64).max(1.0)
    }
}

/// `changes` are the prices less the `last`, and `change` is the forecast less the same.
fn runs_away(last: f64, changes: impl Iterator<Item = f64> + Clone, change: f64) -> bool {
    // The range is at least as wide as any one change, so the first few mostly settle it.
    if change.abs() < last.abs() && changes.clone().any(|other| change.abs() <= MOST_RANGES * other.abs()) {
        return false;
    }
    let (low, high) = changes.fold((0.0, 0.0), |(low, high), change| (change.min(low), change.max(high)));
    let margin = MOST_RANGES * (high - low);
    !(low - margin..=high + margin).contains(&change) || last + low > 0.0 && last + change <= 0.0
}
