//! Runs the iterations of a loop through its stages, on any number of threads. It knows item numbers, stages and lanes,
//! and none of the user's types, so it is compiled once.
//!
//! | file | job |
//! | --- | --- |
//! | `shape` | the loop as a list of *nodes*: sources, stages and joins |
//! | `scheduler`, `station`, `sizing` | which batch may run next, and how large it is; none knows of threads |
//! | `claim` | a batch that is being run, and how another thread takes over the rest of it |
//! | `run`, `staffing` | the lock around the scheduler, and who sleeps, wakes or is hired |
//! | `level`, `program` | the items' memory, and the user's code in it |
//! | `runner`, `source`, `sweep`, `step` | one thread's polling of the iterations, and what it tells them |
//! | `frontier` | up to which item all the earlier ones have ended, for effects that must wait for that |
//! | `fate` | whether the plain loop would have reached an item that panics |
//! | `driver` | the same for a loop that awaits, in the polls of its task |
//! | `relay` | a quicker way through the simplest loops, on which an item stays on one core |
//! | `simulation` | the scheduler on virtual threads, for the benchmarks |
//! | `observer`, `tap` | what a profile is told |
//! | `tuner` | whether the loop is faster on its caller alone |

mod claim;
mod driver;
mod fate;
mod frontier;
mod hop;
mod level;
mod observer;
#[cfg(feature = "cluster")]
mod port;
mod program;
pub(crate) mod relay;
mod run;
mod runner;
mod scheduler;
mod shape;
mod shuffle;
#[cfg(feature = "simulation")]
pub mod simulation;
mod sizing;
mod source;
mod staffing;
mod station;
mod step;
pub(crate) mod sweep;
mod tap;
mod tuner;

pub(crate) use claim::Cursor;
pub(crate) use driver::Driver;
pub(crate) use frontier::{Frontier, Output};
pub(crate) use hop::hop;
pub(crate) use observer::{Activity, Observer, Span, Waiting};
#[cfg(feature = "cluster")]
pub(crate) use port::{Away, Port};
pub(crate) use program::{Multicast, Program, ProgramRef};
pub(crate) use run::{OnStop, Position, Run};
pub(crate) use runner::Runner;
pub use shape::Wait;
pub(crate) use shape::{MOST_LEVELS, Place, Settings, Shape, StageShape};
pub(crate) use shuffle::Dice;
pub(crate) use staffing::Role;
pub(crate) use step::Step;
pub(crate) use tap::{Tap, TappedLevel};
pub(crate) use tuner::{Mode, Sample, Tuner};
