use crate::support::{panic_message, watched};
use repara::Options;
use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::sync::Mutex;

const STAGES: [&str; 6] = ["source", "key", "square", "count", "picked", "push"];

/// The result, and the threads that ran its stages.
#[repara::pipeline]
fn job(options: Options) -> (Vec<u64>, BTreeSet<String>) {
    let (mut counts, mut out, threads) = (HashMap::new(), Vec::new(), Mutex::new(BTreeSet::new()));
    let note = || threads.lock().unwrap().insert(std::thread::current().name().unwrap_or("caller").to_owned());
    #[stream(with = options)]
    for n in 0..300u64 {
        #[kernel]
        let key = (n % 7, note()).0;
        #[farm(round_robin)]
        let square = (n * n, note()).0;
        #[farm(4, hash(key), state(counts))]
        let count = (*counts.entry(key).and_modify(|count| *count += square).or_insert(1), note()).0;
        #[farm(2, route(|_| n as usize % 2))]
        let picked = if n % 5 == 0 { continue } else { count };
        out.push(picked);
        note();
    }
    (out, threads.into_inner().unwrap())
}

fn planned(app: &str, stages: impl IntoIterator<Item = (&'static str, String)>) -> Options {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    writeln!(file, "version = 1\ncpus = 4096\n[[app]]\nname = '{app}'\nrate = '1Hz'").unwrap();
    for (name, keys) in stages {
        writeln!(file, "[[app.stage]]\nname = '{name}'\ncost = '1us'\n{keys}").unwrap();
    }
    Options::new().plan(file)
}

fn with_keys(keys: [&str; 6]) -> Options {
    planned("job", STAGES.into_iter().zip(keys.map(String::from)))
}

#[test]
fn a_plan_decides_the_threads() {
    let threads = |keys| Vec::from_iter(watched(move || job(with_keys(keys))).1).join(" ");
    let fused = "fused = true";
    assert_eq!(threads(["", fused, fused, fused, fused, fused]), "caller");
    assert_eq!(threads(["", fused, "workers = 3", "", fused, ""]), "caller count push square.0 square.1 square.2");
    assert_eq!(threads(["", "", "", fused, "workers = 2", ""]), "key push square");
}

#[test]
fn every_plan_gives_the_sequential_result() {
    let expected = job(Options::new().sequential(true)).0;
    // In base 3, each stage after the source is fused, alone, or has workers.
    for layout in 0..3usize.pow(5) {
        let choices = [1, 2, 3, 4, 5].map(|stage| layout / 3usize.pow(stage - 1) % 3);
        if choices[0] == 2 || choices[4] == 2 || choices.windows(2).any(|pair| pair == [2, 0]) {
            continue;
        }
        let placed = if layout % 4 == 0 { "priority = 2" } else { "" };
        let keys = choices.map(|choice| {
            [
                "fused = true".to_owned(),
                format!("cpu = 0\n{placed}"),
                format!("workers = 2\ncpu = [0, 0]\ncollector_cpu = 0\n{placed}"),
            ][choice]
                .clone()
        });
        let options = planned("job", STAGES.into_iter().zip([placed.to_owned()].into_iter().chain(keys)));
        assert_eq!(watched(|| job(options.wait(repara::Wait::Block))).0, expected, "{choices:?}");
    }
}

#[test]
fn a_plan_that_does_not_fit_is_refused() {
    let plain = || STAGES.map(|name| (name, String::new()));
    for (options, expected) in [
        (planned("other", plain()), "the plan has no loop `job`, only `other`"),
        (
            planned("job", plain().into_iter().take(2)),
            "its plan is for the stages `source`, `key`, but it has `source`, `key`, `square`,",
        ),
        (with_keys(["", "workers = 2", "", "", "", ""]), "stage `key` is given workers, but it is no farm"),
        (with_keys(["", "", "", "", "workers = 3", ""]), "the workers of `picked` cannot be changed"),
        (with_keys(["", "cpu = 4095", "", "", "", ""]), "the plan uses CPU 4095, but only"),
        (with_keys(["", "priority = 100", "", "", "", ""]), "the priority of `key` must be from 1 to 99, not 100"),
        (with_keys(["", "", "after = 'source'", "", "", ""]), "a loop's stages are a chain"),
        (with_keys(["", "fuse = true", "", "", "", ""]), "line 13: there is no key `fuse`: did you mean `fused`?"),
        (Options::new().plan("no such file"), "its plan cannot be read: no such file"),
    ] {
        let message = panic_message(|| job(options));
        assert!(message.starts_with("pipeline `job` cannot start: ") && message.contains(expected), "{message}");
    }
}

#[cfg(target_os = "linux")]
fn priority() -> String {
    let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(37).unwrap().to_owned()
}

/// Passes with or without the right to set priorities, but not if only some threads get theirs.
#[test]
#[cfg(target_os = "linux")]
fn priorities_are_set_and_restored_and_no_thread_then_spins() {
    #[repara::pipeline]
    fn run(options: Options) -> String {
        let mut seen = String::new();
        #[stream(with = options)]
        for _ in 0..200 {
            let source = priority();
            #[kernel(name = "sink")]
            seen = format!("{source} {}", priority());
        }
        format!("{seen} {}", priority())
    }
    // On one core, an urgent sink that spun would keep its source out for good.
    let core = core_affinity::get_core_ids().unwrap()[0].id;
    let options = Options::new()
        .wait(repara::Wait::Spin)
        .pin("source", [core])
        .pin("sink", [core])
        .priority("source", 3)
        .priority("sink", 7);
    let is_allowed =
        std::process::Command::new("chrt").args(["-f", "7", "true"]).output().map(|chrt| chrt.status.success());
    let seen = watched(|| run(options));
    assert!(
        is_allowed.map_or(["3 7 0", "0 0 0"].contains(&&*seen), |is_allowed| seen
            == if is_allowed { "3 7 0" } else { "0 0 0" }),
        "{seen}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_thread_that_a_priority_stage_starts_is_an_ordinary_one_after_its_own_loop() {
    #[repara::pipeline]
    fn urgently<R: Send>(job: impl Fn() -> R) -> Option<R> {
        let mut result = None;
        #[stream(with = Options::new().priority("source", 3))]
        for _ in 0..1 {
            let made = job();
            #[kernel]
            result = Some(made);
        }
        result
    }
    let own_loop = || (urgently(|| ()), priority()).1;
    assert_eq!(watched(move || urgently(|| std::thread::spawn(own_loop).join().unwrap())).unwrap(), "0");
}

#[test]
fn a_plan_for_the_pool_starts_no_thread_of_the_loops_own() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    writeln!(file, "version = 1\ncpus = 2\n[[app]]\nname = 'job'\nrate = '1Hz'\npool = true").unwrap();
    for (name, workers) in STAGES.into_iter().zip([1, 1, 3, 2, 2, 1]) {
        writeln!(file, "[[app.stage]]\nname = '{name}'\ncost = '1us'\nworkers = {workers}").unwrap();
    }
    let (out, threads) = watched(move || job(Options::new().plan(file)));
    assert_eq!(out, job(Options::new().sequential(true)).0);
    assert!(threads.iter().all(|thread| !STAGES.iter().any(|stage| thread.starts_with(stage))), "{threads:?}");
}
