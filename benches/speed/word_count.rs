//! Counting words by key, beside peers on which the loop is rewritten as a fold and a merge.

use crate::jobs::scrambled;
use crate::race::{Race, timed};
use crate::table::{Target, row};
use criterion::Criterion;
use rayon::prelude::*;
use std::collections::HashMap;

type Counts<'a> = HashMap<&'a str, u64>;

#[repara::pipeline]
fn annotated(text: &str) -> Counts<'_> {
    let mut counts = Counts::new();
    #[stream]
    for line in text.lines() {
        #[stream(flatten)]
        for word in line.split_whitespace() {
            #[farm(hash(word), state(counts))]
            {
                *counts.entry(word).or_default() += 1;
            }
        }
    }
    counts
}

fn with_line<'a>(mut counts: Counts<'a>, line: &'a str) -> Counts<'a> {
    line.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    counts
}

fn merged<'a>(mut counts: Counts<'a>, more: Counts<'a>) -> Counts<'a> {
    more.into_iter().for_each(|(word, count)| *counts.entry(word).or_default() += count);
    counts
}

pub fn against_folds(criterion: &mut Criterion) {
    let word = |(n, random): (u64, u64)| {
        let zipfian_rank = 50_000f64.powf((random % 10_000) as f64 / 1e4) as u64;
        format!("w{:x}{}", zipfian_rank * 7919, if n % 10 == 9 { '\n' } else { ' ' })
    };
    let text: &str = &scrambled(2_000_000).map(word).collect::<String>();
    let sequential = || text.lines().fold(Counts::new(), with_line);
    let on_rayon = || text.par_lines().fold(Counts::new, with_line).reduce(Counts::new, merged);
    let (expected, mut race) = (&sequential(), Race::new("word count"));
    let on_repara = || annotated(text);
    let contenders: [(_, &dyn Fn() -> _); 3] =
        [("sequential", &sequential), ("repara", &on_repara), ("rayon", &on_rayon)];
    for (name, run) in contenders {
        race.enter(name, move || {
            let (counts, seconds) = timed(run);
            assert!(counts == *expected, "{name} differs from the sequential result");
            seconds
        });
    }
    let results = race.run(criterion);
    row("word count", "over sequential", results.speed("repara", "sequential"), Target::None);
    row("word count", "over rayon's fold and merge", results.speed("repara", "rayon"), Target::AtLeast(1.0));
}
