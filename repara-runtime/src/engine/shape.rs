//! A loop as the engine sees it.
//!
//! A *level* is one loop of a nest: the stream is level 0, and each `flatten` adds one. A *node* is something that runs
//! batches. Each level begins with a source node. Stages that are fused share a node. Each level but the last ends in a
//! join node, where an item waits for its inner items before it drops its variables.

use crate::pool::Needs;
use crate::route::{Next, Order, Routing};
use std::ops::Range;
use std::time::Duration;

/// The macro refuses a deeper nest of `flatten`.
pub(crate) const MOST_LEVELS: usize = 8;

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
    /// It runs in the same batch as the stage before it.
    pub is_fused: bool,
    /// How many may run it at once.
    pub workers: usize,
    /// The queues that its items choose among, or 0 if it is sequential.
    pub lanes: usize,
    pub routing: Routing,
    pub order: Order,
    /// The loop has asked for just so many workers.
    pub is_numbered: bool,
    /// How many inner loops begin in it.
    pub inner_loops: usize,
}

impl StageShape {
    /// With more shards than workers, one that is busy holds up fewer keys. But a batch is then cut into smaller pieces.
    /// Among many workers, the busiest shard would be the limit, so they get more each.
    pub fn shards_for(workers: usize) -> usize {
        (workers * workers.clamp(2, 8)).min(u16::MAX.into())
    }

    pub fn sequential(place: Place) -> Self {
        let (routing, order) = (Routing::OnDemand, Order::Any);
        Self { place, is_fused: false, workers: 1, lanes: 0, routing, order, is_numbered: false, inner_loops: 0 }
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
    /// Some effects of an item wait until all the earlier ones have ended.
    pub has_ordered_effects: bool,
    /// Each item in flight may hold an open file, if the process may have so many.
    pub open_file_limit: Option<usize>,
}

impl Settings {
    pub fn new(needs: Needs) -> Self {
        Self {
            needs,
            wait: Wait::default(),
            bounds: None,
            is_prompt: false,
            shuffle: None,
            has_ordered_effects: false,
            open_file_limit: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Source,
    Stage,
    Join,
}

pub(super) struct Node {
    pub kind: Kind,
    pub level: usize,
    pub stages: Range<u8>,
    /// That of its first stage.
    pub shape: StageShape,
    /// Where its items go, unless they end.
    pub next: Option<usize>,
    /// An inner loop runs in it, so it may wait for room.
    pub has_inner_loop: bool,
}

impl Node {
    pub fn has_fused_stages(&self) -> bool {
        self.stages.len() > 1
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
    pub fn new(stages: &[StageShape], settings: Settings) -> Self {
        let (mut nodes, mut level) = (Vec::new(), 0);
        for (at, stage) in stages.iter().enumerate() {
            let fused = stages[at + 1..].iter().take_while(|later| later.is_fused).count();
            let mut add = |kind, level, shape, own_loops: usize| {
                let has_inner_loop =
                    own_loops > 0 || stages[at + 1..][..fused].iter().any(|later| later.inner_loops > 0);
                let stages = at as u8..(at + 1 + fused) as u8;
                nodes.push(Node { kind, level, stages, shape, next: None, has_inner_loop });
            };
            if !stage.is_fused {
                add(if at == 0 { Kind::Source } else { Kind::Stage }, level, stage.clone(), stage.inner_loops);
            }
            for deeper in (0..stage.inner_loops).rev() {
                level += 1;
                add(Kind::Source, level, StageShape::sequential(stage.place), deeper);
            }
        }
        let sources = (0..nodes.len()).filter(|&at| nodes[at].kind == Kind::Source).collect();
        for level in (0..level).rev() {
            let (stages, shape) = (Next::JOIN..Next::JOIN + 1, StageShape::sequential(Place::Pool));
            nodes.push(Node { kind: Kind::Join, level, stages, shape, next: None, has_inner_loop: false });
        }
        for at in 0..nodes.len() {
            nodes[at].next = (at + 1..nodes.len()).find(|&later| nodes[later].level == nodes[at].level);
        }
        Self { nodes, sources, lanes: stages.iter().map(|stage| stage.lanes as u16).collect(), settings }
    }

    pub(super) fn cores(&self) -> usize {
        self.settings.needs.allowed.parallelism
    }

    /// How long a batch usually takes, in nanoseconds. Claiming and finishing one costs about 1 µs.
    pub(super) fn batch_time(&self) -> f64 {
        if self.settings.is_prompt { 5e3 } else { 100e3 }
    }

    /// How long an idle thread spins before it looks for an overdue batch, if any `can_be_overdue`.
    pub(super) fn patience(&self, can_be_overdue: bool) -> Duration {
        match self.settings.wait {
            Wait::Block => Duration::ZERO,
            _ if can_be_overdue => Duration::from_nanos(self.batch_time() as u64 / 2),
            _ => Duration::from_micros(50),
        }
    }

    /// Whether it must be known which of a level's items have ended.
    pub(super) fn tracks_oldest(&self, level: usize) -> bool {
        level > 0 || self.settings.has_ordered_effects
    }

    /// The node that begins with `stage`, which isn't fused.
    #[cfg(feature = "cluster")]
    pub(super) fn node_of(&self, stage: usize) -> usize {
        self.nodes.iter().position(|node| usize::from(node.stages.start) == stage).expect("the stage has a node")
    }

    /// Whether the loop has asked for a number of workers, or of items in flight.
    pub(super) fn is_explicit(&self) -> bool {
        self.settings.bounds.is_some() || self.nodes.iter().any(|node| node.shape.is_numbered)
    }

    /// How many threads could be busy at once.
    pub(crate) fn width(&self) -> usize {
        self.nodes.iter().map(|node| node.shape.workers).sum()
    }
}
