//! Reads the attributes, and splits a loop into its stages.

pub mod args;
pub mod attr;
pub mod forks;
mod loose;
pub mod map;
pub mod markers;
pub mod split;
pub mod stage;
pub mod stream;
