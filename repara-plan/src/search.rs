//! Looks for the best layout and placement: among all of them where they are few, and else by steps from several starts.

use crate::model::{MOST_THREADS, Model, Stage};
use crate::system::System;
use std::collections::BTreeSet;

/// Bounds on the work, in threads analysed, for trying everything and for each kind of steps.
const EXHAUSTIVE: f64 = 2e6;
const STEPS: usize = 1_500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "command", derive(clap::ValueEnum))]
pub enum Goal {
    /// The shortest responses
    Latency,
    /// The highest rate
    Throughput,
    /// The fewest CPUs
    Cpus,
}

/// Lower is better: how far the deadlines are missed, the goal, and what breaks ties.
pub type Score = [i64; 4];

pub fn score(system: &System, goal: Goal) -> Score {
    let (apps, loads) = (&system.model.apps, system.loads());
    let waiting =
        || system.threads.iter().map(|thread| (thread, system.waiting(thread))).filter(|&(_, waiting)| waiting > 0.0);
    // A thread that waits can be full while its CPU isn't.
    let shares = || loads.iter().copied().chain(waiting().map(|(thread, waiting)| waiting + system.load(thread)));
    // With no deadline, the highest rate is wanted whatever the rate that the model gives.
    let is_bound = goal != Goal::Throughput || apps.iter().any(|app| app.deadline.is_some());
    let (mut missed, mut responses_in_all) = (0.0, 0.0);
    if is_bound {
        let responses = system.responses();
        missed = 100.0 * shares().map(|load| (load - 1.0 - 1e-9).max(0.0)).sum::<f64>();
        for (at, app) in apps.iter().enumerate() {
            let response = system.app_response(at, &responses).map_or(f64::INFINITY, |response| response as f64);
            missed += if system.holds(at, &responses) {
                0.0
            } else {
                10.0 - 9.0 * app.deadline.unwrap_or(0) as f64 / response
            };
            responses_in_all += response.min(1e15);
        }
    }
    // In relative steps so fine that only a sum's rounding is lost.
    let scaled = |value: f64| ((1.0 + value).ln() * 1e9).round() as i64;
    let (threads, highest) = (system.threads.len() as i64, scaled(1e6 * shares().fold(0.0, f64::max)));
    let used = system.threads.iter().map(|thread| thread.cpu).collect::<BTreeSet<_>>().len() as i64;
    match goal {
        Goal::Latency => [scaled(missed), scaled(responses_in_all), threads, highest],
        Goal::Throughput => [scaled(missed), highest, threads, scaled(responses_in_all)],
        Goal::Cpus => [scaled(missed), if missed > 0.0 { 0 } else { used }, scaled(responses_in_all), threads],
    }
}

/// The best plan found. Its deadlines may still be missed.
pub fn plan(model: &Model, goal: Goal) -> Model {
    let mut model = model.unplaced();
    // An earlier plan's gaps were for its own rate and workers.
    model.stages_mut().for_each(|stage| stage.min_gap = None);
    by_trying_all(&model, goal).unwrap_or_else(|| by_steps(&model, goal))
}

/// For a stage, 0 is fused and any other its workers.
type Layout = Vec<usize>;

fn stages(model: &Model) -> impl Iterator<Item = &Stage> {
    model.apps.iter().flat_map(|app| &app.stages)
}

fn choices(stage: &Stage, cpus: usize) -> std::ops::RangeInclusive<usize> {
    match stage.workers {
        _ if stage.replicable => 0..=cpus,
        1 => 0..=1,
        fixed => fixed..=fixed,
    }
}

/// A stage that can't be fused gets a thread instead. Says whether none needed to.
fn lay_out(model: &mut Model, layout: &[usize]) -> bool {
    model
        .stages_mut()
        .zip(layout)
        .for_each(|(stage, &workers)| (stage.fused, stage.workers) = (workers == 0, workers.max(1)));
    let mut is_as_asked = true;
    for app in &mut model.apps {
        let successors = app.successors();
        for at in 0..app.stages.len() {
            if app.stages[at].fused && app.cannot_fuse(at, &successors).is_some() {
                (app.stages[at].fused, is_as_asked) = (false, false);
            }
        }
    }
    is_as_asked
}

fn by_trying_all(model: &Model, goal: Goal) -> Option<Model> {
    let (cpus, mut layouts, mut trial) = (model.cpus.len(), vec![Layout::new()], model.clone());
    for stage in stages(model) {
        layouts = choices(stage, cpus)
            .flat_map(|choice| layouts.iter().map(move |layout| [&layout[..], &[choice]].concat()))
            .collect();
        (layouts.len() <= 5000 && layouts[0].len() <= 16).then_some(())?;
    }
    layouts.retain(|layout| lay_out(&mut trial, layout));
    let are_alike = model.cpus.iter().all(|&speed| speed == model.cpus[0]);
    let work = layouts.iter().map(|layout| {
        lay_out(&mut trial, layout);
        let threads = System::of(&trial).threads.len();
        (0..threads).map(|nth| if are_alike { cpus.min(nth + 1) } else { cpus } as f64).product::<f64>()
            * threads as f64
    });
    (work.sum::<f64>() <= EXHAUSTIVE).then_some(())?;
    let mut best: Option<(Score, Model)> = None;
    for layout in layouts {
        lay_out(&mut trial, &layout);
        each_placement(&mut System::of(&trial), 0, if are_alike { 1 } else { cpus }, &mut |system| {
            let score = score(system, goal);
            if best.as_ref().is_none_or(|(best, _)| score < *best) {
                best = Some((score, system.filled_in()));
            }
        });
    }
    best.map(|(_, plan)| plan)
}

/// Where CPUs are alike, only the first that is still empty need be tried: those below `open`.
fn each_placement(system: &mut System, thread: usize, open: usize, visit: &mut impl FnMut(&System)) {
    if thread == system.threads.len() {
        system.prioritize();
        return visit(system);
    }
    for cpu in 0..open {
        system.threads[thread].cpu = cpu;
        each_placement(system, thread + 1, open.max(cpu + 2).min(system.model.cpus.len()), visit);
    }
}

/// Fuses neighbours while they take no more than `limit` of a CPU, and gives a farm the workers to get below it.
fn packed(model: &Model, limit: f64) -> Layout {
    let mut apart = model.clone();
    lay_out(&mut apart, &vec![1; stages(model).count()]);
    let (system, mut so_far) = (System::of(&apart), 0.0);
    let mut threads: Vec<_> = system.threads.iter().collect();
    threads.sort_by_key(|thread| (thread.app, thread.stage()));
    let each = threads.into_iter().zip(stages(model)).map(|(thread, stage)| {
        let (demand, choices) = (system.demand(thread), choices(stage, model.cpus.len()));
        let wanted = if so_far + demand <= limit && !stage.after.is_empty() {
            0
        } else {
            ((demand / limit).ceil() as usize).max(1)
        };
        so_far = if wanted == 0 { so_far + demand } else { demand };
        wanted.clamp(*choices.start(), *choices.end())
    });
    each.collect()
}

fn work_of(system: &System) -> usize {
    let (threads, cpus) = (system.threads.len(), system.model.cpus.len());
    threads * (1 + threads / cpus / 8) + cpus
}

struct Climber {
    trial: Model,
    goal: Goal,
    work_left: usize,
}

/// A layout, and how many CPUs worst fit may use.
type Point = (Layout, usize);

impl Climber {
    fn score(&mut self, (layout, cpus): &Point) -> Score {
        if layout.iter().map(|&workers| workers.max(1)).sum::<usize>() > MOST_THREADS {
            return [i64::MAX; 4];
        }
        lay_out(&mut self.trial, layout);
        let mut system = System::of(&self.trial);
        system.place(*cpus);
        self.work_left = self.work_left.saturating_sub(work_of(&system));
        score(&system, self.goal)
    }

    fn climb(&mut self, model: &Model, mut best: (Score, Point)) -> (Score, Point) {
        let (most, choices): (_, Vec<_>) =
            (model.cpus.len(), stages(model).map(|stage| choices(stage, model.cpus.len())).collect());
        loop {
            let before = best.0;
            for (at, choices) in choices.iter().enumerate() {
                let (layout, cpus) = best.1.clone();
                let (now, changed) = (layout[at], |changes: &[(usize, usize)]| {
                    let mut layout = layout.clone();
                    changes.iter().for_each(|&(at, workers)| layout[at] = workers);
                    layout
                });
                let others: BTreeSet<usize> =
                    [0, 1, now.saturating_sub(1), now + 1, now / 2, now * 2, most.saturating_sub(1), most].into();
                let mut near: Vec<Point> = others
                    .into_iter()
                    .filter(|other| *other != now && choices.contains(other))
                    .map(|other| (changed(&[(at, other)]), cpus))
                    .collect();
                // Moves a cut along by one stage.
                if at > 0 && now + layout[at - 1] == 1 {
                    near.push((changed(&[(at - 1, now), (at, layout[at - 1])]), cpus));
                }
                if self.goal == Goal::Cpus && cpus > 1 {
                    near.extend(
                        near.clone().into_iter().chain([(layout.clone(), cpus)]).map(|(layout, _)| (layout, cpus - 1)),
                    );
                }
                for point in near {
                    if self.work_left == 0 {
                        return best;
                    }
                    let score = self.score(&point);
                    best = if score < best.0 { (score, point) } else { best };
                }
            }
            if best.0 == before {
                return best;
            }
        }
    }

    /// Moves single threads, and swaps pairs.
    fn refine(&mut self, system: &mut System) -> Score {
        let (mut best, threads) = (score(system, self.goal), system.threads.len());
        loop {
            let before = best;
            let moves = (0..threads).flat_map(|one| (0..system.model.cpus.len()).map(move |cpu| (one, one, Some(cpu))));
            for (one, other, cpu) in
                moves.chain((0..threads).flat_map(|one| (0..one).map(move |other| (one, other, None))))
            {
                let were = [one, other].map(|at| system.threads[at].cpu);
                if self.work_left == 0 {
                    break;
                } else if cpu.unwrap_or(were[1]) == were[0] {
                    continue;
                }
                (system.threads[other].cpu, system.threads[one].cpu) = (were[0], cpu.unwrap_or(were[1]));
                system.prioritize();
                self.work_left = self.work_left.saturating_sub(work_of(system));
                match score(system, self.goal) {
                    better if better < best => best = better,
                    _ => [system.threads[one].cpu, system.threads[other].cpu] = were,
                }
            }
            if best == before {
                system.prioritize();
                return best;
            }
        }
    }
}

pub fn by_steps(model: &Model, goal: Goal) -> Model {
    let (cpus, system) = (model.cpus.len(), System::of(model));
    let demand: f64 = system.threads.iter().map(|thread| system.demand(thread)).sum();
    let given = stages(model)
        .map(|stage| if stage.fused { 0 } else { stage.workers.min(*choices(stage, cpus).end()) })
        .collect();
    let fair_share = demand / cpus as f64;
    let limits =
        [f64::INFINITY, 1.0, 0.9, 0.7, 0.5, 0.3, 0.1, 1.1 * fair_share, fair_share, fair_share / 2.0, fair_share / 4.0];
    let layouts: BTreeSet<Layout> = limits.into_iter().map(|limit| packed(model, limit)).chain([given]).collect();
    let fewer =
        [0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0].map(|slack| ((demand * slack).ceil() as usize).clamp(1, cpus));
    let counts: BTreeSet<usize> = fewer.into_iter().filter(|_| goal == Goal::Cpus).chain([cpus]).collect();
    let mut climber = Climber { trial: model.clone(), goal, work_left: 0 };
    let points = layouts.iter().flat_map(|layout| counts.iter().map(|&cpus| (layout.clone(), cpus)));
    let mut starts: Vec<_> = points.map(|point| (climber.score(&point), point)).collect();
    starts.sort();
    climber.work_left = STEPS;
    let ends: BTreeSet<_> = starts.into_iter().map(|start| climber.climb(model, start)).collect();
    climber.work_left = STEPS;
    let placed = ends.into_iter().take(8).map(|(_, (layout, cpus))| {
        let mut trial = model.clone();
        lay_out(&mut trial, &layout);
        let mut system = System::of(&trial);
        system.place(cpus);
        (climber.refine(&mut system), system.filled_in())
    });
    placed.min_by_key(|&(score, _)| score).expect("there is a start").1
}

/// Fits a plan, made on any costs, to be run: it gets back the model's costs, and what the goal asks of the runtime.
pub fn finish(mut plan: Model, model: &Model, goal: Goal, enforces: bool) -> Model {
    let system = System::of(&plan);
    let is_crowded = system.threads.len() > plan.cpus.len() && plan.cpus.iter().all(|&speed| speed == plan.cpus[0]);
    // A gap would spread a burst out. It is short of the period, or a thread that was once late would stay behind for ever.
    let spaced = |thread: &&crate::system::Thread| !thread.is_collector && thread.works[0].arrivals.burst == 1.0;
    let gaps = system.threads.iter().filter(spaced).filter(|_| enforces);
    let gaps = gaps.map(|thread| (thread.app, thread.stage(), system.period(thread, &thread.works[0]) / 4 * 3));
    // A farm's first worker is its busiest, and comes last here.
    for (app, stage, gap) in gaps.rev().collect::<Vec<_>>() {
        plan.apps[app].stages[stage].min_gap = Some(gap.min(crate::units::LONGEST));
    }
    plan.stages_mut().zip(stages(model)).for_each(|(stage, given)| stage.cost = given.cost);
    // At full speed, priorities would only switch threads for each item, and the system balances a crowd best.
    let runs_flat_out = goal == Goal::Throughput && plan.apps.iter().all(|app| app.deadline.is_none());
    plan.apps.iter_mut().for_each(|app| app.pin = !(runs_flat_out && is_crowded));
    plan.stages_mut().filter(|_| runs_flat_out).for_each(|stage| stage.priority = None);
    plan
}
