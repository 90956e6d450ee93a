//! The loops of the crate `strict`, in edition 2024.

#![forbid(unsafe_code)]
#![deny(warnings, rust_2018_idioms, unused_qualifications, clippy::pedantic)]

use repara as library;

#[path = "strict/src/every_attribute.rs"]
mod every_attribute;
