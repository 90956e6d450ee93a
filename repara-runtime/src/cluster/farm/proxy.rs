//! A host's thread in the first process. It has each item write its job, feeds the jobs to the workers' dataflows as their
//! frontiers make room, and has each item read its result.

#![allow(unsafe_code, reason = "it polls the items")]

use crate::cluster::dataflow::{COURIER, Dataflow, Reply, Request};
use crate::cluster::hosts::{Host, blame};
use crate::cluster::link::HUNG_UP;
use crate::cluster::network::{self, Side};
use crate::cluster::wire::{self, Jobs, Result, guarded};
use crate::scheduler::{self, Away, Port};
use serde_bytes::ByteBuf;
use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;
use timely::worker::Worker;

/// A worker is given about so much work ahead, and that of a few round trips.
const AHEAD: Duration = Duration::from_millis(10);
/// It comes in this many batches, unless they would be longer than the longest.
const BATCHES: usize = 2;
/// A job that stalls holds up the rest of its batch.
const LONGEST_BATCH: usize = 1024;
const MOST_JOBS: usize = 16_384;

/// What an item finds in its step while a proxy polls it.
pub(super) enum Parcel<'a> {
    /// It is to add its job.
    Job(&'a mut Jobs),
    /// It is to take the first.
    Results(&'a [u8]),
}

impl scheduler::Parcel for Parcel<'_> {
    fn skip(&mut self) {
        if let Self::Results(results) = self {
            wire::take_result(results);
        }
    }
}

/// One of the host's workers.
#[derive(Default)]
struct Remote {
    lane: usize,
    away: Away,
    /// The number and the length of each batch that the frontier hasn't passed.
    batches: VecDeque<(u64, usize)>,
    /// How many jobs it may have. What is dealt can't be taken back, so that is as few as keep it busy.
    allowance: usize,
    /// The serial number of the results to read next, and those that have come before their turn.
    serial: u64,
    early: BTreeMap<u64, (usize, ByteBuf)>,
}

impl Remote {
    fn jobs(&self) -> usize {
        self.batches.iter().map(|&(_, length)| length).sum()
    }

    fn batch_length(&self) -> usize {
        self.allowance.div_ceil(BATCHES).min(LONGEST_BATCH)
    }
}

pub(super) struct Proxy<'a> {
    pub hosts: &'a [Host],
    pub host: &'a Host,
    pub port: Port<'a>,
    pub failure: &'a OnceLock<String>,
    /// It is given what each of the host's workers ended with.
    pub take_back: &'a dyn Fn(usize, &[u8]) -> Result<()>,
}

impl Proxy<'_> {
    /// There is a lane for each worker, which may all be one.
    pub fn run(&self, lanes: impl Iterator<Item = usize>) {
        let mut remotes = Vec::from_iter(lanes.map(|lane| Remote { lane, allowance: 2, ..Remote::default() }));
        let link = &self.host.connection;
        let relayed = network::with_channels(link, 1 + remotes.len(), |_, channels| {
            let (mut workers, mut guards) = (Vec::new(), Vec::new());
            let started = channels.into_iter().try_for_each(|channel| {
                let (worker, guard) = channel.start(Side::First)?;
                workers.push(worker);
                guards.push(guard);
                Ok(())
            });
            let relayed = started.and_then(|()| guarded(|| self.relay(&mut workers, &mut remotes)));
            link.sever(HUNG_UP.to_owned());
            drop((workers, guards));
            relayed
        });
        let Err(cause) = relayed else { return };
        // Nothing then waits for another host's slow kernel.
        self.failure.get_or_init(|| blame(&self.host.address, &cause));
        self.port.abandon();
        self.hosts.iter().for_each(|host| host.connection.sever("the run was abandoned".to_owned()));
        let lanes = Vec::from_iter(remotes.iter().map(|remote| remote.lane));
        loop {
            for remote in &mut remotes {
                // SAFETY: every item has been cut off, so none looks at a parcel.
                unsafe {
                    self.port.send(&mut remote.away, remote.lane, usize::MAX, &mut Parcel::Results(&[]));
                    self.port.receive(&mut remote.away, usize::MAX, &mut Parcel::Results(&[]));
                }
            }
            if self.port.is_closed() {
                return;
            }
            self.port.wait(lanes.clone(), 0, thread::park);
        }
    }

    fn relay(&self, workers: &mut [Worker], remotes: &mut [Remote]) -> Result<()> {
        let mut dataflows = Vec::from_iter(workers.iter_mut().map(|worker| Dataflow::build(worker, |_| |_| {})));
        let (link, mut cutoff) = (&self.host.connection, u64::MAX);
        while dataflows.iter().any(|dataflow| dataflow.collected.borrow().frontier.is_some()) {
            // Whatever comes after these steps unparks the thread.
            let mut step_or_park = || {
                if workers.iter_mut().map(step).filter(|&has_worked| has_worked).count() == 0 && !link.has_ended() {
                    thread::park();
                }
            };
            if link.has_ended() {
                return Err(link.why_ended());
            } else if self.port.is_closed() {
                dataflows.iter_mut().for_each(|dataflow| dataflow.next_batch = None);
                step_or_park();
            } else {
                if self.port.cutoff() != cutoff {
                    cutoff = self.port.cutoff();
                    dataflows[COURIER].send(Request::Cutoff(cutoff));
                }
                self.port.wait(self.deal(remotes, &mut dataflows[1..]), cutoff, step_or_park);
            }
            for (own, dataflow) in dataflows.iter().enumerate() {
                let mut collected = dataflow.collected.borrow_mut();
                collected
                    .replies
                    .drain(..)
                    .try_for_each(|(of, reply)| self.hear(of - 1, &mut remotes[of - 1], reply))?;
                if own != COURIER {
                    remotes[own - 1]
                        .batches
                        .retain(|&(batch, _)| collected.frontier.is_some_and(|first| batch >= first));
                }
            }
        }
        Ok(())
    }

    /// Sends batches, each to the worker that has the fewest jobs. Returns the lanes of those that still have room.
    fn deal(&self, remotes: &mut [Remote], dataflows: &mut [Dataflow]) -> Vec<usize> {
        let has_room = |remote: &Remote| remote.jobs() + remote.batch_length() <= remote.allowance;
        loop {
            let mut open = Vec::from_iter((0..remotes.len()).filter(|&nth| has_room(&remotes[nth])));
            open.sort_by_cached_key(|&nth| remotes[nth].jobs());
            let lanes = Vec::from_iter(open.iter().map(|&nth| remotes[nth].lane));
            let Some(nth) = self.port.first_with_items(&lanes).map(|at| open[at]) else { return lanes };
            let (remote, mut jobs) = (&mut remotes[nth], Jobs::default());
            let (lane, most) = (remote.lane, remote.batch_length());
            // SAFETY: an item that is yet to be sent expects this.
            unsafe { self.port.send(&mut remote.away, lane, most, &mut Parcel::Job(&mut jobs)) };
            if let count @ 1.. = jobs.count {
                remote.batches.push_back((dataflows[nth].send(Request::Jobs(jobs.into_bytes())), count));
            }
        }
    }

    fn hear(&self, nth: usize, remote: &mut Remote, reply: Reply) -> Result<()> {
        match reply {
            Reply::Part(part) => (self.take_back)(nth, &part?)?,
            Reply::Cost(cost) => {
                let in_time = (AHEAD + 4 * self.host.round_trip).as_nanos() as f64 / cost;
                remote.allowance = (in_time.ceil() as usize).clamp(2, MOST_JOBS.min(2 * remote.allowance));
            }
            Reply::Results { serial, count, results } => drop(remote.early.insert(serial, (count, results))),
        }
        while let Some((count, results)) = remote.early.remove(&remote.serial) {
            remote.serial += 1;
            // SAFETY: an item that has been sent expects this.
            unsafe { self.port.receive(&mut remote.away, count, &mut Parcel::Results(&results)) };
        }
        Ok(())
    }
}

/// Returns whether there was anything to do.
fn step(worker: &mut Worker) -> bool {
    worker.step();
    worker.activations().borrow().empty_for().is_some()
}
