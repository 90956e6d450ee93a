//! The runtime's own pool and scheduler, compiled against loom, which tries every interleaving and memory order.

#![allow(clippy::clone_on_copy, reason = "its made-up system has simpler types")]
#![allow(dead_code, unused_imports, reason = "the models use only part of each module, out of its crate")]

#[path = "../../src/constants.rs"]
mod constants;
#[path = "../../src/pool/mod.rs"]
mod pool;
#[path = "../../src/scheduler/mod.rs"]
mod scheduler;
#[path = "../../src/map/team.rs"]
mod team;

mod interrupts;
mod runs;
mod sleep;
mod sys;

use loom::sync::{Condvar, Mutex};

/// Tries the interleavings with up to `preemptions`, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 20_000;
    builder.check(move || {
        sys::sync::start();
        model();
        sys::sync::end_sleepers();
    });
}

fn needs(cores: usize) -> pool::Needs {
    pool::Needs::new(sys::cores::Allowed { cores: [], parallelism: cores }, 0)
}

/// A counter that threads can wait on.
#[derive(Default)]
struct Gate(Mutex<u64>, Condvar);

impl Gate {
    fn pass(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    fn wait_for(&self, passes: u64) {
        let mut passed = self.0.lock().unwrap();
        while *passed < passes {
            passed = self.1.wait(passed).unwrap();
        }
    }
}

/// Loom fails the model if two uses of it aren't ordered.
#[derive(Default)]
struct Unshared<T>(loom::cell::UnsafeCell<T>);

#[allow(unsafe_code, reason = "it is there to catch races")]
// SAFETY: loom runs one thread at a time, and panics before an access that races.
unsafe impl<T: Send> Sync for Unshared<T> {}

impl<T> Unshared<T> {
    #[allow(unsafe_code, reason = "it is there to catch races")]
    fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: loom panics before an access that races.
        self.0.with_mut(|value| change(unsafe { &mut *value }))
    }
}
