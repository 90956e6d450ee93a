//! A job: the items that one thread runs through one node, without the scheduler's lock.

use super::batch::{Share, Sorted};
use super::cursor::{Counts, Cursor, Progress};
use super::program::{Multicast, ProgramRef, SourceRef};
use super::slot::CACHE_LINE;
use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// What a job's thread and the scheduler both see of it. Positions count its items from 0, through all its shares.
#[repr(C)]
pub(super) struct Claim {
    pub shares: Vec<Share>,
    /// Its thread writes the progress for each item, so that shares no line with other data. Aligning it would be slower.
    before: MaybeUninit<[u8; CACHE_LINE]>,
    pub progress: Progress,
    after: MaybeUninit<[u8; CACHE_LINE]>,
}

impl Claim {
    pub fn new(shares: Vec<Share>) -> Self {
        Self { shares, before: MaybeUninit::uninit(), progress: Progress::new(), after: MaybeUninit::uninit() }
    }

    pub fn len(&self) -> usize {
        self.shares.iter().map(Share::len).sum()
    }

    /// Each share, with the position of its first item.
    pub fn positioned(&self) -> impl Iterator<Item = (usize, &Share)> {
        self.shares.iter().scan(0, |end, share| {
            *end += share.len();
            Some((*end - share.len(), share))
        })
    }

    /// The items at these positions.
    pub fn parts(&self, positions: Range<usize>) -> impl Iterator<Item = Cow<'_, Share>> {
        self.positioned().filter_map(move |(start, share)| {
            let part = positions.start.saturating_sub(start)..positions.end.saturating_sub(start).min(share.len());
            let is_whole = part.len() == share.len();
            (!part.is_empty()).then(|| if is_whole { Cow::Borrowed(share) } else { Cow::Owned(share.part(part)) })
        })
    }

    /// Over a share that begins at the position `start`. The job is at `position`, with these `counts`.
    #[inline]
    pub fn cursor(&self, (start, share): (usize, &Share), position: usize, counts: Counts) -> Cursor<'_> {
        let list = share.sorted.as_ref().map(|sorted| sorted.places[share.range.clone()].as_ptr().wrapping_sub(start));
        Cursor {
            progress: &self.progress,
            at: position,
            end: start + share.len(),
            slots: share.buffer.slots,
            list: list.unwrap_or(std::ptr::null()),
            first_place: share.range.start,
            base: share.base,
            attempts: usize::MAX,
            outer: 0,
            counts,
        }
    }

    /// The number of the item that its thread is at. A source may be one past its last place.
    pub fn current_number(&self) -> u64 {
        let position = self.progress.finished();
        let (start, share) = self.positioned().filter(|&(start, _)| start <= position).last().expect("it has a share");
        share.number(position - start)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    BeforeLaunch,
    AfterLaunch,
}

/// The thread's end of a job.
pub(super) struct Job {
    pub id: usize,
    pub node: usize,
    pub worker: usize,
    pub lane: usize,
    pub claim: Arc<Claim>,
    pub program: ProgramRef,
    /// That of the loop that is being fed from outside the scheduler.
    pub source: Option<SourceRef>,
    /// If its farm has a device.
    pub pass: Option<Pass>,
    /// For a source, how many iterations it may begin.
    pub attempts: usize,
    /// Under a shuffle, how long the thread pauses after it.
    pub delay: Duration,

    // The thread fills in the rest.
    pub position: usize,
    pub counts: Counts,
    /// The items that its inner loop has made.
    pub inner_items: usize,
    /// For a source, how many loops have ended, counting outwards from its own.
    pub loops_ended: u8,
    /// From an emitter.
    pub sorted: Option<Sorted>,
    /// A multicast's copy that is suspended.
    pub copy: Option<Multicast>,
    /// For a profile: the items that each of its fused stages has taken and handed on.
    pub fused_counts: Vec<[usize; 2]>,
}
