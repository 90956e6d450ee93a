//! What a farm must split among its workers before they start, and merge when the loop goes on without them.

use super::Here;
use super::lend::Turn;
use super::locals::Locals;
use crate::error::Fault;
use crate::profile::DeviceReport;
use crate::scheduler::{Device, Frontier, Run};
use crate::sys::unwind::Cleanup;
use crossbeam_utils::CachePadded;
use std::cell::UnsafeCell;
use std::sync::Arc;

/// # Safety of the methods
/// No item is in the farm, or enters it during the call.
pub(crate) trait FarmPart {
    unsafe fn split(&self, workers: usize, lanes: usize);

    /// Makes it ready for one worker again.
    unsafe fn merge(&self, cleanup: &mut Cleanup);

    /// Applies the updates that the items up to the frontier have left, now that they have all ended.
    unsafe fn catch_up(&self, _: &Frontier) {}

    /// Gives the user's variables back.
    unsafe fn finish(&self, cleanup: &mut Cleanup) -> Option<Fault> {
        // SAFETY: no item is in the farm.
        unsafe { self.merge(cleanup) };
        None
    }

    /// If the farm's workers are on other hosts.
    fn proxies(&self) -> Option<&dyn Proxies> {
        None
    }

    /// If it has `target(gpu)`.
    fn offload(&self) -> Option<&dyn Offload> {
        None
    }

    /// How many writes the items have held back in their inner loops, so far.
    fn repeated_writes(&self) -> u64 {
        0
    }
}

/// A thread for each host of a cluster farm. This is all that a loop knows of the cluster.
pub(crate) trait Proxies: Sync {
    /// Sends the hosts what their workers start with. Returns how many hosts there are.
    unsafe fn open(&self, workers: usize, stack_size: usize) -> Result<usize, Fault>;

    /// Runs until `run` is dismissed.
    unsafe fn serve(&self, run: &Arc<Run>, stage: usize, host: usize);
}

/// A farm that moves between threads and a device. `finished` counts the items that its loop has ended in this call.
pub(crate) trait Offload: Device {
    /// Says that the device can be given items. Unless the way `may_change`, it is chosen only once.
    fn begin(&self, may_change: bool) -> Result<(), Fault>;

    /// Chooses the way of the next items. None is in flight.
    fn choose(&self, finished: u64);

    fn is_on_device(&self) -> bool;

    fn wants_to_choose(&self) -> bool;

    fn end(&self, finished: u64);

    fn report(&self) -> DeviceReport;
}

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub(crate) stage: usize,
    pub(crate) part: &'a dyn FarmPart,
}

/// Each worker's locals. Until the loop has helpers, there is one worker.
pub struct PerWorker<L: Locals> {
    locals: UnsafeCell<L>,
    parts: UnsafeCell<Vec<CachePadded<UnsafeCell<L::Part>>>>,
}

impl<L: Locals> PerWorker<L> {
    pub fn new(locals: L) -> Self
    where
        L: Send,
        L::Part: Send, // a farm's `private`, `state` and `reduce` values go to its workers
    {
        Self::split_on_the_caller(locals)
    }

    /// For a loop that splits and merges only on its calling thread, which it does if it has no inner loop.
    pub(crate) fn split_on_the_caller(locals: L) -> Self {
        let own = Self { locals: locals.into(), parts: UnsafeCell::default() };
        // SAFETY: nobody else has it yet.
        unsafe { own.resize(1, &mut Cleanup::default()) };
        own
    }

    pub fn part(&self, stage: usize) -> Part<'_> {
        Part { stage, part: self }
    }

    /// # Safety
    /// No worker is using its locals.
    pub(crate) unsafe fn resize(&self, workers: usize, cleanup: &mut Cleanup) {
        // SAFETY: no worker is using its locals.
        let (locals, parts) = unsafe { (&mut *self.locals.get(), &mut *self.parts.get()) };
        if parts.len() == workers {
            return;
        }
        if !parts.is_empty() {
            locals.merge(parts.drain(..).map(|part| part.into_inner().into_inner()).collect(), cleanup);
        }
        if workers > 0 {
            parts.extend(locals.split(workers).into_iter().map(|part| CachePadded::new(part.into())));
        }
    }

    /// # Safety
    /// The thread has that worker, for as long as it uses the result.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::mut_from_ref, reason = "each worker has its own")]
    pub(crate) unsafe fn of(&self, worker: usize) -> &mut L::Part {
        // SAFETY: this thread has the worker, and nobody resizes while one is taken.
        unsafe { &mut *(&*self.parts.get())[worker].get() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::mut_from_ref, reason = "each worker has its own")]
    pub unsafe fn get<'turn>(&'turn self, here: Here, _: &'turn Turn) -> &'turn mut L::Part {
        // SAFETY: the thread has the step's worker until the cut.
        unsafe { self.of(here.step().worker) }
    }

    /// # Safety
    /// Nobody else is using the locals, or resizing it. Workers may be using their parts.
    #[allow(clippy::mut_from_ref, reason = "the caller has a lock for it")]
    pub(crate) unsafe fn locals_mut(&self) -> &mut L {
        // SAFETY: no other thread is using the locals.
        unsafe { &mut *self.locals.get() }
    }

    /// # Safety
    /// Nobody is resizing it.
    #[cfg(feature = "cluster")]
    pub(crate) unsafe fn locals(&self) -> &L {
        // SAFETY: nobody is resizing them, which alone changes them.
        unsafe { &*self.locals.get() }
    }
}

impl<L: Locals> FarmPart for PerWorker<L> {
    unsafe fn split(&self, workers: usize, _: usize) {
        let mut cleanup = Cleanup::default();
        // SAFETY: no item is in the farm.
        unsafe { self.resize(workers, &mut cleanup) };
        cleanup.resume_panic();
    }

    unsafe fn merge(&self, cleanup: &mut Cleanup) {
        // SAFETY: no item is in the farm.
        unsafe { self.resize(1, cleanup) };
    }

    unsafe fn finish(&self, cleanup: &mut Cleanup) -> Option<Fault> {
        // SAFETY: no item is in the farm.
        unsafe { self.resize(0, cleanup) };
        None
    }
}

/// After a panic in a loop that never had helpers, or in the set-up of a later farm.
impl<L: Locals> Drop for PerWorker<L> {
    fn drop(&mut self) {
        // SAFETY: nobody else has it.
        unsafe { self.resize(0, &mut Cleanup::default()) };
    }
}
