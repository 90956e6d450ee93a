//! A stage that runs on several workers.
//!
//! The *emitter* routes each item to a worker's queue, or to the pool that on-demand workers share. Each *worker* has a
//! queue to the *collector*, which restores the order and calls the next stage. The emitter runs in the thread before
//! the farm, and the collector in the thread after it.

mod builder;
mod collector;
mod direct;
mod emitter;
mod locals;
mod on_the_fly;
mod pool;
mod reorder;
mod router;
mod worker;

pub use builder::FarmBuilder;
pub use locals::{BorrowsAs, Private, Reduce, State};

use crate::bell::Sleeper;
use crate::crew::Crew;
use crate::error::Fault;
use crate::flow::Flow;
use crate::halt::Cleanup;
use crate::layout::Workers;
use crate::queue::Numbered;
use crate::stage::{Consumer, Stage};
use collector::Collector;
use crossbeam_utils::CachePadded;
use direct::Direct;
use emitter::Emitter;
use locals::Locals;
use pool::Pool;
use reorder::{Order, Turn};
use router::Router;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use worker::Worker;

/// An item on its way through a farm.
struct Parcel<T> {
    number: u64,
    turn: Turn,
    content: T,
}

impl<T> Numbered for Parcel<T> {
    fn number(&self) -> u64 {
        self.number
    }
}

impl<O> Parcel<Option<O>> {
    #[inline(always)]
    fn deliver(self, next: &mut impl Consumer<O>) {
        if let Some(item) = self.content {
            next.push(self.number, item);
        }
    }
}

/// `R` routes, `K` orders, `L` is what each worker keeps, and `W` is the work. `P` is one worker's part of `R` and `L`.
pub struct Farm<R, K, L, W, P, I> {
    index: usize,
    workers: Workers,
    router: R,
    order: Order<K>,
    locals: L,
    work: W,
    parts: Vec<CachePadded<P>>,
    input: PhantomData<fn(I)>,
}

enum Entrance<E, F, N> {
    Emitter(E),
    Fused(F, N),
}

impl<I, O, E: Consumer<I>, F: FnMut(u64, I) -> Option<O>, N: Consumer<O>> Consumer<I> for Entrance<E, F, N> {
    #[inline]
    fn push(&mut self, number: u64, item: I) {
        match self {
            Self::Emitter(emitter) => emitter.push(number, item),
            Self::Fused(work, next) => {
                if let Some(item) = work(number, item) {
                    next.push(number, item);
                }
            }
        }
    }
}

impl<I, O, X, R, K, L, W> Stage<I, X> for Farm<R, K, L, W, (R::Part, L::Part), I>
where
    I: Send,
    O: Send,
    X: Send,
    R: Router<I, Job: Send, Part: Send> + Send,
    K: FnMut(&I) -> u64 + Send,
    L: Locals<Part: Send>,
    W: Fn(R::Job, &mut R::Part, &mut L::Part) -> Flow<O, X> + Sync,
{
    type Out = O;

    fn prepare(&mut self) {
        let parts = self.router.split(self.workers.count()).into_iter().zip(self.locals.split(self.workers.count()));
        self.parts = parts.map(CachePadded::new).collect();
    }

    #[inline(always)]
    fn step(&mut self, item: I) -> Flow<O, X> {
        if R::ON_DEMAND || self.parts.len() == 1 {
            let (routed, locals) = &mut *self.parts[0];
            return (self.work)(R::whole(item), routed, locals);
        }
        let mut direct = Direct { parts: &mut self.parts, work: &self.work, outcome: Flow::Skip };
        self.router.deal(item, &mut direct);
        direct.outcome
    }

    fn start<'scope, N>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: N,
    ) -> Result<impl Consumer<I> + Send + 'scope, Fault>
    where
        N: Consumer<O> + Send + 'scope,
        I: 'scope,
        O: 'scope,
    {
        let (placement, halt, queues, work) = (crew.placement(self.index), crew.halt, crew.queues, &self.work);
        let Some(collector_seat) = &placement.collector else {
            let (routed, locals) = &mut *self.parts[0];
            let work = move |number, item| halt.run(number, item, |item| work(R::whole(item), routed, locals));
            return crew.link(self.index, Entrance::Fused(work, next));
        };

        // Whatever a failed spawn leaves here is dropped, which ends the threads that did start.
        let sleeper = Sleeper::new(queues.patience);
        let (outputs, results): (Vec<_>, _) = (0..self.workers.count()).map(|_| queues.lane(sleeper.bell())).unzip();
        let capacity = queues.capacity::<Parcel<Option<O>>>();
        let (tickets, reorder) =
            self.order.split(self.workers.count() * (capacity + 1), queues.patience, sleeper.bell());
        let is_saturated = Arc::new(AtomicBool::new(false));
        let collector = Collector {
            results,
            sleeper,
            is_saturated: is_saturated.clone(),
            follows_runs: R::ON_DEMAND && matches!(self.order, Order::Total),
            reorder,
        };
        crew.spawn(collector_seat, move || collector.run(next))?;

        let mut lanes = Vec::new();
        let pool = (R::ON_DEMAND && self.workers.count() > 1).then(|| {
            // Results would wait for a straggler anyway, and nobody has asked for so many items at once.
            let may_hoard = self.workers.is_auto() && matches!(self.order, Order::Total);
            let (sender, pool) = Pool::new(queues, self.workers.count(), may_hoard);
            lanes.push(sender);
            pool
        });
        for (nth, (part, output)) in self.parts.iter_mut().zip(outputs).enumerate() {
            let (routed, locals) = &mut **part;
            let worker = Worker { work, routed, locals, output, halt };
            let seat = &placement.workers[nth];
            if let Some(pool) = &pool {
                let jobs = pool.share(nth);
                crew.spawn(seat, move || worker.run::<I, R, _>(jobs))?;
            } else {
                let (sender, jobs) = queues.directed(self.workers.count()).channel();
                lanes.push(sender);
                crew.spawn(seat, move || worker.run::<I, R, _>(jobs))?;
            }
        }
        lanes.iter_mut().for_each(|lane| lane.was_full = queues.allow_naps().then(|| is_saturated.clone()));
        let emitter = Emitter { router: &mut self.router, order: &mut self.order, lanes, tickets, halt };
        crew.link(self.index, Entrance::Emitter(emitter))
    }

    fn finish(&mut self, cleanup: &mut Cleanup) {
        if !self.parts.is_empty() {
            let (routed, locals) = self.parts.drain(..).map(CachePadded::into_inner).unzip();
            self.router.merge(routed, cleanup);
            self.locals.merge(locals, cleanup);
        }
    }
}
