//! A host's thread in the first process. It has each item write its job, feeds the jobs to the host's dataflow as its
//! frontier makes room, and has each item read its result.

#![allow(unsafe_code, reason = "it polls the items")]

use crate::cluster::dataflow::{COURIER, Dataflow, Reply, Request};
use crate::cluster::hosts::{Host, blame};
use crate::cluster::link::Link;
use crate::cluster::network::{self, Side};
use crate::cluster::turn::Turn;
use crate::cluster::wire::{self, Jobs, Result};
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
/// How often a thread with no part in the dataflow throws away what timely has told it.
const NAP: Duration = Duration::from_millis(50);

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
        // Timely wants as many workers in this process as on the host.
        let link = &*self.host.connection;
        let idle = |worker: &mut Worker| stand_by(worker, link);
        let others = (0..remotes.len()).map(|_| (thread::Builder::new().name("peer".to_owned()), idle));
        let Err(cause) = network::run(link, Side::First, others, |worker| self.relay(worker, &mut remotes)) else {
            return;
        };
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

    fn relay(&self, worker: &mut Worker, remotes: &mut [Remote]) -> Result<()> {
        let (mut dataflow, first) = Dataflow::build(worker, |_| |_| {});
        let mut turns = Vec::from_iter((0..=remotes.len()).map(|worker| first.delayed(&Turn { worker, batch: 1 })));
        let (link, mut cutoff, collected) = (&self.host.connection, u64::MAX, dataflow.collected.clone());
        drop(first);
        while !collected.borrow().frontier.is_empty() {
            if link.has_ended() {
                return Err(link.why_ended());
            } else if self.port.is_closed() {
                turns.clear();
                worker.step_or_park(None);
            } else {
                if self.port.cutoff() != cutoff {
                    cutoff = self.port.cutoff();
                    dataflow.send(&mut turns[COURIER], Request::Cutoff(cutoff));
                }
                let with_room = loop {
                    let has_room = |remote: &Remote| remote.jobs() + remote.batch_length() <= remote.allowance;
                    let mut open = Vec::from_iter((0..remotes.len()).filter(|&nth| has_room(&remotes[nth])));
                    open.sort_by_cached_key(|&nth| remotes[nth].jobs());
                    let lanes = Vec::from_iter(open.iter().map(|&nth| remotes[nth].lane));
                    let Some(nth) = self.port.first_with_items(&lanes).map(|at| open[at]) else { break lanes };
                    let (remote, turn, mut jobs) = (&mut remotes[nth], &mut turns[nth + 1], Jobs::default());
                    let (lane, most) = (remote.lane, remote.batch_length());
                    // SAFETY: an item that is yet to be sent expects this.
                    unsafe { self.port.send(&mut remote.away, lane, most, &mut Parcel::Job(&mut jobs)) };
                    if jobs.count > 0 {
                        remote.batches.push_back((turn.time().batch, jobs.count));
                        dataflow.send(turn, Request::Jobs(jobs.into_bytes()));
                    }
                };
                self.port.wait(with_room, cutoff, || _ = worker.step_or_park(None));
            }
            let mut collected = collected.borrow_mut();
            collected
                .replies
                .drain(..)
                .try_for_each(|(own, reply)| self.hear(own - 1, &mut remotes[own - 1], reply))?;
            for turn in collected.frontier.iter().filter(|turn| turn.worker != COURIER) {
                remotes[turn.worker - 1].batches.retain(|&(batch, _)| batch >= turn.batch);
            }
        }
        Ok(())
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

/// Gives up its capabilities, and leaves the dataflow to the others.
fn stand_by(worker: &mut Worker, link: &Link) -> Result<()> {
    Dataflow::build(worker, |_| |_| {});
    worker.step();
    worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
    while !link.ends_within(NAP) {
        worker.step();
    }
    Ok(())
}
