//! Finishes a farm with `target(cluster)`, as `work_with` and `on_the_fly` finish another.

use super::ClusterFarm;
use super::passage::{Passage, Way};
use super::statement::{Split, Statement};
use crate::cluster::hosts::{self, Host};
use crate::cluster::listener;
use crate::cluster::wire::{self, Identity};
use crate::farm::builder::Site;
use crate::farm::on_the_fly::{OnTheFly, OnWindow, Replica};
use crate::farm::reorder::Order;
use crate::farm::router::{OnDemand, OnItem, Plain};
use crate::farm::{Farm, FarmBuilder, Locals};
use crate::flow::Flow;
use crate::pipeline::Pipeline;
use crate::setup::{Setup, Workers};
use crate::stage::Then;
use crate::window::{Window, Windows};

pub struct Hosts {
    place: String,
    hosts: wire::Result<Vec<Host>>,
}

/// Connects now, since the number of workers may depend on the hosts. A fault waits until the loop starts.
pub fn hosts(setup: &Setup, farm: &str, asked: usize) -> (Workers, Hosts) {
    let (mut workers, place) = (setup.workers(farm, asked), format!("farm `{farm}` ({})", setup.site.place));
    let addresses = hosts::addresses(&setup.options);
    if addresses.is_empty() || listener::is_worker() || !setup.may_have_workers(farm, workers.requested) {
        return (workers, Hosts { place, hosts: Ok(Vec::new()) });
    }
    let hosts = hosts::connect(&addresses, workers.requested);
    let reached = hosts.as_deref().unwrap_or_default();
    workers.hosts = reached.len().max(1);
    workers.threads = reached.iter().map(|host| host.workers).sum::<usize>().max(1);
    (workers, Hosts { place, hosts })
}

type Farmed<H, A, T, R, K, L, W, J, Y, P, O> =
    Pipeline<H, Then<A, ClusterFarm<Farm<R, K, L, Statement<W, J, Y>, P, T>>, T>, O, <Y as Passage>::Here>;

impl<H, A, T, X> Site<Pipeline<H, A, T, X>, T> {
    fn finish_on<R, K, L, W, J, Y: Passage<Here = X>, P, O>(
        self,
        Hosts { place, hosts }: Hosts,
        router: R,
        order: Order<K>,
        locals: L,
        statement: Statement<W, J, Y>,
    ) -> Farmed<H, A, T, R, K, L, W, J, Y, P, O> {
        // A closure has a type of its own, in each instance of the function that it is in.
        let identity = Identity { place, code: format!("{:?}", typeid::of::<W>()) };
        let (before, farm) = self.build(router, order, locals, statement);
        before.then(ClusterFarm { farm, identity, hosts, sent: None, failure: Default::default() })
    }
}

impl<H, A, U, B, X, R, K, S: Locals, P: Locals> FarmBuilder<Pipeline<H, A, Split<U, B>, X>, Split<U, B>, R, K, S, P> {
    /// `join` makes the next stage's item of the statement's result and of what stayed at home. The last argument is
    /// `|work| work`, which compiles only if `work` captures nothing.
    #[doc(hidden)]
    pub fn work_on_cluster<Y: Passage<Here = X>, M, O, W, J>(
        self,
        hosts: Hosts,
        way: Way<Y>,
        work: W,
        join: J,
        _: impl FnOnce(W) -> fn(Split<U, B>, &mut S::Part, &mut P::Part) -> Flow<M, Y::There>,
    ) -> Farmed<H, A, Split<U, B>, Plain<R>, K, (S, P), OnItem<W>, J, Y, ((), (S::Part, P::Part)), O>
    where
        W: Fn(Split<U, B>, &mut S::Part, &mut P::Part) -> Flow<M, Y::There>,
        J: Fn(M, B) -> O,
    {
        let statement = Statement { work: OnItem(work), join, way };
        self.site.finish_on(hosts, Plain(self.router), self.order, (self.state, self.private), statement)
    }
}

impl<H, A, Q, V, U, B, X, K, P: Locals>
    FarmBuilder<Pipeline<H, A, (Q, V, Split<U, B>), X>, (Q, V, Split<U, B>), OnDemand, K, (), P>
{
    #[doc(hidden)]
    pub fn on_the_fly_on_cluster<'a, Y: Passage<Here = X>, M, O, W, J>(
        self,
        windows: &'a mut Windows<Q, V>,
        hosts: Hosts,
        way: Way<Y>,
        work: W,
        join: J,
        _: impl FnOnce(W) -> fn(Split<U, B>, Option<Window<'_, Q, V>>, &mut P::Part) -> Flow<M, Y::There>,
    ) -> Farmed<H, A, (Q, V, Split<U, B>), OnTheFly<'a, Q, V>, K, P, OnWindow<W>, J, Y, (Replica<Q, V>, P::Part), O>
    where
        W: Fn(Split<U, B>, Option<Window<'_, Q, V>>, &mut P::Part) -> Flow<M, Y::There>,
        J: Fn(M, B) -> O,
    {
        let statement = Statement { work: OnWindow(work), join, way };
        self.site.finish_on(hosts, OnTheFly::new(windows), self.order, self.private, statement)
    }
}
