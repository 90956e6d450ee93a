//! The threads of one run.

use crate::cores::Allowed;
use crate::error::Fault;
use crate::halt::{Halt, Halts, Payload, catch};
use crate::layout::{Layout, Placement, Seat};
use crate::options::Options;
use crate::os;
use crate::profile::{Meter, Waits, Watch, warn};
use crate::queue::{Sender, Settings};
use crate::stage::Consumer;
use std::cell::RefCell;
use std::sync::{Arc, Once};
use std::thread::{self, Scope, ScopedJoinHandle};

pub(crate) const MAIN_THREAD_STACK: usize = 8 << 20;

/// How a loop is to run.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub layout: &'a Layout,
    pub options: &'a Options,
    pub watch: Option<&'a Arc<Watch>>,
}

/// Pins this thread and raises its priority as its seat says, until the result is dropped.
fn take_seat(seat: &Seat, allowed: &Allowed) -> impl Sized + use<> {
    static WARNING: Once = Once::new();
    let refused = |error: &_| {
        WARNING.call_once(|| warn(format_args!("priorities cannot be set, so the threads run without: {error}")))
    };
    let pinned = seat.core.and_then(|core| allowed.pin(core));
    (
        seat.priority.and_then(|priority| os::Policy::raise(priority).inspect_err(refused).ok()),
        pinned,
        Waits::count_here(seat.waits.clone()),
    )
}

pub struct Crew<'scope, 'env, X> {
    halts: &'scope Halts<X>,
    pub(crate) queues: Settings,
    layout: &'scope Layout,
    pub(crate) watch: Option<&'scope Arc<Watch>>,
    threads: Threads<'scope, 'env>,
}

/// Not generic, so that the standard library's spawning code isn't compiled for each loop.
struct Threads<'scope, 'env> {
    allowed: &'scope Allowed,
    scope: &'scope Scope<'scope, 'env>,
    stack_size: usize,
    handles: RefCell<Vec<ScopedJoinHandle<'scope, ()>>>,
}

impl<'scope> Threads<'scope, '_> {
    fn spawn(&self, seat: &Seat, job: Box<dyn FnOnce() + Send + 'scope>) -> Result<(), Fault> {
        let (allowed, own, narrowed) = (self.allowed, seat.clone(), Allowed::is_narrowed_here());
        let seated = move || {
            if narrowed {
                os::set_cores(&allowed.cores);
            }
            let _seated = take_seat(&own, allowed);
            job();
        };
        let builder = thread::Builder::new().name(seat.name.clone()).stack_size(self.stack_size);
        let thread = builder.spawn_scoped(self.scope, seated);
        self.handles.borrow_mut().push(thread.map_err(|cause| Fault::Spawn { thread: seat.name.clone(), cause })?);
        Ok(())
    }

    fn join(self) -> Result<(), Payload> {
        let joined: Vec<_> = self.handles.into_inner().into_iter().rev().map(ScopedJoinHandle::join).collect();
        joined.into_iter().collect()
    }
}

/// The way into a stage: a call if it is fused with the stage before, else a queue to its thread.
#[repr(u8)]
pub(crate) enum Link<I, C> {
    Fused(C),
    Queue(Sender<(u64, I)>),
}

impl<I, C: Consumer<I>> Consumer<I> for Link<I, C> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, number: u64, item: I) {
        match self {
            Self::Fused(stage) => stage.push(number, item),
            Self::Queue(queue) => queue.push(number, item),
        }
    }
}

impl<'scope, 'env, X> Crew<'scope, 'env, X> {
    pub(crate) fn new(
        scope: &'scope Scope<'scope, 'env>,
        &Run { layout, options, watch }: &Run<'scope>,
        halts: &'scope Halts<X>,
    ) -> Self {
        let stack_size = options.stack_size.unwrap_or(MAIN_THREAD_STACK);
        Self {
            halts,
            queues: Settings::of(options, layout.is_crowded),
            layout,
            watch,
            threads: Threads { allowed: &layout.allowed, scope, stack_size, handles: RefCell::default() },
        }
    }

    pub(crate) fn halt(&self, stage: usize) -> &'scope Halt<X> {
        self.halts.of(stage)
    }

    pub(crate) fn placement(&self, stage: usize) -> &'scope Placement {
        &self.layout.stages[stage]
    }

    /// Call after the last `spawn`, since a new thread inherits its parent's mask.
    pub(crate) fn pin_caller(&self, stage: usize) -> impl Sized {
        self.placement(stage).own.as_ref().map(|seat| take_seat(seat, &self.layout.allowed))
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn stack_size(&self) -> usize {
        self.threads.stack_size
    }

    pub(crate) fn meter(&self, stage: usize, worker: usize) -> Meter {
        Meter::new(self.watch, stage, worker)
    }

    pub(crate) fn spawn(&self, seat: &Seat, job: impl FnOnce() + Send + 'scope) -> Result<(), Fault> {
        self.threads.spawn(seat, Box::new(job))
    }

    pub(crate) fn link<I, C>(&self, stage: usize, mut consumer: C) -> Result<Link<I, C>, Fault>
    where
        I: Send + 'scope,
        C: Consumer<I> + Send + 'scope,
    {
        let Some(seat) = &self.placement(stage).own else { return Ok(Link::Fused(consumer)) };
        let (sender, inbox) = self.queues.channel();
        self.spawn(seat, move || inbox.for_each(|(number, item)| consumer.push(number, item)))?;
        Ok(Link::Queue(sender))
    }

    /// Runs `job` on the calling thread, then joins every thread that it spawned. The scope alone would not wait for
    /// their thread-locals to be dropped.
    pub(crate) fn work<R>(self, job: impl FnOnce(&Self) -> R) -> Result<R, Payload> {
        let result = catch(|| job(&self));
        self.threads.join().and(result)
    }
}
