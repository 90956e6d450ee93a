use crate::support::random_app;
use fastrand::Rng;
use repara_plan::analysis::Analysis;
use repara_plan::model::Model;
use repara_plan::search::{self, Goal};
use repara_plan::system::System;

/// What a goal wants least of, if the deadlines hold.
fn cost(model: &Model, goal: Goal) -> Option<f64> {
    let system = System::of(model);
    let (loads, responses) = (system.loads(), system.responses());
    system.is_schedulable().then(|| match goal {
        Goal::Latency => (0..model.apps.len()).map(|app| system.app_response(app, &responses).unwrap() as f64).sum(),
        Goal::Throughput => loads.into_iter().fold(0.0, f64::max),
        Goal::Cpus => loads.into_iter().filter(|&load| load > 0.0).count() as f64,
    })
}

/// Every way to fill in a chain on two CPUs.
fn every_plan(model: &Model) -> Vec<Model> {
    let mut plans = vec![model.clone()];
    for at in 0..model.apps[0].stages.len() {
        let mut ways = vec![(vec![], None), (vec![0], None), (vec![1], None)];
        for workers in [[0, 0], [0, 1], [1, 0], [1, 1]].into_iter().filter(|_| model.apps[0].stages[at].replicable) {
            ways.extend([0, 1].map(|collector| (workers.to_vec(), Some(collector))));
        }
        let with = |plan: &Model, (cpus, collector): &(Vec<usize>, Option<usize>)| {
            let mut plan = plan.clone();
            let stages = &mut plan.apps[0].stages;
            (!cpus.is_empty() || at > 0 && stages[at - 1].workers == 1).then_some(())?;
            let stage = &mut stages[at];
            (stage.fused, stage.workers, stage.cpu, stage.collector_cpu) =
                (cpus.is_empty(), cpus.len().max(1), cpus.clone(), *collector);
            Some(plan)
        };
        plans = plans.iter().flat_map(|plan| ways.iter().filter_map(|way| with(plan, way))).collect();
    }
    plans
}

#[test]
fn on_small_models_the_plan_is_that_of_brute_force_and_steps_come_near() {
    let (mut random, mut planned, mut matched) = (Rng::with_seed(2), 0, 0);
    for _ in 0..40 {
        let model = Model {
            cpus: vec![1.0, [1.0, 0.7][random.u32(..2) as usize]],
            hop: random.u64(0..8),
            cluster: None,
            apps: vec![random_app(&mut random, 0, 4)],
        };
        let all = every_plan(&model);
        for goal in [Goal::Latency, Goal::Throughput, Goal::Cpus] {
            let best = all.iter().filter_map(|plan| cost(plan, goal)).min_by(f64::total_cmp);
            let is_best = |plan: Model| {
                cost(&plan, goal).zip(best).map_or(best.is_none(), |(cost, best)| (cost / best - 1.0).abs() < 1e-6)
            };
            assert!(is_best(search::on_own_threads(&model, goal, search::EFFORT)), "{goal:?} in\n{model}");
            (planned, matched) = (
                planned + u32::from(best.is_some()),
                matched + u32::from(best.is_some() && is_best(search::by_steps(&model, goal, search::EFFORT))),
            );
        }
    }
    assert!(planned > 80 && matched * 10 >= planned * 9, "steps found {matched} of {planned}");
}

#[test]
fn a_plan_for_a_bundle_reads_back_and_is_no_worse_than_the_model() {
    let mut random = Rng::with_seed(3);
    let mut model = Model {
        cpus: vec![1.0; 9],
        hop: 2,
        cluster: None,
        apps: (0..5).map(|name| random_app(&mut random, name, 5)).collect(),
    };
    model.apps.iter_mut().for_each(|app| (app.period, app.deadline) = (4.0 * app.period, Some(1000)));
    let plan = search::finish(search::plan(&model, Goal::Throughput), &model, Goal::Throughput, true);
    assert_eq!(plan.to_string().parse::<Model>().unwrap(), plan);
    assert!(search::score(&System::of(&plan), Goal::Throughput) < search::score(&System::of(&model), Goal::Throughput));
    assert!(Analysis::of(&plan).is_schedulable, "{plan}");
}
