use super::Farm;
use super::locals::{KeyedBy, Locals, Private, State};
use super::on_the_fly::{OnTheFly, OnWindow, Replica};
use super::reorder::Order;
use super::router::{Custom, Hashed, OnDemand, OnItem, Plain, RoundRobin, Targets};
use crate::Partition;
use crate::flow::Flow;
use crate::key::Key;
use crate::pipeline::Pipeline;
use crate::setup::{Routing, Workers};
use crate::stage::Then;
use crate::window::{Window, Windows};
use std::hash::Hash;
use std::marker::PhantomData;

/// A farm that [`Pipeline::farm`] began, for items of type `T`. It is ordered and on-demand unless told otherwise.
///
/// ```
/// # use repara_runtime as repara;
/// use repara::builder::{Flow, Key, Pipeline};
/// use std::collections::HashMap;
///
/// let mut counts: HashMap<&str, u32> = HashMap::new();
/// Pipeline::new("to be or not to be".split(' '))
///     .farm("count", 2)
///     .hash(|word| Key::of(*word))
///     .state(&mut counts)
///     .work_with(|word, counts, _| Flow::Next(*counts.entry(word).or_default() += 1))
///     .run()?;
/// assert_eq!((counts["be"], counts["not"]), (2, 1));
/// # Ok::<(), repara::Error>(())
/// ```
#[must_use = "finish the farm with `work`"]
pub struct FarmBuilder<B, T, R = OnDemand, K = fn(&T) -> u64, S = (), P = ()> {
    pub(super) site: Site<B, T>,
    pub(super) router: R,
    pub(super) order: Order<K>,
    pub(super) state: S,
    pub(super) private: P,
}

/// The pipeline before the farm, and the farm's place in it.
pub(super) struct Site<B, T> {
    before: B,
    index: usize,
    name: String,
    workers: Workers,
    routing: Routing,
    input: PhantomData<fn(T)>,
}

impl<H, A, T, X> Site<Pipeline<H, A, T, X>, T> {
    fn finish<R, K, L, W, P, O>(
        self,
        router: R,
        order: Order<K>,
        locals: L,
        work: W,
    ) -> Farmed<H, A, T, X, R, K, L, W, P, O> {
        let (before, farm) = self.build(router, order, locals, work);
        before.then(farm)
    }

    pub(super) fn build<R, K, L, W, P>(
        self,
        router: R,
        order: Order<K>,
        locals: L,
        work: W,
    ) -> (Pipeline<H, A, T, X>, Farm<R, K, L, W, P, T>) {
        let Self { mut before, index, workers, routing, input, .. } = self;
        before.setup.note_routing(index, routing);
        (before, Farm { index, workers, router: router.into(), order, locals, work, parts: Vec::new(), input })
    }
}

type Farmed<H, A, T, X, R, K, L, W, P, O> = Pipeline<H, Then<A, Farm<R, K, L, W, P, T>, T>, O, X>;

impl<B, T> FarmBuilder<B, T> {
    pub(crate) fn new(before: B, index: usize, name: &str, workers: Workers) -> Self {
        let site = Site { before, index, name: name.to_owned(), workers, routing: Routing::Any, input: PhantomData };
        Self { site, router: OnDemand, order: Order::Total, state: (), private: () }
    }
}

impl<B, T, R, K, S, P> FarmBuilder<B, T, R, K, S, P> {
    /// Lets results go on as they are finished.
    pub fn unordered(self) -> Self {
        Self { order: Order::Any, ..self }
    }

    #[doc(hidden)]
    pub fn ordered(self) -> Self {
        Self { order: Order::Total, ..self }
    }

    /// Keeps results in order within each key only.
    pub fn ordered_by<Q: ?Sized, F: FnMut(&T) -> Key<Q>>(
        self,
        mut key: F,
    ) -> FarmBuilder<B, T, R, impl FnMut(&T) -> u64, S, P> {
        let Self { site, router, state, private, .. } = self;
        FarmBuilder { site, router, order: Order::ByKey(move |item: &T| key(item).hash), state, private }
    }
}

impl<B, T, K, P> FarmBuilder<B, T, OnDemand, K, (), P> {
    fn routed<R>(self, routing: Routing, router: R) -> FarmBuilder<B, T, R, K, (), P> {
        FarmBuilder { site: Site { routing, ..self.site }, router, order: self.order, state: (), private: self.private }
    }

    /// Deals items to the workers in turn.
    pub fn round_robin(self) -> FarmBuilder<B, T, RoundRobin, K, (), P> {
        self.routed(Routing::Any, RoundRobin(0))
    }

    /// Sends all items of a key to one worker.
    pub fn hash<Q: ?Sized, F: FnMut(&T) -> Key<Q>>(self, key: F) -> FarmBuilder<B, T, Hashed<F, Q>, K, (), P> {
        self.routed(Routing::Keyed, Hashed(key, PhantomData))
    }

    /// Asks `route`, given the item and the number of workers, for a worker's index or a list of them. Each listed
    /// worker runs on a clone, and the first one's result goes on. An empty list or a bad index is a panic.
    pub fn route<M, L: Targets<T, M>, F: FnMut(&T, usize) -> L>(
        self,
        route: F,
    ) -> FarmBuilder<B, T, Custom<F, M>, K, (), P> {
        let farm = self.site.name.clone();
        self.routed(Routing::Custom, Custom { route, farm, listed: Vec::new(), kind: PhantomData })
    }
}

impl<B, T, F, Q: ?Sized, K, P> FarmBuilder<B, T, Hashed<F, Q>, K, (), P> {
    /// Splits `state` among the workers by key, and merges it back when the run ends, however it ends.
    pub fn state<'a, S: Partition>(self, state: &'a mut S) -> FarmBuilder<B, T, Hashed<F, Q>, K, State<'a, S>, P>
    where
        State<'a, S>: KeyedBy<Q>,
    {
        self.states(State { whole: state, name: "state" })
    }

    #[doc(hidden)]
    pub fn states<S: KeyedBy<Q>>(self, state: S) -> FarmBuilder<B, T, Hashed<F, Q>, K, S, P> {
        FarmBuilder { site: self.site, router: self.router, order: self.order, state, private: self.private }
    }
}

impl<B, T, R, K, S> FarmBuilder<B, T, R, K, S, ()> {
    /// Makes a value for each worker, which keeps it across its items.
    pub fn private<V>(self, make: impl FnMut() -> V) -> FarmBuilder<B, T, R, K, S, Private<V>> {
        let values = std::iter::repeat_with(make).take(self.site.workers.count()).collect();
        self.privates(Private(values))
    }

    #[doc(hidden)]
    pub fn privates<P>(self, private: P) -> FarmBuilder<B, T, R, K, S, P> {
        FarmBuilder { site: self.site, router: self.router, order: self.order, state: self.state, private }
    }
}

impl<H, A, T, X, R, K, S: Locals, P: Locals> FarmBuilder<Pipeline<H, A, T, X>, T, R, K, S, P> {
    /// Finishes the farm with what its workers do.
    pub fn work<O, W: Fn(T) -> Flow<O, X> + Sync>(
        self,
        work: W,
    ) -> Farmed<
        H,
        A,
        T,
        X,
        Plain<R>,
        K,
        (S, P),
        OnItem<impl Fn(T, &mut S::Part, &mut P::Part) -> Flow<O, X>>,
        ((), (S::Part, P::Part)),
        O,
    > {
        self.work_with(move |item, _, _| work(item))
    }

    /// As [`work`](Self::work), with the worker's part of the state and its private value. Each is `()` if not set.
    pub fn work_with<O, W>(
        self,
        work: W,
    ) -> Farmed<H, A, T, X, Plain<R>, K, (S, P), OnItem<W>, ((), (S::Part, P::Part)), O>
    where
        W: Fn(T, &mut S::Part, &mut P::Part) -> Flow<O, X>,
        W: Sync, // if not, give each worker its own with `private(x)`, or use it in a sequential stage
    {
        self.site.finish(Plain(self.router), self.order, (self.state, self.private), OnItem(work))
    }
}

impl<H, A, Y: Hash + Eq, V, R, X, K, P: Locals>
    FarmBuilder<Pipeline<H, A, (Y, V, R), X>, (Y, V, R), OnDemand, K, (), P>
{
    /// Finishes a farm whose items are `(key, value, rest)`. It pushes each value into `windows`, and spreads even one
    /// key's windows over all the workers. `work` runs once for each item, with the rest of it, the window that it
    /// completed, and the worker's private value.
    pub fn on_the_fly<'a, O, W>(
        self,
        windows: &'a mut Windows<Y, V>,
        work: W,
    ) -> Farmed<H, A, (Y, V, R), X, OnTheFly<'a, Y, V>, K, P, OnWindow<W>, (Replica<Y, V>, P::Part), O>
    where
        W: Fn(R, Option<Window<'_, Y, V>>, &mut P::Part) -> Flow<O, X>,
        W: Sync, // if not, give each worker its own with `private(x)`, or use it in a sequential stage
    {
        self.site.finish(OnTheFly::new(windows), self.order, self.private, OnWindow(work))
    }
}
