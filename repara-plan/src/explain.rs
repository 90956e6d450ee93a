//! Says why a plan differs from its model, or why there is none.

use crate::model::{App, Model};
use crate::search::{self, Goal};
use crate::system::{System, Thread};
use crate::units::{percent, show_rate, show_time};

fn name_of(app: &App, thread: &Thread) -> String {
    let names: Vec<_> = thread.works.iter().map(|work| app.stages[work.stage].name.as_str()).collect();
    format!("`{}`{}", names.join("` + `"), if thread.is_collector { "'s collector" } else { "" })
}

/// The busiest of the threads that run a stage.
fn thread_of<'a>(system: &'a System, app: usize, stage: usize) -> &'a Thread {
    let runs_it = |thread: &&Thread| thread.app == app && thread.works.iter().any(|work| work.stage == stage);
    system.threads.iter().find(runs_it).expect("every stage has a thread")
}

/// For one application, a line for each pattern that was applied.
pub fn steps(before: &System, after: &System, at: usize) -> Vec<String> {
    let (old, new, hop) = (&before.model.apps[at], &after.model.apps[at], after.model.hop);
    let threads: Vec<&Thread> = after.threads.iter().filter(|thread| thread.app == at).collect();
    let mut steps = Vec::new();
    for (place, (was, stage)) in old.stages.iter().zip(&new.stages).enumerate() {
        let (name, then, now) = (&stage.name, thread_of(before, at, place), thread_of(after, at, place));
        let (load_then, load_now) = (percent(before.demand(then)), percent(after.demand(now)));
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
                let (pattern, host) = (if threads.len() == 1 { "single stage" } else { "fusion" }, &new.stages[stage.after[0]].name);
                format!("{pattern}: `{name}` joins the thread of `{host}`, which saves a hop of {} and takes {load_now} of a CPU in all", show_time(hop))
            }
            _ => continue,
        });
    }
    if !new.pin {
        steps.push(format!(
            "placement: {} threads share {} CPUs, which the operating system balances best",
            threads.len(),
            after.model.cpus.len()
        ));
        return steps;
    }
    let loads = after.loads();
    for (place, stage) in new.stages.iter().enumerate().filter(|(_, stage)| !stage.fused) {
        let (thread, cpus) =
            (thread_of(after, at, place), stage.cpu.iter().map(usize::to_string).collect::<Vec<_>>().join(", "));
        let speed = Some(after.model.cpus[thread.cpu])
            .filter(|&speed| speed != 1.0)
            .map_or(String::new(), |speed| format!(" at speed {speed}"));
        let load = percent(stage.cpu.iter().map(|&cpu| loads[cpu]).fold(0.0, f64::max));
        steps.push(format!("placement: {} on CPU {cpus}{speed}, where the load is then {load}", name_of(new, thread)));
    }
    steps
}

/// For a plan whose deadlines are missed: the stage in the way, and how much thinning before it would help.
pub fn obstacle(plan: &Model) -> Vec<String> {
    let system = System::of(plan);
    let responses = system.responses();
    let Some(at) = (0..plan.apps.len()).find(|&app| !system.holds(app, &responses)) else { return Vec::new() };
    let (app, response) = (&plan.apps[at], system.app_response(at, &responses));
    let works = system
        .threads
        .iter()
        .filter(|thread| thread.app == at)
        .flat_map(|thread| thread.works.iter().map(move |work| (thread, work)));
    let weight = |&(thread, work): &(&Thread, &crate::system::Work)| match response {
        None => system.demand_of(thread, work) + system.waiting_of(thread, work),
        Some(_) => {
            (work.cost as f64 + work.waits as f64) * work.arrivals.burst + app.stages[work.stage].blocking as f64
        }
    };
    let (thread, work) =
        works.max_by(|one, other| weight(one).total_cmp(&weight(other))).expect("an application has a stage");
    let (stage, demand) = (&app.stages[work.stage], system.demand_of(thread, work));
    let why = match response {
        Some(response) => {
            format!("it costs {}, and the shortest response found is {}", show_time(stage.cost), show_time(response))
        }
        None if system.waiting_of(thread, work) > demand => {
            format!("it waits {} for each item, which more workers would overlap", show_time(stage.waits))
        }
        None if demand <= plan.cpus.iter().copied().fold(0.0, f64::max) => {
            format!(
                "it is the heaviest, at {} of a CPU, and all the stages don't fit on {}",
                percent(demand),
                plan.cpus.len()
            )
        }
        None if stage.hottest > 0.0 => format!(
            "one worker takes {} of a CPU, with {} of the items under one key",
            percent(demand),
            percent(stage.hottest)
        ),
        None if stage.replicable => format!("each of its {} workers takes {} of a CPU", stage.workers, percent(demand)),
        None => format!("it takes {} of a CPU, and isn't a farm", percent(demand)),
    };
    let thinned = |by: f64, at_input: bool| {
        let mut model = plan.unplaced();
        let app = &mut model.apps[at];
        stage.after.iter().filter(|_| !at_input).for_each(|&before| app.stages[before].passes /= by);
        app.period *= if at_input { by } else { 1.0 };
        System::of(&search::plan(&model, Goal::Latency)).is_schedulable()
    };
    let factors = [2.0, 3.0, 4.0, 8.0, 16.0, 32.0, 100.0, 1000.0];
    let advice = [stage.after.is_empty(), true].into_iter().find_map(|at_input| {
        let by = *factors.get(factors.partition_point(|&by| !thinned(by, at_input)))?;
        let place = if at_input { format!("of the input, {} in all", show_rate(app.rate() / by)) } else { format!("to reach `{}`", stage.name) };
        Some(format!("frequency modification: there is a plan with only 1 item in {by} {place}. That changes the results, so it is yours to do, as with `repara::rate::Decimator`"))
    });
    [format!("`{}` of `{}` is in the way: {why}", stage.name, app.name)].into_iter().chain(advice).collect()
}
