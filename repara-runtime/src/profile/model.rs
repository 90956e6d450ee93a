//! Figures as a model for the planner.

use super::report::StageReport;
use super::tally::{StageTally, Tally};
use crate::scheduler::Routing;
use repara_plan::model::{App, Model, Stage};
use repara_plan::units::LONGEST;
use std::sync::LazyLock;
use std::time::Duration;

const PREAMBLE: &str =
    "# Measured CPU times: `cost` is the 99th percentile, and `mean_cost` the mean. `rate` is what the run had.\n";

static HOP: LazyLock<u64> = LazyLock::new(super::hop::hop);

fn nanoseconds(time: Duration) -> u64 {
    (time.as_nanos() as u64).min(LONGEST)
}

/// More would claim what wasn't measured.
fn to_four_digits(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// What threads add to the stages' work is the model's `hop`, so it is left out here.
fn mean_cost(stage: &StageTally, whole: &Tally) -> f64 {
    let of_batches = stage.spent.on_cpu.as_nanos() as f64 / stage.items_in.max(1) as f64;
    match whole.is_paced() && !stage.samples.costs.is_empty() {
        // A batch is then mostly one item, and would count its own timing.
        true => of_batches.min(stage.samples.costs.mean() * stage.stretches()),
        false => of_batches * stage.plain_share(whole.inflation().unwrap_or(1.0)),
    }
}

/// With the data that follows an item from core to core, in the loop that has taken longest.
fn hop(loops: &[(String, Tally)]) -> u64 {
    let longest = loops.iter().map(|(_, tally)| tally).max_by_key(|tally| tally.elapsed);
    let measured = longest.and_then(|tally| {
        let inflation = tally.inflation()?;
        let plain: f64 = tally.stages.iter().map(|stage| mean_cost(stage, tally) * stage.items_in as f64).sum();
        let hops: u64 =
            tally.stages[1..].iter().filter(|stage| !stage.shape.is_fused).map(|stage| stage.items_in).sum();
        Some((plain * (inflation - 1.0) / hops.max(1) as f64) as u64)
    });
    (*HOP + measured.unwrap_or(0)).min(LONGEST)
}

fn stage(at: usize, tally: &StageTally, whole: &Tally) -> Stage {
    let (shape, cost) = (&tally.shape, StageReport::of(tally, Duration::ZERO).cost);
    // What a source waits for is its input.
    let waits = if at == 0 { 0 } else { nanoseconds(tally.spent.waiting) / tally.items_in.max(1) };
    let waits = if waits > nanoseconds(cost.mean) / 4 + 1000 { waits.min(LONGEST) } else { 0 };
    Stage {
        mean_cost: Some((mean_cost(tally, whole).round() as u64).min(LONGEST)),
        passes: if tally.items_in == 0 {
            1.0
        } else {
            to_four_digits(tally.items_out as f64 / tally.items_in as f64).clamp(1e-9, 1e9)
        },
        // The workers of a farm that blocks aren't there for the CPUs, and a route may count on their number.
        replicable: shape.farm.is_some_and(|(routing, _)| routing != Routing::Directed)
            && (waits < nanoseconds(cost.mean).max(1) || shape.workers == 1),
        hottest: (tally.hottest_share() * 1000.0).round() / 1000.0,
        caller: shape.is_caller,
        waits,
        fused: shape.is_fused,
        workers: shape.workers,
        ..Stage::new(&shape.name, nanoseconds(cost.p99), at)
    }
}

pub(super) fn text(loops: &[(String, Tally)]) -> String {
    let apps = loops.iter().map(|(name, tally)| App {
        name: name.clone(),
        period: (1e9 / to_four_digits(tally.stages[0].items_in.max(1) as f64 / tally.elapsed.as_secs_f64()))
            .clamp(1.0, LONGEST as f64),
        deadline: tally.outline.deadline.map(nanoseconds),
        pin: tally.outline.is_pinned,
        pool: tally.outline.is_on_pool,
        stages: tally.stages.iter().enumerate().map(|(at, own)| stage(at, own, tally)).collect(),
    });
    let cpus = loops.iter().map(|(_, tally)| tally.outline.cpus).max().unwrap_or(1);
    format!("{PREAMBLE}{}", Model { cpus: vec![1.0; cpus], hop: hop(loops), cluster: None, apps: apps.collect() })
}
