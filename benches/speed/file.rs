//! The forecasting job from a CSV file, parsing included.

use crate::race::{Race, timed};
use crate::table::{Target, row};
use criterion::Criterion;
use hft_example::forecast::SETTINGS;
use hft_example::forecast::Settings;
use hft_example::generate::{self, Distribution, Generator};
use hft_example::input::{Input, InputOptions};
use hft_example::job::{Job, Variant};
use hft_example::stop::Stop;
use hft_example::store::Row;
use std::cell::RefCell;
use std::path::Path;

const QUOTES: usize = 1_000_000;
const SYMBOLS: usize = 100;

/// The rows, each symbol's together, and the seconds for each quote.
fn lap(file: &Path, variant: Variant, window: usize) -> (Vec<Row>, f64) {
    let (mut job, mut rows) = (Job::new(Settings { window, ..SETTINGS }), Vec::<Row>::new());
    let ((), seconds) = timed(|| {
        let (mut input, _) = Input::open(&[file.to_owned()], &InputOptions::default(), &Stop::default()).unwrap();
        job.run(variant, 0, &mut input, &mut rows).unwrap();
    });
    assert_eq!(job.book.prices.filter.counts.quotes, QUOTES as u64);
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
    for (name, distribution, variant, window) in [
        ("from CSV, uniform", Distribution::Uniform, Variant::Hash, SETTINGS.window),
        ("from CSV, one symbol at 80%", Distribution::Skewed(0.8), Variant::Otf, SETTINGS.window),
        ("from CSV, no window filling", Distribution::Uniform, Variant::Hash, QUOTES),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        generate::write_csv(Generator::new(SYMBOLS, distribution, 1), QUOTES, &file).unwrap();
        let (file, expected, mut race) = (file.path(), &RefCell::new(Vec::new()), Race::new(name));
        race.enter("sequential", move || {
            let seconds;
            (*expected.borrow_mut(), seconds) = lap(file, Variant::Sequential, window);
            seconds
        });
        race.enter("parallel", move || {
            let (rows, seconds) = lap(file, variant, window);
            assert!(rows == *expected.borrow(), "{variant:?} differs from sequential");
            seconds
        });
        if window == QUOTES {
            race.enter("csv", || bare_csv(file));
        }
        let results = race.run(criterion);
        row(name, "sequential, ns for a quote", results.nanoseconds("sequential"), Target::None);
        let target = if window == QUOTES { Target::None } else { Target::AtLeast(1.7) };
        row(name, &format!("{} over sequential", variant.name()), results.speed("parallel", "sequential"), target);
        if window == QUOTES {
            row(name, "sequential over the bare csv crate", results.speed("sequential", "csv"), Target::AtLeast(0.5));
        }
    }
}
