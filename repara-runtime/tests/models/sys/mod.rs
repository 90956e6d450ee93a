//! Stands in for the runtime's `sys`.

#[path = "../../../src/sys/prefetch.rs"]
pub mod prefetch;
mod stubs;
pub mod sync;
#[path = "../../../src/sys/unwind.rs"]
pub mod unwind;

pub use stubs::*;

/// A job that is still running at a tick is waiting at a gate.
const STAGES_BLOCK: bool = true;
