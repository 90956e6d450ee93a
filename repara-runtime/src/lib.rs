//! The runtime behind [`repara`](https://docs.rs/repara). Depend on that crate, which re-exports all of this one.

#![allow(clippy::type_complexity, reason = "the builder's stages are in its type")]

// Each module uses only those above it. The blank lines keep rustfmt from sorting them.

mod constants;
mod sys;

mod error;
mod partition;
mod pool;

#[cfg(feature = "fit")]
pub mod fit;
pub mod rate;
mod scheduler;
pub mod window;

mod kinds;
pub mod profile;

mod setup;

mod iteration;

pub mod builder;

#[cfg(feature = "cluster")]
pub mod cluster;
#[cfg(feature = "gpu")]
mod gpu;
mod map;

#[cfg(test)]
mod breakdown;
#[doc(hidden)]
pub mod expansion;

pub use error::{Error, ErrorKind};
pub use partition::Partition;
pub use scheduler::Wait;
pub use setup::{Options, Pinning};
