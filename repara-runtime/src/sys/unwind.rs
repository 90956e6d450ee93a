//! Panics in the user's code.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) type Payload = Box<dyn Any + Send>;

/// The panic reaches the caller in the end, who sees what a sequential loop's panic would have left.
#[inline]
pub(crate) fn catch<R>(user_code: impl FnOnce() -> R) -> Result<R, Payload> {
    catch_unwind(AssertUnwindSafe(user_code))
}

/// Drops what a sequential loop would never have made, so a panic in its `Drop` isn't passed on.
pub(crate) fn discard<T>(value: T) {
    let _ = catch(|| drop(value));
}

/// The exit that comes first in the program's order. The others are discarded.
pub(crate) fn earliest<P: Ord + Copy, T>(mut exits: Vec<(P, T)>) -> Option<(P, T)> {
    let first = (0..exits.len()).min_by_key(|&at| exits[at].0).map(|at| exits.swap_remove(at));
    exits.into_iter().for_each(discard);
    first
}

/// Keeps the first panic of a clean-up that must go on regardless.
#[derive(Default)]
pub struct Cleanup {
    panic: Option<Payload>,
}

impl Cleanup {
    pub(crate) fn attempt(&mut self, user_code: impl FnOnce()) {
        if let Err(payload) = catch(user_code) {
            self.panic.get_or_insert(payload);
        }
    }

    pub(crate) fn has_panicked(&self) -> bool {
        self.panic.is_some()
    }

    #[inline]
    pub(crate) fn resume_panic(self) {
        if let Some(payload) = self.panic {
            std::panic::resume_unwind(payload);
        }
    }
}
