//! The responses of threads that share CPUs, and from those the responses of stages and applications.

use super::{Role, System, Thread, Work};
use crate::response::{Demand, response};
use crate::units::Nanos;
use std::cmp::Reverse;

/// Two safe ways to count arrivals that aren't whole.
#[derive(Clone, Copy, PartialEq)]
enum Counting {
    RoundedUp,
    /// Exact, but for one item that comes early.
    OneEarly,
}

/// What one stage of a thread asks of the CPU that it is on.
struct Claim {
    demand: Demand,
    /// In each period.
    waits: Nanos,
    early_cost: Nanos,
    early_waits: Nanos,
}

/// Rounded up, but not for an error in the last bit.
fn whole(time: f64) -> Nanos {
    (time * (1.0 - 1e-14)).ceil() as Nanos
}

/// What competes for the CPU with one thread. The search asks for millions of bounds, so its lists are used again.
#[derive(Default)]
struct Contest {
    own: Vec<Demand>,
    others: Vec<Demand>,
}

impl Contest {
    /// `others` are the claims of the threads that can pre-empt it.
    fn bound(&mut self, own: &[Claim], others: [&[Claim]; 2], mut blocking: Nanos) -> Option<Nanos> {
        self.own.clear();
        self.others.clear();
        for claim in own {
            self.own.push(Demand { cost: claim.demand.cost.saturating_add(claim.waits), ..claim.demand });
            blocking = blocking.saturating_add(claim.early_cost).saturating_add(claim.early_waits);
        }
        for claim in others[0].iter().chain(others[1]) {
            self.others.push(claim.demand);
            // A thread that waits can put off its work into ours (Liu, 2000).
            blocking = blocking.saturating_add(claim.early_cost).saturating_add(claim.demand.cost.min(claim.waits));
        }
        response(&self.own, blocking, &self.others)
    }
}

impl System<'_> {
    /// For each CPU, its threads from the most urgent down.
    pub(crate) fn queues(&self) -> Vec<Vec<usize>> {
        let mut queues = vec![Vec::new(); self.model.cpus_in_all()];
        self.threads.iter().enumerate().for_each(|(at, thread)| queues[thread.cpu].push(at));
        queues.iter_mut().for_each(|queue| queue.sort_by_key(|&at| Reverse(self.threads[at].priority)));
        queues
    }

    /// Works out the responses of one CPU's threads, from the one at `from` on.
    pub(crate) fn respond(&self, queue: &[usize], from: usize, responses: &mut [Option<Nanos>]) {
        queue[from..].iter().for_each(|&at| responses[at] = None);
        self.tighten(queue, from, responses, Counting::RoundedUp);
        // Rounding up alone would call a busy thread overloaded.
        if queue.iter().flat_map(|&at| &self.threads[at].works).any(|work| !work.arrivals.is_whole()) {
            self.tighten(queue, from, responses, Counting::OneEarly);
        }
    }

    /// Lowers each response to the bound that this way of counting gives.
    fn tighten(&self, queue: &[usize], from: usize, responses: &mut [Option<Nanos>], counting: Counting) {
        let threads = |from: usize| queue[from..].iter().map(|&at| &self.threads[at]);
        let claims: Vec<Claim> = threads(0)
            .flat_map(|thread| thread.works.iter().map(move |work| self.claim(thread, work, counting)))
            .collect();
        let mut start: usize = threads(0).take(from).map(|thread| thread.works.len()).sum();
        let mut contest = Contest::default();
        for (position, thread) in (from..).zip(threads(from)) {
            let (earlier, rest) = claims.split_at(start);
            let (own, later) = rest.split_at(thread.works.len());
            let equals = threads(position + 1).take_while(|other| other.priority == thread.priority);
            let equals = &later[..equals.map(|other| other.works.len()).sum()];
            let bound = self
                .blocking_and_spacing(thread)
                .and_then(|(blocking, spacing)| contest.bound(own, [earlier, equals], blocking)?.checked_add(spacing));
            let response = &mut responses[queue[position]];
            *response = response.iter().copied().chain(bound).min();
            start += own.len();
        }
    }

    fn claim(&self, thread: &Thread, work: &Work, counting: Counting) -> Claim {
        let (arrivals, early_items) = match counting {
            Counting::RoundedUp => (work.arrivals.rounded_up(), 0.0),
            Counting::OneEarly => (work.arrivals, if work.arrivals.is_whole() { 0.0 } else { 1.0 }),
        };
        let (cost, waits) = (work.cost as f64 / self.model.speed(thread.cpu), work.waits as f64);
        Claim {
            demand: Demand {
                cost: whole(cost * arrivals.burst),
                period: self.period(thread, &Work { arrivals, ..*work }),
            },
            waits: whole(waits * arrivals.burst),
            early_cost: whole(cost * early_items),
            early_waits: whole(waits * early_items),
        }
    }

    /// What the thread's stages give as `blocking`, and how long their gaps spread a burst out. `None` if the gaps don't
    /// let it keep up.
    fn blocking_and_spacing(&self, thread: &Thread) -> Option<(Nanos, Nanos)> {
        let (mut blocking, mut spacing): (Nanos, Nanos) = (0, 0);
        for work in thread.works.iter().filter(|_| thread.role == Role::Worker) {
            let stage = &self.model.apps[thread.app].stages[work.stage];
            let gap = stage.min_gap.unwrap_or(0) as f64;
            if gap * work.arrivals.burst > self.period(thread, work) as f64 {
                return None;
            }
            blocking = blocking.saturating_add(stage.blocking);
            spacing = spacing.saturating_add(whole(gap * (work.arrivals.rounded_up().burst - 1.0)));
        }
        Some((blocking, spacing))
    }

    /// Each thread's.
    pub fn responses(&self) -> Vec<Option<Nanos>> {
        let mut responses = vec![None; self.threads.len()];
        self.queues().iter().for_each(|queue| self.respond(queue, 0, &mut responses));
        responses
    }

    /// The slowest proxy's, the slowest worker's and the collector's, and the way to the cluster and back. A fused stage
    /// adds nothing to that of its thread.
    pub(crate) fn stage_response(&self, app: usize, stage: usize, responses: &[Option<Nanos>]) -> Option<Nanos> {
        let (mut proxy, mut worker, mut collector): (Nanos, Nanos, Nanos) = (0, 0, 0);
        for &at in &self.graphs[app].threads[stage] {
            let (thread, response) = (&self.threads[at], responses[at]?);
            match thread.role {
                Role::Worker => worker = worker.max(response),
                Role::Collector => collector = response,
                Role::Proxy => {
                    // An item can be held up at its proxy both on the way out and on the way back.
                    let held_up =
                        response.saturating_sub(whole(thread.works[0].cost as f64 / self.model.speed(thread.cpu)));
                    proxy = proxy.max(response.checked_add(held_up)?);
                }
            }
        }
        let travel = self.model.round_trip(&self.model.apps[app].stages[stage]);
        [proxy, worker, collector].into_iter().try_fold(travel, Nanos::checked_add)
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

    pub(crate) fn holds(&self, app: usize, responses: &[Option<Nanos>]) -> bool {
        self.app_response(app, responses)
            .is_some_and(|response| response <= self.model.apps[app].deadline.unwrap_or(Nanos::MAX))
    }

    pub fn is_schedulable(&self) -> bool {
        let responses = self.responses();
        (0..self.graphs.len()).all(|app| self.holds(app, &responses))
    }
}
