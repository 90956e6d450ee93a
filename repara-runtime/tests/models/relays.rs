//! Whole runs of a relay.

#![allow(unsafe_code, reason = "it is a small loop, written straight on the relay")]

use crate::engine::relay::{self, Buffer, Course, Leg, Progress};
use crate::engine::{Settings, Wait};
use crate::pool::Pool;
use crate::{Gate, Unshared, explore, needs};
use std::sync::Arc;

const ITEMS: u64 = 4;

#[derive(Default)]
struct Loop {
    next: Unshared<u64>,
    /// What each worker keeps.
    private: [Unshared<u32>; 2],
    out: Unshared<Vec<u64>>,
    cancelled: Unshared<u32>,
    arrived: Gate,
    /// In the farm, these items wait until those before them have come through the last stage.
    blocking: &'static [u64],
    /// This item leaves the loop in this leg.
    leaves: Option<(u64, Leg)>,
}

/// Each has an item's value, and whether it has been through the farm.
struct Places<'a>(&'a Loop, Vec<Unshared<(u64, bool)>>);

impl Course for Loop {
    fn bytes(&self) -> usize {
        1
    }

    fn buffer(&self, places: usize) -> Arc<dyn Buffer + '_> {
        Arc::new(Places(self, (0..places).map(|_| Unshared::default()).collect()))
    }

    unsafe fn most_left(&self) -> usize {
        self.next.with(|next| ITEMS - *next) as usize
    }
}

impl Buffer for Places<'_> {
    unsafe fn read(&self, most: usize) -> usize {
        let values = self.0.next.with(|next| std::mem::replace(next, ITEMS.min(*next + most as u64))..*next);
        values.zip(&self.1).map(|(value, place)| place.with(|place| *place = (value, false))).count()
    }

    unsafe fn run(&self, leg: Leg, first_number: u64, worker: usize, progress: &Progress) -> bool {
        let Self(program, places) = self;
        progress.sweep(|place| {
            let (value, was_in_farm) =
                places[place].with(|place| std::mem::replace(place, (place.0, leg == Leg::Farm)));
            assert_eq!((value, was_in_farm), (first_number + place as u64, leg != Leg::Farm));
            match leg {
                _ if program.leaves == Some((value, leg)) => return true,
                Leg::Farm if program.blocking.contains(&value) => program.arrived.wait_for(value),
                Leg::Farm => program.private[worker].with(|items| *items += 1),
                Leg::Last => {
                    program.out.with(|out| out.push(value));
                    program.blocking.first().inspect(|_| program.arrived.pass());
                }
                Leg::Cancel => program.cancelled.with(|items| *items += 1),
            }
            false
        })
    }
}

impl Loop {
    /// What has come through the last stage.
    fn run(&self) -> Vec<u64> {
        let (pool, settings) = (Pool::new(), Settings { wait: Wait::Block, ..Settings::new(needs(2)) });
        assert!(self.blocking.is_empty() || pool.heartbeat.start());
        // SAFETY: only the relay uses the header.
        let outcome = unsafe { relay::run(self, (2, 1.0), (&pool, &settings), &mut |_, _| true) };
        assert!(outcome.panic.is_none() && outcome.cutoff == self.leaves.map(|(number, _)| number));
        self.out.with(std::mem::take)
    }
}

#[test]
fn one_thread_at_a_time_has_the_header_a_worker_or_the_last_stage() {
    explore(3, || assert_eq!(Loop::default().run(), [0, 1, 2, 3]));
}

#[test]
fn the_items_after_one_that_leaves_are_dropped_if_they_have_begun() {
    for leg in [Leg::Farm, Leg::Last] {
        explore(3, move || {
            let program = Loop { leaves: Some((1, leg)), ..Loop::default() };
            assert_eq!(program.run(), [0]);
            let finished: u32 = program.private.iter().map(|items| items.with(|items| *items)).sum();
            assert_eq!(finished, 1 + u32::from(leg == Leg::Last) + program.cancelled.with(|items| *items));
        });
    }
}

#[test]
fn the_heartbeat_finds_a_thread_for_the_items_before_those_that_block() {
    explore(1, || assert_eq!(Loop { blocking: &[1, 3], ..Loop::default() }.run(), [0, 1, 2, 3]));
}
