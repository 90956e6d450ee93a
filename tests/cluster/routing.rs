//! Every order and routing gives the sequential result.

use crate::hosts;
use repara::Options;
use repara::window::{TimeWindows, Windows};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

same_on_a_cluster! { on_demand_in_order_with_continue (0) (1) (20_000):
    fn run(options: &Options, count: u64) -> Vec<(u64, String)> {
        let mut results = Vec::new();
        #[stream(with = options)]
        for n in 0..count {
            #[farm(target(cluster))]
            let text = if n % 7 == 3 { continue } else { format!("{:x}", n * n) };
            results.push((n, text));
        }
        results
    }
}

same_on_a_cluster! { round_robin_unordered (3000):
    fn run(options: &Options, count: u64) -> Vec<u64> {
        let mut results = Vec::new();
        #[stream(with = options)]
        for n in 0..count {
            #[farm(5, unordered, round_robin, target(cluster))]
            let Some(half) = (n % 2 == 0).then_some(n / 2) else { continue };
            results.push(half);
        }
        results.sort_unstable();
        results
    }
}

same_on_a_cluster! { ordered_within_each_key (3000):
    fn run(options: &Options, count: u64) -> BTreeMap<u64, Vec<u64>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        #[stream(with = options)]
        for n in 0..count {
            let key = n % 11;
            #[farm(3, ordered(key), target(cluster))]
            let cube = n.pow(3);
            by_key.entry(key).or_default().push(cube);
        }
        by_key
    }
}

same_on_a_cluster! { state_goes_out_and_comes_back (0) (3000):
    fn run(options: &Options, count: u64) -> (Vec<u64>, BTreeMap<String, u64>, BTreeSet<String>) {
        let mut sums: HashMap<String, u64> = (0..40).map(|n| (format!("key{n}"), n)).collect();
        let (mut seen, mut history) = (BTreeSet::new(), Vec::new());
        #[stream(with = options)]
        for n in 0..count {
            let key = format!("key{}", n * n % 61);
            #[farm(4, hash(key), state(sums, seen), target(cluster))]
            let sum = {
                seen.insert(key.clone());
                *sums.entry(key).and_modify(|sum| *sum += n).or_default()
            };
            history.push(sum);
        }
        (history, sums.into_iter().collect(), seen)
    }
}

same_on_a_cluster! { windows_go_on_from_loop_to_loop (1000):
    fn run(options: &Options, count: u64) -> Vec<(usize, u64, u64)> {
        let (mut windows, mut results) = (Windows::count(10, 3), Vec::new());
        let mut timed = TimeWindows::sliding(Duration::from_secs(40), Duration::from_secs(10));
        for half in [0..count / 2, count / 2..count] {
            #[stream(with = options)]
            for n in half {
                #[farm(3, hash(n % 5), state(windows, timed), target(cluster))]
                let result = {
                    let closed = timed.push(n % 5, Duration::from_secs(n), n).unwrap();
                    let late: u64 = closed.map(|window| window.iter().sum::<u64>()).sum();
                    windows.push(n % 5, n).map_or((0, 0, late), |window| (window.index(), window.iter().sum(), late))
                };
                results.push(result);
            }
        }
        results
    }
}

same_on_a_cluster! { on_the_fly (20, 1, 4) (20, 6, 3) (5, 9, 2) (7, 2, 1):
    fn run(options: &Options, size: usize, slide: usize, workers: usize) -> Vec<(u64, String, usize, Vec<u64>)> {
        let (mut windows, mut results) = (Windows::count(size, slide), Vec::new());
        #[stream(with = options)]
        for n in 0..600u64 {
            let key = if n % 5 == 0 { "cold" } else { "hot" }.to_owned();
            #[farm(workers, on_the_fly(key), state(windows), target(cluster))]
            let Some((key, index, values)) = windows.push(key, n * 3).map(|w| (w.key().clone(), w.index(), w.to_vec())) else {
                continue;
            };
            results.push((n, key, index, values));
        }
        results
    }
}

same_on_a_cluster! { multicast (500):
    fn run(options: &Options, count: usize) -> Vec<(usize, usize)> {
        struct NotClone(usize);
        let mut results = Vec::new();
        #[stream(with = options)]
        for n in 0..count {
            let passing = NotClone(n);
            #[farm(3, route(|workers| [n % workers, (n + 1) % workers]), target(cluster))]
            let double = 2 * n;
            results.push((passing.0, double));
        }
        results
    }
}

same_on_a_cluster! { two_farms_around_an_inner_loop_with_a_reduction (60):
    fn run(options: &Options, count: u64) -> (Vec<(u64, u64)>, u64, u64) {
        let (mut results, mut total, mut most) = (Vec::new(), 5u64, 0u64);
        #[stream(with = options)]
        for n in 0..count {
            #[farm(target(cluster))]
            let parts: Vec<u64> = (0..n).collect();
            #[stream(flatten)]
            for part in parts {
                #[farm(3, target(cluster))]
                #[reduce(total: +, most: max)]
                let square = {
                    total += part;
                    most = most.max(part);
                    part * part
                };
                #[farm(2, target(cluster))]
                let next = square + 1;
                #[kernel(caller)]
                results.push((n, next));
            }
        }
        (results, total, most)
    }
}

#[test]
fn the_workers_are_shared_out_among_the_hosts_as_the_loop_or_its_plan_says() {
    #[repara::pipeline]
    fn places(options: Options) -> BTreeMap<u32, BTreeSet<String>> {
        let mut places = BTreeMap::<_, BTreeSet<_>>::new();
        #[stream(with = options)]
        for _ in 0..60 {
            #[farm(6, round_robin, target(cluster))]
            let (process, thread) = (std::process::id(), format!("{:?}", std::thread::current().id()));
            places.entry(process).or_default().insert(thread);
        }
        places
    }
    let hosts = hosts::start(2, places);
    let counts =
        |options| BTreeMap::from_iter(places(options).into_iter().map(|(process, threads)| (process, threads.len())));
    assert_eq!(counts(hosts::of(&hosts)), hosts.iter().map(|host| (host.process.id(), 3)).collect());
    let plan = tempfile::NamedTempFile::new().unwrap();
    let stages =
        [("source", "cpu = 0"), ("process", "cluster = true\nworkers = 4\ncpu = [1, 2, 3, 4]"), ("insert", "cpu = 0")];
    let stages =
        stages.map(|(name, keys)| format!("[[app.stage]]\nname = {name:?}\ncost = \"1us\"\n{keys}\n")).concat();
    let head = "version = 1\ncpus = 1\n[cluster]\ncpus = 4\n[[app]]\nname = \"places\"\nrate = \"1Hz\"\n";
    std::fs::write(&plan, format!("{head}{stages}")).unwrap();
    assert_eq!(counts(hosts::of(&hosts).plan(&plan)), hosts.iter().map(|host| (host.process.id(), 2)).collect());
    assert!(counts(Options::new()).keys().eq(&[std::process::id()]));
    assert_eq!(counts(hosts::of(&hosts).sequential(true)), [(std::process::id(), 1)].into());
}
