//! Finds where a window stops being one stretch of trading. One curve through both parts would describe neither.

use crate::price_level::is_near;
use crate::tick::{JITTER, Point, Time};
use std::cmp::Ordering;

const MINUTE: Time = 60_000_000_000;
/// A halt of a US stock lasts 5 minutes.
pub const SHORTEST: Time = 4 * MINUTE;
/// A break is at least so long, and so many times the mean of the shorter gaps. Of 1,000 quotes that come at random,
/// the longest gap is about 7 times the mean. Real quotes come in bursts, so a short break must stand out more.
const BREAKS: [(Time, f64); 2] = [(SHORTEST, 100.0), (30 * MINUTE, 20.0)];

/// The place of the first quote after the last break, or 0; and the window's time span without its breaks.
#[cold]
pub fn find(points: &[Point]) -> (usize, Time) {
    let gaps = || points.windows(2).map(|pair| (pair[1].time - pair[0].time).abs());
    let mut long: Vec<Time> = gaps().filter(|&gap| gap >= SHORTEST).collect();
    long.sort_unstable();
    let mut count = points.len() - 1 - long.len();
    let mut sum: f64 = gaps().filter(|&gap| gap < SHORTEST).map(|gap| gap as f64).sum();
    let shortest_break = long.into_iter().find(|&gap| {
        // Where most gaps are long, as between daily prices, they are the pace of the data.
        let is_rare = 2 * count + 1 >= points.len();
        let mean = sum / count as f64;
        (count, sum) = (count + 1, sum + gap as f64);
        is_rare && BREAKS.iter().any(|&(length, times)| gap >= length && gap as f64 > times * mean)
    });
    let steps = |order| points.windows(2).filter(|pair| pair[1].time.cmp(&pair[0].time) == order).count();
    let runs_backwards = steps(Ordering::Less) > 1 + 2 * steps(Ordering::Greater);
    let is_break = |step: Time| {
        step < if runs_backwards { 0 } else { -JITTER } || shortest_break.is_some_and(|shortest| step >= shortest)
    };
    let stretches = || points.chunk_by(|one, next| !is_break(next.time - one.time));
    let span = |stretch: &[Point]| {
        let times = || stretch.iter().map(|point| point.time);
        times().fold(0, Time::max) - times().fold(Time::MAX, Time::min)
    };
    (points.len() - stretches().next_back().map_or(0, <[_]>::len), stretches().map(span).fold(0, Time::saturating_add))
}

/// The place of the last quote that has no price near one of the quote before, or 0. The filter lets such a quote pass
/// after a split, or after a bad first quote. Ratios mean nothing for prices around zero.
pub fn last_jump(points: &[Point]) -> usize {
    let are_near = |one: &Point, other: &Point| {
        [one.bid, one.ask].into_iter().any(|price| is_near(price, other.bid) || is_near(price, other.ask))
    };
    // A quote with one side says too little: the bid of a cheap option is often a fraction of its ask.
    let share_a_side = |one: &Point, other: &Point| !(one.bid + other.bid).is_nan() || !(one.ask + other.ask).is_nan();
    let jump = points.windows(2).rposition(|pair| share_a_side(&pair[0], &pair[1]) && !are_near(&pair[0], &pair[1]));
    let is_around_zero = || points.iter().any(|point| point.bid <= 0.0 || point.ask <= 0.0);
    jump.filter(|_| !is_around_zero()).map_or(0, |before| before + 1)
}
