//! Where the items of a farm with `target(gpu)` ran.

use std::fmt;

/// Where the items of a farm with `target(gpu)` ran. All that it doesn't count ran on threads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceReport {
    /// Of the device that the function has been compiled for.
    pub name: Option<String>,
    /// The items whose results the device made.
    pub items: u64,
    /// Those that were sent to it, and then run again on the CPU or cut off by an exit.
    pub reruns: u64,
    /// Why the device had these items, or had none.
    pub why: String,
}

impl DeviceReport {
    pub(super) fn sum(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        let (items, reruns) = earlier.as_ref().map_or((0, 0), |earlier| (earlier.items, earlier.reruns));
        later.map(|later| Self { items: later.items + items, reruns: later.reruns + reruns, ..later }).or(earlier)
    }
}

impl fmt::Display for DeviceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, items, reruns, why } = self;
        match name.as_ref().filter(|_| items + reruns > 0) {
            Some(name) => write!(f, "{items} items ran on {name}, and {reruns} more ran again on the CPU; {why}"),
            None => write!(f, "no item ran on a device; {why}"),
        }
    }
}
