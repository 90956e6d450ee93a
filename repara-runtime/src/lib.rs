//! Runtime.
#[cfg(feature = "fit")]
pub mod fit;
