//! What it costs to pass an item from one thread to another.

use crate::race::Race;
use crate::table::{Target, row};
use crate::work::{Work, fold};
use criterion::Criterion;
use repara::Options;
use std::thread;

const NOTHING: Work = Work { steps: 0, varies: false };

#[repara::pipeline]
fn annotated(items: u64) -> u64 {
    let mut sum = 0;
    #[stream(with = Options::new().separate("fold"))]
    for item in 0..items {
        #[kernel]
        fold(&mut sum, item);
    }
    sum
}

fn channel(capacity: usize, items: u64) -> u64 {
    let (sender, receiver) = crossbeam_channel::bounded(capacity);
    let sink = thread::spawn(move || {
        let mut sum = 0;
        receiver.iter().for_each(|item| fold(&mut sum, item));
        sum
    });
    (0..items).for_each(|item| sender.send(item).unwrap());
    drop(sender);
    sink.join().unwrap()
}

pub fn hop(criterion: &mut Criterion) {
    let mut race = Race::new("hop");
    race.enter_best(
        "crossbeam",
        [256, 4096, 65_536].map(|capacity| NOTHING.lap(move |items| channel(capacity, items))),
    );
    race.enter("repara", NOTHING.lap(annotated));
    let results = race.run(criterion);
    row(
        "one hop of a u64",
        "time over a crossbeam bounded channel's",
        results.speed("crossbeam", "repara"),
        Target::AtMost(0.25),
    );
    row("one hop of a u64", "ns", results.nanoseconds("repara"), Target::None);
}
