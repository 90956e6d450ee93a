//! The emitter of a cluster farm. Timely's queues have no bound, so this is where items in flight are counted.

use crate::bell::{Bell, Sleeper};
use crate::cluster::hosts::Host;
use crate::damper::Damper;
use crate::depth::Depth;
use crate::farm::Parcel;
use crate::farm::reorder::{Order, Tickets, Turn};
use crate::farm::router::{Dealer, Router};
use crate::flow::Flow;
use crate::halt::Halt;
use crate::profile::Waiting;
use crate::queue::{Receiver, Sender, Settings};
use crate::stage::Consumer;
use crossbeam_utils::CachePadded;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A host is given about so much work ahead, and that of a few round trips.
const AHEAD: Duration = Duration::from_millis(10);

/// A job, with its worker among those of the host, unless any will do.
pub(super) type Dealt<J> = (Option<u32>, Parcel<J>);

/// How many of a host's jobs are finished.
pub(super) struct Finished {
    count: Arc<CachePadded<AtomicU64>>,
    emitter: Bell,
}

impl Finished {
    pub fn add(&self, jobs: u64) {
        self.count.fetch_add(jobs, Ordering::SeqCst);
        self.emitter.wake();
    }
}

/// The emitter mustn't wait for a host that is lost.
impl Drop for Finished {
    fn drop(&mut self) {
        self.count.store(u64::MAX, Ordering::SeqCst);
        self.emitter.wake();
    }
}

/// A proxy's end of its outlet.
pub(super) struct Intake<J> {
    pub jobs: Receiver<Dealt<J>>,
    pub sleeper: Sleeper,
    pub damper: Damper,
    pub finished: Finished,
}

struct Outlet<J> {
    jobs: Sender<Dealt<J>>,
    dealt: u64,
    finished: Arc<CachePadded<AtomicU64>>,
    /// The most that may be in flight.
    window: Depth,
}

impl<J> Outlet<J> {
    fn in_flight(&self) -> u64 {
        self.dealt.saturating_sub(self.finished.load(Ordering::SeqCst))
    }
}

pub(super) struct Outlets<J> {
    hosts: Vec<Outlet<J>>,
    /// Each worker's host, and its place there.
    workers: Vec<(usize, u32)>,
    is_on_demand: bool,
    queues: Settings,
    sleeper: Sleeper,
}

impl<J> Outlets<J> {
    pub fn new(queues: Settings, is_on_demand: bool) -> Self {
        Self { hosts: Vec::new(), workers: Vec::new(), is_on_demand, queues, sleeper: Sleeper::new(queues.patience) }
    }

    pub fn add(&mut self, host: &Host) -> Intake<J> {
        let (queues, sleeper) = (self.queues, Sleeper::new(self.queues.patience));
        let most = queues.span::<Dealt<J>>(host.workers);
        // What is dealt on demand can't be taken back, so each worker holds as little as keeps it busy.
        let least =
            if queues.is_fixed() { most } else { most.min(host.workers * if self.is_on_demand { 2 } else { 64 }) };
        let ((sender, jobs), count) =
            (queues.lane_of(2 * most, 2 * most, sleeper.bell()), Arc::<CachePadded<AtomicU64>>::default());
        self.workers.extend((0..host.workers as u32).map(|worker| (self.hosts.len(), worker)));
        let window = Depth::new(least, most, AHEAD + 4 * host.round_trip);
        self.hosts.push(Outlet { jobs: sender, dealt: 0, finished: count.clone(), window });
        Intake { jobs, sleeper, damper: queues.damper(), finished: Finished { count, emitter: self.sleeper.bell() } }
    }

    /// The emptiest of these hosts, once it has room.
    fn with_room(&mut self, among: Range<usize>) -> &mut Outlet<J> {
        let hosts = &mut self.hosts[among];
        if matches!(hosts, [only] if only.in_flight() < only.window.now() as u64) {
            return &mut hosts[0];
        }
        let fullness = |host: &Outlet<J>| (host.in_flight() << 16) / host.window.now() as u64;
        let emptiest = |hosts: &[Outlet<J>]| hosts.iter().map(fullness).zip(0..).min().expect("there is a host");
        let (mut least, mut at) = emptiest(hosts);
        if least >= 1 << 16 {
            let _waiting = Waiting::ForRoom.begin();
            // A quarter of a window at a time makes for large batches.
            self.sleeper.sleep_until(&mut || {
                (least, at) = emptiest(hosts);
                least <= 3 << 14
            });
        }
        &mut hosts[at]
    }

    fn send(&mut self, worker: usize, parcel: Parcel<J>) {
        let (host, there) = self.workers[worker];
        let (among, there) =
            if self.is_on_demand { (0..self.hosts.len(), None) } else { (host..host + 1, Some(there)) };
        let outlet = self.with_room(among);
        outlet.dealt += 1;
        outlet.window.count(1);
        outlet.window.reviewed();
        outlet.jobs.send((there, parcel));
    }
}

pub(super) struct Emitter<'a, R, K, J, X> {
    pub router: &'a mut R,
    pub order: &'a mut Order<K>,
    /// Unless any order will do.
    pub tickets: Option<Tickets>,
    pub outlets: Outlets<J>,
    pub halt: &'a Halt<X>,
}

impl<I, R: Router<I>, K: FnMut(&I) -> u64, X> Consumer<I> for Emitter<'_, R, K, R::Job, X> {
    #[inline(never)]
    fn push(&mut self, number: u64, item: I) {
        let Self { router, order, tickets, outlets, halt } = self;
        halt.run(number, item, |item| {
            let key = order.key(&item);
            router.deal(item, &mut Deal { number, key, tickets, outlets });
            Flow::<(), X>::Skip
        });
    }
}

struct Deal<'a, J> {
    number: u64,
    key: Option<u64>,
    tickets: &'a mut Option<Tickets>,
    outlets: &'a mut Outlets<J>,
}

impl<J> Dealer<J> for Deal<'_, J> {
    fn workers(&self) -> usize {
        self.outlets.workers.len()
    }

    /// A copy needs no mark: it carries nothing to join its result with.
    fn run(&mut self, worker: usize, content: J) {
        let turn = match (&mut *self.tickets, self.key) {
            (Some(tickets), Some(key)) => tickets.issue(key),
            (Some(tickets), None) => tickets.issue_next(),
            (None, _) => Turn::NONE,
        };
        self.outlets.send(worker, Parcel { number: self.number, turn, content });
    }
}
