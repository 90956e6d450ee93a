//! The threads of one run.

use crate::cores::{Allowed, Pinned};
use crate::error::Fault;
use crate::halt::{Halt, Halts, Payload, catch};
use crate::layout::{Layout, Placement, Seat};
use crate::options::Options;
use crate::os;
use crate::queue::{Sender, Settings};
use crate::stage::Consumer;
use std::cell::RefCell;
use std::thread::{self, Scope, ScopedJoinHandle};

pub(crate) const MAIN_THREAD_STACK: usize = 8 << 20;

pub struct Crew<'scope, 'env, X> {
    halts: &'scope Halts<X>,
    pub(crate) queues: Settings,
    layout: &'scope Layout,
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
        let (allowed, core, narrowed) = (self.allowed, seat.core, Allowed::is_narrowed_here());
        let seated = move || {
            if narrowed {
                os::set_cores(&allowed.cores);
            }
            let _pinned = core.and_then(|core| allowed.pin(core));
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
        layout: &'scope Layout,
        halts: &'scope Halts<X>,
        options: &Options,
    ) -> Self {
        let stack_size = options.stack_size.unwrap_or(MAIN_THREAD_STACK);
        Self {
            halts,
            queues: Settings::of(options, layout.is_crowded),
            layout,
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
    pub(crate) fn pin_caller(&self, stage: usize) -> Option<Pinned> {
        self.layout.allowed.pin(self.placement(stage).own.as_ref()?.core?)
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
