//! Annotated loops, as users write them.

#![allow(
    clippy::never_loop,
    clippy::redundant_guards,
    clippy::while_let_loop,
    clippy::while_let_on_iterator,
    clippy::type_complexity,
    reason = "odd code is what is tested"
)]

#[macro_use]
mod support;

mod advice;
mod awaiting;
mod branches;
mod buffers;
mod carried;
mod chains;
mod channels;
mod control_flow;
mod data_flow;
mod faults;
mod flatten;
mod keyed;
mod lines;
mod liveness;
mod maps;
mod neighbours;
mod on_caller;
mod ownership;
mod pitfalls;
mod placement;
mod plans;
mod profiles;
mod reductions;
mod resources;
mod running_ahead;
#[path = "../common/shuffled.rs"]
mod shuffled;
mod topologies;
mod writes;
