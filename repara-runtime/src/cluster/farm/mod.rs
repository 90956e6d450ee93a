//! A farm with `target(cluster)`. Its statement is a closure, which an item calls if there are no hosts.
//!
//! With hosts, the emitter and the collector stay as they are, and a *proxy* thread for each host takes the place of its
//! workers. The item then writes its job, waits, and reads the result. The statement may capture nothing: all that it uses
//! is among its locals, and those are [`Shipped`](shipped::Shipped). That is why it can't read a worker process's own copy
//! of a variable.

#![allow(missing_docs, reason = "only generated code names these")]

mod guard;
mod outer;
mod passage;
mod proxy;
mod replica;
mod shipped;
mod stage;
mod team;

/// What the code generated for such a farm calls.
pub mod expansion {
    pub use super::guard::{Sent, same_on_every_host};
    pub use super::outer::{Outer, made_by_each_worker};
    pub use super::passage::Way;
    pub use super::replica::Replicas;
    pub use super::stage::{ClusterFarm, serve_if_asked};

    /// Has no value, so a `break` that a macro hides is a type error with this name in it.
    pub enum ALaterStageCannotEndOnlyTheInnerLoop {}

    pub mod methods {
        pub use super::super::guard::methods::*;
        pub use super::super::outer::{ByReference as _, ByValue as _};
        pub use super::super::passage::methods::*;
    }
}
