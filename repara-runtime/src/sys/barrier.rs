//! Lets one thread make all others pass a memory fence, with Linux's `membarrier`.
//!
//! A thread that runs a batch then needs no fence of its own for each item. That would make every store wait for its cache
//! line, and more than double what a hop costs.

use super::os;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// In a process with several threads, this takes some milliseconds.
pub(crate) fn register() {
    IS_AVAILABLE.store(os::register_for_barriers(), Ordering::Release);
}

pub(crate) fn is_available() -> bool {
    IS_AVAILABLE.load(Ordering::Acquire)
}

/// Returns false if the system refuses, as it may under a filter that was installed since `register`.
pub(crate) fn fence_all_threads() -> bool {
    let has_passed = os::fence_all_threads();
    IS_AVAILABLE.fetch_and(has_passed, Ordering::Relaxed);
    has_passed
}
