//! What the runtime's own parts cost for each item.

use crate::race::Race;
use crate::table::{Target, row};
use crate::work::{Work, fold};
use cpu_time::ThreadTime;
use criterion::Criterion;
use repara::window::Windows;
use std::thread;
use std::time::Duration;

const NOTHING: Work = Work { steps: 0, varies: false };

#[repara::pipeline]
fn annotated(items: u64) -> u64 {
    let mut sum = 0;
    #[stream]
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

const WORKERS: usize = 20;
const ITEMS: u64 = 1_000_000;

/// The CPU time of the source's thread, which holds the emitter, and of the sink's, which holds the collector.
macro_rules! roles {
    (|$item:ident, $windows:ident| $($farm:tt)*) => {{
        #[repara::pipeline]
        fn run() -> [Duration; 2] {
            let (mut $windows, mut sum, mut in_sink) = (Windows::<u64, u64>::count(1000, 25), 0, Duration::ZERO);
            $windows.push(0, 0);
            let start = ThreadTime::now();
            #[stream]
            for $item in 0..ITEMS {
                $($farm)*
                fold(&mut sum, $item);
                if $item + 1 == ITEMS {
                    in_sink = ThreadTime::now().as_duration();
                }
            }
            assert_eq!(sum, NOTHING.sequential(ITEMS));
            [start.elapsed(), in_sink]
        }
        run
    }};
}

pub fn emitter_and_collector(_: &mut Criterion) {
    type Run = fn() -> [Duration; 2];
    let routings: [(&str, Run); 3] = [
        ("on_demand", roles!(|item, windows| #[farm(WORKERS)] NOTHING.on(item);)),
        (
            "hash",
            roles!(|item, windows| #[farm(WORKERS, hash(item % 64), state(windows))] windows.push(item % 64, item);),
        ),
        (
            "on_the_fly",
            roles!(|item, windows| #[farm(WORKERS, on_the_fly(item % 64), state(windows))] windows.push(item % 64, item);),
        ),
    ];
    for (routing, run) in routings {
        let runs: Vec<_> = (0..7).map(|_| run()).collect();
        for (at, role) in ["emitter", "collector"].into_iter().enumerate() {
            let cost =
                crate::race::median(runs.iter().map(|times| times[at].as_secs_f64() * 1e9 / ITEMS as f64).collect());
            row(
                &format!("{WORKERS} workers, ordered, {routing}"),
                &format!("the {role}'s CPU time for an item, ns"),
                cost,
                Target::None,
            );
        }
    }
}
