//! A profile's figures, as users see them.

use super::device::DeviceReport;
use super::tally::{LoopKind, Spread, StageTally, Tally};
use super::verdict;
use crate::scheduler::{Order, Routing};
use repara_plan::aligned;
use repara_plan::units::{percent, show_rate, show_time};
use std::{fmt, time::Duration};

/// One loop's figures, over all its runs. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The loop's name, with `#2` and so on if an earlier loop has it too.
    pub name: String,
    /// How many times it has started.
    pub runs: u64,
    /// The time that it has run for.
    pub elapsed: Duration,
    /// The part of that in which it ran inline, on its caller alone.
    pub inline: Duration,
    /// The CPU time of its emitters and collectors.
    pub routing: Duration,
    /// How many times as fast as the plain loop it was. That is an estimate, from its stages' times and its stretches inline.
    pub speed_up: f64,
    /// From the source on.
    pub stages: Vec<StageReport>,
    /// From the source's handing an item on, or from when it was [due](super::wait_until), until the last stage has finished
    /// with it. `None` if no sampled item has.
    pub latency: Option<Times>,
    /// The items whose latency was above [the deadline](crate::Options::deadline), if there is one.
    pub deadline_misses: Option<u64>,
    /// What limits the loop, and what to try.
    pub advice: String,
    /// The first line of the table.
    speed: String,
}

/// One stage's figures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageReport {
    /// As in [`Options`](crate::Options).
    pub name: String,
    /// How many threads may run it at once. It is 0 if it is fused with the stage before.
    pub threads: usize,
    /// The items that it has taken.
    pub items_in: u64,
    /// Those that it has handed on.
    pub items_out: u64,
    /// The CPU time for one item taken. The mean is of all the items, and the others are of a sample.
    pub cost: Times,
    /// The share of the time that it kept its thread busy, or a worker on average.
    pub load: f64,
    /// How long it ran nothing, for want of room in the next queue.
    pub blocked: Duration,
    /// How long it ran nothing, for want of items.
    pub starved: Duration,
    /// The mean number of items that waited for it.
    pub queued: f64,
    /// Where its threads last ran.
    pub cores: Vec<usize>,
    /// For a farm that has workers, what its emitter and its collector do.
    pub farm: Option<String>,
    /// For a farm with `target(gpu)`.
    pub device: Option<DeviceReport>,
}

/// A spread of times, to two digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// The mean.
    pub mean: Duration,
    /// All but one in a hundred are no longer than this.
    pub p99: Duration,
    /// The longest that was seen.
    pub max: Duration,
}

impl Times {
    fn of(spread: &Spread, times: f64) -> Self {
        let [mean, p99, max] = [spread.mean(), spread.quantile(0.99), spread.quantile(1.0)]
            .map(|time| Duration::from_nanos((time * times).round() as u64));
        Self { mean, p99, max }
    }

    fn shown(self) -> [String; 3] {
        [self.mean, self.p99, self.max].map(shown)
    }
}

fn shown(time: Duration) -> String {
    show_time(time.as_nanos() as u64)
}

fn roles(routing: Routing, workers: usize, order: Order) -> String {
    let emitter = match routing {
        Routing::OnDemand => "on demand",
        Routing::RoundRobin => "in turn",
        Routing::Hash => "by key",
        Routing::Directed => "by its route",
    };
    let collector = match order {
        Order::Total => "in order",
        Order::ByKey => "in order within each key",
        Order::Any => "as they come",
    };
    let plural = if workers == 1 { "" } else { "s" };
    format!("the emitter deals {emitter} to {workers} worker{plural}, and the collector hands results on {collector}")
}

impl StageReport {
    pub(super) fn of(stage: &StageTally, elapsed: Duration) -> Self {
        let StageTally { shape, samples, items_in, items_out, blocked, starved, spent, queued, .. } = stage;
        let (mean, sampled) =
            (spent.on_cpu.div_f64((*items_in).max(1) as f64), Times::of(&samples.costs, stage.stretches()));
        Self {
            name: shape.name.clone(),
            threads: if shape.is_fused { 0 } else { shape.workers },
            items_in: *items_in,
            items_out: *items_out,
            cost: Times { mean, p99: sampled.p99.max(mean), max: sampled.max.max(mean) },
            load: spent.on_cpu.as_secs_f64() / shape.workers as f64 / elapsed.as_secs_f64().max(1e-9),
            blocked: *blocked,
            starved: *starved,
            queued: queued.0 as f64 / queued.1.max(1) as f64,
            cores: stage.cores.clone(),
            device: stage.device.clone(),
            farm: shape.farm.filter(|_| !shape.is_fused).map(|(routing, order)| roles(routing, shape.workers, order)),
        }
    }
}

impl Report {
    pub(super) fn of(name: &str, tally: &Tally) -> Self {
        let stages: Vec<_> = tally.stages.iter().map(|stage| StageReport::of(stage, tally.elapsed)).collect();
        let (verdict, is_map) = (verdict::of(tally), tally.outline.kind == LoopKind::Map);
        Self {
            inline: tally.inline,
            routing: tally.routing,
            speed_up: verdict.speed_up,
            speed: format!("{}`{name}`: {}.", if is_map { "The map in " } else { "" }, verdict.speed),
            name: name.to_owned(),
            runs: tally.runs,
            elapsed: tally.elapsed,
            latency: (!tally.latencies.is_empty()).then(|| Times::of(&tally.latencies, 1.0)),
            deadline_misses: tally.outline.deadline.map(|_| tally.misses),
            advice: format!("Limit: {}.\nTry: {}.", verdict.limit, verdict.remedy),
            stages,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (items, runs) =
            (self.stages[0].items_in, if self.runs > 1 { format!(" over {} runs", self.runs) } else { String::new() });
        let (rate, inline) = (items as f64 / self.elapsed.as_secs_f64(), self.inline.div_duration_f64(self.elapsed));
        writeln!(f, "{}\n{}\n", self.speed, self.advice)?;
        write!(f, "`{}`: {items} items in {}{runs}, at {}", self.name, shown(self.elapsed), show_rate(rate))?;
        writeln!(f, "; inline for {} of that; routing took {}", percent(inline), shown(self.routing))?;
        let header =
            "stage threads in out mean p99 max load blocked starved queue core".split(' ').map(String::from).collect();
        let rows = self.stages.iter().map(|stage| {
            let threads = if stage.threads == 0 { "fused".to_owned() } else { stage.threads.to_string() };
            let waits = [stage.blocked, stage.starved].map(|time| percent(time.div_duration_f64(self.elapsed)));
            let cores = stage.cores.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            let counts = [stage.name.clone(), threads, stage.items_in.to_string(), stage.items_out.to_string()];
            [&counts[..], &stage.cost.shown(), &[percent(stage.load)], &waits, &[format!("{:.0}", stage.queued), cores]]
                .concat()
        });
        f.write_str(&aligned(&[header].into_iter().chain(rows).collect::<Vec<_>>()))?;
        for stage in &self.stages {
            stage.farm.iter().try_for_each(|roles| writeln!(f, "`{}`: {roles}", stage.name))?;
            stage.device.iter().try_for_each(|device| writeln!(f, "`{}`: {device}", stage.name))?;
        }
        if let Some([mean, p99, max]) = self.latency.map(Times::shown) {
            let misses = self.deadline_misses.map_or(String::new(), |misses| format!("; {misses} missed the deadline"));
            writeln!(f, "latency: mean {mean}, p99 {p99}, max {max}{misses}")?;
        }
        Ok(())
    }
}
