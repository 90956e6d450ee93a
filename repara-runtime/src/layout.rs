//! Maps roles to threads, and threads to cores, before any item is read.

use crate::cores::{Allowed, Hold};
use crate::error::{Error, Fault};
use crate::options::{Cut, Options, Pinning, Wait};
use std::cell::OnceCell;
use std::env;

const MOST_WORKERS: usize = 4096;
const MOST_CAPACITY: usize = 1 << 20;
const SEQUENTIAL: &str = "REPARA_SEQUENTIAL";

/// A pipeline's name, options and stages, as they are declared.
pub struct Setup {
    pub(crate) name: String,
    pub(crate) options: Options,
    stages: Vec<(String, Kind)>,
    fans: Vec<usize>,
    sequential: Result<bool, String>,
    allowed: OnceCell<Allowed>,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Source,
    Kernel,
    Caller,
    Farm(Workers),
}

/// A farm's size, once the options and the machine have had their say.
#[derive(Clone, Copy)]
pub struct Workers {
    requested: usize,
    /// None if the farm runs in the thread before it.
    threads: usize,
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

/// One thread.
pub(crate) struct Seat {
    pub name: String,
    pub core: Option<usize>,
}

/// The threads of one stage.
#[derive(Default)]
pub(crate) struct Placement {
    /// Runs the source, the kernel or the farm's emitter. Without it, the thread before does.
    pub own: Option<Seat>,
    pub workers: Vec<Seat>,
    pub collector: Option<Seat>,
}

pub(crate) struct Layout {
    pub stages: Vec<Placement>,
    /// The stages that flatten.
    pub fans: Vec<usize>,
    pub allowed: Allowed,
    /// The runtime may do without the threads whenever that is faster.
    pub is_adaptive: bool,
    /// There are more threads than can run at once.
    pub is_crowded: bool,
    _hold: Hold,
}

impl Setup {
    /// A pipeline of only a source.
    pub fn new(name: &str, options: &Options) -> Self {
        let sequential = match env::var_os(SEQUENTIAL).unwrap_or_default().to_string_lossy().as_ref() {
            "" | "0" => Ok(options.sequential),
            "1" => Ok(true),
            other => Err(other.to_owned()),
        };
        let stages = vec![("source".to_owned(), Kind::Source)];
        Self {
            name: name.to_owned(),
            options: options.clone(),
            stages,
            fans: Vec::new(),
            sequential,
            allowed: OnceCell::new(),
        }
    }

    /// Sizes a farm that asks for `requested` workers, where 0 leaves it to the runtime.
    pub fn workers(&self, farm: &str, requested: usize) -> Workers {
        let threads = match requested {
            _ if self.sequential != Ok(false) || self.cut(farm) == Some(Cut::Fused) => 0,
            0 => match self.options.pins.get(farm) {
                Some(cores) => cores.len(),
                None if self.allowed().parallelism == 1 => 0,
                None => self.allowed().parallelism,
            },
            1..=MOST_WORKERS => requested,
            _ => 0,
        };
        Workers { requested, threads }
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

    fn allowed(&self) -> &Allowed {
        self.allowed.get_or_init(Allowed::here)
    }

    fn cut(&self, stage: &str) -> Option<Cut> {
        self.options.cuts.get(stage).copied()
    }

    /// `None` if the calling thread does everything.
    pub(crate) fn layout(&self) -> Result<Option<Layout>, Fault> {
        self.check()?;
        if self.sequential == Ok(true) {
            return Ok(None);
        }
        let mut stages = self.place()?;
        let mut seats: Vec<&mut Seat> = stages
            .iter_mut()
            .flat_map(|stage| stage.own.iter_mut().chain(&mut stage.workers).chain(&mut stage.collector))
            .collect();
        let hold = if !self.options.pins.is_empty() {
            Hold::these(seats.iter().filter_map(|seat| seat.core).collect())
        } else if seats.len() == 1 {
            return Ok(None);
        } else if self.options.pinning == Pinning::Auto {
            let hold = Hold::free(self.allowed(), seats.len());
            seats.iter_mut().zip(hold.cores()).for_each(|(seat, &core)| seat.core = Some(core));
            hold
        } else {
            Hold::default()
        };
        let is_crowded = seats.len() > self.allowed().parallelism;
        Ok(Some(Layout {
            is_crowded,
            stages,
            fans: self.fans.clone(),
            allowed: self.allowed().clone(),
            is_adaptive: self.is_adaptive(),
            _hold: hold,
        }))
    }

    /// The loop has a farm, and nothing in it asks for particular threads. An inner loop couldn't be paused.
    fn is_adaptive(&self) -> bool {
        let Options { pins, cuts, wait, .. } = &self.options;
        let kinds = || self.stages.iter().map(|(_, kind)| kind);
        kinds().any(|kind| matches!(kind, Kind::Farm(_)))
            && !kinds().any(|kind| matches!(kind, Kind::Caller | Kind::Farm(Workers { requested: 1.., .. })))
            && self.fans.is_empty()
            && pins.is_empty()
            && cuts.is_empty()
            && *wait != Wait::Spin
    }

    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error { pipeline: self.name.clone(), fault }
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.sequential.clone().map_err(|value| Fault::BadVariable { name: SEQUENTIAL, value })?;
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
            match kind {
                Kind::Farm(workers) => {
                    in_range(&|| format!("the workers of `{name}`"), workers.requested, 0, MOST_WORKERS)?
                }
                Kind::Source | Kind::Caller if self.cut(name) == Some(Cut::Fused) => {
                    return Err(Fault::FusesFixedStage(name.clone()));
                }
                _ => {}
            }
        }
        let known = || self.stages.iter().map(|(name, _)| name);
        let mut named = self.options.cuts.keys().chain(self.options.pins.keys());
        match named.find(|&stage| !known().any(|name| name == stage)) {
            Some(stage) => Err(Fault::UnknownStage { stage: stage.clone(), known: known().cloned().collect() }),
            None => Ok(()),
        }
    }

    fn place(&self) -> Result<Vec<Placement>, Fault> {
        let mut placements: Vec<Placement> = Vec::with_capacity(self.stages.len());
        for (index, (name, kind)) in self.stages.iter().enumerate() {
            let pins = self.pins(name)?;
            let seat = |name: String, nth: usize| Seat { name, core: pins.map(|cores| cores[nth % cores.len()]) };
            let unpinned = |role: &str| Seat { name: format!("{name}.{role}"), core: None };
            let follows_farm = index
                .checked_sub(1)
                .map(|before| &self.stages[before])
                .is_some_and(|(farm, kind)| matches!(kind, Kind::Farm(_)) && self.cut(farm) != Some(Cut::Fused));
            let mut placement = Placement::default();
            match (kind, self.cut(name)) {
                (Kind::Farm(workers), cut) if workers.threads > 0 => {
                    placement.own = (cut == Some(Cut::Separate)).then(|| unpinned("emitter"));
                    placement.workers = (0..workers.threads).map(|nth| seat(format!("{name}.{nth}"), nth)).collect();
                    placement.collector = Some(unpinned("collector"));
                }
                (Kind::Kernel, None | Some(Cut::Fused)) if placements[index - 1].collector.is_some() => {
                    placements[index - 1].collector = Some(seat(name.clone(), 0));
                }
                (Kind::Source | Kind::Caller, _) | (_, Some(Cut::Separate)) => {
                    placement.own = Some(seat(name.clone(), 0))
                }
                // A farm that the runtime chose to inline takes the stage after it along.
                (Kind::Kernel, None) if !follows_farm || pins.is_some() => placement.own = Some(seat(name.clone(), 0)),
                _ if pins.is_some() => return Err(Fault::PinsFusedStage(name.clone())),
                _ => {}
            }
            placements.push(placement);
        }
        Ok(placements)
    }

    fn pins(&self, stage: &str) -> Result<Option<&[usize]>, Fault> {
        let Some(cores) = self.options.pins.get(stage) else { return Ok(None) };
        let allowed = &self.allowed().cores;
        match cores.iter().find(|core| !allowed.contains(core)) {
            Some(&core) => Err(Fault::CoreNotAllowed { stage: stage.to_owned(), core, allowed: allowed.to_vec() }),
            None if cores.is_empty() => Err(Fault::NoCores(stage.to_owned())),
            None => Ok(Some(cores)),
        }
    }
}
