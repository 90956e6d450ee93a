//! A loop as the scheduler sees it.
//!
//! A *level* is one loop of a nest: the stream is level 0, and each `flatten` adds one. A *node* is something that runs
//! batches. Each level begins with a source. Stages that are fused share a node. A farm with lanes has an emitter before it.
//! Each level but the last ends in a join, where an item waits for its inner items before it drops its variables.

use super::collector::Order;
use super::emitter::Routing;
use super::slot::Next;
use crate::constants::{BATCH_TIME, BATCH_TIME_PER_CORE, PROMPT_BATCH_TIME};
use crate::pool::Needs;
use std::ops::Range;

/// What a thread does when it has nothing to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Spin and yield for some tens of microseconds, then sleep.
    #[default]
    Adaptive,
    /// Never sleep while the loop runs. This has the lowest latency if every thread has a core of its own, and is slow if not.
    Spin,
    /// Sleep at once. This uses the least CPU on a quiet stream.
    Block,
}

/// Which threads run a stage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// The pool's helpers, and the caller when it has nothing else to do.
    Pool,
    Caller,
    /// A thread of the loop's own for each worker.
    Dedicated,
    /// A proxy for each host of a cluster.
    Remote,
}

#[derive(Clone)]
pub(crate) struct StageShape {
    pub place: Place,
    /// It runs in the same job as the stage before it.
    pub is_fused: bool,
    /// How many may run it at once.
    pub workers: usize,
    /// The queues that its items choose among, or 0 if it is sequential.
    pub lanes: usize,
    pub routing: Routing,
    pub order: Order,
    /// The loop has asked for exactly these workers.
    pub is_numbered: bool,
    /// Its workers are items that the calling task keeps going.
    pub awaits: bool,
    /// How many inner loops begin in it.
    pub inner_loops: usize,
}

impl StageShape {
    /// With more shards than workers, a busy one holds up fewer keys, but a batch is cut into smaller shares. A farm with a
    /// number mostly has slow items, which don't mind that.
    pub fn shards_for(workers: usize, is_numbered: bool) -> usize {
        workers * if is_numbered { workers.clamp(2, 8) } else { 2 }
    }

    pub fn sequential(place: Place) -> Self {
        Self {
            place,
            is_fused: false,
            workers: 1,
            lanes: 0,
            routing: Routing::OnDemand,
            order: Order::Total,
            is_numbered: false,
            awaits: false,
            inner_loops: 0,
        }
    }

    pub fn has_lanes(&self) -> bool {
        self.routing != Routing::OnDemand || self.place == Place::Remote
    }
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub needs: Needs,
    pub wait: Wait,
    /// The most items of each level in flight, if that isn't to be measured in time.
    pub bounds: Option<Vec<usize>>,
    /// An item's latency matters more than throughput.
    pub is_prompt: bool,
    pub shuffle: Option<u64>,
    /// The loop awaits, so it runs in the polls of its task.
    pub is_in_task: bool,
    /// The source only reads values. Whichever thread takes them begins their items, and carries them on.
    pub is_carried: bool,
}

impl Settings {
    pub fn new(needs: Needs) -> Self {
        Self {
            needs,
            wait: Wait::default(),
            bounds: None,
            is_prompt: false,
            shuffle: None,
            is_in_task: false,
            is_carried: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Source,
    /// It makes items of the values that a source has read, and runs their first stages.
    Begin,
    Emitter,
    Stage,
    Join,
}

pub(super) struct Node {
    pub kind: Kind,
    pub level: usize,
    pub stages: Range<u8>,
    /// That of the stage which says who runs it.
    pub shape: StageShape,
    /// Where its items go, unless they end.
    pub next: Option<usize>,
    /// An inner loop runs in it, so it may wait for room.
    pub has_inner_loop: bool,
}

impl Node {
    /// The stage that a profile counts its time for.
    pub fn main_stage(&self) -> usize {
        usize::from(if self.kind == Kind::Begin { self.stages.end - 1 } else { self.stages.start })
    }

    pub fn has_fused_stages(&self) -> bool {
        self.stages.len() > 1 && self.kind != Kind::Begin
    }

    pub fn runs_stages(&self) -> bool {
        matches!(self.kind, Kind::Begin | Kind::Stage)
    }

    /// Any number of items may pass a slow one in an unordered farm with a number, so the source never risks running one.
    pub fn lets_items_pass(&self) -> bool {
        let StageShape { is_numbered, routing, order, .. } = self.shape;
        is_numbered && routing == Routing::OnDemand && order != Order::Total && self.next.is_some()
    }
}

pub(crate) struct Shape {
    /// In the order that items meet them.
    pub(super) nodes: Vec<Node>,
    /// Each level's source node.
    pub(super) sources: Vec<usize>,
    /// Each stage's `lanes`.
    pub(super) lanes: Vec<u16>,
    pub(super) settings: Settings,
}

impl Shape {
    /// If the items are carried, no stage is fused with the source.
    pub fn new(stages: &[StageShape], settings: Settings) -> Self {
        let anywhere =
            StageShape { workers: settings.needs.allowed.parallelism, ..StageShape::sequential(Place::Pool) };
        let is_begun_by = |farm: &StageShape| farm.lanes > 0 && !farm.has_lanes() && farm.order != Order::ByKey;
        let is_begun_in_farm = settings.is_carried && stages[0].inner_loops == 0;
        let first_farm = stages.get(1).filter(|farm| is_begun_in_farm && is_begun_by(farm));
        let (mut nodes, mut level) = (Vec::with_capacity(stages.len() + 2), 0);
        for (at, stage) in stages.iter().enumerate().filter(|&(at, _)| at != 1 || first_farm.is_none()) {
            let fused = stages[at + 1..].iter().take_while(|later| later.is_fused);
            let has_later_loop = fused.clone().any(|later| later.inner_loops > 0);
            let own = at as u8..(at + 1 + fused.count()) as u8;
            let mut add = |kind, level, stages, shape: &StageShape, has_inner_loop| {
                nodes.push(Node { kind, level, stages, shape: shape.clone(), next: None, has_inner_loop });
            };
            let has_inner_loop = stage.inner_loops > 0 || has_later_loop;
            if at == 0 && settings.is_carried {
                let end = if first_farm.is_some() { 2 } else { 1 };
                add(Kind::Source, level, own.clone(), stage, false);
                add(Kind::Begin, level, 0..end, first_farm.unwrap_or(&anywhere), has_inner_loop);
            } else if at == 0 {
                add(Kind::Source, level, own.clone(), stage, has_inner_loop);
            } else if !stage.is_fused {
                if stage.has_lanes() {
                    add(Kind::Emitter, level, own.clone(), &anywhere, false);
                }
                add(Kind::Stage, level, own.clone(), stage, has_inner_loop);
            }
            for deeper in (0..stage.inner_loops).rev() {
                let shape =
                    if at == 0 && settings.is_carried { &anywhere } else { &StageShape::sequential(stage.place) };
                level += 1;
                add(Kind::Source, level, own.clone(), shape, deeper > 0 || has_later_loop);
            }
        }
        for level in (0..level).rev() {
            let (stages, shape) = (Next::JOIN..Next::JOIN + 1, StageShape::sequential(Place::Pool));
            nodes.push(Node { kind: Kind::Join, level, stages, shape, next: None, has_inner_loop: false });
        }
        for at in 0..nodes.len() {
            nodes[at].next = (at + 1..nodes.len()).find(|&later| nodes[later].level == nodes[at].level);
        }
        let sources = (0..nodes.len()).filter(|&at| nodes[at].kind == Kind::Source).collect();
        Self { nodes, sources, lanes: stages.iter().map(|stage| stage.lanes as u16).collect(), settings }
    }

    pub(super) fn cores(&self) -> usize {
        self.settings.needs.allowed.parallelism
    }

    /// The nanoseconds that a job should take.
    pub(super) fn batch_time(&self) -> u64 {
        match self.settings.is_prompt {
            true => PROMPT_BATCH_TIME,
            false => BATCH_TIME.max(BATCH_TIME_PER_CORE * self.cores() as u64),
        }
    }

    /// A batch that is dealt out to lanes runs on many cores at once. So it may be this many times as large as on two.
    pub(super) fn spread(&self, node: usize) -> usize {
        let shape = &self.nodes[node].shape;
        if shape.has_lanes() && !shape.awaits { (shape.workers.min(self.cores()) / 2).max(1) } else { 1 }
    }

    /// Whether several threads at once may make this level's items, each for outer items of its own.
    pub(super) fn has_several_makers(&self, level: usize) -> bool {
        level == 1 && self.settings.is_carried && self.nodes[1].has_inner_loop
    }

    /// Whether the loop has asked for a number of workers, or of items in flight.
    pub(super) fn is_explicit(&self) -> bool {
        self.settings.bounds.is_some() || self.nodes.iter().any(|node| node.shape.is_numbered)
    }

    /// How many threads could be busy in the user's code at once.
    pub(crate) fn width(&self) -> usize {
        self.nodes.iter().filter(|node| node.kind != Kind::Emitter).map(|node| node.shape.workers).sum()
    }
}
