//! The shared pool as a layout.

use crate::support::{assert_near, model};
use repara_plan::analysis::Analysis;
use repara_plan::model::Model;
use repara_plan::search::{self, Goal};

fn planned(head: &str, stages: &[&str]) -> (Model, f64) {
    let model = model(head, stages);
    let plan = search::finish(search::plan(&model, Goal::Throughput), &model, Goal::Throughput, false);
    let rate = Analysis::of(&plan).apps[0].mean_rate;
    (plan, rate)
}

#[test]
fn it_is_chosen_when_threads_of_their_own_gain_nothing() {
    let (plan, rate) = planned("cpus = 2 | rate = '1Hz'", &["1us", "7us replicable = true", "2us"]);
    assert!(plan.apps[0].pool && plan.apps[0].stages[1].workers == 2, "{plan}");
    assert_near(rate, 2e6 / 10.0);
}

#[test]
fn its_rate_is_bound_by_a_kernel_and_by_the_commonest_key() {
    assert_near(planned("cpus = 8 | rate = '1Hz'", &["1us", "5us", "7us replicable = true"]).1, 1e6 / 5.0);
    assert_near(planned("cpus = 8 | rate = '1Hz'", &["1us", "10us replicable = true; hottest = 0.5"]).1, 1e6 / 5.0);
}

#[test]
fn it_runs_inline_when_hops_are_too_dear() {
    let (plan, rate) = planned("cpus = 2; hop = '1ms' | rate = '1Hz'", &["1us", "3us replicable = true"]);
    assert!(plan.apps[0].pool, "{plan}");
    assert_near(rate, 1e6 / 4.0);
}

#[test]
fn a_deadline_gets_threads_of_its_own() {
    let (plan, _) = planned("cpus = 2 | rate = '1Hz'; deadline = '1s'", &["1us", "7us replicable = true"]);
    assert!(!plan.apps[0].pool && plan.apps[0].pin, "{plan}");
}
