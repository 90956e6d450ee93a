//! What the scheduler tells a profile.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    ForItems,
    ForRoom,
}

/// What a thread is doing for a loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    /// A job of this stage, and of those that are fused with it.
    Batch {
        stage: usize,
        worker: usize,
    },
    Inline,
    /// It waits, or runs jobs that have spans of their own.
    Away,
}

/// It is told of whole jobs, which costs an item next to nothing. Only the first few items of a job are *shown* to it
/// one by one. Their time is a series of stretches: from `take` or `resume`, to `hand_on` or `finish`.
pub(crate) trait Observer: Send + Sync {
    /// Begins a [`Span`]. The one that this thread was in goes on after it.
    fn enter(&self, activity: Activity);

    fn leave(&self);

    /// The stage has taken and handed on this many more items.
    fn count(&self, stage: usize, taken: usize, handed_on: usize);

    /// The emitters and collectors have taken this long over a job.
    fn note_routing(&self, nanoseconds: u64);

    /// For this long, the stage has had `queued` items waiting, and has itself been `waiting` if it ran nothing.
    fn note_state(&self, stage: usize, waiting: Option<Waiting>, queued: usize, nanoseconds: u64);

    /// An item has been suspended in one of the user's awaits.
    fn note_suspension(&self, stage: usize, nanoseconds: u64);

    /// How many of a job's items to show, at most.
    fn items_to_show(&self, stage: usize, worker: usize) -> usize;

    fn take(&self, stage: usize, worker: usize, number: u64);

    /// `hash` is that of the key that the item was routed by, or 0. If it `has_arrived`, it has come through the last stage.
    fn hand_on(&self, stage: usize, worker: usize, number: u64, hash: u64, has_arrived: bool);

    /// An inner loop goes on to its next item.
    fn resume(&self, stage: usize, worker: usize);

    /// The stretch says nothing of an item's cost.
    fn abandon(&self, stage: usize, worker: usize);

    fn finish(&self, stage: usize, worker: usize);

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

/// A node's stages, what they are waiting for, and how many items wait for them.
pub(super) type NodeState = (Range<u8>, Option<Waiting>, usize);

/// The nodes' states when the lock was last released, and when that was.
#[derive(Default)]
pub(super) struct Waits(Vec<NodeState>, u64);

impl Waits {
    pub fn note(&mut self, observer: &dyn Observer, states: impl Iterator<Item = NodeState>, now: u64) {
        for (stages, waiting, queued) in self.0.drain(..) {
            stages.for_each(|stage| observer.note_state(stage.into(), waiting, queued, now - self.1));
        }
        self.0.extend(states);
        self.1 = now;
    }
}
