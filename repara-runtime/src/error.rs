use std::{fmt, io};

/// Why a pipeline could not start. No item has been read.
///
/// A loop under `#[pipeline]` has nowhere to return this, so it panics with the same text.
#[derive(Debug)]
pub struct Error {
    pub(crate) pipeline: String,
    pub(crate) fault: Fault,
}

#[derive(Debug)]
pub enum Fault {
    UnknownStage { stage: String, known: Vec<String> },
    BadName(String),
    RepeatedName(String),
    CoreNotAllowed { stage: String, core: usize, allowed: Vec<usize> },
    NoCores(String),
    PinsFusedStage(String),
    FusesFixedStage(String),
    OutOfRange { what: String, value: usize, least: usize, most: usize },
    BadVariable { name: &'static str, value: String },
    Plan(String),
    NotAFarm(String),
    Spawn { thread: String, cause: io::Error },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pipeline `{}` cannot start: ", self.pipeline)?;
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
            Fault::Plan(problem) => f.write_str(problem),
            Fault::NotAFarm(stage) => write!(f, "stage `{stage}` is given workers, but it is no farm"),
            Fault::Spawn { thread, cause } => write!(f, "thread `{thread}` could not be spawned: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
