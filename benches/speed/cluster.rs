//! An ordered farm in a second process, over loopback. A lap includes connecting.

use crate::race::{Lap, Race, median, timed};
use crate::table::{Target, row};
use crate::timely_by_hand::{self, Setting};
use crate::work::{Work, fold};
use cpu_time::ProcessTime;
use criterion::Criterion;
use repara::Options;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{self, Child, Command, Stdio};
use std::{env, io, thread};

const WORKER: &str = "BENCH_WORKER";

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

/// It prints its two addresses, and ends when its standard input does.
pub fn serve_as_worker() {
    if env::var_os(WORKER).is_some() {
        let [ours, theirs] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        println!("{} {}", ours.local_addr().unwrap(), theirs.local_addr().unwrap());
        let reach_loop = || _ = annotated(&Options::new(), Work { steps: 0, varies: false }, 0);
        thread::spawn(move || repara::cluster::serve(ours, [reach_loop]).unwrap());
        thread::spawn(move || timely_by_hand::serve(&theirs));
        let _ = io::stdin().read(&mut [0]);
        process::exit(0);
    }
}

fn start_worker() -> (Child, String, String) {
    let mut command = Command::new(env::current_exe().unwrap());
    let mut worker = command.env(WORKER, "1").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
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
    let (mut worker, ours, theirs) = start_worker();
    let (options, theirs) = (&Options::new().cluster([ours]), &theirs);
    for (grain, nanoseconds) in [("no work", 0.0), ("300 ns", 300.0), ("1 µs", 1e3), ("10 µs", 1e4), ("100 µs", 1e5)]
    {
        let (name, work) = (format!("cluster, {grain}"), Work::of_nanoseconds(nanoseconds));
        // Laps of about 0.3 s, so that starting and ending weigh little.
        let (items, mut race) = ((6e8 / (nanoseconds + 300.0)) as u64, Race::new(&name));
        race.enter("sequential", work.lap(move |items| work.sequential(items)));
        race.enter("repara", lap(work, items, move |items| annotated(options, work, items)));
        // With no work to share, the best that timely could do is to send nothing.
        let settings = [64, 1024, 16_384].map(|batch| Setting { batch, shares_work: nanoseconds > 0.0 });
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
        row(&name, "time an item over timely by hand", results.speed("timely", "repara"), Target::AtMost(1.5));
    }
    drop(worker.stdin.take());
    worker.wait().unwrap();
}
