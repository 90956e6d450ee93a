//! What each worker keeps across its items: private values, partial reductions, and state that is split by worker.
//!
//! They are split and merged again whenever the loop moves between its caller alone and the pool.

use super::exits::Witness;
use crate::partition::Partition;
use crate::scheduler::Key;
use crate::sys::unwind::Cleanup;
use std::borrow::Borrow;
use std::{mem, slice};

pub trait Locals {
    type Part;

    fn split(&mut self, workers: usize) -> Vec<Self::Part>;

    fn merge(&mut self, parts: Vec<Self::Part>, cleanup: &mut Cleanup);
}

/// The locals of a `#[map]` that is cut in place. Each piece has partial reductions of its own, which are added in order.
pub trait Sums: Locals {
    type Partials;
    const HAS_ANY: bool = false;

    /// The fewest pieces to cut the items into, if the result may depend on where they are cut.
    fn fixed_pieces(&self) -> Option<usize> {
        None
    }

    /// Leaves the worker with identities.
    fn take_partials(&mut self, part: &mut Self::Part) -> Self::Partials;

    fn add_partials(&mut self, _: Self::Partials) {}

    /// Comes after the last `merge`.
    fn store(&mut self) {}
}

impl Sums for () {
    type Partials = ();

    fn take_partials(&mut self, (): &mut ()) {}
}

impl<A: Sums, B: Sums> Sums for (A, B) {
    type Partials = (A::Partials, B::Partials);
    const HAS_ANY: bool = A::HAS_ANY || B::HAS_ANY;

    fn fixed_pieces(&self) -> Option<usize> {
        self.0.fixed_pieces().into_iter().chain(self.1.fixed_pieces()).min()
    }

    fn take_partials(&mut self, (first, second): &mut Self::Part) -> Self::Partials {
        (self.0.take_partials(first), self.1.take_partials(second))
    }

    fn add_partials(&mut self, (first, second): Self::Partials) {
        self.0.add_partials(first);
        self.1.add_partials(second);
    }

    fn store(&mut self) {
        self.0.store();
        self.1.store();
    }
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
        match &mut shards[..] {
            [only] => mem::swap(only, self.whole),
            _ => self.merge_shards(shards, cleanup),
        }
    }
}

impl<P: Partition> State<'_, P> {
    /// Moves the shards' entries back, and panics if one was in another key's shard.
    pub(super) fn merge_shards(&mut self, shards: Vec<P>, cleanup: &mut Cleanup) {
        let (count, mut strays) = (shards.len(), 0);
        for (nth, mut shard) in shards.into_iter().enumerate() {
            cleanup.attempt(|| {
                shard.move_entries(slice::from_mut(self.whole), |key| {
                    strays += usize::from(Key::of(key).owner(count) != nth);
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
pub trait BorrowsAs<Q: ?Sized>: Borrow<Q> {}

#[diagnostic::do_not_recommend]
impl<Q: ?Sized, K: Borrow<Q> + ?Sized> BorrowsAs<Q> for K {}

/// A value for each worker. Those that it lacks are made when they are first needed.
pub struct Private<T, F> {
    spare: Vec<T>,
    make: F,
}

impl<T, F: FnMut() -> T> Private<T, F> {
    pub fn new(make: F) -> Self {
        Self { spare: Vec::new(), make }
    }
}

/// For `private(x)`.
pub fn clones<T: Clone>(original: &T) -> Private<T, impl FnMut() -> T + use<T>> {
    let template = original.clone();
    Private::new(move || template.clone())
}

/// For `private(x = ..)`, whose values must be made before the loop, since the expression may leave the function.
pub fn ready_made<T>(values: Vec<T>) -> Private<T, fn() -> T> {
    Private { spare: values, make: || unreachable!("there is a value for each worker") }
}

impl<T, F: FnMut() -> T> Locals for Private<T, F> {
    type Part = T;

    fn split(&mut self, workers: usize) -> Vec<T> {
        self.spare.resize_with(self.spare.len().max(workers), &mut self.make);
        self.spare.drain(..workers).collect()
    }

    fn merge(&mut self, values: Vec<T>, _: &mut Cleanup) {
        self.spare.splice(..0, values);
    }
}

impl<T, F: FnMut() -> T> Sums for Private<T, F> {
    type Partials = ();

    fn take_partials(&mut self, _: &mut T) {}
}

/// An accumulator. The first worker goes on from its value, and the others start from the identity.
pub struct Reduce<'a, T, I, F> {
    total: &'a mut T,
    identity: I,
    combine: F,
    /// Every grouping gives the same result.
    is_exact: bool,
    /// In a `#[map]`, the pieces' partials so far. `total` then holds an identity, and so do the workers between pieces.
    sum: Option<T>,
}

impl<'a, T, I: FnMut(&T) -> T, F: FnMut(&mut T, T)> Reduce<'a, T, I, F> {
    /// `identity` is given the total so far.
    pub fn new(total: &'a mut T, identity: I, combine: F) -> Self {
        Self { total, identity, combine, is_exact: false, sum: None }
    }

    /// `is_exact` says whether its operator is associative for this type, as it isn't for floats.
    #[must_use]
    pub fn exact_if(self, is_exact: impl FnOnce(Witness<T>) -> bool) -> Self {
        Self { is_exact: is_exact(Witness::NEW), ..self }
    }
}

impl<T, I: FnMut(&T) -> T, F: FnMut(&mut T, T)> Locals for Reduce<'_, T, I, F> {
    type Part = T;

    fn split(&mut self, workers: usize) -> Vec<T> {
        let mut partials: Vec<T> = (0..workers).map(|_| (self.identity)(self.total)).collect();
        if self.sum.is_none() {
            mem::swap(self.total, &mut partials[0]);
        }
        partials
    }

    fn merge(&mut self, mut partials: Vec<T>, cleanup: &mut Cleanup) {
        if self.sum.is_none() {
            mem::swap(self.total, &mut partials[0]);
            cleanup.attempt(|| partials.into_iter().skip(1).for_each(|partial| (self.combine)(self.total, partial)));
        }
    }
}

impl<T, I: FnMut(&T) -> T, F: FnMut(&mut T, T)> Sums for Reduce<'_, T, I, F> {
    type Partials = T;
    const HAS_ANY: bool = true;

    /// A value that is large, or owns memory, may take long to make and to combine.
    fn fixed_pieces(&self) -> Option<usize> {
        (!self.is_exact).then_some(if mem::needs_drop::<T>() || size_of::<T>() > 64 { 16 } else { 64 })
    }

    fn take_partials(&mut self, partial: &mut T) -> T {
        mem::replace(partial, (self.identity)(self.total))
    }

    fn add_partials(&mut self, partial: T) {
        match &mut self.sum {
            Some(sum) => (self.combine)(sum, partial),
            None => self.sum = Some(partial),
        }
    }

    fn store(&mut self) {
        if let Some(sum) = self.sum.take() {
            *self.total = sum;
        }
    }
}
