//! The forecasting job's variants against its plain loop, once the windows are full.

mod support;

use criterion::{Criterion, criterion_group, criterion_main};
use hft_example::demo::{FULL, SETTINGS};
use hft_example::forecast::Forecast;
use hft_example::generate::{Distribution, Generator};
use hft_example::job::{Job, Variant};

const WORKERS: usize = 2;
const ROUND: usize = 1_000_000;

struct Runner {
    variant: Variant,
    job: Job,
    feed: Generator,
    rows: Vec<Forecast>,
}

impl Runner {
    fn with_full_windows(variant: Variant) -> Self {
        let feed = Generator::new(FULL.symbols, Distribution::Uniform, 1);
        let mut runner = Self { variant, job: Job::new(SETTINGS), feed, rows: Vec::new() };
        runner.run(FULL.filling);
        runner.rows.sort_by(|one, other| one.symbol.cmp(&other.symbol));
        runner
    }

    fn run(&mut self, quotes: usize) {
        self.rows.clear();
        self.job.run(self.variant, WORKERS, &mut self.feed.by_ref().take(quotes), &mut self.rows).unwrap();
    }
}

fn variants(criterion: &mut Criterion) {
    let [mut sequential, mut hash, mut farm] =
        [Variant::Sequential, Variant::Hash, Variant::Farm].map(Runner::with_full_windows);
    assert!(!sequential.rows.is_empty() && hash.rows == sequential.rows && farm.rows == sequential.rows);
    let contenders: &mut [support::Contender] = &mut [
        ("sequential", &mut || sequential.run(ROUND)),
        ("hash", &mut || hash.run(ROUND)),
        ("farm", &mut || farm.run(ROUND)),
    ];
    support::compare(criterion, "forecast", ROUND as u64, contenders);
}

criterion_group!(benches, variants);
criterion_main!(benches);
