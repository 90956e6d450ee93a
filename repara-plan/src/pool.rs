//! The shared pool as a layout. Any thread runs any stage there, so no CPU idles while another has too much, and the loop
//! runs on its caller alone whenever that is faster. But it has no bound on a response.

use crate::model::{MOST_THREADS, Model, Side};
use crate::system::System;

/// Threads of a loop's own must promise so much more. They can't lend each other a core, and they can't run inline.
const MARGIN: f64 = 1.15;
/// Where the CPUs are alike, pinning gains nothing, and what they promise rests on the measured hop alone.
const MARGIN_ON_ALIKE_CPUS: f64 = 1.5;

/// How many times its rate an application can keep up with there, beside the others' `demand`.
pub(crate) fn room(system: &System, app: usize, demand_of_others: f64) -> f64 {
    let (speeds, stages) = (&system.model.cpus, &system.model.apps[app].stages);
    let (all, threads) = (speeds.iter().sum::<f64>(), system.threads_of(app));
    let typical = all / speeds.len() as f64;
    // By the first stage of each thread: its workers' time, in all.
    let (mut busy, mut alone) = (vec![0.0; stages.len()], 0.0);
    for thread in threads.iter().filter(|thread| thread.is_worker()) {
        busy[thread.stage()] += system.demand(thread) / typical + system.waiting(thread);
        alone += system.demand_without_hops(thread) / typical + system.waiting(thread);
    }
    // Shards move from worker to worker, so only the commonest key itself has to stay in one.
    let busiest = stages.iter().zip(busy).map(|(stage, busy)| busy * stage.hottest.max(1.0 / stage.workers as f64));
    let (free, demand) =
        ((all - demand_of_others).max(0.0), threads.iter().map(|thread| system.demand(thread)).sum::<f64>());
    let shared = (free / demand).min(busiest.fold(0.0, f64::max).recip());
    shared.max((free / typical).min(1.0) / alone)
}

/// The model as the pool would run it, with at least so many `workers` in every farm whose size is free.
fn laid_out(model: &Model, workers: usize) -> Option<Model> {
    let mut plan = model.unplaced();
    plan.apps.iter_mut().for_each(|app| (app.pool, app.pin) = (true, false));
    for stage in plan.stages_mut() {
        (stage.fused, stage.min_gap) = (false, None);
        stage.workers = stage.workers.max(if stage.replicable { workers } else { 1 });
    }
    let threads: Option<usize> = plan.stages_mut().map(|stage| (!stage.cluster).then_some(stage.workers)).sum();
    threads.is_some_and(|threads| threads <= MOST_THREADS).then_some(plan)
}

/// How many times their rates all the applications can have at once.
fn common_room(plan: &Model) -> f64 {
    let system = System::of(plan);
    let together =
        if plan.apps.len() > 1 { plan.cpus.iter().sum::<f64>() / system.demand_on(Side::Home) } else { f64::INFINITY };
    (0..plan.apps.len()).map(|app| room(&system, app, 0.0)).fold(together, f64::min)
}

/// The pool's plan, unless the `dedicated` one has a clearly higher rate. It changes no farm's size for a small gain.
pub(crate) fn plan_if_no_slower(model: &Model, dedicated: &Model) -> Option<Model> {
    let [as_it_is, widened] =
        [1, model.cpus.len()].map(|workers| laid_out(model, workers).map(|plan| (common_room(&plan), plan)));
    let as_it_is = as_it_is?;
    let (room, plan) = widened.filter(|(room, _)| *room > 1.05 * as_it_is.0).unwrap_or(as_it_is);
    let margin = if model.cpus.iter().all(|&speed| speed == model.cpus[0]) { MARGIN_ON_ALIKE_CPUS } else { MARGIN };
    (System::of(dedicated).shares().fold(0.0, f64::max).recip() <= margin * room).then_some(plan)
}
