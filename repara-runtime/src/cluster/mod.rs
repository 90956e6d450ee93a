//! Farms whose workers run on other hosts: `#[farm(target(cluster))]`.

// The other files move bytes, and know no user type. `farm` makes a stage of it.

mod dataflow;
pub(crate) mod farm;
mod format;
mod handshake;
mod hosts;
mod link;
mod listener;
mod network;
mod session;
mod wire;

pub use listener::serve;
