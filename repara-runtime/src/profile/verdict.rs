//! How much faster a loop was than the plain one, what limits it, and the one thing to try.

use super::tally::{LoopKind, StageTally, Tally};
use crate::scheduler::{Order, Routing};
use repara_plan::units::{percent, show_time};

/// Seconds. Passing an item between threads takes a large part of a stage that is quicker than the first, and waking a
/// helper takes all that a call as short as the second could gain.
const SMALL_ITEM: f64 = 150e-9;
const SHORT_CALL: f64 = 100e-6;
/// A stage or a set of cores that is busy for this share of the time is full.
const FULL: f64 = 0.8;

pub(super) struct Verdict {
    pub speed_up: f64,
    /// The first sentence of a report.
    pub speed: String,
    pub limit: String,
    pub remedy: String,
}

/// Seconds of a stage.
struct Load<'a> {
    stage: &'a StageTally,
    on_cpu: f64,
    waiting: f64,
    /// Its workers mostly wait for one another.
    is_contended: bool,
}

impl<'a> Load<'a> {
    /// The loop has been on threads for `shared` seconds.
    fn of(stage: &'a StageTally, shared: f64) -> Self {
        let (on_cpu, waiting) = (stage.spent.on_cpu.as_secs_f64(), stage.spent.waiting.as_secs_f64());
        // A disk or a server keeps every item waiting. Under a lock one worker is always at work, and some items never wait.
        let (stalls, on_threads) = (&stage.samples.stalls, on_cpu - stage.inline.as_secs_f64());
        let is_one_at_work = (0.7..1.3).contains(&(on_threads / shared));
        let do_some_pass = !stalls.is_empty() && stalls.quantile(0.0) < stalls.mean() / 10.0;
        let is_contended = stage.shape.workers > 1 && waiting > on_threads / 2.0 && is_one_at_work && do_some_pass;
        Self { stage, on_cpu, waiting, is_contended }
    }

    fn work(&self) -> f64 {
        self.on_cpu + self.waiting
    }

    /// The least time in which it could do its work.
    fn span(&self) -> f64 {
        self.work() * self.stage.hottest_share().max(1.0 / self.stage.shape.workers as f64)
    }
}

struct Facts<'a> {
    tally: &'a Tally,
    loads: Vec<Load<'a>>,
    elapsed: f64,
    /// What the plain loop would take.
    plain: f64,
    is_inline: bool,
}

fn time(seconds: f64) -> String {
    show_time((seconds * 1e9).ceil() as u64)
}

pub(super) fn of(tally: &Tally) -> Verdict {
    let elapsed = tally.elapsed.as_secs_f64().max(1e-9);
    let loads = Vec::from_iter(tally.stages.iter().map(|stage| Load::of(stage, elapsed - tally.inline.as_secs_f64())));
    let inflation = tally.inflation();
    let plain_part = |load: &Load| match inflation {
        Some(inflation) => load.work() * load.stage.plain_share(inflation),
        None if load.is_contended => load.on_cpu,
        None => load.work(),
    };
    let plain = loads.iter().map(plain_part).sum::<f64>();
    let is_inline = tally.inline.as_secs_f64() > FULL * loads.iter().map(Load::work).sum::<f64>();
    let speed_up = match plain / elapsed {
        _ if is_inline || tally.outline.is_sequential => 1.0,
        // The plain loop would have waited for the same items, only less.
        gain if tally.is_paced() => gain.max(1.0),
        gain => gain,
    };
    let speed = match inflation {
        _ if is_inline || tally.outline.is_sequential => {
            "1.0 times as fast as the plain loop, since it ran on one thread".to_owned()
        }
        Some(_) => format!("about {speed_up:.1} times as fast as the plain loop"),
        None => format!("up to {speed_up:.1} times as fast as the plain loop, going by its stages' times"),
    };
    let facts = Facts { tally, loads, elapsed, plain, is_inline };
    let (limit, remedy) = facts.outside().or_else(|| facts.granularity()).unwrap_or_else(|| facts.stages());
    Verdict { speed_up, speed, limit, remedy }
}

/// A limit, and what to try.
type Finding = (String, String);

fn finding(limit: impl Into<String>, remedy: impl Into<String>) -> Finding {
    (limit.into(), remedy.into())
}

impl Facts<'_> {
    fn cores(&self) -> f64 {
        self.tally.outline.cpus as f64
    }

    fn on_cpus(&self) -> f64 {
        self.loads.iter().map(|load| load.on_cpu).sum::<f64>() + self.tally.routing.as_secs_f64()
    }

    fn work(&self) -> f64 {
        self.loads.iter().map(Load::work).sum::<f64>().max(1e-12)
    }

    fn slowest(&self) -> &Load<'_> {
        self.loads.iter().max_by(|one, other| one.span().total_cmp(&other.span())).expect("there is a source")
    }

    /// Limits that aren't in the loop's own code.
    fn outside(&self) -> Option<Finding> {
        let (tally, source) = (self.tally, &self.loads[0]);
        let for_input = (source.waiting + source.stage.spent.paced.as_secs_f64()) / self.elapsed;
        let computes = self.on_cpus() > self.work() / 2.0;
        let free_cores = tally.outline.cores.len() as f64 - tally.cores_of_others;
        Some(match () {
            () if source.stage.items_in == 0 => finding("there was no item", "some input"),
            () if tally.outline.is_sequential => finding("it was told to run sequentially", "a run without that"),
            () if for_input > 0.5 && self.loads[1..].iter().all(|load| load.span() < FULL * self.elapsed) => finding(
                format!("its input, for which the source waits {} of the time", percent(for_input.min(1.0))),
                "faster input, since the stages keep up",
            ),
            () if computes && tally.outline.cpus == 1 => finding("it has only one core", "more cores"),
            () if computes && free_cores < 0.75 * self.cores() && !self.has_small_items() => finding(
                format!(
                    "other processes keep {:.1} of its {} cores busy",
                    tally.cores_of_others,
                    tally.outline.cores.len()
                ),
                "again when the cores are free",
            ),
            () => return None,
        })
    }

    fn cost_of_item(&self) -> f64 {
        self.plain / self.tally.stages.iter().map(|stage| stage.items_in).max().unwrap_or(0).max(1) as f64
    }

    fn has_small_items(&self) -> bool {
        self.tally.outline.kind != LoopKind::Map && self.cost_of_item() < SMALL_ITEM
    }

    fn granularity(&self) -> Option<Finding> {
        let (runs, gain) = (self.tally.runs as f64, self.plain / self.elapsed);
        let (items, call) = (self.plain / self.cost_of_item() / runs, self.plain / runs);
        let routing = self.tally.routing.as_secs_f64() / self.on_cpus().max(1e-12);
        Some(match () {
            () if gain > FULL * self.cores() => return None,
            () if call < SHORT_CALL => finding(
                // The profile's own few microseconds are in that time.
                format!("its calls are too short to share out, at under {} each", time((call * 1e5).ceil() / 1e5)),
                "the attributes on a loop that calls this one",
            ),
            () if items < self.cores() => finding(
                format!("it has too few items, {items:.0} a call"),
                "smaller items, as with `#[stream(flatten)]`",
            ),
            () if self.has_small_items() => {
                let routing = if routing > 0.1 {
                    format!(", and routing them takes {}", percent(routing))
                } else {
                    String::new()
                };
                finding(
                    format!(
                        "its items are too small to pass between threads, at {} each{routing}",
                        time(self.cost_of_item())
                    ),
                    "larger items, such as chunks of them, or `#[map]` if their order doesn't matter",
                )
            }
            () => return None,
        })
    }

    fn stages(&self) -> Finding {
        let (slowest, inflation) = (self.slowest(), self.tally.inflation().unwrap_or(1.0));
        let (shape, share) = (&slowest.stage.shape, |load: &Load| percent(load.work() / self.work()));
        let name = format!("`{}`", shape.name);
        let is_full = slowest.span() > 0.7 * self.elapsed.min(self.work());
        let are_cores_full = self.on_cpus() > FULL * self.cores() * self.elapsed;
        let hottest = slowest.stage.hottest_share();
        match shape.farm {
            Some(_) if slowest.is_contended => finding(
                format!("the workers of {name} wait for one another, as on a lock"),
                "holding the lock for less time, or `state`, `reduce` or `private` in its place",
            ),
            _ if inflation > 1.3 && (are_cores_full || !is_full) => finding(
                format!(
                    "its stages take {inflation:.1} times as long on threads, which share memory, the allocator or a lock"
                ),
                match self.may_move_source() {
                    true => {
                        "less time under a lock if they take one, and else `#[stream(on = any)]`, so that the thread which allocates an item also frees it"
                    }
                    false => {
                        "less time under a lock if they take one, and else fewer allocations that one stage makes and another frees"
                    }
                },
            ),
            _ if are_cores_full => {
                let costliest =
                    self.loads.iter().max_by(|one, other| one.on_cpu.total_cmp(&other.on_cpu)).unwrap_or(slowest);
                finding(
                    format!("all {} cores are busy", self.tally.outline.cpus),
                    format!(
                        "making `{}` cheaper, which takes {} of the time",
                        costliest.stage.shape.name,
                        share(costliest)
                    ),
                )
            }
            None if is_full && std::ptr::eq(slowest, &self.loads[0]) => finding(
                format!("the source runs on one thread, and takes {} of the time", share(slowest)),
                "moving work from the source to a `#[farm]`",
            ),
            None if is_full => finding(
                format!("{name} runs one item at a time, and takes {} of the time", share(slowest)),
                "`#[farm]` on its costly part, with `hash(key)` and `state(..)` if it keeps state",
            ),
            Some((Routing::Hash, _)) if is_full && hottest * shape.workers as f64 > 1.0 => finding(
                format!("routing, since one key has {} of the items of {name}", percent(hottest)),
                "a finer key, or `on_the_fly` if the state is windows",
            ),
            Some(_) if is_full && slowest.waiting > slowest.on_cpu => finding(
                format!(
                    "the {} workers of {name} wait for {} of their time",
                    shape.workers,
                    percent(slowest.waiting / slowest.work())
                ),
                format!("more workers, as in `#[{}({})]`", self.farm_attribute(), 4 * shape.workers),
            ),
            Some(_) if is_full && shape.workers < self.tally.outline.cpus => finding(
                format!("{name} has only {} of the {} cores", shape.workers, self.tally.outline.cpus),
                "more workers, or leaving their number out",
            ),
            _ if self.has_been_preempted() => {
                finding("other threads take its cores for part of the time", "again when the cores are free")
            }
            _ if self.is_inline => finding(
                format!("threads were tried and gained nothing, with items of {} each", time(self.cost_of_item())),
                match self.may_move_source() {
                    true => {
                        "`#[stream(on = any)]` if the source allocates, and else larger items, such as chunks of them"
                    }
                    false => "larger items, such as chunks of them, and less memory that passes from stage to stage",
                },
            ),
            Some((Routing::RoundRobin | Routing::Directed, _)) => finding(
                format!("routing, since some workers of {name} get more work than others"),
                "the default routing, which gives an item to a worker that is free",
            ),
            Some((_, Order::Total)) if self.tally.outline.kind != LoopKind::Map => finding(
                "no stage is full, but the items behind a slow one wait for it",
                "a larger `Options::capacity`, or items of more even size",
            ),
            _ => finding(
                "no stage is full, but the threads wait for one another's items",
                "more items, of more even size",
            ),
        }
    }

    /// Whether the caller makes every item, though another thread could.
    fn may_move_source(&self) -> bool {
        let outline = &self.tally.outline;
        let has_caller_stage = outline.stages.iter().any(|stage| stage.is_caller);
        outline.kind == LoopKind::Stream
            && outline.is_on_pool
            && !(outline.is_carried || outline.is_source_free || has_caller_stage)
    }

    fn farm_attribute(&self) -> &'static str {
        if self.tally.outline.kind == LoopKind::Map { "map" } else { "farm" }
    }

    fn has_been_preempted(&self) -> bool {
        self.loads.iter().map(|load| load.stage.spent.preempted.as_secs_f64()).sum::<f64>() > self.work() / 4.0
    }
}

#[cfg(test)]
mod tests;
