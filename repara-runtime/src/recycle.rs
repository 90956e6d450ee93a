//! Takes allocations back to the thread that fills them. It needs no bound, for there are only as many as were ever in
//! flight.

use crate::halt::lock;
use crossbeam_utils::CachePadded;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A thread holds back up to one in this many of all that were made, so as to lock less often.
const HELD_BACK: usize = 32;

struct Shared<T> {
    returned: CachePadded<Mutex<Vec<T>>>,
    made: AtomicUsize,
}

pub struct Spares<T> {
    at_hand: Vec<T>,
    shared: Arc<Shared<T>>,
}

pub struct Returns<T> {
    held: Vec<T>,
    shared: Arc<Shared<T>>,
}

impl<T> Spares<T> {
    pub(crate) fn new() -> Self {
        Self { at_hand: Vec::new(), shared: Arc::new(Shared { returned: CachePadded::default(), made: 0.into() }) }
    }

    pub(crate) fn returns(&self) -> Returns<T> {
        Returns { held: Vec::new(), shared: self.shared.clone() }
    }

    /// On `None`, the caller makes a new one.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<T> {
        if self.at_hand.is_empty() {
            std::mem::swap(&mut self.at_hand, &mut lock(&self.shared.returned));
            self.shared.made.fetch_add(usize::from(self.at_hand.is_empty()), Relaxed);
        }
        self.at_hand.pop()
    }
}

impl<T> Returns<T> {
    #[inline]
    pub fn give(&mut self, spare: T) {
        self.held.push(spare);
        // With many workers, what they hold back makes for more being made, so there must be an end to it.
        if self.held.len() > (self.shared.made.load(Relaxed) / HELD_BACK).min(HELD_BACK) {
            lock(&self.shared.returned).append(&mut self.held);
        }
    }
}
