//! The process's one pool.

#![allow(unsafe_code, reason = "a child of `fork` must be able to forget the pool without taking a lock")]

use super::{Pool, heartbeat};
use crate::sys::{barrier, os, sync};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

static POOL: AtomicPtr<Arc<Pool>> = AtomicPtr::new(ptr::null_mut());

pub(crate) fn global() -> &'static Arc<Pool> {
    static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
    loop {
        // SAFETY: it is null, or it came from a box that is never freed.
        if let Some(pool) = unsafe { POOL.load(Ordering::Acquire).as_ref() } {
            return pool;
        }
        if !WATCHES_FORKS.swap(true, Ordering::Relaxed) {
            os::after_fork(forget);
            // Until it is done, or if it can't be started, batches are only a little slower.
            let _ = sync::spawn("repara.barrier", 64 << 10, barrier::register);
        }
        // A pool starts no thread until it is used, so one that loses this race costs only its bytes.
        let pool = Box::into_raw(Box::new(Pool::new()));
        let _ = POOL.compare_exchange(ptr::null_mut(), pool, Ordering::Release, Ordering::Relaxed);
    }
}

/// The child has none of the parent's threads, and they may have held any of the pool's locks.
extern "C" fn forget() {
    POOL.store(ptr::null_mut(), Ordering::Relaxed);
    heartbeat::advance();
}
