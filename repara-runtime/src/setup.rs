//! A pipeline as it is declared, and the checks of its options against it.

use crate::cores::Allowed;
use crate::error::{Error, Fault};
use crate::options::{Cut, Options};
use crate::plan;
use std::cell::OnceCell;
use std::env;
use std::panic::Location;

const MOST_WORKERS: usize = 4096;
const MOST_CAPACITY: usize = 1 << 20;
const SEQUENTIAL: &str = "REPARA_SEQUENTIAL";

/// A pipeline's name, options and stages, as they are declared.
pub struct Setup {
    pub(crate) site: Site,
    pub(crate) options: Options,
    /// The stages that its plan is for.
    planned: Result<Option<Vec<String>>, String>,
    pub(crate) stages: Vec<(String, Kind)>,
    pub(crate) fans: Vec<usize>,
    sequential: Result<bool, String>,
    allowed: OnceCell<Allowed>,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Source,
    Kernel,
    Caller,
    Farm(Workers, Routing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Routing {
    Any,
    Keyed,
    /// The user's own, which may count on the number of workers.
    Custom,
}

/// Tells a loop from others of its name.
#[derive(Clone, PartialEq)]
pub(crate) struct Site {
    pub name: String,
    pub place: &'static Location<'static>,
    /// Among those of one function.
    nth: usize,
}

impl Site {
    /// Its name in reports and plans, given the loops that started before it.
    pub fn name_after<'a>(&self, earlier: impl Iterator<Item = &'a Self>) -> String {
        match earlier.filter(|other| other.name == self.name).count() {
            0 => self.name.clone(),
            namesakes => format!("{}#{}", self.name, namesakes + 1),
        }
    }
}

/// A farm's size, once the options and the machine have had their say.
#[derive(Clone, Copy)]
pub struct Workers {
    pub(crate) requested: usize,
    /// The loop asked for another number.
    is_resized: bool,
    /// None if the farm runs in the thread before it.
    pub(crate) threads: usize,
    /// Those that the threads are on, or 0 if they are here.
    pub(crate) hosts: usize,
}

impl Workers {
    /// How many sets of private values the farm needs.
    pub(crate) fn count(self) -> usize {
        self.threads.max(1)
    }

    pub(crate) fn is_auto(self) -> bool {
        self.requested == 0
    }
}

impl Setup {
    /// A pipeline of only a source, the `nth` loop of the calling function.
    #[track_caller]
    pub fn new(name: &str, nth: usize, options: &Options) -> Self {
        Self::unplanned(name, nth).with(options)
    }

    /// For a `#[map]`, which takes no options and has no plan.
    #[track_caller]
    pub fn unplanned(name: &str, nth: usize) -> Self {
        let sequential = match env::var_os(SEQUENTIAL).unwrap_or_default().to_string_lossy().as_ref() {
            "" | "0" => Ok(false),
            "1" => Ok(true),
            other => Err(other.to_owned()),
        };
        let (site, stages) =
            (Site { name: name.to_owned(), place: Location::caller(), nth }, vec![("source".to_owned(), Kind::Source)]);
        Self {
            site,
            options: Options::new(),
            planned: Ok(None),
            stages,
            fans: Vec::new(),
            sequential,
            allowed: OnceCell::new(),
        }
    }

    pub(crate) fn with(mut self, options: &Options) -> Self {
        let mut options = options.clone();
        self.planned = plan::find(&self.site, &options).and_then(|app| {
            let Some(app) = app else { return Ok(None) };
            plan::apply(&app, &self.allowed().cores, &mut options)?;
            Ok(Some(app.stages.into_iter().map(|stage| stage.name).collect()))
        });
        Self { options, ..self }
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.sequential != Ok(false) || self.options.sequential
    }

    /// Sizes a farm that asks for so many workers, where 0 leaves it to the runtime.
    pub fn workers(&self, farm: &str, asked: usize) -> Workers {
        let requested = self.options.workers.get(farm).copied().unwrap_or(asked);
        let threads = match requested {
            _ if !self.may_have_workers(farm, requested) => 0,
            0 => match self.options.pins.get(farm) {
                Some(cores) => cores.len(),
                None if self.allowed().parallelism == 1 => 0,
                None => self.allowed().parallelism,
            },
            _ => requested,
        };
        Workers { requested, is_resized: asked > 0 && requested != asked, threads, hosts: 0 }
    }

    /// Too many are refused when the loop starts.
    pub(crate) fn may_have_workers(&self, farm: &str, requested: usize) -> bool {
        !self.is_sequential() && !matches!(self.cut(farm), Some(Cut::Fused | Cut::Alone)) && requested <= MOST_WORKERS
    }

    pub(crate) fn note_routing(&mut self, farm: usize, how: Routing) {
        if let (_, Kind::Farm(_, routing)) = &mut self.stages[farm] {
            *routing = how;
        }
    }

    /// Returns the stage's index.
    pub(crate) fn declare(&mut self, name: &str, kind: Kind) -> usize {
        self.stages.push((name.to_owned(), kind));
        self.stages.len() - 1
    }

    /// The latest stage makes many items of each.
    pub(crate) fn fan_out(&mut self) {
        self.fans.push(self.stages.len() - 1);
    }

    pub(crate) fn allowed(&self) -> &Allowed {
        self.allowed.get_or_init(Allowed::here)
    }

    pub(crate) fn cut(&self, stage: &str) -> Option<Cut> {
        self.options.cuts.get(stage).copied()
    }

    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error { pipeline: self.site.name.clone(), fault }
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.sequential.clone().map_err(|value| Fault::BadVariable { name: SEQUENTIAL, value })?;
        let known = || self.stages.iter().map(|(name, _)| name);
        if let Some(planned) = self.planned.clone().map_err(Fault::Plan)?.filter(|planned| !planned.iter().eq(known()))
        {
            let [planned, own] = [planned, known().cloned().collect()].map(|names| names.join("`, `"));
            return Err(Fault::Plan(format!(
                "its plan is for the stages `{planned}`, but it has `{own}`: profile it again"
            )));
        }
        let in_range = |what: &dyn Fn() -> String, value, least, most| {
            (least..=most).contains(&value).then_some(()).ok_or_else(|| Fault::OutOfRange {
                what: what(),
                value,
                least,
                most,
            })
        };
        in_range(&|| "a queue's capacity".to_owned(), self.options.capacity.unwrap_or(1), 1, MOST_CAPACITY)?;
        for (index, (name, kind)) in self.stages.iter().enumerate() {
            if name.is_empty() || name.contains(char::is_control) {
                return Err(Fault::BadName(name.clone()));
            }
            if self.stages[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(Fault::RepeatedName(name.clone()));
            }
            let priority = self.options.priorities.get(name).map_or(1, |&priority| priority.into());
            in_range(&|| format!("the priority of `{name}`"), priority, 1, 99)?;
            match kind {
                Kind::Farm(workers, Routing::Custom) if workers.is_resized && workers.threads > 0 => {
                    return Err(Fault::Plan(format!(
                        "the workers of `{name}` cannot be changed, since its `route` may count on them"
                    )));
                }
                Kind::Source | Kind::Kernel | Kind::Caller if self.options.workers.contains_key(name) => {
                    return Err(Fault::NotAFarm(name.clone()));
                }
                Kind::Farm(workers, _) => {
                    in_range(&|| format!("the workers of `{name}`"), workers.requested, 0, MOST_WORKERS)?
                }
                Kind::Source | Kind::Caller if self.cut(name) == Some(Cut::Fused) => {
                    return Err(Fault::FusesFixedStage(name.clone()));
                }
                _ => {}
            }
        }
        let Options { cuts, pins, workers, priorities, min_gaps, .. } = &self.options;
        let is_collector =
            |stage: &&String| stage.strip_suffix(".collector").is_some_and(|farm| known().any(|name| name == farm));
        let pinned = pins.keys().filter(|stage| !is_collector(stage));
        let mut named = cuts.keys().chain(pinned).chain(workers.keys()).chain(priorities.keys()).chain(min_gaps.keys());
        match named.find(|&stage| !known().any(|name| name == stage)) {
            Some(stage) => Err(Fault::UnknownStage { stage: stage.clone(), known: known().cloned().collect() }),
            None => Ok(()),
        }
    }
}
