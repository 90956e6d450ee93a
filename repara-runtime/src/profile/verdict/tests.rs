//! Each case is a second of a loop with a source, a farm and a last stage.

use super::super::tally::{Outline, Shape};
use super::*;
use std::time::Duration;

fn seconds(time: f64) -> Duration {
    Duration::from_secs_f64(time)
}

/// `on_cpu` is each stage's seconds.
fn run(cpus: usize, workers: usize, items: u64, on_cpu: [f64; 3]) -> Tally {
    let shape = |name: &str| Shape { name: name.into(), workers: 1, ..Shape::default() };
    let farm = Shape { farm: Some((Routing::OnDemand, Order::Total)), workers, ..shape("fit") };
    let mut tally = Tally::empty(&Outline {
        kind: LoopKind::Stream,
        stages: vec![shape("source"), farm, shape("store")],
        deadline: None,
        cpus,
        cores: Vec::from_iter(0..cpus),
        is_carried: false,
        is_source_free: false,
        is_pinned: false,
        is_sequential: false,
        is_on_pool: true,
    });
    (tally.runs, tally.elapsed) = (1, seconds(1.0));
    for (stage, time) in tally.stages.iter_mut().zip(on_cpu) {
        (stage.items_in, stage.items_out, stage.spent.on_cpu) = (items, items, seconds(time));
    }
    tally
}

#[track_caller]
fn expect(tally: &Tally, speed_up: f64, limit: &str, remedy: &str) {
    let verdict = of(tally);
    let told = format!("{}; {}; {}", verdict.speed, verdict.limit, verdict.remedy);
    assert!((verdict.speed_up - speed_up).abs() < 0.01, "{told}");
    assert!(verdict.limit.contains(limit) && verdict.remedy.contains(remedy), "{told}");
}

#[test]
fn more_workers_are_advised_only_where_they_would_help() {
    expect(&run(8, 2, 1000, [0.05, 1.9, 0.05]), 2.0, "only 2 of the 8 cores", "more workers");
    expect(&run(2, 2, 1000, [0.05, 1.8, 0.05]), 1.9, "all 2 cores are busy", "making `fit` cheaper");
    expect(&run(2, 2, 1000, [0.1, 0.86, 0.1]), 1.06, "no stage is full", "capacity");

    let mut blocking = run(2, 4, 1000, [0.0, 0.1, 0.0]);
    blocking.stages[1].spent.waiting = seconds(3.8);
    expect(&blocking, 3.9, "the 4 workers of `fit` wait", "#[farm(16)]");
}

#[test]
fn a_full_stage_is_named() {
    expect(&run(4, 4, 1000, [0.95, 0.5, 0.1]), 1.55, "the source runs on one thread", "from the source");
    expect(&run(4, 4, 1000, [0.1, 0.5, 0.95]), 1.55, "`store` runs one item at a time", "#[farm]");

    let mut hot = run(4, 4, 1000, [0.05, 1.2, 0.05]);
    (hot.stages[1].shape.farm, hot.stages[1].hottest) = (Some((Routing::Hash, Order::Total)), (80, 100));
    expect(&hot, 1.3, "one key has 80%", "on_the_fly");
}

#[test]
fn work_that_is_too_fine_is_told() {
    expect(&run(2, 2, 30_000_000, [0.3, 0.5, 0.3]), 1.1, "items are too small", "larger items");
    let short = Tally { runs: 100_000, ..run(2, 2, 1_000_000, [0.1, 0.8, 0.1]) };
    expect(&short, 1.0, "calls are too short", "a loop that calls this one");
    let inline = Tally { inline: seconds(0.95), ..run(2, 2, 1_000_000, [0.3, 0.4, 0.3]) };
    expect(&inline, 1.0, "threads were tried and gained nothing", "larger items");
}

#[test]
fn a_source_is_advised_to_move_only_if_the_caller_makes_every_item() {
    let mut inline = Tally { inline: seconds(0.95), ..run(2, 2, 1_000_000, [0.3, 0.4, 0.3]) };
    expect(&inline, 1.0, "threads were tried", "on = any");
    inline.outline.is_source_free = true;
    assert!(!of(&inline).remedy.contains("on = any"));
}

#[test]
fn limits_outside_the_loop_come_first() {
    let crowded = Tally { cores_of_others: 1.0, ..run(2, 2, 1000, [0.05, 0.9, 0.05]) };
    expect(&crowded, 1.0, "other processes keep 1.0 of its 2 cores busy", "when the cores are free");
    expect(&run(1, 2, 1000, [0.05, 0.9, 0.05]), 1.0, "only one core", "more cores");

    let mut paced = run(2, 2, 1000, [0.01, 0.1, 0.01]);
    paced.stages[0].spent.paced = seconds(0.9);
    expect(&paced, 1.0, "its input", "faster input");
}
