//! Stands in for the runtime's `sync`.

use loom::sync::{Condvar, Mutex};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

pub use loom::cell::UnsafeCell;
pub use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, fence};

pub fn uninit_cells<T>(len: usize) -> Box<[UnsafeCell<MaybeUninit<T>>]> {
    (0..len).map(|_| UnsafeCell::new(MaybeUninit::uninit())).collect()
}

/// Its sleep has no time limit, so loom reports a missed wake as a deadlock.
pub struct Parker(Unparker);

#[derive(Clone)]
pub struct Unparker(Arc<(Mutex<bool>, Condvar)>);

impl Parker {
    pub fn new() -> Self {
        Self(Unparker(Arc::new((Mutex::new(false), Condvar::new()))))
    }

    pub fn unparker(&self) -> &Unparker {
        &self.0
    }

    pub fn park_timeout(&self, _: Duration) {
        let (token, changed) = &*self.0.0;
        let mut token = token.lock().unwrap();
        while !std::mem::take(&mut *token) {
            token = changed.wait(token).unwrap();
        }
    }
}

impl Unparker {
    pub fn unpark(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_one();
    }
}
