//! Looks for the best layout and placement: among all of them where they are few, and else by steps from several starts.

use crate::model::{MOST_THREADS, Model, Side, Stage};
use crate::pool;
use crate::system::{Role, System, Thread};
use std::collections::BTreeSet;

/// Everything is tried if that means analysing no more than so many threads, in so many layouts.
const EXHAUSTIVE: (f64, usize) = (2e6, 5000);
/// In a system's steps, for a whole search: a second or two.
pub const EFFORT: usize = 500_000_000;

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
    let (apps, shares) = (&system.model.apps, Vec::from_iter(system.shares()));
    let shares = || shares.iter().copied();
    // With no deadline, the highest rate is wanted whatever the rate that the model gives.
    let is_bound = !runs_flat_out(system.model, goal);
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
    let dedicated = on_own_threads(model, goal, EFFORT);
    runs_flat_out(model, goal).then(|| pool::plan_if_no_slower(model, &dedicated)).flatten().unwrap_or(dedicated)
}

fn runs_flat_out(model: &Model, goal: Goal) -> bool {
    goal == Goal::Throughput && model.apps.iter().all(|app| app.deadline.is_none())
}

/// The best that so much `effort` finds among the layouts that give a bound.
pub fn on_own_threads(model: &Model, goal: Goal, effort: usize) -> Model {
    let mut model = model.unplaced();
    model.apps.iter_mut().for_each(|app| (app.pool, app.pin) = (false, true));
    // An earlier plan's gaps were for its own rate and workers.
    model.stages_mut().for_each(|stage| stage.min_gap = None);
    by_trying_all(&model, goal).unwrap_or_else(|| by_steps(&model, goal, effort))
}

/// For a stage, 0 is fused and any other its workers.
type Layout = Vec<usize>;

fn stages(model: &Model) -> impl Iterator<Item = &Stage> {
    model.apps.iter().flat_map(|app| &app.stages)
}

fn choices(stage: &Stage, model: &Model) -> std::ops::RangeInclusive<usize> {
    let least = usize::from(stage.cluster);
    match stage.workers {
        _ if stage.replicable => least..=model.cpus_on(stage.side()).len(),
        1 => least..=1,
        fixed => fixed..=fixed,
    }
}

/// Those that are worth a step from `now`.
fn choices_near(now: usize, stage: &Stage, model: &Model) -> impl Iterator<Item = usize> {
    let (choices, most) = (choices(stage, model), model.cpus_on(stage.side()).len());
    let mut near = BTreeSet::from([0, 1, now / 2, now * 2, most - 1, most]);
    // A worker more or less on one host alone loads the proxies unevenly, which can hide the gain.
    for step in [1, model.cluster_of(stage).map_or(1, |cluster| cluster.hosts)] {
        near.extend([now.saturating_sub(step), now + step]);
    }
    near.into_iter().filter(move |other| *other != now && choices.contains(other))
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
    let (mut layouts, mut trial) = (vec![Layout::new()], model.clone());
    for stage in stages(model) {
        (layouts.len() * choices(stage, model).count() <= EXHAUSTIVE.1 && layouts[0].len() < 16).then_some(())?;
        layouts = choices(stage, model)
            .flat_map(|choice| layouts.iter().map(move |layout| [&layout[..], &[choice]].concat()))
            .collect();
    }
    layouts.retain(|layout| lay_out(&mut trial, layout));
    let open = Side::BOTH.map(|side| if model.are_alike_on(side) { 1 } else { model.cpus_on(side).len() });
    let mut work = layouts.iter().map(|layout| {
        lay_out(&mut trial, layout);
        let system = System::of(&trial);
        let placements = Side::BOTH.map(|side| {
            let ways = |nth: usize| model.cpus_on(side).len().min(open[side as usize] + nth) as f64;
            (0..system.threads_on(side).count()).map(ways).product::<f64>()
        });
        placements.into_iter().product::<f64>() * (system.threads.len() + model.cpus_in_all() / 8) as f64
    });
    work.try_fold(0.0, |sum, part| Some(sum + part).filter(|&sum| sum <= EXHAUSTIVE.0))?;
    let mut best: Option<(Score, Model)> = None;
    for layout in layouts {
        lay_out(&mut trial, &layout);
        each_placement(&mut System::of(&trial), 0, open, &mut |system| {
            let score = score(system, goal);
            if best.as_ref().is_none_or(|(best, _)| score < *best) {
                best = Some((score, system.filled_in()));
            }
        });
    }
    best.map(|(_, plan)| plan)
}

/// Where CPUs are alike, only the first that is still empty need be tried: on each side, the first `open`.
fn each_placement(system: &mut System, thread: usize, open: [usize; 2], visit: &mut impl FnMut(&System)) {
    if thread == system.threads.len() {
        system.prioritize();
        return visit(system);
    }
    let side = system.threads[thread].side;
    for (nth, cpu) in system.model.cpus_on(side).take(open[side as usize]).enumerate() {
        let mut open = open;
        open[side as usize] = open[side as usize].max(nth + 2);
        system.threads[thread].cpu = cpu;
        each_placement(system, thread + 1, open, visit);
    }
}

/// Fuses neighbours while they take no more than `limit` of a CPU, and gives a farm the workers to get below it.
/// In the `system`, each stage has one thread.
fn packed(model: &Model, system: &System, limit: f64) -> Layout {
    let mut so_far = 0.0;
    let mut threads: Vec<_> = system.threads.iter().filter(|thread| thread.role == Role::Worker).collect();
    threads.sort_by_key(|thread| (thread.app, thread.stage()));
    let each = threads.into_iter().zip(stages(model)).map(|(thread, stage)| {
        let (demand, choices) = (system.demand(thread), choices(stage, model));
        let wanted = if so_far + demand <= limit && !stage.after.is_empty() {
            0
        } else {
            ((demand / limit).ceil() as usize).max(1)
        };
        so_far = match wanted {
            _ if stage.cluster => 0.0,
            0 => so_far + demand,
            _ => demand,
        };
        wanted.clamp(*choices.start(), *choices.end())
    });
    each.collect()
}

struct Climber {
    trial: Model,
    goal: Goal,
    work_left: usize,
}

/// A layout, and how many of the first process's CPUs worst fit may use.
type Point = (Layout, usize);

impl Climber {
    fn score(&mut self, (layout, cpus): &Point) -> Score {
        if layout.iter().map(|&workers| workers.max(1)).sum::<usize>() > MOST_THREADS {
            self.work_left = self.work_left.saturating_sub(layout.len());
            return [i64::MAX; 4];
        }
        lay_out(&mut self.trial, layout);
        let mut system = System::of(&self.trial);
        if *cpus < self.trial.cpus.len() {
            system.place(*cpus);
        }
        let score = score(&system, self.goal);
        self.work_left = self.work_left.saturating_sub(system.take_effort());
        score
    }

    fn climb(&mut self, model: &Model, mut best: (Score, Point)) -> (Score, Point) {
        loop {
            let before = best.0;
            for (at, stage) in stages(model).enumerate() {
                let (layout, cpus) = best.1.clone();
                let (now, changed) = (layout[at], |changes: &[(usize, usize)]| {
                    let mut layout = layout.clone();
                    changes.iter().for_each(|&(at, workers)| layout[at] = workers);
                    layout
                });
                let mut near: Vec<Point> =
                    choices_near(now, stage, model).map(|other| (changed(&[(at, other)]), cpus)).collect();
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

    /// Moves single threads, and swaps pairs, each within its side.
    fn refine(&mut self, system: &mut System) -> Score {
        let (mut best, threads) = (score(system, self.goal), system.threads.len());
        let (model, sides): (_, Vec<Side>) = (system.model, system.threads.iter().map(|thread| thread.side).collect());
        loop {
            let before = best;
            let moves = (0..threads).flat_map(|one| model.cpus_on(sides[one]).map(move |cpu| (one, one, Some(cpu))));
            let swaps = (0..threads).flat_map(|one| (0..one).map(move |other| (one, other, None)));
            for (one, other, cpu) in moves.chain(swaps.filter(|&(one, other, _)| sides[one] == sides[other])) {
                let were = [one, other].map(|at| system.threads[at].cpu);
                if self.work_left == 0 {
                    break;
                } else if cpu.unwrap_or(were[1]) == were[0] {
                    continue;
                }
                (system.threads[other].cpu, system.threads[one].cpu) = (were[0], cpu.unwrap_or(were[1]));
                system.prioritize();
                let score = score(system, self.goal);
                self.work_left = self.work_left.saturating_sub(system.take_effort());
                match score {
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

/// A third of the `effort` goes to the starts at most, one to layouts, and one to placements.
pub fn by_steps(model: &Model, goal: Goal, effort: usize) -> Model {
    let (cpus, demand) = (model.cpus.len(), System::of(model).demand_on(Side::Home));
    let given = stages(model)
        .map(|stage| if stage.fused { 0 } else { stage.workers.min(*choices(stage, model).end()) })
        .collect();
    let fair_share = demand / cpus as f64;
    let limits =
        [f64::INFINITY, 1.0, 0.9, 0.7, 0.5, 0.3, 0.1, 1.1 * fair_share, fair_share, fair_share / 2.0, fair_share / 4.0];
    let mut apart = model.clone();
    lay_out(&mut apart, &vec![1; stages(model).count()]);
    let apart = System::of(&apart);
    let layouts: BTreeSet<Layout> =
        limits.into_iter().map(|limit| packed(model, &apart, limit)).chain([given]).collect();
    let fewer =
        [0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0].map(|slack| ((demand * slack).ceil() as usize).clamp(1, cpus));
    let counts: BTreeSet<usize> = fewer.into_iter().filter(|_| goal == Goal::Cpus).chain([cpus]).collect();
    let mut climber = Climber { trial: model.clone(), goal, work_left: effort / 3 };
    let mut starts = Vec::new();
    for point in counts.iter().rev().flat_map(|&cpus| layouts.iter().map(move |layout| (layout.clone(), cpus))) {
        // With all the CPUs, every layout is tried.
        if climber.work_left > 0 || point.1 == cpus {
            starts.push((climber.score(&point), point));
        }
    }
    starts.sort();
    climber.work_left = effort / 3;
    let ends: BTreeSet<_> = starts.into_iter().map(|start| climber.climb(model, start)).collect();
    climber.work_left = effort / 3;
    let placed = ends.into_iter().take(8).enumerate().map_while(|(nth, (_, (layout, cpus)))| {
        (nth == 0 || climber.work_left > 0).then_some(())?;
        let mut trial = model.clone();
        lay_out(&mut trial, &layout);
        let mut system = System::of(&trial);
        system.place(cpus);
        Some((climber.refine(&mut system), system.filled_in()))
    });
    placed.min_by_key(|&(score, _)| score).expect("there is a start").1
}

/// Fits a plan, made on any costs, to be run: it gets back the model's costs, and what the goal asks of the runtime.
pub fn finish(mut plan: Model, model: &Model, goal: Goal, enforces: bool) -> Model {
    let system = System::of(&plan);
    let is_crowded = system.threads_on(Side::Home).count() > plan.cpus.len() && plan.are_alike_on(Side::Home);
    // A gap would spread a burst out. It is short of the period, or a thread that was once late would stay behind for ever.
    let spaced = |thread: &&Thread| thread.role == Role::Worker && thread.works[0].arrivals.burst == 1.0;
    let gaps = system.threads_on(Side::Home).filter(spaced).filter(|_| enforces);
    let gaps = gaps.map(|thread| (thread.app, thread.stage(), system.period(thread, &thread.works[0]) / 4 * 3));
    // A farm's first worker is its busiest, and comes last here.
    for (app, stage, gap) in gaps.rev().collect::<Vec<_>>() {
        plan.apps[app].stages[stage].min_gap = Some(gap.min(crate::units::LONGEST));
    }
    plan.stages_mut().zip(stages(model)).for_each(|(stage, given)| stage.cost = given.cost);
    // At full speed, priorities would only switch threads for each item, and the system balances a crowd best.
    let runs_flat_out = runs_flat_out(&plan, goal);
    plan.apps.iter_mut().for_each(|app| app.pin = !(app.pool || runs_flat_out && is_crowded));
    plan.stages_mut().filter(|_| runs_flat_out).for_each(|stage| stage.priority = None);
    plan
}
