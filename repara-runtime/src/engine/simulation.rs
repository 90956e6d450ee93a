//! Runs the real scheduler, or a relay's queue, on virtual threads in virtual time, to show a loop on more cores than the machine has.
//!
//! Batch sizes, queues, routing, ordering and the choice of a thread's next batch are the engine's own code. What a thread
//! does between two such choices is only added up, from [`Costs`]. All times are in nanoseconds.

#![allow(unsafe_code, reason = "the scheduler wants a program, though this one is never run")]

use super::claim::Cursor;
use super::program::{Program, ProgramRef};
use super::relay;
use super::scheduler::{Scheduler, Task};
use super::shape::{Place, Settings, Shape, StageShape};
use super::staffing::{Goal, Role, Roster, Staff};
use super::step::Step;
use super::sweep::Stop;
use crate::pool::{Needs, Notifier, Pool};
use crate::route::{Key, Next, Order, Routing, Slot};
use crate::sys::cores::Allowed;
use std::alloc::Layout;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

/// The cache lines of the scheduler that a claim or a turn touches, one after another.
const LINES_UNDER_THE_LOCK: f64 = 6.0;
/// So many prefetched lines are on their way at once.
const LINES_IN_FLIGHT: f64 = 24.0;

/// What the machine takes for each thing that the engine does.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// To poll an item in one stage.
    pub poll: f64,
    /// The same in a relay.
    pub relayed_poll: f64,
    /// To claim a batch and finish it, under the lock.
    pub turn: f64,
    /// To sort one item into a hash router's lane and to collect it again, under the lock.
    pub sorting: f64,
    /// To wake a thread that sleeps.
    pub wake_up: f64,
    /// To move a cache line to another core.
    pub line: f64,
}

impl Costs {
    /// What a thread takes under the lock, beyond sorting. If it `has_moved`, another thread had it last.
    pub(super) fn of_the_lock(&self, has_moved: bool) -> f64 {
        self.turn + if has_moved { LINES_UNDER_THE_LOCK * self.line } else { 0.0 }
    }
}

/// Which threads may run a stage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Workers {
    /// One at a time.
    One,
    /// All, on demand.
    Any,
    /// All, by the hash of one of so many keys.
    ByKey(u64),
}

/// The first is the source.
#[derive(Clone, Copy)]
pub struct Stage {
    /// Who runs it.
    pub workers: Workers,
    /// The user's own time for an item.
    pub work: f64,
    /// One item in so many goes on to the next stage, and takes `work_if_passed` longer.
    pub passes_one_in: u64,
    /// See `passes_one_in`.
    pub work_if_passed: f64,
}

/// A loop, as far as its speed goes.
pub struct Loop {
    /// In order.
    pub stages: Vec<Stage>,
    /// Of an item's variables.
    pub bytes: usize,
    /// It is a source with no work, a farm on demand and a sink, which a relay runs.
    pub is_simple: bool,
}

impl Loop {
    /// Each stage's time for one of the source's items, with a `poll` for each that reaches it, and a `fetch` of each slot.
    fn shares(&self, poll: f64, fetch: f64) -> impl Iterator<Item = (f64, Workers)> {
        self.stages.iter().enumerate().scan(1.0, move |reaching, (at, stage)| {
            let passing = *reaching / stage.passes_one_in as f64;
            let fetched = if at == 0 { passing } else { *reaching };
            let time = *reaching * (stage.work + poll) + passing * stage.work_if_passed + fetched * fetch;
            *reaching = passing;
            Some((time, stage.workers))
        })
    }

    /// The plain loop's time for an item.
    pub fn plain(&self) -> f64 {
        self.shares(0.0, 0.0).map(|(time, _)| time).sum()
    }

    /// The speed-up that the cores and the slowest sequential stage allow. Each stage must poll its items, and one that has
    /// a core to itself must fetch them from another.
    pub fn bound(&self, cores: usize, costs: &Costs) -> f64 {
        let poll = if self.is_simple { costs.relayed_poll } else { costs.poll };
        let polled = self.shares(poll, 0.0).skip(self.is_simple.into());
        let spread = polled.map(|(time, _)| time).sum::<f64>() / cores as f64;
        let sequential = self.shares(poll, self.fetch(costs)).filter(|&(_, workers)| workers == Workers::One);
        self.plain() / sequential.map(|(time, _)| time).fold(spread, f64::max)
    }

    pub(super) fn fetch(&self, costs: &Costs) -> f64 {
        self.bytes.div_ceil(64) as f64 * costs.line / LINES_IN_FLIGHT
    }

    /// Runs so many items, and returns the speed over the plain loop.
    pub fn speed_up(&self, items: u64, cores: usize, costs: &Costs) -> f64 {
        let time = match self.is_simple {
            true => relay::simulation::run(self, items, &self.shape(cores).settings, costs),
            false => Machine::new(self, items, cores, costs).run(),
        };
        items as f64 * self.plain() / time as f64
    }

    fn shape(&self, cores: usize) -> Shape {
        let stages = self.stages.iter().enumerate().map(|(at, stage)| {
            let sequential = StageShape::sequential(if at == 0 { Place::Caller } else { Place::Pool });
            let order = if at + 1 == self.stages.len() { Order::Any } else { Order::Total };
            match stage.workers {
                Workers::One => sequential,
                Workers::Any => StageShape { workers: cores, lanes: 1, order, ..sequential },
                Workers::ByKey(_) => {
                    let lanes = StageShape::shards_for(cores);
                    StageShape { workers: cores, lanes, routing: Routing::Hash, order, ..sequential }
                }
            }
        });
        let allowed = Allowed { cores: Default::default(), parallelism: cores };
        Shape::new(&Vec::from_iter(stages), Settings::new(Needs::new(allowed, 0)))
    }
}

impl Program for Loop {
    fn layout(&self) -> Layout {
        Layout::array::<u8>(self.bytes).expect("an item is far smaller than memory")
    }

    unsafe fn prepare(&self, _: Slot) {}

    unsafe fn run(&self, _: &mut Cursor, _: &mut Step) -> Stop {
        unreachable!("the machine only counts the time")
    }

    unsafe fn cancel(&self, _: Slot) {}

    unsafe fn retire(&self, _: Slot) {}
}

/// The first is the caller.
struct Thread {
    notifier: Arc<Notifier>,
    /// The batch that it has run, with its inputs and its time.
    done: Option<(Task, usize, u64)>,
    /// The caller has found no room, and works until there is ample.
    is_serving: bool,
}

struct Machine<'a> {
    program: &'a Loop,
    costs: &'a Costs,
    shape: Arc<Shape>,
    scheduler: Scheduler,
    staff: Staff,
    pool: Arc<Pool>,
    threads: Vec<Thread>,
    /// When each thread that is awake will next want the lock.
    agenda: BinaryHeap<Reverse<(u64, usize)>>,
    /// The others, each with the time that it has waited since.
    idle: Vec<(usize, u64)>,
    /// A helper that has been woken, and hasn't looked yet.
    coming: Option<usize>,
    /// When the lock is free again, and who had it last.
    lock: (u64, usize),
    /// Whose cache has each slot, by its address.
    holders: HashMap<usize, usize>,
    begun: u64,
    items: u64,
}

impl<'a> Machine<'a> {
    fn new(program: &'a Loop, items: u64, cores: usize, costs: &'a Costs) -> Self {
        let shape = Arc::new(program.shape(cores));
        Self {
            scheduler: Scheduler::new(shape.clone()),
            staff: Staff { helpers: cores - 1, ..Staff::default() },
            pool: Pool::new(),
            threads: (0..cores).map(|_| Thread { notifier: Notifier::new(), done: None, is_serving: false }).collect(),
            agenda: [Reverse((0, 0))].into(),
            idle: (1..cores).map(|helper| (helper, 0)).collect(),
            coming: None,
            lock: (0, 0),
            holders: HashMap::new(),
            begun: 0,
            program,
            costs,
            shape,
            items,
        }
    }

    /// Returns the time at which the last item has ended.
    fn run(mut self) -> u64 {
        while let Some(Reverse((wanted_at, thread))) = self.agenda.pop() {
            let mut now = wanted_at.max(self.lock.0) + self.costs.of_the_lock(self.lock.1 != thread) as u64;
            self.coming.take_if(|coming| *coming == thread);
            if let Some((task, inputs, busy)) = self.threads[thread].done.take() {
                // Half goes to the emitter before a hash farm, and half to the collector after it.
                let routers =
                    self.shape.nodes[task.node..].iter().take(2).filter(|node| node.shape.routing == Routing::Hash);
                now += ((routers.count() * task.cursor.position()) as f64 * self.costs.sorting / 2.0) as u64;
                self.scheduler.finish(task, inputs, busy);
            }
            match self.take_batch(thread, now) {
                Some(task) => self.execute(thread, task, now),
                None => self.idle.push((thread, now)),
            }
            self.lock = (now, thread);
            self.wake(now);
        }
        assert!(self.begun == self.items && self.scheduler.is_drained(0), "every thread sleeps while work is left");
        std::mem::take(&mut self.scheduler.levels[0]).close(&mut Default::default());
        self.lock.0
    }

    fn roster(&self) -> Roster<'_> {
        Roster { shape: &self.shape, scheduler: &self.scheduler, staff: &self.staff, pool: &self.pool }
    }

    fn work_for(&self, thread: usize) -> Option<usize> {
        let (role, goal) = match thread {
            0 if self.begun == self.items => (Role::Caller, Goal::Drained(0)),
            0 => (Role::Caller, Goal::Room(0)),
            _ => (Role::Helper, Goal::Close),
        };
        self.roster().work_for(&role, &goal).map(|(node, _)| node)
    }

    fn has_room(&self, is_ample: bool) -> bool {
        self.begun < self.items && self.scheduler.has_room_after(0, is_ample)
    }

    /// As `Runner::open` does for the source, and `Runner::serve` for the others.
    fn take_batch(&mut self, thread: usize, now: u64) -> Option<Task> {
        let is_serving = self.threads[thread].is_serving;
        let node = match thread {
            0 if self.has_room(is_serving) => self.roster().stage_for_source(&Role::Caller, 0).or(Some(0)),
            0 => self.work_for(0).or(self.has_room(false).then_some(0)),
            _ => self.work_for(thread),
        };
        self.threads[thread].is_serving = node != Some(0) && !self.has_room(is_serving);
        let notifier = &self.threads[thread].notifier;
        match node? {
            // SAFETY: the loop outlives the machine, and is never run.
            0 => Some(self.scheduler.open(0, unsafe { ProgramRef::new(self.program) }, notifier, now)),
            node => self.scheduler.claim(node, None, notifier, now),
        }
    }

    /// Marks each item as its poll would, and says when the thread is done.
    fn execute(&mut self, thread: usize, mut task: Task, now: u64) {
        let (stages, is_source) = (&self.program.stages, task.node == 0);
        let (stage, next) = (stages[task.node], stages.get(task.node + 1));
        let (mut inputs, mut busy) = (0, 0.0);
        while !is_source || inputs < task.quota.attempts && self.begun < self.items {
            let position = task.cursor.position() as u64;
            let Some(item) = task.cursor.current() else { break };
            if is_source {
                (item.number, self.begun) = (task.quota.first_number + position, self.begun + 1);
            }
            let nth = if is_source { self.begun } else { item.number };
            let passes = nth % stage.passes_one_in == 0;
            let has_moved = self.holders.insert(item.slot.0.addr().get(), thread) != Some(thread);
            busy += stage.work + self.costs.poll + if passes { stage.work_if_passed } else { 0.0 };
            busy += if has_moved { self.program.fetch(self.costs) } else { 0.0 };
            let onward = Next::at(task.node as u8 + 1);
            item.next = match next.filter(|_| passes).map(|next| next.workers) {
                None => Next::at(Next::DONE),
                Some(Workers::ByKey(keys)) => {
                    let key = (nth.wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) % keys;
                    onward.in_lane(Key::of(&key).owner(self.shape.lanes[task.node + 1].into()))
                }
                Some(_) => onward,
            };
            inputs += 1;
            if !(is_source && item.next.has_ended()) {
                task.cursor.advance();
            }
        }
        self.threads[thread].done = Some((task, inputs, busy as u64));
        self.agenda.push(Reverse((now + busy as u64, thread)));
    }

    /// As `Run::wake` does: the caller if it can go on, and one helper, which wakes the next if it leaves work behind.
    fn wake(&mut self, now: u64) {
        let caller = self.idle.iter().position(|&(thread, _)| thread == 0);
        if let Some(at) = caller.filter(|_| self.has_room(true) || self.work_for(0).is_some()) {
            self.rouse(at, now);
        }
        let helper = self.idle.iter().rposition(|&(thread, _)| thread != 0);
        if let Some(at) = helper.filter(|_| self.coming.is_none() && self.work_for(1).is_some()) {
            self.coming = Some(self.rouse(at, now));
        }
    }

    fn rouse(&mut self, at: usize, now: u64) -> usize {
        let (thread, since) = self.idle.remove(at);
        let is_spinning = now - since < self.shape.patience(true).as_nanos() as u64;
        self.agenda
            .push(Reverse((now + if is_spinning { self.costs.line } else { self.costs.wake_up } as u64, thread)));
        thread
    }
}
