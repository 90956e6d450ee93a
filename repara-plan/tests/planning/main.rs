//! The analysis against known answers and a simulation, the search against brute force, and the command.

mod cluster;
mod command;
mod files;
mod patterns;
mod pool;
mod responses;
mod search;
mod support;
