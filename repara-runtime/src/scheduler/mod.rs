//! Runs the iterations of a loop through its stages, on any number of threads. It knows item numbers, stages and lanes,
//! and none of the user's types, so all but its sweeps is compiled once. `README.md`, beside this file, follows one batch.

#![allow(clippy::vec_box, reason = "a batch stays in one box as it moves from queue to queue")]

// Each module uses only those above it. The blank lines keep rustfmt from sorting them.

mod frontier;
mod key;
mod observer;
mod shuffle;
mod slot;
mod tuner;

mod cursor;
mod tap;

mod program;

mod batch;
pub(crate) mod sweep;

mod backlog;
mod collector;
mod emitter;
mod job;
mod level;

mod shape;

mod queue;
mod sizing;

mod board;

mod staffing;
mod window;

mod run;

mod runner;

mod fate;

mod carrier;
mod driver;
mod execute;
#[cfg(feature = "cluster")]
mod port;

pub use collector::Order;
pub(crate) use cursor::{Cursor, Progress};
pub(crate) use driver::Driver;
pub use emitter::Routing;
pub(crate) use frontier::{Frontier, MOST_LEVELS, Output, Position};
pub use key::Key;
pub(crate) use observer::{Activity, Observer, Span, Waiting};
#[cfg(feature = "cluster")]
pub(crate) use port::{Away, Parcel, Port};
pub(crate) use program::{
    Carrier, Consumer, Device, DeviceRef, Maker, Multicast, Piece, Program, ProgramRef, Source, SourceRef, Step, Stop,
    erase_values,
};
pub(crate) use run::{OnStop, Run};
pub(crate) use runner::Runner;
pub use shape::Wait;
pub(crate) use shape::{Place, Settings, Shape, StageShape};
pub(crate) use shuffle::Dice;
pub(crate) use slot::{Label, Next, Slot, Slots};
pub(crate) use staffing::Role;
pub(crate) use tap::{Tap, TappedLevel};
pub(crate) use tuner::{Mode, Sample, Tuner};
