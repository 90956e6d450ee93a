//! Why a loop could not run.

use crate::sys::unwind;
use std::cell::Cell;
use std::fmt;
use std::panic::resume_unwind;

/// Why a pipeline could not start, in which case no item has been read, or how it lost a host of its cluster.
///
/// A loop under `#[pipeline]` has nowhere to return this, so it panics with the same text, unless it runs inside
/// [`Error::catch`].
#[derive(Debug)]
pub struct Error {
    pub(crate) pipeline: String,
    pub(crate) fault: Fault,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options, a stage's name or a number of workers don't fit the loop or the machine.
    Options,
    /// A `REPARA_` variable has a value that means nothing.
    Environment,
    /// The plan can't be read, or is for another loop or a larger machine.
    Plan,
    /// A cluster's host could not be reached, or refused the loop.
    Cluster,
    /// A cluster failed while the loop ran, so items have been read.
    Lost,
    /// `REPARA_GPU` requires a device, and none can run the farm's function.
    Device,
    /// The runtime itself has panicked while the loop ran, which is a bug in it.
    Internal,
}

/// An error, before it is known whose.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    kind: ErrorKind,
    cause: String,
}

impl ErrorKind {
    pub(crate) fn because(self, cause: impl Into<String>) -> Fault {
        Fault { kind: self, cause: cause.into() }
    }
}

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

impl Error {
    /// What it is about.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.fault.kind
    }

    /// Runs `job`, and returns the error of a loop that it ran on this thread, with no panic message.
    ///
    /// The loop's function is left as by a panic, so with `panic = "abort"` nothing is caught. Other panics go on.
    ///
    /// ```
    /// # use repara_runtime as repara;
    /// # fn word_counts(_: &str) -> usize { 2 }
    /// let counted = repara::Error::catch(|| word_counts("some text"))?;
    /// # assert_eq!(counted, 2);
    /// # Ok::<(), repara::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first that a loop came to.
    pub fn catch<T>(job: impl FnOnce() -> T) -> Result<T, Self> {
        let was_caught = IS_CAUGHT.replace(cfg!(panic = "unwind"));
        let outcome = unwind::catch(job);
        IS_CAUGHT.set(was_caught);
        outcome.map_err(|payload| *payload.downcast().unwrap_or_else(|other| resume_unwind(other)))
    }

    #[track_caller]
    pub(crate) fn raise(self) -> ! {
        if IS_CAUGHT.get() { resume_unwind(Box::new(self)) } else { panic!("{self}") }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what =
            if matches!(self.kind(), ErrorKind::Lost | ErrorKind::Internal) { "has failed" } else { "cannot start" };
        write!(f, "pipeline `{}` {what}: {}", self.pipeline, self.fault.cause)
    }
}

impl std::error::Error for Error {}
