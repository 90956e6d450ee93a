//! What the engine tells a profile.

use crate::route::Next;

#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    ForItems,
    ForRoom,
}

/// A stage's time is a series of stretches: from `take` or `resume`, to `hand_on` or `finish`.
pub(crate) trait Observer: Send + Sync {
    fn take(&self, stage: usize, worker: usize, number: u64);

    /// `number` is that of the item handed on, and `hash` that of the key that it was routed by, or 0.
    fn hand_on(&self, stage: usize, worker: usize, number: u64, hash: u64);

    /// An inner loop goes on to its next item.
    fn resume(&self, stage: usize, worker: usize);

    /// `was_item` is false for the turn in which a source finds its input ended.
    fn finish(&self, stage: usize, worker: usize, was_item: bool);

    /// An item has come through the last stage.
    fn note_arrival(&self, number: u64);

    fn note_wait(&self, stage: usize, waiting: Waiting, nanoseconds: u64);
}

/// One poll that has been made.
pub(super) struct Polled {
    pub stage: usize,
    pub worker: usize,
    pub number: u64,
    pub next: Next,
    pub hash: u64,
    /// Reaching the end of the body is reaching the end of the last stage, which isn't so for an outer item.
    pub is_innermost: bool,
}

impl Polled {
    /// Tells of the item's going on, if it does, and returns whether it does.
    pub fn hand_on(&self, observer: &dyn Observer) -> bool {
        let has_arrived = self.next.stage() == Next::DONE && self.is_innermost;
        let goes_on = self.next.stage() < Next::JOIN;
        if goes_on || has_arrived {
            observer.hand_on(self.stage, self.worker, self.number, self.hash);
        }
        if has_arrived {
            observer.note_arrival(self.number);
        }
        goes_on || has_arrived
    }
}
