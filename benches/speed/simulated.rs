//! Loops on more cores than the machine has, in the simulation, which is first checked against the real two.

use crate::race::{Race, median, timed};
use crate::table::{Target, row};
use crate::work::{CORES, Work, fold};
use criterion::Criterion;
use hft_example::feed::{BLOCK_BYTES, block_bytes};
use repara::Options;
use simulation::{Costs, Header, Keys, Loop, Stage, Workers};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{hint, thread};

const SYMBOLS: Keys = Keys::Even(2836);
const SLIDE: u64 = 25;
const GROUPS: u64 = 64;
const WORDS_IN_A_LINE: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A header, statements that go with whoever begins the item, a farm and a sink.
    Carried(Header),
    /// A source on the caller that hands on one item in `SLIDE`, as windows do, a farm and a sink.
    Windows,
    /// A sequential stage, a farm by key that hands on one item in `SLIDE`, and a sink.
    Keyed,
    /// A source and a farm for whole blocks, an inner loop over each one's groups of ticks, a farm by key, and a sink.
    Blocks,
    /// An inner loop over a line's words, and a farm by key.
    Words,
}

/// The plain loop's nanoseconds for an item that reaches each part: the header, the first statements, the farm, what the
/// farm does for a whole window, and the sink. For blocks the third and the last are for a group, and the fourth is a block's sorting.
type Times = [f64; 5];

/// The times are rounded from profiles of the real loops.
const SHAPES: [(&str, Kind, Times); 8] = [
    ("farm of 60 ns", Kind::Carried(Header::Plain), [0.0, 0.0, 60.0, 0.0, 0.0]),
    ("farm of 1 µs", Kind::Carried(Header::Plain), [0.0, 0.0, 1e3, 0.0, 0.0]),
    ("JSON Lines", Kind::Carried(Header::Lines), [30.0, 30.0, 400.0, 0.0, 35.0]),
    ("moving averages", Kind::Keyed, [0.0, 12.0, 30.0, 600.0, 0.0]),
    ("word count", Kind::Words, [15.0, 12.0, 26.0, 0.0, 0.0]),
    ("hot key", Kind::Windows, [0.0, 15.0, 2900.0, 0.0, 0.0]),
    ("forecasts, otf", Kind::Windows, [0.0, 75.0, 2400.0, 0.0, 100.0]),
    ("forecasts from CSV, hash", Kind::Blocks, [12e3, 175e3, 2600.0, 17e3, 150.0]),
];

fn model(kind: Kind, times: Times, cores: usize) -> Loop {
    let growth = if kind == Kind::Blocks { block_bytes(cores) / BLOCK_BYTES } else { 1 };
    let [reading, first, farm, window, sink] = times.map(|time| growth as f64 * time);
    let parse = Stage::new(Workers::Any, first + window);
    let [nothing, first, sink] = [0.0, first, sink].map(|work| Stage::new(Workers::One, work));
    let keyed = Stage { passes_one_in: SLIDE, work_if_passed: window, ..Stage::new(Workers::ByKey(SYMBOLS), farm) };
    let (header, stages) = match kind {
        Kind::Carried(header) => (header, vec![first, Stage::new(Workers::Any, farm), sink]),
        Kind::Windows => {
            (Header::Opaque, vec![Stage { passes_one_in: SLIDE, ..first }, Stage::new(Workers::Any, farm), sink])
        }
        Kind::Keyed => (Header::Plain, vec![nothing, first, keyed, sink]),
        Kind::Blocks => {
            (Header::Opaque, vec![nothing, parse, nothing, Stage::new(Workers::ByKey(Keys::Even(GROUPS)), farm), sink])
        }
        Kind::Words => (Header::Plain, vec![first, Stage::new(Workers::ByKey(Keys::Zipf(50_000)), farm)]),
    };
    let (inner, bytes) = match kind {
        Kind::Words => (Some((0, WORDS_IN_A_LINE)), 64),
        // A group's ticks go with it.
        Kind::Blocks => (Some((2, GROUPS)), 1280 * growth),
        _ => (None, 64),
    };
    Loop { header, reading, inner, stages, bytes }
}

/// The same shape as a real loop of synthetic work. Each part waits for the one before, as real
/// work does.
#[repara::pipeline]
fn run(kind: Kind, [reading, first, farm, window, sink]: [Work; 5], lines: &[&str], options: &Options) -> u64 {
    let (mut sum, items) = (0, lines.len() as u64);
    let keyed = |item: u64, made| match hint::black_box(farm.on(made)) {
        stored if item.is_multiple_of(SLIDE) => Some(window.on(stored)),
        _ => None,
    };
    match kind {
        Kind::Carried(_) =>
        {
            #[stream(with = options)]
            for item in 0..items {
                #[farm(CORES)]
                let result = farm.on(first.on(item));
                fold(&mut sum, sink.on(result));
            }
        }
        Kind::Windows =>
        {
            #[stream(with = options)]
            for item in 0..items {
                let made = hint::black_box(first.on(item));
                if item % SLIDE != 0 {
                    continue;
                }
                #[farm(CORES)]
                let result = farm.on(made);
                fold(&mut sum, sink.on(result));
            }
        }
        Kind::Blocks =>
        {
            #[stream(with = options)]
            for item in 0..items {
                let block = reading.on(item);
                #[farm(CORES)]
                let parsed = window.on(first.on(block));
                #[stream(flatten)]
                for group in 0..GROUPS {
                    #[farm(CORES, hash(group))]
                    let result = farm.on(parsed ^ group);
                    fold(&mut sum, sink.on(result));
                }
            }
        }
        Kind::Keyed =>
        {
            #[stream(with = options)]
            for item in 0..items {
                #[kernel]
                let made = first.on(item);
                #[farm(CORES, hash(SYMBOLS.key(item)))]
                let Some(result) = keyed(item, made) else { continue };
                fold(&mut sum, sink.on(result));
            }
        }
        Kind::Words =>
        {
            #[stream(with = options)]
            for line in lines {
                #[stream(flatten)]
                for letter in line.chars() {
                    #[farm(CORES, hash(letter))]
                    hint::black_box(farm.on(first.on(letter.into())));
                }
            }
        }
    }
    sum
}

/// The nanoseconds for one of two threads to answer the other, which `wait`s for its turn and is told by `wake`.
fn exchange(rounds: u64, wait: fn(), wake: fn(&thread::Thread)) -> f64 {
    let turn = &AtomicU64::new(0);
    let play = move |first: u64, other: &thread::Thread| {
        for own in (first..2 * rounds).step_by(2) {
            while turn.load(SeqCst) != own {
                wait();
            }
            turn.store(own + 1, SeqCst);
            wake(other);
        }
    };
    let first = thread::current();
    let seconds = timed(|| thread::scope(|scope| play(0, scope.spawn(|| play(1, &first)).thread()))).1;
    seconds * 1e9 / (2 * rounds) as f64
}

fn measure(lines: &[&str]) -> Costs {
    let of_five = |measure: &dyn Fn() -> f64| median((0..5).map(|_| measure()).collect());
    // On one core, an item with no work takes only its polls.
    let core = core_affinity::get_core_ids().unwrap()[0];
    let without_work = |kind| {
        let nothing = [Work { steps: 0, varies: false }; 5];
        let run =
            || core_affinity::set_for_current(core).then(|| timed(|| run(kind, nothing, lines, &Options::new())).1);
        of_five(&|| thread::scope(|scope| scope.spawn(run).join().unwrap().unwrap())) * 1e9 / lines.len() as f64
    };
    let poll = without_work(Kind::Carried(Header::Plain)) / 2.0;
    Costs {
        poll,
        hashing: (without_work(Kind::Keyed) - 3.0 * poll).max(0.0),
        turn: None,
        wake_up: of_five(&|| exchange(500, thread::park, thread::Thread::unpark)),
        line: of_five(&|| exchange(20_000, hint::spin_loop, |_| {})),
    }
}

pub fn many_cores(criterion: &mut Criterion) {
    let lines = vec!["abcdefghij"; 2_000_000];
    let costs = measure(&lines);
    let named = [
        ("a poll", costs.poll),
        ("routing a key", costs.hashing),
        ("a wake-up", costs.wake_up),
        ("a moved line", costs.line),
    ];
    named.into_iter().for_each(|(name, cost)| row("simulation's costs", &format!("{name}, ns"), cost, Target::None));

    for (name, kind, times) in SHAPES {
        let (works, mut race) = (times.map(Work::of_nanoseconds), Race::new(&format!("simulated, {name}")));
        let lines = &lines[..(5e7 / model(kind, times, CORES).plain()) as usize];
        for (contender, is_sequential) in [("sequential", true), ("repara", false)] {
            let options = Options::new().sequential(is_sequential);
            race.enter(contender, move || timed(|| run(kind, works, lines, &options)).1 / lines.len() as f64);
        }
        let results = race.run(criterion);
        // The processor overlaps neighbouring items, so short ones take less than their work alone.
        let scale = results.nanoseconds("sequential") / model(kind, times, CORES).plain();
        let twin = model(kind, times.map(|time| scale * time), CORES);
        let real = results.speed("repara", "sequential");
        let error = 100.0 * (twin.speed_up(lines.len() as u64, CORES, &costs) / real - 1.0).abs();
        let measure = format!("error on 2 cores, % (really {real:.2})");
        row(&format!("simulated, {name}"), &measure, error, Target::AtMost(15.0));
        report(name, |cores| model(kind, times, cores), &costs);
    }
    let stages = vec![Stage::new(Workers::One, 65.0); 6];
    let kernels = Loop { header: Header::Opaque, reading: 0.0, inner: None, stages, bytes: 64 };
    report("six kernels", |_| kernels.clone(), &costs);
}

fn report(name: &str, model: impl Fn(usize) -> Loop, costs: &Costs) {
    for cores in [8, 32] {
        let model = model(cores);
        let bound = model.bound(cores, costs);
        // About 60 ms of virtual time, so that the first small batches count for little.
        let speed_up = model.speed_up((6e7 * bound / model.plain()) as u64, cores, costs);
        let target = if cores == 32 { Target::AtLeast((85.0 * bound).round() / 100.0) } else { Target::None };
        row(&format!("simulated, {name}"), &format!("speed-up on {cores} cores (bound {bound:.1})"), speed_up, target);
    }
}
