//! A model as threads on CPUs.
//!
//! A thread pays a hop for each item that it receives. A farm's results are received by the stage after it or, where that
//! is no single thread, by a collector of its own.

use crate::model::{App, Model};
use crate::response::{Demand, response};
use crate::units::Nanos;
use std::cmp::Reverse;

/// Periods are held below this, where sums of them still fit.
const RAREST: f64 = 1e18;

/// Items come `burst` at a time, once in `every` of the application's periods. Thinning is taken to be even.
#[derive(Clone, Copy)]
pub struct Arrivals {
    pub every: f64,
    pub burst: f64,
}

impl Arrivals {
    fn times(self, factor: f64) -> Self {
        let burst = self.burst * factor;
        Self { every: (self.every / burst.min(1.0)).min(RAREST), burst: burst.clamp(1.0, RAREST) }
    }

    /// Items are whole, and come at the source's beats: 1.5 a period may be 2 in one, and 0.7 may be 1 in the next.
    fn rounded_up(self) -> Self {
        Self { every: (self.every * (1.0 + 1e-12)).floor(), burst: (self.burst * (1.0 - 1e-12)).ceil() }
    }

    fn is_whole(self) -> bool {
        self.rounded_up().items() <= self.items() * (1.0 + 1e-11)
    }

    /// For each item of the application's.
    pub fn items(self) -> f64 {
        self.burst / self.every
    }
}

/// What a thread does for one stage.
#[derive(Clone, Copy)]
pub struct Work {
    pub stage: usize,
    /// For one item, with its hops, at speed 1.
    pub cost: Nanos,
    pub waits: Nanos,
    pub arrivals: Arrivals,
}

#[derive(Clone)]
pub struct Thread {
    pub app: usize,
    /// The first is the stage that the thread is named for.
    pub works: Vec<Work>,
    pub is_collector: bool,
    pub given_cpu: Option<usize>,
    pub cpu: usize,
    pub priority: i64,
}

impl Thread {
    pub fn stage(&self) -> usize {
        self.works[0].stage
    }
}

struct Graph {
    order: Vec<usize>,
    /// For each stage that isn't fused, its threads.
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

    fn add(&mut self, app: &App) {
        let (successors, hop, count) = (app.successors(), self.model.hop, app.stages.len());
        let mut graph = Graph { order: app.in_order(&successors), threads: vec![Vec::new(); count] };
        let (mut leaving, mut thread_of) = (vec![Arrivals { every: 1.0, burst: 1.0 }; count], vec![0; count]);
        for &at in &graph.order {
            let stage = &app.stages[at];
            // A stage after several joins them, an item from each.
            let busiest = stage
                .after
                .iter()
                .map(|&before| leaving[before])
                .max_by(|one, other| one.items().total_cmp(&other.items()));
            let arrivals = busiest.unwrap_or(leaving[at]);
            leaving[at] = arrivals.times(stage.passes);
            if stage.fused {
                thread_of[at] = thread_of[stage.after[0]];
                self.threads[thread_of[at]].works.push(Work {
                    stage: at,
                    cost: stage.cost,
                    waits: stage.waits,
                    arrivals,
                });
                continue;
            }
            let mut spawn = |cost, arrivals, is_collector, given_cpu| {
                thread_of[at] = self.threads.len();
                graph.threads[at].push(self.threads.len());
                let works = vec![Work { stage: at, cost, waits: if is_collector { 0 } else { stage.waits }, arrivals }];
                self.threads.push(Thread {
                    app: self.graphs.len(),
                    works,
                    is_collector,
                    given_cpu,
                    cpu: 0,
                    priority: 0,
                });
            };
            let (is_farm, shared) = (stage.workers > 1, (1.0 - stage.hottest) / stage.workers as f64);
            let cost = stage.cost.saturating_add(hop.saturating_mul(stage.after.len().max(is_farm.into()) as Nanos));
            for worker in 0..stage.workers {
                let share = if worker == 0 { shared + stage.hottest } else { shared };
                spawn(
                    cost,
                    if is_farm { arrivals.times(share) } else { arrivals },
                    false,
                    stage.cpu.get(worker).copied(),
                );
            }
            if is_farm
                && !matches!(successors[at][..], [next] if app.stages[next].workers == 1 && !app.stages[next].caller)
            {
                spawn(hop, leaving[at], true, stage.collector_cpu);
            }
        }
        self.graphs.push(graph);
    }

    /// Of a CPU of speed 1.
    pub fn demand(&self, thread: &Thread) -> f64 {
        thread.works.iter().map(|work| self.demand_of(thread, work)).sum()
    }

    pub fn demand_of(&self, thread: &Thread, work: &Work) -> f64 {
        work.cost as f64 * work.arrivals.items() / self.periods[thread.app]
    }

    /// The share of its time for which the thread is off the CPU in this stage.
    pub fn waiting_of(&self, thread: &Thread, work: &Work) -> f64 {
        work.waits as f64 * work.arrivals.items() / self.periods[thread.app]
    }

    pub fn waiting(&self, thread: &Thread) -> f64 {
        thread.works.iter().map(|work| self.waiting_of(thread, work)).sum()
    }

    /// Of its own CPU.
    pub fn load(&self, thread: &Thread) -> f64 {
        self.demand(thread) / self.model.cpus[thread.cpu]
    }

    pub fn loads(&self) -> Vec<f64> {
        let mut loads = vec![0.0; self.model.cpus.len()];
        self.threads.iter().for_each(|thread| loads[thread.cpu] += self.load(thread));
        loads
    }

    /// Puts each thread that has no CPU given, heaviest first, where the load is then least among the `cpus` fastest.
    pub fn place(&mut self, cpus: usize) {
        let speeds = &self.model.cpus;
        let mut fastest: Vec<usize> = (0..speeds.len()).collect();
        fastest.sort_by(|&one, &other| speeds[other].total_cmp(&speeds[one]));
        let mut order: Vec<_> =
            self.threads.iter().enumerate().map(|(at, thread)| (thread.given_cpu, self.demand(thread), at)).collect();
        order.sort_by(|one, other| other.0.is_some().cmp(&one.0.is_some()).then(other.1.total_cmp(&one.1)));
        let mut taken = vec![0.0; speeds.len()];
        for (given, demand, at) in order {
            let load = |cpu: usize| (taken[cpu] + demand) / speeds[cpu];
            let emptiest = || fastest[..cpus].iter().copied().min_by(|&one, &other| load(one).total_cmp(&load(other)));
            self.threads[at].cpu = given.or_else(emptiest).expect("there is a CPU");
            taken[self.threads[at].cpu] += demand;
        }
        self.prioritize();
    }

    /// The shorter of its period and its deadline makes a stage more urgent. Those with a priority given come first.
    pub fn prioritize(&mut self) {
        let stages = self.graphs.iter().flat_map(|graph| &graph.threads).filter(|threads| !threads.is_empty());
        let given = |thread: &Thread| self.model.apps[thread.app].stages[thread.stage()].priority;
        let (mut open, mut priorities) = (Vec::new(), Vec::new());
        for threads in stages {
            let first = &self.threads[threads[0]];
            let deadline = self.model.apps[first.app].deadline.unwrap_or(Nanos::MAX);
            match given(first) {
                Some(priority) => priorities.push((threads, priority)),
                None => open.push((
                    Reverse((self.period(first, &first.works[0]).min(deadline), deadline, threads[0])),
                    threads,
                )),
            }
        }
        open.sort();
        let mut highest = vec![0; self.model.cpus.len()];
        let ranks: Vec<i64> = open
            .iter()
            .map(|(_, threads)| {
                let cpus = || threads.iter().map(|&thread| self.threads[thread].cpu);
                let rank = 1 + cpus().map(|cpu| highest[cpu]).max().unwrap_or(0);
                cpus().for_each(|cpu| highest[cpu] = rank);
                rank
            })
            .collect();
        let lowest_given = priorities.iter().map(|&(_, priority)| priority).min().unwrap_or(i64::MAX);
        let shift = (lowest_given - 1 - ranks.iter().max().unwrap_or(&0)).min(0);
        priorities.extend(open.iter().zip(ranks).map(|(&(_, threads), rank)| (threads, rank + shift)));
        for (threads, priority) in priorities {
            threads.iter().for_each(|&thread| self.threads[thread].priority = priority);
        }
    }

    /// Rounded down, but not for an error in the last bit.
    pub fn period(&self, thread: &Thread, work: &Work) -> Nanos {
        (self.periods[thread.app] * work.arrivals.every * (1.0 + 1e-14)).clamp(1.0, RAREST) as Nanos
    }

    /// For each CPU, its threads from the most urgent down.
    pub fn queues(&self) -> Vec<Vec<usize>> {
        let mut queues = vec![Vec::new(); self.model.cpus.len()];
        self.threads.iter().enumerate().for_each(|(at, thread)| queues[thread.cpu].push(at));
        queues.iter_mut().for_each(|queue| queue.sort_by_key(|&at| Reverse(self.threads[at].priority)));
        queues
    }

    /// Works out the responses of one CPU's threads, from the one at `from` on.
    pub fn respond(&self, queue: &[usize], from: usize, responses: &mut [Option<Nanos>]) {
        queue[from..].iter().for_each(|&at| responses[at] = None);
        self.tighten(queue, from, responses, true);
        // Rounding up alone would call a busy thread overloaded.
        if queue.iter().flat_map(|&at| &self.threads[at].works).any(|work| !work.arrivals.is_whole()) {
            self.tighten(queue, from, responses, false);
        }
    }

    /// Lowers each response to a bound, on arrivals that are rounded up, or else exact but for one item that comes early.
    fn tighten(&self, queue: &[usize], from: usize, responses: &mut [Option<Nanos>], rounds_up: bool) {
        let whole = |time: f64| (time * (1.0 - 1e-14)).ceil() as Nanos;
        // Beside each demand: what its thread waits in a period, and the cost and the wait of the early item.
        let (mut demands, mut extras) = (Vec::new(), Vec::new());
        for thread in queue.iter().map(|&at| &self.threads[at]) {
            for work in &thread.works {
                let early = if rounds_up || work.arrivals.is_whole() { 0.0 } else { 1.0 };
                let arrivals = if rounds_up { work.arrivals.rounded_up() } else { work.arrivals };
                let (cost, waits) = (work.cost as f64 / self.model.cpus[thread.cpu], work.waits as f64);
                let period = self.period(thread, &Work { arrivals, ..*work });
                demands.push(Demand { cost: whole(cost * arrivals.burst), period });
                extras.push([waits * arrivals.burst, cost * early, waits * early].map(whole));
            }
        }
        let (mut own, mut others, mut start) = (Vec::new(), Vec::new(), 0);
        for (position, &at) in queue.iter().enumerate() {
            let thread = &self.threads[at];
            let mine = start..start + thread.works.len();
            start = mine.end;
            if position < from {
                continue;
            }
            let equals = queue[position + 1..].iter().map(|&other| &self.threads[other]);
            let equals = equals.take_while(|other| other.priority == thread.priority).map(|other| other.works.len());
            let (mut blocking, mut spacing): (Nanos, Nanos) = (0, 0);
            own.clear();
            others.clear();
            for (index, (&demand, &[waits, early_cost, early_waits])) in
                demands.iter().zip(&extras).enumerate().take(mine.end + equals.sum::<usize>())
            {
                let delay = if mine.contains(&index) {
                    own.push(Demand { cost: demand.cost.saturating_add(waits), ..demand });
                    early_waits
                } else {
                    // A thread that waits can put off its work into ours (Liu, 2000).
                    others.push(demand);
                    demand.cost.min(waits)
                };
                blocking = blocking.saturating_add(delay).saturating_add(early_cost);
            }
            let mut is_throttled = false;
            for work in thread.works.iter().filter(|_| !thread.is_collector) {
                let stage = &self.model.apps[thread.app].stages[work.stage];
                let gap = stage.min_gap.unwrap_or(0) as f64;
                blocking = blocking.saturating_add(stage.blocking);
                spacing = spacing.saturating_add(whole(gap * (work.arrivals.rounded_up().burst - 1.0)));
                is_throttled |= gap * work.arrivals.burst > self.period(thread, work) as f64;
            }
            let bound = response(&own, blocking, &others).filter(|_| !is_throttled);
            responses[at] = responses[at].into_iter().chain(bound.and_then(|bound| bound.checked_add(spacing))).min();
        }
    }

    /// Each thread's.
    pub fn responses(&self) -> Vec<Option<Nanos>> {
        let mut responses = vec![None; self.threads.len()];
        self.queues().iter().for_each(|queue| self.respond(queue, 0, &mut responses));
        responses
    }

    /// The slowest worker's and then the collector's. A fused stage adds nothing to that of its thread.
    pub fn stage_response(&self, app: usize, stage: usize, responses: &[Option<Nanos>]) -> Option<Nanos> {
        self.graphs[app].threads[stage].iter().try_fold(0, |so_far: Nanos, &at| match self.threads[at].is_collector {
            true => so_far.checked_add(responses[at]?),
            false => Some(so_far.max(responses[at]?)),
        })
    }

    /// That of the longest path.
    pub fn app_response(&self, app: usize, responses: &[Option<Nanos>]) -> Option<Nanos> {
        let mut ends: Vec<Nanos> = vec![0; self.graphs[app].order.len()];
        for &at in &self.graphs[app].order {
            let start = self.model.apps[app].stages[at].after.iter().map(|&before| ends[before]).max().unwrap_or(0);
            ends[at] = start.checked_add(self.stage_response(app, at, responses)?)?;
        }
        ends.into_iter().max()
    }

    pub fn holds(&self, app: usize, responses: &[Option<Nanos>]) -> bool {
        self.app_response(app, responses)
            .is_some_and(|response| response <= self.model.apps[app].deadline.unwrap_or(Nanos::MAX))
    }

    pub fn is_schedulable(&self) -> bool {
        let responses = self.responses();
        (0..self.graphs.len()).all(|app| self.holds(app, &responses))
    }

    /// The model, with every CPU and priority as they are here.
    pub fn filled_in(&self) -> Model {
        let mut model = self.model.unplaced();
        for thread in &self.threads {
            let stage = &mut model.apps[thread.app].stages[thread.stage()];
            if thread.is_collector {
                stage.collector_cpu = Some(thread.cpu)
            } else {
                stage.cpu.push(thread.cpu)
            }
            stage.priority = Some(thread.priority);
        }
        model
    }
}
