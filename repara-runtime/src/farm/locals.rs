//! What each worker keeps across its items: a shard of the state, private values, and partial reductions.

use crate::Partition;
use crate::halt::Cleanup;
use crate::key::Key;
use std::borrow::Borrow;
use std::{mem, slice};

pub trait Locals {
    type Part;

    fn split(&mut self, workers: usize) -> Vec<Self::Part>;

    fn merge(&mut self, parts: Vec<Self::Part>, cleanup: &mut Cleanup);
}

impl Locals for () {
    type Part = ();

    fn split(&mut self, workers: usize) -> Vec<()> {
        vec![(); workers]
    }

    fn merge(&mut self, _: Vec<()>, _: &mut Cleanup) {}
}

impl<A: Locals, B: Locals> Locals for (A, B) {
    type Part = (A::Part, B::Part);

    fn split(&mut self, workers: usize) -> Vec<Self::Part> {
        self.0.split(workers).into_iter().zip(self.1.split(workers)).collect()
    }

    fn merge(&mut self, parts: Vec<Self::Part>, cleanup: &mut Cleanup) {
        let (firsts, seconds) = parts.into_iter().unzip();
        self.0.merge(firsts, cleanup);
        self.1.merge(seconds, cleanup);
    }
}

/// Keyed state, of which each worker gets the entries whose keys it owns.
pub struct State<'a, P> {
    pub(crate) whole: &'a mut P,
    pub(crate) name: &'static str,
}

impl<P: Partition> Locals for State<'_, P> {
    type Part = P;

    fn split(&mut self, workers: usize) -> Vec<P> {
        let mut shards: Vec<P> = (0..workers).map(|_| self.whole.empty()).collect();
        match &mut shards[..] {
            [only] => mem::swap(only, self.whole),
            shards => self.whole.move_entries(shards, |key| Key::of(key).owner(workers)),
        }
        shards
    }

    fn merge(&mut self, mut shards: Vec<P>, cleanup: &mut Cleanup) {
        if let [only] = &mut shards[..] {
            return mem::swap(only, self.whole);
        }
        let (workers, mut strays) = (shards.len(), 0);
        for (worker, mut shard) in shards.into_iter().enumerate() {
            cleanup.attempt(|| {
                shard.move_entries(slice::from_mut(self.whole), |key| {
                    strays += usize::from(Key::of(key).owner(workers) != worker);
                    0
                });
            });
        }
        cleanup.attempt(|| {
            assert!(
                strays == 0,
                "workers stored entries in `{}` under keys that they don't own ({strays} in all): \
                 a farm may touch only its item's key, the one given to `hash(..)`",
                self.name
            );
        });
    }
}

/// State whose keys hash as `Q` does, so that an item reaches the worker that has its entry.
pub trait KeyedBy<Q: ?Sized> {}

impl<Q: ?Sized> KeyedBy<Q> for () {}
impl<Q: ?Sized, A: KeyedBy<Q>, B: KeyedBy<Q>> KeyedBy<Q> for (A, B) {}
impl<Q: ?Sized, P: Partition<Key: BorrowsAs<Q>>> KeyedBy<Q> for State<'_, P> {}

#[diagnostic::on_unimplemented(
    message = "the farm's key is a `{Q}`, but its state is keyed by `{Self}`",
    label = "equal keys of these types may reach different workers",
    note = "route on the very key that the state is looked up with, or on a borrowed form of it"
)]
pub trait BorrowsAs<Q: ?Sized> {}

#[diagnostic::do_not_recommend]
impl<Q: ?Sized, K: Borrow<Q> + ?Sized> BorrowsAs<Q> for K {}

/// A value for each worker.
pub struct Private<T>(pub Vec<T>);

impl<T> Locals for Private<T> {
    type Part = T;

    fn split(&mut self, _: usize) -> Vec<T> {
        mem::take(&mut self.0)
    }

    fn merge(&mut self, values: Vec<T>, cleanup: &mut Cleanup) {
        cleanup.attempt(|| drop(values));
    }
}

/// An accumulator. The first worker goes on from its value, and the others start from the identity.
pub struct Reduce<'a, T, F> {
    total: &'a mut T,
    identities: Vec<T>,
    combine: F,
}

impl<'a, T, F: FnMut(&mut T, T)> Reduce<'a, T, F> {
    /// Takes an identity for each worker.
    pub fn new(total: &'a mut T, identities: Private<T>, combine: F) -> Self {
        Self { total, identities: identities.0, combine }
    }
}

impl<T, F: FnMut(&mut T, T)> Locals for Reduce<'_, T, F> {
    type Part = T;

    fn split(&mut self, _: usize) -> Vec<T> {
        mem::swap(self.total, &mut self.identities[0]);
        mem::take(&mut self.identities)
    }

    fn merge(&mut self, mut partials: Vec<T>, cleanup: &mut Cleanup) {
        mem::swap(self.total, &mut partials[0]);
        cleanup.attempt(|| partials.into_iter().skip(1).for_each(|partial| (self.combine)(self.total, partial)));
    }
}
