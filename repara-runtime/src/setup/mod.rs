//! A loop as it is declared, with its options and any plan, and the layout that follows from them.

mod by_stage;
mod check;
mod environment;
mod layout;
mod options;
#[cfg(feature = "plan")]
mod plan;
mod stage;

pub(crate) use environment::ENVIRONMENT;
#[cfg(feature = "gpu")]
pub(crate) use environment::Gpu;
pub(crate) use layout::Layout;
pub use options::{Options, Pinning};
pub use stage::Stage;
pub(crate) use stage::{Farm, Kind};

use crate::constants::AWAITING_WORKERS;
use crate::error::{Error, Fault};
use crate::profile::LoopId;
use crate::scheduler::Output;
use crate::sys::cores::Allowed;
use crate::sys::sync::Lock;
use options::Cut;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

pub(crate) const MOST_WORKERS: usize = 4096;

/// What the caller runs.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    /// The source, or else the one `caller` stage.
    Source,
    /// Any stage may run there, and the source elsewhere, as under `on = any`.
    Any,
    /// The source, and every `caller` stage.
    Thread,
    /// The same, and the farms that await, all in the polls of its task.
    Task,
}

/// Whether any thread may begin a header's items, and if so, which may read its values.
#[derive(Clone, Copy, PartialEq)]
pub enum Carriage {
    None,
    /// The source's own thread.
    ReadInPlace,
    ReadAnywhere,
}

static DEFAULTS: Options = Options::new();

/// Making one costs next to nothing, since a short call of a quick loop never looks at the rest.
pub struct Setup<'a> {
    pub(crate) id: LoopId<'a>,
    pub(crate) stages: &'a [Stage<'a>],
    given: &'a Options,
    /// A `#[map]` has no plan.
    is_map: bool,
    home: Home,
    pub(crate) has_ordered_effects: bool,
    /// Makes the console of a loop that prints. It is told whether the loop stays on this thread.
    pub(crate) output: Option<fn(bool) -> Arc<dyn Output>>,
    /// What a plan has made of the options, if there is one.
    options: OnceLock<Box<Result<Option<Options>, Fault>>>,
    allowed: OnceLock<Allowed>,
    /// For each farm that has hosts: its stage, their number, and that of their workers.
    hosts: Lock<Vec<(usize, usize, usize)>>,
}

impl<'a> Setup<'a> {
    /// The `nth` loop of a function, until [`here`](Self::here) gives its place.
    #[inline]
    pub fn new(name: &'a str, nth: usize, stages: &'a [Stage<'a>], options: Option<&'a Options>) -> Self {
        Self::at(LoopId { name: name.into(), place: Location::caller(), nth }, stages, options)
    }

    /// Its place is that of this call.
    #[track_caller]
    #[inline]
    pub fn here(mut self) -> Self {
        self.id.place = Location::caller();
        self
    }

    #[inline]
    pub(crate) fn at(id: LoopId<'a>, stages: &'a [Stage<'a>], options: Option<&'a Options>) -> Self {
        let (given, hosts) = (options.unwrap_or(&DEFAULTS), Lock::new(Vec::new()));
        let (options, allowed) = (OnceLock::new(), OnceLock::new());
        Self {
            id,
            stages,
            given,
            is_map: false,
            home: Home::Source,
            has_ordered_effects: false,
            output: None,
            options,
            allowed,
            hosts,
        }
    }

    /// For `on = caller`.
    #[must_use]
    #[inline]
    pub fn on_caller(self) -> Self {
        Self { home: Home::Thread, ..self }
    }

    /// For `on = any`.
    #[must_use]
    #[inline]
    pub fn on_any(self) -> Self {
        Self { home: Home::Any, ..self }
    }

    /// For a loop that awaits.
    #[must_use]
    #[inline]
    pub fn in_task(self) -> Self {
        Self { home: Home::Task, ..self }
    }

    /// For a loop whose items leave updates or text, to be applied in the program's order.
    #[must_use]
    #[inline]
    pub fn with_ordered_effects(self) -> Self {
        Self { has_ordered_effects: true, ..self }
    }

    /// For a `#[map]`.
    #[must_use]
    #[inline]
    pub fn of_map(self) -> Self {
        Self { is_map: true, ..self }
    }

    /// Whether nothing in the call asks for threads, or has to be checked.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        (std::ptr::eq(self.given, &DEFAULTS) || self.given.are_plain())
            && self.stages.iter().all(|stage| stage.as_farm().is_none_or(|farm| farm.workers == 0))
            && (!cfg!(feature = "cluster") || self.hosts.lock().is_empty())
    }

    /// The options, once any plan has had its say.
    fn planned(&self) -> Result<&Options, Fault> {
        let planned = self.options.get_or_init(|| {
            #[cfg(feature = "plan")]
            if !self.is_map && matches!(self.home, Home::Source | Home::Any) {
                return Box::new(plan::apply(&self.id, self.stages, self.given, || self.allowed()));
            }
            #[cfg(feature = "plan")]
            if self.home == Home::Thread {
                plan::name_in_plan(&self.id);
            }
            Box::new(
                check::no_plan_is_asked_for(self.is_map || matches!(self.home, Home::Thread | Home::Task))
                    .map(|()| None),
            )
        });
        (**planned).as_ref().map(|planned| planned.as_ref().unwrap_or(self.given)).map_err(Clone::clone)
    }

    /// A fault in the plan waits until the loop starts.
    pub(crate) fn options(&self) -> &Options {
        self.planned().unwrap_or(self.given)
    }

    pub(crate) fn allowed(&self) -> &Allowed {
        self.allowed.get_or_init(Allowed::here)
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.options().sequential
            || ENVIRONMENT.as_ref().is_ok_and(|environment| environment.is_sequential(self.id.place))
    }

    pub(crate) fn shuffle(&self) -> Option<u64> {
        ENVIRONMENT.as_ref().ok()?.shuffle
    }

    fn cut(&self, stage: usize) -> Option<Cut> {
        self.options().cuts.get(self.stages[stage].name).copied()
    }

    /// The workers that the attribute or the options ask for. 0 leaves it to the runtime.
    pub(crate) fn requested(&self, farm: usize) -> usize {
        let stage = &self.stages[farm];
        self.options().workers.get(stage.name).copied().or(stage.as_farm().map(|farm| farm.workers)).unwrap_or(0)
    }

    /// Too many are refused when the loop starts.
    pub(crate) fn may_have_workers(&self, farm: usize) -> bool {
        !self.is_sequential()
            && self.cut(farm).is_none_or(|cut| cut == Cut::Separate)
            && self.requested(farm) <= MOST_WORKERS
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn use_hosts(&self, farm: usize, hosts: usize, workers: usize) {
        self.hosts.lock().push((farm, hosts, workers));
    }

    /// The number of a farm's hosts, and of their workers.
    fn hosts(&self, farm: usize) -> Option<(usize, usize)> {
        self.hosts.lock().iter().find(|&&(stage, ..)| stage == farm).map(|&(_, hosts, workers)| (hosts, workers))
    }

    /// A farm's size, once the options and the machine have had their say. It is 0 if the farm runs as a sequential stage.
    pub(crate) fn workers(&self, farm: usize) -> usize {
        let cores = self.allowed().parallelism.max(if self.shuffle().is_some() { 2 } else { 1 });
        match (self.hosts(farm), self.requested(farm), self.options().pins.get(self.stages[farm].name)) {
            _ if !self.may_have_workers(farm) => 0,
            (Some((_, workers)), ..) => workers,
            (None, 0, _) if self.stages[farm].as_farm().is_some_and(|farm| farm.awaits) => AWAITING_WORKERS,
            (None, 0, Some(pins)) => pins.len(),
            (None, 0, None) if cores == 1 => 0,
            (None, 0, None) => cores,
            (None, requested, _) => requested,
        }
    }

    /// For a message.
    pub(crate) fn name_of(&self, stage: usize) -> String {
        let (name, place) = (&self.id.name, self.id.place);
        format!("stage `{}` of the loop `{name}`, at {}:{}", self.stages[stage].name, place.file(), place.line())
    }

    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error { pipeline: self.id.name.to_string(), fault }
    }
}
