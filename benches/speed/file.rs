//! The forecasting job from a CSV file, parsing included.

use crate::race::{Race, timed};
use crate::table::{Target, row};
use crate::work::CORES;
use criterion::Criterion;
use hft_example::demo::SETTINGS;
use hft_example::forecast::Settings;
use hft_example::generate::{self, Distribution, Generator};
use hft_example::input::{Input, InputOptions};
use hft_example::job::{Job, Variant};
use hft_example::stop::Stop;
use hft_example::store::Row;
use std::cell::RefCell;
use std::path::Path;

const QUOTES: usize = 1_500_000;
const SYMBOLS: usize = 100;

/// The rows, each symbol's together, and the seconds for each quote.
fn lap(file: &Path, variant: Variant, window: usize) -> (Vec<Row>, f64) {
    let (mut job, mut rows) = (Job::new(Settings { window, ..SETTINGS }), Vec::<Row>::new());
    let ((), seconds) = timed(|| {
        let (mut input, _) = Input::open(&[file.to_owned()], &InputOptions::default(), &Stop::default()).unwrap();
        job.run(variant, CORES, &mut input, &mut rows).unwrap();
    });
    assert_eq!(job.filter.counts.quotes, QUOTES as u64);
    rows.sort_by_key(|row| row.forecast.symbol);
    (rows, seconds / QUOTES as f64)
}

/// Only splits the rows into fields.
fn bare_csv(file: &Path) -> f64 {
    let (rows, seconds) = timed(|| {
        let mut reader = csv::ReaderBuilder::new().buffer_capacity(1 << 16).from_path(file).unwrap();
        let mut record = csv::ByteRecord::new();
        std::iter::from_fn(|| reader.read_byte_record(&mut record).unwrap().then_some(())).count()
    });
    assert_eq!(rows, QUOTES);
    seconds / QUOTES as f64
}

pub fn from_csv(criterion: &mut Criterion) {
    let file = tempfile::NamedTempFile::new().unwrap();
    generate::write_csv(Generator::new(SYMBOLS, Distribution::Uniform, 1), QUOTES, &file).unwrap();
    for (name, window) in [("forecasts from CSV", SETTINGS.window), ("the same, no window filling", QUOTES)] {
        let (file, expected, mut race) = (file.path(), &RefCell::new(Vec::new()), Race::new(name));
        race.enter("sequential", move || {
            let seconds;
            (*expected.borrow_mut(), seconds) = lap(file, Variant::Sequential, window);
            seconds
        });
        race.enter("hash", move || {
            let (rows, seconds) = lap(file, Variant::Hash, window);
            assert!(rows == *expected.borrow(), "hash differs from sequential");
            seconds
        });
        race.enter("csv", || bare_csv(file));
        let results = race.run(criterion);
        row(name, "sequential, ns for a quote", results.nanoseconds("sequential"), Target::None);
        row(name, "hash over sequential", results.speed("hash", "sequential"), Target::AtLeast(1.6));
        if window == QUOTES {
            row(name, "sequential over the bare csv crate", results.speed("sequential", "csv"), Target::AtLeast(0.5));
        }
    }
}
