//! The two ends of a farm. The *emitter* sorts items into the queues of its workers, and the *collector* puts their
//! results back in order. Neither looks inside an item, or knows of threads.

mod collector;
mod emitter;
mod item;
mod key;

pub use collector::Order;
pub(crate) use collector::{Arrival, Collected, Collector};
pub use emitter::Routing;
pub(crate) use emitter::{Batch, Emitter};
pub(crate) use item::{Item, Next, Slot};
pub use key::Key;
