//! Stands in for the runtime's `sys`.

#[path = "../../../../repara-runtime/tests/models/sys/stubs.rs"]
mod stubs;
pub mod sync;
#[path = "../../../../repara-runtime/src/sys/unwind.rs"]
pub mod unwind;

pub use stubs::*;

/// Every stage computes.
const STAGES_BLOCK: bool = false;

pub mod prefetch {
    pub fn prefetch_to_write<T>(_: *const T) {}
}
