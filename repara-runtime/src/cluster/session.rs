//! One run of one farm on a host: what its workers and its courier do in the dataflow's operator.
//!
//! A worker sends a batch's results when it has run them all. Meanwhile the courier empties its outbox every [`TICK`], so
//! that no result waits for a later item.

#![allow(unsafe_code, reason = "timely's operators must be `'static`, and a farm's statement need not be")]

use super::dataflow::{Dataflow, Farm, Reply, Request};
use super::hosts::IS_WORKER;
use super::link::{Connection, Link};
use super::network::{self, Channel, Side, unspawned};
use super::wire::{self, Identity, Opening, Outcome, Result, guarded};
use crate::sys::sync::Lock;
use crate::sys::warn;
use crossbeam_utils::CachePadded;
use serde_bytes::ByteBuf;
use std::mem;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};
use timely::scheduling::SyncActivator;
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
    link.send(0, &frame);
    // To hang up first could discard the answer.
    verdict.inspect_err(|_| drop(link.receive(&mut frame)))
}

pub(super) fn run(offer: &Offer, Call { peer, connection, opening }: Call) {
    let (runners, stack_size) = (guarded(|| (offer.unpack)(&opening)), opening.stack_size);
    drop(opening);
    let link = &*connection;
    let ran = answer(link, runners).and_then(|runners| {
        let floor = &Arc::new(Floor {
            cutoff: AtomicU64::new(u64::MAX).into(),
            outboxes: runners.iter().map(|_| CachePadded::default()).collect(),
            batches: Default::default(),
            workers_left: runners.len().into(),
            courier: OnceLock::new(),
            is_courier_due: true.into(),
        });
        network::with_channels(link, 1 + runners.len(), |scope, mut channels| {
            for ((own, runner), channel) in (1..).zip(runners).zip(channels.split_off(1)) {
                let work = move || {
                    let _ = on(channel, link, |worker| floor.clone().work(worker, own, runner));
                };
                let thread = thread::Builder::new().name(format!("worker.{own}")).stack_size(stack_size);
                thread.spawn_scoped(scope, work).map_err(unspawned)?;
            }
            on(channels.remove(0), link, |worker| floor.carry(worker))?;
            floor.cutoff.store(0, SeqCst);
            if floor.workers_left.load(SeqCst) == 0 { Ok(()) } else { Err(link.why_ended()) }
        })
    });
    if let Err(cause) = ran {
        warn(format_args!("the run of {peer} has ended early: {cause}"));
    }
}

/// Steps the dataflow that `build` makes, until the first process hangs up.
fn on(channel: Channel, link: &Link, build: impl FnOnce(&mut Worker)) -> Result<()> {
    let sever = |cause: &String| link.sever(cause.clone());
    let (mut worker, guard) = channel.start(Side::Host).inspect_err(sever)?;
    let stepped = guarded(|| {
        build(&mut worker);
        worker.step_or_park_while(None, || !link.has_ended());
        Ok(())
    });
    let stepped = stepped.inspect_err(sever);
    drop((worker, guard));
    stepped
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
    courier: OnceLock<SyncActivator>,
    /// Its operator has been told to run. While the workers are idle it isn't.
    is_courier_due: AtomicBool,
}

impl Floor {
    fn work(self: Arc<Self>, worker: &mut Worker, own: usize, runner: Box<dyn Runner + '_>) {
        IS_WORKER.set(true);
        // SAFETY: only this thread's worker calls or drops the operator, and the thread ends before the offer does.
        let mut runner = unsafe { mem::transmute::<Box<dyn Runner + '_>, Box<dyn Runner>>(runner) };
        Dataflow::build(worker, |capability| {
            let mut last = Some(capability.delayed(&u64::MAX));
            move |Farm { requests, is_closed, reply, .. }| {
                if let Some((batch, Request::Jobs(jobs))) = requests.pop_front() {
                    reply(&batch, own, Reply::Cost(self.run_batch(own, &mut *runner, &jobs)));
                    self.results_of(own).into_iter().for_each(|results| reply(&batch, own, results));
                }
                if let Some(last) = last.take_if(|_| is_closed && requests.is_empty()) {
                    self.workers_left.fetch_sub(1, SeqCst);
                    reply(&last, own, Reply::Part(guarded(|| runner.hand_back())));
                }
            }
        });
    }

    /// Returns the nanoseconds for each job.
    fn run_batch(&self, own: usize, runner: &mut dyn Runner, mut jobs: &[u8]) -> f64 {
        self.batches[0].fetch_add(1, SeqCst);
        if !self.is_courier_due.swap(true, SeqCst) {
            let _ = self.courier.get().map(SyncActivator::activate);
        }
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

    /// Builds the courier's dataflow.
    fn carry(self: &Arc<Self>, worker: &mut Worker) {
        let dataflow = Dataflow::build(worker, |capability| {
            let (floor, mut held, mut ended) = (self.clone(), Some(capability), 0);
            move |Farm { requests, is_closed, reply, again }| {
                while let Some((_, Request::Cutoff(number))) = requests.pop_front() {
                    floor.cutoff.fetch_min(number, SeqCst);
                }
                // The input is closed only once every result has arrived.
                held.take_if(|_| is_closed);
                let Some(held) = &held else { return };
                for own in 1..=floor.outboxes.len() {
                    floor.results_of(own).into_iter().for_each(|results| reply(held, own, results));
                }
                floor.is_courier_due.store(false, SeqCst);
                let have_worked =
                    mem::replace(&mut ended, floor.batches[1].load(SeqCst)) != floor.batches[0].load(SeqCst);
                if have_worked && !floor.is_courier_due.swap(true, SeqCst) {
                    again.activate_after(TICK);
                }
            }
        });
        self.courier.get_or_init(|| dataflow.farm);
    }
}
