//! The rates that an application could have, with the threads where they are.

use crate::model::Side;
use crate::pool;
use crate::system::System;
use crate::units::{LONGEST, Nanos};
use std::collections::{BTreeMap, BTreeSet};

/// Of the highest rate.
const PRECISION: f64 = 1e-4;
/// In a system's steps: about a second. The applications that are left after that get a safe rate by a closed form.
const EFFORT: usize = 150_000_000;

/// Its own load on each CPU that it has any on.
fn own_loads(system: &System, app: usize) -> impl Iterator<Item = (usize, f64)> {
    let mut own = BTreeMap::new();
    system.threads_of(app).iter().for_each(|thread| *own.entry(thread.cpu).or_insert(0.0) += system.load(thread));
    own.into_iter().filter(|&(_, load)| load > 0.0)
}

/// The least, over the application's CPUs, of what the others leave over what it takes. A thread's waits fill it too.
pub(crate) fn room(system: &System, app: usize, loads: &[f64]) -> f64 {
    let busiest =
        system.threads_of(app).iter().map(|thread| system.load(thread) + system.waiting(thread)).fold(0.0, f64::max);
    own_loads(system, app).map(|(cpu, own)| (1.0 - (loads[cpu] - own)).max(0.0) / own).fold(busiest.recip(), f64::min)
}

/// The rate that each application can keep up with, deadlines aside.
pub(crate) fn sustained(system: &System) -> Vec<f64> {
    let (model, loads) = (system.model, system.loads());
    let sides = Side::BOTH.map(|side| {
        (side, system.demand_on(side), model.speeds_on(side).iter().sum::<f64>(), model.top_speed_on(side))
    });
    let rates = model.apps.iter().enumerate().map(|(at, app)| {
        let threads_on = |side| system.threads_of(at).iter().filter(move |thread| thread.side == side);
        let demand_on = |side| threads_on(side).map(|thread| system.demand(thread)).sum::<f64>();
        // Threads that can move are limited by all their side's CPUs together, and each by one CPU and by the time that it waits.
        let if_free = |&(side, all_demand, capacity, fastest): &(Side, f64, f64, f64)| {
            let (own, busy) = (
                demand_on(side),
                threads_on(side).map(|thread| system.demand(thread) / fastest + system.waiting(thread)),
            );
            ((capacity - (all_demand - own)).max(0.0) / own).min(busy.fold(0.0, f64::max).recip())
        };
        app.rate()
            * match app {
                _ if app.pool && threads_on(Side::Cluster).next().is_none() => {
                    pool::room(system, at, sides[0].1 - demand_on(Side::Home))
                }
                _ if app.pin => room(system, at, &loads),
                _ => sides.iter().map(if_free).fold(f64::INFINITY, f64::min),
            }
    });
    rates.collect()
}

/// For each application, the highest rate at which its deadline holds, and all the others that are `holding` now.
pub(crate) fn highest(system: &mut System, responses: &[Option<Nanos>], holding: &[bool], rooms: &[f64]) -> Vec<f64> {
    let (queues, mut rates, mut effort) = (system.queues(), safe_rates(system, holding, rooms), 0);
    // The closed form says nothing of those that fail now, so they come first.
    let mut apps = Vec::from_iter(0..holding.len());
    apps.sort_by_key(|&app| holding[app]);
    for app in apps {
        let found = Trial { system, app, queues: &queues, holding, effort: &mut effort }
            .max_rate(rooms[app], responses.to_vec());
        rates[app] = if effort > EFFORT { rates[app].max(found) } else { found };
        if effort > EFFORT {
            break;
        }
    }
    rates
}

/// Rates that take of each CPU no more than the loose bounds of all its threads have to spare.
fn safe_rates(system: &System, holding: &[bool], rooms: &[f64]) -> Vec<f64> {
    let (model, (bounds, preempting)) = (system.model, system.loose_responses());
    // A proxy's response counts twice.
    let weight = if model.cluster.is_some() { 0.5 } else { 1.0 };
    let slack = Vec::from_iter(model.apps.iter().enumerate().map(|(at, app)| match system.app_response(at, &bounds) {
        Some(bound) => app.deadline.map_or(1.0, |deadline| weight * (1.0 - bound as f64 / deadline as f64).max(0.0)),
        None => 0.0,
    }));
    let mut spare = vec![1.0f64; model.cpus_in_all()];
    for (thread, preempting) in system.threads.iter().zip(preempting).filter(|(thread, _)| holding[thread.app]) {
        let free = (1.0 - preempting - system.load(thread) - system.waiting(thread)).max(0.0);
        spare[thread.cpu] = spare[thread.cpu].min(free * slack[thread.app]);
    }
    let rates = model.apps.iter().enumerate().map(|(at, app)| {
        let is_held_back = app.stages.iter().any(|stage| stage.min_gap.is_some() || stage.waits > 0);
        let times = own_loads(system, at).map(|(cpu, own)| 1.0 + spare[cpu] / own).fold(rooms[at], f64::min);
        if holding[at] { (app.rate() * if is_held_back { 1.0 } else { times.max(1.0) }).min(1e9) } else { 0.0 }
    });
    rates.collect()
}

/// Tries one application at other rates.
struct Trial<'a, 'model> {
    system: &'a mut System<'model>,
    app: usize,
    queues: &'a [Vec<usize>],
    holding: &'a [bool],
    /// Of all the trials so far.
    effort: &'a mut usize,
}

impl Trial<'_, '_> {
    fn max_rate(self, expandability: f64, mut responses: Vec<Option<Nanos>>) -> f64 {
        let Self { system, app, queues, holding, effort } = self;
        // Only the threads that its own can pre-empt feel a change.
        let first_touched = |queue: &Vec<usize>| {
            let priority = queue.iter().map(|&at| &system.threads[at]).find(|thread| thread.app == app)?.priority;
            queue.iter().position(|&at| system.threads[at].priority == priority)
        };
        let cpus = BTreeSet::from_iter(system.threads_of(app).iter().map(|thread| thread.cpu));
        let touched =
            Vec::from_iter(cpus.into_iter().filter_map(|cpu| Some((&queues[cpu], first_touched(&queues[cpu])?))));
        let apps = touched.iter().flat_map(|&(queue, from)| &queue[from..]).map(|&at| system.threads[at].app);
        let apps: BTreeSet<usize> = apps.filter(|&other| other == app || holding[other]).collect();
        let given = system.periods[app];
        *effort += responses.len();
        // Once the effort is spent, twice over, nothing more is tried.
        let mut holds = |period: f64| {
            if *effort > 2 * EFFORT {
                return false;
            }
            system.periods[app] = period;
            touched.iter().for_each(|&(queue, from)| system.respond(queue, from, &mut responses));
            system.periods[app] = given;
            let holds = apps.iter().all(|&app| system.holds(app, &responses));
            *effort += system.take_effort();
            holds
        };
        let mut failing = (given / expandability * (1.0 - 1e-12)).ceil().clamp(1.0, LONGEST as f64);
        if holds(failing) {
            return 1e9 / failing;
        }
        if !holding[app] && !holds(LONGEST as f64) {
            return 0.0;
        }
        let mut passing = if holding[app] { given } else { LONGEST as f64 };
        while passing - failing > (PRECISION * failing).max(1.0) {
            let middle = (failing * passing).sqrt().round().max(failing + 1.0);
            *if holds(middle) { &mut passing } else { &mut failing } = middle;
        }
        1e9 / passing
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Analysis;
    use crate::model::{App, Model, Stage};

    #[test]
    fn a_safe_rate_is_never_above_the_highest() {
        let (mut random, mut raised) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..300 {
            let apps = (0..3).map(|name| App {
                name: name.to_string(),
                period: random.u32(2000..9000).into(),
                deadline: Some(random.u64(2000..20_000)),
                pin: true,
                pool: false,
                stages: Vec::from_iter((0..3).map(|at| Stage::new(&at.to_string(), random.u64(10..400), at))),
            });
            let model = Model { cpus: vec![1.0; 3], hop: 5, cluster: None, apps: apps.collect() };
            let (system, analysis) = (System::of(&model), Analysis::of(&model));
            let rooms = Vec::from_iter((0..3).map(|app| room(&system, app, &system.loads())));
            let holding = Vec::from_iter(analysis.apps.iter().map(|app| app.holds));
            for ((safe, found), app) in
                safe_rates(&system, &holding, &rooms).iter().zip(&analysis.apps).zip(&model.apps)
            {
                assert!(*safe <= found.max_rate * (1.0 + 2.0 * PRECISION), "{safe} for {}\n{model}", found.max_rate);
                raised += usize::from(*safe > 1.1 * app.rate());
            }
        }
        assert!(raised > 300, "only {raised} were above their own rates");
    }
}
