use std::cell::Cell;
use std::panic::resume_unwind;
use std::{fmt, io};

/// Why a pipeline could not start, in which case no item has been read, or how it lost a host of its cluster.
///
/// A loop under `#[pipeline]` has nowhere to return this, so it panics with the same text, unless it runs inside
/// [`Error::catch`].
#[derive(Debug)]
pub struct Error {
    pub(crate) pipeline: String,
    pub(crate) fault: Fault,
}

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

impl Error {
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
        let outcome = crate::halt::catch(job);
        IS_CAUGHT.set(was_caught);
        outcome.map_err(|payload| *payload.downcast().unwrap_or_else(|other| resume_unwind(other)))
    }

    #[track_caller]
    pub(crate) fn raise(self) -> ! {
        if IS_CAUGHT.get() { resume_unwind(Box::new(self)) } else { panic!("{self}") }
    }
}

#[derive(Debug)]
pub enum Fault {
    UnknownStage {
        stage: String,
        known: Vec<String>,
    },
    BadName(String),
    RepeatedName(String),
    CoreNotAllowed {
        stage: String,
        core: usize,
        allowed: Vec<usize>,
    },
    NoCores(String),
    PinsFusedStage(String),
    FusesFixedStage(String),
    OutOfRange {
        what: String,
        value: usize,
        least: usize,
        most: usize,
    },
    BadVariable {
        name: &'static str,
        value: String,
    },
    Plan(String),
    NotAFarm(String),
    Spawn {
        thread: String,
        cause: io::Error,
    },
    Cluster(String),
    /// The only one that comes after the start.
    Lost(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if let Fault::Lost(_) = self.fault { "has failed" } else { "cannot start" };
        write!(f, "pipeline `{}` {what}: ", self.pipeline)?;
        match &self.fault {
            Fault::UnknownStage { stage, known } => {
                write!(f, "the options name a stage `{stage}`, but its stages are `{}`", known.join("`, `"))
            }
            Fault::BadName(stage) => write!(f, "the stage name {stage:?} is empty or holds a control character"),
            Fault::RepeatedName(stage) => write!(f, "two stages are named `{stage}`"),
            Fault::CoreNotAllowed { stage, core, allowed } => {
                write!(f, "stage `{stage}` is pinned to core {core}, but the cores allowed are {allowed:?}")
            }
            Fault::NoCores(stage) => write!(f, "stage `{stage}` is pinned to an empty list of cores"),
            Fault::PinsFusedStage(stage) => {
                write!(f, "stage `{stage}` is pinned or has a priority, but it is fused and has no thread of its own")
            }
            Fault::FusesFixedStage(stage) => {
                write!(f, "stage `{stage}` cannot be fused: the source and a `caller` stage each keep a thread")
            }
            Fault::OutOfRange { what, value, least, most } => {
                write!(f, "{what} must be from {least} to {most}, not {value}")
            }
            Fault::BadVariable { name, value } => write!(f, "{name} must be 0 or 1, not {value:?}"),
            Fault::Plan(problem) | Fault::Cluster(problem) | Fault::Lost(problem) => f.write_str(problem),
            Fault::NotAFarm(stage) => write!(f, "stage `{stage}` is given workers, but it is no farm"),
            Fault::Spawn { thread, cause } => write!(f, "thread `{thread}` could not be spawned: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
