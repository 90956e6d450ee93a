//! Measures what it costs to pass an item from one thread to another, for the planner's model.

#![allow(unsafe_code, reason = "it is a small loop, written straight on the engine")]

use super::claim::Cursor;
use super::program::{Program, ProgramRef};
use super::run::Run;
use super::runner::Runner;
use super::shape::{Place, Settings, Shape, StageShape, Wait};
use super::staffing::Role;
use super::step::Step;
use super::sweep::{self, Quota, Stop};
use crate::pool::{self, Needs};
use crate::route::{Next, Slot};
use crate::sys::cores::{Allowed, MAIN_THREAD_STACK};
use crate::sys::os;
use crate::sys::sync::AtomicU64;
use crate::sys::unwind::Cleanup;
use std::alloc::Layout;
use std::thread;
use std::time::{Duration, Instant};

const ITEMS: u64 = 100_000;

type Words = [u64; 8];

struct Pass;

impl Program for Pass {
    fn layout(&self) -> Layout {
        Layout::new::<Words>()
    }

    unsafe fn prepare(&self, _: Slot) {}

    unsafe fn run(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        sweep::run(cursor, step, size_of::<Words>(), |slot, step| {
            // SAFETY: the source has written the words.
            unsafe { slot.0.cast::<Words>().as_mut()[0] += 1 };
            step.next = Next::at(Next::DONE);
        })
    }

    unsafe fn cancel(&self, _: Slot) {}

    unsafe fn retire(&self, _: Slot) {}
}

fn cpu_time(work: impl FnOnce()) -> Duration {
    let (start, on_cpu) = (Instant::now(), os::thread_time());
    work();
    os::thread_time().zip(on_cpu).map_or(start.elapsed(), |(now, then)| now - then)
}

fn once() -> Option<Duration> {
    let needs = Needs::new(Allowed::here(), MAIN_THREAD_STACK);
    let settings = Settings { wait: Wait::Block, ..Settings::new(needs) };
    let shape = Shape::new(&[Place::Caller, Place::Dedicated].map(StageShape::sequential), settings);
    let run = &Run::new(shape, pool::global().clone(), None, None);
    let time = thread::scope(|scope| {
        let receive = || cpu_time(|| Runner::new(run, Role::Dedicated { stage: 1, worker: 0 }).serve_until_closed());
        let receiver = thread::Builder::new().name("hop".to_owned()).spawn_scoped(scope, receive).ok()?;
        let (source, mut items) = (Runner::new(run, Role::Caller), 0..ITEMS);
        let mut fill = |cursor: &mut Cursor, step: &mut Step, cutoff: &AtomicU64, quota: &mut Quota| {
            sweep::fill(cursor, step, (cutoff, quota), size_of::<Words>(), |slot, step| {
                // SAFETY: the slot has room for the words.
                unsafe { slot.0.cast::<Words>().write([0; 8]) };
                step.next = Next::at(1);
                items.next().is_some()
            })
        };
        let sending = cpu_time(|| {
            // SAFETY: `Pass` is a constant, and `fill` gives it its words.
            while unsafe { source.feed(0, ProgramRef::new(&Pass), 0, &mut fill) }.loops_ended == 0 {}
            source.drain(0);
        });
        run.dismiss();
        Some(sending + receiver.join().ok()?)
    });
    run.close(&mut Cleanup::default());
    time
}

/// The nanoseconds of CPU time that both ends spend on an item of 64 bytes, while the queue between them is kept busy.
/// It is the median of a few tries.
pub(crate) fn hop() -> u64 {
    let mut times: Vec<_> = (0..3).filter_map(|_| once()).collect();
    times.sort_unstable();
    times.get(times.len() / 2).map_or(0, |time| time.as_nanos() as u64 / ITEMS)
}
