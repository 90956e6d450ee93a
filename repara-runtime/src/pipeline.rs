use crate::body::One;
use crate::crew::{Crew, Run};
use crate::error::{Error, Fault};
use crate::farm::FarmBuilder;
use crate::flow::{Exit, Flow};
use crate::halt::{Cause, Cleanup, Halts, Payload, catch};
use crate::head::{Head, Items};
use crate::options::Options;
use crate::pace::{self, Pace};
use crate::profile::Session;
use crate::setup::{Kind, Routing, Setup, Workers};
use crate::stage::{End, Kernel, Stage, Then};
use crossbeam_utils::CachePadded;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::panic::resume_unwind;
use std::thread;
use std::time::Instant;

/// A source and the stages after it. `T` is what the last stage hands on, and `X` what a stage may stop the run with.
///
/// The attributes expand to this, so it has their guarantees: stages may borrow, output keeps its order, and the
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
pub struct Pipeline<H, S, T, X> {
    pub(crate) setup: Setup,
    pub(crate) head: H,
    pub(crate) stages: S,
    types: PhantomData<fn(T, X) -> (T, X)>,
}

impl<I: Iterator> Pipeline<Items<I>, (), I::Item, ()> {
    /// A pipeline whose source takes from `items`, on the thread that calls [`run`](Self::run).
    #[track_caller]
    pub fn new(items: impl IntoIterator<IntoIter = I>) -> Self {
        Self::from_head(Setup::new("pipeline", 0, &Options::new()), Items(CachePadded::new(items.into_iter())))
    }
}

impl<H, T, X> Pipeline<H, (), T, X> {
    pub(crate) fn from_head(setup: Setup, head: H) -> Self {
        Self { setup, head, stages: (), types: PhantomData }
    }
}

impl<I, T, X> Pipeline<Items<I>, (), T, X> {
    /// Sets the options. They come before the first stage.
    pub fn options(self, options: &Options) -> Self {
        Self::from_head(self.setup.with(options), self.head)
    }

    /// Sets the type in [`Flow::Stop`], which is `()` otherwise.
    pub fn stops_with<Y>(self) -> Pipeline<Items<I>, (), T, Y> {
        Pipeline::from_head(self.setup, self.head)
    }
}

impl<H, S, T, X> Pipeline<H, S, T, X> {
    /// Adds a sequential stage.
    pub fn kernel<O, F>(mut self, name: &str, work: F) -> Pipeline<H, Then<S, Kernel<One<F>>, T>, O, X>
    where
        F: FnMut(T) -> Flow<O, X>,
        // The compiler quotes the next line to whoever breaks the bound.
        F: Send, // if not, use `#[kernel(caller)]`, or `#[kernel(state(x))]` for an `x` that is only not `Sync`
    {
        let index = self.setup.declare(name, Kind::Kernel);
        self.then(Kernel { index, body: One(work) })
    }

    /// Begins a stage that runs on `workers` threads, or on as many as the runtime chooses if that is 0.
    pub fn farm(self, name: &str, workers: usize) -> FarmBuilder<Self, T> {
        let workers = self.setup.workers(name, workers);
        self.sized_farm(name, workers)
    }

    #[doc(hidden)]
    pub fn sized_farm(mut self, name: &str, workers: Workers) -> FarmBuilder<Self, T> {
        let index = self.setup.declare(name, Kind::Farm(workers, Routing::Any));
        FarmBuilder::new(self, index, name, workers)
    }

    pub(crate) fn then<B, O>(self, stage: B) -> Pipeline<H, Then<S, B, T>, O, X> {
        let Self { setup, head, stages, .. } = self;
        Pipeline { setup, head, stages: Then(stages, stage, PhantomData), types: PhantomData }
    }

    /// Runs until the source ends, or until a stage stops the run and every earlier item has finished.
    /// Returns the value of that stop.
    ///
    /// # Errors
    /// If the options don't fit the stages or the machine, or a thread can't be spawned.
    ///
    /// # Panics
    /// With a stage's own payload, if that item came before any that stopped the run.
    pub fn run(self) -> Result<Option<X>, Error>
    where
        H: Head<X, Stop = X>,
        S: Stage<H::Item, X>,
        X: Send,
    {
        Ok(self.execute()?.map(|(Exit::Home(stop) | Exit::Away(stop))| stop))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn run_loop(self, bring_home: impl FnOnce(X) -> H::Stop) -> H::Stop
    where
        H: Head<X>,
        S: Stage<H::Item, X>,
        X: Send,
    {
        match self.execute() {
            Ok(Some(Exit::Home(stop))) => stop,
            Ok(Some(Exit::Away(stop))) => bring_home(stop),
            Ok(None) => unreachable!("a loop's source ends by stopping the run"),
            Err(error) => error.raise(),
        }
    }

    fn execute(self) -> Result<Option<Exit<H::Stop, X>>, Error>
    where
        H: Head<X>,
        S: Stage<H::Item, X>,
        X: Send,
    {
        let Self { setup, mut head, mut stages, .. } = self;
        let failed = |fault| setup.error(fault);
        #[cfg(feature = "cluster")]
        {
            let mut offers = Vec::new();
            head.offer(&mut offers);
            stages.offer(&mut offers);
            crate::cluster::listener::serve_if_asked(&offers).map_err(|cause| failed(Fault::Cluster(cause)))?;
        }
        let layout = setup.layout().map_err(failed)?;
        let session = layout.as_ref().filter(|layout| layout.is_watched).map(|layout| Session::begin(&setup, layout));
        let (watch, mut cleanup) = (session.as_ref().map(|session| &session.watch), Cleanup::default());
        let outcome = catch(|| {
            head.prepare();
            stages.prepare();
            match &layout {
                Some(layout) => {
                    on_layout(&mut head, &mut stages, &Run { layout, options: &setup.options, watch }, &mut cleanup)
                }
                None => Ok(pace::alone_to_the_end(&mut head, &mut stages)),
            }
        });
        head.finish(&mut cleanup);
        stages.finish(&mut cleanup);
        match (outcome, cleanup.panic) {
            (Err(payload), _) | (_, Some(payload)) => resume_unwind(payload),
            (Ok(outcome), None) => cleanup.fault.map_or(outcome, Err).map_err(failed),
        }
    }
}

/// Runs the loop on its threads, or in turns with and without them if the layout allows that.
fn on_layout<H: Head<X>, X: Send>(
    head: &mut H,
    stages: &mut impl Stage<H::Item, X>,
    run: &Run,
    cleanup: &mut Cleanup,
) -> Result<Option<Exit<H::Stop, X>>, Fault> {
    let (mut pace, mut has_begun) = (Pace::new(run.layout.is_adaptive), false);
    loop {
        match on_threads(head, stages, run, &mut pace, cleanup) {
            Ok(None) if pace.has_paused => has_begun = true,
            // It is too late to refuse the loop, and it can do without threads.
            Err(_) if has_begun => return Ok(pace::alone_to_the_end(head, stages)),
            ended => return ended,
        }
        let paused = Instant::now();
        if let ControlFlow::Break(exit) = pace::alone_while_faster(run.layout.allowed.parallelism, head, stages) {
            return Ok(exit);
        }
        pace = pace.resumed(paused.elapsed());
    }
}

fn on_threads<H: Head<X>, X: Send>(
    head: &mut H,
    stages: &mut impl Stage<H::Item, X>,
    run: &Run,
    pace: &mut Pace,
    cleanup: &mut Cleanup,
) -> Result<Option<Exit<H::Stop, X>>, Fault> {
    let Run { layout, options, watch } = *run;
    let halts = Halts::new(layout.stages.len(), &layout.fans, options.on_stop.clone());
    let driven: Result<_, Payload> = thread::scope(|scope| {
        Crew::new(scope, run, &halts).work(|crew| {
            head.drive(
                crew,
                stages.start(crew, End(crew.halt(layout.stages.len()), watch.map(|watch| &**watch)))?,
                pace,
            )
        })
    });
    let cause;
    (cause, *cleanup) = halts.finish();
    match (cause, driven) {
        (Some(Cause::Panicked(payload)), _) | (_, Err(payload)) => resume_unwind(payload),
        (Some(Cause::Stopped(exit)), _) => Ok(Some(Exit::Away(exit))),
        #[cfg(feature = "cluster")]
        (Some(Cause::Abandoned), _) => Ok(None),
        (Some(Cause::StoppedAtHome) | None, Ok(stop)) => Ok(stop?.map(Exit::Home)),
    }
}
