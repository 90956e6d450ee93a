//! The items of a farm that wait for its device. Each passes the farm's workers twice: to evaluate its arguments before a
//! *launch*, and afterwards to take its result, or to make that itself.

use super::batch::Ticket;
use super::program::DeviceRef;
use crate::sys::os;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The batches themselves stay among those that the farm is running.
pub(super) struct Backlog {
    /// Only a launch may call it, since a helper may still look at the board after the loop's end. Each has a clone.
    pub device: Arc<DeviceRef>,
    pub launch_size: usize,
    /// The batches that have yet to be launched, with their lengths, and the sum of those.
    batches: BTreeMap<Ticket, usize>,
    pub items: usize,
    /// Some have waited since before the last tick.
    pub is_late: bool,
    /// Each item may be an open file.
    pub is_short_of_files: bool,
    /// An item's nanoseconds after its launch. Those before it are the node's cost.
    pub cost_after: f64,
}

impl Backlog {
    pub fn new(device: DeviceRef) -> Self {
        let (launch_size, device, batches) = (device.launch_size(), Arc::new(device), BTreeMap::new());
        Self { device, launch_size, batches, items: 0, is_late: false, is_short_of_files: false, cost_after: 1.0 }
    }

    pub fn launches(&self) -> usize {
        Arc::strong_count(&self.device) - 1
    }

    pub fn add(&mut self, ticket: Ticket, length: usize) {
        self.batches.insert(ticket, length);
        self.items += length;
        self.is_short_of_files = os::has_many_files_open();
    }

    /// The ticket and the length of the oldest batch, or of its first `most` items.
    pub fn take(&mut self, most: usize) -> Option<(Ticket, usize)> {
        let (ticket, length) = (most > 0).then(|| self.batches.pop_first())??;
        if length > most {
            self.batches.insert(ticket + most as Ticket, length - most);
        }
        self.items -= length.min(most);
        self.is_late = false;
        Some((ticket, length.min(most)))
    }
}
