//! The statements of a sequential stage, which make at most one item of each, or many under `flatten`.

use crate::crew::Crew;
use crate::flow::Flow;
use crate::halt::Cutoff;
use crate::profile::Meter;
use crate::stage::Consumer;
use std::marker::PhantomData;

pub trait Body<I> {
    type Out;
    type Stop;
    const FANS_OUT: bool = false;

    /// Hands what it makes to `next`, until that or the body itself ends the run. `later` tells of stages on other threads.
    fn run<E>(
        &mut self,
        item: I,
        later: &Cutoff,
        stopped: impl FnOnce(Self::Stop) -> E,
        next: impl FnMut(Self::Out) -> Option<E>,
    ) -> Option<E>;
}

pub struct One<F>(pub(crate) F);

impl<I, O, S, F: FnMut(I) -> Flow<O, S>> Body<I> for One<F> {
    type Out = O;
    type Stop = S;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run<E>(
        &mut self,
        item: I,
        _: &Cutoff,
        stopped: impl FnOnce(S) -> E,
        next: impl FnMut(O) -> Option<E>,
    ) -> Option<E> {
        (self.0)(item).settle(stopped, next)
    }
}

pub struct Many<F, O>(pub(crate) F, pub(crate) PhantomData<fn(O) -> O>);

/// Takes the items of an inner loop.
pub struct Fan<'a, O> {
    next: &'a mut dyn FnMut(O) -> bool,
    later: &'a Cutoff,
}

impl<O> Fan<'_, O> {
    /// Whether a later stage has left the loop.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_closed(&self) -> bool {
        self.later.is_lowered()
    }

    /// Waits for room, and says whether more items are wanted.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn send(&mut self, item: O) -> bool {
        (self.next)(item) && !self.is_closed()
    }
}

impl<I, O, S, F: FnMut(I, Fan<O>) -> Flow<(), S>> Body<I> for Many<F, O> {
    type Out = O;
    type Stop = S;
    const FANS_OUT: bool = true;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run<E>(
        &mut self,
        item: I,
        later: &Cutoff,
        stopped: impl FnOnce(S) -> E,
        mut next: impl FnMut(O) -> Option<E>,
    ) -> Option<E> {
        let mut ended = None;
        let next = &mut std::convert::identity(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |item| next(item).map(|end| ended = Some(end)).is_none(),
        );
        let flow = (self.0)(item, Fan { next, later });
        ended.or(flow.settle(stopped, |()| None))
    }
}

/// The way from a body to the stages after it, while they run on threads.
pub(crate) struct Onward<'a, N> {
    next: N,
    later: &'a Cutoff,
    /// The items of an inner loop are numbered afresh.
    made: u64,
    meter: Meter,
    is_source: bool,
}

impl<'a, N> Onward<'a, N> {
    pub fn new<X>(next: N, crew: &Crew<'a, '_, X>, stage: usize) -> Self {
        Self { next, later: crew.halt(stage + 1).cutoff(), made: 0, meter: crew.meter(stage, 0), is_source: stage == 0 }
    }

    /// The later stages catch their own panics. Calling them from here saves copying the item out.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn run<I, B: Body<I>>(&mut self, body: &mut B, number: u64, item: I) -> Flow<(), B::Stop>
    where
        N: Consumer<B::Out>,
    {
        let Self { next, later, made, meter, is_source } = self;
        meter.take(number);
        let stop = body.run(
            item,
            later,
            |stop| stop,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |item| {
                let number = if B::FANS_OUT { *made } else { number };
                meter.hand_on(number);
                next.push(number, item);
                if B::FANS_OUT {
                    *made += 1;
                    meter.resume();
                }
                None
            },
        );
        meter.finish(stop.is_none() || !*is_source);
        stop.map_or(Flow::Skip, Flow::Stop)
    }
}
