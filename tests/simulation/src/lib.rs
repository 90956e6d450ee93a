//! Runs the runtime's own scheduler and pool on virtual threads in virtual time, to show a loop on more cores than the
//! machine has. Only the loop's statements and the operating system are made up. All times are in nanoseconds.

#![allow(dead_code, unused_imports, unexpected_cfgs, reason = "it uses only part of each module, out of its crate")]
#![allow(clippy::clone_on_copy, clippy::drop_non_drop, reason = "its made-up system has simpler types")]

#[path = "../../../repara-runtime/src/constants.rs"]
mod constants;
#[path = "../../../repara-runtime/src/pool/mod.rs"]
mod pool;
#[path = "../../../repara-runtime/src/scheduler/mod.rs"]
mod scheduler;

mod machine;
mod model;
mod program;
mod sys;

pub use machine::Costs;
pub use model::{Header, Keys, Loop, Stage, Workers};
