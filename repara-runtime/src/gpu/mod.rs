//! Farms that may run on an OpenCL device: `target(gpu)`.
//!
//! `#[device]` gives a function a twin, which calls a `Tracer` for each step. Running that twin writes the function in
//! OpenCL C. Wherever the device might give other bits, the C gives up, and the item is run again on the CPU.

#![allow(missing_docs, reason = "only generated code names these")]

// Each module uses only those above it. The blank lines keep rustfmt from sorting them.

mod types;

mod checks;
mod source;

mod tracer;

mod numbers;

mod items;

mod batch;
mod driver;
mod kernel;

mod opencl;
mod race;

mod farm;

/// What the generated code calls.
pub mod expansion {
    pub use super::batch::Call;
    pub use super::checks::{
        Literal, Standard, Trial, TriedLast, any, by_value, iterable, iterator, same, scalar, slice,
    };
    pub use super::farm::{DeviceFarm, DeviceSite};
    pub use super::tracer::{Exit, Function, PlainFunction, Tracer, Value, id_of};
    pub use super::types::{Data, Type};
}
