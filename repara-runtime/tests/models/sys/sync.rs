//! No sleep here has a time limit, so loom reports a lost wake-up as a deadlock. Time passes only when a thread waits for it.

use loom::sync::{Condvar, Mutex, MutexGuard};
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, fence};

macro_rules! loom_thread_local {
    (static $name:ident: $type:ty = $value:expr) => {
        loom::thread_local!(static $name: $type = $value);
    };
}

pub(crate) use loom_thread_local as thread_local;

// All of a model's threads run on one real thread, so these are the model's.
std::thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static TICK: Cell<u64> = const { Cell::new(1) };
    static IS_OVER: Cell<bool> = const { Cell::new(false) };
    static THREADS: RefCell<Vec<Thread>> = const { RefCell::new(Vec::new()) };
}

loom::thread_local!(static CURRENT: Thread = Thread::new());

pub fn start() {
    NOW.set(0);
    TICK.set(1);
    IS_OVER.set(false);
}

/// The pool's threads never end by themselves, so they are unwound out of their sleep.
pub fn end_sleepers() {
    IS_OVER.set(true);
    THREADS.take().iter().for_each(Thread::unpark);
}

struct Ended;

/// Each model has its own, so that those which run side by side stay deterministic.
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

#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

pub type Guard<'a, T> = MutexGuard<'a, T>;

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> Guard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.0.try_lock().ok()
    }
}

#[derive(Clone)]
pub struct Thread(Arc<(Mutex<bool>, Condvar)>);

impl Thread {
    fn new() -> Self {
        let thread = Self(Arc::default());
        if !IS_OVER.get() {
            THREADS.with_borrow_mut(|threads| threads.push(thread.clone()));
        }
        thread
    }

    pub fn unpark(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_one();
    }
}

pub fn current() -> Thread {
    CURRENT.with(Thread::clone)
}

pub fn park() {
    let Thread(own) = current();
    let mut token = own.0.lock().unwrap();
    while !std::mem::take(&mut *token) && !IS_OVER.get() {
        token = own.1.wait(token).unwrap();
    }
    drop(token);
    if IS_OVER.get() {
        resume_unwind(Box::new(Ended));
    }
}

pub fn park_timeout(_: Duration) {
    park();
}

pub fn now() -> u64 {
    NOW.get()
}

pub fn sleep(time: Duration) {
    NOW.set(NOW.get() + time.as_nanos() as u64);
    loom::thread::yield_now();
}

pub fn spin_until(_: Duration, is_done: impl Fn() -> bool) -> bool {
    is_done()
}

pub fn spawn(_: &str, _: usize, job: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let ends_quietly = move || match catch_unwind(AssertUnwindSafe(job)) {
        Err(payload) if !payload.is::<Ended>() => resume_unwind(payload),
        _ => {}
    };
    loom::thread::Builder::new().stack_size(1 << 16).spawn(ends_quietly).map(drop)
}
