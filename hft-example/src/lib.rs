//! The parts of the `hft-example` command. Only the command is for users: this library is here for its tests and
//! benchmarks, and may change in any release.
#![allow(missing_docs)]

pub mod arguments;
pub mod book;
pub mod breaks;
pub mod database;
pub mod demo;
pub mod destination;
pub mod experiment;
pub mod feed;
pub mod filter;
pub mod forecast;
pub mod generate;
pub mod group;
pub mod history;
pub mod input;
pub mod interrupt;
pub mod job;
pub mod merge;
pub mod models;
pub mod moments;
pub mod net;
pub mod overwrite;
pub mod price_level;
pub mod pricing;
pub mod quoted;
pub mod report;
pub mod run;
pub mod stop;
pub mod store;
pub mod summary;
pub mod symbol;
pub mod tick;
pub mod timing;
pub mod trade_file;
pub mod worker;
