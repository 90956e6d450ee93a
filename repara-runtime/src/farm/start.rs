//! Makes a farm's queues and spawns its threads. Whatever a failed spawn leaves here is dropped, which ends the threads
//! that did start.

use super::Parcel;
use super::belt::Belt;
use super::collector::{self, Lane};
use super::emitter::{Lanes, Outlet};
use super::reorder::{self, Order, Reorder, Tickets};
use super::rest::Rest;
use super::router::Router;
use super::worker::{Work, Worker};
use crate::crew::Crew;
use crate::error::Fault;
use crate::layout::Seat;
use crate::queue::Sender;
use crate::stage::Consumer;

pub(super) struct Launch<'a, 'scope, 'env, W, P, L, X> {
    crew: &'a Crew<'scope, 'env, X>,
    collector: &'a Seat,
    workers: Vec<(&'a Seat, Worker<'scope, W, P, L, X>)>,
    order: Order<()>,
    rest: Rest,
}

impl<'a, 'scope, 'env, W: Sync, P: Send, L: Send, X: Send> Launch<'a, 'scope, 'env, W, P, L, X> {
    pub fn new(
        crew: &'a Crew<'scope, 'env, X>,
        collector: &'a Seat,
        workers: Vec<(&'a Seat, Worker<'scope, W, P, L, X>)>,
        order: Order<()>,
    ) -> Self {
        Self { crew, collector, workers, order, rest: Rest::new(crew.queues) }
    }

    /// A queue from each worker to the collector.
    fn outputs<O>(&self) -> (Vec<Sender<Parcel<Option<O>>>>, Vec<Lane<O>>) {
        let lanes = self.workers.iter().map(|_| self.crew.queues.lane(self.rest.bell()));
        lanes.map(|(output, results)| (output, Lane { results, finished: Default::default() })).unzip()
    }

    fn span<O>(&self) -> usize {
        self.crew.queues.span::<Parcel<Option<O>>>(self.workers.len())
    }

    fn tickets<O>(&self) -> (Option<Tickets>, Option<Reorder<O>>) {
        let by_key = || reorder::by_key(self.span::<O>(), self.crew.queues.patience, self.rest.saturation());
        matches!(self.order, Order::ByKey(())).then(by_key).unzip()
    }

    /// With `may_hoard`, nobody has asked for so many items at once.
    pub fn on_belt<I, R, O>(
        self,
        may_hoard: bool,
        next: impl Consumer<O> + Send + 'scope,
    ) -> Result<(Outlet<R::Job, O>, Option<Tickets>), Fault>
    where
        R: Router<I, Part = P, Job: Send + 'scope>,
        W: Work<I, R, L, X, Out = O>,
        O: Send + 'scope,
    {
        let (crew, (tickets, reorder)) = (self.crew, self.tickets());
        let Belt { start, shares, end } = Belt::new(crew.queues, self.workers.len(), tickets.is_some(), &self.rest);
        let mut outputs = Vec::new();
        if let Order::Total = self.order {
            crew.spawn(self.collector, move || end.collect(self.rest, next))?;
        } else {
            let lanes;
            (outputs, lanes) = self.outputs();
            crew.spawn(self.collector, move || collector::as_they_come(lanes, reorder, self.rest, next))?;
        }
        for ((seat, worker), jobs) in self.workers.into_iter().zip(shares) {
            let output = outputs.pop();
            crew.spawn(seat, move || worker.on_belt::<I, R>(jobs, output, may_hoard))?;
        }
        Ok((Outlet::Belt(start), tickets))
    }

    pub fn on_lanes<I, R, O>(
        self,
        next: impl Consumer<O> + Send + 'scope,
    ) -> Result<(Outlet<R::Job, O>, Option<Tickets>), Fault>
    where
        R: Router<I, Part = P, Job: Send + 'scope>,
        W: Work<I, R, L, X, Out = O>,
        O: Send + 'scope,
    {
        let (crew, (tickets, reorder), (outputs, lanes)) = (self.crew, self.tickets(), self.outputs());
        let (is_total, saturation) = (matches!(self.order, Order::Total), self.rest.saturation());
        let finished: Vec<_> = lanes.iter().map(|lane| is_total.then(|| lane.finished.clone())).collect();
        let mut outlet = Lanes { jobs: Vec::new(), dealt: None, keys: None };
        if is_total {
            let (mut dealt, order) = crew.queues.lane_of(self.span::<O>(), self.span::<O>(), self.rest.bell());
            dealt.farm = Some(saturation.clone());
            outlet.dealt = Some(dealt);
            crew.spawn(self.collector, move || collector::as_dealt(order, lanes, self.rest, next))?;
        } else {
            crew.spawn(self.collector, move || collector::as_they_come(lanes, reorder, self.rest, next))?;
        }
        let queues = crew.queues.directed(self.workers.len());
        for (((seat, worker), output), finished) in self.workers.into_iter().zip(outputs).zip(finished) {
            let (mut sender, jobs) = queues.channel();
            sender.farm = Some(saturation.clone());
            outlet.jobs.push(sender);
            crew.spawn(seat, move || worker.on_lane::<I, R>(jobs, output, finished))?;
        }
        Ok((Outlet::Lanes(outlet), tickets))
    }
}
