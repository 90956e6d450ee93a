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
//! Here the loop's header runs on the calling thread, the `#[farm]` statement on several workers, and the `push` for one
//! item at a time, in the original order, unless running it all inline is faster. Delete the attributes, and the program
//! gives the same result.
//!
//! The command `repara suggest`, in the package `repara-plan`, finds a project's hot loops and places the attributes for you.
//! The steps below do that by hand.
//!
//! # From a plain loop to a keyed farm
//!
//! **1. Mark the loop**, and cut its body into stages with `#[kernel]`. The stages overlap, and an iteration's
//! variables go with it from one to the next. A stage may change outer variables that no other stage touches, and `?` works
//! everywhere.
//!
//! ```
//! # use std::{collections::HashMap, error::Error};
//! #[repara::pipeline]
//! fn balances(lines: &[&str]) -> Result<Vec<i64>, Box<dyn Error>> {
//!     let (mut accounts, mut history) = (HashMap::new(), Vec::new());
//!     #[stream]
//!     for line in lines {
//!         #[kernel]
//!         let (name, amount) = line.split_once(' ').ok_or("no amount")?;
//!         let amount: i64 = amount.parse()?;
//!         #[kernel]
//!         let balance = *accounts.entry(name).and_modify(|sum| *sum += amount).or_insert(amount);
//!         history.push(balance);
//!     }
//!     Ok(history)
//! }
//!
//! assert_eq!(balances(&["ann 5", "bo 1", "ann -2"]).unwrap(), [5, 1, 3]);
//! ```
//!
//! **2. Find the slow stage.** Run the program with `REPARA_PROFILE=1`. It names what limits the loop, and what to try.
//!
//! **3. Farm it.** `#[farm]` runs one statement, or one block, on several workers. They can't all change `accounts`, and
//! the compiler says so. But each item touches only its own name's entry. So `hash(name)` gives a name's items to one
//! worker at a time, and `state(accounts)` gives that worker the name's entry, and puts the map together again afterwards.
//!
//! ```
//! # use std::{collections::HashMap, error::Error};
//! #[repara::pipeline]
//! fn balances(lines: &[&str]) -> Result<Vec<i64>, Box<dyn Error>> {
//!     let (mut accounts, mut history) = (HashMap::new(), Vec::new());
//!     #[stream]
//!     for line in lines {
//!         #[farm]
//!         let (name, amount) = {
//!             let (name, amount) = line.split_once(' ').ok_or("no amount")?;
//!             (name.to_lowercase(), amount.parse::<i64>()?)
//!         };
//!         #[farm(hash(name), state(accounts))]
//!         let balance = *accounts.entry(name).and_modify(|sum| *sum += amount).or_insert(amount);
//!         history.push(balance);
//!     }
//!     assert_eq!(accounts["ann"], 3);
//!     Ok(history)
//! }
//!
//! assert_eq!(balances(&["Ann 5", "bo 1", "ann -2"]).unwrap(), [5, 1, 3]);
//! ```
//!
//! The history is still in order, and the first bad line is still the error. If order doesn't matter, add `unordered`.
//!
//! # What else there is
//!
//! - [`Options`] say how a loop runs: queues, waiting, fusion, pinning, priorities and plans.
//! - [`window`] has keyed windows by count and by time, and [`Partition`] lets a farm split other keyed state.
//! - [`rate`] thins a stream out, and [`profile`] measures one.
//! - [`builder`] runs the same pipelines without the attributes.
//! - `fit`, a default feature, is a Levenberg-Marquardt curve fitter.
//! - `tokio` and `tracing`, optional features, keep the caller's runtime and span on every thread.
//! - `cluster`, an optional feature, runs a farm's workers on other hosts.
//!
#![doc = include_str!("../docs/attributes.md")]

pub use repara_macros::pipeline;
#[cfg(feature = "cluster")]
pub use repara_runtime::cluster;
#[cfg(feature = "fit")]
pub use repara_runtime::fit;
pub use repara_runtime::{Error, ErrorKind, Options, Partition, Pinning, Wait, builder, profile, rate, window};

#[doc(hidden)]
pub use repara_runtime::expansion as __private;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "cluster"))]
#[doc = include_str!("../docs/cluster.md")]
struct Cluster;

#[cfg(doctest)]
#[doc = include_str!("../docs/recipes.md")]
struct Recipes;
