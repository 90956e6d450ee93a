//! The builder's stages, as parts of one future.

#![allow(unsafe_code, reason = "it is a loop written on `iteration`, as the expansion is")]
#![allow(missing_docs, async_fn_in_trait, clippy::missing_safety_doc, reason = "users can't name these")]

use super::flow::Flow;
use crate::iteration::cut::{self, Destination};
use crate::iteration::locals::Locals;
use crate::iteration::multicast::{Clones, Route, Targets};
use crate::iteration::part::{Part, PerWorker};
use crate::iteration::stream::Stream;
use crate::iteration::{Here, on_the_fly};
use crate::scheduler::Key;
use crate::sys::sync::Lock;
use crate::window::shared::View;
use std::cell::UnsafeCell;
use std::convert::Infallible;
use std::hash::Hash;
use std::marker::PhantomData;

pub trait Stage<T, X> {
    type Out;

    fn list_parts<'a>(&'a self, _: &mut Vec<Part<'a>>) {}

    /// Waits for the stage, and runs it. It returns the poll that it ended in.
    async unsafe fn run<B: Fn(X) -> X>(
        &self,
        stream: &Stream<Infallible, X, X, B>,
        here: Here,
        item: T,
    ) -> (Here, Flow<Self::Out, X>);
}

impl<T, X> Stage<T, X> for () {
    type Out = T;

    async unsafe fn run<B>(&self, _: &Stream<'_, Infallible, X, X, B>, here: Here, item: T) -> (Here, Flow<T, X>) {
        (here, Flow::Next(item))
    }
}

pub struct Then<A, B>(pub(super) A, pub(super) B);

impl<T, X, A: Stage<T, X>, N: Stage<A::Out, X>> Stage<T, X> for Then<A, N> {
    type Out = N::Out;

    fn list_parts<'a>(&'a self, parts: &mut Vec<Part<'a>>) {
        self.0.list_parts(parts);
        self.1.list_parts(parts);
    }

    async unsafe fn run<B: Fn(X) -> X>(
        &self,
        stream: &Stream<'_, Infallible, X, X, B>,
        here: Here,
        item: T,
    ) -> (Here, Flow<N::Out, X>) {
        // SAFETY: each is given the poll that it begins in.
        unsafe {
            match self.0.run(stream, here, item).await {
                (here, Flow::Next(item)) => self.1.run(stream, here, item).await,
                (here, Flow::Skip) => (here, Flow::Skip),
                (here, Flow::Stop(exit)) => (here, Flow::Stop(exit)),
            }
        }
    }
}

pub struct Kernel<F> {
    pub(super) number: u8,
    pub(super) work: UnsafeCell<F>,
}

impl<T: Send, O, X, F: FnMut(T) -> Flow<O, X> + Send> Stage<T, X> for Kernel<F> {
    type Out = O;

    async unsafe fn run<B>(&self, _: &Stream<'_, Infallible, X, X, B>, here: Here, item: T) -> (Here, Flow<O, X>) {
        // SAFETY: after the cut, this thread has the stage's turn.
        unsafe { (here.cut(Destination::stage(self.number)).await, (*self.work.get())(item)) }
    }
}

/// Says where an item goes. It is asked in the stage before, which may be a farm, hence the locks.
pub trait Router<T> {
    /// `copy` is given each further worker, with a clone of the item.
    fn route(&self, _item: &T, to: Destination, _lanes: usize, _copy: impl FnMut(Destination, T)) -> Destination {
        to
    }
}

pub struct OnDemand;
pub struct Unkeyed;
pub struct Hashed<F, Q: ?Sized>(pub(super) Lock<F>, pub(super) PhantomData<fn(&Q)>);
pub struct ByKey<F, Q: ?Sized>(pub(super) Lock<F>, pub(super) PhantomData<fn(&Q)>);

pub struct Custom<F, M> {
    pub(super) route: Lock<F>,
    pub(super) farm: String,
    pub(super) kind: PhantomData<fn(M)>,
}

impl<T> Router<T> for OnDemand {}
impl<T> Router<T> for Unkeyed {}

impl<T, Q: ?Sized, F: FnMut(&T) -> Key<Q>> Router<T> for Hashed<F, Q> {
    fn route(&self, item: &T, to: Destination, lanes: usize, _: impl FnMut(Destination, T)) -> Destination {
        to.by_hash(self.0.lock()(item), lanes)
    }
}

impl<T, Q: ?Sized, F: FnMut(&T) -> Key<Q>> Router<T> for ByKey<F, Q> {
    fn route(&self, item: &T, to: Destination, _: usize, _: impl FnMut(Destination, T)) -> Destination {
        to.ordered_by(self.0.lock()(item))
    }
}

impl<T, M: Clones<T>, L: Targets<M>, F: FnMut(&T, usize) -> L> Router<T> for Custom<F, M> {
    fn route(&self, item: &T, to: Destination, lanes: usize, mut copy: impl FnMut(Destination, T)) -> Destination {
        let route = Route::ask(&self.farm, to, lanes, |workers| self.route.lock()(item, workers));
        // All are cloned first, so that a panic leaves no copy without its item.
        let copies = Vec::from_iter(route.others().map(|to| (to, route.clone_of(item))));
        copies.into_iter().for_each(|(to, item)| copy(to, item));
        route.first
    }
}

pub struct Farm<R, K, L: Locals, W> {
    pub(super) number: u8,
    pub(super) router: R,
    pub(super) order: K,
    pub(super) locals: PerWorker<L>,
    pub(super) work: W,
}

impl<T: Send, O, X, R: Router<T>, K: Router<T>, L: Locals<Part: Send>, W> Stage<T, X> for Farm<R, K, L, W>
where
    W: Fn(T, &mut L::Part) -> Flow<O, X> + Sync,
{
    type Out = O;

    fn list_parts<'a>(&'a self, parts: &mut Vec<Part<'a>>) {
        parts.push(self.locals.part(self.number.into()));
    }

    async unsafe fn run<B: Fn(X) -> X>(
        &self,
        stream: &Stream<'_, Infallible, X, X, B>,
        here: Here,
        item: T,
    ) -> (Here, Flow<O, X>) {
        // SAFETY: after the cut, this thread has the step's worker. A copy owns its clone, and borrows only the stages.
        unsafe {
            let work = |here: Here, item| (self.work)(item, self.locals.of(here.step().worker));
            let mut to = Destination::stage(self.number);
            if let Some(lanes) = here.lanes(to) {
                to = self.order.route(&item, to, lanes, |_, _| {});
                to = self.router.route(&item, to, lanes, |to, clone| {
                    here.multicast([stream.unchecked_copy(to, async move {
                        let here = cut::begin().await;
                        stream.end(here, work(here, clone).end());
                        std::future::pending().await
                    })]);
                });
            }
            let here = here.cut(to).await;
            (here, work(here, item))
        }
    }
}

pub struct OnTheFly<'a, Y, V, K, L: Locals, W> {
    /// The emitter's is the one before.
    pub(super) number: u8,
    pub(super) windows: on_the_fly::OnTheFly<'a, Y, V>,
    pub(super) order: K,
    pub(super) locals: PerWorker<L>,
    pub(super) work: W,
}

impl<Y, V, R: Send, O, X, K: Router<(Y, V, R)>, L: Locals<Part: Send>, W> Stage<(Y, V, R), X>
    for OnTheFly<'_, Y, V, K, L, W>
where
    Y: Hash + Eq + Clone + Send + Sync,
    V: Clone + Send + Sync,
    W: Fn((Option<View<Y, V>>, R), &mut L::Part) -> Flow<O, X> + Sync,
{
    type Out = O;

    fn list_parts<'a>(&'a self, parts: &mut Vec<Part<'a>>) {
        parts.extend([self.windows.part(self.number.into()), self.locals.part(self.number.into())]);
    }

    async unsafe fn run<B>(
        &self,
        _: &Stream<'_, Infallible, X, X, B>,
        here: Here,
        item: (Y, V, R),
    ) -> (Here, Flow<O, X>) {
        // SAFETY: after the first cut this thread has the emitter's turn, and after the second the step's worker.
        unsafe {
            let (here, to) = (here.cut(Destination::stage(self.number - 1)).await, Destination::stage(self.number));
            let to = here.lanes(to).map_or(to, |lanes| self.order.route(&item, to, lanes, |_, _| {}));
            let (key, value, rest) = item;
            let view = self.windows.push(here, key, value);
            let here = here.cut(to).await;
            (here, (self.work)((view, rest), self.locals.of(here.step().worker)))
        }
    }
}
