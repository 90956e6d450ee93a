//! The parts of the `hft-example` command. Only the command is for users: this library is here for its tests and
//! benchmarks, and may change in any release.
#![allow(missing_docs)]

pub mod arguments;
pub mod demo;
pub mod experiment;
pub mod filter;
pub mod forecast;
pub mod generate;
pub mod input;
pub mod job;
pub mod models;
pub mod output;
pub mod quote;
pub mod summary;
pub mod symbol;
pub mod timing;
