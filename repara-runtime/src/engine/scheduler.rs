//! Which batch may run next. This is plain data behind the run's lock: it reads no clock, and wakes no thread.
//!
//! Each stage has an emitter, workers and a collector. A sequential stage is a farm of one worker, whose *turn* any
//! thread may take. A batch that has finished one stage goes through its collector into the next stage's emitter.

use super::claim::{Claim, Cursor, Released};
use super::level::{self, Level};
use super::observer::Counter;
use super::program::ProgramRef;
use super::shape::{Kind, Node, Place, Shape};
use super::shuffle::Shuffle;
use super::sizing::{Load, Loads};
use super::station::{Station, Tenure};
use super::sweep::Quota;
use crate::pool::Notifier;
use crate::route::{Batch, Collected, Item};
use foldhash::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// A batch that has run for so many times its planned time is overdue.
const OVERDUE: f64 = 2.5;

/// A batch that a thread is running.
pub(super) struct Running {
    claim: Claim,
    pub node: usize,
    tenure: Tenure,
    /// When it began, or when it was preempted.
    pub since: u64,
    /// Once it is overdue, how many batches its station had finished when that was first seen.
    overdue_at: Option<u64>,
    pub thread: Arc<Notifier>,
}

/// The thread's end of a running batch.
pub(super) struct Task {
    id: usize,
    pub node: usize,
    pub worker: usize,
    pub lane: usize,
    pub cursor: Cursor,
    pub program: ProgramRef,
    pub has_copies: bool,
    /// For a source.
    pub quota: Quota,
    /// Under a shuffle, how long the thread pauses after it.
    pub delay: Duration,
}

pub(super) struct Scheduler {
    shape: Arc<Shape>,
    stations: Vec<Station>,
    pub loads: Loads,
    pub levels: Vec<Level>,
    /// By a task's `id`.
    running: Vec<Option<Running>>,
    /// A multicast's copies, by the stage and the number of the item that they enter it with.
    copies: HashMap<(usize, u64), Vec<Item>>,
    shuffle: Option<Shuffle>,
    pub counter: Option<Counter>,
    /// The iterations that have ended, and the nanoseconds that the stages after the source have taken.
    pub ended: u64,
    pub work: u64,
    /// When the poll of a loop that awaits is to end. A batch that ran longer would keep the other threads waiting.
    pub deadline: Option<u64>,
}

impl Scheduler {
    pub fn new(shape: Arc<Shape>) -> Self {
        let is_bounded = shape.settings.bounds.is_some();
        Self {
            stations: shape.nodes.iter().map(|node| Station::new(node, is_bounded)).collect(),
            loads: Loads::unmeasured(&shape),
            levels: shape.sources.iter().map(|_| Level::default()).collect(),
            running: Vec::new(),
            copies: HashMap::default(),
            shuffle: shape.settings.shuffle.map(Shuffle::new),
            counter: None,
            ended: 0,
            work: 0,
            deadline: None,
            shape,
        }
    }

    pub fn forget_loads(&mut self) {
        self.loads = Loads::unmeasured(&self.shape);
    }

    pub fn waiting(&self, node: usize) -> usize {
        self.stations[node].emitter.waiting()
    }

    pub fn is_running(&self, node: usize) -> bool {
        self.stations[node].running + self.stations[node].away > 0
    }

    pub fn running(&self) -> impl Iterator<Item = &Running> {
        self.running.iter().flatten()
    }

    pub fn is_pool_running(&self) -> bool {
        self.running().any(|running| self.shape.nodes[running.node].shape.place == Place::Pool)
    }

    pub fn has_work_for_pool(&self) -> bool {
        let mut nodes = self.shape.nodes.iter().enumerate();
        self.is_pool_running() || nodes.any(|(at, node)| node.shape.place == Place::Pool && self.is_ready(at, None))
    }

    pub fn has_overdue(&self, node: usize) -> bool {
        self.running().any(|running| running.node == node && running.overdue_at.is_some())
    }

    pub fn can_preempt(&self) -> bool {
        self.running().any(|running| running.claim.can_be_preempted())
    }

    /// Whether an item is in flight that comes before the one with this number, which is in the node `own`. One that a
    /// collector holds isn't looked for, since it waits for another that is.
    pub fn has_item_before(&self, own: usize, number: u64) -> bool {
        let level = self.shape.nodes[own].level;
        let is_of_level =
            |node: usize| self.shape.nodes[node].level == level && self.shape.nodes[node].kind != Kind::Source;
        let mut stations = self.stations.iter().enumerate().filter(|&(node, _)| is_of_level(node));
        let mut joining = self.levels.get(level + 1).into_iter().flat_map(|inner| &inner.joining);
        // Its source may not have handed them on yet.
        self.levels[level].next_number < number
            || stations.any(|(node, station)| station.emitter.has_item_before(number) || node > own && station.away > 0)
            || self.running().any(|running| is_of_level(running.node) && running.claim.has_item_before(number))
            || joining.any(|outer| outer.number < number)
    }

    /// Whether no item of this level, or of a deeper one, is in flight.
    pub fn is_drained(&self, level: usize) -> bool {
        self.levels[level..].iter().all(|level| level.in_flight == 0)
    }

    /// Whether the node after this one can take more. With `is_ample`, whether it can take as many again as it has.
    pub fn has_room_after(&self, node: usize, is_ample: bool) -> bool {
        let Node { kind, level, next, .. } = self.shape.nodes[node];
        match (&self.shape.settings.bounds, next) {
            (Some(bounds), _) => kind != Kind::Source || self.levels[level].in_flight < bounds[level],
            (None, None) => true,
            (None, Some(next)) => {
                let (station, Load { limit, most_held, .. }) = (&self.stations[next], self.loads[next]);
                let is_join = self.shape.nodes[next].kind == Kind::Join;
                let waiting =
                    station.emitter.waiting() + if is_join { self.levels[level + 1].joining.len() } else { 0 };
                let has_room = if is_ample { waiting <= limit / 2 } else { waiting < limit };
                has_room && station.collector.held() < most_held + 2 * station.most_away
            }
        }
    }

    /// Whether [`claim`](Self::claim) would give a task.
    pub fn is_ready(&self, node: usize, worker: Option<usize>) -> bool {
        self.stations[node].is_ready(worker) && self.has_room_after(node, false)
    }

    /// Takes a batch of a stage or a join. A dedicated thread names its `worker`.
    pub fn claim(&mut self, node: usize, worker: Option<usize>, thread: &Arc<Notifier>, now: u64) -> Option<Task> {
        if !self.is_ready(node, worker) {
            return None;
        }
        let Load { batch, largest_batch, limit, cost, .. } = self.loads[node];
        let in_time =
            self.deadline.zip(cost).map(|(deadline, cost)| (deadline.saturating_sub(now) as f64 / cost) as usize + 1);
        let size = (self.waiting(node) / limit).max(batch).min(largest_batch).min(in_time.unwrap_or(usize::MAX));
        let size = self.size_of_batch(size);
        let (tenure, items) = self.stations[node].claim(worker, Arc::as_ptr(thread).addr(), size);
        Some(self.start(node, tenure, items, thread, now))
    }

    /// Takes empty slots for a source that has room.
    pub fn open(&mut self, level: usize, program: ProgramRef, thread: &Arc<Notifier>, now: u64) -> Task {
        let node = self.shape.sources[level];
        let attempts = self.size_of_batch(self.loads[node].batch);
        let wanted = match (&self.shuffle, self.shape.nodes[node].next) {
            (None, Some(next)) => self.loads[next].inflow.min(attempts),
            (None, None) => 1,
            (Some(_), _) => attempts,
        };
        if level + 1 == self.levels.len() {
            self.loads.slot_bytes = level::stride(program.get()).size().max(1);
        }
        let own = &mut self.levels[level];
        let room = self.shape.settings.bounds.as_ref().map_or(wanted, |bounds| bounds[level] - own.in_flight);
        own.program = Some(program);
        let items = own.reserve(wanted.min(room));
        let quota = Quota { first_number: own.next_number, attempts };
        Task { quota, ..self.start(node, Tenure::default(), items, thread, now) }
    }

    fn size_of_batch(&mut self, measured: usize) -> usize {
        self.shuffle.as_mut().map_or(measured, Shuffle::batch_size)
    }

    fn start(&mut self, node: usize, tenure: Tenure, items: Vec<Item>, thread: &Arc<Notifier>, now: u64) -> Task {
        let (claim, cursor) = Claim::new(items);
        let (worker, lane) = (tenure.worker, tenure.lanes.first().map_or(0, |&(lane, _)| lane));
        let id = self.running.iter().position(Option::is_none).unwrap_or_else(|| {
            self.running.push(None);
            self.running.len() - 1
        });
        self.running[id] = Some(Running { claim, node, tenure, since: now, overdue_at: None, thread: thread.clone() });
        self.stations[node].running += 1;
        let level = &self.levels[self.shape.nodes[node].level];
        let (program, delay) =
            (level.program.expect("the source has begun"), self.shuffle.as_mut().map(Shuffle::delay));
        let (has_copies, quota, delay) = (level.has_copies, Quota::default(), delay.unwrap_or_default());
        Task { id, node, worker, lane, cursor, program, has_copies, quota, delay }
    }

    /// Ends a task that has run `inputs` items, or begun so many iterations, in `busy` nanoseconds.
    pub fn finish(&mut self, task: Task, inputs: usize, busy: u64) {
        let Running { claim, node, mut tenure, .. } = self.running[task.id].take().expect("it is running");
        self.stations[node].finish(&tenure);
        if self.shape.nodes[node].kind == Kind::Source {
            self.counter.iter().for_each(|counter| counter.note_begun(&self.shape.nodes[node], inputs));
            self.loads[node].arrivals += inputs as f64;
            self.ended += inputs.saturating_sub(task.cursor.position()) as u64;
            self.loads.has_any_ended |= inputs > task.cursor.position();
        } else {
            self.work += busy;
        }
        self.loads.note_busy(&self.shape, node, busy as f64);
        if inputs > 0 {
            self.loads.note_cost(node, busy as f64 / inputs as f64);
        }
        self.settle(node, &mut tenure, claim.finish(task.cursor), None);
        self.loads.resize(&self.shape);
    }

    /// Cuts each overdue batch down to the item that it is at, and notes that its items have turned slow.
    pub fn preempt_overdue(&mut self, now: u64) {
        let allowed = (OVERDUE * self.loads.batch_time.max(self.shape.batch_time())) as u64;
        for id in 0..self.running.len() {
            let Some(running) = self.running[id].as_mut().filter(|running| now > running.since + allowed) else {
                continue;
            };
            let (node, age) = (running.node, now - running.since);
            let released = running.claim.preempt(false);
            running.since = if released.is_some() { now } else { running.since };
            // Once other batches have passed it, they say more about the cost than one straggler does.
            let finished = self.stations[node].finished;
            let is_passed = *running.overdue_at.get_or_insert(finished) != finished;
            // An inner loop's time may have gone to waiting for room.
            if !is_passed && !self.shape.nodes[node].has_inner_loop {
                let least = age as f64 / released.as_ref().map_or(1, |released| released.untouched_offset) as f64;
                self.loads[node].note_least_cost(least);
            }
            released.into_iter().for_each(|released| self.settle_part(id, released));
            self.loads.resize(&self.shape);
        }
    }

    /// Takes the items that the source has made so far out of its batch. Only the source's own thread may call this.
    pub fn cut_source_short(&mut self) {
        let source = self.running.iter().position(|running| running.as_ref().is_some_and(|running| running.node == 0));
        source.into_iter().for_each(|id| self.cut_down(id));
    }

    /// The same for any batch that this thread is running.
    pub fn cut_short(&mut self, task: &Task) {
        self.cut_down(task.id);
    }

    fn cut_down(&mut self, id: usize) {
        let released = self.running[id].as_mut().expect("it is running").claim.preempt(true);
        released.into_iter().for_each(|released| self.settle_part(id, released));
    }

    /// For a batch that goes on with one item.
    fn settle_part(&mut self, id: usize, released: Released) {
        let (mut running, kept) = (self.running[id].take().expect("it is running"), released.untouched_offset - 1);
        self.settle(running.node, &mut running.tenure, released, Some(kept));
        self.running[id] = Some(running);
    }

    fn settle(&mut self, node: usize, tenure: &mut Tenure, released: Released, kept: Option<usize>) {
        let Released { offset, finished, untouched_offset, untouched } = released;
        let Node { kind, level, .. } = self.shape.nodes[node];
        if kind == Kind::Source {
            self.levels[level].release(untouched);
            self.levels[level].note_made(finished.len(), self.shape.tracks_oldest(level));
        } else {
            self.stations[node].give_back(tenure, (untouched_offset, untouched), kept);
        }
        self.collect(node, Batch { first: tenure.first + offset as u64, items: finished });
    }

    /// Passes results through the node's collector, and on to wherever each goes next.
    fn collect(&mut self, node: usize, results: Batch) {
        if results.items.is_empty() {
            return;
        }
        let Node { kind, level, next, .. } = self.shape.nodes[node];
        self.counter.iter().for_each(|counter| counter.note_results(&self.shape.nodes[node], &results.items));
        let Collected { onward: items, ended } = match (kind, next) {
            (Kind::Source, _) => Collected { onward: results.items, ended: Vec::new() },
            (_, next) => self.stations[node].collector.collect(results, next.is_none()),
        };
        self.ended += ended.len() as u64;
        self.loads.has_any_ended |= !ended.is_empty();
        if self.shape.tracks_oldest(level) {
            self.levels[level].note_ended(&ended);
        }
        if level > 0 && !ended.is_empty() {
            self.admit_joined(level);
        }
        if !self.copies.is_empty() {
            self.admit_orphans(node, &ended);
        }
        self.levels[level].release(ended);
        match next.filter(|_| !items.is_empty()) {
            Some(next) if self.shape.nodes[next].kind == Kind::Join => {
                self.levels[level + 1].joining.extend(items);
                self.admit_joined(level + 1);
            }
            Some(next) => self.admit(next, items),
            None => {}
        }
    }

    /// An item that is dropped on its way to a multicast leaves copies behind. Their own farm drops them.
    fn admit_orphans(&mut self, mut node: usize, ended: &[Item]) {
        while let Some(later) = self.shape.nodes[node].next {
            let stage = self.shape.nodes[later].stages.start.into();
            let items = ended.iter().filter(|item| !item.slot.is_copy());
            let orphans = Vec::from_iter(items.filter_map(|item| self.copies.remove(&(stage, item.number))).flatten());
            if !orphans.is_empty() {
                self.admit(later, orphans);
            }
            node = later;
        }
    }

    fn admit_joined(&mut self, inner_level: usize) {
        let joined = self.levels[inner_level].take_joined();
        if !joined.is_empty() {
            self.admit(self.shape.nodes.len() - inner_level, joined);
        }
    }

    fn admit(&mut self, node: usize, mut items: Vec<Item>) {
        self.counter
            .iter()
            .for_each(|counter| counter.note_arrivals(&self.shape.nodes[node], &items, self.waiting(node)));
        if !self.copies.is_empty() {
            // The copies go first, so that the collector holds the item until they have all ended.
            let stage = self.shape.nodes[node].stages.start.into();
            let with_copies = |item: Item| {
                let copies = self.copies.remove(&(stage, item.number)).unwrap_or_default();
                let keyed = move |copy: Item| Item { next: copy.next.with_key(item.next.key()), ..copy };
                copies.into_iter().map(keyed).chain([item])
            };
            items = items.into_iter().flat_map(with_copies).collect();
        }
        self.loads[node].arrivals += items.len() as f64;
        let station = &mut self.stations[node];
        station.collector.expect(&mut items);
        station.emitter.admit(items, self.loads[node].batch);
    }

    /// Takes a copy of an item, which will enter a farm with it.
    pub fn add_copy(&mut self, level: usize, copy: Item) {
        self.levels[level].in_flight += 1;
        self.levels[level].has_copies = true;
        self.copies.entry((copy.next.stage().into(), copy.number)).or_default().push(copy);
    }

    /// Whether [`send_away`](Self::send_away) would give any item.
    #[cfg(feature = "cluster")]
    pub fn has_items_to_send(&self, node: usize, mut lanes: std::ops::Range<usize>) -> bool {
        self.has_room_after(node, false) && lanes.any(|lane| self.stations[node].emitter.oldest(lane).is_some())
    }

    /// Takes about `most` items of these lanes, for a cluster's host.
    #[cfg(feature = "cluster")]
    pub fn send_away(&mut self, node: usize, lanes: std::ops::Range<usize>, most: usize) -> Vec<Item> {
        let mut items = Vec::new();
        while items.len() < most && self.has_items_to_send(node, lanes.clone()) {
            let emitter = &mut self.stations[node].emitter;
            let oldest = lanes.clone().filter_map(|lane| Some((emitter.oldest(lane)?, lane))).min();
            items.extend(emitter.take(oldest.expect("a lane has items").1, most - items.len()).items);
        }
        let stage = self.shape.nodes[node].stages.start;
        let passing = items.extract_if(.., |item| item.next.stage() != stage).collect();
        self.collect(node, Batch { first: 0, items: passing });
        let station = &mut self.stations[node];
        station.away += items.len();
        station.most_away = station.most_away.max(station.away);
        items
    }

    /// Takes back items that a proxy has spent `busy` nanoseconds on.
    #[cfg(feature = "cluster")]
    pub fn bring_back(&mut self, node: usize, items: Vec<Item>, busy: u64) {
        self.stations[node].away -= items.len();
        self.loads[node].note_cost(busy as f64 / items.len() as f64);
        self.collect(node, Batch { first: 0, items });
        self.loads.resize(&self.shape);
    }
}
