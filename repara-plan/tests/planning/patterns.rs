//! The cases of section 5 of Basanta-Val et al., *Patterns for Distributed Real-Time Stream Processing*. A hop is 0.7 ms.
//! The paper reads its highest rates off a grid, so they lie a little beside the exact ones here.

use crate::support::{assert_near, model};
use repara_plan::analysis::{Analysis, AppAnalysis};
use repara_plan::explain;
use repara_plan::model::Model;
use repara_plan::search::{self, Goal};
use repara_plan::system::System;

fn case(cpus: &str, rate: &str, stages: &[&str]) -> Model {
    model(&format!("cpus = {cpus}; hop = '0.7ms' | rate = '{rate}'"), stages)
}

/// The paper knows no pool.
fn on_own_threads(model: &Model, goal: Goal) -> Model {
    search::on_own_threads(model, goal, search::EFFORT)
}

fn figures(model: &Model) -> AppAnalysis {
    Analysis::of(model).apps.remove(0)
}

/// Checks the plan's response in ms and its highest rate, and returns the patterns that it applied but for placement.
#[track_caller]
fn planned(model: &Model, goal: Goal, response: f64, rate: f64) -> String {
    let plan = on_own_threads(model, goal);
    assert_near(figures(&plan).response.unwrap() as f64 / 1e6, response);
    assert_near(figures(&plan).max_rate, rate);
    let steps = explain::steps(&System::of(model), &System::of(&plan)).remove(0);
    let mut patterns: Vec<_> =
        steps.iter().map(|step| step.split_once(':').unwrap().0).filter(|&pattern| pattern != "placement").collect();
    patterns.dedup();
    patterns.join(", ")
}

#[test]
fn single_stage_pays_until_one_cpu_is_full() {
    assert_eq!(planned(&case("5", "100Hz", &["160us"; 5]), Goal::Latency, 0.8, 1250.0), "single stage");
    // Past that, only a cut that leaves the receiver less than a hop's worth helps.
    let whole = case("2", "1.3kHz", &["750us", "50us fused = true"]);
    assert_eq!(figures(&whole).response, None);
    assert_eq!(planned(&whole, Goal::Latency, 1.5, 1333.3), "separation");
}

#[test]
fn separation_pays_for_rate_unless_the_work_is_less_than_a_hop() {
    let fused = case("2", "550Hz", &["1ms", "1ms fused = true"]);
    assert_near(figures(&fused).max_rate, 500.0);
    assert_eq!(planned(&fused, Goal::Latency, 2.7, 588.2), "separation");
    assert_eq!(planned(&case("2", "100Hz", &["200us", "200us fused = true"]), Goal::Throughput, 0.4, 2500.0), "");
}

#[test]
fn fission_pays_for_heavy_work_and_not_below_a_hop() {
    let heavy = case("110", "5Hz", &["100ms replicable = true"]);
    assert_eq!(planned(&heavy, Goal::Throughput, 101.4, 109_000.0 / 100.7), "fission");
    assert_near(
        Analysis::of(&on_own_threads(&heavy, Goal::Throughput)).utilization() / Analysis::of(&heavy).utilization(),
        1.014,
    );
    let light = model("cpus = 8; hop = '2ms' | rate = '100Hz'", &["800us replicable = true"]);
    assert_eq!(planned(&light, Goal::Throughput, 0.8, 1250.0), "");
}

#[test]
fn fission_stops_at_the_hottest_key_at_what_is_no_farm_and_fusion_at_the_caller() {
    let rate = |stage| figures(&on_own_threads(&model("cpus = 5 | rate = '1Hz'", &[stage]), Goal::Throughput)).max_rate;
    assert_near(rate("10ms replicable = true"), 500.0);
    assert_near(rate("10ms replicable = true; hottest = 0.5"), 100.0 / 0.6);
    assert_near(rate("10ms"), 100.0);
    assert_eq!(planned(&case("2", "1Hz", &["1ms", "1ms caller = true"]), Goal::Latency, 2.7, 588.2), "");
}

#[test]
fn frequency_modification_saves_work_delays_results_and_is_only_advised() {
    let thinned = |by: f64| case("2", "50Hz", &[&format!("2ms passes = {}", 1.0 / by), "10ms"]);
    for (by, saved, gathering) in [(2.0, 0.4213, 20), (4.0, 0.6319, 60), (8.0, 0.7372, 140)] {
        assert_near(1.0 - Analysis::of(&thinned(by)).utilization() / Analysis::of(&thinned(1.0)).utilization(), saved);
        assert_eq!(figures(&thinned(by)).gathering, gathering * 1_000_000);
    }
    let too_fast = explain::obstacle(&on_own_threads(&case("2", "350Hz", &["2ms", "10ms"]), Goal::Latency));
    assert!(
        too_fast[0].starts_with("`s1` of `app` is in the way")
            && too_fast[1].contains("only 1 item in 4 to reach `s1`"),
        "{too_fast:?}"
    );
    let too_soon = model("cpus = 2 | rate = '1Hz'; deadline = '5ms'", &["2ms", "10ms"]);
    assert_eq!(explain::obstacle(&on_own_threads(&too_soon, Goal::Latency)).len(), 1);
}

#[test]
fn fusion_pays_for_response_and_costs_rate() {
    let apart = |rate| case("2", rate, &["5ms", "5ms"]);
    assert_eq!(planned(&apart("50Hz"), Goal::Latency, 10.0, 100.0), "single stage");
    assert_eq!(planned(&apart("150Hz"), Goal::Latency, 10.7, 175.4), "");
    assert_eq!(planned(&case("2", "150Hz", &["3ms", "2ms", "5ms"]), Goal::Latency, 10.7, 175.4), "fusion");
}

#[test]
fn placement_pays_only_where_cpus_differ() {
    let on_first_two = |cpus| case(cpus, "120Hz", &["5ms cpu = 0", "5ms cpu = 1"]);
    let badly = on_first_two("[0.8, 0.8, 1, 1]");
    assert_near(figures(&badly).response.unwrap() as f64, 1.25 * 10.7e6);
    assert_near(figures(&badly).max_rate, 140.4);
    assert_eq!(planned(&badly, Goal::Latency, 10.7, 175.4), "");
    assert_eq!(
        figures(&on_first_two("4")).response,
        figures(&on_own_threads(&on_first_two("4"), Goal::Latency)).response
    );
}
