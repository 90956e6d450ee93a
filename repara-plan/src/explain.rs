//! Says why a plan differs from its model, or why there is none.

use crate::model::{App, Model, Side};
use crate::search::{self, Goal};
use crate::system::{Role, System, Thread, Work};
use crate::units::{percent, show_rate, show_time};
use std::collections::BTreeMap;

fn name_of(app: &App, thread: &Thread) -> String {
    let names: Vec<_> = thread.works.iter().map(|work| app.stages[work.stage].name.as_str()).collect();
    format!("`{}`", names.join("` + `"))
}

/// For each application, a line for each pattern that was applied.
pub fn steps(before: &System, after: &System) -> Vec<Vec<String>> {
    let loads = after.loads();
    let of_app = |at: usize| match after.model.apps[at].pool {
        true => on_the_pool(&before.model.apps[at], &after.model.apps[at]),
        false => [patterns(before, after, at), placements(after, at, &loads)].concat(),
    };
    (0..after.model.apps.len()).map(of_app).collect()
}

fn on_the_pool(old: &App, new: &App) -> Vec<String> {
    let grown = old.stages.iter().zip(&new.stages).filter(|(was, stage)| stage.workers > was.workers);
    let grown =
        grown.map(|(_, stage)| format!("fission: `{}` gets {} workers, one for each CPU", stage.name, stage.workers));
    let pool = "pool: threads of its own would gain nothing, so it runs on the shared pool, as it does with no plan";
    [pool.to_owned()].into_iter().chain(grown).collect()
}

fn patterns(before: &System, after: &System, at: usize) -> Vec<String> {
    let (old, new, hop) = (&before.model.apps[at], &after.model.apps[at], after.model.hop);
    // A thread may have thousands of stages.
    let mut loads = BTreeMap::new();
    let mut load_of = |when: usize, stage: usize| {
        let (system, thread) = ([before, after][when], [before, after][when].busiest_thread(at, stage));
        percent(*loads.entry((when, thread.stage())).or_insert_with(|| system.demand(thread)))
    };
    let mut steps = Vec::new();
    for (place, (was, stage)) in old.stages.iter().zip(&new.stages).enumerate() {
        let (name, load_then, load_now) = (&stage.name, load_of(0, place), load_of(1, place));
        steps.push(match (was.fused, stage.fused) {
            (_, false) if stage.workers > was.workers => {
                let hot = if stage.hottest > 0.0 { format!(", with {} of the items under one key", percent(stage.hottest)) } else { String::new() };
                format!("fission: `{name}` gets {} workers, so the busiest takes {load_now} of a CPU, not {load_then}{hot}", stage.workers)
            }
            (_, false) if stage.workers < was.workers => {
                format!("fusion: `{name}` goes from {} workers to {}, since more gain nothing and one takes {load_now} of a CPU", was.workers, stage.workers)
            }
            (true, false) => format!("separation: `{name}` gets its own thread, at {load_now} of a CPU, since the shared one took {load_then}"),
            (false, true) => {
                let (pattern, host) = (if after.threads_of(at).len() == 1 { "single stage" } else { "fusion" }, &new.stages[stage.after[0]].name);
                format!("{pattern}: `{name}` joins the thread of `{host}`, which saves a hop of {} and takes {load_now} of a CPU in all", show_time(hop))
            }
            _ => continue,
        });
    }
    steps
}

fn placements(system: &System, at: usize, loads: &[f64]) -> Vec<String> {
    let (model, app) = (system.model, &system.model.apps[at]);
    let on = |cpus: &[usize]| {
        let numbers = cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        let speed = cpus.first().map(|&cpu| model.speed(cpu)).filter(|&speed| speed != 1.0);
        let speed = speed.map_or(String::new(), |speed| format!(" at speed {speed}"));
        let load = percent(cpus.iter().map(|&cpu| loads[cpu]).fold(0.0, f64::max));
        format!("CPU {numbers}{speed}, where the load is then {load}")
    };
    let mut lines = Vec::new();
    if !app.pin {
        let threads = system.threads_of(at).iter().filter(|thread| thread.side == Side::Home).count();
        lines.push(format!(
            "placement: {threads} threads share {} CPUs, which the operating system balances best",
            model.cpus.len()
        ));
    }
    for (place, stage) in app.stages.iter().enumerate().filter(|(_, stage)| !stage.fused) {
        let name = name_of(app, system.busiest_thread(at, place));
        if stage.cluster {
            lines.push(format!("placement: {name} on the cluster's {}", on(&stage.cpu)));
            let proxies = if stage.proxy_cpu.len() > 1 { "proxies" } else { "proxy" };
            lines.extend(app.pin.then(|| format!("placement: {name}'s {proxies} on {}", on(&stage.proxy_cpu))));
        } else if app.pin {
            lines.push(format!("placement: {name} on {}", on(&stage.cpu)));
        }
    }
    lines
}

/// For a plan whose deadlines are missed: the stage in the way, and how much thinning before it would help.
pub fn obstacle(plan: &Model) -> Vec<String> {
    let system = System::of(plan);
    let responses = system.responses();
    let Some(at) = (0..plan.apps.len()).find(|&app| !system.holds(app, &responses)) else { return Vec::new() };
    let (app, response) = (&plan.apps[at], system.app_response(at, &responses));
    // A heavy thread isn't in the way if only the other side is overloaded.
    let unbounded =
        system.threads.iter().zip(&responses).find(|(thread, response)| thread.app == at && response.is_none());
    let works = system
        .threads
        .iter()
        .filter(|thread| thread.app == at && unbounded.is_none_or(|(unbounded, _)| unbounded.side == thread.side))
        .flat_map(|thread| thread.works.iter().map(move |work| (thread, work)));
    let weight = |&(thread, work): &(&Thread, &Work)| match response {
        None => system.demand_of(thread, work) + system.waiting_of(thread, work),
        Some(_) => {
            let stage = &app.stages[work.stage];
            (work.cost as f64 + work.waits as f64) * work.arrivals.burst
                + (stage.blocking + plan.round_trip(stage)) as f64
        }
    };
    let (thread, work) =
        works.max_by(|one, other| weight(one).total_cmp(&weight(other))).expect("an application has a stage");
    let (stage, demand) = (&app.stages[work.stage], system.demand_of(thread, work));
    let why = match response {
        Some(response) => {
            let trip = plan.cluster_of(stage).map_or(String::new(), |cluster| {
                format!(", its trip to the cluster and back adds {}", show_time(2 * (cluster.hop + cluster.latency)))
            });
            format!(
                "it costs {}{trip}, and the shortest response found is {}",
                show_time(stage.cost),
                show_time(response)
            )
        }
        None if thread.role == Role::Proxy => {
            format!("the first process is the limit, where its proxy takes {} of a CPU", percent(demand))
        }
        None if system.waiting_of(thread, work) > demand => {
            format!("it waits {} for each item, which more workers would overlap", show_time(stage.waits))
        }
        None if demand <= plan.top_speed_on(thread.side) => {
            format!(
                "it is the heaviest, at {} of a CPU, and all the stages don't fit on {}{}",
                percent(demand),
                if thread.side == Side::Cluster { "the cluster's " } else { "" },
                plan.cpus_on(thread.side).len()
            )
        }
        None if stage.hottest > 0.0 => format!(
            "one worker takes {} of a CPU, with {} of the items under one key",
            percent(demand),
            percent(stage.hottest)
        ),
        None if stage.replicable || stage.cluster => {
            format!("each of its {} workers takes {} of a CPU", stage.workers, percent(demand))
        }
        None => format!("it takes {} of a CPU, and isn't a farm", percent(demand)),
    };
    let thinned = |by: f64, at_input: bool| {
        let mut model = plan.unplaced();
        let app = &mut model.apps[at];
        stage.after.iter().filter(|_| !at_input).for_each(|&before| app.stages[before].passes /= by);
        app.period *= if at_input { by } else { 1.0 };
        System::of(&search::on_own_threads(&model, Goal::Latency, search::EFFORT / 12)).is_schedulable()
    };
    let factors = [2.0, 3.0, 4.0, 8.0, 16.0, 32.0, 100.0, 1000.0];
    let advice = [stage.after.is_empty(), true].into_iter().find_map(|at_input| {
        let by = *factors.get(factors.partition_point(|&by| !thinned(by, at_input)))?;
        let place = if at_input { format!("of the input, {} in all", show_rate(app.rate() / by)) } else { format!("to reach `{}`", stage.name) };
        Some(format!("frequency modification: there is a plan with only 1 item in {by} {place}. That changes the results, so it is yours to do, as with `repara::rate::Decimator`"))
    });
    [format!("`{}` of `{}` is in the way: {why}", stage.name, app.name)].into_iter().chain(advice).collect()
}
