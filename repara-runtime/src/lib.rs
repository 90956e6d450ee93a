//! The runtime behind [`repara`](https://docs.rs/repara). Depend on that crate, which re-exports all of this one.

#![allow(clippy::type_complexity, reason = "a pipeline's stages are in its type, so that calls between them inline")]

mod bell;
#[cfg(test)]
mod bell_tests;
mod body;
mod cores;
mod crew;
mod damper;
mod depth;
mod error;
mod farm;
mod flow;
mod halt;
mod head;
mod key;
mod layout;
mod map;
mod options;
mod os;
mod pace;
mod partition;
mod pipeline;
mod plan;
mod prefetch;
mod queue;
mod recycle;
mod ring;
mod setup;
mod stage;
mod sync;

#[cfg(feature = "cluster")]
pub mod cluster;
#[doc(hidden)]
pub mod expansion;
#[cfg(feature = "fit")]
pub mod fit;
pub mod profile;
pub mod rate;
pub mod window;

pub use error::Error;
pub use options::{Options, Pinning, Wait};
pub use partition::Partition;

/// Pipelines and farms without the attributes. Start at [`Pipeline`](builder::Pipeline).
pub mod builder {
    pub use crate::farm::FarmBuilder;
    pub use crate::flow::Flow;
    pub use crate::key::Key;
    pub use crate::pipeline::Pipeline;
}
