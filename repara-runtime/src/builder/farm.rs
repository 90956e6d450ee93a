//! The builder's farm.

use super::flow::Flow;
use super::pipeline::Pipeline;
use super::stages::{ByKey, Custom, Farm, Hashed, OnDemand, OnTheFly, Then, Unkeyed};
use crate::iteration::locals::{KeyedBy, Locals, Private, State};
use crate::iteration::multicast::{Clones, Targets};
use crate::iteration::on_the_fly;
use crate::iteration::part::PerWorker;
use crate::partition::Partition;
use crate::scheduler::{Key, Order, Routing};
use crate::setup::{self, Kind};
use crate::sys::sync::Lock;
use crate::window::shared::View;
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
pub struct FarmBuilder<B, T, R = OnDemand, K = Unkeyed, S = (), P = ()> {
    declared: Declared<B, T>,
    router: R,
    order: K,
    state: S,
    private: P,
}

/// The pipeline before the farm, and what the scheduler is told of the farm.
struct Declared<B, T> {
    before: B,
    name: String,
    farm: setup::Farm,
    input: PhantomData<fn(T)>,
}

impl<B, T> FarmBuilder<B, T> {
    pub(super) fn new(before: B, name: &str, workers: usize) -> Self {
        let farm = setup::Farm {
            workers,
            routing: Routing::OnDemand,
            order: Order::Total,
            has_fixed_shards: false,
            awaits: false,
        };
        let declared = Declared { before, name: name.to_owned(), farm, input: PhantomData };
        Self { declared, router: OnDemand, order: Unkeyed, state: (), private: () }
    }
}

impl<B, T, R, K, S, P> FarmBuilder<B, T, R, K, S, P> {
    /// Lets results go on as they are finished.
    pub fn unordered(mut self) -> Self {
        self.declared.farm.order = Order::Any;
        self
    }

    /// Keeps results in order within each key only.
    pub fn ordered_by<Q: ?Sized, F: FnMut(&T) -> Key<Q> + Send>(
        self,
        key: F,
    ) -> FarmBuilder<B, T, R, ByKey<F, Q>, S, P> {
        let Self { mut declared, router, state, private, .. } = self;
        declared.farm.order = Order::ByKey;
        FarmBuilder { declared, router, order: ByKey(Lock::new(key), PhantomData), state, private }
    }
}

impl<B, T, K, P> FarmBuilder<B, T, OnDemand, K, (), P> {
    fn routed<R>(self, routing: Routing, router: R) -> FarmBuilder<B, T, R, K, (), P> {
        let Self { mut declared, order, private, .. } = self;
        declared.farm.routing = routing;
        FarmBuilder { declared, router, order, state: (), private }
    }

    /// Deals items to the workers in turn.
    pub fn round_robin(self) -> FarmBuilder<B, T, Unkeyed, K, (), P> {
        self.routed(Routing::RoundRobin, Unkeyed)
    }

    /// Has one worker at a time run the items of a key, in their order.
    pub fn hash<Q: ?Sized, F: FnMut(&T) -> Key<Q> + Send>(self, key: F) -> FarmBuilder<B, T, Hashed<F, Q>, K, (), P> {
        self.routed(Routing::Hash, Hashed(Lock::new(key), PhantomData))
    }

    /// Asks `route`, given the item and the number of workers, for a worker's index or a list of them. Each listed
    /// worker runs on a clone, and the first one's result goes on. An empty list or a bad index is a panic.
    pub fn route<M: Clones<T>, L: Targets<M>, F: FnMut(&T, usize) -> L + Send>(
        self,
        route: F,
    ) -> FarmBuilder<B, T, Custom<F, M>, K, (), P> {
        let farm = self.declared.name.clone();
        self.routed(Routing::Directed, Custom { route: Lock::new(route), farm, kind: PhantomData })
    }
}

impl<B, T, F, Q: ?Sized, K, P> FarmBuilder<B, T, Hashed<F, Q>, K, (), P> {
    /// Splits `state` among the workers by key, and merges it back when the run ends, however it ends.
    pub fn state<'a, S: Partition>(self, state: &'a mut S) -> FarmBuilder<B, T, Hashed<F, Q>, K, State<'a, S>, P>
    where
        State<'a, S>: KeyedBy<Q>,
    {
        let Self { mut declared, router, order, private, .. } = self;
        declared.farm.has_fixed_shards = true;
        FarmBuilder { declared, router, order, state: State { whole: state, name: "state" }, private }
    }
}

impl<B, T, R, K, S> FarmBuilder<B, T, R, K, S, ()> {
    /// Makes a value for each worker, on the calling thread. The worker keeps it across its items.
    pub fn private<V, F: FnMut() -> V>(self, make: F) -> FarmBuilder<B, T, R, K, S, Private<V, F>> {
        let Self { declared, router, order, state, .. } = self;
        FarmBuilder { declared, router, order, state, private: Private::new(make) }
    }
}

type Farmed<I, A, R, K, L, W, O, X> = Pipeline<I, Then<A, Farm<R, K, L, W>>, O, X>;

impl<I, A, T, X, R, K, S: Locals, P: Locals> FarmBuilder<Pipeline<I, A, T, X>, T, R, K, S, P> {
    /// Finishes the farm with what its workers do.
    pub fn work<O>(
        self,
        work: impl Fn(T) -> Flow<O, X> + Sync,
    ) -> Farmed<I, A, R, K, (S, P), impl Fn(T, &mut (S::Part, P::Part)) -> Flow<O, X> + Sync, O, X> {
        self.work_with(move |item, _, _| work(item))
    }

    /// As [`work`](Self::work), with the worker's part of the state and its private value. Each is `()` if not set.
    pub fn work_with<O>(
        self,
        work: impl Fn(T, &mut S::Part, &mut P::Part) -> Flow<O, X> + Sync,
    ) -> Farmed<I, A, R, K, (S, P), impl Fn(T, &mut (S::Part, P::Part)) -> Flow<O, X> + Sync, O, X> {
        let Self { declared: Declared { before, name, farm, .. }, router, order, state, private } = self;
        let work = move |item, (state, private): &mut (S::Part, P::Part)| work(item, state, private);
        let locals = PerWorker::split_on_the_caller((state, private));
        before.then(&name, Kind::Farm(farm), |number| Farm { number, router, order, locals, work })
    }
}

impl<I, A, Y, V, R, X, K, P: Locals> FarmBuilder<Pipeline<I, A, (Y, V, R), X>, (Y, V, R), OnDemand, K, (), P>
where
    Y: Hash + Eq + Clone + Send + Sync,
    V: Clone + Send + Sync,
{
    /// Finishes a farm whose items are `(key, value, rest)`. It pushes each value into `windows`, and spreads even one
    /// key's windows over all the workers. `work` runs once for each item, with the rest of it, the window that it
    /// completed, and the worker's private value.
    pub fn on_the_fly<O>(
        self,
        windows: &mut Windows<Y, V>,
        work: impl Fn(R, Option<Window<'_, Y, V>>, &mut P::Part) -> Flow<O, X> + Sync,
    ) -> Pipeline<
        I,
        Then<A, OnTheFly<'_, Y, V, K, P, impl Fn((Option<View<Y, V>>, R), &mut P::Part) -> Flow<O, X> + Sync>>,
        O,
        X,
    > {
        let Self { declared: Declared { mut before, name, farm, .. }, order, private, .. } = self;
        let work = move |(view, rest): (Option<View<Y, V>>, R), private: &mut P::Part| {
            work(rest, view.as_ref().map(View::window), private)
        };
        let (windows, locals) = (on_the_fly::OnTheFly::new(windows), PerWorker::split_on_the_caller(private));
        before.declared.push((format!("{name}.emitter"), Kind::Hidden));
        before.then(&name, Kind::Farm(farm), |number| OnTheFly { number, windows, order, locals, work })
    }
}
