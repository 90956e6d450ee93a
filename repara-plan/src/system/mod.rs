//! A model as threads on CPUs, and what they take of them.

mod arrivals;
mod building;
mod placement;
mod responses;

use crate::model::{Model, Side};
use crate::units::Nanos;
use arrivals::{Arrivals, RAREST};

/// What a thread does for one stage.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(crate) stage: usize,
    /// For one item, with its hops, at speed 1.
    pub(crate) cost: Nanos,
    pub(crate) waits: Nanos,
    pub(crate) arrivals: Arrivals,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// It runs the stage's own code, alone or in a farm.
    Worker,
    /// It sends a farm's items to one other host, and receives their results.
    Proxy,
    Collector,
}

pub struct Thread {
    pub app: usize,
    /// The first is the stage that the thread is named for.
    pub(crate) works: Vec<Work>,
    pub(crate) role: Role,
    pub(crate) side: Side,
    given_cpu: Option<usize>,
    pub cpu: usize,
    pub(crate) priority: i64,
}

impl Thread {
    pub(crate) fn stage(&self) -> usize {
        self.works[0].stage
    }
}

struct Graph {
    order: Vec<usize>,
    /// For each stage that isn't fused, its threads. The busiest worker is the first.
    threads: Vec<Vec<usize>>,
}

pub struct System<'a> {
    pub model: &'a Model,
    pub threads: Vec<Thread>,
    /// Each application's, which may be changed to try another rate.
    pub periods: Vec<f64>,
    graphs: Vec<Graph>,
}

impl<'a> System<'a> {
    /// What the model leaves open is filled in: CPUs by worst fit, and priorities by rate and deadline.
    pub fn of(model: &'a Model) -> Self {
        let periods = model.apps.iter().map(|app| app.period).collect();
        let mut system = Self { model, threads: Vec::new(), periods, graphs: Vec::new() };
        model.apps.iter().for_each(|app| system.add(app));
        system.place(model.cpus.len());
        system
    }

    pub(crate) fn threads_on(&self, side: Side) -> impl DoubleEndedIterator<Item = &Thread> {
        self.threads.iter().filter(move |thread| thread.side == side)
    }

    /// Of a CPU of speed 1.
    pub(crate) fn demand(&self, thread: &Thread) -> f64 {
        thread.works.iter().map(|work| self.demand_of(thread, work)).sum()
    }

    pub(crate) fn demand_of(&self, thread: &Thread, work: &Work) -> f64 {
        work.cost as f64 * work.arrivals.items() / self.periods[thread.app]
    }

    pub(crate) fn demand_on(&self, side: Side) -> f64 {
        self.threads_on(side).map(|thread| self.demand(thread)).sum()
    }

    /// The share of its time for which the thread is off the CPU in this stage.
    pub(crate) fn waiting_of(&self, thread: &Thread, work: &Work) -> f64 {
        work.waits as f64 * work.arrivals.items() / self.periods[thread.app]
    }

    pub(crate) fn waiting(&self, thread: &Thread) -> f64 {
        thread.works.iter().map(|work| self.waiting_of(thread, work)).sum()
    }

    /// Of its own CPU.
    pub(crate) fn load(&self, thread: &Thread) -> f64 {
        self.demand(thread) / self.model.speed(thread.cpu)
    }

    pub fn loads(&self) -> Vec<f64> {
        let mut loads = vec![0.0; self.model.cpus_in_all()];
        self.threads.iter().for_each(|thread| loads[thread.cpu] += self.load(thread));
        loads
    }

    /// Rounded down, but not for an error in the last bit.
    pub(crate) fn period(&self, thread: &Thread, work: &Work) -> Nanos {
        (self.periods[thread.app] * work.arrivals.every * (1.0 + 1e-14)).clamp(1.0, RAREST) as Nanos
    }
}
