//! A model as threads on CPUs, and what they take of them.

mod arrivals;
mod building;
mod placement;
mod responses;

use crate::model::{Model, Side};
use crate::units::Nanos;
use arrivals::{Arrivals, RAREST};
use std::cell::Cell;
use std::ops::Range;

/// The steps that it takes to make a thread, or to go through one once.
const STEPS_FOR_A_THREAD: usize = 40;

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

    pub(crate) fn is_worker(&self) -> bool {
        self.role == Role::Worker
    }
}

struct Graph {
    order: Vec<usize>,
    /// For each stage that isn't fused, its threads. The busiest worker is the first.
    threads: Vec<Vec<usize>>,
    /// For each stage, the busiest thread that runs it.
    busiest: Vec<usize>,
    all_threads: Range<usize>,
}

pub struct System<'a> {
    pub model: &'a Model,
    pub threads: Vec<Thread>,
    /// Each application's, which may be changed to try another rate.
    pub periods: Vec<f64>,
    graphs: Vec<Graph>,
    /// What has been spent on it, in steps of a few nanoseconds. It keeps a search to its time without a clock.
    effort: Cell<usize>,
}

impl<'a> System<'a> {
    /// What the model leaves open is filled in: CPUs by worst fit, and priorities by rate and deadline.
    pub fn of(model: &'a Model) -> Self {
        let periods = model.apps.iter().map(|app| app.period).collect();
        let mut system = Self { model, threads: Vec::new(), periods, graphs: Vec::new(), effort: Cell::new(0) };
        model.apps.iter().for_each(|app| system.add(app));
        system.place(model.cpus.len());
        system
    }

    pub(crate) fn spend(&self, steps: usize) {
        self.effort.set(self.effort.get() + steps);
    }

    /// What has been spent since this was last asked.
    pub fn take_effort(&self) -> usize {
        self.effort.take()
    }

    pub fn threads_of(&self, app: usize) -> &[Thread] {
        &self.threads[self.graphs[app].all_threads.clone()]
    }

    pub(crate) fn busiest_thread(&self, app: usize, stage: usize) -> &Thread {
        &self.threads[self.graphs[app].busiest[stage]]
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

    pub(crate) fn demand_without_hops(&self, thread: &Thread) -> f64 {
        let stages = &self.model.apps[thread.app].stages;
        thread.works.iter().map(|work| self.demand_of(thread, &Work { cost: stages[work.stage].cost, ..*work })).sum()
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

    /// How full each CPU is, and each thread that waits, since such a thread can be full while its CPU isn't.
    pub(crate) fn shares(&self) -> impl Iterator<Item = f64> {
        let waiting =
            self.threads.iter().map(|thread| (thread, self.waiting(thread))).filter(|&(_, waiting)| waiting > 0.0);
        self.loads().into_iter().chain(waiting.map(|(thread, waiting)| waiting + self.load(thread)))
    }

    /// Rounded down, but not for an error in the last bit.
    pub(crate) fn period(&self, thread: &Thread, work: &Work) -> Nanos {
        (self.periods[thread.app] * work.arrivals.every * (1.0 + 1e-14)).clamp(1.0, RAREST) as Nanos
    }
}
