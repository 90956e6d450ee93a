//! The stages after the source, as a list that the compiler sees through.

use crate::body::{Body, Onward};
use crate::crew::Crew;
use crate::error::Fault;
use crate::flow::{Exit, Flow};
use crate::halt::{Cleanup, Cutoff, Halt};
use crate::profile::Watch;
use crate::queue::Sender;

/// A running stage, with all those after it. Dropping it ends their input.
pub trait Consumer<I> {
    fn push(&mut self, number: u64, item: I);
}

impl<I> Consumer<I> for Sender<(u64, I)> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, number: u64, item: I) {
        self.send((number, item));
    }
}

impl<I> Consumer<I> for Box<dyn Consumer<I> + Send + '_> {
    fn push(&mut self, number: u64, item: I) {
        (**self).push(number, item);
    }
}

/// A debug build hides the later stages' types, and so compiles several times as fast.
#[cfg(debug_assertions)]
fn opaque<'a, I>(stages: impl Consumer<I> + Send + 'a) -> Box<dyn Consumer<I> + Send + 'a> {
    Box::new(stages)
}

#[cfg(not(debug_assertions))]
use std::convert::identity as opaque;

/// What follows the last stage.
pub(crate) struct End<'a, X>(pub &'a Halt<X>, pub Option<&'a Watch>);

impl<I, X> Consumer<I> for End<'_, X> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, number: u64, item: I) {
        if let Some(watch) = self.1 {
            watch.note_arrival(number);
        }
        self.0.attempt(number, || {
            drop(item);
            Flow::<(), X>::Skip
        });
    }
}

pub trait Stage<I, X> {
    type Out;

    /// Lists the farms that a worker process can run.
    #[cfg(feature = "cluster")]
    fn offer<'a>(&'a self, _: &mut Vec<crate::cluster::session::Offer<'a>>) {}

    /// Splits what the workers share out.
    fn prepare(&mut self) {}

    /// Runs one item on this thread, and returns the exit that it or `next` came to.
    fn step<S>(&mut self, item: I, next: impl FnMut(Self::Out) -> Option<Exit<S, X>>) -> Option<Exit<S, X>>;

    /// Spawns the stage's threads. Stages start from the last, so that each can own the ones after it.
    fn start<'scope, N>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: N,
    ) -> Result<impl Consumer<I> + Send + 'scope, Fault>
    where
        N: Consumer<Self::Out> + Send + 'scope,
        I: 'scope,
        Self::Out: 'scope;

    /// Merges back what `prepare` split.
    fn finish(&mut self, _: &mut Cleanup) {}
}

/// No stage at all.
impl<I, X> Stage<I, X> for () {
    type Out = I;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step<S>(&mut self, item: I, mut next: impl FnMut(I) -> Option<Exit<S, X>>) -> Option<Exit<S, X>> {
        next(item)
    }

    fn start<'scope, N>(
        &'scope mut self,
        _: &Crew<'scope, '_, X>,
        next: N,
    ) -> Result<impl Consumer<I> + Send + 'scope, Fault>
    where
        N: Consumer<I> + Send + 'scope,
        I: 'scope,
    {
        Ok(next)
    }
}

/// Some stages, then one more. `M` is what passes between them.
pub struct Then<A, B, M>(pub(crate) A, pub(crate) B, pub(crate) std::marker::PhantomData<fn(M) -> M>);

impl<I, M, X, A: Stage<I, X, Out = M>, B: Stage<M, X>> Stage<I, X> for Then<A, B, M> {
    type Out = B::Out;

    #[cfg(feature = "cluster")]
    fn offer<'a>(&'a self, offers: &mut Vec<crate::cluster::session::Offer<'a>>) {
        self.0.offer(offers);
        self.1.offer(offers);
    }

    fn prepare(&mut self) {
        self.0.prepare();
        self.1.prepare();
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::redundant_closure, reason = "a call through `&mut` may not be inlined")]
    fn step<S>(&mut self, item: I, mut next: impl FnMut(B::Out) -> Option<Exit<S, X>>) -> Option<Exit<S, X>> {
        self.0.step(
            item,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |item| {
                self.1.step(
                    item,
                    #[cfg_attr(not(debug_assertions), inline(always))]
                    |item| next(item),
                )
            },
        )
    }

    fn start<'scope, N>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: N,
    ) -> Result<impl Consumer<I> + Send + 'scope, Fault>
    where
        N: Consumer<B::Out> + Send + 'scope,
        I: 'scope,
        B::Out: 'scope,
    {
        self.0.start(crew, opaque(self.1.start(crew, opaque(next))?))
    }

    fn finish(&mut self, cleanup: &mut Cleanup) {
        self.0.finish(cleanup);
        self.1.finish(cleanup);
    }
}

/// A sequential stage.
pub struct Kernel<B> {
    pub(crate) index: usize,
    pub(crate) body: B,
}

impl<I: Send, X: Send, B: Body<I, Stop = X> + Send> Stage<I, X> for Kernel<B> {
    type Out = B::Out;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn step<S>(&mut self, item: I, next: impl FnMut(B::Out) -> Option<Exit<S, X>>) -> Option<Exit<S, X>> {
        self.body.run(item, Cutoff::never(), Exit::Away, next)
    }

    fn start<'scope, N>(
        &'scope mut self,
        crew: &Crew<'scope, '_, X>,
        next: N,
    ) -> Result<impl Consumer<I> + Send + 'scope, Fault>
    where
        N: Consumer<B::Out> + Send + 'scope,
        I: 'scope,
        B::Out: 'scope,
    {
        let onward = Onward::new(next, crew, self.index);
        crew.link(self.index, Running { body: &mut self.body, halt: crew.halt(self.index), onward })
    }
}

struct Running<'a, B, X, N> {
    body: &'a mut B,
    halt: &'a Halt<X>,
    onward: Onward<'a, N>,
}

impl<I, X, B: Body<I, Stop = X>, N: Consumer<B::Out>> Consumer<I> for Running<'_, B, X, N> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, number: u64, item: I) {
        self.halt.run(
            number,
            item,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |item| self.onward.run(self.body, number, item),
        );
    }
}
