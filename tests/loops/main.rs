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

mod buffers;
mod control_flow;
mod data_flow;
mod faults;
mod flatten;
mod keyed;
mod liveness;
mod maps;
mod ownership;
mod pitfalls;
mod placement;
mod plans;
mod profiles;
mod reductions;
mod resources;
#[path = "../common/shuffled.rs"]
mod shuffled;
mod topologies;
