//! The responses of threads that share CPUs, and from those the responses of stages and applications.

use super::{Role, STEPS_FOR_A_THREAD, System, Thread, Work};
use crate::response::{Demand, response};
use crate::units::Nanos;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A CPU whose threads have more periods than this gets a bound that is up to 2% of its load looser.
const MOST_PERIODS: usize = 500;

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

/// What the threads that can pre-empt another ask of the CPU. Those of one period count as one.
#[derive(Default)]
struct Interference {
    demands: Vec<Demand>,
    /// With the costs that no `Nanos` may hold, in the same order.
    costs: Vec<u128>,
    places: BTreeMap<Nanos, usize>,
    blocking: u128,
    /// If so, periods are rounded down to their first 7 bits, so that they are few.
    is_coarse: bool,
}

impl Interference {
    fn change(&mut self, claims: &[Claim], apply: fn(&mut u128, u128)) {
        for Claim { demand, waits, early_cost, .. } in claims {
            let dropped = if self.is_coarse { demand.period.ilog2().saturating_sub(6) } else { 0 };
            let period = demand.period >> dropped << dropped;
            let at = *self.places.entry(period).or_insert_with(|| {
                self.demands.push(Demand { cost: 0, period });
                self.costs.push(0);
                self.demands.len() - 1
            });
            apply(&mut self.costs[at], demand.cost.into());
            self.demands[at].cost = self.costs[at].try_into().unwrap_or(Nanos::MAX);
            // A thread that waits can put off its work into ours (Liu, 2000).
            apply(&mut self.blocking, u128::from(*early_cost) + u128::from(demand.cost.min(*waits)));
        }
    }

    fn add(&mut self, claims: &[Claim]) {
        self.change(claims, |sum, part| *sum += part);
    }

    fn remove(&mut self, claims: &[Claim]) {
        self.change(claims, |sum, part| *sum -= part);
    }
}

/// A thread's own demands, and what holds it up once, with the `blocking` of its stages.
fn own_part(own: &[Claim], blocking: Nanos) -> (Vec<Demand>, u128) {
    let demands =
        own.iter().map(|claim| Demand { cost: claim.demand.cost.saturating_add(claim.waits), ..claim.demand });
    let early = own.iter().map(|claim| u128::from(claim.early_cost) + u128::from(claim.early_waits));
    (demands.collect(), early.sum::<u128>() + u128::from(blocking))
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
        let claims_of = |&at: &usize| {
            Vec::from_iter(self.threads[at].works.iter().map(|work| self.claim(&self.threads[at], work, counting)))
        };
        let claims = Vec::from_iter(queue.iter().map(claims_of));
        let periods = || BTreeSet::from_iter(claims.iter().flatten().map(|claim| claim.demand.period)).len();
        let is_coarse = queue.len() > MOST_PERIODS && periods() > MOST_PERIODS;
        let (mut others, mut start) = (Interference { is_coarse, ..Interference::default() }, 0);
        self.spend(STEPS_FOR_A_THREAD * claims.iter().map(Vec::len).sum::<usize>());
        for equals in queue.chunk_by(|&one, &other| self.threads[one].priority == self.threads[other].priority) {
            let positions = start..start + equals.len();
            claims[positions.clone()].iter().for_each(|claims| others.add(claims));
            for position in positions.filter(|&position| position >= from) {
                others.remove(&claims[position]);
                let bound =
                    self.blocking_and_spacing(&self.threads[queue[position]]).and_then(|(blocking, spacing)| {
                        let (own, once) = own_part(&claims[position], blocking);
                        let (bound, terms) = response(&own, (once + others.blocking).try_into().ok()?, &others.demands);
                        self.spend(terms);
                        bound?.checked_add(spacing)
                    });
                let response = &mut responses[queue[position]];
                *response = response.iter().copied().chain(bound).min();
                others.add(&claims[position]);
            }
            start += equals.len();
        }
    }

    /// For each thread, a loose bound that holds at any rate once it is multiplied by (1 - u) / (1 - u - more), where u is the
    /// second figure: the share of its CPU that can pre-empt it.
    pub(crate) fn loose_responses(&self) -> (Vec<Option<Nanos>>, Vec<f64>) {
        let (mut bounds, mut shares) = (vec![None; self.threads.len()], vec![0.0; self.threads.len()]);
        let sums = |at: usize| {
            let thread = &self.threads[at];
            let claims = thread.works.iter().map(|work| self.claim(thread, work, Counting::OneEarly));
            let once = |claim: Claim| {
                [claim.demand.cost, claim.waits, claim.early_cost, claim.early_waits].map(|time| time as f64)
            };
            (claims.flat_map(once).sum::<f64>(), self.load(thread))
        };
        for queue in self.queues() {
            let (mut once, mut load) = (0.0, 0.0);
            for equals in queue.chunk_by(|&one, &other| self.threads[one].priority == self.threads[other].priority) {
                (once, load) =
                    equals.iter().map(|&at| sums(at)).fold((once, load), |sum, part| (sum.0 + part.0, sum.1 + part.1));
                for &at in equals {
                    shares[at] = load - sums(at).1;
                    let held = self
                        .blocking_and_spacing(&self.threads[at])
                        .filter(|_| load + self.waiting(&self.threads[at]) < 1.0);
                    bounds[at] = held.map(|(blocking, spacing)| {
                        whole((once + blocking as f64) / (1.0 - shares[at]) + spacing as f64)
                    });
                }
            }
        }
        (bounds, shares)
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
        self.spend(self.graphs[app].all_threads.len() + 10 * self.graphs[app].order.len());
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
