//! One run of one farm on a host: what its workers and its courier do in the dataflow's operator.
//!
//! A worker sends a batch's results when it has run them all. Meanwhile the courier empties its outbox every [`TICK`], so
//! that no result waits for a later item.

#![allow(unsafe_code, reason = "timely's operators must be `'static`, and a farm's statement need not be")]

use super::dataflow::{COURIER, Dataflow, Farm, Reply, Request};
use super::hosts::IS_WORKER;
use super::link::{Connection, Link};
use super::network::{self, Side};
use super::turn::Turn;
use super::wire::{self, Identity, Opening, Outcome, Result, guarded};
use crate::sys::sync::Lock;
use crate::sys::warn;
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{Parker, Unparker};
use serde_bytes::ByteBuf;
use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use timely::worker::Worker;

const TICK: Duration = Duration::from_millis(2);

/// A farm that this process can run.
pub struct Offer<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) unpack: Box<dyn Fn(&Opening) -> Result<Vec<Box<dyn Runner + 'a>>> + Sync + 'a>,
}

/// A farm's statement, with one worker's locals.
pub(crate) trait Runner: Send {
    /// Runs a job unless it is cut off, and writes the value that its outcome has to an empty buffer.
    fn run(&mut self, job: &[u8], is_cut: bool, value: &mut Vec<u8>) -> Outcome;

    fn hand_back(&self) -> Result<ByteBuf>;
}

/// A first process that has passed the handshake and named its farm.
pub(super) struct Call {
    pub peer: SocketAddr,
    pub connection: Connection,
    pub opening: Opening,
}

/// Tells the first process whether its farm can start.
pub(super) fn answer<T>(link: &Link, verdict: Result<T>) -> Result<T> {
    let mut frame = Vec::new();
    wire::put(&verdict.as_ref().map(drop), &mut frame)?;
    link.send(&frame);
    // To hang up first could discard the answer.
    verdict.inspect_err(|_| drop(link.receive(&mut frame)))
}

pub(super) fn run(offer: &Offer, Call { peer, connection, opening }: Call) {
    let (runners, stack_size) = (guarded(|| (offer.unpack)(&opening)), opening.stack_size);
    drop(opening);
    let (link, parker) = (&*connection, Parker::new());
    let ran = answer(link, runners).and_then(|runners| {
        let floor = &Arc::new(Floor {
            cutoff: AtomicU64::new(u64::MAX).into(),
            outboxes: runners.iter().map(|_| CachePadded::default()).collect(),
            batches: Default::default(),
            workers_left: runners.len().into(),
            courier: (thread::current(), parker.unparker().clone()),
        });
        let workers = (1..).zip(runners).map(|(own, runner)| {
            let thread = thread::Builder::new().name(format!("worker.{own}")).stack_size(stack_size);
            (thread, move |worker: &mut Worker| floor.clone().work(worker, own, runner, link))
        });
        network::run(link, Side::Host, workers, |worker| floor.carry(worker, &parker, link))
    });
    if let Err(cause) = ran {
        warn(format_args!("the run of {peer} has ended early: {cause}"));
    }
}

#[derive(Default)]
struct Outbox {
    serial: u64,
    count: usize,
    results: Vec<u8>,
}

/// What the workers share with the courier.
struct Floor {
    cutoff: CachePadded<AtomicU64>,
    outboxes: Vec<CachePadded<Lock<Outbox>>>,
    /// How many have been begun, and how many ended.
    batches: [AtomicU64; 2],
    workers_left: AtomicUsize,
    /// It parks while the workers are idle. Between ticks it has a parker, which timely's many messages don't wake.
    courier: (Thread, Unparker),
}

impl Floor {
    fn work(self: Arc<Self>, worker: &mut Worker, own: usize, runner: Box<dyn Runner + '_>, link: &Link) -> Result<()> {
        IS_WORKER.set(true);
        // SAFETY: only this thread's worker calls or drops the operator, and the thread ends before the offer does.
        let mut runner = unsafe { mem::transmute::<Box<dyn Runner + '_>, Box<dyn Runner>>(runner) };
        Dataflow::build(worker, |capability| {
            let mut last = Some(capability.delayed(&Turn { worker: own, batch: u64::MAX }));
            move |Farm { requests, is_closed, reply }| {
                if let Some((turn, Request::Jobs(jobs))) = requests.pop_front() {
                    reply(&turn, own, Reply::Cost(self.run_batch(own, &mut *runner, &jobs)));
                    self.results_of(own).into_iter().for_each(|results| reply(&turn, own, results));
                }
                if let Some(turn) = last.take_if(|_| is_closed && requests.is_empty()) {
                    self.workers_left.fetch_sub(1, SeqCst);
                    self.courier.1.unpark();
                    reply(&turn, own, Reply::Part(guarded(|| runner.hand_back())));
                }
            }
        });
        while !link.has_ended() && worker.step_or_park(None) {}
        Ok(())
    }

    /// Returns the nanoseconds for each job.
    fn run_batch(&self, own: usize, runner: &mut dyn Runner, mut jobs: &[u8]) -> f64 {
        self.batches[0].fetch_add(1, SeqCst);
        self.courier.0.unpark();
        let (start, mut count, mut value) = (Instant::now(), 0, Vec::new());
        while let Some((number, job)) = wire::take_job(&mut jobs) {
            value.clear();
            let outcome = runner.run(job, number >= self.cutoff.load(SeqCst), &mut value);
            if matches!(outcome, Outcome::Stop | Outcome::Panic) {
                self.cutoff.fetch_min(number, SeqCst);
            }
            let mut outbox = self.outboxes[own - 1].lock();
            wire::put_result(outcome, &value, &mut outbox.results);
            (outbox.count, count) = (outbox.count + 1, count + 1);
        }
        self.batches[1].fetch_add(1, SeqCst);
        start.elapsed().as_nanos() as f64 / f64::from(count)
    }

    fn results_of(&self, worker: usize) -> Option<Reply> {
        let mut outbox = Some(self.outboxes[worker - 1].lock()).filter(|outbox| outbox.count > 0)?;
        let next = Outbox { serial: outbox.serial + 1, count: 0, results: Vec::new() };
        let Outbox { serial, count, results } = mem::replace(&mut *outbox, next);
        Some(Reply::Results { serial, count, results: results.into() })
    }

    /// What the courier does, until the first process hangs up.
    fn carry(self: &Arc<Self>, worker: &mut Worker, parker: &Parker, link: &Link) -> Result<()> {
        let (dataflow, _) = Dataflow::build(worker, |capability| {
            let (floor, mut turn) = (self.clone(), Some(capability.delayed(&Turn { worker: COURIER, batch: 1 })));
            move |Farm { requests, is_closed, reply }| {
                while let Some((_, Request::Cutoff(number))) = requests.pop_front() {
                    floor.cutoff.fetch_min(number, SeqCst);
                }
                let Some(held) = &turn else { return };
                for own in 1..=floor.outboxes.len() {
                    floor.results_of(own).into_iter().for_each(|results| reply(held, own, results));
                }
                turn.take_if(|_| is_closed);
            }
        });
        let mut ended = 0;
        while !link.has_ended() {
            let is_idle = self.batches[0].load(SeqCst) == ended;
            ended = self.batches[1].load(SeqCst);
            if !is_idle && self.workers_left.load(SeqCst) == self.outboxes.len() {
                parker.park_timeout(TICK);
                dataflow.farm.activate();
            }
            worker.step_or_park(None);
        }
        self.cutoff.store(0, SeqCst);
        if self.workers_left.load(SeqCst) == 0 { Ok(()) } else { Err(link.why_ended()) }
    }
}
