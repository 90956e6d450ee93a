//! Analyses and plans, as text.

use repara_plan::aligned;
use repara_plan::analysis::{self, Analysis, AppAnalysis};
use repara_plan::model::{App, Model};
use repara_plan::system::System;
use repara_plan::units::{percent, show_rate, show_response, show_time};
use serde_json::json;

/// A plan beside its model: in each pair, before and after.
pub struct Outcome<'a> {
    pub systems: [System<'a>; 2],
    pub analyses: [Analysis; 2],
    /// For each application.
    pub steps: Vec<Vec<String>>,
    /// Empty if there is a plan.
    pub obstacle: Vec<String>,
    pub are_costs_mean: bool,
}

/// `is_good` is what the exit status says.
pub fn json(model: &Model, analysis: &Analysis, is_good: bool) -> String {
    let apps = model.apps.iter().zip(&analysis.apps).map(|(app, found)| {
        let stages = app.stages.iter().zip(&found.stages).map(|(stage, found)| {
            let mut entry = json!({
                "name": stage.name, "utilization": found.utilization, "response_ns": found.response,
                "cpu": found.cpus[0], "cpus": found.cpus, "priority": found.priority,
            });
            if stage.cluster {
                entry["proxy_cpus"] = json!(found.proxy_cpus);
            }
            entry
        });
        json!({
            "name": app.name, "schedulable": found.holds || is_good, "response_ns": found.response, "gathering_ns": found.gathering,
            "max_rate_hz": found.max_rate, "mean_rate_hz": found.mean_rate, "expandability": found.expandability,
            "stages": Vec::from_iter(stages),
        })
    });
    let whole = json!({
        "schedulable": is_good, "utilization": analysis.utilization(), "cpu_loads": analysis.loads,
        "cpus_estimated": analysis::cpus_estimated(model), "cpus_needed": analysis::cpus_needed(model), "apps": Vec::from_iter(apps),
    });
    format!("{whole:#}\n")
}

pub fn title(app: &App) -> String {
    let deadline =
        app.deadline.map_or("no deadline".to_owned(), |deadline| format!("deadline {}", show_time(deadline)));
    format!("{}: {}, {deadline}", app.name, show_rate(app.rate()))
}

fn verdict(app: &App, found: &AppAnalysis) -> &'static str {
    match (found.holds, found.response, app.deadline) {
        (_, Some(_), None) => "keeps up",
        (_, None, None) if found.mean_rate >= app.rate() * (1.0 - 1e-9) => "keeps up on mean costs",
        (_, None, None) => "runs below this rate",
        (_, None, _) => "overloaded",
        (true, ..) => "holds",
        (false, ..) => "missed",
    }
}

fn stages(app: &App, found: &AppAnalysis) -> String {
    let header = ["stage", "cost", "threads", "cpu", "priority", "utilization", "response"].map(String::from).into();
    let rows = app.stages.iter().zip(&found.stages).map(|(stage, found)| {
        let cpus = if found.cpus.len() > 4 {
            format!("{},..", found.cpus[0])
        } else {
            found.cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
        };
        let (threads, response) = if stage.fused {
            ("fused".to_owned(), String::new())
        } else if stage.cluster {
            (format!("{} on cluster", stage.workers), show_response(found.response))
        } else {
            (stage.workers.to_string(), show_response(found.response))
        };
        vec![
            stage.name.clone(),
            show_time(stage.cost),
            threads,
            cpus,
            found.priority.to_string(),
            percent(found.utilization),
            response,
        ]
    });
    aligned(&[header].into_iter().chain(rows).collect::<Vec<_>>())
}

pub fn analysis(model: &Model, analysis: &Analysis) -> String {
    let mut text = String::new();
    for (app, found) in model.apps.iter().zip(&analysis.apps) {
        let response = if app.deadline.is_none() && found.response.is_none() {
            "no bound at this rate".to_owned()
        } else {
            show_response(found.response)
        };
        text += &format!("{}\n{}response       {response}: {}\n", title(app), stages(app, found), verdict(app, found));
        if found.gathering > 0 {
            text += &format!(
                "gathering      up to {} more, until a thinned stream shows an item\n",
                show_time(found.gathering)
            );
        }
        text += &format!(
            "highest rate   {}; on mean costs it keeps up with {}\n",
            show_rate(found.max_rate),
            show_rate(found.mean_rate)
        );
        text += &format!("expandability  {:.2} times its rate\n\n", found.expandability);
    }
    let loads: Vec<String> = analysis.loads.iter().map(|&load| percent(load)).collect();
    let (home, cluster) = loads.split_at(model.cpus.len());
    let (on_cluster, beside) = match cluster {
        [] => (String::new(), ""),
        _ => (format!("; on the cluster, {}", cluster.join(" ")), ", beside the cluster's"),
    };
    let needed = analysis::cpus_needed(model)
        .map_or("no number is enough for this layout".to_owned(), |cpus| format!("{cpus}{beside}"));
    text += &format!("utilization    {:.3}; by CPU, {}{on_cluster}\n", analysis.utilization(), home.join(" "));
    text += &format!("CPUs needed    {needed} (from the utilization alone, {})\n", analysis::cpus_estimated(model));
    let mut with_deadlines = model.apps.iter().zip(&analysis.apps).filter(|(app, _)| app.deadline.is_some()).peekable();
    if with_deadlines.peek().is_none() {
        return text + "There is no deadline to meet. Give one with --deadline.\n";
    }
    text +=
        if with_deadlines.all(|(_, found)| found.holds) { "Every deadline holds" } else { "Not every deadline holds" };
    let is_on_pool = model.apps.iter().any(|app| app.pool && app.deadline.is_some());
    text + ASSUMING + if is_on_pool { "The pool has no such threads: `repara plan` lays them out.\n" } else { "" }
}

/// Its rate is only what a profile has seen, and nothing depends on it.
pub fn is_batch_job(app: &App) -> bool {
    app.deadline.is_none() && app.stages.iter().any(|stage| stage.mean_cost.is_some())
}

pub fn meets_deadlines(model: &Model, analysis: &Analysis) -> bool {
    model.apps.iter().zip(&analysis.apps).all(|(app, found)| found.holds || is_batch_job(app))
}

pub fn failure(model: &Model) -> &'static str {
    if model.apps.iter().any(|app| app.deadline.is_some()) {
        "No plan meets every deadline"
    } else {
        "No plan keeps up with this rate"
    }
}

const ASSUMING: &str =
    ", given pinned threads, pre-emptive priorities, these costs at worst, and items no closer than their periods.\n";

/// The figures of one application before and after, under a header.
pub fn comparison(Outcome { systems, analyses, .. }: &Outcome, at: usize) -> Vec<Vec<String>> {
    let columns = systems.iter().zip(analyses).map(|(system, analysis)| {
        let (found, threads) = (&analysis.apps[at], system.threads_of(at).iter());
        let cpus: std::collections::BTreeSet<usize> = threads.clone().map(|thread| thread.cpu).collect();
        let utilization = percent(found.stages.iter().map(|stage| stage.utilization).sum());
        let (app, is_on_pool) = (&system.model.apps[at], system.model.apps[at].pool);
        [
            if is_on_pool { "the pool's".to_owned() } else { threads.count().to_string() },
            if is_on_pool { system.model.cpus.len() } else { cpus.len() }.to_string(),
            utilization,
            if is_on_pool { "no bound".to_owned() } else { show_response(found.response) },
            if is_on_pool && is_batch_job(app) { "a batch job" } else { verdict(app, found) }.to_owned(),
            if is_on_pool { "no bound".to_owned() } else { show_rate(found.max_rate) },
            show_rate(found.mean_rate),
        ]
    });
    let (columns, names) = (
        Vec::from_iter(columns),
        ["threads", "CPUs", "utilization", "response", "verdict", "highest rate", "rate on mean costs"],
    );
    let rows = names
        .into_iter()
        .enumerate()
        .map(|(row, name)| vec![name.to_owned(), columns[0][row].clone(), columns[1][row].clone()]);
    [["", "before", "after"].map(String::from).into()].into_iter().chain(rows).collect()
}

pub fn plan(outcome: &Outcome) -> String {
    let mut text = String::new();
    for (at, app) in outcome.systems[1].model.apps.iter().enumerate() {
        text += &format!("{}\n{}\n{}\n\n", title(app), aligned(&comparison(outcome, at)), outcome.steps[at].join("\n"));
    }
    if outcome.are_costs_mean {
        text += "This goes by mean costs, so its responses are estimates and no bounds.\n";
    }
    if !outcome.obstacle.is_empty() {
        text +=
            &format!("{}; above is the nearest.\n{}\n", failure(outcome.systems[1].model), outcome.obstacle.join("\n"));
    }
    text
}
