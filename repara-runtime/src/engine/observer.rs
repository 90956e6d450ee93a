//! What the engine tells a profile.

use super::shape::{Kind, Node};
use super::tap::Tap;
use crate::route::{Item, Next};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    ForItems,
    ForRoom,
}

/// What a thread is doing for a loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    /// A batch of this stage, and of those that are fused with it.
    Batch {
        stage: usize,
        worker: usize,
    },
    Inline,
    /// It waits, or runs batches that have spans of their own.
    Away,
}

/// It is told of whole batches, which costs an item next to nothing. Only the first few items of a batch are *shown* to it
/// one by one. Their time is a series of stretches: from `take` or `resume`, to `hand_on` or `finish`.
pub(crate) trait Observer: Send + Sync {
    /// Begins a [`Span`]. The one that this thread was in goes on after it.
    fn enter(&self, activity: Activity);

    fn leave(&self);

    /// The stage has taken and handed on so many more items.
    fn count(&self, stage: usize, taken: usize, handed_on: isize);

    /// These items have been through `stage`, or have passed it by.
    fn note_results(&self, stage: usize, items: &[Item], is_innermost: bool);

    /// The scheduler has taken so long over a batch's results.
    fn note_routing(&self, nanoseconds: u64);

    fn note_wait(&self, stage: usize, waiting: Waiting, nanoseconds: u64);

    /// An item has been suspended in one of the user's awaits.
    fn note_suspension(&self, stage: usize, nanoseconds: u64);

    fn note_queue(&self, stage: usize, length: usize);

    /// How many of a batch's items to show, at most.
    fn items_to_show(&self, stage: usize, worker: usize) -> usize;

    fn take(&self, stage: usize, worker: usize, number: u64);

    /// `number` is that of the item handed on, and `hash` that of the key that it was routed by, or 0.
    fn hand_on(&self, stage: usize, worker: usize, number: u64, hash: u64);

    /// An inner loop goes on to its next item.
    fn resume(&self, stage: usize);

    /// The stretch says nothing of an item's cost.
    fn abandon(&self, stage: usize);

    fn finish(&self, stage: usize, worker: usize);

    /// An item that is shown has come through the last stage.
    fn note_arrival(&self, number: u64);

    fn tap(&self) -> &Tap;

    /// An inline item that is shown ends a stretch in one stage, and begins one in another. Without `from`, a stretch that
    /// has been begun is dropped.
    fn note_inline_step(&self, from: Option<usize>, to: Option<usize>);

    fn note_inline_end(&self, has_arrived: bool);
}

/// A thread's time in one activity, until this is dropped.
pub(crate) struct Span<'a>(Option<&'a dyn Observer>);

impl<'a> Span<'a> {
    #[inline]
    pub fn of(observer: Option<&'a dyn Observer>, activity: Activity) -> Self {
        Self(observer.inspect(|observer| observer.enter(activity)))
    }
}

impl Drop for Span<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.inspect(|observer| observer.leave());
    }
}

/// One poll that has been made.
pub(super) struct Polled {
    pub stage: usize,
    pub worker: usize,
    pub number: u64,
    pub next: Next,
    pub hash: u64,
    pub is_innermost: bool,
}

impl Polled {
    /// Tells of the item's going on, if it does, and returns whether it does.
    pub fn hand_on(&self, observer: &dyn Observer) -> bool {
        let is_handed_on = self.next.is_handed_on(self.is_innermost);
        if is_handed_on {
            observer.hand_on(self.stage, self.worker, self.number, self.hash);
        }
        if is_handed_on && self.next.has_ended() {
            observer.note_arrival(self.number);
        }
        is_handed_on
    }
}

/// Counts the items of whole batches. Those of fused stages can't be told apart so, and are all shown instead.
pub(super) struct Counter {
    pub observer: Arc<dyn Observer>,
    pub levels: usize,
}

impl Counter {
    pub fn note_begun(&self, source: &Node, iterations: usize) {
        if source.level == 0 && !source.has_fused_stages() {
            self.observer.count(0, iterations, 0);
        }
    }

    pub fn note_arrivals(&self, node: &Node, items: &[Item], queued: usize) {
        if node.kind != Kind::Stage {
            return;
        }
        self.observer.note_queue(node.stages.start.into(), queued);
        if !node.has_fused_stages() {
            let taken = items.iter().filter(|item| item.next.stage() == node.stages.start).count();
            // Those that pass the stage by will be among its results.
            self.observer.count(node.stages.start.into(), taken, taken as isize - items.len() as isize);
        }
    }

    pub fn note_results(&self, node: &Node, items: &[Item]) {
        if node.kind == Kind::Join {
            return;
        }
        let (last, is_innermost) = (usize::from(node.stages.end).saturating_sub(1), node.level + 1 == self.levels);
        self.observer.note_results(last, items, is_innermost);
        if !node.has_fused_stages() {
            let handed_on = items.iter().filter(|item| item.next.is_handed_on(is_innermost)).count();
            self.observer.count(last, 0, handed_on as isize);
        }
    }
}
