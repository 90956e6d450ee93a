//! Add attributes to a plain sequential loop, and it runs in parallel with the same result.
//!
//! ```
//! #[repara::pipeline]
//! fn checksums(lines: &[&str]) -> Result<Vec<u64>, std::num::ParseIntError> {
//!     let mut sums = Vec::new();
//!     #[stream]
//!     for line in lines {
//!         #[farm]
//!         let sum = (1..=line.parse::<u64>()?).sum();
//!         sums.push(sum);
//!     }
//!     Ok(sums)
//! }
//!
//! assert_eq!(checksums(&["3", "100"]), Ok(vec![6, 5050]));
//! ```
//!
//! Here the loop's header runs on the calling thread, the `#[farm]` statement on several workers, and the `push` on one
//! more thread, in the original order, unless running it all inline is faster. Delete the attributes, and the program
//! gives the same result.
//!
//! - [`Options`] say how a loop runs: queues, waiting, fusion and pinning.
//! - [`window`] has keyed sliding windows, and [`Partition`] lets a farm split other keyed state.
//! - [`builder`] runs the same pipelines without the attributes.
//! - `fit`, a default feature, is a Levenberg-Marquardt curve fitter.
//!
#![doc = include_str!("../docs/attributes.md")]

pub use repara_macros::pipeline;
#[cfg(feature = "fit")]
pub use repara_runtime::fit;
pub use repara_runtime::{Error, Options, Partition, Pinning, Wait, builder, profile, rate, window};

#[doc(hidden)]
pub use repara_runtime::expansion as __private;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
