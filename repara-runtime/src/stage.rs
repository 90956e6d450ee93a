//! The stages after the source, as a list that the compiler sees through.

use crate::crew::Crew;
use crate::error::Fault;
use crate::flow::Flow;
use crate::halt::{Cleanup, Halt};
use crate::queue::Sender;

/// A running stage, with all those after it. Dropping it ends their input.
pub trait Consumer<I> {
    fn push(&mut self, number: u64, item: I);
}

impl<I> Consumer<I> for Sender<(u64, I)> {
    #[inline(always)]
    fn push(&mut self, number: u64, item: I) {
        self.send((number, item));
    }
}

/// What follows the last stage.
pub(crate) struct End<'a, X>(pub &'a Halt<X>);

impl<I, X> Consumer<I> for End<'_, X> {
    #[inline(always)]
    fn push(&mut self, number: u64, item: I) {
        self.0.attempt(number, || {
            drop(item);
            Flow::<(), X>::Skip
        });
    }
}

pub trait Stage<I, X> {
    type Out;

    /// Splits what the workers share out.
    fn prepare(&mut self) {}

    /// Runs one item on this thread.
    fn step(&mut self, item: I) -> Flow<Self::Out, X>;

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

    #[inline(always)]
    fn step(&mut self, item: I) -> Flow<I, X> {
        Flow::Next(item)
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

    fn prepare(&mut self) {
        self.0.prepare();
        self.1.prepare();
    }

    #[inline(always)]
    fn step(&mut self, item: I) -> Flow<B::Out, X> {
        self.0.step(item).and_then(|item| self.1.step(item))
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
        self.0.start(crew, self.1.start(crew, next)?)
    }

    fn finish(&mut self, cleanup: &mut Cleanup) {
        self.0.finish(cleanup);
        self.1.finish(cleanup);
    }
}

/// A sequential stage.
pub struct Kernel<F> {
    pub(crate) index: usize,
    pub(crate) work: F,
}

impl<I: Send, O, X: Send, F: FnMut(I) -> Flow<O, X> + Send> Stage<I, X> for Kernel<F> {
    type Out = O;

    #[inline(always)]
    fn step(&mut self, item: I) -> Flow<O, X> {
        (self.work)(item)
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
        crew.link(self.index, Running { work: &mut self.work, halt: crew.halt, next })
    }
}

struct Running<'a, F, X, N> {
    work: &'a mut F,
    halt: &'a Halt<X>,
    next: N,
}

impl<I, O, X, F: FnMut(I) -> Flow<O, X>, N: Consumer<O>> Consumer<I> for Running<'_, F, X, N> {
    #[inline(always)]
    fn push(&mut self, number: u64, item: I) {
        self.halt.run(
            number,
            item,
            #[inline(always)]
            |item| {
                (self.work)(item).pass_to(
                    #[inline(always)]
                    |item| self.next.push(number, item),
                )
            },
        );
    }
}
