//! Gives each stage's closure its types, and adds it to the pipeline.

use crate::body::{Body, Fan, Many, One};
use crate::flow::Flow;
use crate::head::{Caller, Source};
use crate::pipeline::Pipeline;
use crate::setup::{Kind, Setup};
use crate::stage::{Kernel, Then};
use crossbeam_utils::CachePadded;
use std::marker::PhantomData;

/// The source owns a `for` loop's iterator, so that inline the compiler can keep it in registers. It is written for each
/// item, so it shares a cache line with nothing.
pub fn source<I, T, S, X, F: FnMut(&mut I) -> Flow<T, S>>(
    setup: Setup,
    items: I,
    mut iteration: F,
) -> Pipeline<Source<One<impl FnMut(()) -> Flow<T, S>>>, (), T, X> {
    let mut items = CachePadded::new(items);
    let body = One(
        #[cfg_attr(not(debug_assertions), inline(always))]
        move |()| iteration(&mut items),
    );
    Pipeline::from_head(setup, Source(body))
}

pub fn flat_source<I, T, S, X, F: FnMut(&mut I, Fan<T>) -> Flow<(), S>>(
    mut setup: Setup,
    mut items: I,
    mut iteration: F,
) -> Pipeline<Source<Many<impl FnMut((), Fan<T>) -> Flow<(), S>, T>>, (), T, X> {
    setup.fan_out();
    Pipeline::from_head(setup, Source(Many(move |(), fan: Fan<T>| iteration(&mut items, fan), PhantomData)))
}

impl<H, S, T, X> Pipeline<H, S, T, X> {
    #[doc(hidden)]
    pub fn flat_kernel<O, F>(mut self, name: &str, work: F) -> Pipeline<H, Then<S, Kernel<Many<F, O>>, T>, O, X>
    where
        F: FnMut(T, Fan<O>) -> Flow<(), X>,
        F: Send, // if not, use `#[kernel(caller)]`, or `#[kernel(state(x))]` for an `x` that is only not `Sync`
    {
        let index = self.setup.declare(name, Kind::Kernel);
        self.setup.fan_out();
        self.then(Kernel { index, body: Many(work, PhantomData) })
    }
}

impl<G: Body<(), Stop = X>, S, M, X> Pipeline<Source<G>, S, M, X> {
    #[doc(hidden)]
    pub fn caller<O, H, F>(self, name: &str, work: F) -> Pipeline<Caller<G, S, One<F>, G::Out, M>, (), O, X>
    where
        F: FnMut(M) -> Flow<O, H>,
    {
        self.on_caller(name, One(work))
    }

    #[doc(hidden)]
    pub fn flat_caller<O, H, F>(self, name: &str, work: F) -> Pipeline<Caller<G, S, Many<F, O>, G::Out, M>, (), O, X>
    where
        F: FnMut(M, Fan<O>) -> Flow<(), H>,
    {
        let mut pipeline = self.on_caller(name, Many(work, PhantomData));
        pipeline.setup.fan_out();
        pipeline
    }

    fn on_caller<B, O>(self, name: &str, body: B) -> Pipeline<Caller<G, S, B, G::Out, M>, (), O, X> {
        let Self { mut setup, head, stages, .. } = self;
        let index = setup.declare(name, Kind::Caller);
        Pipeline::from_head(setup, Caller { source: head.0, before: stages, index, body, items: PhantomData })
    }
}

#[diagnostic::on_unimplemented(
    message = "this variable's `{Self}` cannot be given to each item of the inner loop",
    label = "a later stage uses it, so each item gets a clone",
    note = "it must be `Clone` and `Sync`: wrap it in an `Arc`, or take what the later stage needs from it inside the inner loop"
)]
pub trait Repeats: Sized {
    fn repeat(&self) -> Self;
}

/// A `Cell` isn't `Sync`, and a change to its clone would be lost.
#[diagnostic::do_not_recommend]
impl<T: Clone + Sync> Repeats for T {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn repeat(&self) -> Self {
        self.clone()
    }
}

/// Has no value, so a `break` that a macro hides is a type error with this name in it.
pub enum ALaterStageCannotEndOnlyTheInnerLoop {}
