//! An iteration is one future, and each stage attribute is an `.await` in it. This module is what the expansion calls.
//!
//! | file | job |
//! | --- | --- |
//! | `stream`, `program` | the loop that makes the futures, and polls them inline or gives them to the scheduler |
//! | `task` | the same for a loop that awaits |
//! | `chain`, `aside`, `handover`, `values` | the same for an iterator chain |
//! | `headers`, `lines`, `feeder` | a loop's header, those whose items any thread may begin, and how the scheduler calls them |
//! | `call`, `pace`, `launch` | what one call does whatever its types: choose between the two, and start threads |
//! | `cut`, `multicast` | the awaits, and where an item goes at each |
//! | `lend`, `buffers`, `exits` | outer variables that one stage has, buffers, and the values of exits |
//! | `unaliased` | what lets the compiler vectorize a farm's loops |
//! | `ledger`, `updates`, `writes`, `reductions`, `numbers`, `printing`, `console` | effects that wait for the earlier items: writes, reductions, text and `process::exit` |
//! | `channel` | a source that waits on a channel, or polls one |
//! | `questions`, `answers`, `keys` | the checks that need types: the macro's deferred ones, and that of the keys of `state` |
//! | `part`, `locals`, `shards`, `on_the_fly` | what a farm's workers keep |
//!
//! # Safety
//! Whatever takes a [`Here`] must be called in the poll that gave it, by an iteration of the stream that it belongs to,
//! and in the stage that it was declared for. The scheduler then makes sure that no other thread is in that stage's turn, or
//! has that worker or shard. The macro's expansion keeps to this, and so do the builder and `#[map]`.

#![allow(unsafe_code, reason = "stages take turns at the user's variables, which no borrow can express")]
#![allow(missing_docs, clippy::missing_safety_doc, reason = "only generated code calls this, under the one rule above")]

pub mod answers;
mod aside;
pub mod buffers;
mod call;
pub mod chain;
pub mod channel;
pub mod console;
pub mod cut;
pub mod exits;
mod feeder;
pub mod handover;
pub mod headers;
pub mod keys;
mod launch;
pub(crate) mod ledger;
pub mod lend;
pub mod lines;
pub mod locals;
pub mod multicast;
pub mod numbers;
pub mod on_the_fly;
mod pace;
pub mod part;
pub mod printing;
pub mod program;
pub mod questions;
pub mod reductions;
pub mod shards;
pub mod stream;
pub mod task;
pub mod unaliased;
pub mod updates;
pub mod values;
pub mod writes;

pub use cut::Here;
pub use pace::Site;
