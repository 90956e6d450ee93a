//! Closes the loop: profile, plan, apply, and compare with what was predicted and with layouts chosen by hand.

use crate::race::{Race, timed};
use crate::table::{Target, row};
use crate::work::{Work, fold};
use criterion::Criterion;
use repara::Options;
use repara::profile::Profile;
use repara_plan::analysis::Analysis;
use repara_plan::model::Model;
use repara_plan::search::{self, Goal};

/// The work of a source, a kernel, a farm and a sink. The kernel lets one item in `thinned` through.
#[derive(Clone, Copy)]
struct Shape {
    work: [Work; 4],
    thinned: u64,
}

#[repara::pipeline]
fn shaped(options: &Options, Shape { work, thinned }: Shape, items: u64) -> u64 {
    let mut sum = 0;
    #[stream(with = options)]
    for item in 0..items {
        let made = work[0].on(item);
        #[kernel(name = "kernel")]
        let Some(kept) = Some(work[1].on(made)).filter(|_| item % thinned == 0) else { continue };
        #[farm(name = "farm")]
        let result = work[2].on(kept);
        #[kernel(name = "sink")]
        fold(&mut sum, work[3].on(result));
    }
    sum
}

#[repara::pipeline]
fn tiny(options: &Options, items: u64) -> u64 {
    let (mut sum, step) = (0, |value| Work { steps: 1, varies: false }.on(value));
    #[stream(with = options)]
    for item in 0..items {
        #[kernel]
        let a = step(item);
        #[kernel]
        let b = step(a);
        #[kernel]
        let c = step(b);
        #[kernel]
        let d = step(c);
        #[kernel]
        let e = step(d);
        #[kernel]
        fold(&mut sum, step(e));
    }
    sum
}

/// The options of the plan for throughput, and the nanoseconds for an item that it predicts.
fn planned(run: &dyn Fn(&Options) -> u64) -> (Options, f64) {
    let profile = Profile::new();
    (0..3).for_each(|_| _ = run(&Options::new().profile(&profile)));
    let model: Model = profile.model().parse().unwrap();
    let plan =
        search::finish(search::plan(&model.with_mean_costs(), Goal::Throughput), &model, Goal::Throughput, false);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, plan.to_string()).unwrap();
    (Options::new().plan(&file), 1e9 / Analysis::of(&plan).apps[0].mean_rate)
}

fn race<'a>(name: &str, items: u64, run: &'a dyn Fn(&Options) -> u64, others: Vec<Options>, ours: Options) -> Race<'a> {
    let (mut race, expected) = (Race::new(name), run(&Options::new().sequential(true)));
    let lap = move |options: Options| move || timed(|| assert_eq!(run(&options), expected)).1 / items as f64;
    race.enter_best("other", others.into_iter().map(|options| Box::new(lap(options)) as _));
    race.enter("ours", lap(ours));
    race
}

pub fn closed_loop(criterion: &mut Criterion) {
    let fused = |stages: &[&str]| stages.iter().fold(Options::new(), |options, stage| options.fuse(stage));
    let by_hand = [
        Options::new(),
        fused(&["kernel"]),
        fused(&["kernel"]).workers("farm", 3),
        fused(&["farm"]),
        fused(&["farm", "sink"]),
        fused(&["kernel", "farm"]).separate("sink"),
        Options::new().sequential(true),
    ];
    for (name, nanoseconds, thinned, items) in [
        ("plan, a heavy farm", [200.0, 200.0, 10e3, 200.0], 1, 12_000),
        ("plan, a heavy kernel", [500.0, 6e3, 2e3, 500.0], 1, 12_000),
        ("plan, four equal stages", [2e3; 4], 1, 15_000),
        ("plan, a filter before a farm", [300.0, 300.0, 20e3, 1e3], 10, 50_000),
        ("plan, heavy ends", [4e3, 100.0, 100.0, 4e3], 1, 15_000),
    ] {
        let shape = Shape { work: nanoseconds.map(Work::of_nanoseconds), thinned };
        let run = |options: &Options| shaped(options, shape, items);
        let (plan, predicted) = planned(&run);
        let results = race(name, items, &run, by_hand.to_vec(), plan).run(criterion);
        row(
            name,
            "predicted rate's error, %",
            100.0 * (results.nanoseconds("ours") / predicted - 1.0).abs(),
            Target::AtMost(15.0),
        );
        row(name, "over the best of 7 layouts by hand", results.speed("ours", "other"), Target::AtLeast(0.9));
    }
    let (name, items) = ("plan, six tiny kernels", 3_000_000);
    let run = |options: &Options| tiny(options, items);
    let results = race(name, items, &run, vec![Options::new().separate("a")], planned(&run).0).run(criterion);
    row(name, "over a thread for each", results.speed("ours", "other"), Target::AtLeast(1.5));
}

pub fn profiling(criterion: &mut Criterion) {
    let (shape, items) = (Shape { work: [0.0, 0.0, 1e3, 0.0].map(Work::of_nanoseconds), thinned: 1 }, 60_000);
    let run = |options: &Options| shaped(options, shape, items);
    for (name, plain, target) in [
        ("profiling, 1 µs", Options::new(), Target::AtMost(1.05)),
        ("profiling, 1 µs, a stage fused", Options::new().fuse("kernel"), Target::None),
    ] {
        let results = race(name, items, &run, vec![plain.clone()], plain.profile(&Profile::new())).run(criterion);
        row(name, "time over that without", results.speed("other", "ours"), target);
    }
}
