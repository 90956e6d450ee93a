//! `#[map]` beside the same loop written with rayon by hand.

use crate::race::{Race, timed};
use crate::table::{Target, row};
use crate::work::Work;
use criterion::Criterion;
use rayon::prelude::*;
use std::hint::black_box;

#[repara::pipeline]
fn mapped(values: &mut [u64], work: impl Fn(u64) -> u64 + Sync) {
    #[map]
    for (at, value) in values.iter_mut().enumerate() {
        *value = work(at as u64);
    }
}

#[repara::pipeline]
fn reduced(values: &[u64]) -> u64 {
    let mut sum = 0;
    #[map]
    #[reduce(sum: ^)]
    for value in values {
        sum ^= value.wrapping_mul(*value);
    }
    sum
}

type Run<'a> = &'a dyn Fn(&mut [u64]) -> u64;

fn compare(criterion: &mut Criterion, name: &str, (length, times): (u64, u32), [by_hand, annotated]: [Run; 2]) {
    let (mut race, expected) = (Race::new(name), by_hand(&mut Vec::from_iter(0..length)));
    for (contender, run) in [("rayon", by_hand), ("repara", annotated)] {
        let mut values = Vec::from_iter(0..length);
        race.enter(contender, move || {
            timed(|| (0..times).for_each(|_| assert_eq!(run(black_box(&mut values)), expected))).1 / length as f64
        });
    }
    row(name, "over rayon by hand", race.run(criterion).speed("repara", "rayon"), Target::AtLeast(0.97));
}

fn in_place(criterion: &mut Criterion, name: &str, size: (u64, u32), work: impl Fn(u64) -> u64 + Sync + Copy) {
    let sample = |values: &[u64]| values.iter().step_by(values.len() / 97).fold(0, |sum, value| sum ^ value);
    let by_hand = |values: &mut [u64]| {
        values.par_iter_mut().enumerate().for_each(|(at, value)| *value = work(at as u64));
        sample(values)
    };
    let annotated = |values: &mut [u64]| {
        mapped(values, work);
        sample(values)
    };
    compare(criterion, name, size, [&by_hand, &annotated]);
}

pub fn against_rayon(criterion: &mut Criterion) {
    let varied = Work { varies: true, ..Work::of_nanoseconds(1e3) };
    in_place(criterion, "map, a multiplication", (1_000_000, 100), |at| at.wrapping_mul(at));
    in_place(criterion, "map, 1 to 100 µs", (4000, 1), move |at| varied.on(at));
    let by_hand = |values: &mut [u64]| {
        values.par_iter().map(|value| value.wrapping_mul(*value)).reduce(|| 0, |one, other| one ^ other)
    };
    compare(criterion, "map and reduce, a multiplication", (1_000_000, 100), [&by_hand, &|values| reduced(values)]);
}
