//! What the runtime takes from the machine: cores, threads, locks and the clock.

pub(crate) mod barrier;
pub(crate) mod cores;
pub(crate) mod fiber;
pub(crate) mod hook;
pub(crate) mod load;
pub(crate) mod os;
pub(crate) mod prefetch;
pub(crate) mod stdout;
pub(crate) mod sync;
pub(crate) mod unwind;

use std::fmt;
use std::io::{self, Write};

pub(crate) fn warn(message: fmt::Arguments) {
    let _ = writeln!(io::stderr(), "repara: {message}");
}
