//! The forecasting job once its windows are full.

use crate::fit::{Parabola, fit_by_peer};
use crate::race::{Race, timed};
use crate::table::{Target, row};
use crate::work::CORES;
use criterion::Criterion;
use hft_example::feed::Ready;
use hft_example::filter::Filter;
use hft_example::forecast::SETTINGS;
use hft_example::generate::{Distribution, Generator, SYMBOLS};
use hft_example::job::{Job, Variant};
use hft_example::store::Row;
use hft_example::tick::{Point, Tick};
use hft_example::timing;
use repara::fit::Model;
use std::cell::RefCell;
use std::thread;

const LAP: usize = 750_000;

struct Runner {
    job: Job,
    feed: Generator,
}

impl Runner {
    fn full(symbols: usize, distribution: Distribution) -> Self {
        let (mut job, mut feed) = (Job::new(SETTINGS), Generator::new(symbols, distribution, 1));
        timing::fill(&mut job, &mut feed);
        Self { job, feed }
    }

    /// The rows, each symbol's together, and the seconds for each quote.
    fn lap(&mut self, variant: Variant, quotes: usize) -> (Vec<Row>, f64) {
        let run = timing::run(&mut self.job, variant, 0, self.feed.by_ref().take(quotes), None).unwrap();
        // Each lap begins with small batches and moves its keys into shards, which a long run doesn't feel.
        let seconds = run.settled_pace(run.arrivals.len() / 4) * run.arrivals.len() as f64 / quotes as f64;
        (run.into_rows(), seconds)
    }
}

/// The loop that one would write on the levenberg-marquardt crate, with the same filter and windows.
fn plain_loop(Runner { job, feed }: &mut Runner, quotes: usize) -> Vec<f64> {
    let (filter, mut forecasts): (&mut Filter, _) = (&mut job.book.prices.filter, Vec::new());
    for tick in feed.take(quotes) {
        let Some(Tick::Quote(quote)) = filter.check(tick) else { continue };
        let Some(window) = job.book.windows.push(quote.symbol, quote.point) else { continue };
        let (first, last) = (window[0], window[window.len() - 1]);
        let times: Vec<f64> =
            window.iter().map(|point| (point.time - first.time) as f64 / (last.time - first.time) as f64).collect();
        for side in [|point: &Point| point.bid, |point: &Point| point.ask] {
            let prices: Vec<f64> = window.iter().map(|point| side(point) - side(&last)).collect();
            forecasts.push(side(&last) + Parabola.value(1.025, &fit_by_peer(&Parabola, &times, &prices, [0.0; 3])));
        }
    }
    forecasts
}

pub fn variants(criterion: &mut Criterion) {
    let uniform = [("hash", Variant::Hash, 0.92), ("otf", Variant::Otf, 0.88), ("farm", Variant::Farm, 0.88)];
    for (name, distribution, variants) in [
        ("forecasts, uniform", Distribution::Uniform, &uniform[..]),
        ("forecasts, one symbol at 80%", Distribution::Skewed(0.8), &uniform[1..]),
    ] {
        let (expected, mut race) = (&RefCell::new(Vec::new()), Race::new(name));
        let mut sequential = Runner::full(SYMBOLS, distribution);
        race.enter("sequential", move || {
            let seconds;
            (*expected.borrow_mut(), seconds) = sequential.lap(Variant::Sequential, LAP);
            seconds
        });
        for &(contender, variant, _) in variants {
            let mut runner = Runner::full(SYMBOLS, distribution);
            race.enter(contender, move || {
                let (rows, seconds) = runner.lap(variant, LAP);
                assert!(rows.len() > LAP / 28 && rows == *expected.borrow(), "{contender} differs from sequential");
                seconds
            });
        }
        let mut shares = [(); CORES].map(|()| Runner::full(SYMBOLS / CORES, distribution));
        race.enter("limit", move || {
            let laps = thread::scope(|scope| {
                shares
                    .each_mut()
                    .map(|share| scope.spawn(|| share.lap(Variant::Sequential, LAP / CORES).1))
                    .map(|lap| lap.join().unwrap())
            });
            laps.into_iter().fold(0.0, f64::max) / CORES as f64
        });
        let has_plain_loop = matches!(distribution, Distribution::Uniform);
        if has_plain_loop {
            let (mut plain, mut ours) = (Runner::full(SYMBOLS, distribution), Runner::full(SYMBOLS, distribution));
            race.enter("plain loop", move || {
                let (forecasts, seconds) = timed(|| plain_loop(&mut plain, LAP / 60));
                let mut rows = Vec::new();
                ours.job.run(Variant::Sequential, 0, &mut Ready(ours.feed.by_ref().take(LAP / 60)), &mut rows).unwrap();
                let prices = rows.iter().flat_map(|row| [row.forecast.bid.price, row.forecast.ask.price]).flatten();
                assert!(
                    forecasts.len() == 2 * rows.len()
                        && prices.zip(forecasts).all(|(ours, theirs)| (ours / theirs - 1.0).abs() < 1e-5)
                );
                seconds / (LAP / 60) as f64
            });
        }
        let results = race.run(criterion);
        row(name, "sequential, ns for a quote", results.nanoseconds("sequential"), Target::None);
        for &(contender, _, target) in variants {
            row(name, &format!("{contender} over sequential"), results.speed(contender, "sequential"), Target::None);
            row(
                name,
                &format!("{contender} over the limit"),
                results.speed(contender, "limit"),
                Target::AtLeast(target),
            );
        }
        if has_plain_loop {
            row(
                name,
                "hash over a plain loop on levenberg-marquardt",
                results.speed("hash", "plain loop"),
                Target::AtLeast(40.0),
            );
        }
    }
}
