//! Slow streams. Latency counts from when an item was due, so that a stall can't hide.

use crate::peers::Peer;
use crate::race::median;
use crate::table::{Target, row};
use crate::work::{Work, fold};
use cpu_time::ProcessTime;
use criterion::Criterion;
use hdrhistogram::Histogram;
use std::time::{Duration, Instant};
use std::{hint, thread};

const GAP: Duration = Duration::from_micros(100);
const ITEMS: u64 = 10_000;
const ROUNDS: usize = 5;

type Item = (u64, Instant);
type Run<'a> = &'a dyn Fn(&mut Sink);

/// The source spins, as one that polls a network card does: a sleep would add more delay than there is to measure.
fn arrivals() -> impl Iterator<Item = Item> + Send {
    let start = Instant::now();
    (0..ITEMS).map(move |item| {
        let due = start + GAP * item as u32;
        while Instant::now() < due {
            hint::spin_loop();
        }
        (item, due)
    })
}

struct Sink {
    sum: u64,
    latencies: Histogram<u64>,
}

impl Sink {
    fn take(&mut self, (result, due): Item) {
        self.latencies.saturating_record(due.elapsed().as_nanos() as u64);
        fold(&mut self.sum, result);
    }
}

#[repara::pipeline]
fn annotated(work: Work, sink: &mut Sink) {
    #[stream]
    for (item, due) in arrivals() {
        #[farm]
        let result = work.on(item);
        sink.take((result, due));
    }
}

/// The median and 99th percentile in µs, and the CPU in percent of a core.
fn measure(work: Work, run: Run) -> [f64; 3] {
    let mut sink = Sink { sum: 0, latencies: Histogram::new_with_max(10_000_000_000, 3).unwrap() };
    let (cpu, start) = (ProcessTime::now(), Instant::now());
    run(&mut sink);
    let load = 100.0 * cpu.elapsed().as_secs_f64() / start.elapsed().as_secs_f64();
    assert_eq!(sink.sum, work.sequential(ITEMS));
    let [p50, p99] = [0.5, 0.99].map(|quantile| sink.latencies.value_at_quantile(quantile) as f64 / 1e3);
    [p50, p99, load]
}

pub fn paced(_: &mut Criterion) {
    let work = Work::of_nanoseconds(1e3);
    let step = |(item, due)| (work.on(item), due);
    let on = |peer: Peer| move |sink: &mut Sink| peer.run(arrivals(), step, |result| sink.take(result));
    let contenders: [(&str, Run); 4] = [
        ("sequential", &|sink| arrivals().map(step).for_each(|result| sink.take(result))),
        ("repara", &|sink| annotated(work, sink)),
        ("rayon", &on(Peer::Rayon)),
        ("crossbeam", &on(Peer::Crossbeam { capacity: 256 })),
    ];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| contenders.map(|(_, run)| measure(work, run))).collect();
    let over_rounds = |of: &dyn Fn(&[[f64; 3]; 4]) -> f64| median(rounds.iter().map(of).collect());
    let name = "10,000 items/s of 1 µs";
    row(name, "p50 latency over sequential's", over_rounds(&|round| round[1][0] / round[0][0]), Target::AtMost(3.0));
    row(name, "CPU above sequential's, points", over_rounds(&|round| round[1][2] - round[0][2]), Target::AtMost(10.0));
    for (at, (contender, _)) in contenders.iter().enumerate().skip(1) {
        row(name, &format!("p50 latency of {contender}, µs"), over_rounds(&|round| round[at][0]), Target::None);
    }
    row(name, "p99 latency of repara, µs", over_rounds(&|round| round[1][1]), Target::None);
}

/// The process's CPU, in percent of a core, while the source is blocked after a burst.
#[repara::pipeline]
fn load_while_blocked(work: Work, workers: usize) -> f64 {
    const BURST: u64 = 100_000;
    const BLOCKED: Duration = Duration::from_secs(3);
    let (mut load, mut sum) = (0.0, 0);
    #[stream]
    for item in 0..=BURST {
        if item == BURST {
            thread::sleep(Duration::from_millis(100));
            let cpu = ProcessTime::now();
            thread::sleep(BLOCKED);
            load = 100.0 * cpu.elapsed().as_secs_f64() / BLOCKED.as_secs_f64();
        }
        #[farm(workers)]
        let result = work.on(item);
        fold(&mut sum, result);
    }
    assert_eq!(sum, work.sequential(BURST + 1));
    load
}

pub fn idle(_: &mut Criterion) {
    for (name, nanoseconds, workers) in [("idle, farm of 8", 1e3, 8), ("idle, farm inlined", 0.0, 0)] {
        row(
            name,
            "CPU, % of a core",
            load_while_blocked(Work::of_nanoseconds(nanoseconds), workers),
            Target::AtMost(0.1),
        );
    }
}
