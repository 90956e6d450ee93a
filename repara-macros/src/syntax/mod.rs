//! Reads Rust code, and knows nothing of the attributes.

pub mod groups;
pub mod ident;
pub mod jumps;
pub mod macro_call;
pub mod names;
pub mod order;
pub mod output;
pub mod place;
mod scope;
pub mod tokens;
pub mod uses;
