//! Farms whose workers run on other hosts: `#[farm(target(cluster))]`.

// This module moves bytes, and knows no user type. `farm::remote` makes a stage of it.

pub(crate) mod dataflow;
mod handshake;
pub(crate) mod hosts;
pub(crate) mod link;
pub(crate) mod listener;
pub(crate) mod session;
pub(crate) mod wire;

pub use listener::serve;
