//! The runtime's own rings and its bell, compiled against loom, which tries every interleaving and memory order.

#![allow(dead_code, clippy::type_complexity, reason = "the models use only part of each file, out of its crate")]

#[path = "../../src/bell.rs"]
mod bell;
#[path = "../../src/prefetch.rs"]
mod prefetch;
#[path = "../../src/ring.rs"]
mod ring;
#[path = "../../src/farm/belt/slots.rs"]
mod slots;

mod bell_models;
mod belt_models;
mod ring_models;
mod sync;

mod options {
    pub enum Wait {
        Adaptive,
        Spin,
        Block,
    }
}

/// Tries the interleavings with up to 2 pre-emptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn explore(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(model);
}

fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => loom::thread::yield_now(),
        }
    }
}
