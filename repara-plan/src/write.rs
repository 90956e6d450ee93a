//! A model as its file. Defaults are left out.

use crate::model::{App, Cluster, Model, Stage, VERSION};
use crate::units::{Nanos, exact_rate, exact_time};
use std::fmt::{self, Display, Formatter};

/// Names have no control characters.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

fn time(time: Nanos) -> String {
    quoted(&exact_time(time))
}

fn speeds(speeds: &[f64]) -> String {
    if speeds.iter().all(|&speed| speed == 1.0) { speeds.len().to_string() } else { format!("{speeds:?}") }
}

fn cpus(cpus: &[usize]) -> Option<String> {
    match cpus {
        [] => None,
        [only] => Some(only.to_string()),
        _ => Some(format!("{cpus:?}")),
    }
}

fn entries<const N: usize>(f: &mut Formatter<'_>, entries: [(&str, Option<String>); N]) -> fmt::Result {
    entries.into_iter().try_for_each(|(key, value)| value.map_or(Ok(()), |value| writeln!(f, "{key} = {value}")))
}

impl Display for Model {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        entries(
            f,
            [("version", Some(VERSION.to_string())), ("cpus", Some(speeds(&self.cpus))), ("hop", Some(time(self.hop)))],
        )?;
        self.cluster.iter().try_for_each(|only| cluster(f, only))?;
        for app in &self.apps {
            // A period is exact where a rate, such as that of 3 ms, is not.
            let rate = exact_rate(app.rate());
            let is_period = app.period.fract() == 0.0 && crate::units::period_of_rate(&rate) != Ok(app.period);
            writeln!(f, "\n[[app]]")?;
            entries(
                f,
                [
                    ("name", Some(quoted(&app.name))),
                    if is_period { ("period", Some(time(app.period as Nanos))) } else { ("rate", Some(quoted(&rate))) },
                    ("deadline", app.deadline.map(time)),
                    ("pin", (!app.pin && !app.pool).then(|| false.to_string())),
                    ("pool", app.pool.then(|| true.to_string())),
                ],
            )?;
            app.stages.iter().enumerate().try_for_each(|(place, each)| stage(f, app, place, each))?;
        }
        Ok(())
    }
}

fn cluster(f: &mut Formatter<'_>, cluster: &Cluster) -> fmt::Result {
    writeln!(f, "\n[cluster]")?;
    entries(
        f,
        [
            ("cpus", Some(speeds(&cluster.cpus))),
            ("hosts", (cluster.hosts > 1).then(|| cluster.hosts.to_string())),
            ("hop", Some(time(cluster.hop))),
            ("latency", Some(cluster.latency).filter(|&latency| latency > 0).map(time)),
        ],
    )
}

fn stage(f: &mut Formatter<'_>, app: &App, place: usize, stage: &Stage) -> fmt::Result {
    let flag = |is_set: bool| is_set.then(|| true.to_string());
    let after = || {
        format!(
            "[{}]",
            stage.after.iter().map(|&before| quoted(&app.stages[before].name)).collect::<Vec<_>>().join(", ")
        )
    };
    writeln!(f, "\n[[app.stage]]")?;
    entries(
        f,
        [
            ("name", Some(quoted(&stage.name))),
            ("cost", Some(time(stage.cost))),
            ("mean_cost", stage.mean_cost.map(time)),
            ("after", (stage.after != Vec::from_iter(place.checked_sub(1))).then(after)),
            ("passes", (stage.passes != 1.0).then(|| format!("{:?}", stage.passes))),
            ("replicable", flag(stage.replicable)),
            ("hottest", (stage.hottest > 0.0).then(|| format!("{:?}", stage.hottest))),
            ("caller", flag(stage.caller)),
            ("cluster", flag(stage.cluster)),
            ("blocking", Some(stage.blocking).filter(|&blocking| blocking > 0).map(time)),
            ("waits", Some(stage.waits).filter(|&waits| waits > 0).map(time)),
            ("fused", flag(stage.fused)),
            ("workers", (stage.workers > 1).then(|| stage.workers.to_string())),
            ("cpu", cpus(&stage.cpu)),
            ("proxy_cpu", cpus(&stage.proxy_cpu)),
            ("collector_cpu", stage.collector_cpu.map(|cpu| cpu.to_string())),
            ("priority", stage.priority.map(|priority| priority.to_string())),
            ("min_gap", stage.min_gap.map(time)),
        ],
    )
}
