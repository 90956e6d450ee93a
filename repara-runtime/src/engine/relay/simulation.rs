//! The real queue on virtual threads, for a simple loop in the engine's simulation.

#![allow(unsafe_code, reason = "the queue wants a course, though this one has no items")]

use super::course::{Buffer, Course, Leg, Progress};
use super::queue::{Queue, Task};
use crate::engine::shape::Settings;
use crate::engine::simulation::{Costs, Loop};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

struct Header {
    left: AtomicUsize,
    bytes: usize,
}

impl Course for Header {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn buffer(&self, _: usize) -> Arc<dyn Buffer + '_> {
        Arc::new(self)
    }

    unsafe fn most_left(&self) -> usize {
        self.left.load(Relaxed)
    }
}

impl Buffer for &Header {
    unsafe fn read(&self, most: usize) -> usize {
        let count = most.min(self.left.load(Relaxed));
        self.left.fetch_sub(count, Relaxed);
        count
    }

    unsafe fn run(&self, _: Leg, _: u64, _: usize, _: &Progress) -> bool {
        unreachable!("the simulation only counts the time")
    }
}

/// Returns the time at which the last item has ended.
pub(in crate::engine) fn run(program: &Loop, items: u64, settings: &Settings, costs: &Costs) -> u64 {
    let (cores, header) =
        (settings.needs.allowed.parallelism, Header { left: (items as usize).into(), bytes: program.bytes });
    let progress: Arc<[Progress]> = (0..=cores).map(|_| Progress::default()).collect();
    // SAFETY: only the queue has the header.
    let mut queue = unsafe { Queue::new(&header, progress.clone(), program.plain(), settings) };
    // Each thread's finished task with its time, and whose cache has each buffer.
    let (mut done, mut holders) = (Vec::from_iter((0..cores).map(|_| None::<(Task, u64)>)), HashMap::new());
    let (mut agenda, mut idle) = (BinaryHeap::from([Reverse((0, 0))]), Vec::from_iter(1..cores));
    let (mut lock, mut coming) = ((0, 0), None);
    while let Some(Reverse((wanted_at, thread))) = agenda.pop() {
        let now = wanted_at.max(lock.0) + costs.of_the_lock(lock.1 != thread) as u64;
        coming.take_if(|coming| *coming == thread);
        done[thread].take().into_iter().for_each(|(task, busy)| queue.finish(task, false, busy));
        match queue.claim(now) {
            Some(task) => {
                let has_moved = holders.insert(Arc::as_ptr(&task.piece.buffer).addr(), thread) != Some(thread);
                let stage = program.stages[if task.leg == Leg::Farm { 1 } else { 2 }];
                let each = stage.work + costs.relayed_poll + if has_moved { program.fetch(costs) } else { 0.0 };
                let busy = (each * task.piece.places.len() as f64) as u64;
                progress[task.worker].sweep(|_| false);
                done[thread] = Some((task, busy));
                agenda.push(Reverse((now + busy, thread)));
            }
            None => idle.push(thread),
        }
        lock = (now, thread);
        if coming.is_none() && queue.has_work_for_farm() {
            coming = idle.pop().inspect(|&helper| agenda.push(Reverse((now + costs.wake_up as u64, helper))));
        }
    }
    assert!(queue.is_over() && queue.ended == items, "every thread sleeps while work is left");
    lock.0
}
