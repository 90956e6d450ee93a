//! Which worker gets an item.

use super::locals::Locals;
use super::worker::Work;
use crate::flow::Flow;
use crate::halt::Cleanup;
use crate::key::Key;
use std::borrow::Borrow;
use std::marker::PhantomData;

pub trait Dealer<J> {
    fn workers(&self) -> usize;

    /// Sends a job whose outcome takes its turn in the farm's order.
    fn run(&mut self, worker: usize, job: J);

    /// For a profile.
    fn note_key(&mut self, _hash: u64) {}

    /// As `run`, but the result is dropped.
    fn run_copy(&mut self, worker: usize, job: J) {
        self.run(worker, job);
    }
}

pub trait Router<I>: Locals {
    type Job;

    /// The workers share one queue.
    const ON_DEMAND: bool = false;

    /// No worker owns any of the state, so inline there is nothing to route.
    const KEEPS_STATE_WHOLE: bool = Self::ON_DEMAND;

    /// The workers' threads are about to start.
    fn restart(&mut self) {}

    fn deal(&mut self, item: I, dealer: &mut impl Dealer<Self::Job>);

    /// Disposes of a job that came after the loop was left.
    #[inline]
    fn discard(job: Self::Job, _: &mut Self::Part) {
        drop(job);
    }
}

/// Routes items as they are, and keeps nothing in the workers.
pub trait Policy<I> {
    const ON_DEMAND: bool = false;

    fn deal(&mut self, item: I, dealer: &mut impl Dealer<I>);
}

pub struct Plain<P>(pub(super) P);

impl<P> Locals for Plain<P> {
    type Part = ();

    fn split(&mut self, workers: usize) -> Vec<()> {
        vec![(); workers]
    }

    fn merge(&mut self, _: Vec<()>, _: &mut Cleanup) {}
}

impl<I, P: Policy<I>> Router<I> for Plain<P> {
    type Job = I;
    const ON_DEMAND: bool = P::ON_DEMAND;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deal(&mut self, item: I, dealer: &mut impl Dealer<I>) {
        self.0.deal(item, dealer);
    }
}

/// A statement that takes the item as it is, with the worker's part of the state and its private values.
pub struct OnItem<W>(pub(super) W);

impl<I, P: Policy<I>, S, V, O, X, W: Fn(I, &mut S, &mut V) -> Flow<O, X>> Work<I, Plain<P>, (S, V), X> for OnItem<W> {
    type Out = O;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn on_job(&self, item: I, (): &mut (), (state, private): &mut (S, V)) -> Flow<O, X> {
        (self.0)(item, state, private)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn on_item(&self, item: I, _: &mut Plain<P>, (state, private): &mut (S, V)) -> Flow<O, X> {
        (self.0)(item, state, private)
    }
}

pub struct OnDemand;

impl<I> Policy<I> for OnDemand {
    const ON_DEMAND: bool = true;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deal(&mut self, item: I, dealer: &mut impl Dealer<I>) {
        dealer.run(0, item);
    }
}

pub struct RoundRobin(pub(super) usize);

impl<I> Policy<I> for RoundRobin {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deal(&mut self, item: I, dealer: &mut impl Dealer<I>) {
        dealer.run(self.0, item);
        self.0 = if self.0 + 1 == dealer.workers() { 0 } else { self.0 + 1 };
    }
}

pub struct Hashed<F, Q: ?Sized>(pub(super) F, pub(super) PhantomData<fn(&Q)>);

impl<I, Q: ?Sized, F: FnMut(&I) -> Key<Q>> Policy<I> for Hashed<F, Q> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deal(&mut self, item: I, dealer: &mut impl Dealer<I>) {
        let key = (self.0)(&item);
        dealer.note_key(key.hash);
        dealer.run(key.owner(dealer.workers()), item);
    }
}

pub struct Custom<F, M> {
    pub(super) route: F,
    pub(super) farm: String,
    pub(super) listed: Vec<usize>,
    pub(super) kind: PhantomData<fn(M)>,
}

/// What a `route` returns. `M` only keeps the two implementations apart.
#[diagnostic::on_unimplemented(
    message = "a `route` cannot return `{Self}` here",
    label = "expected a `usize`, or a list of them",
    note = "with a list, each listed worker gets a clone, so the variables that the statement uses must be `Clone`"
)]
pub trait Targets<I, M> {
    /// Lists the workers, and returns the way to copy the item if there may be several.
    fn list(self, workers: &mut Vec<usize>) -> Option<fn(&I) -> I>;
}

pub enum One {}
pub enum Many {}

impl<I> Targets<I, One> for usize {
    #[inline]
    fn list(self, workers: &mut Vec<usize>) -> Option<fn(&I) -> I> {
        workers.push(self);
        None
    }
}

impl<I: Clone, L: IntoIterator<Item: Borrow<usize>>> Targets<I, Many> for L {
    #[inline]
    fn list(self, workers: &mut Vec<usize>) -> Option<fn(&I) -> I> {
        workers.extend(self.into_iter().map(|worker| *worker.borrow()));
        Some(I::clone)
    }
}

impl<I, M, T: Targets<I, M>, F: FnMut(&I, usize) -> T> Policy<I> for Custom<F, M> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deal(&mut self, item: I, dealer: &mut impl Dealer<I>) {
        let Self { route, farm, listed, .. } = self;
        let workers = dealer.workers();
        listed.clear();
        let copy = route(&item, workers).list(listed);
        let Some((&first, others)) = listed.split_first() else {
            panic!("the route of farm `{farm}` listed no worker")
        };
        if let Some(worker) = listed.iter().find(|&&worker| worker >= workers) {
            panic!("the route of farm `{farm}` chose worker {worker}, but the workers are 0..{workers}");
        }
        // The copies go first, so that in an ordered farm the result waits for all of them.
        if let Some(copy) = copy {
            others.iter().for_each(|&worker| dealer.run_copy(worker, copy(&item)));
        }
        dealer.run(first, item);
    }
}
