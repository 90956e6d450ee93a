//! Allocations and heap size, under an allocator that counts them.

#[allow(dead_code, reason = "the speed benchmark uses the rest")]
mod peers;
mod table;

use hft_example::feed::{Moment, Ready};
use hft_example::forecast::SETTINGS;
use hft_example::generate::{Distribution, Generator, SYMBOLS};
use hft_example::job::{Job, Variant};
use hft_example::store::{Line, Store};
use hft_example::tick::Point;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use std::alloc::System;
use std::hint::black_box;
use table::{Target, row};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn bytes_in_use() -> f64 {
    let stats = HEAP.stats();
    stats.bytes_allocated as f64 - stats.bytes_deallocated as f64
}

fn allocations() -> f64 {
    let stats = HEAP.stats();
    (stats.allocations + stats.reallocations) as f64
}

/// The allocations, and the most heap seen, for a stream through each kind of stage.
#[repara::pipeline]
fn stream(items: u64) -> [f64; 2] {
    let before = [allocations(), bytes_in_use()];
    let (mut buffer, mut peak, mut sum) = (vec![0; 8], 0.0f64, 0);
    #[stream(buffer)]
    for item in 0..items {
        buffer.fill(item);
        #[kernel]
        let key = item % 100;
        #[farm(2)]
        let first = black_box(buffer[0]);
        #[farm(2, hash(key))]
        let twice = first + buffer[7];
        sum += twice;
        if item % 1000 == 0 {
            peak = peak.max(bytes_in_use());
        }
    }
    assert_eq!(sum, items * (items - 1));
    [allocations() - before[0], peak - before[1]]
}

#[repara::pipeline]
fn farm(items: u64, work: impl Fn(u64) -> u64 + Sync, mut sink: impl FnMut(u64) + Send) {
    #[stream]
    for item in 0..items {
        #[farm]
        let result = work(item);
        sink(result);
    }
}

/// The most heap that the sink of an ordered farm sees, for each contender. A peer's is that of its largest setting.
fn beside_the_peers() {
    const ITEMS: u64 = 3_000_000;
    let work = |item: u64| (0..60).fold(item, |state, _| black_box(state ^ state >> 29).wrapping_mul(3));
    let peers = peers::settings().map(|(name, settings)| (name, settings.last().copied()));
    for (name, peer) in [("repara", None)].into_iter().chain(peers) {
        let (before, mut peak, mut count) = (bytes_in_use(), 0.0f64, 0);
        let sink = |_| {
            peak = if count % 1000 == 0 { peak.max(bytes_in_use() - before) } else { peak };
            count += 1;
        };
        match peer {
            Some(peer) => peer.run_on_range(ITEMS, work, sink),
            None => farm(ITEMS, work, sink),
        }
        row("ordered farm, 3 million items", &format!("peak heap of {name}, kB"), peak / 1e3, Target::None);
    }
}

struct Peak(f64);

impl Store for Peak {
    fn write(&mut self, _: Line, _: Moment) -> anyhow::Result<()> {
        self.0 = self.0.max(bytes_in_use());
        Ok(())
    }
}

fn main() {
    table::take();
    if !table::is_selected("memory") {
        return;
    }
    beside_the_peers();
    const ITEMS: u64 = 3_000_000;
    let (short, long) = (stream(ITEMS), stream(10 * ITEMS));
    let each = (long[0] - short[0]).max(0.0) / (9 * ITEMS) as f64;
    row("steady state", "allocations for each 1,000 further items", 1000.0 * each, Target::AtMost(1.0));
    row("steady state", "peak heap over that of a tenth of the stream", long[1] / short[1], Target::AtMost(1.25));

    let (before, mut peak) = (bytes_in_use(), Peak(0.0));
    let mut feed = Ready(Generator::new(SYMBOLS, Distribution::Uniform, 1).take(SYMBOLS * SETTINGS.window * 2));
    Job::new(SETTINGS).run(Variant::Hash, 2, &mut feed, &mut peak).unwrap();
    let contents = (SYMBOLS * SETTINGS.window * size_of::<Point>()) as f64;
    row(
        "forecasts, uniform",
        "peak heap of hash over the windows' contents",
        (peak.0 - before) / contents,
        Target::AtMost(2.5),
    );
}
