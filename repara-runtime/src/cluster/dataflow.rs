//! The dataflow that the first process has with each host.
//!
//! ```text
//! input ── exchange by worker ──▶ farm ── exchange to the proxy ──▶ collector
//! ```
//!
//! All of timely's workers build it. The first process's proxy feeds the input and has the collector. A host's first
//! thread is its *courier*, which counts as worker 0, and the others run the farm's statement.

use super::turn::Turn;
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
use timely::scheduling::Activator;
use timely::worker::Worker;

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
    pub requests: &'a mut VecDeque<(Capability<Turn>, Request)>,
    /// No more will come.
    pub is_closed: bool,
    /// Takes the worker that the reply is about.
    pub reply: &'a mut dyn FnMut(&Capability<Turn>, usize, Reply),
}

#[derive(Default)]
pub(crate) struct Collected {
    pub replies: Vec<(usize, Reply)>,
    /// For each worker, the first of its batches that isn't finished.
    pub frontier: Vec<Turn>,
}

pub(crate) struct Dataflow {
    input: UnorderedHandle<Turn, CapacityContainerBuilder<Vec<(usize, Request)>>>,
    pub farm: Activator,
    pub collected: Rc<RefCell<Collected>>,
}

impl Dataflow {
    /// The input stays open as long as the capability that this returns, or one made from it. The operator is made from
    /// its own capability, and is scheduled again while it has requests left.
    pub fn build<O: FnMut(Farm) + 'static>(
        worker: &mut Worker,
        operator: impl FnOnce(Capability<Turn>) -> O,
    ) -> (Self, ActivateCapability<Turn>) {
        let (courier, mut farm) = (worker.peers() / 2, None);
        let collected = Rc::new(RefCell::new(Collected { frontier: vec![Turn::default()], ..Collected::default() }));
        let (input, capability) = worker.dataflow::<Turn, _, _>(|scope| {
            let (input, requests) = scope.new_unordered_input();
            let by_worker = Exchange::new(move |(worker, _): &(usize, Request)| (courier + worker) as u64);
            let replies = requests.unary_frontier(by_worker, "Farm", |capability, info| {
                let again = farm.insert(scope.activator_for(info.address)).clone();
                let (mut operator, mut requests) = (operator(capability), VecDeque::new());
                move |(input, frontier), output| {
                    input.for_each(|held, new| {
                        let turn = || held.delayed(held.stamp().iter().next().expect("it was sent in a turn"), 0);
                        requests.extend(new.drain(..).map(|(_, request)| (turn(), request)));
                    });
                    let reply = &mut |turn: &Capability<_>, worker, reply| output.session(turn).give((worker, reply));
                    operator(Farm { requests: &mut requests, is_closed: frontier.is_empty(), reply });
                    if !requests.is_empty() {
                        again.activate();
                    }
                }
            });
            let collected = collected.clone();
            replies.sink(Exchange::new(|_: &(usize, Reply)| 0), "Collector", move |(input, frontier)| {
                let mut collected = collected.borrow_mut();
                input.for_each(|_, replies| collected.replies.append(replies));
                collected.frontier = frontier.frontier().to_vec();
            });
            input
        });
        (Self { input, farm: farm.expect("the operator was built"), collected }, capability)
    }

    /// As the next batch of the capability's worker.
    pub fn send(&mut self, capability: &mut ActivateCapability<Turn>, request: Request) {
        let Turn { worker, batch } = *capability.time();
        self.input.activate().session(capability).give((worker, request));
        capability.downgrade(&Turn { worker, batch: batch + 1 });
    }
}
