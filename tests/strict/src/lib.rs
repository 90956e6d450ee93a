//! `tests/lints.rs` compiles the same loops in edition 2024.

#![cfg(test)]
#![forbid(unsafe_code)]
#![deny(warnings, rust_2018_idioms, unused_qualifications, clippy::pedantic)]

use parallel as library;

mod every_attribute;
