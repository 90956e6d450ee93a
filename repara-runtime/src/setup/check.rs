//! Finds options that don't fit the loop, before any item is read.

use super::environment::ENVIRONMENT;
use super::options::{Cut, MOST_CAPACITY};
use super::{Kind, MOST_WORKERS, Options, Setup};
use crate::error::{ErrorKind, Fault};
use crate::scheduler::Routing;
use std::ops::RangeInclusive;

/// An item names its next stage in one byte.
const MOST_STAGES: usize = 250;

pub(super) fn refuse<T>(cause: String) -> Result<T, Fault> {
    Err(ErrorKind::Options.because(cause))
}

fn in_range(what: std::fmt::Arguments, value: usize, range: RangeInclusive<usize>) -> Result<(), Fault> {
    match range.contains(&value) {
        true => Ok(()),
        false => refuse(format!("{what} must be from {} to {}, not {value}", range.start(), range.end())),
    }
}

/// For a build that can't read one.
pub(super) fn no_plan_is_asked_for(is_map: bool) -> Result<(), Fault> {
    match is_map || std::env::var_os("REPARA_PLAN").is_none_or(|path| path.is_empty()) {
        true => Ok(()),
        false => {
            Err(ErrorKind::Plan
                .because("REPARA_PLAN is set, but this program was built without repara's feature `plan`"))
        }
    }
}

impl Setup<'_> {
    pub(crate) fn check(&self) -> Result<(), Fault> {
        ENVIRONMENT.as_ref().map_err(Clone::clone)?.note_start(&self.id);
        let Options { cuts, pins, workers, priorities, min_gaps, capacity, .. } = self.planned()?;
        in_range(format_args!("a queue's capacity"), capacity.unwrap_or(1), 1..=MOST_CAPACITY)?;
        in_range(format_args!("the number of stages"), self.stages.len(), 1..=MOST_STAGES)?;
        (0..self.stages.len())
            .filter(|&at| self.stages[at].kind != Kind::Hidden)
            .try_for_each(|at| self.check_stage(at))?;
        let known = || self.stages.iter().filter(|stage| stage.kind != Kind::Hidden).map(|stage| stage.name);
        let is_collector =
            |stage: &&str| stage.strip_suffix(".collector").is_some_and(|farm| known().any(|name| name == farm));
        let pinned = pins.stages().filter(|stage| !is_collector(stage));
        let mut named =
            cuts.stages().chain(pinned).chain(workers.stages()).chain(priorities.stages()).chain(min_gaps.stages());
        if let Some(stage) = named.find(|&stage| !known().any(|name| name == stage)) {
            let known = Vec::from_iter(known()).join("`, `");
            return refuse(format!("the options name a stage `{stage}`, but its stages are `{known}`"));
        }
        pins.iter().try_for_each(|(stage, cores)| self.check_pins(stage, cores))
    }

    fn check_stage(&self, at: usize) -> Result<(), Fault> {
        let (name, options) = (self.stages[at].name, self.options());
        if name.is_empty() || name.contains(char::is_control) {
            return refuse(format!("the stage name {name:?} is empty or holds a control character"));
        }
        if self.stages[..at].iter().any(|earlier| earlier.name == name) {
            return refuse(format!("two stages are named `{name}`"));
        }
        let priority = options.priorities.get(name).map_or(1, |&priority| priority.into());
        in_range(format_args!("the priority of `{name}`"), priority, 1..=99)?;
        match self.stages[at].kind {
            Kind::Farm(farm)
                if farm.routing == Routing::Directed
                    && ![0, self.requested(at)].contains(&farm.workers)
                    && self.workers(at) > 0 =>
            {
                refuse(format!("the workers of `{name}` cannot be changed, since its `route` may count on them"))
            }
            Kind::Farm(_) => in_range(format_args!("the workers of `{name}`"), self.requested(at), 0..=MOST_WORKERS),
            _ if options.workers.get(name).is_some() => {
                refuse(format!("stage `{name}` is given workers, but it is no farm"))
            }
            Kind::Source | Kind::Caller if self.cut(at) == Some(Cut::Fused) => {
                refuse(format!("stage `{name}` cannot be fused: the source and a `caller` stage each keep a thread"))
            }
            _ => Ok(()),
        }
    }

    fn check_pins(&self, stage: &str, cores: &[usize]) -> Result<(), Fault> {
        if self.is_sequential() {
            return Ok(());
        }
        let allowed = &self.allowed().cores;
        match cores.iter().find(|core| !allowed.contains(core)) {
            Some(core) => {
                refuse(format!("stage `{stage}` is pinned to core {core}, but the cores allowed are {allowed:?}"))
            }
            None if cores.is_empty() => refuse(format!("stage `{stage}` is pinned to an empty list of cores")),
            None => Ok(()),
        }
    }
}
