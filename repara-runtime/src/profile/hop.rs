//! Measures what it costs to pass an item from one thread to another, for the planner's model.

#![allow(unsafe_code, reason = "it is a small loop, written straight on the scheduler")]

use crate::pool::{self, Needs};
use crate::scheduler::{
    Carrier, Cursor, Next, Place, Program, ProgramRef, Role, Run, Runner, Settings, Shape, Slot, Source, SourceRef,
    StageShape, Step, Stop, Wait, sweep,
};
use crate::sys::cores::{Allowed, MAIN_THREAD_STACK};
use crate::sys::os;
use crate::sys::unwind::Cleanup;
use std::alloc::Layout;
use std::thread;
use std::time::{Duration, Instant};

const ITEMS: u64 = 100_000;

/// Its items are nothing but their labels, each in a cache line of its own.
struct Pass;

impl Program for Pass {
    fn layout(&self) -> Layout {
        Layout::new::<[u64; 8]>()
    }

    unsafe fn resume(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        // SAFETY: the cursor's items are this thread's.
        unsafe { sweep::resume(cursor, step, 1, |_, step| step.next = Next::at(Next::DONE)) }
    }

    unsafe fn cancel(&self, _: Slot) {}
}

impl Source for Pass {
    fn program(&self) -> ProgramRef {
        // SAFETY: it is a constant.
        unsafe { ProgramRef::new(&Self) }
    }

    unsafe fn fill(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        step.next = Next::at(1);
        // SAFETY: the cursor's slots are this thread's.
        unsafe { sweep::fill(cursor, step, 1, |_, step| step.number < ITEMS) }
    }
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
        let sending = cpu_time(|| {
            // SAFETY: `Pass` is a constant.
            unsafe { run.open_root(0, SourceRef::new(&Pass), None) };
            let caller = Runner::new(run, Role::Caller);
            while caller.serve_during(pool::heartbeat::tick()) {}
            caller.drain(0);
        });
        run.dismiss();
        Some(sending + receiver.join().ok()?)
    });
    run.close(&mut Cleanup::default());
    time
}

/// The nanoseconds of CPU time that both ends spend on an item of 64 bytes, while the queue between them is kept busy.
/// It is the median of a few tries.
pub(super) fn hop() -> u64 {
    let mut times: Vec<_> = (0..3).filter_map(|_| once()).collect();
    times.sort_unstable();
    times.get(times.len() / 2).map_or(0, |time| time.as_nanos() as u64 / ITEMS)
}
