//! A host's thread in the first process. It has each item write its job, sends the jobs, and has each item read its result.
//! Timely's queues have no bound, so this is also where the items at the host are counted.

#![allow(unsafe_code, reason = "it polls the items")]

use crate::cluster::dataflow::{Dataflow, Side};
use crate::cluster::hosts::{Host, blame};
use crate::cluster::session::guarded;
use crate::cluster::wire::{self, Message, Outcome, Result, Ticket};
use crate::scheduler::{Away, Port};
use crate::sys::sync;
use slab::Slab;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Of jobs that any worker may take. One that stalls holds up the rest of its batch.
const LONGEST_BATCH: usize = 256;
/// A host is given about so much work ahead, and that of a few round trips.
const AHEAD: Duration = Duration::from_millis(10);
/// For each worker.
const MOST_JOBS: usize = 16_384;

/// What an item finds in its step while a proxy polls it.
pub(super) enum Parcel<'a> {
    /// It is to append its job.
    Job(&'a mut Vec<u8>),
    Result(Outcome, &'a [u8]),
}

/// How many jobs a host may have. It doubles while the host gets through them quickly, and halves while it doesn't.
struct Allowance {
    jobs: usize,
    range: (usize, usize),
    time: Duration,
    finished: usize,
    since: Instant,
}

impl Allowance {
    fn note_finished(&mut self, jobs: usize) {
        self.finished += jobs;
        if self.finished >= self.jobs {
            let turnover = mem::replace(&mut self.since, Instant::now())
                .elapsed()
                .mul_f64(self.jobs as f64 / self.finished as f64);
            let jobs = if turnover < self.time {
                2 * self.jobs
            } else if turnover > 4 * self.time {
                self.jobs / 2
            } else {
                self.jobs
            };
            (self.jobs, self.finished) = (jobs.clamp(self.range.0, self.range.1), 0);
        }
    }
}

pub(super) struct Proxy<'a> {
    hosts: &'a [Host],
    host: &'a Host,
    port: Port<'a>,
    /// The lane of the host's first worker, unless any worker may take any job.
    first_lane: Option<usize>,
    failure: &'a OnceLock<String>,
    allowance: Allowance,
    /// The items that the host has.
    waiting: Slab<Away>,
}

impl<'a> Proxy<'a> {
    pub fn new(
        hosts: &'a [Host],
        nth: usize,
        port: Port<'a>,
        first_lane: Option<usize>,
        failure: &'a OnceLock<String>,
    ) -> Self {
        let host = &hosts[nth];
        // What is dealt on demand can't be taken back, so each worker holds as little as keeps it busy.
        let least = host.workers * if first_lane.is_none() { 2 } else { 64 };
        let (range, time) = ((least, host.workers * MOST_JOBS), AHEAD + 4 * host.round_trip);
        let allowance = Allowance { jobs: least, range, time, finished: 0, since: Instant::now() };
        Self { hosts, host, port, first_lane, failure, allowance, waiting: Slab::new() }
    }

    /// `take_back` is given what each of the host's workers ended with.
    pub fn run(mut self, take_back: &dyn Fn(usize, &[u8]) -> Result<()>) {
        let (host, has_news, notifier) = (self.host, Arc::new(AtomicBool::new(false)), self.port.notifier());
        let flag = has_news.clone();
        let on_news = move || {
            flag.store(true, SeqCst);
            notifier.notify();
        };
        let relayed = Dataflow::over(&host.connection, Side::First, on_news, |dataflow| {
            let ended = guarded(|| {
                self.relay(dataflow, &has_news)?
                    .iter()
                    .enumerate()
                    .try_for_each(|(worker, bytes)| take_back(worker, bytes))
            });
            // Before the dataflow is closed, which would wait for the host.
            ended.inspect_err(|cause| self.abandon(cause))
        });
        if let Err(cause) = relayed {
            self.abandon(&cause);
            self.drain();
        }
    }

    /// Ends the run. Nothing then waits for another host's slow kernel.
    fn abandon(&self, cause: &str) {
        self.failure.get_or_init(|| blame(&self.host.address, cause));
        self.port.abandon();
        self.hosts.iter().for_each(|host| host.connection.sever("the run was abandoned".to_owned()));
    }

    /// Drops its items, and those that still come, until the loop has ended.
    fn drain(mut self) {
        let mut items = Some(self.waiting.drain().collect::<Vec<_>>());
        while let Some(mut lost) = items {
            // SAFETY: every item has been cut off, so none looks at a parcel.
            lost.iter_mut().for_each(|item| unsafe { self.port.poll(item, std::ptr::null_mut()) });
            self.port.give_back(lost, 0);
            self.port.wait(true, 0, || false);
            items = self.port.take(MOST_JOBS);
        }
    }

    /// Returns what the host's workers ended with.
    fn relay(&mut self, dataflow: &mut Dataflow, has_news: &AtomicBool) -> Result<Vec<serde_bytes::ByteBuf>> {
        let (link, mut told, mut has_sent_all) = (&self.host.connection, u64::MAX, false);
        loop {
            has_news.store(false, SeqCst);
            let has_ended = link.has_ended();
            if self.port.cutoff() != told {
                told = self.port.cutoff();
                dataflow.send(Message::Cutoff(told));
            }
            match self.port.take(self.room()) {
                Some(items) => self.send_jobs(items, dataflow),
                None if !mem::replace(&mut has_sent_all, true) => dataflow.send(Message::NoMoreJobs),
                None => {}
            }
            for message in dataflow.step() {
                match message {
                    Message::Results(results) => self.deliver(&results)?,
                    Message::Parts(parts) => return Ok(parts),
                    Message::Failed(cause) => return Err(cause),
                    Message::Jobs { .. } | Message::Cutoff(_) | Message::NoMoreJobs => unreachable!("no host says so"),
                }
            }
            if has_ended {
                return Err(link.why_ended());
            }
            match has_sent_all {
                true => self.port.notifier().sleep_unless(|| has_news.load(SeqCst)),
                false => self.port.wait(self.room() > 0, told, || has_news.load(SeqCst)),
            }
        }
    }

    /// It is none until it is a quarter of the allowance, which makes for large batches.
    fn room(&self) -> usize {
        Some(self.allowance.jobs.saturating_sub(self.waiting.len()))
            .filter(|room| 4 * room >= self.allowance.jobs)
            .unwrap_or(0)
    }

    fn send_jobs(&mut self, items: Vec<Away>, dataflow: &mut Dataflow) {
        let (start, workers, mut unsent) = (sync::now(), self.host.workers, Vec::new());
        let (mut jobs, batch) = (vec![Vec::new(); workers], (items.len() / workers).clamp(1, LONGEST_BATCH));
        for (nth, mut item) in (1..).zip(items) {
            let worker = self.first_lane.map(|first| item.lane() - first);
            let out = &mut jobs[worker.unwrap_or(0)];
            let length = out.len();
            Ticket { slot: self.waiting.vacant_key() as u32, number: item.number() }.put(out);
            // SAFETY: an item that is yet to be sent expects this.
            unsafe { self.port.poll(&mut item, std::ptr::from_mut(&mut Parcel::Job(out)).cast()) };
            if item.is_waiting() {
                self.waiting.insert(item);
            } else {
                out.truncate(length);
                unsent.push(item);
            }
            if worker.is_none() && nth % batch == 0 {
                dataflow.send(Message::Jobs { worker, jobs: mem::take(out).into() });
            }
        }
        for (worker, jobs) in jobs.into_iter().enumerate().filter(|(_, jobs)| !jobs.is_empty()) {
            dataflow.send(Message::Jobs { worker: self.first_lane.map(|_| worker), jobs: jobs.into() });
        }
        self.port.give_back(unsent, sync::now() - start);
    }

    fn deliver(&mut self, results: &[u8]) -> Result<()> {
        let (start, mut items) = (sync::now(), Vec::new());
        let mut read_all = |mut results: &[u8]| {
            while !results.is_empty() {
                let (slot, outcome, value) = wire::take_result(&mut results)?;
                let mut item =
                    self.waiting.try_remove(slot as usize).ok_or("it answered a job that it was not sent")?;
                // SAFETY: an item that has been sent expects this.
                unsafe { self.port.poll(&mut item, std::ptr::from_mut(&mut Parcel::Result(outcome, value)).cast()) };
                items.push(item);
            }
            Ok(())
        };
        let read = read_all(results);
        self.allowance.note_finished(items.len());
        self.port.give_back(items, sync::now() - start);
        read
    }
}
