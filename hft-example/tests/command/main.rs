//! The `hft-example` command, run as a user runs it.

mod cluster;
mod database;
mod experiments;
mod forecasts;
mod generate;
mod input;
mod join;
mod live;
mod misreads;
mod order;
mod real_data;
mod reference;
mod report;
mod running;
mod several_files;
mod support;
mod trades;
mod vendors;
mod zones;
