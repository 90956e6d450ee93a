//! Virtual threads, each with a core and a clock of its own. The one whose clock is earliest runs.

#![allow(unsafe_code, reason = "a coroutine yields from deep inside the scheduler")]

use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// What the machine takes for each thing that the scheduler does.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// To poll an item in one stage.
    pub poll: f64,
    /// To hash an item's key, and to list the item for its shard.
    pub hashing: f64,
    /// To hold a lock. If it is `None`, that takes the real time of the scheduler's code.
    pub turn: Option<f64>,
    /// To wake a thread that sleeps.
    pub wake_up: f64,
    /// To move a cache line to another core.
    pub line: f64,
}

#[derive(Default)]
struct Thread {
    coroutine: Option<Coroutine<(), (), ()>>,
    yielder: Option<*const Yielder<(), ()>>,
    /// When it will run next. Other entries of it in the agenda are stale.
    due: u64,
    /// While it is parked, how long it takes to notice that it is no longer.
    latency: Option<f64>,
    is_unparked: bool,
}

#[derive(Default)]
struct Machine {
    threads: Vec<Thread>,
    agenda: BinaryHeap<Reverse<(u64, usize)>>,
}

thread_local! {
    static MACHINE: RefCell<Machine> = RefCell::default();
    static COSTS: Cell<Option<Costs>> = const { Cell::new(None) };
    static CURRENT: Cell<usize> = const { Cell::new(0) };
    static NOW: Cell<f64> = const { Cell::new(0.0) };
}

impl Machine {
    fn plan(&mut self, thread: usize, due: u64) {
        self.threads[thread].due = due;
        self.agenda.push(Reverse((due, thread)));
    }

    fn next(&mut self) -> (u64, usize) {
        let mut entries = std::iter::from_fn(|| self.agenda.pop()).map(|entry| entry.0);
        let next = entries.find(|&(due, thread)| self.threads[thread].due == due && due != u64::MAX);
        next.expect("every thread sleeps while work is left")
    }
}

/// Runs `main` as thread 0, on a real thread of its own, and returns the time at which it has ended.
pub fn run(costs: Costs, main: impl FnOnce() + Send + 'static) -> u64 {
    let simulate = move || {
        COSTS.set(Some(costs));
        spawn(main);
        loop {
            let (due, thread) = MACHINE.with_borrow_mut(Machine::next);
            let take = |machine: &mut Machine| {
                machine.threads[thread].due = u64::MAX;
                machine.threads[thread].coroutine.take().expect("it hasn't ended")
            };
            let mut coroutine = MACHINE.with_borrow_mut(take);
            CURRENT.set(thread);
            NOW.set(due as f64);
            match coroutine.resume(()) {
                CoroutineResult::Yield(()) => {
                    MACHINE.with_borrow_mut(|machine| machine.threads[thread].coroutine = Some(coroutine));
                }
                CoroutineResult::Return(()) if thread == 0 => break,
                CoroutineResult::Return(()) => {}
            }
        }
        for mut coroutine in MACHINE.take().threads.into_iter().filter_map(|thread| thread.coroutine) {
            // SAFETY: nothing borrows from the pool's threads, which never end by themselves. What they own is leaked.
            unsafe { coroutine.force_reset() };
        }
        now()
    };
    std::thread::spawn(simulate).join().expect("the simulation has panicked")
}

pub fn spawn(job: impl FnOnce() + 'static) {
    let coroutine = Coroutine::new(|yielder, ()| {
        MACHINE.with_borrow_mut(|machine| machine.threads[current()].yielder = Some(yielder));
        job();
    });
    MACHINE.with_borrow_mut(|machine| {
        machine.threads.push(Thread { coroutine: Some(coroutine), ..Thread::default() });
        machine.plan(machine.threads.len() - 1, now() + costs().wake_up as u64);
    });
}

pub fn costs() -> Costs {
    COSTS.get().expect("a simulation is running")
}

pub fn current() -> usize {
    CURRENT.get()
}

pub fn now() -> u64 {
    NOW.get() as u64
}

pub fn spend(time: f64) {
    NOW.set(NOW.get() + time);
}

/// Lets every thread run whose clock is before `due`.
pub fn wait_until(due: u64) {
    let yielder = MACHINE.with_borrow_mut(|machine| {
        machine.plan(current(), due);
        machine.threads[current()].yielder.expect("it has begun")
    });
    // SAFETY: the yielder is that of the coroutine which is running, and lives as long as that does.
    unsafe { &*yielder }.suspend(());
}

/// Waits until `latency` after the thread is unparked, or until the `deadline`.
pub fn park(latency: f64, deadline: u64) {
    wait_until(now());
    let is_unparked = MACHINE.with_borrow_mut(|machine| {
        let own = &mut machine.threads[current()];
        own.latency = (!own.is_unparked).then_some(latency);
        std::mem::take(&mut own.is_unparked)
    });
    if !is_unparked {
        wait_until(deadline.max(now()));
        MACHINE.with_borrow_mut(|machine| machine.threads[current()].latency = None);
    }
}

pub fn unpark(thread: usize) {
    MACHINE.with_borrow_mut(|machine| match machine.threads[thread].latency.take() {
        Some(latency) => {
            let due = machine.threads[thread].due.min(now() + latency as u64);
            machine.plan(thread, due);
            // The waker's part of it is the system call.
            spend(latency / 4.0);
        }
        None => machine.threads[thread].is_unparked = true,
    });
}
