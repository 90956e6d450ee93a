//! A source, an ordered farm and a sink, on synthetic work.

use crate::peers::{self, Peer};
use crate::race::{Race, timed};
use crate::table::{Target, row};
use crate::tbb;
use crate::work::{CORES, Work, fold, lap_length};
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

fn on_peer(peer: Peer, work: Work, items: u64) -> u64 {
    let mut sum = 0;
    peer.run(0..items, |item| work.on(item), |result| fold(&mut sum, result));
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
        ("no work", of(0.0)),
        ("100 ns", of(1e2)),
        ("1 µs", of(1e3)),
        ("10 µs", of(1e4)),
        ("100 µs", of(1e5)),
        ("1 to 100 µs", varied),
    ];
    for (at, (grain, work)) in grains.into_iter().enumerate() {
        let name = format!("ordered farm, {grain}");
        let mut race = against_sequential(&name, work, AUTO);
        race.enter("limit", limit(work));
        for (peer, settings) in peers::settings() {
            race.enter_best(peer, settings.into_iter().map(|peer| work.lap(move |items| on_peer(peer, work, items))));
        }
        race.enter_best("oneTBB", tbb::settings(work));
        let results = race.run(criterion);

        let over = |peers: &[&'static str], which: &str, target| {
            let (peer, speed) = results.over_best("repara", peers);
            row(&name, &format!("over the best {which} ({peer})"), speed, target);
        };
        let targets = [Target::AtLeast(0.85), Target::AtLeast(1.7)];
        row(&name, "over sequential", results.speed("repara", "sequential"), *targets.get(at).unwrap_or(&Target::None));
        if at == 1 {
            over(&peers::UNBATCHED, "unbatched peer", Target::AtLeast(1.4));
        } else if at > 1 {
            row(&name, "over the limit", results.speed("repara", "limit"), Target::AtLeast(0.95));
        }
        over(&peers::ALL, "peer", if at > 1 { Target::AtLeast(0.97) } else { Target::None });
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
    row(
        "beside a busy process, 10 µs",
        "over rayon",
        race.run(criterion).speed("repara", "rayon"),
        Target::AtLeast(1.0),
    );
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
    for (items, target) in [(10, 0.5), (1000, 0.95)] {
        let (name, calls) = (format!("calls of {items} items of 100 ns"), 500_000 / items);
        let (expected, mut race) = (work.sequential(items), Race::new(&name));
        let each = move |run: &dyn Fn(u64) -> u64| {
            timed(|| (0..calls).for_each(|_| assert_eq!(run(black_box(items)), expected))).1 / calls as f64
        };
        race.enter("sequential", move || each(&|items| work.sequential(items)));
        race.enter("repara", move || each(&|items| annotated(work, items, AUTO)));
        row(&name, "over sequential", race.run(criterion).speed("repara", "sequential"), Target::AtLeast(target));
    }
}
