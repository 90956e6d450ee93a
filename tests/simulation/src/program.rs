//! Gives the scheduler a loop whose statements only spend virtual time.

#![allow(unsafe_code, reason = "it is a loop written straight on the scheduler")]

use crate::machine::{self, Costs};
use crate::model::{Header, Loop, Workers};
use crate::pool::{Needs, Pool, heartbeat};
use crate::scheduler::{
    Carrier, Cursor, Key, Maker, Next, Order, Piece, Place, Program, ProgramRef, Role, Routing, Run, Runner, Settings,
    Shape, Slot, Source, SourceRef, StageShape, Step, Stop, sweep,
};
use crate::sys::cores::Allowed;
use crate::sys::unwind::Cleanup;
use std::alloc::Layout;
use std::cell::Cell;

/// What a slot holds in place of a future.
#[repr(C)]
struct Item {
    label: u64,
    nth: u64,
    /// The thread whose cache has it.
    holder: usize,
}

/// The iterations of the outer loop, or of the inner one.
struct Iterations<'a> {
    model: &'a Loop,
    /// For the outer loop of a nest.
    inner: Option<&'a Iterations<'a>>,
    begun: Cell<u64>,
    ended: Cell<u64>,
}

/// A loop's header.
struct Items<'a> {
    of: &'a Iterations<'a>,
    left: Cell<u64>,
    reading: f64,
}

impl<'a> Iterations<'a> {
    fn new(model: &'a Loop, inner: Option<&'a Self>) -> Self {
        Self { model, inner, begun: 0.into(), ended: 0.into() }
    }

    /// # Safety
    /// The slot is this thread's, and empty.
    unsafe fn begin(&self, slot: Slot, step: &mut Step) {
        let (item, nth) = (slot.0.cast::<Item>().as_ptr(), self.begun.replace(self.begun.get() + 1));
        // SAFETY: the slot has room for an item.
        unsafe { ((*item).nth, (*item).holder) = (nth, machine::current()) };
        machine::spend(machine::costs().poll);
        let first = self.model.inner.filter(|_| self.inner.is_none()).map_or(0, |(stage, _)| stage);
        self.run(first as u8, nth, step);
    }

    fn feed(inner: &Self, count: u64, step: &mut Step) {
        let items = Items { of: inner, left: count.into(), reading: 0.0 };
        let carrier = step.carrier.expect("it is on threads");
        let maker = Maker { carrier, level: 0, number: step.number, worker: step.worker };
        // SAFETY: the header outlives the call.
        while unsafe { carrier.feed(&maker, SourceRef::new(&items), heartbeat::tick()) }.loops_ended == 0 {}
        step.next = Next::at(Next::JOIN);
    }

    /// Runs an item from the stage `first` to its next cut.
    fn run(&self, first: u8, nth: u64, step: &mut Step) {
        for (at, stage) in (0..).zip(&self.model.stages).skip(first.into()) {
            if at >= step.until {
                step.next = Next::at(at);
                if let (Workers::ByKey(keys), Some(lanes)) = (stage.workers, step.lanes_of(at.into())) {
                    machine::spend(machine::costs().hashing);
                    step.next = step.next.in_lane(Key::of(&keys.key(nth).to_le_bytes()).owner(lanes));
                }
                return;
            }
            if let Some((inner, (_, count))) = self.inner.zip(self.model.inner.filter(|it| it.0 == usize::from(at))) {
                return Self::feed(inner, count, step);
            }
            machine::spend(stage.work);
            if !nth.is_multiple_of(stage.passes_one_in) {
                break;
            }
            machine::spend(stage.work_if_passed);
        }
        step.next = Next::at(Next::DONE);
        self.ended.set(self.ended.get() + 1);
    }
}

impl Program for Iterations<'_> {
    fn layout(&self) -> Layout {
        Layout::array::<u64>(self.model.bytes.max(size_of::<Item>()).div_ceil(8)).expect("an item is small")
    }

    unsafe fn resume(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        let costs = machine::costs();
        // SAFETY: the cursor's items are this thread's, and have begun.
        unsafe {
            sweep::resume(cursor, step, 0, |slot, step| {
                let item = slot.0.cast::<Item>().as_ptr();
                let has_moved = std::mem::replace(&mut (*item).holder, machine::current()) != machine::current();
                machine::spend(costs.poll + if has_moved { self.model.fetch(&costs) } else { 0.0 });
                self.run(slot.next().stage(), (*item).nth, step);
            })
        }
    }

    unsafe fn cancel(&self, _: Slot) {
        unreachable!("no item leaves the loop")
    }
}

impl Items<'_> {
    fn take(&self, most: usize) -> usize {
        let count = self.left.get().min(most as u64);
        self.left.set(self.left.get() - count);
        machine::spend(self.reading * count as f64);
        count as usize
    }
}

impl Source for Items<'_> {
    fn program(&self) -> ProgramRef {
        // SAFETY: the iterations outlive the run.
        unsafe { ProgramRef::new(self.of) }
    }

    unsafe fn fill(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        // SAFETY: the cursor's slots are this thread's, and empty.
        unsafe {
            sweep::fill(cursor, step, 0, |slot, step| (self.take(1) == 1).then(|| self.of.begin(slot, step)).is_some())
        }
    }

    unsafe fn read(&self, _: *mut Piece, _: usize, cursor: &mut Cursor, _: &mut Step) -> Stop {
        cursor.advance(self.take(cursor.places().len()));
        if self.left.get() == 0 { Stop::Exhausted } else { Stop::Done }
    }

    unsafe fn begin(&self, _: *const Piece, cursor: &mut Cursor, step: &mut Step) -> Stop {
        // SAFETY: the cursor's slots are this thread's, and the values take no room.
        unsafe { sweep::begin(cursor, step, (&(), 0), |(), slot, step| self.of.begin(slot, step)) }
    }
}

impl Loop {
    fn shape(&self, cores: usize) -> Shape {
        let stages = self.stages.iter().enumerate().map(|(at, stage)| {
            let is_at_home = at == 0 && self.header != Header::Plain;
            let sequential = StageShape::sequential(if is_at_home { Place::Caller } else { Place::Pool });
            let order = if at + 1 == self.stages.len() { Order::Any } else { Order::Total };
            match stage.workers {
                _ if self.inner.is_some_and(|(own, _)| own == at) => StageShape { inner_loops: 1, ..sequential },
                _ if at == 0 => sequential,
                Workers::One => sequential,
                Workers::Any => StageShape { workers: cores, lanes: 1, order, ..sequential },
                Workers::ByKey(_) => {
                    let lanes = StageShape::shards_for(cores, false);
                    StageShape { workers: cores, lanes, routing: Routing::Hash, order, ..sequential }
                }
            }
        });
        let needs = Needs::new(Allowed { cores: [], parallelism: cores }, 0);
        Shape::new(
            &Vec::from_iter(stages),
            Settings { is_carried: self.header != Header::Opaque, ..Settings::new(needs) },
        )
    }

    /// Runs this many outer items, and returns the speed over the plain loop.
    pub fn speed_up(&self, items: u64, cores: usize, costs: &Costs) -> f64 {
        let model = self.clone();
        let time = machine::run(*costs, move || {
            let inner = Iterations::new(&model, None);
            let outer = Iterations::new(&model, model.inner.map(|_| &inner));
            let header = Items { of: &outer, left: items.into(), reading: model.reading };
            let pool = Pool::new();
            pool.heartbeat.start();
            let run = Run::new(model.shape(cores), pool.clone(), None, None);
            // SAFETY: the header and the iterations outlive the run.
            unsafe { run.open_root(0, SourceRef::new(&header), None) };
            let caller = Runner::new(&run, Role::Caller);
            while caller.serve_during(heartbeat::tick()) {
                pool.heartbeat.arm();
            }
            caller.drain(0);
            run.close(&mut Cleanup::default());
            assert_eq!(
                [outer.ended.get(), inner.ended.get()],
                [items, items * model.inner.map_or(0, |(_, count)| count)]
            );
        });
        items as f64 * self.plain() / time as f64
    }
}
