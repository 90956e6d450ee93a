//! Runs contenders in turn, round after round. A shared machine drifts, but ratios within a round don't.

use criterion::{Criterion, SamplingMode, Throughput};
use std::time::{Duration, Instant};

/// Criterion is told the time for this many items, since that for one may round to nothing.
const ITEMS: u64 = 1000;

/// Runs once, checks its result, and returns the seconds for each item.
pub type Lap<'a> = Box<dyn FnMut() -> f64 + 'a>;

pub struct Race<'a> {
    name: String,
    contenders: Vec<(&'static str, Lap<'a>)>,
}

/// Each contender's seconds for an item, in each round.
pub struct Results(Vec<(&'static str, Vec<f64>)>);

pub fn timed<R>(run: impl FnOnce() -> R) -> (R, f64) {
    let start = Instant::now();
    // Work whose result is dropped could be left out.
    (std::hint::black_box(run()), start.elapsed().as_secs_f64())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl<'a> Race<'a> {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), contenders: Vec::new() }
    }

    pub fn enter(&mut self, name: &'static str, lap: impl FnMut() -> f64 + 'a) {
        self.contenders.push((name, Box::new(lap)));
    }

    /// Enters whichever of a peer's settings does best in a trial.
    pub fn enter_best(&mut self, name: &'static str, settings: impl IntoIterator<Item = Lap<'a>>) {
        let tried = settings.into_iter().map(|mut lap| (lap().min(lap()), lap));
        self.contenders.extend(tried.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, lap)| (name, lap)));
    }

    /// Criterion drives the rounds, and keeps the statistics of the second contender, which is ours.
    pub fn run(mut self, criterion: &mut Criterion) -> Results {
        let mut results: Vec<_> = self.contenders.iter().map(|&(name, _)| (name, Vec::new())).collect();
        let ours = results[1].0;
        let mut round = || {
            self.contenders.iter_mut().zip(&mut results).for_each(|((_, lap), (_, laps))| laps.push(lap()));
            results[1].1.last().map_or(Duration::ZERO, |seconds| Duration::from_secs_f64(seconds * ITEMS as f64))
        };
        let mut group = criterion.benchmark_group(&self.name);
        // This makes each of criterion's 10 samples two rounds.
        group.measurement_time(Duration::from_secs_f64(14.0 * timed(&mut round).1));
        group.throughput(Throughput::Elements(ITEMS)).sampling_mode(SamplingMode::Flat);
        group.bench_function(ours, |bencher| bencher.iter_custom(|rounds| (0..rounds).map(|_| round()).sum()));
        group.finish();
        Results(results)
    }
}

impl Results {
    fn laps(&self, name: &str) -> Option<&[f64]> {
        self.0.iter().find(|(other, _)| *other == name).map(|(_, laps)| &laps[..])
    }

    pub fn nanoseconds(&self, name: &str) -> f64 {
        median(self.laps(name).unwrap().to_vec()) * 1e9
    }

    /// How many times as fast `name` is as `other`.
    pub fn speed(&self, name: &str, other: &str) -> f64 {
        median(self.laps(name).unwrap().iter().zip(self.laps(other).unwrap()).map(|(own, other)| other / own).collect())
    }

    /// The contenders after the first two, but for the limit.
    pub fn peers(&self) -> impl Iterator<Item = &'static str> {
        self.0[2..].iter().map(|&(name, _)| name).filter(|&name| name != "limit")
    }

    /// The fastest peer, and the speed of `name` over it.
    pub fn over_best_peer(&self, name: &str) -> (&'static str, f64) {
        let ratios = self.peers().map(|peer| (peer, self.speed(name, peer)));
        ratios.min_by(|one, other| one.1.total_cmp(&other.1)).unwrap()
    }
}
