//! A farm with `target(cluster)`. With no hosts it is the farm that it wraps.
//!
//! With hosts, the emitter and the collector stay as they are, and a *proxy* thread for each host takes the place of its
//! workers. The statement may capture nothing: all that it uses is among its locals, and those are
//! [`Shipped`]. That is why it can't read a worker process's own copy of a variable.

mod builder;
mod deal;
mod guard;
mod outer;
mod passage;
mod proxy;
mod shipped;
mod statement;
mod team;
mod watchman;

/// What the code generated for such a farm calls.
pub mod expansion {
    pub use super::builder::hosts;
    pub use super::guard::{Sent, same_on_every_host};
    pub use super::outer::{Outer, made_by_each_worker};
    pub use super::passage::Way;
    pub use super::statement::Split;

    pub mod methods {
        pub use super::super::guard::methods::*;
        pub use super::super::outer::{ByReference as _, ByValue as _};
        pub use super::super::passage::methods::*;
    }
}

use super::collector::{self, Lane};
use super::reorder::{self, Order};
use super::rest::Rest;
use super::router::Router;
use super::worker::Work;
use super::{Farm, Parcel};
use crate::cluster::hosts::{Host, blame};
use crate::cluster::session::{Offer, guarded};
use crate::cluster::wire::{self, Identity, Opening};
use crate::crew::Crew;
use crate::error::Fault;
use crate::flow::Exit;
use crate::halt::Cleanup;
use crate::layout::Seat;
use crate::stage::{Consumer, Stage};
use crossbeam_utils::CachePadded;
use deal::{Emitter, Outlets};
use passage::Passage;
use proxy::Proxy;
use serde::Serialize;
use serde::de::DeserializeOwned;
use shipped::{Fingerprints, Shipped, bytes_of};
use statement::{Carries, Statement};
use std::sync::OnceLock;
use watchman::Watchman;

pub struct ClusterFarm<F> {
    farm: F,
    identity: Identity,
    /// None, if it runs on local threads.
    hosts: wire::Result<Vec<Host>>,
    /// Of the outer variables, as they were sent.
    sent: Option<Fingerprints>,
    failure: OnceLock<String>,
}

#[repr(u8)]
enum Entrance<L, R> {
    Local(L),
    Remote(R),
}

impl<I, L: Consumer<I>, R: Consumer<I>> Consumer<I> for Entrance<L, R> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, number: u64, item: I) {
        match self {
            Self::Local(farm) => farm.push(number, item),
            Self::Remote(emitter) => emitter.push(number, item),
        }
    }
}

type Wrapped<R, K, L, W, J, Y, I> =
    Farm<R, K, L, Statement<W, J, Y>, (<R as super::Locals>::Part, <L as super::Locals>::Part), I>;

impl<I, M, O, R, K, L, W, J, Y> Stage<I, Y::Here> for ClusterFarm<Wrapped<R, K, L, W, J, Y, I>>
where
    I: Carries + Send,
    I::Kept: Send,
    M: Serialize + DeserializeOwned,
    O: Send,
    R: Router<I, Job: Carries<Kept = I::Kept> + Serialize + DeserializeOwned + Send, Part: Send> + Shipped + Send,
    K: FnMut(&I) -> u64 + Send,
    L: Shipped<Part: Send>,
    W: Work<I, R, L::Part, Y::There, Out = M> + Sync,
    J: Fn(M, I::Kept) -> O + Sync,
    Y: Passage<Here: Send>,
{
    type Out = O;

    fn offer<'a>(&'a self, offers: &mut Vec<Offer<'a>>) {
        offers.push(team::offer::<I, R, L, W, Y>(&self.identity, &self.farm.work.work));
    }

    fn prepare(&mut self) {
        self.farm.prepare();
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step<S>(&mut self, item: I, next: impl FnMut(O) -> Option<Exit<S, Y::Here>>) -> Option<Exit<S, Y::Here>> {
        self.farm.step(item, next)
    }

    fn start<'scope, N>(
        &'scope mut self,
        crew: &Crew<'scope, '_, Y::Here>,
        next: N,
    ) -> Result<impl Consumer<I> + Send + 'scope, Fault>
    where
        N: Consumer<O> + Send + 'scope,
        I: 'scope,
        O: 'scope,
    {
        let Self { farm, identity, hosts, sent, failure } = self;
        let refused = |cause: &str| Fault::Cluster(format!("{}: {cause}", identity.place));
        let hosts = hosts.as_deref().map_err(|cause| refused(cause))?;
        if hosts.is_empty() {
            return farm.start(crew, next).map(Entrance::Local);
        }
        let Farm { index, router, order, locals, work, parts, .. } = farm;
        let (placement, halt, router) = (crew.placement(*index), crew.halt(*index), &mut **router);
        *sent = Some(
            guarded(|| open(hosts, identity, crew.stack_size(), (router, locals), parts))
                .map_err(|cause| refused(&cause))?,
        );

        let (rest, span) = (Rest::new(crew.queues), crew.queues.span::<Parcel<Option<O>>>(parts.len()));
        let in_order = || reorder::by_key(span, crew.queues.patience, rest.saturation());
        let (tickets, reorder) = (!matches!(order, Order::Any)).then(in_order).unzip();
        let failure = &*failure;
        let (watchman, (on_duty, off_duty)) =
            (move || Watchman { hosts, halt, failure }, crossbeam_channel::bounded::<()>(0));
        let (mut outlets, mut lanes, mut parts) = (Outlets::new(crew.queues, R::ON_DEMAND), Vec::new(), &mut parts[..]);
        let mut bells = Vec::new();
        for (nth, (host, seat)) in hosts.iter().zip(&placement.workers).enumerate() {
            let (output, results) = crew.queues.lane(rest.bell());
            lanes.push(Lane { results, finished: Default::default() });
            let (intake, own) =
                (outlets.add(host), parts.split_off_mut(..host.workers).expect("each worker has a part"));
            bells.push(intake.sleeper.bell());
            let proxy = Proxy::new(host, watchman(), intake, output, crew.meter(*index, nth));
            let (work, on_duty) = (&*work, on_duty.clone());
            crew.spawn(seat, move || {
                proxy.run::<I, R, L, _, _, _, _>(work, own);
                drop(on_duty);
            })?;
        }
        crew.spawn(&Seat::named("watchman"), move || watchman().make_rounds(&bells, &off_duty))?;
        let seat = placement.collector.as_ref().expect("a farm with workers has a collector");
        crew.spawn(seat, move || collector::as_they_come(lanes, reorder, rest, next))?;
        router.restart();
        crew.link(*index, Emitter { router, order, tickets, outlets, halt }).map(Entrance::Remote)
    }

    fn finish(&mut self, cleanup: &mut Cleanup) {
        self.hosts = Ok(Vec::new());
        let changed = self.sent.take().and_then(|sent| guarded(|| sent.still_hold::<L>(&self.farm.parts[0].1)).err());
        if let Some(cause) = self.failure.take().or(changed) {
            cleanup.fault.get_or_insert(Fault::Lost(format!("{}: {cause}", self.identity.place)));
        }
        self.farm.finish(cleanup);
    }
}

/// Sends each host what its workers start with, and waits until all are ready.
fn open<R: Shipped, L: Shipped>(
    hosts: &[Host],
    farm: &Identity,
    stack_size: usize,
    (router, locals): (&R, &L),
    parts: &[CachePadded<(R::Part, L::Part)>],
) -> wire::Result<Fingerprints> {
    let common = bytes_of(|out| router.put_common(out).and_then(|()| locals.put_common(out)))?;
    let mut opening = Opening { farm: farm.clone(), stack_size, common, parts: Vec::new() };
    let mut packed = parts.iter().map(|part| bytes_of(|out| <(R, L)>::put_out(part, out)));
    for host in hosts {
        opening.parts = packed.by_ref().take(host.workers).collect::<Result<_, _>>()?;
        host.open(&opening)?;
    }
    let sent = Fingerprints::of::<L>(&parts[0].1)?;
    hosts.iter().try_for_each(|host| host.await_opened().map_err(|cause| blame(&host.address, &cause)))?;
    Ok(sent)
}
