//! The real-time model behind the `repara` command: its file, its analysis and the search for a plan.
//!
//! Only the command and the files are for users. This library serves them and the runtime, and may change in any release.
#![allow(missing_docs)]

pub mod analysis;
pub mod explain;
pub mod model;
mod pool;
mod rates;
#[cfg(feature = "read")]
mod read;
mod response;
pub mod search;
pub mod system;
mod table;
pub mod units;
mod write;

#[cfg(feature = "read")]
pub use read::FileError;
pub use table::aligned;
