//! Whole runs of the engine: a source, an ordered farm, and a sequential last stage.

#![allow(unsafe_code, reason = "it is a small loop, written straight on the engine")]

use crate::engine::sweep::{self, Quota, Stop};
use crate::engine::{Cursor, Place, Program, ProgramRef, Role, Run, Runner, Settings, Shape, StageShape, Step, Wait};
use crate::pool::Pool;
use crate::route::{Next, Order, Routing, Slot};
use crate::sys::sync::AtomicU64;
use crate::sys::unwind::Cleanup;
use crate::{Gate, Unshared, explore, needs};
use std::alloc::Layout;
use std::sync::Arc;

#[derive(Default)]
struct Loop {
    /// Each item's next stage, which stands for its future.
    stages: [Unshared<u8>; 5],
    /// What the farm keeps for each lane, under `Routing::Hash`.
    shards: Option<[Unshared<u32>; 2]>,
    out: Unshared<Vec<u64>>,
    arrived: Gate,
    /// In the farm, this item waits until those before it have come through the last stage.
    blocks: Option<u64>,
    /// This item leaves the loop from the farm.
    leaves: Option<u64>,
}

impl Loop {
    fn poll(&self, step: &mut Step) {
        let number = step.number;
        let stage = self.stages[number as usize].with(|stage| std::mem::replace(stage, *stage + 1));
        step.next = match stage {
            0 => Next::at(1).in_lane(if self.shards.is_some() { number as usize % 2 } else { 0 }),
            1 if self.leaves == Some(number) => (step.has_left = true, Next::at(Next::SKIPPED)).1,
            1 => {
                self.shards.iter().for_each(|shards| shards[step.lane].with(|items| *items += 1));
                self.blocks.filter(|&blocks| blocks == number).inspect(|_| self.arrived.wait_for(number));
                Next::at(2)
            }
            _ => {
                self.out.with(|out| out.push(number));
                self.blocks.inspect(|_| self.arrived.pass());
                Next::at(Next::DONE)
            }
        };
    }

    /// What has come through the last stage.
    fn run(&self, items: u64, bounds: Option<Vec<usize>>) -> Vec<u64> {
        let (routing, lanes) = if self.shards.is_some() { (Routing::Hash, 2) } else { (Routing::OnDemand, 1) };
        let farm =
            StageShape { workers: 2, lanes, routing, order: Order::Total, ..StageShape::sequential(Place::Pool) };
        let stages = [StageShape::sequential(Place::Caller), farm, StageShape::sequential(Place::Pool)];
        let settings = Settings { wait: Wait::Block, bounds, ..Settings::new(needs(2)) };
        let pool = Pool::new();
        assert!(self.blocks.is_none() || pool.heartbeat.start());
        let run = Run::new(Shape::new(&stages, settings), pool, None, None);
        let mut fill = |cursor: &mut Cursor, step: &mut Step, cutoff: &AtomicU64, quota: &mut Quota| {
            sweep::fill(cursor, step, (cutoff, quota), 0, |_, step| {
                (step.number < items).then(|| self.poll(step)).is_some()
            })
        };
        let source = Runner::new(&run, Role::Caller);
        // SAFETY: the program outlives the run, and keeps nothing in its slots.
        while unsafe { source.feed(0, ProgramRef::new(self), 0, &mut fill) }.loops_ended == 0 {}
        source.drain(0);
        assert!(run.close(&mut Cleanup::default()).is_none());
        self.out.with(std::mem::take)
    }
}

impl Program for Loop {
    fn layout(&self) -> Layout {
        Layout::new::<u64>()
    }

    unsafe fn prepare(&self, _: Slot) {}

    unsafe fn run(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        sweep::run(cursor, step, 0, |_, step| self.poll(step))
    }

    unsafe fn cancel(&self, _: Slot) {}

    unsafe fn retire(&self, _: Slot) {}
}

#[test]
fn one_thread_at_a_time_has_the_last_stage_and_gets_the_items_in_order() {
    explore(3, || assert_eq!(Loop::default().run(3, None), [0, 1, 2]));
}

#[test]
fn one_thread_at_a_time_has_a_shard() {
    explore(3, || assert_eq!(Loop { shards: Some(Default::default()), ..Loop::default() }.run(3, None), [0, 1, 2]));
}

#[test]
fn a_source_that_sleeps_for_room_is_woken() {
    explore(2, || assert_eq!(Loop::default().run(2, Some(vec![1])), [0, 1]));
}

#[test]
fn no_later_item_passes_one_that_leaves() {
    explore(3, || assert_eq!(Loop { leaves: Some(1), ..Loop::default() }.run(3, None), [0]));
}

#[test]
fn the_heartbeat_frees_the_items_before_one_that_blocks_in_their_batch() {
    explore(1, || assert_eq!(Loop { blocks: Some(4), ..Loop::default() }.run(5, None), [0, 1, 2, 3, 4]));
}
