//! A ring of slots that one thread loads with jobs, several work on in place, and one unloads in order.
//!
//! Each slot has one owner at a time, and is handed on by a release store that the next owner acquires:
//!
//! | from | to | through |
//! | --- | --- | --- |
//! | the loader | the worker that claims it | `loaded`, and the exchange on `claimed` picks one worker |
//! | a worker's hand | the worker that draws or steals it | the exchange on that hand |
//! | a worker | the unloader | the slot's state, `FILLED` or `SKIPPED` |
//! | the unloader, or a worker that keeps its result | the loader | the slot's state, `VACANT` |
//!
//! Nothing here waits. What is left in the slots at the end is leaked, so every job must be taken.

#![allow(unsafe_code, reason = "a lock for each slot would cost more than a quick job")]

use crate::sync::{AtomicU8, AtomicU64, UnsafeCell, uninit_cells};
use crossbeam_utils::CachePadded;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const VACANT: u8 = 0;
const IN_USE: u8 = 1;
const FILLED: u8 = 2;
const SKIPPED: u8 = 3;

pub struct Slots<J, O> {
    jobs: Box<[UnsafeCell<MaybeUninit<J>>]>,
    results: Box<[UnsafeCell<MaybeUninit<O>>]>,
    states: Box<[AtomicU8]>,
    /// How many jobs have ever been loaded, and claimed.
    loaded: CachePadded<AtomicU64>,
    claimed: CachePadded<AtomicU64>,
    /// For each worker, the slots that it has claimed but not drawn.
    hands: Box<[CachePadded<AtomicU64>]>,
}

// SAFETY: a cell is touched only by its slot's one owner, so jobs and results move between threads and are never shared.
unsafe impl<J: Send, O: Send> Sync for Slots<J, O> {}

fn pack(slots: Range<usize>) -> u64 {
    (slots.start as u64) << 32 | slots.end as u64
}

fn unpack(hand: u64) -> Range<usize> {
    (hand >> 32) as usize..hand as u32 as usize
}

pub fn ring<J, O>(len: usize, workers: usize) -> (Loader<J, O>, Vec<Hand<J, O>>, Unloader<J, O>) {
    assert!(len > 0 && u32::try_from(len).is_ok());
    let slots = Arc::new(Slots {
        jobs: uninit_cells(len),
        results: uninit_cells(len),
        states: (0..len).map(|_| AtomicU8::new(VACANT)).collect(),
        loaded: CachePadded::new(AtomicU64::new(0)),
        claimed: CachePadded::new(AtomicU64::new(0)),
        hands: (0..workers).map(|_| CachePadded::new(AtomicU64::new(0))).collect(),
    });
    let hands = (0..workers).map(|worker| Hand { slots: slots.clone(), worker }).collect();
    (Loader { slots: slots.clone(), reserved: 0..0, loaded: 0 }, hands, Unloader { slots, unloaded: 0 })
}

impl<J, O> Slots<J, O> {
    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn loaded(&self) -> u64 {
        self.loaded.load(Acquire)
    }

    pub fn claimed(&self) -> u64 {
        self.claimed.load(Relaxed)
    }

    /// The slot of the job that has `count` before it.
    pub fn slot(&self, count: u64) -> usize {
        (count % self.len() as u64) as usize
    }

    pub fn is_vacant(&self, slot: usize) -> bool {
        self.states[slot].load(Acquire) == VACANT
    }
}

pub struct Loader<J, O> {
    slots: Arc<Slots<J, O>>,
    /// These were vacant, and the next job goes into the first.
    reserved: Range<usize>,
    loaded: u64,
}

impl<J, O> Loader<J, O> {
    pub fn slots(&self) -> &Slots<J, O> {
        &self.slots
    }

    /// Where the next job goes, if a slot is reserved.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn next_slot(&self) -> Option<usize> {
        self.reserved.clone().next()
    }

    /// Once the last reservation is used up, reserves up to `most` slots in a row, and returns how many.
    pub fn reserve(&mut self, most: usize) -> usize {
        assert!(self.reserved.is_empty());
        let first = self.slots.slot(self.loaded);
        let vacant = self.slots.states[first..].iter().take(most).take_while(|state| state.load(Acquire) == VACANT);
        self.reserved = first..first + vacant.map(|state| state.store(IN_USE, Relaxed)).fold(0, |count, ()| count + 1);
        self.reserved.len()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn load(&mut self, job: J) {
        let slot = self.reserved.next().expect("a slot is reserved");
        // SAFETY: the slot was vacant when it was reserved, and no worker can claim it before the store below.
        self.slots.jobs[slot].with_mut(|cell| unsafe { cell.write(MaybeUninit::new(job)) });
        self.loaded += 1;
        self.slots.loaded.store(self.loaded, Release);
    }
}

/// One worker's way in.
pub struct Hand<J, O> {
    slots: Arc<Slots<J, O>>,
    worker: usize,
}

impl<J, O> Hand<J, O> {
    pub fn slots(&self) -> &Slots<J, O> {
        &self.slots
    }

    /// Fills the empty hand with up to `most` of the oldest jobs, and returns how many.
    pub fn claim(&self, most: usize) -> usize {
        let (slots, mut run) = (&self.slots, 0..0);
        let advance = |claimed| {
            let (first, waiting) = (slots.slot(claimed), slots.loaded().saturating_sub(claimed));
            run = first..first + waiting.min(most.min(slots.len() - first) as u64) as usize;
            (!run.is_empty()).then_some(claimed + run.len() as u64)
        };
        slots.claimed.fetch_update(Relaxed, Relaxed, advance).map_or(0, |_| self.hold(run))
    }

    /// Fills the empty hand with the older half of another's, and returns how many jobs that is.
    pub fn steal(&self) -> usize {
        let (before, after) = self.slots.hands.split_at(self.worker);
        let stolen = after[1..].iter().chain(before).find_map(|hand| take(hand, |held| held.div_ceil(2)));
        stolen.map_or(0, |run| self.hold(run))
    }

    fn hold(&self, run: Range<usize>) -> usize {
        self.slots.hands[self.worker].store(pack(run.clone()), Release);
        run.len()
    }

    /// Puts up to `most` jobs of the hand out of the reach of thieves.
    #[inline]
    pub fn draw(&self, most: usize) -> Option<Drawn<'_, J, O>> {
        let run = take(&self.slots.hands[self.worker], |held| held.min(most))?;
        let Slots { jobs, results, states, .. } = &*self.slots;
        let (jobs, results, states) = (&jobs[..run.end], &results[..run.end], &states[..run.end]);
        Some(Drawn { next: run.start, jobs, results, states })
    }
}

/// A hand that shows the same slots a lap later holds them again, so a late exchange is still right.
#[inline]
fn take(hand: &AtomicU64, how_many: impl Fn(usize) -> usize) -> Option<Range<usize>> {
    let cut = |held: &Range<usize>| held.start + how_many(held.len());
    let rest = |hand| Some(unpack(hand)).filter(|held| !held.is_empty()).map(|held| pack(cut(&held)..held.end));
    hand.fetch_update(AcqRel, Relaxed, rest).ok().map(unpack).map(|held| held.start..cut(&held))
}

/// Jobs that one worker owns: those from `next` on.
pub struct Drawn<'a, J, O> {
    next: usize,
    jobs: &'a [UnsafeCell<MaybeUninit<J>>],
    results: &'a [UnsafeCell<MaybeUninit<O>>],
    states: &'a [AtomicU8],
}

impl<'a, J, O> Iterator for Drawn<'a, J, O> {
    type Item = (J, Emptied<'a, O>);

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<Self::Item> {
        let slot = self.next;
        // SAFETY: the slot was loaded before it was claimed, this worker alone drew it, and it is read only once.
        let job = self.jobs.get(slot)?.with_mut(|cell| unsafe { cell.read().assume_init() });
        self.next += 1;
        Some((job, Emptied { slot, result: &self.results[slot], state: &self.states[slot] }))
    }
}

/// A slot whose job has been taken.
#[must_use]
pub struct Emptied<'a, O> {
    pub slot: usize,
    result: &'a UnsafeCell<MaybeUninit<O>>,
    state: &'a AtomicU8,
}

impl<O> Emptied<'_, O> {
    /// Hands the slot to the unloader.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fill(self, result: O) {
        // SAFETY: this worker owns the slot until the store below.
        self.result.with_mut(|cell| unsafe { cell.write(MaybeUninit::new(result)) });
        self.state.store(FILLED, Release);
    }

    /// As `fill`, with no result.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn skip(self) {
        self.state.store(SKIPPED, Release);
    }

    /// Hands the slot straight back to the loader.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn vacate(self) {
        self.state.store(VACANT, Release);
    }
}

pub struct Unloader<J, O> {
    slots: Arc<Slots<J, O>>,
    unloaded: u64,
}

impl<J, O> Unloader<J, O> {
    pub fn is_empty(&self) -> bool {
        self.unloaded == self.slots.loaded()
    }

    pub fn has_result(&self) -> bool {
        self.slots.states[self.slots.slot(self.unloaded)].load(Relaxed) >= FILLED
    }

    /// Takes the results that are next in order, up to the ring's end, and returns how many. `label` is given each slot
    /// before it is vacated, and `each` after.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn unload<L>(&mut self, label: impl Fn(usize) -> L, mut each: impl FnMut(usize, L, Option<O>)) -> usize {
        let first = self.slots.slot(self.unloaded);
        let mut slot = first;
        for (state, result) in self.slots.states[first..].iter().zip(&self.slots.results[first..]) {
            let seen @ FILLED.. = state.load(Acquire) else { break };
            let label = label(slot);
            // SAFETY: the worker wrote the result before it stored `FILLED`. The store below follows at once, so it is
            // read only once, and the loader can't reuse the slot before then.
            let result = (seen == FILLED).then(|| result.with_mut(|cell| unsafe { cell.read().assume_init() }));
            state.store(VACANT, Release);
            each(slot, label, result);
            slot += 1;
        }
        self.unloaded += (slot - first) as u64;
        slot - first
    }
}
