//! Loops on more cores than the machine has, in the runtime's simulation, which is first checked against the real two.

use crate::race::{Race, median, timed};
use crate::table::{Target, row};
use crate::work::{CORES, Work, fold};
use criterion::Criterion;
use repara::Options;
use repara::profile::Profile;
use repara_runtime::simulation::{Costs, Loop, Stage, Workers};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{hint, thread};

const KEYS: u64 = 2836;

/// A source, a farm and a sink. One item in `SLIDE` goes on from the farm if it is keyed, as a window does, and in a
/// `Kind::Windows` from the source. Times are the plain loop's nanoseconds for an item that reaches the stage.
#[derive(Clone, Copy)]
struct Shape {
    kind: Kind,
    source: f64,
    farm: f64,
    /// In the farm, for an item that completes a window.
    window: f64,
    sink: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A farm that a relay runs.
    Simple,
    Farm,
    Keyed,
    Windows,
}

const SLIDE: u64 = 25;

/// The stages' times are rounded from profiles of the real loops.
const SHAPES: [(&str, Shape); 8] = [
    ("farm of 60 ns", Shape { kind: Kind::Simple, source: 0.0, farm: 60.0, window: 0.0, sink: 0.0 }),
    ("farm of 1 µs", Shape { kind: Kind::Simple, source: 0.0, farm: 1e3, window: 0.0, sink: 0.0 }),
    ("JSON Lines", Shape { kind: Kind::Farm, source: 70.0, farm: 350.0, window: 0.0, sink: 45.0 }),
    ("moving averages", Shape { kind: Kind::Keyed, source: 15.0, farm: 30.0, window: 900.0, sink: 0.0 }),
    ("word count", Shape { kind: Kind::Keyed, source: 15.0, farm: 30.0, window: 0.0, sink: 0.0 }),
    ("hot key", Shape { kind: Kind::Windows, source: 15.0, farm: 0.0, window: 2900.0, sink: 0.0 }),
    ("forecasts, otf", Shape { kind: Kind::Windows, source: 75.0, farm: 0.0, window: 2400.0, sink: 100.0 }),
    ("forecasts, hash", Shape { kind: Kind::Keyed, source: 35.0, farm: 40.0, window: 2400.0, sink: 100.0 }),
];

fn stage(workers: Workers, work: f64) -> Stage {
    Stage { workers, work, passes_one_in: 1, work_if_passed: 0.0 }
}

impl Shape {
    fn scaled(self, by: f64) -> Self {
        Self { source: by * self.source, farm: by * self.farm, window: by * self.window, sink: by * self.sink, ..self }
    }

    fn model(self) -> Loop {
        let (source, sink) = (stage(Workers::One, self.source), stage(Workers::One, self.sink));
        let stages = match self.kind {
            Kind::Simple | Kind::Farm => [source, stage(Workers::Any, self.farm), sink],
            Kind::Windows => [Stage { passes_one_in: SLIDE, ..source }, stage(Workers::Any, self.window), sink],
            Kind::Keyed => {
                let farm = stage(Workers::ByKey(KEYS), self.farm);
                [source, Stage { passes_one_in: SLIDE, work_if_passed: self.window, ..farm }, sink]
            }
        };
        let bytes = if matches!(self.kind, Kind::Simple | Kind::Farm) { 64 } else { 128 };
        Loop { stages: stages.into(), bytes, is_simple: self.kind == Kind::Simple }
    }

    /// The same shape as a real loop of synthetic work. Each part waits for the one before, as real work does.
    #[repara::pipeline]
    fn run(self, [source, farm, window, sink]: [Work; 4], items: u64, options: &Options) -> u64 {
        let mut sum = 0;
        if self.kind == Kind::Simple {
            #[stream(with = options)]
            for item in 0..items {
                #[farm]
                let result = farm.on(item);
                fold(&mut sum, result);
            }
        } else if self.kind == Kind::Keyed {
            #[stream(with = options)]
            for item in 0..items {
                let made = source.on(item);
                let key = (item.wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) % KEYS;
                #[farm(CORES, hash(key))]
                let result = match farm.on(made) {
                    stored if item % SLIDE == 0 => window.on(stored),
                    stored => {
                        hint::black_box(stored);
                        continue;
                    }
                };
                fold(&mut sum, sink.on(result));
            }
        } else {
            let (slide, work) = if self.kind == Kind::Farm { (1, farm) } else { (SLIDE, window) };
            #[stream(with = options)]
            for item in 0..items {
                let made = hint::black_box(source.on(item));
                if slide > 1 && item % SLIDE != 0 {
                    continue;
                }
                #[farm(CORES)]
                let result = work.on(made);
                fold(&mut sum, sink.on(result));
            }
        }
        sum
    }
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

/// A turn costs the real time that simulating it takes, and sorting what a profile of a real loop shows.
fn measure() -> Costs {
    let of_five = |measure: &dyn Fn() -> f64| median((0..5).map(|_| measure()).collect());
    let guess = Costs { poll: 0.0, relayed_poll: 0.0, turn: 0.0, sorting: 0.0, wake_up: 0.0, line: 0.0 };
    let slow = Duration::from_millis(1).as_nanos() as f64;
    let one_by_one =
        Loop { stages: vec![stage(Workers::One, slow), stage(Workers::Any, slow)], bytes: 64, is_simple: false };
    let (nothing, options) = ([Work { steps: 0, varies: false }; 4], Options::new());
    let empty_farm = Shape { kind: Kind::Farm, farm: 0.0, ..SHAPES[0].1 };
    let routing = |shape: Shape| {
        let profile = Profile::new();
        shape.run([Work::of_nanoseconds(30.0); 4], 1_000_000, &Options::new().profile(&profile));
        profile.reports()[0].routing.as_nanos() as f64 / 1e6
    };
    // Items with no work would run inline, so this is what the two polls add to those of 30 ns on all the cores.
    let relayed_poll = || {
        let (simple, works, items) = (SHAPES[0].1, [Work::of_nanoseconds(30.0); 4], 2_000_000);
        let share = || simple.run(works, items / CORES as u64, &Options::new().sequential(true));
        let apart = timed(|| thread::scope(|scope| (0..CORES).for_each(|_| _ = scope.spawn(share)))).1;
        (timed(|| simple.run(works, items, &options)).1 - apart).max(0.0) * 1e9 * CORES as f64 / (2 * items) as f64
    };
    Costs {
        poll: of_five(&|| timed(|| empty_farm.run(nothing, 2_000_000, &options)).1 * 1e9 / 6e6),
        relayed_poll: of_five(&relayed_poll),
        turn: of_five(&|| timed(|| one_by_one.speed_up(20_000, CORES, &guess)).1 * 1e9 / 40e3),
        sorting: of_five(&|| routing(Shape { kind: Kind::Keyed, ..empty_farm }) - routing(empty_farm)).max(0.0),
        wake_up: of_five(&|| exchange(500, thread::park, thread::Thread::unpark)),
        line: of_five(&|| exchange(20_000, hint::spin_loop, |_| {})),
    }
}

pub fn many_cores(criterion: &mut Criterion) {
    let costs = measure();
    let Costs { poll, relayed_poll, turn, sorting, wake_up, line } = costs;
    let named = [
        ("a poll", poll),
        ("a poll in a relay", relayed_poll),
        ("a turn", turn),
        ("sorting an item", sorting),
        ("a wake-up", wake_up),
        ("a moved line", line),
    ];
    named.into_iter().for_each(|(name, cost)| row("simulation's costs", &format!("{name}, ns"), cost, Target::None));

    let kernels = ("six kernels", Loop { stages: vec![stage(Workers::One, 65.0); 6], bytes: 64, is_simple: false });
    for (name, shape) in SHAPES {
        let works = [shape.source, shape.farm, shape.window, shape.sink].map(Work::of_nanoseconds);
        let (model, mut race) = (shape.model(), Race::new(&format!("simulated, {name}")));
        let items = (5e7 / model.plain()) as u64;
        for (contender, is_sequential) in [("sequential", true), ("repara", false)] {
            let options = Options::new().sequential(is_sequential);
            race.enter(contender, move || timed(|| shape.run(works, items, &options)).1 / items as f64);
        }
        let results = race.run(criterion);
        // The processor overlaps neighbouring items, so short ones take less than their work alone.
        let twin = shape.scaled(results.nanoseconds("sequential") / model.plain()).model();
        let real = results.speed("repara", "sequential");
        let error = 100.0 * (twin.speed_up(items, CORES, &costs) / real - 1.0).abs();
        row(
            &format!("simulated, {name}"),
            &format!("error on 2 cores, % (really {real:.2})"),
            error,
            Target::AtMost(15.0),
        );
        report(name, &model, &costs);
    }
    report(kernels.0, &kernels.1, &costs);
}

fn report(name: &str, model: &Loop, costs: &Costs) {
    for cores in [8, 32, 128] {
        let bound = model.bound(cores, costs);
        // About 0.1 s of virtual time, so that the first small batches count for little.
        let speed_up = model.speed_up((1e8 * bound / model.plain()) as u64, cores, costs);
        let target = if cores == 32 { Target::AtLeast((85.0 * bound).round() / 100.0) } else { Target::None };
        row(&format!("simulated, {name}"), &format!("speed-up on {cores} cores (bound {bound:.1})"), speed_up, target);
    }
}
