//! The start of a pipeline, up to and including the stage that runs on the calling thread.

use crate::body::{Body, One, Onward};
use crate::crew::Crew;
use crate::error::Fault;
use crate::flow::{Exit, Flow};
use crate::halt::{Cause, Cleanup, Cutoff, Halt, catch};
use crate::pace::Pace;
use crate::stage::{Consumer, Stage};
use crossbeam_utils::CachePadded;
use std::marker::PhantomData;
use std::ops::ControlFlow::{self, Break, Continue};

/// How a run ended. `None` is the end of the input.
pub(crate) type Ended<H, X> = Option<Exit<<H as Head<X>>::Stop, X>>;

pub trait Head<X>: Sized {
    type Item;
    /// What the calling thread's stage stops with.
    type Stop;

    #[cfg(feature = "cluster")]
    fn offer<'a>(&'a self, _: &mut Vec<crate::cluster::session::Offer<'a>>) {}

    fn prepare(&mut self) {}

    /// Runs one iteration on this thread.
    fn step(&mut self, next: impl FnMut(Self::Item) -> Ended<Self, X>) -> ControlFlow<Ended<Self, X>>;

    /// Feeds `next` until the input ends or `pace` pauses it. Returns the earliest stop of the calling thread's stage.
    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: impl Consumer<Self::Item>,
        pace: &mut Pace,
    ) -> Result<Option<Self::Stop>, Fault>;

    fn finish(&mut self, _: &mut Cleanup) {}
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn ends_with<E>(exit: Option<E>) -> ControlFlow<Option<E>> {
    if exit.is_some() { Break(exit) } else { Continue(()) }
}

/// Runs the source until it ends or any stage leaves the loop.
fn pump<S, X>(
    mut iteration: impl FnMut(u64) -> Option<Flow<(), S>>,
    halt: &Halt<X>,
    pace: &mut Pace,
    mut keep: impl FnMut(S) -> Cause<X>,
) {
    let mut number = 0;
    while !halt.has_cut(number) && !pace.pauses(number) {
        let turn = catch(
            #[cfg_attr(not(debug_assertions), inline(always))]
            || iteration(number),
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

fn pump_at_home<S, X>(iteration: impl FnMut(u64) -> Option<Flow<(), S>>, crew: &Crew<X>, pace: &mut Pace) -> Option<S> {
    let _pinned = crew.pin_caller(0);
    let mut stop = None;
    pump(iteration, crew.halt(0), pace, |exit| {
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

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step(&mut self, mut next: impl FnMut(I::Item) -> Ended<Self, X>) -> ControlFlow<Ended<Self, X>> {
        let Some(item) = self.0.next() else { return Break(None) };
        ends_with(next(item))
    }

    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: impl Consumer<I::Item>,
        pace: &mut Pace,
    ) -> Result<Option<X>, Fault> {
        let (mut onward, mut body) =
            (Onward::new(next, crew, 0), One(|()| self.0.next().map_or(Flow::Stop(()), Flow::Next)));
        Ok(pump_at_home(
            |number| (onward.run(&mut body, number, ()) != Flow::Stop(())).then_some(Flow::Skip),
            crew,
            pace,
        ))
    }
}

/// A loop's header and first statements. It ends by stopping the run.
pub struct Source<B>(pub(crate) B);

impl<B: Body<()>, X> Head<X> for Source<B> {
    type Item = B::Out;
    type Stop = B::Stop;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step(&mut self, next: impl FnMut(B::Out) -> Ended<Self, X>) -> ControlFlow<Ended<Self, X>> {
        ends_with(self.0.run((), Cutoff::never(), Exit::Home, next))
    }

    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: impl Consumer<B::Out>,
        pace: &mut Pace,
    ) -> Result<Option<B::Stop>, Fault> {
        let mut onward = Onward::new(next, crew, 0);
        Ok(pump_at_home(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |number| Some(onward.run(&mut self.0, number, ())),
            crew,
            pace,
        ))
    }
}

/// A stage that keeps the calling thread, with the source and the stages before it, which move to others.
pub struct Caller<G, A, B, T, M> {
    pub(crate) source: G,
    pub(crate) before: A,
    pub(crate) index: usize,
    pub(crate) body: B,
    pub(crate) items: PhantomData<fn(T, M) -> (T, M)>,
}

impl<G, A, B, T, M, X> Head<X> for Caller<G, A, B, T, M>
where
    G: Body<(), Out = T, Stop = X> + Send,
    A: Stage<T, X, Out = M>,
    B: Body<M>,
    M: Send,
    X: Send,
{
    type Item = B::Out;
    type Stop = B::Stop;

    #[cfg(feature = "cluster")]
    fn offer<'a>(&'a self, offers: &mut Vec<crate::cluster::session::Offer<'a>>) {
        self.before.offer(offers);
    }

    fn prepare(&mut self) {
        self.before.prepare();
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step(&mut self, mut next: impl FnMut(B::Out) -> Ended<Self, X>) -> ControlFlow<Ended<Self, X>> {
        let mut at_home = |item| self.body.run(item, Cutoff::never(), Exit::Home, &mut next);
        ends_with(self.source.run((), Cutoff::never(), Exit::Away, |item| self.before.step(item, &mut at_home)))
    }

    fn drive<'scope>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: impl Consumer<B::Out>,
        _: &mut Pace,
    ) -> Result<Option<B::Stop>, Fault> {
        let Self { source, before, index, body, .. } = self;
        let (sender, inbox) = crew.queues.channel();
        let (mut first, halt) = (Onward::new(before.start(crew, sender)?, crew, 0), crew.halt(0));
        let seat = crew.placement(0).own.as_ref().expect("the source always has a thread");
        let iteration = move |number| Some(first.run(source, number, ()));
        crew.spawn(seat, move || pump(iteration, halt, &mut Pace::new(false), Cause::Stopped))?;

        let _pinned = crew.pin_caller(*index);
        let (mut onward, halt, mut stop) = (Onward::new(next, crew, *index), crew.halt(*index), None);
        for (number, item) in inbox {
            halt.run(number, item, |item| {
                if let Flow::Stop(exit) = onward.run(body, number, item) {
                    // Only an earlier item can run after this one, so the last stop is the earliest.
                    let later = stop.replace(exit);
                    halt.leave(number, Cause::StoppedAtHome);
                    drop(later);
                }
                Flow::<(), X>::Skip
            });
        }
        Ok(stop)
    }

    fn finish(&mut self, cleanup: &mut Cleanup) {
        self.before.finish(cleanup);
    }
}
