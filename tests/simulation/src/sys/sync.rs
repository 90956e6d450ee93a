//! Locks, sleeps and the clock of the virtual machine.

#![allow(unsafe_code, reason = "all the virtual threads are on one real one")]

use crate::machine;
use std::cell::{Cell, RefCell, RefMut};
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::thread::LocalKey;
use std::time::{Duration, Instant};

pub use crate::machine::now;
pub use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, fence};

/// The cache lines that a thread touches under a lock, one after another.
const LINES_UNDER_A_LOCK: f64 = 6.0;
/// A real time beyond this has been spent on another process.
const LONGEST_TURN: Duration = Duration::from_micros(30);

std::thread_local! {
    static TICK: Cell<u64> = const { Cell::new(1) };
    static LOCKS_HELD: Cell<usize> = const { Cell::new(0) };
}

pub struct Ticks;

pub static TICKS: Ticks = Ticks;

impl Ticks {
    pub fn load(&self, _: Ordering) -> u64 {
        TICK.get()
    }

    pub fn fetch_add(&self, more: u64, _: Ordering) {
        TICK.set(TICK.get() + more);
    }
}

/// A value for each virtual thread.
pub struct Local<T: 'static>(pub &'static LocalKey<RefCell<HashMap<usize, Rc<T>>>>, pub fn() -> T);

impl<T> Local<T> {
    pub fn with<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.0.with_borrow_mut(|all| all.entry(machine::current()).or_insert_with(|| self.1().into()).clone()))
    }

    pub fn try_with<R>(&self, look: impl FnOnce(&T) -> R) -> Result<R, ()> {
        Ok(self.with(look))
    }
}

macro_rules! virtual_thread_local {
    (static $name:ident: $type:ty = $value:expr) => {
        static $name: $crate::sys::sync::Local<$type> = {
            type All = std::cell::RefCell<std::collections::HashMap<usize, std::rc::Rc<$type>>>;
    std::thread_local!(static ALL: All = All::default());
            $crate::sys::sync::Local(&ALL, || $value)
        };
    };
}

pub(crate) use virtual_thread_local as thread_local;

/// No thread yields while it holds one. So a lock only has to make its next holder wait until it would be free.
#[derive(Default)]
pub struct Lock<T> {
    value: RefCell<T>,
    free_at: Cell<u64>,
    holder: Cell<usize>,
}

// SAFETY: a simulation's locks never leave its one real thread.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T> {
    value: RefMut<'a, T>,
    free_at: &'a Cell<u64>,
    since: Instant,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { value: value.into(), free_at: 0.into(), holder: 0.into() }
    }

    pub fn lock(&self) -> Guard<'_, T> {
        if LOCKS_HELD.get() == 0 {
            machine::wait_until(now());
        }
        LOCKS_HELD.set(LOCKS_HELD.get() + 1);
        machine::spend(self.free_at.get().saturating_sub(now()) as f64);
        if self.holder.replace(machine::current()) != machine::current() {
            // A small one is a single line.
            let lines = (size_of::<T>().div_ceil(64) as f64).min(LINES_UNDER_A_LOCK);
            machine::spend(lines * machine::costs().line);
        }
        Guard { value: self.value.borrow_mut(), free_at: &self.free_at, since: Instant::now() }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        Some(self.lock())
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        let real = self.since.elapsed().min(LONGEST_TURN).as_nanos() as f64;
        machine::spend(machine::costs().turn.unwrap_or(real));
        self.free_at.set(now());
        LOCKS_HELD.set(LOCKS_HELD.get() - 1);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

pub struct Thread(usize);

impl Thread {
    pub fn unpark(&self) {
        machine::unpark(self.0);
    }
}

pub fn current() -> Thread {
    Thread(machine::current())
}

fn after(time: Duration) -> u64 {
    now() + time.as_nanos() as u64
}

pub fn park() {
    machine::park(machine::costs().wake_up, u64::MAX);
}

pub fn park_timeout(limit: Duration) {
    machine::park(machine::costs().wake_up, after(limit));
}

pub fn sleep(time: Duration) {
    machine::wait_until(after(time));
}

/// Whatever a thread spins for comes with an `unpark`.
pub fn spin_until(limit: Duration, is_done: impl Fn() -> bool) -> bool {
    let deadline = after(limit);
    while !is_done() && now() < deadline {
        machine::park(machine::costs().line, deadline);
    }
    is_done()
}

pub fn spawn(_: &str, _: usize, job: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    machine::spawn(job);
    Ok(())
}
