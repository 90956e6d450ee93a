//! The dataflow that the first process has with each of a host's workers. Its timestamps count that worker's batches.
//!
//! ```text
//! input ── exchange to the worker ──▶ farm ── exchange to the proxy ──▶ collector
//! ```
//!
//! Timely tells each of a dataflow's workers of every batch's progress. So in one dataflow for a whole host, that would cost
//! the square of their number, and would pile up for a worker that is at a slow item.

use super::network::Side;
use super::wire::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::core::unordered_input::{UnorderedHandle, UnorderedInput};
use timely::dataflow::operators::{ActivateCapability, Capability, Operator};
use timely::scheduling::{Activator, SyncActivator};
use timely::worker::Worker;

/// A host's *courier* has the first dataflow, and the workers that run the farm's statement have the others.
pub(crate) const COURIER: usize = 0;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Each is its item's number, and a value.
    Jobs(ByteBuf),
    /// For the courier: the loop was left at this item.
    Cutoff(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// In the order of a worker's jobs. The courier's may cross the worker's own, so they are numbered.
    Results { serial: u64, count: usize, results: ByteBuf },
    /// The nanoseconds for each job of a batch.
    Cost(f64),
    /// What the worker ended with.
    Part(Result<ByteBuf>),
}

/// What one of timely's workers has in the farm's operator.
pub(crate) struct Farm<'a> {
    pub requests: &'a mut VecDeque<(Capability<u64>, Request)>,
    /// No more will come.
    pub is_closed: bool,
    /// Takes the worker that the reply is about.
    pub reply: &'a mut dyn FnMut(&Capability<u64>, usize, Reply),
    pub again: &'a Activator,
}

pub(crate) struct Collected {
    pub replies: Vec<(usize, Reply)>,
    /// The first batch that isn't finished. There is none once the worker has said all.
    pub frontier: Option<u64>,
}

pub(crate) struct Dataflow {
    input: UnorderedHandle<u64, CapacityContainerBuilder<Vec<Request>>>,
    /// The input stays open as long as it has this.
    pub next_batch: Option<ActivateCapability<u64>>,
    pub farm: SyncActivator,
    pub collected: Rc<RefCell<Collected>>,
}

impl Dataflow {
    /// The operator is made from its own capability, and is scheduled again while it has requests left.
    pub fn build<O: FnMut(Farm) + 'static>(worker: &mut Worker, operator: impl FnOnce(Capability<u64>) -> O) -> Self {
        let collected = Rc::new(RefCell::new(Collected { replies: Vec::new(), frontier: Some(0) }));
        let mut address = Vec::new();
        let (input, capability) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, requests) = scope.new_unordered_input();
            let to_host = Exchange::new(|_: &Request| Side::Host as u64);
            let replies = requests.unary_frontier(to_host, "Farm", |capability, info| {
                address = info.address.to_vec();
                let again = scope.activator_for(info.address);
                let (mut operator, mut requests) = (operator(capability), VecDeque::new());
                move |(input, frontier), output| {
                    input.for_each(|held, new| {
                        let batch = || held.retain_least(0).expect("it was sent with a time");
                        requests.extend(new.drain(..).map(|request| (batch(), request)));
                    });
                    let reply = &mut |batch: &Capability<_>, worker, reply| output.session(batch).give((worker, reply));
                    operator(Farm { requests: &mut requests, is_closed: frontier.is_empty(), reply, again: &again });
                    if !requests.is_empty() {
                        again.activate();
                    }
                }
            });
            let (collected, to_proxy) = (collected.clone(), Exchange::new(|_: &(usize, Reply)| Side::First as u64));
            replies.sink(to_proxy, "Collector", move |(input, frontier)| {
                let mut collected = collected.borrow_mut();
                input.for_each(|_, replies| collected.replies.append(replies));
                collected.frontier = frontier.frontier().first().copied();
            });
            input
        });
        Self { input, next_batch: Some(capability), farm: worker.sync_activator_for(address), collected }
    }

    /// Sends it as the next batch, and returns that one's number.
    pub fn send(&mut self, request: Request) -> u64 {
        let capability = self.next_batch.as_mut().expect("the input is open");
        let batch = *capability.time();
        self.input.activate().session(capability).give(request);
        capability.downgrade(&(batch + 1));
        batch
    }
}
