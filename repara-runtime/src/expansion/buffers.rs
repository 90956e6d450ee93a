//! Returns the buffers of `#[stream(..)]` to the source, as their last stage left them.

use crate::layout::Setup;
use crate::queue::Settings;
use crossbeam_channel::{Receiver, Sender};

/// The source's end.
pub struct Buffers<T> {
    template: T,
    spare: Vec<T>,
    returned: Receiver<T>,
}

/// Every stage's end.
pub struct Returns<T>(Sender<T>);

pub fn buffers<T: Clone>(setup: &Setup, at_entry: &T) -> (Buffers<T>, Returns<T>) {
    // The source takes all at once, and wakes often enough that two queues' worth seldom fills up.
    let (returns, returned) = crossbeam_channel::bounded(2 * Settings::of(&setup.options).capacity::<T>() + 64);
    (Buffers { template: at_entry.clone(), spare: Vec::new(), returned }, Returns(returns))
}

impl<T: Clone> Buffers<T> {
    #[inline]
    pub fn take(&mut self) -> T {
        if self.spare.is_empty() {
            self.spare.extend(self.returned.try_iter());
        }
        self.spare.pop().unwrap_or_else(|| self.template.clone())
    }
}

impl<T> Returns<T> {
    /// Never waits: a buffer that finds no room is dropped.
    #[inline]
    pub fn give(&self, buffer: T) {
        let _ = self.0.try_send(buffer);
    }
}
