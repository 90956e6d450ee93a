//! Maps roles to threads, and threads to cores, before any item is read.

use crate::cores::{Allowed, Hold};
use crate::error::Fault;
use crate::options::{Cut, Options, Pinning, Wait};
use crate::profile::{self, Waits};
use crate::setup::{Kind, Setup, Workers};
use std::sync::Arc;

/// One thread.
#[derive(Clone)]
pub(crate) struct Seat {
    pub name: String,
    pub core: Option<usize>,
    pub priority: Option<u8>,
    /// If the run is watched.
    pub waits: Option<Arc<Waits>>,
}

impl Seat {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), core: None, priority: None, waits: None }
    }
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
    pub is_watched: bool,
    _hold: Hold,
}

impl Setup {
    /// `None` if the calling thread does everything.
    pub(crate) fn layout(&self) -> Result<Option<Layout>, Fault> {
        self.check()?;
        let Options { profile, deadline, min_gaps, priorities, .. } = &self.options;
        let is_watched = profile.is_some() || deadline.is_some() || !min_gaps.is_empty() || profile::is_asked_for();
        let has_caller = self.stages.iter().any(|(_, kind)| matches!(kind, Kind::Caller));
        // The network has threads of its own, which would inherit a pin.
        let has_hosts = self.stages.iter().any(|(_, kind)| matches!(kind, Kind::Farm(Workers { hosts: 1.., .. }, _)));
        let mut stages = match self.is_sequential() {
            false => self.place()?,
            true if is_watched && !has_caller => [Some(Seat::named("source"))]
                .into_iter()
                .chain(self.stages[1..].iter().map(|_| None))
                .map(|own| Placement { own, ..Placement::default() })
                .collect(),
            true => return Ok(None),
        };
        let mut seats: Vec<&mut Seat> = stages
            .iter_mut()
            .flat_map(|stage| stage.own.iter_mut().chain(&mut stage.workers).chain(&mut stage.collector))
            .collect();
        seats.iter_mut().for_each(|seat| seat.waits = is_watched.then(Arc::default));
        let hold = if !self.options.pins.is_empty() {
            Hold::these(seats.iter().filter_map(|seat| seat.core).collect())
        } else if seats.len() == 1 && !is_watched && priorities.is_empty() {
            return Ok(None);
        } else if self.options.pinning == Pinning::Auto && seats.len() > 1 && !has_hosts {
            let hold = Hold::free(self.allowed(), seats.len());
            seats.iter_mut().zip(hold.cores()).for_each(|(seat, &core)| seat.core = Some(core));
            hold
        } else {
            Hold::default()
        };
        let is_crowded = has_hosts || seats.len() > self.allowed().parallelism;
        Ok(Some(Layout {
            is_crowded,
            stages,
            fans: self.fans.clone(),
            allowed: self.allowed().clone(),
            is_adaptive: !is_watched && !has_hosts && self.is_adaptive(),
            is_watched,
            _hold: hold,
        }))
    }

    /// The loop has a farm, and nothing in it asks for particular threads. An inner loop couldn't be paused.
    fn is_adaptive(&self) -> bool {
        let Options { pins, cuts, priorities, wait, .. } = &self.options;
        let kinds = || self.stages.iter().map(|(_, kind)| kind);
        kinds().any(|kind| matches!(kind, Kind::Farm(..)))
            && !kinds().any(|kind| matches!(kind, Kind::Caller | Kind::Farm(Workers { requested: 1.., .. }, _)))
            && self.fans.is_empty()
            && pins.is_empty()
            && cuts.is_empty()
            && priorities.is_empty()
            && *wait != Wait::Spin
    }

    fn place(&self) -> Result<Vec<Placement>, Fault> {
        let mut placements: Vec<Placement> = Vec::with_capacity(self.stages.len());
        for (index, (name, kind)) in self.stages.iter().enumerate() {
            let pins = self.pins(name)?;
            let priority = self.options.priorities.get(name).copied();
            let on = |cores: Option<&[usize]>, name: String, nth: usize| Seat {
                name,
                core: cores.map(|cores| cores[nth % cores.len()]),
                priority,
                waits: None,
            };
            let seat = |name: String, nth: usize| on(pins, name, nth);
            let follows_farm = index.checked_sub(1).map(|before| &self.stages[before]).is_some_and(|(farm, kind)| {
                matches!(kind, Kind::Farm(..)) && !matches!(self.cut(farm), Some(Cut::Fused | Cut::Alone))
            });
            let mut placement = Placement::default();
            match (kind, self.cut(name)) {
                (Kind::Farm(workers, _), cut) if workers.threads > 0 => {
                    placement.own = (cut == Some(Cut::Separate)).then(|| on(None, format!("{name}.emitter"), 0));
                    let here = if workers.hosts > 0 { workers.hosts } else { workers.threads };
                    placement.workers = (0..here).map(|nth| seat(format!("{name}.{nth}"), nth)).collect();
                    let collector = format!("{name}.collector");
                    placement.collector = Some(on(self.pins(&collector)?, collector, 0));
                }
                (Kind::Kernel, None) | (Kind::Kernel | Kind::Farm(..), Some(Cut::Fused))
                    if placements[index - 1].collector.is_some() =>
                {
                    placements[index - 1].collector = Some(seat(name.clone(), 0));
                }
                (Kind::Source | Kind::Caller, _) | (_, Some(Cut::Separate | Cut::Alone)) => {
                    placement.own = Some(seat(name.clone(), 0))
                }
                // A farm that the runtime chose to inline takes the stage after it along.
                (Kind::Kernel, None) if !follows_farm || pins.is_some() || priority.is_some() => {
                    placement.own = Some(seat(name.clone(), 0))
                }
                _ if pins.is_some() || priority.is_some() => return Err(Fault::PinsFusedStage(name.clone())),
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
