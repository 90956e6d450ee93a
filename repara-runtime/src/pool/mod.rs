//! The threads that help every loop and every `#[map]` of the process. `README.md`, beside this file, says why no
//! wake-up is lost.

mod context;
mod global;
pub(crate) mod heartbeat;
mod helpers;
mod notifier;

pub(crate) use context::Needs;
pub(crate) use global::global;
pub(crate) use helpers::{Job, Pool, Urgency, is_nested, nest, set_nested};
pub(crate) use notifier::Notifier;
