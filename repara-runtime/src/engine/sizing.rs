//! How large each node's batches are, and how many items may wait for it.
//!
//! Both are measured in time, since nobody can see an item's bytes or its file handles. A batch is what the slowest node
//! lets through in one `batch_time`, and a queue holds a few of those. Items that are dear to make or to use are then few.

use super::shape::{Kind, Node, Shape};
use crate::route::Routing;
use std::cmp::Ordering;
use std::ops::{Deref, DerefMut};

/// The slots of a batch take at most so many bytes, so that two fit a core's second-level cache.
const BATCH_BYTES: usize = 192 << 10;
/// However large its slots are, a batch may have so many items.
const LARGE_ENOUGH: usize = 32;
/// A source that skips most of its items may try so many for one batch.
const MOST_ATTEMPTS: usize = 8192;
/// A queue holds so many batches for each worker: one to take now, and one for while the source is busy.
const QUEUE_DEPTH: usize = 2;
/// Items that are quickly made can't hold much, so even a slow stage has so many of those waiting.
const SHORTEST_QUEUE: usize = 16;
/// Behind a slow item, a collector holds so many times its farm's queue before the farm takes no more.
const HELD_QUEUES: usize = 2;
/// Beside a busy process, a thread may be off its core for so many nanoseconds, and the others should go on meanwhile.
const TIME_SLICE: f64 = 6e6;
/// That many items stay well below the usual limit of 1,024 open files.
const MOST_FOR_A_TIME_SLICE: usize = 384;
/// Items that are made in fewer nanoseconds hold no file and little memory, so a time slice of them may wait.
const TRIFLE: f64 = 500.0;
/// Keys come unevenly, so a lane would often be empty with less, if its items are slow.
const LANE_DEPTH: usize = 64;
/// Arrivals are remembered for about so many batches.
const MEMORY: f64 = 32.0;
/// Dearer items all run one by one, and a higher figure would only take longer to forget.
const DEAREST: f64 = 4e6;

/// A batch takes from and up to so many times the usual time. The longest gain a third on JSON Lines, and longer ones nothing.
const STRETCH: (f64, f64) = (0.25, 4.0);
/// A batch is stretched only to this share of the work so far, since the last ones leave the other threads idle.
const SHARE_OF_WORK: f64 = 1.0 / 32.0;
/// Items that aren't trifles may be open files. About so many batches of them may be in flight for each core.
const BATCHES_FOR_A_CORE: usize = 10;
const USUAL_OPEN_FILE_LIMIT: usize = 1024;
/// While the later stages take less than this share of the source's time, it is waiting for input, and latency counts.
const BUSY: f64 = 0.5;
/// That share is of about so many nanoseconds of work.
const RECENT: f64 = 64e6;

/// No thread can sleep for fewer nanoseconds.
const SHORTEST_PAUSE: f64 = 50e3;

/// What has been measured of a node, and what follows from it.
#[derive(Clone, Copy)]
pub(super) struct Load {
    /// Nanoseconds for an item.
    pub cost: Option<f64>,
    /// Its low mark, which rises by steps, so that a thread which loses its core doesn't raise it much.
    lowest_cost: f64,
    /// The items that have come lately. Only the ratios among the nodes matter.
    pub arrivals: f64,
    /// How many items a worker takes at once, or how many iterations a source begins.
    pub batch: usize,
    /// How many it may take if there is a backlog.
    pub largest_batch: usize,
    /// How many items come to it in one `batch_time`.
    pub inflow: usize,
    /// With so many waiting, the node before it stops.
    pub limit: usize,
    /// So it does with so many in the collector.
    pub most_held: usize,
}

impl Load {
    /// A higher cost holds at once, so that the window shrinks at once. A lower one is believed by steps.
    pub fn note_cost(&mut self, measured: f64) {
        self.lowest_cost = measured.max(0.1).min(2.0 * self.lowest_cost);
        self.cost = Some(measured.max(self.cost.unwrap_or(0.0) / 4.0).clamp(0.1, DEAREST));
    }

    /// For an item that is still running.
    pub fn note_least_cost(&mut self, least: f64) {
        self.cost = Some(least.max(self.cost.unwrap_or(0.1)).min(DEAREST));
    }
}

/// The nanoseconds that have lately gone to the innermost source, and to the stages after it.
#[derive(Clone, Copy, Default)]
struct Spent {
    making: f64,
    using: f64,
}

/// The loads of a loop's nodes.
pub(super) struct Loads {
    of_nodes: Vec<Load>,
    /// Until an item has ended, any stage that none has reached may be the slowest.
    pub has_any_ended: bool,
    /// The bytes of one of the innermost loop's slots.
    pub slot_bytes: usize,
    /// The source's nanoseconds for an item, in its last two batches.
    source_costs: [f64; 2],
    /// How long a batch should take now, in nanoseconds.
    pub batch_time: f64,
    spent: Spent,
}

impl Loads {
    pub fn unmeasured(shape: &Shape) -> Self {
        let unknown = Load {
            cost: None,
            lowest_cost: DEAREST,
            arrivals: 0.0,
            batch: 1,
            largest_batch: 1,
            inflow: 1,
            limit: 1,
            most_held: 1,
        };
        let of_nodes = vec![unknown; shape.nodes.len()];
        let mut loads = Self {
            of_nodes,
            has_any_ended: false,
            slot_bytes: BATCH_BYTES,
            source_costs: [f64::MAX; 2],
            batch_time: 0.0,
            spent: Spent::default(),
        };
        loads.resize(shape);
        loads
    }

    pub fn note_cost(&mut self, node: usize, measured: f64) {
        self.of_nodes[node].note_cost(measured);
        if node == 0 {
            self.source_costs = [measured, self.source_costs[0]];
        }
    }

    /// A paced source catches up in bursts, so its last batches alone would say that it is quick.
    pub fn note_busy(&mut self, shape: &Shape, node: usize, busy: f64) {
        let Spent { making, using } = &mut self.spent;
        match node.cmp(shape.sources.last().expect("a loop has a source")) {
            Ordering::Less => {}
            Ordering::Equal => *making += busy,
            Ordering::Greater => *using += busy,
        }
        if *making + *using > RECENT {
            (*making, *using) = (*making / 2.0, *using / 2.0);
        }
    }

    /// How long a slow source lets its items run before it reads on, in nanoseconds. Reading ahead would gain it less
    /// than a tenth, and an exit couldn't end the loop until that read had returned.
    pub fn pause_of_source(&self) -> Option<u64> {
        let pause = self.source_costs[0].min(self.source_costs[1]) / 10.0;
        let later = || self.of_nodes[1..].iter().map(|load| load.arrivals * load.cost.unwrap_or(0.0)).sum::<f64>();
        (pause >= SHORTEST_PAUSE && later() < pause * self.of_nodes[0].arrivals).then_some(pause as u64)
    }

    /// Long batches share the cost of a claim among more items, and short ones let an item go on sooner.
    fn best_batch_time(&self, shape: &Shape) -> f64 {
        let usual = shape.batch_time();
        if shape.settings.is_prompt || !self.has_any_ended {
            return usual;
        }
        let Spent { making, using } = self.spent;
        let handing_on = shape.nodes.iter().zip(&self.of_nodes).filter(|(node, _)| node.next.is_some());
        let dear = handing_on.map(|(_, load)| load.lowest_cost).filter(|&cost| cost >= TRIFLE);
        let files =
            shape.settings.open_file_limit.unwrap_or(USUAL_OPEN_FILE_LIMIT) / (BATCHES_FOR_A_CORE * shape.cores());
        let longest = dear.fold(SHARE_OF_WORK * using, |longest, cost| longest.min(files as f64 * cost));
        let stretch = STRETCH.1 * (using / (BUSY * making).max(1.0)).min(1.0);
        (usual * stretch.max(STRETCH.0)).min(longest.max(usual))
    }

    pub fn resize(&mut self, shape: &Shape) {
        self.batch_time = self.best_batch_time(shape);
        let (time, loads) = (self.batch_time, &mut self.of_nodes);
        let largest = LARGE_ENOUGH.max(BATCH_BYTES / self.slot_bytes);
        let presumed = if self.has_any_ended { 0.0 } else { loads[0].arrivals };
        let busy_time = |(node, load): (&Node, &Load)| match load.cost {
            Some(cost) => load.arrivals * cost / node.shape.workers as f64,
            None => load.arrivals.max(presumed) * time,
        };
        let slowest =
            shape.nodes.iter().zip(&*loads).max_by(|&one, &other| busy_time(one).total_cmp(&busy_time(other)));
        let (span, arrivals) = slowest.map_or((0.0, 0.0), |slowest| (busy_time(slowest), slowest.1.arrivals));
        let forgets = span > MEMORY * time && arrivals > MEMORY;
        let dearest = shape.nodes.iter().zip(&*loads).filter(|(node, _)| node.level + 1 == shape.sources.len());
        let dearest = dearest.fold(0.0, |dearest, (_, load)| load.lowest_cost.max(dearest));
        let (mut dearest_before, mut inner_limits, mut burst) = (0.1_f64, 0, 0);
        for (node, load) in shape.nodes.iter().zip(loads) {
            let (cost, workers) = (load.cost.unwrap_or(time), node.shape.workers);
            let inflow = (time * load.arrivals / span.max(1.0)) as usize;
            let most = if node.kind == Kind::Source { MOST_ATTEMPTS } else { largest };
            load.inflow = inflow.clamp(1, largest);
            load.largest_batch = ((time / cost) as usize).clamp(1, most);
            load.batch = inflow.clamp(1, load.largest_batch);
            load.limit = QUEUE_DEPTH * (workers * load.batch).max(load.inflow);
            let made_in = |batches: f64| (batches * time / dearest_before) as usize;
            if node.shape.routing != Routing::OnDemand {
                load.limit = (2 * load.limit).max(made_in(MEMORY).min(LANE_DEPTH * workers));
            }
            let is_innermost = node.level + 1 == shape.sources.len();
            let in_a_time_slice =
                if is_innermost { MOST_FOR_A_TIME_SLICE.min((TIME_SLICE / dearest) as usize) } else { 0 };
            load.most_held = (HELD_QUEUES * load.limit).max(in_a_time_slice);
            let shortest = if dearest_before < TRIFLE { in_a_time_slice.max(SHORTEST_QUEUE) } else { SHORTEST_QUEUE };
            load.limit = load.limit.max(made_in(QUEUE_DEPTH as f64).min(shortest)) + burst;
            // Workers beyond the cores are there to wait. Their waits may all end at once, and the next should begin then.
            burst = workers.saturating_sub(shape.cores());
            match node.kind {
                // Each item in the inner stages may have an outer item of its own.
                Kind::Join => load.limit += 2 * inner_limits,
                Kind::Stage if node.level > 0 => inner_limits += load.limit,
                Kind::Stage | Kind::Source => {}
            }
            dearest_before = dearest_before.max(cost);
            load.arrivals /= if forgets { 2.0 } else { 1.0 };
        }
    }
}

impl Deref for Loads {
    type Target = [Load];

    fn deref(&self) -> &[Load] {
        &self.of_nodes
    }
}

impl DerefMut for Loads {
    fn deref_mut(&mut self) -> &mut [Load] {
        &mut self.of_nodes
    }
}
