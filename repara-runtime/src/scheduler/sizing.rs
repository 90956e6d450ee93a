//! How large a batch is, and how many items may wait at a node.
//!
//! Both are measured in time, since nobody can see an item's heap or its open files. A batch is what the slowest stage runs
//! in one batch time, and a queue holds a few batches. So items that are expensive to make or to use are few.

use super::shape::{Kind, Shape};
use crate::constants::{
    GROWTH, LANE_DEPTH, PILE, QUEUE_DEPTH, SLOW_SOURCE, SPIN, SYSTEM_CALL, THRIFT, TIME_SLICE, WAKE_UP,
};
use crate::sys::os;
use std::sync::Arc;

/// A higher cost holds at once, so that batches shrink at once. A lower one is believed by steps.
pub(super) fn believed(before: f64, measured: f64) -> f64 {
    measured.max(before / GROWTH as f64).clamp(0.1, TIME_SLICE as f64)
}

/// What has been measured of a loop's nodes.
pub(super) struct Costs {
    shape: Arc<Shape>,
    /// Each node's nanoseconds for one place of a batch, or for one iteration that a source begins.
    of_nodes: Vec<Option<f64>>,
    /// For each level, how many items its source has put into its last batch.
    last_sizes: Vec<usize>,
    /// The outermost source's nanoseconds for an iteration, in its last two batches.
    of_source: [f64; 2],
    /// The nanoseconds that a job should take now.
    pub batch_time: f64,
    /// Items wait for the earlier ones in the middle of a stage, so a batch would hold up all but its first.
    pub items_take_turns: bool,
    /// The first node that has a device. No item passes that before many have come, so batches can't wait for its measure,
    /// or for that of a later node.
    pub device: Option<usize>,
    open_file_limit: Option<usize>,
    /// The source had no more than this.
    items_at_start: usize,
}

impl Costs {
    /// An item is expected to take `hint` nanoseconds, if that is known from an earlier call.
    pub fn new(shape: Arc<Shape>, hint: Option<f64>, items_at_start: usize) -> Self {
        Self {
            of_nodes: vec![hint; shape.nodes.len()],
            last_sizes: vec![if hint.is_some() { usize::MAX } else { 0 }; shape.sources.len()],
            of_source: [if hint.is_some() { 0.0 } else { f64::MAX }; 2],
            batch_time: shape.batch_time() as f64,
            items_take_turns: false,
            device: None,
            open_file_limit: None,
            items_at_start,
            shape,
        }
    }

    pub fn of(&self, node: usize) -> Option<f64> {
        self.of_nodes[node]
    }

    pub fn note(&mut self, node: usize, measured: f64) {
        self.of_nodes[node] = Some(believed(self.of_nodes[node].unwrap_or(0.0), measured));
        if node == 0 {
            self.of_source = [measured, self.of_source[0]];
        }
    }

    /// For an item that is still running.
    pub fn note_least(&mut self, node: usize, least: f64) {
        self.of_nodes[node] = Some(least.max(self.of_nodes[node].unwrap_or(0.1)).min(TIME_SLICE as f64));
    }

    /// Once the stages have done much `work`, longer batches share the scheduler's cost among more items. But a slow source
    /// wants its items to go on soon, and items that take long to make may be open files.
    pub fn stretch(&mut self, work: u64) {
        let usual = self.shape.batch_time() as f64;
        let longest = (GROWTH as f64 * usual).min(work as f64 / THRIFT);
        if longest <= usual || self.shape.settings.is_prompt {
            return;
        }
        let handing_on = self.shape.nodes.iter().zip(&self.of_nodes).filter(|(node, _)| node.next.is_some());
        let cheapest = handing_on.filter_map(|(_, cost)| cost.filter(|&cost| cost >= SYSTEM_CALL)).reduce(f64::min);
        let files =
            *self.open_file_limit.get_or_insert_with(os::open_file_limit) / (self.shape.cores() * 6 * QUEUE_DEPTH);
        let with_files = cheapest.map_or(longest, |cost| longest.min(files as f64 * cost));
        let is_source_slow = self.of_nodes[0] > Some(QUEUE_DEPTH as f64 * self.after_source(0));
        self.batch_time = if is_source_slow { usual } else { with_files.max(usual) };
    }

    pub fn note_size(&mut self, level: usize, items: usize) {
        self.last_sizes[level] = items;
    }

    /// The highest cost among these nodes. One that no item has reached may be the slowest of all.
    fn highest(&self, nodes: impl Iterator<Item = usize>) -> f64 {
        nodes.map(|node| self.of_nodes[node].unwrap_or(self.batch_time)).fold(0.1, f64::max)
    }

    /// The longest time that an item adds to a batch, in any node after a level's source.
    pub fn after_source(&self, level: usize) -> f64 {
        let next = |&node: &usize| self.shape.nodes[node].next;
        let later = std::iter::successors(Some(self.shape.sources[level]), next).skip(1);
        let later = later.filter(|&node| self.of_nodes[node].is_some() || self.device.is_none_or(|first| node < first));
        later.map(|node| self.highest([node].into_iter()) / self.shape.spread(node) as f64).fold(0.1, f64::max)
    }

    /// How many items a node runs in one job, or how many iterations a source begins.
    pub fn job_size(&self, node: usize) -> usize {
        self.job_size_at(self.highest([node].into_iter()))
    }

    pub fn job_size_at(&self, cost: f64) -> usize {
        if self.items_take_turns { 1 } else { (self.batch_time / cost).max(1.0) as usize }
    }

    /// How many of a node's workers it takes to keep one of the `next` node busy.
    pub fn feeders(&self, node: usize, next: usize) -> usize {
        let ratio = self.of_nodes[node].zip(self.of_nodes[next]).map(|(own, next)| (own / next).ceil() as usize);
        ratio.unwrap_or(usize::MAX).min(self.shape.nodes[node].shape.workers)
    }

    /// The fewest items that are worth a batch of their own. A short call gets one batch for each core.
    fn shortest(&self, cost: f64) -> usize {
        let share = self.items_at_start.div_ceil(self.shape.cores());
        share.clamp((WAKE_UP as f64 / cost) as usize, (SPIN as f64 / cost) as usize)
    }

    /// The items of a new batch. Towards the end of the source they get fewer, so that the threads finish together.
    pub fn batch_size(&self, level: usize, most_left: usize) -> usize {
        let cost = self.after_source(level);
        let in_time = (self.batch_time / cost) as usize;
        let fair = (most_left / (QUEUE_DEPTH * self.shape.cores())).max(self.shortest(cost));
        in_time.min(fair).min(most_left).min(self.last_sizes[level].saturating_mul(GROWTH)).max(1)
    }

    /// How many items may pile up in a farm behind a slow one, however many batches they are.
    pub fn pile(&self, node: usize) -> usize {
        let shape = &self.shape.nodes[node].shape;
        let own_level = |&other: &usize| self.shape.nodes[other].level == self.shape.nodes[node].level;
        let in_a_time_slice = TIME_SLICE as f64 / self.highest((0..self.of_nodes.len()).filter(own_level));
        // Items that are quickly made can't hold much.
        let (time, depth) = match shape.has_lanes() {
            true => (TIME_SLICE, LANE_DEPTH),
            false => (QUEUE_DEPTH as u64 * self.shape.batch_time(), LANE_DEPTH / GROWTH),
        };
        let quickly_made = time as f64 / self.highest((0..node).filter(own_level));
        let by_time = PILE.min(in_a_time_slice as usize).max((depth * shape.workers).min(quickly_made as usize));
        by_time.max(2 * QUEUE_DEPTH * shape.workers)
    }

    /// How many items may wait for a farm's device. Those that are quickly made can't hold much.
    pub fn backlog(&self, node: usize) -> usize {
        let own_level = |&other: &usize| self.shape.nodes[other].level == self.shape.nodes[node].level;
        self.pile(node).max((TIME_SLICE as f64 / self.highest((0..=node).filter(own_level))) as usize)
    }

    /// How long a slow source lets its items run before it reads on, in nanoseconds. Reading ahead would gain it little,
    /// and an exit couldn't end the loop until that read had returned.
    pub fn pause_of_source(&self) -> Option<u64> {
        let pause = self.of_source[0].min(self.of_source[1]) * SLOW_SOURCE;
        let later = self.shape.nodes.iter().zip(&self.of_nodes).filter(|(node, _)| node.kind != Kind::Source);
        let is_slow = later.map(|(_, cost)| cost.unwrap_or(0.0)).sum::<f64>() < pause;
        (self.of_nodes[0].is_some() && pause >= SPIN as f64 && is_slow).then_some(pause as u64)
    }
}
