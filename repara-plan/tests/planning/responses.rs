use crate::support::{assert_near, model, random_app};
use fastrand::Rng;
use repara_plan::analysis::{self, Analysis};
use repara_plan::model::{App, Model, Stage};
use repara_plan::system::System;
use std::collections::{BTreeMap, VecDeque};

/// Each task's cost, period, blocking and priority, on one CPU.
fn responses(tasks: &[(u64, u64, u64, i64)]) -> Vec<Option<u64>> {
    let apps = tasks.iter().map(|&(cost, period, blocking, priority)| {
        let stages = vec![Stage { blocking, priority: Some(priority), ..Stage::new("only", cost, 0) }];
        App { name: String::new(), period: period as f64, deadline: None, pin: true, pool: false, stages }
    });
    Analysis::of(&Model { cpus: vec![1.0], hop: 0, cluster: None, apps: apps.collect() })
        .apps
        .iter()
        .map(|app| app.response)
        .collect()
}

#[test]
fn the_whole_busy_period_blocking_and_equals_count() {
    assert_eq!(responses(&[(26, 70, 0, 2), (62, 100, 0, 1)]), [Some(26), Some(118)]);
    assert_eq!(responses(&[(2, 5, 1, 2), (2, 10, 2, 1)]), [Some(3), Some(8)]);
    assert_eq!(responses(&[(2, 10, 0, 1), (3, 10, 0, 1)]), [Some(5), Some(5)]);
    assert_eq!(responses(&[(5, 10, 0, 2), (10, 20, 0, 1)]), [Some(5), Some(20)]);
    assert_eq!(responses(&[(5, 10, 0, 2), (11, 20, 0, 1)]), [Some(5), None]);
}

#[test]
fn an_endless_busy_period_gets_a_bound() {
    let [_, Some(bound)] = responses(&[(499_999_993, 999_999_986, 0, 2), (499_999_937, 999_999_874, 5, 1)])[..] else {
        panic!()
    };
    assert!((1_400_000_000..1_600_000_000).contains(&bound), "{bound}");
}

#[test]
#[ignore = "reads REPARA_DATA"]
fn published_task_sets() {
    let folder = std::env::var("REPARA_DATA").expect("set REPARA_DATA to the folder of real data");
    let text = std::fs::read_to_string(format!("{folder}/response-times.json")).unwrap();
    let sets: BTreeMap<String, Vec<BTreeMap<String, u64>>> = serde_json::from_str(&text).unwrap();
    assert!(sets.len() >= 4);
    for (name, set) in sets {
        let tasks: Vec<_> = set.iter().zip(0..).map(|(task, rank)| (task["C"], task["T"], task["B"], -rank)).collect();
        assert_eq!(responses(&tasks), Vec::from_iter(set.iter().map(|task| Some(task["R"]))), "{name}");
    }
}

#[test]
fn branches_take_the_longer_path_and_a_slow_cpu_takes_longer() {
    let stages = ["1ms cpu = 0", "2ms cpu = 1", "3ms after = ['s0']; cpu = 2", "1ms after = ['s1', 's2']; cpu = 3"];
    let analysis = Analysis::of(&model("cpus = [1, 0.5, 1, 1] | rate = '100Hz'; deadline = '6ms'", &stages));
    let app = &analysis.apps[0];
    assert!(analysis.is_schedulable && app.response == Some(6_000_000));
    [(analysis.utilization(), 0.9), (app.expandability, 2.5), (app.max_rate, 250.0)]
        .into_iter()
        .for_each(|(value, expected)| assert_near(value, expected));
}

#[test]
fn the_highest_rate_spares_the_other_applications() {
    let mut bundle = model("cpus = 1 | period = '10ms'", &["1ms"]);
    bundle.apps.extend(model("cpus = 1 | period = '100ms'; deadline = '12ms'", &["8ms"]).apps);
    // Four of the first's items fit into the second's deadline.
    assert_near(Analysis::of(&bundle).apps[0].max_rate, 1000.0 / 3.0);
    let more = |cost| {
        Analysis::of(&analysis::admitting(&bundle, &model("cpus = 1 | period = '11ms'", &[cost]))).is_schedulable
    };
    assert!(more("1ms") && !more("3ms"));
}

#[test]
fn the_cpus_needed_come_from_responses_and_not_from_the_estimate() {
    let chain = model("cpus = 1 | period = '10ms'", &["6ms", "6ms", "6ms", "6ms"]);
    assert_eq!((analysis::cpus_estimated(&chain), analysis::cpus_needed(&chain)), (3, Some(4)));
    assert_eq!(analysis::cpus_needed(&model("cpus = 1 | period = '10ms'", &["11ms"])), None);
}

/// Runs a bundle nanosecond by nanosecond, with sporadic items and random costs up to the worst. A thread's releases are
/// held a period apart. Returns each application's longest response.
fn simulate(placed: &Model, random: &mut Rng) -> Vec<u64> {
    #[derive(Default)]
    struct Thread {
        /// When each job is released, what it still needs, and when its item came.
        jobs: VecDeque<(u64, u64, u64)>,
        next_release: u64,
        finished: u64,
    }
    let mut threads: Vec<Vec<Thread>> =
        placed.apps.iter().map(|app| app.stages.iter().map(|_| Thread::default()).collect()).collect();
    let (mut due, mut longest) = (vec![0; placed.apps.len()], vec![0; placed.apps.len()]);
    let is_harsh = random.bool();
    for now in 0..6000 {
        let mut arrivals = Vec::new();
        for (app, due) in due.iter_mut().enumerate().filter(|(_, due)| **due == now) {
            *due += placed.apps[app].period as u64 + if is_harsh { 0 } else { random.u64(0..3) };
            arrivals.push((app, 0, now, now));
        }
        let mut deliver = |threads: &mut Vec<Vec<Thread>>, (app, at, time, born): (usize, usize, u64, u64)| {
            let (stages, thread) = (&placed.apps[app].stages, &mut threads[app][at]);
            let period =
                stages[..at].iter().fold(placed.apps[app].period, |period, before| period / before.passes) as u64;
            let worst = ((stages[at].cost + if at > 0 { placed.hop } else { 0 }) as f64
                / placed.cpus[stages[at].cpu[0]])
                .ceil() as u64;
            let release = thread.next_release.max(time);
            thread.jobs.push_back((release, if is_harsh { worst } else { random.u64(1..=worst) }, born));
            thread.next_release = release + period;
        };
        arrivals.drain(..).for_each(|arrival| deliver(&mut threads, arrival));
        for cpu in 0..placed.cpus.len() {
            let all = placed
                .apps
                .iter()
                .enumerate()
                .flat_map(|(app, each)| each.stages.iter().enumerate().map(move |(at, stage)| (app, at, stage)));
            let ready = all.filter(|&(app, at, stage)| {
                stage.cpu == [cpu] && threads[app][at].jobs.front().is_some_and(|job| job.0 <= now)
            });
            let Some((app, at, stage)) = ready.max_by_key(|(.., stage)| stage.priority) else { continue };
            let thread = &mut threads[app][at];
            thread.jobs[0].1 -= 1;
            let Some((.., born)) = thread.jobs.pop_front_if(|job| job.1 == 0) else { continue };
            thread.finished += 1;
            if at + 1 == placed.apps[app].stages.len() {
                longest[app] = longest[app].max(now + 1 - born);
            } else if thread.finished.is_multiple_of(stage.passes.recip() as u64) {
                arrivals.push((app, at + 1, now + 1, born));
            }
        }
        arrivals.into_iter().for_each(|arrival| deliver(&mut threads, arrival));
    }
    longest
}

#[test]
fn no_simulated_response_exceeds_its_bound() {
    let (mut random, mut bounded, mut reached) = (Rng::with_seed(1), 0, 0);
    for _ in 0..250 {
        let apps = (0..random.u32(1..5) as usize).map(|name| random_app(&mut random, name, 4)).collect();
        let mut bundle = Model {
            cpus: [1.0, 0.8, 1.0][..random.u32(1..=3) as usize].to_vec(),
            hop: random.u64(0..4),
            cluster: None,
            apps,
        };
        bundle.stages_mut().for_each(|stage| {
            (stage.passes, stage.priority) = (stage.passes.min(1.0), random.bool().then(|| random.i64(1..4)))
        });
        let placed = System::of(&bundle).filled_in();
        for (app, seen) in Analysis::of(&bundle).apps.iter().zip(simulate(&placed, &mut random)) {
            assert!(app.response.is_none_or(|bound| seen <= bound), "{seen} above {:?} in\n{placed}", app.response);
            (bounded, reached) =
                (bounded + u32::from(app.response.is_some()), reached + u32::from(app.response == Some(seen)));
        }
    }
    assert!(bounded > 300 && reached > 30, "{bounded} were bounded, and {reached} reached their bounds");
}

const MS: u64 = 1_000_000;

/// A source that costs nothing and `passes` items to `stage`.
fn after_a_source(period: u64, passes: f64, stage: Stage) -> Model {
    let stages = vec![Stage { passes, ..Stage::new("source", 0, 0) }, stage];
    let app = App { name: String::new(), period: period as f64, deadline: None, pin: true, pool: false, stages };
    Model { cpus: vec![1.0; 3], hop: 0, cluster: None, apps: vec![app] }
}

fn response_of(model: &Model) -> Option<u64> {
    Analysis::of(model).apps[0].response
}

#[test]
fn a_wait_is_paid_for_each_item() {
    let stage = Stage { waits: 9 * MS, ..Stage::new("query", MS, 1) };
    assert_eq!(response_of(&after_a_source(5 * MS, 1.0, stage.clone())), None);
    assert_eq!(response_of(&after_a_source(100 * MS, 3.0, stage.clone())), Some(30 * MS));
    assert_eq!(Analysis::of(&after_a_source(20 * MS, 1.0, stage)).apps[0].expandability, 2.0);
}

#[test]
fn items_are_whole() {
    let farm = Stage { workers: 2, ..Stage::new("farm", 10 * MS, 1) };
    assert_eq!(response_of(&after_a_source(100 * MS, 3.0, farm)), Some(20 * MS));
    // Seven in ten pass three in a row, of which the last takes 22 ms.
    let busy = response_of(&after_a_source(10 * MS, 0.7, Stage::new("busy", 14 * MS, 1))).unwrap();
    assert!((22 * MS..=28 * MS).contains(&busy), "{busy}");
    assert_eq!(response_of(&after_a_source(10 * MS, 0.7, Stage::new("light", MS, 1))), Some(MS));
}

#[test]
fn a_gap_spreads_a_burst_out_and_a_new_plan_drops_it() {
    use repara_plan::search::{Goal, finish, plan};
    let spaced = after_a_source(100 * MS, 10.0, Stage { min_gap: Some(10 * MS), ..Stage::new("spaced", MS, 1) });
    assert_eq!(response_of(&spaced), Some(100 * MS));
    let planned = finish(plan(&spaced, Goal::Latency), &spaced, Goal::Latency, true);
    assert_eq!(planned.apps[0].stages.iter().map(|stage| stage.min_gap).collect::<Vec<_>>(), [Some(75 * MS), None]);
}
