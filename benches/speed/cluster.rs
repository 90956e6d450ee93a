//! An ordered farm in a second process, over loopback. A lap includes connecting.

use crate::race::{Lap, Race, median, timed};
use crate::table::{Target, row};
use crate::timely_by_hand::{self, Setting};
use crate::work::{Work, fold};
use cpu_time::ProcessTime;
use criterion::Criterion;
use repara::Options;
use serde::{Serialize, de::DeserializeOwned};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

const WORKER: &str = "BENCH_WORKER";
/// A process has one secret, so each is tried in a first process of its own. This names its items' size.
const ECHO: &str = "BENCH_ECHO";
const SIZES: [(&str, usize); 2] = [("8 bytes", 1_500_000), ("64 kB", 1_500)];

#[repara::pipeline]
fn annotated(options: &Options, work: Work, items: u64) -> u64 {
    let mut sum = 0;
    #[stream(with = options)]
    for item in 0..items {
        #[farm(target(cluster))]
        let result = work.on(item);
        fold(&mut sum, result);
    }
    sum
}

#[repara::pipeline]
fn echo<T: Clone + Send + Sync + Serialize + DeserializeOwned>(item: T, items: usize) -> usize {
    let mut count = 0;
    #[stream]
    for item in std::iter::repeat_n(item, items) {
        #[farm(target(cluster))]
        let back = item;
        black_box(back);
        count += 1;
    }
    count
}

#[repara::pipeline]
fn sleepy(options: &Options, items: u64) -> u64 {
    let mut sum = 0;
    #[stream(with = options)]
    for item in 0..items {
        #[farm(target(cluster))]
        thread::sleep(Duration::from_millis(5));
        fold(&mut sum, item);
    }
    sum
}

/// A worker prints its two addresses, and ends when its standard input does. An echo prints its seconds for an item.
pub fn serve_as_worker() {
    if let Ok(size) = env::var(ECHO) {
        let run = |items| if size == SIZES[0].0 { echo(u64::MAX, items) } else { echo("x".repeat(64_000), items) };
        let items = SIZES.iter().find(|(name, _)| *name == size).unwrap().1;
        // The first call hashes the executable.
        run(1);
        println!("{}", timed(|| assert_eq!(run(items), items)).1 / items as f64);
        process::exit(0);
    }
    if env::var_os(WORKER).is_some() {
        let [ours, theirs] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        println!("{} {}", ours.local_addr().unwrap(), theirs.local_addr().unwrap());
        let loops: [fn(); 4] = [
            || _ = sleepy(&Options::new(), 0),
            || _ = annotated(&Options::new(), Work { steps: 0, varies: false }, 0),
            || _ = echo(0u64, 0),
            || _ = echo(String::new(), 0),
        ];
        thread::spawn(move || repara::cluster::serve(ours, loops).unwrap());
        thread::spawn(move || timely_by_hand::serve(&theirs));
        let _ = io::stdin().read(&mut [0]);
        process::exit(0);
    }
}

fn start_worker(secret: &str) -> (Child, String, String) {
    let mut command = Command::new(env::current_exe().unwrap());
    let mut worker = command
        .envs([(WORKER, "1"), ("REPARA_SECRET", secret)])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(worker.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (ours, theirs) = line.split_once(' ').unwrap();
    (worker, ours.to_owned(), theirs.to_owned())
}

fn lap<'a>(work: Work, items: u64, mut run: impl FnMut(u64) -> u64 + 'a) -> Lap<'a> {
    let expected = work.sequential(items);
    Box::new(move || {
        let (sum, seconds) = timed(|| run(items));
        assert_eq!(sum, expected);
        seconds / items as f64
    })
}

pub fn two_processes(criterion: &mut Criterion) {
    let (mut worker, ours, theirs) = start_worker("");
    let (options, theirs) = (&Options::new().cluster([ours]), &theirs);
    for (grain, nanoseconds) in [("no work", 0.0), ("300 ns", 300.0), ("1 µs", 1e3), ("10 µs", 1e4), ("100 µs", 1e5)]
    {
        let (name, work) = (format!("cluster, {grain}"), Work::of_nanoseconds(nanoseconds));
        // Laps of about 0.3 s, so that starting and ending weigh little.
        let (items, mut race) = ((6e8 / (nanoseconds + 300.0)) as u64, Race::new(&name));
        race.enter("sequential", work.lap(move |items| work.sequential(items)));
        race.enter("repara", lap(work, items, move |items| annotated(options, work, items)));
        // With no work to share, the best that timely could do is to send nothing.
        let settings = [(64, false), (64, true), (1024, false), (1024, true), (16_384, false), (16_384, true)]
            .map(|(batch, parks)| Setting { batch, shares_work: nanoseconds > 0.0, parks });
        let by_hand = |setting| lap(work, items, move |items| timely_by_hand::run(theirs, setting, work, items));
        race.enter_best("timely", settings.map(by_hand));
        let results = race.run(criterion);
        if nanoseconds > 0.0 {
            let target = if nanoseconds == 1e5 { Target::AtLeast(1.7) } else { Target::None };
            row(&name, "over sequential", results.speed("repara", "sequential"), target);
        } else {
            row(&name, "ns an item", results.nanoseconds("repara"), Target::None);
            let cpu = (0..5).map(|_| {
                let start = ProcessTime::now();
                annotated(options, work, items);
                start.elapsed().as_nanos() as f64 / items as f64
            });
            row(&name, "the first process's CPU, ns an item", median(cpu.collect()), Target::None);
        }
        let most = if nanoseconds < 1e4 { 1.3 } else { 1.05 };
        row(&name, "time an item over timely by hand", results.speed("timely", "repara"), Target::AtMost(most));
    }
    let (one_at_a_time, nothing) = (options.clone().capacity(1), Work::of_nanoseconds(0.0));
    let trips = (0..5).map(|_| timed(|| annotated(&one_at_a_time, nothing, 2_000)).1 / 2e-3);
    row("cluster, no work", "µs an item, with `capacity(1)`", median(trips.collect()), Target::None);
    worker.wait().unwrap();
}

pub fn encryption(criterion: &mut Criterion) {
    let workers =
        [("clear", ""), ("sealed", "sixteen bytes or more")].map(|(how, secret)| (how, secret, start_worker(secret)));
    for (size, _) in SIZES {
        let name = format!("cluster, {size} each way");
        let mut race = Race::new(&name);
        for (how, secret, (_, address, _)) in &workers {
            race.enter(how, move || {
                let settings = [(ECHO, size), ("REPARA_SECRET", secret), ("REPARA_CLUSTER", address)];
                let said = Command::new(env::current_exe().unwrap()).envs(settings).output().unwrap().stdout;
                String::from_utf8(said).unwrap().trim().parse().unwrap()
            });
        }
        let results = race.run(criterion);
        row(&name, "ns an item, with a secret", results.nanoseconds("sealed"), Target::None);
        row(&name, "time over that with none", results.speed("clear", "sealed"), Target::None);
    }
    workers.into_iter().for_each(|(.., (mut worker, ..))| drop(worker.wait()));
}

pub fn many_hosts(criterion: &mut Criterion) {
    let (workers, mut race) = (Vec::from_iter((0..8).map(|_| start_worker(""))), Race::new("cluster, sleeps"));
    let sizes = [("sequential", 0), ("1 host", 1), ("3 hosts", 3), ("8 hosts", 8)];
    for (name, hosts) in sizes {
        let options = Options::new().cluster(workers[..hosts].iter().map(|(_, address, _)| address));
        let (options, items) = (options.sequential(hosts == 0), 20 + 200 * hosts as u64);
        race.enter(name, move || timed(|| sleepy(&options, items)).1 / items as f64);
    }
    let results = race.run(criterion);
    for (name, _) in &sizes[1..] {
        row(
            "cluster, sleeps of 5 ms",
            &format!("{name}, over sequential"),
            results.speed(name, "sequential"),
            Target::None,
        );
    }
    workers.into_iter().for_each(|(mut worker, ..)| drop(worker.wait()));
}
