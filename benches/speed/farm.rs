//! A source, an ordered farm and a sink, on synthetic work.

use crate::peers::{self, Peer};
use crate::race::{Race, timed};
use crate::table::{Target, row};
use crate::work::{CORES, Work, fold, lap_length};
use crate::{chart, tbb};
use criterion::Criterion;
use std::hint::black_box;
use std::io::Read;
use std::process::{Command, Stdio};
use std::{env, io, thread};

const AUTO: usize = 0;

#[repara::pipeline]
fn annotated(work: Work, items: u64, workers: usize) -> u64 {
    let mut sum = 0;
    #[stream]
    for item in 0..items {
        #[farm(workers)]
        let result = work.on(item);
        fold(&mut sum, result);
    }
    sum
}

/// The header runs a closure, so the caller begins every item.
#[repara::pipeline]
fn opaque(work: Work, items: u64) -> u64 {
    let mut sum = 0;
    #[stream]
    for item in (0..items).map(black_box) {
        #[farm]
        let result = work.on(item);
        fold(&mut sum, result);
    }
    sum
}

fn on_peer(peer: Peer, work: Work, items: u64) -> u64 {
    let mut sum = 0;
    peer.run_on_range(items, |item| work.on(item), |result| fold(&mut sum, result));
    sum
}

fn against_sequential(name: &str, work: Work, workers: usize) -> Race<'static> {
    let mut race = Race::new(name);
    race.enter("sequential", work.lap(move |items| work.sequential(items)));
    race.enter("repara", work.lap(move |items| annotated(work, items, workers)));
    race
}

/// Independent threads that each do their share, and exchange nothing.
fn limit(work: Work) -> impl FnMut() -> f64 {
    let run = move |items| {
        let share = move || black_box(work.sequential(items / CORES as u64));
        timed(|| thread::scope(|scope| (0..CORES).for_each(|_| _ = scope.spawn(share)))).1
    };
    let items = lap_length(run);
    move || run(items) / items as f64
}

pub fn grains(criterion: &mut Criterion) {
    let of = Work::of_nanoseconds;
    let varied = Work { varies: true, ..of(1e3) };
    let grains = [
        ("no work", of(0.0), Target::AtLeast(0.8)),
        ("15 ns", of(15.0), Target::AtLeast(1.25)),
        ("60 ns", of(60.0), Target::None),
        ("100 ns", of(1e2), Target::None),
        ("1 µs", of(1e3), Target::None),
        ("10 µs", of(1e4), Target::None),
        ("100 µs", of(1e5), Target::None),
        ("1 to 100 µs", varied, Target::None),
    ];
    let mut points = Vec::new();
    for (grain, work, target) in grains {
        let name = format!("ordered farm, {grain}");
        let mut race = against_sequential(&name, work, AUTO);
        race.enter("limit", limit(work));
        for (peer, settings) in peers::settings() {
            race.enter_best(peer, settings.into_iter().map(|peer| work.lap(move |items| on_peer(peer, work, items))));
        }
        race.enter_best("oneTBB", tbb::settings(work));
        let results = race.run(criterion);

        let (cost, (best, speed)) = (results.nanoseconds("sequential"), results.over_best_peer("repara"));
        row(&name, "over sequential", results.speed("repara", "sequential"), target);
        if cost > 500.0 {
            row(&name, "over the limit", results.speed("repara", "limit"), Target::AtLeast(0.95));
        }
        row(
            &name,
            &format!("over the best peer ({best})"),
            speed,
            if cost > 30.0 { Target::AtLeast(0.97) } else { Target::None },
        );
        for contender in std::iter::once("repara").chain(results.peers()).filter(|_| work.steps > 0 && !work.varies) {
            let speed = results.speed(contender, "sequential");
            points.push((contender, cost, speed));
            if grain == "100 ns" && contender != "repara" {
                row(&name, &format!("{contender} over sequential"), speed, Target::None);
            }
        }
    }
    chart::save(&points);
    if let Some(kilobytes) = tbb::memory(of(1e2), 3_000_000) {
        row("ordered farm, 3 million items", "rise in peak resident memory of oneTBB, kB", kilobytes, Target::None);
    }
}

pub fn after_an_opaque_source(criterion: &mut Criterion) {
    for (grain, nanoseconds) in [("15 ns", 15.0), ("60 ns", 60.0), ("100 ns", 1e2), ("1 µs", 1e3)] {
        let (name, work) = (format!("opaque source, {grain}"), Work::of_nanoseconds(nanoseconds));
        let mut race = Race::new(&name);
        race.enter("sequential", work.lap(move |items| work.sequential(items)));
        race.enter("repara", work.lap(move |items| opaque(work, items)));
        row(&name, "over sequential", race.run(criterion).speed("repara", "sequential"), Target::None);
    }
}

/// More threads than cores.
pub fn crowded(criterion: &mut Criterion) {
    let work = Work::of_nanoseconds(1e3);
    let results = against_sequential("farm of 8", work, 8).run(criterion);
    row("farm of 8, 1 µs", "over sequential", results.speed("repara", "sequential"), Target::AtLeast(1.7));

    // The mask of a thread does for it what `taskset` does for a process.
    let cores = core_affinity::get_core_ids().unwrap();
    let on_one_core = move |workers: Option<usize>| {
        let core = cores[0];
        work.lap(move |items| {
            let run = move || {
                core_affinity::set_for_current(core)
                    .then(|| workers.map_or_else(|| work.sequential(items), |workers| annotated(work, items, workers)))
            };
            thread::spawn(run).join().unwrap().unwrap()
        })
    };
    let mut race = Race::new("one core");
    race.enter("sequential", on_one_core(None));
    race.enter("repara", on_one_core(Some(2)));
    row(
        "farm of 2 on one core, 1 µs",
        "over sequential",
        race.run(criterion).speed("repara", "sequential"),
        Target::AtLeast(0.85),
    );

    let mut busy = Command::new(env::current_exe().unwrap()).arg("--busy").stdin(Stdio::piped()).spawn().unwrap();
    let work = Work::of_nanoseconds(1e4);
    let mut race = against_sequential("beside a busy process", work, AUTO);
    race.enter("rayon", work.lap(move |items| on_peer(Peer::Rayon, work, items)));
    let results = race.run(criterion);
    row(
        "beside a busy process, 10 µs",
        "over sequential",
        results.speed("repara", "sequential"),
        Target::AtLeast(0.85),
    );
    row("beside a busy process, 10 µs", "over rayon", results.speed("repara", "rayon"), Target::None);
    busy.wait().unwrap();
}

/// With `--busy`, this program spins until its standard input is closed.
pub fn serve_as_busy_process() {
    if env::args().any(|arg| arg == "--busy") {
        thread::spawn(|| (0..u64::MAX).for_each(|count| _ = black_box(count)));
        std::process::exit(io::stdin().read(&mut [0]).is_err().into());
    }
}

/// A function that is called again and again.
pub fn short_calls(criterion: &mut Criterion) {
    let work = Work::of_nanoseconds(1e2);
    for (items, target) in [(10, 0.5), (1000, 1.35)] {
        let (name, calls) = (format!("calls of {items} items of 100 ns"), 300_000 / items);
        let (expected, mut race) = (work.sequential(items), Race::new(&name));
        let each = move |run: &dyn Fn(u64) -> u64| {
            timed(|| (0..calls).for_each(|_| assert_eq!(run(black_box(items)), expected))).1 / calls as f64
        };
        race.enter("sequential", move || each(&|items| work.sequential(items)));
        race.enter("repara", move || each(&|items| annotated(work, items, AUTO)));
        race.enter("rayon", move || each(&|items| on_peer(Peer::RayonIndexed { least: 64 }, work, items)));
        let results = race.run(criterion);
        row(&name, "over sequential", results.speed("repara", "sequential"), Target::AtLeast(target));
        row(&name, "rayon, indexed, over sequential", results.speed("rayon", "sequential"), Target::None);
    }
}
