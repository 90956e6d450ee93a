//! Keyed state, split into shards. The right to run a shard moves between threads, and its entries stay where they are.
//!
//! An entry is moved out of the user's collection when an item first asks for it, so that a call costs what it touches.
//! Asking takes a lock, so once it has been done about as often as there are entries left, all those are dealt out at once.

use super::Here;
use super::exits::Witness;
use super::lend::Turn;
use super::locals::{BorrowsAs, State};
use super::part::{FarmPart, Part};
use crate::partition::Partition;
use crate::scheduler::Key;
use crate::sys::sync::Lock;
use crate::sys::unwind::Cleanup;
use crossbeam_utils::CachePadded;
use std::cell::UnsafeCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::slice;

struct Shard<P> {
    entries: P,
    /// The user's collection has no entry of this shard's left.
    is_complete: bool,
}

/// What guards the user's collection while there are shards.
struct Rest<P> {
    asked: usize,
    /// Once all have been dealt out, those that each shard is yet to take.
    dealt: Vec<P>,
}

pub struct Shards<'a, P> {
    state: UnsafeCell<State<'a, P>>,
    /// There are none while the loop runs inline, or if the farm has no workers.
    shards: UnsafeCell<Vec<CachePadded<UnsafeCell<Shard<P>>>>>,
    rest: Lock<Rest<P>>,
}

impl<'a, P: Partition> Shards<'a, P> {
    #[inline]
    pub fn new(state: State<'a, P>) -> Self
    where
        P: Send,
    {
        Self {
            state: state.into(),
            shards: UnsafeCell::default(),
            rest: Lock::new(Rest { asked: 0, dealt: Vec::new() }),
        }
    }

    pub fn part(&self, stage: usize) -> Part<'_> {
        Part { stage, part: self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::mut_from_ref, reason = "each lane has its own")]
    unsafe fn shard(&self, here: Here) -> Option<&mut Shard<P>> {
        // SAFETY: the thread has the step's lane, and the list changes only while no item is in the farm.
        unsafe {
            (!here.is_inline()).then(|| (&*self.shards.get()).get(here.step().lane))?.map(|shard| &mut *shard.get())
        }
    }

    /// If so, `fetch` must be called before `get`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn may_lack_entries(&self, here: Here) -> bool {
        // SAFETY: this is the farm's stage.
        unsafe { self.shard(here) }.is_some_and(|shard| !shard.is_complete)
    }

    /// Brings the item's entry into its shard. `mover` is `(&&witness).__mover()`.
    #[cold]
    pub unsafe fn fetch<Q: ?Sized>(&self, here: Here, key: &Q, mover: Mover<P, Q>) {
        let mut rest = self.rest.lock();
        // SAFETY: this is the farm's stage, and the lock guards the user's collection.
        let (shard, whole, lane, count) = unsafe {
            let shard = self.shard(here).expect("it may lack entries");
            (shard, &mut *(*self.state.get()).whole, here.step().lane, (&*self.shards.get()).len())
        };
        if rest.dealt.is_empty() {
            rest.asked += 1;
            if mover(whole, key, &mut shard.entries).is_some_and(|left| left > rest.asked) {
                return;
            }
            rest.dealt = (0..count).map(|_| whole.empty()).collect();
            whole.move_entries(&mut rest.dealt, |key| Key::of(key).owner(count));
        }
        let mut dealt = std::mem::replace(&mut rest.dealt[lane], whole.empty());
        drop(rest);
        dealt.move_entries(slice::from_mut(&mut shard.entries), |_| 0);
        shard.is_complete = true;
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::mut_from_ref, reason = "each lane has its own")]
    pub unsafe fn get<'turn>(&'turn self, here: Here, _: &'turn Turn) -> &'turn mut P {
        // SAFETY: without shards the farm is a sequential stage, whose turn this thread has.
        unsafe { self.shard(here).map_or_else(|| &mut *(*self.state.get()).whole, |shard| &mut shard.entries) }
    }

    pub fn witness(&self) -> Witness<P> {
        Witness::NEW
    }
}

impl<P: Partition> FarmPart for Shards<'_, P> {
    unsafe fn split(&self, _: usize, lanes: usize) {
        // SAFETY: no item is in the farm.
        let (state, shards) = unsafe { (&*self.state.get(), &mut *self.shards.get()) };
        shards.extend(
            (0..lanes).map(|_| CachePadded::new(Shard { entries: state.whole.empty(), is_complete: false }.into())),
        );
    }

    unsafe fn merge(&self, cleanup: &mut Cleanup) {
        // SAFETY: no item is in the farm, so no thread has a shard.
        let (state, shards) = unsafe { (&mut *self.state.get(), &mut *self.shards.get()) };
        let Rest { dealt, .. } = std::mem::replace(&mut *self.rest.lock(), Rest { asked: 0, dealt: Vec::new() });
        state.merge_shards(dealt, cleanup);
        state.merge_shards(shards.drain(..).map(|shard| shard.into_inner().into_inner().entries).collect(), cleanup);
    }
}

/// As [`Partition::move_entry`].
type Mover<P, Q> = fn(&mut P, &Q, &mut P) -> Option<usize>;

pub trait MovesByHash<P: Partition> {
    fn __mover<Q: Hash + Eq + ?Sized>(&self, _: &Q) -> Mover<P, Q>
    where
        P::Key: BorrowsAs<Q>,
    {
        P::move_entry
    }
}

impl<P: Partition> MovesByHash<P> for Witness<P> {}

/// A tree finds a key by its order, which `move_entry` can't ask of the key.
pub trait MovesByOrder<P, K> {
    fn __mover<Q: Ord + ?Sized>(&self, _: &Q) -> Mover<P, Q>
    where
        K: BorrowsAs<Q>;
}

impl<K: Ord, V> MovesByOrder<BTreeMap<K, V>, K> for &Witness<BTreeMap<K, V>> {
    fn __mover<Q: Ord + ?Sized>(&self, _: &Q) -> Mover<BTreeMap<K, V>, Q>
    where
        K: BorrowsAs<Q>,
    {
        |from, key, to| {
            to.extend(from.remove_entry(key));
            Some(from.len())
        }
    }
}

impl<K: Ord> MovesByOrder<BTreeSet<K>, K> for &Witness<BTreeSet<K>> {
    fn __mover<Q: Ord + ?Sized>(&self, _: &Q) -> Mover<BTreeSet<K>, Q>
    where
        K: BorrowsAs<Q>,
    {
        |from, key, to| {
            to.extend(from.take(key));
            Some(from.len())
        }
    }
}
