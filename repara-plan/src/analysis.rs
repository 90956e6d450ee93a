//! All that `repara analyze` says of a model.

use crate::model::{MOST_CPUS, Model, Side};
use crate::system::{Role, System};
use crate::units::{LONGEST, Nanos};
use std::collections::BTreeSet;

/// Of the highest rate.
const PRECISION: f64 = 1e-4;

pub struct Analysis {
    pub is_schedulable: bool,
    /// Each CPU's: the first process's, and then the cluster's.
    pub loads: Vec<f64>,
    pub apps: Vec<AppAnalysis>,
}

pub struct AppAnalysis {
    pub holds: bool,
    pub response: Option<Nanos>,
    /// How long an item may wait for a thinned stream to take notice of it, beyond the response.
    pub gathering: Nanos,
    /// At which its deadline holds, and all the others that hold now, with the threads where they are. It may be 0.
    pub max_rate: f64,
    /// How many times its rate the CPUs have room for.
    pub expandability: f64,
    /// The rate that it can keep up with on mean costs, deadlines aside.
    pub mean_rate: f64,
    pub stages: Vec<StageAnalysis>,
}

#[derive(Clone, Default)]
pub struct StageAnalysis {
    pub utilization: f64,
    /// That of its thread, if it is fused.
    pub response: Option<Nanos>,
    /// Those of its workers.
    pub cpus: Vec<usize>,
    pub proxy_cpus: Vec<usize>,
    pub priority: i64,
}

impl Analysis {
    pub fn of(model: &Model) -> Self {
        let (mut system, mean_model) = (System::of(model), model.with_mean_costs());
        let (responses, loads, queues) = (system.responses(), system.loads(), system.queues());
        let holding: Vec<bool> = (0..model.apps.len()).map(|app| system.holds(app, &responses)).collect();
        let mean = System::of(&mean_model);
        let (mean_loads, mut apps) = (mean.loads(), Vec::new());
        for (at, app) in model.apps.iter().enumerate() {
            let (mut stages, mut rarest) = (vec![StageAnalysis::default(); app.stages.len()], 1.0f64);
            for thread in system.threads.iter().filter(|thread| thread.app == at) {
                for work in &thread.works {
                    let stage = &mut stages[work.stage];
                    stage.utilization += system.demand_of(thread, work) / model.speed(thread.cpu);
                    stage.response = stage.response.or_else(|| system.stage_response(at, thread.stage(), &responses));
                    stage.cpus.extend((thread.role == Role::Worker).then_some(thread.cpu));
                    stage.proxy_cpus.extend((thread.role == Role::Proxy).then_some(thread.cpu));
                    stage.priority = thread.priority;
                    let sees_all = thread.role == Role::Worker && app.stages[work.stage].workers == 1;
                    rarest = if sees_all { rarest.max(work.arrivals.every) } else { rarest };
                }
            }
            let expandability = room(&system, at, &loads);
            apps.push(AppAnalysis {
                holds: holding[at],
                response: system.app_response(at, &responses),
                gathering: ((rarest - 1.0) * app.period).round() as Nanos,
                max_rate: Trial { system: &mut system, app: at, queues: &queues, holding: &holding }
                    .max_rate(expandability, responses.clone()),
                expandability,
                mean_rate: app.rate() * if app.pin { room(&mean, at, &mean_loads) } else { room_if_free(&mean, at) },
                stages,
            });
        }
        Self { is_schedulable: holding.iter().all(|&holds| holds), loads, apps }
    }

    pub fn utilization(&self) -> f64 {
        self.loads.iter().sum()
    }
}

/// The least, over the application's CPUs, of what the others leave over what it takes. A thread's waits fill it too.
fn room(system: &System, app: usize, loads: &[f64]) -> f64 {
    let mut own = vec![0.0; loads.len()];
    let threads = || system.threads.iter().filter(|thread| thread.app == app);
    threads().for_each(|thread| own[thread.cpu] += system.load(thread));
    let busiest = threads().map(|thread| system.load(thread) + system.waiting(thread)).fold(0.0, f64::max);
    own.iter()
        .zip(loads)
        .filter(|&(&own, _)| own > 0.0)
        .map(|(own, all)| (1.0 - (all - own)).max(0.0) / own)
        .fold(busiest.recip(), f64::min)
}

/// Threads that can move are limited by all their side's CPUs together, and each by one CPU and by the time that it waits.
fn room_if_free(system: &System, app: usize) -> f64 {
    Side::BOTH.into_iter().map(|side| room_on(system, app, side)).fold(f64::INFINITY, f64::min)
}

fn room_on(system: &System, app: usize, side: Side) -> f64 {
    let (own, others): (Vec<_>, Vec<_>) = system.threads_on(side).partition(|thread| thread.app == app);
    if own.is_empty() {
        return f64::INFINITY;
    }
    let [own_demand, other_demand] =
        [&own, &others].map(|threads| threads.iter().map(|thread| system.demand(thread)).sum::<f64>());
    let (speeds, fastest) = (system.model.speeds_on(side), system.model.top_speed_on(side));
    let busy = own.iter().map(|thread| system.demand(thread) / fastest + system.waiting(thread));
    ((speeds.iter().sum::<f64>() - other_demand).max(0.0) / own_demand).min(busy.fold(0.0, f64::max).recip())
}

/// Tries one application at other rates.
struct Trial<'a, 'model> {
    system: &'a mut System<'model>,
    app: usize,
    queues: &'a [Vec<usize>],
    holding: &'a [bool],
}

impl Trial<'_, '_> {
    fn max_rate(self, expandability: f64, mut responses: Vec<Option<Nanos>>) -> f64 {
        let Self { system, app, queues, holding } = self;
        // Only the threads that its own can pre-empt feel a change.
        let first_touched = |queue: &Vec<usize>| {
            let priority = queue.iter().map(|&at| &system.threads[at]).find(|thread| thread.app == app)?.priority;
            queue.iter().position(|&at| system.threads[at].priority == priority)
        };
        let touched: Vec<_> = queues.iter().filter_map(|queue| Some((queue, first_touched(queue)?))).collect();
        let apps = touched.iter().flat_map(|&(queue, from)| &queue[from..]).map(|&at| system.threads[at].app);
        let apps: BTreeSet<usize> = apps.filter(|&other| other == app || holding[other]).collect();
        let given = system.periods[app];
        let mut holds = |period: f64| {
            system.periods[app] = period;
            touched.iter().for_each(|&(queue, from)| system.respond(queue, from, &mut responses));
            system.periods[app] = given;
            apps.iter().all(|&app| system.holds(app, &responses))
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

/// The paper's estimate for the first process, from the utilization alone. Under fixed priorities it proves nothing.
pub fn cpus_estimated(model: &Model) -> usize {
    ((System::of(model).demand_on(Side::Home) + 0.5) as usize).saturating_add(1)
}

/// The fewest CPUs of speed 1 found, if any, on which worst fit makes every deadline hold. The cluster stays as it is.
pub fn cpus_needed(model: &Model) -> Option<usize> {
    let (mut model, least) = (model.unplaced(), cpus_estimated(model).saturating_sub(2).max(1));
    let most = System::of(&model).threads_on(Side::Home).count().min(MOST_CPUS);
    let mut suffice = |cpus: usize| {
        model.cpus = vec![1.0; cpus];
        System::of(&model).is_schedulable()
    };
    // Worst fit on more CPUs is nearly always better, so the steps grow.
    suffice(most)
        .then(|| {
            std::iter::successors(Some(least), |cpus| Some(cpus + 1 + (cpus - least) / 8))
                .find(|&cpus| cpus >= most || suffice(cpus))
        })?
        .map(|cpus| cpus.min(most))
}

/// The bundle with more applications. The threads that it had stay where they were. If it has no cluster, it gets theirs.
pub fn admitting(model: &Model, more: &Model) -> Model {
    let (mut bundle, added) = (System::of(model).filled_in(), more.unplaced().apps);
    let given = model.apps.iter().flat_map(|app| &app.stages);
    bundle.stages_mut().zip(given).for_each(|(stage, given)| stage.priority = given.priority);
    bundle.apps.extend(added);
    bundle.cluster = bundle.cluster.or_else(|| more.cluster.clone());
    bundle
}
