//! Whole runs of the scheduler: a source, an ordered farm, and a sequential last stage.

#![allow(unsafe_code, reason = "it is a small loop, written straight on the scheduler")]

use crate::pool::{Pool, heartbeat};
use crate::scheduler::{
    Carrier, Cursor, Device, DeviceRef, Next, Order, Piece, Place, Program, ProgramRef, Role, Routing, Run, Runner,
    Settings, Shape, Slot, Slots, Source, SourceRef, StageShape, Step, Stop, Wait, sweep,
};
use crate::sys::unwind::Cleanup;
use crate::{Gate, Unshared, explore, needs};
use std::alloc::Layout;

#[derive(Default)]
struct Loop {
    items: u64,
    /// The source only reads, on any thread.
    is_carried: bool,
    bound: Option<usize>,
    /// The header.
    read: Unshared<u64>,
    /// Each item's next stage, which stands for its future.
    stages: [Unshared<u8>; 5],
    /// What the farm keeps for each lane, under `Routing::Hash`, and else for each worker.
    is_keyed: bool,
    kept: [Unshared<u32>; 2],
    out: Unshared<Vec<u64>>,
    arrived: Gate,
    /// In the farm, this item waits until those before it have come through the last stage.
    blocks: Option<u64>,
    /// This item leaves the loop from the farm.
    leaves: Option<u64>,
    dropped: [Unshared<u8>; 5],
    /// The farm's device takes this many items at once.
    launch_size: Option<usize>,
    launches: [Unshared<u8>; 5],
}

impl Loop {
    fn poll(&self, step: &mut Step) {
        let number = step.number;
        if !step.parcel.is_null() && self.stages[number as usize].with(|stage| *stage == 1) {
            return step.next = Next::at(Next::AWAY);
        }
        let stage = self.stages[number as usize].with(|stage| std::mem::replace(stage, *stage + 1));
        step.next = match stage {
            0 => Next::at(1).in_lane(if self.is_keyed { number as usize % 2 } else { 0 }),
            1 if self.leaves == Some(number) => {
                step.has_left = true;
                Next::at(Next::SKIPPED)
            }
            1 if self.launch_size.is_some() => {
                assert_eq!(self.launches[number as usize].with(|times| *times), 1);
                Next::at(2)
            }
            1 => {
                self.kept[if self.is_keyed { step.lane } else { step.worker }].with(|items| *items += 1);
                if self.blocks == Some(number) {
                    self.arrived.wait_for(number);
                }
                Next::at(2)
            }
            _ => {
                self.out.with(|out| out.push(number));
                if self.blocks.is_some() {
                    self.arrived.pass();
                }
                Next::at(Next::DONE)
            }
        };
        if step.next.stage() < step.until {
            self.poll(step);
        } else if step.next.has_ended() {
            self.drop_item(number);
        }
    }

    fn drop_item(&self, number: u64) {
        self.dropped[number as usize].with(|times| *times += 1);
    }

    /// What has come through the last stage. Every item that has begun must have ended once.
    fn run(&self) -> Vec<u64> {
        let (routing, lanes) = if self.is_keyed { (Routing::Hash, 2) } else { (Routing::OnDemand, 1) };
        let farm = StageShape { workers: 2, lanes, routing, ..StageShape::sequential(Place::Pool) };
        let source = StageShape::sequential(if self.is_carried { Place::Pool } else { Place::Caller });
        let (bounds, is_carried) = (self.bound.map(|bound| vec![bound]), self.is_carried);
        let settings = Settings { wait: Wait::Block, bounds, is_carried, ..Settings::new(needs(2)) };
        let pool = Pool::new();
        assert!(self.blocks.is_none() || pool.heartbeat.start());
        let shape = Shape::new(&[source, farm, StageShape::sequential(Place::Pool)], settings);
        let run = Run::new(shape, pool, None, None);
        if self.launch_size.is_some() {
            // SAFETY: the loop outlives the run.
            run.set_device(1, unsafe { DeviceRef::new(self) });
        }
        // SAFETY: the loop outlives the run.
        assert!(unsafe { run.open_root(0, SourceRef::new(self), None) });
        let caller = Runner::new(&run, Role::Caller);
        while caller.serve_during(heartbeat::tick()) {}
        caller.drain(0);
        run.close_root();
        assert!(run.close(&mut Cleanup::default()).is_none() && !run.is_broken());
        for (stage, dropped) in self.stages.iter().zip(&self.dropped) {
            assert_eq!(dropped.with(|times| *times), stage.with(|stage| 1.min(*stage)));
        }
        self.out.with(std::mem::take)
    }

    fn begin_in(&self, slot: Slot, step: &mut Step) {
        // SAFETY: a slot has room for a number after its label.
        unsafe { slot.0.cast::<u64>().add(1).write(step.number) };
        self.poll(step);
    }
}

impl Program for Loop {
    fn layout(&self) -> Layout {
        Layout::new::<[u64; 2]>()
    }

    unsafe fn resume(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        // SAFETY: the cursor's items are this thread's.
        unsafe { sweep::resume(cursor, step, 0, |_, step| self.poll(step)) }
    }

    unsafe fn cancel(&self, slot: Slot) {
        // SAFETY: the item has begun, so its number has been written.
        self.drop_item(unsafe { slot.0.cast::<u64>().add(1).read() });
    }
}

impl Device for Loop {
    fn launch_size(&self) -> usize {
        self.launch_size.unwrap()
    }

    unsafe fn launch(&self, rows: &[(Slots, usize)]) {
        for &(slots, length) in rows {
            // SAFETY: the items have begun, and are this thread's.
            (0..length).for_each(|place| unsafe {
                let slot = slots.at(place);
                self.launches[slot.0.cast::<u64>().add(1).read() as usize].with(|times| *times += 1);
                slot.set_next(Next::at(1));
            });
        }
    }
}

impl Source for Loop {
    fn program(&self) -> ProgramRef {
        // SAFETY: the loop outlives the run.
        unsafe { ProgramRef::new(self) }
    }

    unsafe fn fill(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        let begin = |slot, step: &mut Step| {
            let has_item = self.read.with(|read| std::mem::replace(read, *read + 1)) < self.items;
            has_item.then(|| self.begin_in(slot, step)).is_some()
        };
        // SAFETY: the cursor's slots are this thread's.
        unsafe { sweep::fill(cursor, step, 0, begin) }
    }

    unsafe fn read(&self, _: *mut Piece, _: usize, cursor: &mut Cursor, _: &mut Step) -> Stop {
        let left = self.read.with(|read| self.items - *read);
        let count = left.min(cursor.places().len() as u64);
        self.read.with(|read| *read += count);
        cursor.advance(count as usize);
        if count == left { Stop::Exhausted } else { Stop::Done }
    }

    unsafe fn begin(&self, _: *const Piece, cursor: &mut Cursor, step: &mut Step) -> Stop {
        // SAFETY: the cursor's slots are this thread's, and the values take no room.
        unsafe { sweep::begin(cursor, step, (&(), 0), |(), slot, step| self.begin_in(slot, step)) }
    }

    unsafe fn discard(&self, _: *const Piece, _: usize) {}
}

#[test]
fn one_thread_at_a_time_has_a_worker_or_the_last_stage_and_that_gets_the_items_in_order() {
    explore(3, || assert_eq!(Loop { items: 3, ..Loop::default() }.run(), [0, 1, 2]));
}

#[test]
fn one_thread_at_a_time_has_a_header_that_any_may_read() {
    explore(3, || assert_eq!(Loop { items: 3, is_carried: true, ..Loop::default() }.run(), [0, 1, 2]));
}

#[test]
fn one_thread_at_a_time_has_a_shard() {
    explore(2, || assert_eq!(Loop { items: 3, is_keyed: true, ..Loop::default() }.run(), [0, 1, 2]));
}

#[test]
fn a_source_that_sleeps_for_room_is_woken() {
    explore(2, || assert_eq!(Loop { items: 2, bound: Some(1), ..Loop::default() }.run(), [0, 1]));
}

#[test]
fn no_later_item_passes_one_that_leaves() {
    for is_carried in [false, true] {
        explore(2, move || assert_eq!(Loop { items: 3, is_carried, leaves: Some(1), ..Loop::default() }.run(), [0]));
    }
}

#[test]
fn the_heartbeat_frees_the_items_before_one_that_blocks_in_their_batch() {
    for is_carried in [false, true] {
        let program = move || Loop { items: 5, is_carried, blocks: Some(4), ..Loop::default() };
        explore(1, move || assert_eq!(program().run(), [0, 1, 2, 3, 4]));
    }
}

/// There is no heartbeat, so a backlog that isn't full must go without a tick.
#[test]
fn each_item_is_launched_once_between_its_two_passes() {
    for (is_carried, bound, leaves) in [(false, None, None), (true, None, Some(1)), (false, Some(1), None)] {
        let program = move || Loop { items: 3, is_carried, bound, leaves, launch_size: Some(2), ..Loop::default() };
        explore(1, move || assert_eq!(program().run(), Vec::from_iter(0..leaves.unwrap_or(3))));
    }
}
