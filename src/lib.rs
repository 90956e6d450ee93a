//! Parallelize a sequential stream loop with attributes.

pub use repara_macros::pipeline;
#[cfg(feature = "fit")]
pub use repara_runtime::fit;
pub use repara_runtime::{Error, Options, Partition, Pinning, Wait, builder, window};

#[doc(hidden)]
pub use repara_runtime::expansion as __private;
