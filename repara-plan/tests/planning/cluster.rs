//! Farms on other hosts. A hop between threads is 1 µs, and one between hosts 10 µs at each end.

use crate::support::{assert_near, model, text};
use repara_plan::analysis::{self, Analysis};
use repara_plan::explain;
use repara_plan::model::Model;
use repara_plan::search::{self, Goal};
use repara_plan::system::System;

/// A source of 2 µs, the farm, and a sink of 3 µs, at 1 kHz. With hops, the proxy takes 11 µs and the sink 4 µs.
fn around(farm: &str, cpus: usize, cluster: &str) -> Model {
    let head = format!("cpus = {cpus}; hop = '1us'; [cluster]; hop = '10us'; {cluster} | rate = '1kHz'");
    model(&head, &["2us", farm, "3us"])
}

fn max_rate(model: &Model) -> f64 {
    Analysis::of(model).apps[0].max_rate
}

fn response(model: &Model) -> Option<u64> {
    Analysis::of(model).apps[0].response
}

#[test]
fn both_ends_pay_the_hop_on_their_own_cpus() {
    let analysis = Analysis::of(&around("500us cluster = true", 3, "cpus = [1, 2]"));
    assert_eq!(analysis.loads, [0.011, 0.004, 0.002, 0.0, 0.255]);
    let farm = &analysis.apps[0].stages[1];
    assert_eq!((&farm.cpus[..], &farm.proxy_cpus[..]), (&[4][..], &[0][..]));
    // However crowded the first process is, nothing else moves out.
    assert_eq!(Analysis::of(&around("2ms", 1, "cpus = 2")).loads[1..], [0.0, 0.0]);
}

#[test]
fn the_response_gains_two_latencies() {
    let with = |cpus, cluster| response(&around("500us cluster = true", cpus, cluster));
    assert_eq!(with(3, "cpus = 1"), Some(2_000 + 11_000 + 510_000 + 4_000));
    assert_eq!(with(3, "cpus = 1; latency = '100us'"), Some(727_000));
    // On one CPU the sink waits for the source, and the proxy for both, on the way out and on the way back.
    assert_eq!(with(1, "cpus = 1"), Some(2_000 + (11_000 + 2 * 6_000) + 510_000 + 6_000));
    // Many items are on their way at once.
    assert_near(max_rate(&around("490us cluster = true", 3, "cpus = 1; latency = '1s'")), 2000.0);
}

#[test]
fn every_item_goes_home_between_two_farms() {
    let head = "cpus = 5; hop = '1us'; [cluster]; cpus = 2; hop = '10us'; latency = '100us' | rate = '1kHz'";
    let chain = model(head, &["2us", "50us cluster = true", "50us cluster = true"]);
    // Each has a proxy, a worker, two latencies and a collector.
    assert_eq!(response(&chain), Some(2_000 + 2 * (11_000 + 60_000 + 200_000 + 1_000)));
}

#[test]
fn a_cheap_stage_loses_and_a_dear_one_wins() {
    let rate = |cost, keys| max_rate(&around(&format!("{cost} {keys}"), 4, "cpus = 8"));
    let (here, there) = ("workers = 2", "workers = 8; cluster = true");
    assert_near(rate("5us", here), 1e6 / 4.0);
    assert_near(rate("5us", there), 1e6 / 11.0);
    assert_near(rate("1ms", here), 2e6 / 1001.0);
    assert_near(rate("1ms", there), 8e6 / 1010.0);
}

#[test]
fn the_first_process_becomes_the_limit() {
    let rate = |workers, cpus, hosts| {
        let farm = format!("95us cluster = true; workers = {workers}");
        max_rate(&around(&farm, cpus, &format!("cpus = 32; hosts = {hosts}")))
    };
    assert_near(rate(8, 4, 1), 8e6 / 105.0);
    assert_near(rate(32, 4, 1), 1e6 / 11.0);
    assert_near(rate(32, 4, 2), 2e6 / 11.0);
    // One of two hosts has 11 of the 21 workers.
    assert_near(rate(21, 4, 2), 21.0 / 11.0 * 1e6 / 11.0);
    assert_near(rate(32, 1, 2), 1e6 / (2.0 + 11.0 + 4.0));
}

#[test]
fn threads_that_are_not_pinned_still_keep_to_their_side() {
    let rate = |farm| {
        let mut free = around(farm, 1, "cpus = 4");
        free.apps[0].pin = false;
        Analysis::of(&free).apps[0].mean_rate
    };
    assert_near(rate("10us cluster = true; workers = 4"), 1e6 / 17.0);
    assert_near(rate("990us cluster = true; workers = 8"), 4000.0);
}

#[test]
fn the_cpus_needed_are_those_of_the_first_process() {
    let busy = around("7ms cluster = true; workers = 8", 4, "cpus = 8");
    assert_eq!((analysis::cpus_estimated(&busy), analysis::cpus_needed(&busy)), (1, Some(1)));
    assert_eq!(analysis::cpus_needed(&around("7ms cluster = true; workers = 8", 4, "cpus = 6")), None);
}

#[test]
fn a_bundle_without_a_cluster_admits_one() {
    let (plain, more) = (model("cpus = 1 | rate = '1kHz'", &["100us"]), around("490us cluster = true", 4, "cpus = 1"));
    let loads = Analysis::of(&analysis::admitting(&plain, &more)).loads;
    assert_near(loads[0], 0.1 + 0.002 + 0.01 + 0.003);
    assert_eq!(loads[1..], [0.5]);
}

#[test]
fn a_plan_sizes_the_farm_within_the_cluster() {
    let planned = |cost, cluster, goal| {
        let plan = search::plan(&around(&format!("{cost} cluster = true; replicable = true"), 4, cluster), goal);
        (plan.apps[0].stages[1].workers, max_rate(&plan))
    };
    for (cost, cluster, goal, workers, rate) in [
        ("1ms", "cpus = 3", Goal::Throughput, 3, 3e6 / 1010.0),
        ("1ms", "cpus = 24", Goal::Throughput, 24, 24e6 / 1010.0),
        // Ten keep up with the proxy, and more gain nothing.
        ("95us", "cpus = 24", Goal::Throughput, 10, 1e6 / 11.0),
        ("95us", "cpus = 24; hosts = 2", Goal::Throughput, 20, 2e6 / 11.0),
        ("2490us", "cpus = 24", Goal::Cpus, 3, 1200.0),
    ] {
        let found = planned(cost, cluster, goal);
        assert_eq!(found.0, workers, "{cost} on {cluster}");
        assert_near(found.1, rate);
    }
}

#[test]
fn a_plan_fuses_nothing_across_hosts_and_reads_back() {
    let head =
        "cpus = 2; hop = '1ms'; [cluster]; cpus = [1, 0.5, 1]; hosts = 2; hop = '1ms'; latency = '5us' | rate = '1Hz'";
    for farm in ["1us cluster = true", "1us cluster = true; replicable = true", "1us cluster = true; workers = 3"] {
        let given = model(head, &["1us", "1us", farm, "1us", "1us"]);
        for found in [search::plan(&given, Goal::Latency), search::by_steps(&given, Goal::Latency, search::EFFORT)] {
            let plan = search::finish(found, &given, Goal::Latency, true);
            let stages = &plan.apps[0].stages;
            assert_eq!(Vec::from_iter(stages.iter().map(|stage| stage.fused)), [false, true, false, false, true]);
            assert_eq!((stages[2].proxy_cpu.len(), stages[2].min_gap), (stages[2].workers.min(2), None));
            // The reader refuses a CPU on the wrong side.
            assert_eq!(plan.to_string().parse::<Model>().unwrap(), plan);
            assert_eq!(System::of(&plan).filled_in(), plan);
        }
    }
}

#[test]
fn the_obstacle_is_on_the_side_that_is_full() {
    let why = |app: &str, stages: &[&str]| {
        let head = format!("cpus = 1; [cluster]; cpus = 2; hop = '10us'; latency = '1ms' | {app}");
        explain::obstacle(&search::plan(&model(&head, stages), Goal::Latency)).remove(0)
    };
    let farm = "1us cluster = true; replicable = true";
    for (said, expected) in [
        (why("rate = '120kHz'", &["0s", farm]), "the first process is the limit, where its proxy takes 120% of a CPU"),
        (why("rate = '1kHz'", &["0s", "3ms cluster = true; workers = 2"]), "each of its 2 workers takes 15"),
        (why("rate = '1kHz'", &["600us", "900us cluster = true", "500us"]), "`s0` of `app` is in the way"),
        (why("rate = '1kHz'", &["0s", "2ms cluster = true; workers = 3"]), "don't fit on the cluster's 2"),
        (why("rate = '1kHz'; deadline = '2ms'", &["500us", farm]), "its trip to the cluster and back adds 2.02ms"),
    ] {
        assert!(said.contains(expected), "{said}, not {expected}");
    }
}

#[test]
fn a_mistake_is_told_with_its_line() {
    let with = |stages: &[&str]| text("cpus = 2; [cluster]; cpus = 3 | rate = '1Hz'", stages);
    let second = |keys: &str| with(&["1ms", &format!("1ms {keys}")]);
    let table = |keys: &str| text(&format!("cpus = 2; {keys} | rate = '1Hz'"), &["1ms"]);
    for (text, expected) in [
        (table("cluster = true"), "line 3: `cluster`: expected one table [cluster]"),
        (table("[clutser]"), "line 3: there is no key `clutser`: did you mean `cluster`?"),
        (table("[cluster]"), "line 3: `cpus`: it is missing"),
        (table("[cluster]; latancy = '1ms'"), "line 4: there is no key `latancy`: did you mean `latency`?"),
        (table("[cluster]; cpus = 4097"), "line 4: `cpus`: expected a whole number from 1 to 4096"),
        (table("[cluster]; cpus = [1, 0]"), "line 4: `cpus`: expected a number from 0.001"),
        (table("[cluster]; cpus = 2; hosts = 3"), "line 5: `hosts`: expected a whole number from 1 to 2: each has"),
        (table("[cluster]; cpus = 2; hop = 5"), "line 5: `hop`: expected a time with its unit"),
        (table("[cluster]; cpus = 2; latency = '999h'"), "line 5: `latency`: a time may be at most"),
        (
            text("cpus = 2 | rate = '1Hz'", &["1ms", "1ms cluster = true; cpu = 2"]),
            "line 13: `cluster`: the file has no table [cluster]",
        ),
        (with(&["1ms cluster = true"]), "line 11: `cluster`: a source stays in the first process"),
        (second("cluster = true; after = []"), "line 15: `cluster`: a source stays"),
        (second("cluster = true; caller = true"), "line 15: `cluster`: a stage that keeps the calling thread stays"),
        (second("cluster = true; fused = true"), "line 16: `fused`: this stage cannot be: it runs on the cluster"),
        (
            with(&["1ms", "1ms cluster = true", "1ms fused = true"]),
            "line 19: `fused`: this stage cannot be: the stage before it runs on the cluster",
        ),
        (
            second("cluster = true; cpu = 1"),
            "line 16: `cpu`: expected a whole number from 2 to 4: this stage's workers",
        ),
        (second("cpu = 2"), "line 15: `cpu`: expected a whole number from 0 to 1: this thread is in the first process"),
        (second("cluster = true; proxy_cpu = 2"), "line 16: `proxy_cpu`: expected a whole number from 0 to 1: this"),
        (second("cluster = true; collector_cpu = 2"), "line 16: `collector_cpu`: expected a whole number from 0 to 1"),
        (second("cluster = true; proxy_cpu = [0, 1]"), "line 16: `proxy_cpu`: give one for each host"),
        (second("proxy_cpu = 0"), "line 15: `proxy_cpu`: only a stage with `cluster = true`"),
    ] {
        let error = text.parse::<Model>().unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}, not {expected}");
    }
}
