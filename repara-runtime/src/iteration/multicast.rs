//! A farm's own `route`, which names one worker or several.

use super::cut::{Destination, Here};
use crate::scheduler::Multicast;
use std::borrow::Borrow;
use std::marker::PhantomData;

/// What a `route` returns. `M` says which of the two it is.
#[diagnostic::on_unimplemented(
    message = "a `route` cannot return `{Self}` here",
    label = "expected a `usize`, or a list of them"
)]
pub trait Targets<M> {
    /// The first worker, and the others.
    fn list(self) -> (Option<usize>, Vec<usize>);
}

pub enum One {}
pub enum Many {}

impl Targets<One> for usize {
    #[inline]
    fn list(self) -> (Option<usize>, Vec<usize>) {
        (Some(self), Vec::new())
    }
}

impl<L: IntoIterator<Item: Borrow<usize>>> Targets<Many> for L {
    fn list(self) -> (Option<usize>, Vec<usize>) {
        let mut workers = self.into_iter().map(|worker| *worker.borrow());
        (workers.next(), workers.collect())
    }
}

#[diagnostic::on_unimplemented(
    message = "this `route` returns a list, but a `{T}` cannot be cloned for each listed worker",
    label = "the farm's statement uses this",
    note = "make it `Clone`, or return one worker's index"
)]
pub trait Clones<T> {
    fn clone_of(value: &T) -> T;
}

impl<T> Clones<T> for One {
    fn clone_of(_: &T) -> T {
        unreachable!("one worker needs no copy")
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Clones<T> for Many {
    fn clone_of(value: &T) -> T {
        value.clone()
    }
}

/// A copy may outlast its item's variables, so it mustn't borrow from them. With one worker there is no copy.
pub trait Outlasts<'a, F> {}

impl<F> Outlasts<'_, F> for One {}
impl<'a, F: Send + 'a> Outlasts<'a, F> for Many {}

#[diagnostic::on_unimplemented(
    message = "a farm with `reduce` cannot multicast, but its `route` returns a list",
    label = "every listed worker would add the item",
    note = "return one worker's index, or accumulate in the stage after the farm"
)]
pub trait OneWorker {}

impl OneWorker for One {}

pub struct Route<M> {
    pub first: Destination,
    others: Vec<usize>,
    kind: PhantomData<fn(M)>,
}

impl<M> Route<M> {
    /// Calls the user's `route`, and checks what it says.
    #[inline]
    pub fn ask<L: Targets<M>>(farm: &str, to: Destination, workers: usize, route: impl FnOnce(usize) -> L) -> Self {
        let (first, others) = route(workers).list();
        let Some(first) = first else { panic!("the route of farm `{farm}` listed no worker") };
        if let Some(worker) = others.iter().chain([&first]).find(|&&worker| worker >= workers) {
            panic!("the route of farm `{farm}` chose worker {worker}, but the workers are 0..{workers}");
        }
        Self { first: to.in_lane(first), others, kind: PhantomData }
    }

    pub fn to_one(self) -> Self
    where
        M: OneWorker,
    {
        self
    }

    pub fn others(&self) -> impl Iterator<Item = Destination> {
        self.others.iter().map(|&worker| self.first.in_lane(worker))
    }

    pub fn clone_of<T>(&self, value: &T) -> T
    where
        M: Clones<T>,
    {
        M::clone_of(value)
    }
}

/// The farm's statement, on clones of the item's variables, for one more worker.
pub struct ItemCopy(pub(super) Destination, pub(super) Multicast);

impl Here {
    /// The item must make its cut next, since its copies enter the farm with it.
    pub unsafe fn multicast(self, copies: impl IntoIterator<Item = ItemCopy>) {
        // SAFETY: this is the poll.
        let step = unsafe { self.step() };
        let carrier = step.carrier.expect("a route is asked only on threads");
        copies.into_iter().for_each(|ItemCopy(to, copy)| carrier.multicast(step, to.next, copy));
    }
}
