//! Loops that await, on tokio, beside `buffered` and a `JoinSet`.

use crate::race::{Lap, Race, timed};
use crate::table::{Target, row};
use crate::work::{CORES, Work, fold};
use criterion::Criterion;
use futures::StreamExt;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

/// How many items may wait at once, for every contender.
const AT_ONCE: usize = 64;

#[derive(Clone, Copy)]
struct Job {
    items: u64,
    wait: Option<Duration>,
    work: Work,
}

impl Job {
    async fn wait(self) {
        if let Some(wait) = self.wait {
            tokio::time::sleep(wait).await;
        }
    }

    async fn whole(self, item: u64) -> u64 {
        self.wait().await;
        self.work.on(item)
    }
}

#[repara::pipeline]
async fn annotated(job: Job) -> u64 {
    let mut sum = 0;
    #[stream]
    for item in 0..job.items {
        #[farm(AT_ONCE)]
        job.wait().await;
        #[farm]
        let result = job.work.on(item);
        fold(&mut sum, result);
    }
    sum
}

async fn buffered(job: Job) -> u64 {
    let (mut results, mut sum) = (futures::stream::iter(0..job.items).map(|item| job.whole(item)).buffered(AT_ONCE), 0);
    while let Some(result) = results.next().await {
        fold(&mut sum, result);
    }
    sum
}

/// Its tasks end in any order, so their results are put back in order.
async fn join_set(job: Job, at_once: usize) -> u64 {
    let (mut tasks, mut items, mut early) = (JoinSet::new(), 0..job.items, BTreeMap::new());
    let (mut next, mut sum) = (0, 0);
    loop {
        for item in items.by_ref().take(at_once - tasks.len()) {
            tasks.spawn(async move { (item, job.whole(item).await) });
        }
        let Some(ended) = tasks.join_next().await else { return sum };
        early.extend([ended.unwrap()]);
        while let Some(result) = early.remove(&next) {
            fold(&mut sum, result);
            next += 1;
        }
    }
}

fn lap<'a, F>(runtime: &'a Runtime, job: Job, run: impl Fn(Job) -> F + 'a) -> Lap<'a>
where
    F: Future<Output = u64> + Send + 'static,
{
    let expected = job.work.sequential(job.items);
    Box::new(move || {
        let (sum, seconds) = timed(|| runtime.block_on(runtime.spawn(run(job))).unwrap());
        assert_eq!(sum, expected);
        seconds / job.items as f64
    })
}

pub fn against_futures_and_tokio(criterion: &mut Criterion) {
    let runtime = Builder::new_multi_thread().worker_threads(CORES).enable_time().build().unwrap();
    let (wait, of) = (Some(Duration::from_millis(1)), Work::of_nanoseconds);
    let jobs = [
        ("async, waits of 1 ms", Job { items: 2000, wait, work: of(0.0) }, [Target::AtLeast(0.97), Target::None]),
        (
            "async, 5 µs of work",
            Job { items: 20_000, wait: None, work: of(5e3) },
            [Target::None, Target::AtLeast(0.97)],
        ),
        ("async, 50 µs of work", Job { items: 2000, wait: None, work: of(5e4) }, [Target::None, Target::AtLeast(0.97)]),
        ("async, 1 ms and then 50 µs", Job { items: 2000, wait, work: of(5e4) }, [Target::None; 2]),
    ];
    for (name, job, targets) in jobs {
        let mut race = Race::new(name);
        race.enter("buffered", lap(&runtime, job, buffered));
        race.enter("repara", lap(&runtime, job, annotated));
        let sizes = if job.wait.is_some() { &[AT_ONCE][..] } else { &[AT_ONCE, 1024] };
        race.enter_best("JoinSet", sizes.iter().map(|&size| lap(&runtime, job, move |job| join_set(job, size))));
        let results = race.run(criterion);
        for (peer, target) in ["buffered", "JoinSet"].into_iter().zip(targets) {
            row(name, &format!("over {peer}"), results.speed("repara", peer), target);
        }
    }
}
