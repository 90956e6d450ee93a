//! A cluster farm, as its loop and its items see it.

#![allow(unsafe_code, reason = "it is a farm written on `iteration`")]
#![allow(clippy::missing_safety_doc, reason = "the rule of `iteration` holds for all that takes a `Here`")]

use super::passage::{Panic, Passage, Way};
use super::proxy::{Parcel, Proxy};
use super::replica::Replicas;
use super::shipped::{Fingerprints, Shipped, bytes_of};
use super::team::Member;
use crate::builder::Flow;
use crate::cluster::hosts::{self, Host, blame};
use crate::cluster::listener;
use crate::cluster::session::Offer;
use crate::cluster::wire::{self, Identity, Opening, Outcome, guarded};
use crate::error::{ErrorKind, Fault};
use crate::iteration::Here;
use crate::iteration::cut::{Cut, Destination};
use crate::iteration::part::{FarmPart, Part, PerWorker, Proxies};
use crate::scheduler::{Key, Next, Routing};
use crate::scheduler::{Port, Run};
use crate::setup::Setup;
use crate::sys::sync::Lock;
use crate::sys::unwind::Cleanup;
use crate::window::Window;
use crate::window::shared::View;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

/// Items that complete no window go to each worker in runs of this length.
const RUN: u64 = 64;

/// What may cross the network.
pub trait Value: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Value for T {}

/// The types of a farm. `W` is its statement, which takes a `J` and makes an `M`, or leaves by the passage `Y`.
type Types<J, M, Y, W> = PhantomData<fn(J, M, Y, W) -> (J, M, Y, W)>;

pub struct ClusterFarm<K, T, L: Shipped, J, M, Y, W> {
    stage: usize,
    identity: Identity,
    /// There are none if it runs on local threads. A fault waits until the loop starts.
    hosts: Lock<wire::Result<Arc<[Host]>>>,
    has_hosts: bool,
    is_on_demand: bool,
    /// The locals go with the shards of the keys, which on local threads move from worker to worker.
    is_sharded: bool,
    workers: PerWorker<(Replicas<K, T>, L)>,
    /// Of the outer variables, as they were sent.
    sent: Lock<Option<Fingerprints>>,
    failure: OnceLock<String>,
    types: Types<J, M, Y, W>,
}

// SAFETY: each worker's locals are with one thread at a time, and `new` makes sure that they are `Send`.
unsafe impl<K, T, L: Shipped, J, M, Y, W> Sync for ClusterFarm<K, T, L, J, M, Y, W> {}

impl<K, T, L, J, M, Y, W> ClusterFarm<K, T, L, J, M, Y, W>
where
    K: Value + Hash + Eq + Clone + Send,
    T: Value + Send,
    L: Shipped<Part: Send> + Send,
    J: Value,
    M: Value,
    Y: Passage,
    W: Fn(J, Option<Window<'_, K, T>>, &mut L::Part) -> Flow<M, Y::There> + Send + Sync,
{
    /// Connects now, since the number of workers may depend on the hosts.
    pub fn new(setup: &Setup, stage: usize, replicas: Replicas<K, T>, locals: L, _: Way<Y>) -> Self {
        let addresses = hosts::addresses(setup.options());
        let has_hosts = !addresses.is_empty() && setup.may_have_workers(stage);
        let hosts = if has_hosts { hosts::connect(&addresses, setup.requested(stage)) } else { Ok(Vec::new()) };
        if has_hosts {
            let reached = hosts.as_deref().unwrap_or_default();
            setup.use_hosts(stage, reached.len().max(1), reached.iter().map(|host| host.workers).sum::<usize>().max(1));
        }
        let (place, farm) =
            (format!("farm `{}` ({})", setup.stages[stage].name, setup.id.place), setup.stages[stage].as_farm());
        Self {
            stage,
            // A closure has a type of its own, in each instance of the function that it is in.
            identity: Identity { place, code: format!("{:?}", typeid::of::<W>()) },
            hosts: Lock::new(hosts.map(Arc::from)),
            has_hosts,
            is_on_demand: farm.is_some_and(|farm| farm.routing == Routing::OnDemand && !farm.has_fixed_shards),
            is_sharded: farm.is_some_and(|farm| farm.routing == Routing::Hash),
            workers: PerWorker::new((replicas, locals)),
            sent: Lock::new(None),
            failure: OnceLock::new(),
            types: PhantomData,
        }
    }

    pub fn part(&self) -> Part<'_> {
        Part { stage: self.stage, part: self }
    }

    /// Tells the farm its statement's type. The last argument is `|statement| statement`, which compiles only if that
    /// captures nothing.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn define(
        &self,
        _job: &J,
        _: W,
        _: impl FnOnce(W) -> fn(J, Option<Window<'_, K, T>>, &mut L::Part) -> Flow<M, Y::There>,
    ) {
    }

    /// A host never runs the iteration that the statement is written in, so it is made from its type.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn statement() -> W {
        const { assert!(size_of::<W>() == 0) };
        // SAFETY: it is a closure that captures nothing, as `define` has checked.
        unsafe { std::mem::zeroed() }
    }

    pub fn offer(&self) -> Offer<'_> {
        let unpack = |opening: &Opening| Member::<K, T, L, J, M, Y, W>::unpack(opening, Self::statement);
        Offer { identity: &self.identity, unpack: Box::new(unpack) }
    }

    /// Under `on_the_fly`, picks the worker that the item's window belongs to.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn deal(&self, here: Here, to: Destination, lanes: usize, view: &Option<View<K, T>>) -> Destination {
        to.in_lane(match view.as_ref().map(View::window) {
            Some(window) => (window.index() % lanes + Key::of(window.key()).owner(lanes)) % lanes,
            // SAFETY: this is the poll.
            None => (unsafe { here.step() }.number / RUN) as usize % lanes,
        })
    }

    /// Runs the statement here and returns its result, or else writes the job for a host.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn send(&self, here: Here, job: J, view: &Option<View<K, T>>) -> Option<Flow<M, Y::Here>> {
        // SAFETY: this is the farm's stage, so the thread has the step's worker and lane, or is the proxy of that lane.
        unsafe {
            let (step, window) = (here.step(), view.as_ref().map(View::window));
            let part = if self.is_sharded { step.lane } else { step.worker };
            match step.parcel.cast::<Parcel>().as_mut() {
                None => Some(bring_home::<M, Y>(Self::statement()(job, window, &mut self.workers.of(part).1))),
                Some(parcel) => (self.write(step.lane, step.number, &job, window, parcel), None).1,
            }
        }
    }

    unsafe fn write(&self, lane: usize, number: u64, job: &J, window: Option<Window<K, T>>, parcel: &mut Parcel) {
        let Parcel::Job(jobs) = parcel else { unreachable!("the item is yet to be sent") };
        // SAFETY: a farm with windows has a lane for each worker.
        let replica = window.as_ref().map(|window| (unsafe { &mut self.workers.of(lane).0 }, window));
        let update = replica.as_ref().map(|(replica, window)| (window.key(), window.index(), replica.lacking(window)));
        jobs.put(number, &(update, job)).unwrap_or_else(|cause| Panic::saying(cause).raise());
        replica.into_iter().for_each(|(replica, window)| replica.note_sent(window));
    }

    /// Is ready when the result has come.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn wait(&self, here: Here) -> Cut {
        // SAFETY: this is the poll.
        unsafe { here.cut(Destination::stage(Next::AWAY)) }
    }

    /// The step isn't passed on, so that it can stay in registers.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn receive(&self, here: Here) -> Flow<M, Y::Here> {
        // SAFETY: only a proxy polls an item that has been sent.
        Self::read(unsafe { &mut *here.step().parcel.cast::<Parcel>() })
    }

    fn read(parcel: &mut Parcel) -> Flow<M, Y::Here> {
        let Parcel::Results(results) = parcel else { unreachable!("the item has been sent") };
        let (outcome, value) = &mut wire::take_result(results).expect("they were counted");
        let flow = match outcome {
            Outcome::Next => wire::take(value).map(Flow::Next),
            Outcome::Skip => Ok(Flow::Skip),
            Outcome::Stop => Y::take(value).map(Flow::Stop),
            Outcome::Panic => wire::take::<Panic>(value).map(|panic| panic.raise()),
        };
        bring_home::<M, Y>(flow.unwrap_or_else(|cause| Panic::saying(cause).raise()))
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn bring_home<M, Y: Passage>(flow: Flow<M, Y::There>) -> Flow<M, Y::Here> {
    match flow {
        Flow::Next(made) => Flow::Next(made),
        Flow::Skip => Flow::Skip,
        Flow::Stop(exit) => Flow::Stop(Y::bring(exit)),
    }
}

impl<K, T, L: Shipped, J, M, Y, W> ClusterFarm<K, T, L, J, M, Y, W> {
    fn fault(&self, kind: ErrorKind, cause: &str) -> Fault {
        kind.because(format!("{}: {cause}", self.identity.place))
    }

    /// Sends each host what its workers start with, and waits until all are ready.
    unsafe fn send_opening(&self, hosts: &[Host], stack_size: usize) -> wire::Result<Fingerprints> {
        // SAFETY: no item is in the farm.
        let (locals, part) = (unsafe { self.workers.locals() }, |worker| unsafe { &*self.workers.of(worker) });
        let common = bytes_of(|out| locals.put_common(out))?;
        let mut opening = Opening { farm: self.identity.clone(), stack_size, common, parts: Vec::new() };
        let mut packed = (0..).map(|worker| bytes_of(|out| <(Replicas<K, T>, L)>::put_out(part(worker), out)));
        for host in hosts {
            opening.parts = packed.by_ref().take(host.workers).collect::<Result<_, _>>()?;
            host.open(&opening)?;
        }
        let sent = Fingerprints::of::<L>(&part(0).1)?;
        hosts.iter().try_for_each(|host| host.await_opened().map_err(|cause| blame(&host.address, &cause)))?;
        Ok(sent)
    }
}

impl<K, T, L: Shipped, J, M, Y, W> FarmPart for ClusterFarm<K, T, L, J, M, Y, W> {
    unsafe fn split(&self, workers: usize, lanes: usize) {
        // SAFETY: no item is in the farm.
        unsafe { self.workers.split(if self.is_sharded { lanes.max(1) } else { workers }, lanes) };
    }

    unsafe fn merge(&self, cleanup: &mut Cleanup) {
        // SAFETY: no item is in the farm.
        unsafe { self.workers.merge(cleanup) };
    }

    unsafe fn finish(&self, cleanup: &mut Cleanup) -> Option<Fault> {
        *self.hosts.lock() = Ok(Arc::from([]));
        // SAFETY: no item is in the farm.
        let check = |sent: Fingerprints| guarded(|| sent.still_hold::<L>(unsafe { &self.workers.of(0).1 })).err();
        let changed = self.sent.lock().take().and_then(check);
        // SAFETY: no item is in the farm.
        unsafe { self.workers.finish(cleanup) };
        self.failure.get().or(changed.as_ref()).map(|cause| self.fault(ErrorKind::Lost, cause))
    }

    fn proxies(&self) -> Option<&dyn Proxies> {
        self.has_hosts.then_some(self)
    }
}

impl<K, T, L: Shipped, J, M, Y, W> Proxies for ClusterFarm<K, T, L, J, M, Y, W> {
    unsafe fn open(&self, workers: usize, stack_size: usize) -> Result<usize, Fault> {
        let refused = |cause: String| self.fault(ErrorKind::Cluster, &cause);
        let hosts = self.hosts.lock().clone().map_err(refused)?;
        // SAFETY: no item is in the farm. The loop would split an inner loop's farm only when it gets there.
        let sent = guarded(|| unsafe {
            self.split(workers, workers);
            self.send_opening(&hosts, stack_size)
        });
        *self.sent.lock() = Some(sent.map_err(refused)?);
        Ok(hosts.len())
    }

    unsafe fn serve(&self, run: &Arc<Run>, stage: usize, nth: usize) {
        let hosts = self.hosts.lock().clone().expect("the farm has been opened");
        let first: usize = hosts[..nth].iter().map(|host| host.workers).sum();
        let lanes = (first..first + hosts[nth].workers).map(|lane| if self.is_on_demand { 0 } else { lane });
        let take_back = |worker: usize, mut bytes: &[u8]| {
            // SAFETY: the worker is this proxy's.
            <(Replicas<K, T>, L)>::take_back(unsafe { self.workers.of(first + worker) }, &mut bytes)
        };
        let port = Port::new(run, stage, nth);
        Proxy { hosts: &hosts, host: &hosts[nth], port, failure: &self.failure, take_back: &take_back }.run(lanes);
    }
}

/// Returns only if this thread is to run the loop itself.
#[track_caller]
pub fn serve_if_asked(setup: &Setup, offers: &[Offer]) {
    if let Err(cause) = listener::serve_if_asked(offers) {
        setup.error(ErrorKind::Cluster.because(cause)).raise();
    }
}
