//! The start of a pipeline, up to and including the stage that runs on the calling thread.

use crate::crew::Crew;
use crate::error::Fault;
use crate::flow::{Exit, Flow};
use crate::halt::{Cause, Cleanup, Halt, catch};
use crate::pace::Pace;
use crate::stage::{Consumer, Stage};
use crossbeam_utils::CachePadded;
use std::marker::PhantomData;

pub trait Head<X> {
    type Item;
    /// What the calling thread's stage stops with.
    type Stop;

    fn prepare(&mut self) {}

    /// Makes one item on this thread. `None` is the end of the input.
    fn step(&mut self) -> Option<Flow<Self::Item, Exit<Self::Stop, X>>>;

    /// Feeds `next` until the input ends or `pace` pauses it. Returns the earliest stop of the calling thread's stage.
    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: impl Consumer<Self::Item>,
        pace: &mut Pace,
    ) -> Result<Option<Self::Stop>, Fault>;

    fn finish(&mut self, _: &mut Cleanup) {}
}

/// Runs the source until it ends or any stage leaves the loop.
fn pump<T, S, X>(
    mut source: impl FnMut() -> Option<Flow<T, S>>,
    halt: &Halt<X>,
    mut next: impl Consumer<T>,
    pace: &mut Pace,
    mut keep: impl FnMut(S) -> Cause<X>,
) {
    let mut number = 0;
    while !halt.has_cut(number) && !pace.pauses(number) {
        // The later stages catch their own panics. Calling them in here saves copying the item out.
        let turn = catch(
            #[inline(always)]
            || {
                Some(source()?.pass_to(
                    #[inline(always)]
                    |item| next.push(number, item),
                ))
            },
        );
        match turn {
            Ok(Some(Flow::Next(()) | Flow::Skip)) => {}
            Ok(None) => return,
            Ok(Some(Flow::Stop(exit))) => return halt.record(number, keep(exit)),
            Err(payload) => return halt.record(number, Cause::Panicked(payload)),
        }
        number += 1;
    }
}

fn pump_at_home<T, S, X>(
    source: impl FnMut() -> Option<Flow<T, S>>,
    crew: &Crew<X>,
    next: impl Consumer<T>,
    pace: &mut Pace,
) -> Option<S> {
    let _pinned = crew.pin_caller(0);
    let mut stop = None;
    pump(source, crew.halt, next, pace, |exit| {
        stop = Some(exit);
        Cause::StoppedAtHome
    });
    stop
}

/// A source that is an iterator. It is written for each item, so it shares a cache line with nothing.
pub struct Items<I>(pub(crate) CachePadded<I>);

impl<I: Iterator, X> Head<X> for Items<I> {
    type Item = I::Item;
    type Stop = X;

    #[inline(always)]
    fn step(&mut self) -> Option<Flow<I::Item, Exit<X, X>>> {
        self.0.next().map(Flow::Next)
    }

    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: impl Consumer<I::Item>,
        pace: &mut Pace,
    ) -> Result<Option<X>, Fault> {
        Ok(pump_at_home(|| self.0.next().map(Flow::Next), crew, next, pace))
    }
}

/// A source that may also skip an item or stop the run, as a loop's header and first statements do.
pub struct Source<F>(pub(crate) F);

impl<T, S, X, F: FnMut() -> Option<Flow<T, S>>> Head<X> for Source<F> {
    type Item = T;
    type Stop = S;

    #[inline(always)]
    fn step(&mut self) -> Option<Flow<T, Exit<S, X>>> {
        (self.0)().map(|flow| flow.map_stop(Exit::Home))
    }

    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: impl Consumer<T>,
        pace: &mut Pace,
    ) -> Result<Option<S>, Fault> {
        Ok(pump_at_home(
            #[inline(always)]
            || (self.0)(),
            crew,
            next,
            pace,
        ))
    }
}

/// A stage that keeps the calling thread, with the source and the stages before it, which move to others.
pub struct Caller<G, A, F, T, M> {
    pub(crate) source: G,
    pub(crate) before: A,
    pub(crate) index: usize,
    pub(crate) work: F,
    pub(crate) items: PhantomData<fn(T, M) -> (T, M)>,
}

impl<G, A, F, T, M, O, S, X> Head<X> for Caller<G, A, F, T, M>
where
    G: FnMut() -> Option<Flow<T, X>> + Send,
    A: Stage<T, X, Out = M>,
    F: FnMut(M) -> Flow<O, S>,
    M: Send,
    X: Send,
{
    type Item = O;
    type Stop = S;

    fn prepare(&mut self) {
        self.before.prepare();
    }

    #[inline(always)]
    fn step(&mut self) -> Option<Flow<O, Exit<S, X>>> {
        let arrived = (self.source)()?.and_then(|item| self.before.step(item)).map_stop(Exit::Away);
        Some(arrived.and_then(|item| (self.work)(item).map_stop(Exit::Home)))
    }

    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        mut next: impl Consumer<O>,
        _: &mut Pace,
    ) -> Result<Option<S>, Fault> {
        let Self { source, before, index, work, .. } = self;
        let (halt, (sender, inbox)) = (crew.halt, crew.queues.channel());
        let first = before.start(crew, sender)?;
        let seat = crew.placement(0).own.as_ref().expect("the source always has a thread");
        crew.spawn(seat, move || pump(source, halt, first, &mut Pace::new(false), Cause::Stopped))?;

        let _pinned = crew.pin_caller(*index);
        let mut stop = None;
        for (number, item) in inbox {
            let kept_at_home = |item| match work(item) {
                Flow::Next(item) => Flow::Next(item),
                Flow::Skip => Flow::Skip,
                Flow::Stop(exit) => {
                    // Only an earlier item can run after this one, so the last stop is the earliest.
                    let later = stop.replace(exit);
                    halt.leave(number, Cause::StoppedAtHome);
                    drop(later);
                    Flow::Skip
                }
            };
            if let Some(item) = halt.run(number, item, kept_at_home) {
                next.push(number, item);
            }
        }
        Ok(stop)
    }

    fn finish(&mut self, cleanup: &mut Cleanup) {
        self.before.finish(cleanup);
    }
}
