//! `target(cluster)`, with real worker processes on loopback. Each is this program, started again at the same test.

#[macro_use]
mod hosts;
#[allow(dead_code, unused_macros, reason = "it is shared with the other loops' tests")]
#[path = "../loops/support.rs"]
mod support;

mod admission;
mod cable;
mod exits;
mod faults;
mod flight;
#[cfg(target_os = "linux")]
mod namespaces;
mod routing;
mod secrecy;
mod values;
mod variables;
