//! One run of one farm on a host: a thread that steps the dataflow, and the workers' threads.
//!
//! Waking the network's threads for each result would cost more than many an item. So a worker that has more to do only
//! leaves its result in its outbox, and the outboxes are emptied every [`TICK`]. No result waits for a later item.

use super::dataflow::{Dataflow, Side};
use super::link::{Connection, Link};
use super::listener::{self, Call};
use super::wire::{self, Identity, Message, Opening, Outcome, Result, Ticket};
use crate::sys::sync::Lock;
use crate::sys::unwind::{Payload, catch};
use crate::sys::warn;
use crossbeam_channel::{Receiver, Sender, unbounded};
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{Parker, Unparker};
use serde_bytes::ByteBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{mem, thread};

const TICK: Duration = Duration::from_millis(2);

/// A farm that this process can run.
pub struct Offer<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) unpack: Box<dyn Fn(&Opening) -> Result<Box<dyn Team + 'a>> + Sync + 'a>,
}

/// A farm's workers on this host, with their state.
pub(crate) trait Team {
    fn runners(&mut self) -> Vec<Runner<'_>>;

    /// What each worker ended with.
    fn hand_back(&self) -> Result<Vec<ByteBuf>>;
}

/// Runs a job unless it is cut off, and writes the value that its outcome has to an empty buffer.
pub(crate) type Runner<'a> = Box<dyn FnMut(&[u8], bool, &mut Vec<u8>) -> Result<Outcome> + Send + 'a>;

pub(crate) fn text_of(payload: &Payload) -> Option<&str> {
    payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(|text| &**text))
}

/// For a panic outside the statement, such as in a user's `Serialize`.
pub(crate) fn describe_panic(payload: &Payload) -> String {
    format!("a panic while a value was sent or received: {}", text_of(payload).unwrap_or("its payload is not text"))
}

pub(crate) fn guarded<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(job).unwrap_or_else(|payload| Err(describe_panic(&payload)))
}

/// Tells the first process whether its farm can start.
pub(super) fn answer(link: &Link, verdict: Result<()>) -> Result<()> {
    let mut frame = Vec::new();
    wire::put(&verdict, &mut frame)?;
    link.send(&frame);
    if verdict.is_err() {
        // To hang up first could discard the answer.
        let _ = link.receive(&mut frame);
    }
    verdict
}

pub(super) fn run(offer: &Offer, Call { peer, connection, opening }: Call) {
    let (team, stack_size) = (guarded(|| (offer.unpack)(&opening)), opening.stack_size);
    drop(opening);
    let ran = match team {
        Ok(mut team) => answer(&connection, Ok(())).and_then(|()| work(&mut *team, &connection, stack_size)),
        Err(cause) => answer(&connection, Err(cause)),
    };
    if let Err(cause) = ran {
        warn(format_args!("the run of {peer} has ended early: {cause}"));
    }
}

fn work(team: &mut dyn Team, connection: &Connection, stack_size: usize) -> Result<()> {
    let parker = Parker::new();
    let bell = parker.unparker().clone();
    Dataflow::over(
        connection,
        Side::Host,
        move || bell.unpark(),
        |dataflow| {
            let mut relay = Relay { dataflow, link: connection, parker };
            relay.run(team.runners(), stack_size)?;
            let parts = guarded(|| team.hand_back()).inspect_err(|cause| relay.tell(Message::Failed(cause.clone())))?;
            relay.tell(Message::Parts(parts));
            Ok(())
        },
    )
}

/// What the workers share with the thread that steps the dataflow.
struct Floor {
    cutoff: CachePadded<AtomicU64>,
    outboxes: Vec<CachePadded<Lock<Vec<u8>>>>,
    /// Batches that have come and aren't finished.
    unfinished: AtomicUsize,
    failure: Lock<Option<String>>,
    bell: Unparker,
}

impl Floor {
    /// A worker takes from its own queue and from the one that all share. A farm uses only one kind.
    fn work(&self, worker: usize, mut runner: Runner, own: Receiver<ByteBuf>, shared: Receiver<ByteBuf>) {
        listener::become_worker();
        let mut value = Vec::new();
        let next = || {
            crossbeam_channel::select! {
                recv(own) -> batch => batch.or_else(|_| shared.recv()),
                recv(shared) -> batch => batch.or_else(|_| own.recv()),
            }
        };
        while let Ok(batch) = next() {
            if let Err(cause) = guarded(|| self.run_batch(worker, &mut runner, &batch, &mut value)) {
                self.failure.lock().get_or_insert(cause);
                return self.bell.unpark();
            }
            self.unfinished.fetch_sub(1, SeqCst);
            if own.is_empty() && shared.is_empty() {
                self.bell.unpark();
            }
        }
    }

    fn run_batch(&self, worker: usize, runner: &mut Runner, mut batch: &[u8], value: &mut Vec<u8>) -> Result<()> {
        while !batch.is_empty() {
            let (Ticket { slot, number }, job) = (Ticket::take(&mut batch)?, wire::split(&mut batch)?);
            value.clear();
            let outcome = runner(job, number >= self.cutoff.load(SeqCst), value)?;
            if matches!(outcome, Outcome::Stop | Outcome::Panic) {
                self.cutoff.fetch_min(number, SeqCst);
            }
            wire::put_result(slot, outcome, value, &mut self.outboxes[worker].lock());
        }
        Ok(())
    }
}

struct Relay<'a> {
    dataflow: &'a mut Dataflow,
    link: &'a Link,
    parker: Parker,
}

impl Relay<'_> {
    fn run(&mut self, runners: Vec<Runner>, stack_size: usize) -> Result<()> {
        let floor = &Floor {
            cutoff: AtomicU64::new(u64::MAX).into(),
            outboxes: runners.iter().map(|_| CachePadded::default()).collect(),
            unfinished: 0.into(),
            failure: Lock::default(),
            bell: self.parker.unparker().clone(),
        };
        thread::scope(|scope| {
            let ((to_any, shared), mut to_each) = (unbounded(), Vec::new());
            let spawned = runners.into_iter().enumerate().try_for_each(|(worker, runner)| {
                let ((to_it, own), shared) = (unbounded(), shared.clone());
                to_each.push(to_it);
                let builder = thread::Builder::new().name(format!("worker.{worker}")).stack_size(stack_size);
                builder.spawn_scoped(scope, move || floor.work(worker, runner, own, shared)).map(drop)
            });
            let spawned = spawned.map_err(|error| format!("a worker's thread could not be spawned: {error}"));
            spawned.and_then(|()| self.relay(floor, &to_each, &to_any)).inspect_err(|cause| {
                floor.cutoff.store(0, SeqCst);
                // Now, and not when the workers have finished the items that they are at.
                self.tell(Message::Failed(cause.clone()));
            })
        })
    }

    /// Sends the host's last message.
    fn tell(&mut self, message: Message) {
        self.dataflow.send(message);
        self.dataflow.step();
    }

    /// Returns once every job's result has been sent.
    fn relay(&mut self, floor: &Floor, to_each: &[Sender<ByteBuf>], to_any: &Sender<ByteBuf>) -> Result<()> {
        let mut has_all_jobs = false;
        loop {
            let (has_ended, mut is_idle) = (self.link.has_ended(), floor.unfinished.load(SeqCst) == 0);
            let mut results = Vec::new();
            floor.outboxes.iter().for_each(|outbox| results.append(&mut outbox.lock()));
            if !results.is_empty() {
                self.dataflow.send(Message::Results(results.into()));
            }
            for message in self.dataflow.step() {
                match message {
                    Message::Jobs { worker, jobs } => {
                        floor.unfinished.fetch_add(1, SeqCst);
                        is_idle = false;
                        // A worker that has failed is gone, and has said why.
                        let _ = worker.map_or(to_any, |worker| &to_each[worker]).send(jobs);
                    }
                    Message::Cutoff(number) => drop(floor.cutoff.fetch_min(number, SeqCst)),
                    Message::NoMoreJobs => has_all_jobs = true,
                    Message::Results(_) | Message::Parts(_) | Message::Failed(_) => unreachable!("only a host says so"),
                }
            }
            match (mem::take(&mut *floor.failure.lock()), is_idle) {
                (Some(cause), _) => return Err(cause),
                (None, true) if has_all_jobs => return Ok(()),
                _ if has_ended => return Err(self.link.why_ended()),
                (None, true) => self.parker.park(),
                (None, false) => self.parker.park_timeout(TICK),
            }
        }
    }
}
