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
//! To see what limits a loop, run the program with `REPARA_PROFILE=1`.
//!
//! # Five loops
//!
//! **A chain.** Put `#[farm]` on the costly closure. The results come in order, and only as they are asked for.
//!
//! ```
//! #[repara::pipeline]
//! fn odd_cubes(numbers: &[u64]) -> Vec<u64> {
//!     numbers.iter().map(#[farm] |n| n.pow(3)).filter(|cube| cube % 2 == 1).collect()
//! }
//!
//! assert_eq!(odd_cubes(&[1, 2, 3]), [1, 27]);
//! ```
//!
//! **A whole body.** `#[map]` runs a `for` loop's iterations side by side. Their writes to outer variables are made in the program's order.
//!
//! ```
//! #[repara::pipeline]
//! fn distances(side: usize) -> Vec<f64> {
//!     let mut grid = vec![0.0; side * side];
//!     #[map]
//!     for y in 0..side {
//!         for x in 0..side {
//!             grid[y * side + x] = (x as f64).hypot(y as f64);
//!         }
//!     }
//!     grid
//! }
//!
//! assert_eq!(distances(5)[4 * 5 + 3], 5.0);
//! ```
//!
//! **A file's lines.** `#[stream]` makes each iteration an item, and `#[farm]` runs one statement or block on several workers. The
//! statements after it see the items in order. `?` works everywhere, and the first bad line is the error.
//!
//! ```
//! # use std::{error::Error, io::BufRead};
//! #[repara::pipeline]
//! fn running_totals(input: impl BufRead) -> Result<Vec<i64>, Box<dyn Error>> {
//!     let (mut total, mut totals) = (0, Vec::new());
//!     #[stream]
//!     for line in input.lines() {
//!         #[farm]
//!         let amount: i64 = line?.parse()?;
//!         total += amount;
//!         totals.push(total);
//!     }
//!     Ok(totals)
//! }
//!
//! assert_eq!(running_totals(&b"5\n1\n-2\n"[..]).unwrap(), [5, 6, 4]);
//! ```
//!
//! **Keyed state.** If each item needs its own key's entry of a map, `hash(name)` gives a key's items to one worker at a time, and
//! `state(accounts)` gives that worker the entry. The map is whole again after the loop. Other state goes in a `#[kernel]`, which
//! is a sequential stage of its own.
//!
//! ```
//! # use std::collections::HashMap;
//! #[repara::pipeline]
//! fn balances(payments: &[(&str, i64)]) -> Vec<i64> {
//!     let (mut accounts, mut history) = (HashMap::new(), Vec::new());
//!     #[stream]
//!     for &(name, amount) in payments {
//!         #[farm(hash(name), state(accounts))]
//!         let balance = *accounts.entry(name).and_modify(|sum| *sum += amount).or_insert(amount);
//!         history.push(balance);
//!     }
//!     history
//! }
//!
//! assert_eq!(balances(&[("ann", 5), ("bo", 1), ("ann", -2)]), [5, 1, 3]);
//! ```
//!
//! **Async requests.** A farm that awaits keeps its number of them going at once, on any executor.
//!
//! ```
//! # async fn fetch(url: &str) -> String { url.repeat(2) }
//! #[repara::pipeline]
//! async fn sizes(urls: &[&str]) -> Vec<usize> {
//!     let mut sizes = Vec::new();
//!     #[stream]
//!     for url in urls {
//!         #[farm(32)]
//!         let page = fetch(url).await;
//!         sizes.push(page.len());
//!     }
//!     sizes
//! }
//!
//! assert_eq!(futures::executor::block_on(sizes(&["a", "bc"])), [2, 4]);
//! ```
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
//! - `gpu`, an optional feature, runs a farm's or a map's call on an OpenCL device.
//!
//! [both-ends-on-the-caller]: #both-ends-on-the-caller
//! [buffers]: #buffers
//! [running-ahead]: #running-ahead
//! [where-results-may-differ]: #where-results-may-differ
//!
#![doc = include_str!("../docs/attributes.md")]
#![doc = ""]
#![doc = include_str!("../docs/exactness.md")]

#[cfg(feature = "gpu")]
pub use repara_macros::device;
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

#[cfg(all(doctest, feature = "gpu"))]
#[doc = include_str!("../docs/gpu.md")]
struct Gpu;

#[cfg(doctest)]
#[doc = include_str!("../docs/recipes.md")]
struct Recipes;
