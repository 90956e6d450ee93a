//! A stage that runs on several workers.
//!
//! The *emitter* routes each item to a worker's queue, or to the belt that on-demand workers share. The *collector*
//! takes the results in the farm's order and calls the next stage. The emitter runs in the thread before the farm, and
//! the collector in the thread after it.

mod belt;
mod builder;
mod collector;
mod direct;
mod emitter;
mod locals;
mod on_the_fly;
#[cfg(feature = "cluster")]
#[allow(missing_docs, reason = "only generated code sees it")]
pub(crate) mod remote;
mod reorder;
mod rest;
mod router;
mod start;
mod worker;

pub use builder::FarmBuilder;
pub use locals::{BorrowsAs, Locals, Private, Reduce, State};
pub(crate) use rest::Saturation;

use crate::crew::Crew;
use crate::error::Fault;
use crate::flow::{Exit, Flow};
use crate::halt::Cleanup;
use crate::setup::Workers;
use crate::stage::{Consumer, Stage};
use crossbeam_utils::CachePadded;
use direct::Direct;
use emitter::{Emitter, Outlet};
use reorder::{Order, Turn};
use router::Router;
use start::Launch;
use std::convert::identity;
use std::marker::PhantomData;
use worker::{Work, Worker};

/// An item on its way through a farm.
struct Parcel<T> {
    number: u64,
    turn: Turn,
    content: T,
}

impl<O> Parcel<Option<O>> {
    #[cfg_attr(not(debug_assertions), inline(always))]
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
    /// It may be written for each item, beside what the workers read.
    router: CachePadded<R>,
    order: Order<K>,
    locals: L,
    work: W,
    parts: Vec<CachePadded<P>>,
    input: PhantomData<fn(I)>,
}

/// The plain tag is quicker to test than a niche.
#[repr(u8)]
enum Entrance<E, F, N> {
    Emitter(E),
    Fused(F, N),
}

impl<I, O, E: Consumer<I>, F: FnMut(u64, I) -> Option<O>, N: Consumer<O>> Consumer<I> for Entrance<E, F, N> {
    #[cfg_attr(not(debug_assertions), inline(always))]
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
    W: Work<I, R, L::Part, X, Out = O> + Sync,
{
    type Out = O;

    fn prepare(&mut self) {
        let parts = self.router.split(self.workers.count()).into_iter().zip(self.locals.split(self.workers.count()));
        self.parts = parts.map(CachePadded::new).collect();
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step<S>(&mut self, item: I, next: impl FnMut(O) -> Option<Exit<S, X>>) -> Option<Exit<S, X>> {
        if R::KEEPS_STATE_WHOLE || self.parts.len() == 1 {
            return self.work.on_item(item, &mut self.router, &mut self.parts[0].1).settle(Exit::Away, next);
        }
        let workers = self.parts.len();
        let work = |worker: usize, job| {
            let (routed, locals) = &mut *self.parts[worker];
            self.work.on_job(job, routed, locals)
        };
        let mut direct = Direct { workers, work, outcome: Flow::Skip };
        self.router.deal(item, &mut direct);
        direct.outcome.settle(Exit::Away, next)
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
        let Self { index, router, order, work, parts, .. } = self;
        let (placement, halt, work, router) = (crew.placement(*index), crew.halt(*index), &*work, &mut **router);
        let Some(collector) = &placement.collector else {
            let (locals, mut meter) = (&mut parts[0].1, crew.meter(*index, 0));
            let work = identity(
                #[cfg_attr(not(debug_assertions), inline(always))]
                move |number, item| {
                    halt.run(
                        number,
                        item,
                        #[cfg_attr(not(debug_assertions), inline(always))]
                        |item| {
                            meter.take(number);
                            let flow = work.on_item(item, router, locals);
                            if let Flow::Next(_) = flow {
                                meter.hand_on(number)
                            } else {
                                meter.finish(true)
                            }
                            flow
                        },
                    )
                },
            );
            return crew.link(*index, Entrance::Fused(work, next));
        };
        router.restart();
        let workers = parts.iter_mut().enumerate().map(|(nth, part)| {
            let (routed, locals) = &mut **part;
            Worker { work, routed, locals, halt, meter: crew.meter(*index, nth) }
        });
        let launch = Launch::new(crew, collector, placement.workers.iter().zip(workers).collect(), order.kind());
        let (mut outlet, tickets) = match R::ON_DEMAND {
            true => launch.on_belt::<I, R, _>(self.workers.is_auto(), next)?,
            false => launch.on_lanes::<I, R, _>(next)?,
        };
        if let Outlet::Lanes(lanes) = &mut outlet {
            lanes.keys = crew.watch.map(|watch| watch.key_counter(*index));
        }
        crew.link(*index, Entrance::Emitter(Emitter { router, order, tickets, outlet, halt }))
    }

    fn finish(&mut self, cleanup: &mut Cleanup) {
        if !self.parts.is_empty() {
            let (routed, locals) = self.parts.drain(..).map(CachePadded::into_inner).unzip();
            self.router.merge(routed, cleanup);
            self.locals.merge(locals, cleanup);
        }
    }
}
