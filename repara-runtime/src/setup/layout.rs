//! Says where each stage runs: on the pool, or on threads of the loop's own that may be pinned.

use super::check::refuse;
use super::options::Cut;
use super::{Carriage, Home, Kind, Options, Pinning, Setup};
use crate::error::Fault;
use crate::pool::Needs;
use crate::profile::{self, Description, LoopKind, Outline, Watcher};
use crate::scheduler::{Order, Routing};
use crate::scheduler::{Place, Role, Settings, StageShape, Wait};
use crate::sys::cores::{self, Allowed, Hold};
use crate::sys::{os, warn};
use std::sync::Once;

const IN_FLIGHT_WHEN_SHUFFLED: usize = 256;

/// A thread that a stage has to itself.
pub(crate) struct Seat {
    pub name: String,
    pub role: Role,
    core: Option<usize>,
    priority: Option<u8>,
}

impl Seat {
    /// Pins this thread and raises its priority, until the result is dropped.
    pub fn take(&self, allowed: &Allowed) -> impl Sized + use<> {
        static WARNING: Once = Once::new();
        let refused = |error: &_| {
            WARNING.call_once(|| warn(format_args!("priorities cannot be set, so the threads run without: {error}")));
        };
        let pinned = self.core.and_then(|core| allowed.pin(core));
        (self.priority.and_then(|priority| os::Policy::raise(priority).inspect_err(refused).ok()), pinned)
    }
}

pub(crate) struct Layout {
    pub stages: Vec<StageShape>,
    pub settings: Settings,
    /// The caller's is among them. There are none on the pool.
    pub seats: Vec<Seat>,
    /// If it is profiled, or keeps a deadline or a gap.
    pub watcher: Option<Watcher>,
    /// Its deadline or its gaps concern every item, so none may run inline.
    watches_each_item: bool,
    /// The runtime may run it on its caller alone, whenever that is faster.
    pub is_tuned: bool,
    _hold: Hold,
}

impl Layout {
    /// Whether it is no more than the plain loop.
    pub fn is_inline(&self) -> bool {
        let is_seated = self.seats.iter().any(|seat| seat.core.is_some() || seat.priority.is_some());
        self.stages[1..].iter().all(|stage| stage.is_fused) && !self.watches_each_item && !is_seated
    }

    pub fn has_hosts(&self) -> bool {
        self.stages.iter().any(|stage| stage.place == Place::Remote)
    }

    pub fn has_numbered_farm(&self) -> bool {
        self.stages.iter().any(|stage| stage.is_numbered)
    }
}

impl Setup<'_> {
    pub(crate) fn layout(&self, carriage: Carriage) -> Result<Layout, Fault> {
        self.check()?;
        let options @ Options { pins, cuts, priorities, .. } = self.options();
        let is_in_task = self.home == Home::Task;
        let is_dedicated = !self.is_sequential()
            && !is_in_task
            && (options.pinning == Pinning::Auto
                || !pins.is_empty()
                || !priorities.is_empty()
                || options.is_planned
                || cuts.iter().any(|(_, &cut)| cut != Cut::Fused));
        let mut stages: Vec<StageShape> = Vec::new();
        for at in 0..self.stages.len() {
            let is_after_workers = at > 0 && self.stages[at - 1].as_farm().is_some() && self.workers(at - 1) > 0;
            stages.push(self.shape_of(at, is_dedicated, is_after_workers));
        }
        let has_hosts = stages.iter().any(|stage| stage.place == Place::Remote);
        let mut seats = if is_dedicated { self.seats(&stages)? } else { Vec::new() };
        let mut hold = Hold::these(seats.iter().filter_map(|seat| seat.core).collect());
        // The network has threads of its own, which would inherit a pin.
        if options.pinning == Pinning::Auto && pins.is_empty() && seats.len() > 1 && !has_hosts {
            hold = Hold::free(self.allowed(), seats.len());
            seats.iter_mut().zip(hold.cores()).for_each(|(seat, &core)| seat.core = Some(core));
        }
        let (watcher, watches_each_item) = (self.watcher(), self.watches_each_item());
        let is_carried = carriage != Carriage::None
            && !(is_dedicated || watches_each_item || self.home == Home::Thread || options.capacity.is_some())
            && stages.get(1).is_some_and(|first| !first.is_fused);
        // Beside a stage of the caller's, the source keeps a thread that can run all the others.
        let may_move = self.home == Home::Any || is_carried && carriage == Carriage::ReadAnywhere;
        if may_move && !is_dedicated && stages[1..].iter().all(|stage| stage.place != Place::Caller) {
            stages[0].place = Place::Pool;
        }
        let stack_size = options.stack_size.unwrap_or_else(cores::stack_like_this_threads);
        let settings = Settings {
            needs: Needs::new(self.allowed().clone(), stack_size),
            // An urgent thread that spun would keep the others off its core.
            wait: if priorities.is_empty() { options.wait } else { Wait::Block },
            bounds: self.bounds(&stages),
            is_prompt: options.wait == Wait::Spin || !priorities.is_empty(),
            shuffle: self.shuffle().filter(|_| !self.is_sequential()),
            is_in_task,
            is_carried,
        };
        let is_tuned = !is_dedicated
            && !is_in_task
            && !watches_each_item
            && !has_hosts
            && options.wait != Wait::Spin
            && settings.shuffle.is_none();
        Ok(Layout { stages, settings, seats, watcher, watches_each_item, is_tuned, _hold: hold })
    }

    /// The stage after a farm's workers is never fused, since it has no one thread to join.
    fn shape_of(&self, at: usize, is_dedicated: bool, is_after_workers: bool) -> StageShape {
        let (stage, is_sequential) = (&self.stages[at], self.is_sequential());
        let has_caller_stage = !is_sequential && self.stages.iter().any(|stage| stage.kind == Kind::Caller);
        let is_source_moved = has_caller_stage && matches!(self.home, Home::Source | Home::Any);
        let awaits = stage.as_farm().is_some_and(|farm| farm.awaits);
        let is_at_home =
            if at == 0 { !is_source_moved } else { matches!(stage.kind, Kind::Caller | Kind::Local) || awaits };
        let place = match self.hosts(at) {
            Some(_) => Place::Remote,
            None if is_at_home || is_sequential => Place::Caller,
            None if is_dedicated || at == 0 => Place::Dedicated,
            None => Place::Pool,
        };
        let wants_fusing =
            is_sequential || self.cut(at) == Some(Cut::Fused) && !is_at_home || stage.kind == Kind::Hidden;
        let is_fused = at > 0 && wants_fusing && !is_after_workers;
        let sequential =
            StageShape { is_fused, inner_loops: stage.inner_loops.into(), ..StageShape::sequential(place) };
        let Some((farm, workers @ 1..)) = stage.as_farm().map(|farm| (farm, self.workers(at))) else {
            return sequential;
        };
        let (routing, lanes) = match farm.routing {
            // On a cluster, `on_the_fly` sends each worker only what it lacks, so it must know which one that is.
            Routing::OnDemand if place == Place::Remote && farm.has_fixed_shards => (Routing::Directed, workers),
            Routing::OnDemand => (Routing::OnDemand, 1),
            Routing::Hash if matches!(place, Place::Pool | Place::Caller) && !farm.has_fixed_shards => {
                (Routing::Hash, StageShape::shards_for(workers, self.requested(at) > 0))
            }
            Routing::Hash | Routing::Directed => (Routing::Directed, workers),
            Routing::RoundRobin => (Routing::RoundRobin, workers),
        };
        // After the last stage, only the bound on items in flight still depends on the order.
        let order =
            if at + 1 == self.stages.len() && self.options().capacity.is_none() { Order::Any } else { farm.order };
        let is_numbered = self.requested(at) > 0;
        StageShape { workers, lanes, routing, order, is_numbered, awaits, ..sequential }
    }

    fn seats(&self, shapes: &[StageShape]) -> Result<Vec<Seat>, Fault> {
        let mut seats = Vec::new();
        for (at, (stage, shape)) in self.stages.iter().zip(shapes).enumerate() {
            let (pins, priority) =
                (self.options().pins.get(stage.name), self.options().priorities.get(stage.name).copied());
            if shape.is_fused && (pins.is_some() || priority.is_some()) {
                let name = stage.name;
                return refuse(format!(
                    "stage `{name}` is pinned or has a priority, but it is fused and has no thread of its own"
                ));
            }
            let threads = if shape.is_fused || shape.place == Place::Remote { 0 } else { shape.workers };
            let has_workers = stage.as_farm().is_some() && self.workers(at) > 0;
            seats.extend((0..threads).map(|worker| Seat {
                name: if has_workers { format!("{}.{worker}", stage.name) } else { stage.name.to_owned() },
                role: if shape.place == Place::Caller { Role::Caller } else { Role::Dedicated { stage: at, worker } },
                core: pins.map(|cores| cores[worker % cores.len()]),
                priority,
            }));
        }
        Ok(seats)
    }

    /// The most items of each level in flight, under a fixed capacity or a shuffle.
    fn bounds(&self, shapes: &[StageShape]) -> Option<Vec<usize>> {
        let workers: usize = shapes.iter().map(|shape| shape.workers).sum();
        let shuffled = self.shuffle().map(|_| IN_FLIGHT_WHEN_SHUFFLED.max(2 * workers));
        let mut bounds = vec![0];
        for (at, shape) in shapes.iter().enumerate() {
            let has_workers = |at: usize| self.stages[at].as_farm().is_some() && self.workers(at) > 0;
            let own = bounds.last_mut().expect("there is a level");
            *own += match self.options().capacity {
                _ if at == 0 || shape.is_fused => 0,
                None => shuffled?,
                Some(capacity) if has_workers(at) => shape.workers * (capacity + 1) + 1,
                // It takes the results where they lie.
                Some(_) if has_workers(at - 1) => 0,
                Some(capacity) => capacity + 1,
            };
            bounds.extend((0..shape.inner_loops).map(|_| 0));
        }
        // Each inner item may have an outer item of its own waiting for it.
        (1..bounds.len()).rev().for_each(|inner| bounds[inner - 1] += bounds[inner]);
        Some(bounds.into_iter().map(|bound| bound.clamp(1, shuffled.unwrap_or(usize::MAX))).collect())
    }

    pub(crate) fn watcher(&self) -> Option<Watcher> {
        self.options().watcher.or_else(profile::asked_for)
    }

    fn watches_each_item(&self) -> bool {
        let Options { deadline, min_gaps, .. } = self.options();
        (deadline.is_some() || !min_gaps.is_empty()) && self.kind() == LoopKind::Stream
    }

    fn kind(&self) -> LoopKind {
        match self.home {
            _ if self.is_map => LoopKind::Map,
            Home::Task => LoopKind::Awaiting,
            Home::Source | Home::Any | Home::Thread => LoopKind::Stream,
        }
    }

    /// What a profile needs to know of the loop.
    pub(crate) fn describe(&self, layout: &Layout) -> Description {
        let options = self.options();
        let stages = self.stages.iter().zip(&layout.stages).enumerate().map(|(at, (stage, shape))| profile::Shape {
            name: stage.name.to_owned(),
            farm: stage.as_farm().map(|farm| (farm.routing, farm.order)),
            is_hidden: stage.kind == Kind::Hidden,
            is_caller: stage.kind == Kind::Caller && matches!(self.home, Home::Source | Home::Any),
            is_fused: shape.is_fused,
            inner_loops: stage.inner_loops.into(),
            workers: self.hosts(at).map_or(shape.workers, |(hosts, _)| hosts),
            min_gap: options.min_gaps.get(stage.name).copied().filter(|_| layout.watches_each_item),
        });
        let outline = Outline {
            kind: self.kind(),
            stages: stages.collect(),
            deadline: options.deadline.filter(|_| layout.watches_each_item),
            cpus: self.allowed().parallelism,
            cores: self.allowed().cores.to_vec(),
            is_carried: layout.settings.is_carried,
            is_source_free: layout.stages[0].place == Place::Pool,
            is_pinned: layout.seats.iter().any(|seat| seat.core.is_some()),
            is_sequential: self.is_sequential(),
            is_on_pool: layout.seats.is_empty(),
        };
        Description { id: self.id.to_static(), outline, profile: options.profile.clone() }
    }
}
