//! The `hft-example` command, run as a user runs it.

mod experiments;
mod forecasts;
mod generate;
mod input;
mod real_data;
mod reference;
mod support;
