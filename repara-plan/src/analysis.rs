//! All that `repara analyze` says of a model.

use crate::model::{MOST_CPUS, Model, Side};
use crate::rates;
use crate::system::{Role, System};
use crate::units::Nanos;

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
        let (responses, loads) = (system.responses(), system.loads());
        let holding: Vec<bool> = (0..model.apps.len()).map(|app| system.holds(app, &responses)).collect();
        let rooms = Vec::from_iter((0..model.apps.len()).map(|app| rates::room(&system, app, &loads)));
        let max_rates = rates::highest(&mut system, &responses, &holding, &rooms);
        let (mean_rates, mut apps) = (rates::sustained(&System::of(&mean_model)), Vec::new());
        for (at, app) in model.apps.iter().enumerate() {
            let (mut stages, mut rarest) = (vec![StageAnalysis::default(); app.stages.len()], 1.0f64);
            for thread in system.threads_of(at) {
                for work in &thread.works {
                    let stage = &mut stages[work.stage];
                    if stage.cpus.is_empty() {
                        stage.response = system.stage_response(at, thread.stage(), &responses);
                    }
                    stage.utilization += system.demand_of(thread, work) / model.speed(thread.cpu);
                    stage.cpus.extend((thread.role == Role::Worker).then_some(thread.cpu));
                    stage.proxy_cpus.extend((thread.role == Role::Proxy).then_some(thread.cpu));
                    stage.priority = thread.priority;
                    let sees_all = thread.role == Role::Worker && app.stages[work.stage].workers == 1;
                    rarest = if sees_all { rarest.max(work.arrivals.every) } else { rarest };
                }
            }
            apps.push(AppAnalysis {
                holds: holding[at],
                response: system.app_response(at, &responses),
                gathering: ((rarest - 1.0) * app.period).round() as Nanos,
                max_rate: max_rates[at],
                expandability: rooms[at],
                mean_rate: mean_rates[at],
                stages,
            });
        }
        Self { is_schedulable: holding.iter().all(|&holds| holds), loads, apps }
    }

    pub fn utilization(&self) -> f64 {
        self.loads.iter().sum()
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
