//! The builder's pipeline.

#![allow(unsafe_code, reason = "it is a loop written on `iteration`, as the expansion is")]

use super::farm::FarmBuilder;
use super::flow::Flow;
use super::stages::{Kernel, Stage, Then};
use crate::error::Error;
use crate::iteration::stream::{End, Stream};
use crate::iteration::{Site, cut};
use crate::profile::LoopId;
use crate::setup::{self, Kind, Options, Setup};
use crate::sys::sync::Lock;
use std::collections::BTreeMap;
use std::convert::{Infallible, identity};
use std::marker::PhantomData;
use std::panic::Location;

/// A source and the stages after it. `T` is what the last stage hands on, and `X` what a stage may stop the run with.
///
/// It runs on the same scheduler as the attributes, with their guarantees: stages may borrow, output keeps its order, and the
/// earliest stop or panic wins.
///
/// ```
/// # use repara_runtime as repara;
/// use repara::builder::{Flow, Pipeline};
///
/// let mut squares = Vec::new();
/// let stopped = Pipeline::new(["1", "2", "three", "4"])
///     .stops_with::<std::num::ParseIntError>()
///     .farm("square", 2)
///     .work(|text| match text.parse::<u32>() {
///         Ok(number) => Flow::Next(number * number),
///         Err(error) => Flow::Stop(error),
///     })
///     .kernel("keep", |square| Flow::Next(squares.push(square)))
///     .run()?;
/// assert!(stopped.is_some());
/// assert_eq!(squares, [1, 4]);
/// # Ok::<(), repara::Error>(())
/// ```
#[must_use = "a pipeline does nothing until it is run"]
pub struct Pipeline<I, S, T, X> {
    place: &'static Location<'static>,
    options: Options,
    /// Each stage's name and kind, from the source on.
    pub(super) declared: Vec<(String, Kind)>,
    items: I,
    stages: S,
    types: PhantomData<fn(T, X) -> (T, X)>,
}

impl<I: Iterator> Pipeline<I, (), I::Item, ()> {
    /// A pipeline whose source takes from `items`, on the thread that calls [`run`](Self::run).
    #[track_caller]
    pub fn new(items: impl IntoIterator<IntoIter = I>) -> Self {
        let (place, declared) = (Location::caller(), vec![("source".to_owned(), Kind::Source)]);
        Self { place, options: Options::new(), declared, items: items.into_iter(), stages: (), types: PhantomData }
    }
}

impl<I, T, X> Pipeline<I, (), T, X> {
    /// Sets the options. They come before the first stage.
    pub fn options(self, options: &Options) -> Self {
        Self { options: options.clone(), ..self }
    }

    /// Sets the type in [`Flow::Stop`], which is `()` otherwise.
    pub fn stops_with<Y>(self) -> Pipeline<I, (), T, Y> {
        self.with_stages(identity)
    }
}

impl<I, S, T, X> Pipeline<I, S, T, X> {
    fn with_stages<N, O, Y>(self, change: impl FnOnce(S) -> N) -> Pipeline<I, N, O, Y> {
        let Self { place, options, declared, items, stages, .. } = self;
        Pipeline { place, options, declared, items, stages: change(stages), types: PhantomData }
    }

    /// `stage` is given its number.
    pub(super) fn then<N, O>(
        mut self,
        name: &str,
        kind: Kind,
        stage: impl FnOnce(u8) -> N,
    ) -> Pipeline<I, Then<S, N>, O, X> {
        let stage = stage(self.declared.len() as u8);
        self.declared.push((name.to_owned(), kind));
        self.with_stages(|before| Then(before, stage))
    }

    /// Adds a sequential stage.
    pub fn kernel<O, F: FnMut(T) -> Flow<O, X> + Send>(
        self,
        name: &str,
        work: F,
    ) -> Pipeline<I, Then<S, Kernel<F>>, O, X> {
        self.then(name, Kind::Kernel, |number| Kernel { number, work: work.into() })
    }

    /// Begins a stage that runs on `workers` threads, or on as many as the runtime chooses if that is 0.
    pub fn farm(self, name: &str, workers: usize) -> FarmBuilder<Self, T> {
        FarmBuilder::new(self, name, workers)
    }

    /// Runs until the source ends, or until a stage stops the run and every earlier item has finished.
    /// Returns the value of that stop.
    ///
    /// # Errors
    /// If the options don't fit the stages or the machine.
    ///
    /// # Panics
    /// With a stage's own payload, if that item came before any that stopped the run.
    pub fn run(self) -> Result<Option<X>, Error>
    where
        I: Iterator,
        S: Stage<I::Item, X>,
        X: Send,
    {
        let Self { place, options, declared, items, stages, .. } = self;
        let declared = Vec::from_iter(declared.iter().map(|(name, kind)| setup::Stage::new(name, *kind)));
        let setup = Setup::at(LoopId { name: "pipeline".into(), place, nth: 0 }, &declared, Some(&options));
        let mut parts = Vec::new();
        stages.list_parts(&mut parts);
        let stream = &Stream::new(site_at(place), &setup, &parts, |never: Infallible| match never {}, identity);
        let stages = &stages;
        // SAFETY: each stage stops at its own cut, and its bounds make all that crosses that `Send`.
        unsafe {
            stream.try_run(items, ((), ()), |mut input| async move {
                let here = cut::begin().await;
                let (here, flow) = stages.run(stream, here, input.take(here)).await;
                stream.end(here, flow.end());
                std::future::pending().await
            })
        }
    }
}

impl<T, X> Flow<T, X> {
    /// How an iteration ends whose last stage has said this.
    pub(crate) fn end(self) -> End<X> {
        match self {
            Self::Next(_) => End::Done,
            Self::Skip => End::Skipped,
            Self::Stop(exit) => End::Left(exit),
        }
    }
}

/// What a `static` is to an annotated loop.
fn site_at(place: &'static Location<'static>) -> &'static Site {
    static SITES: Lock<BTreeMap<&Location, &Site>> = Lock::new(BTreeMap::new());
    SITES.lock().entry(place).or_insert_with(|| Box::leak(Box::new(Site::new())))
}
