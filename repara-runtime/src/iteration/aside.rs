//! The calling thread's part in a chain's loop, which stands aside on a fiber while the consumer runs.

use super::call::Ending;
use super::console::Outlet;
use crate::pool;
use crate::profile::OpenSpans;
use crate::sys::fiber::{Fiber, Yielder};
use crate::sys::hook::RunningItem;

/// A thread notes which loops it is in. Those notes nest within one stack, so the fiber has its own. They begin as those of the
/// place where the chain is made, which outlasts it.
pub(super) struct Aside {
    fiber: Option<Fiber<Ending>>,
    running: RunningItem,
    is_nested: bool,
    outlet: Option<Outlet>,
    spans: OpenSpans,
}

/// Brings the thread's notes back, also after a panic.
struct OnFiber<'a> {
    aside: &'a mut Aside,
    is_suspended: bool,
}

impl Drop for OnFiber<'_> {
    fn drop(&mut self) {
        // SAFETY: the thread is back from the fiber.
        unsafe { self.aside.swap_notes() };
        if !self.is_suspended {
            self.aside.fiber = None;
        }
    }
}

impl Aside {
    #[inline]
    pub fn new() -> Self {
        let (running, is_nested, outlet) = (RunningItem::current(), pool::is_nested(), Outlet::current());
        Self { fiber: None, running, is_nested, outlet, spans: OpenSpans::default() }
    }

    #[inline]
    pub fn is_under_way(&self) -> bool {
        self.fiber.is_some()
    }

    /// It does nothing if no fiber can be made.
    ///
    /// # Safety
    /// It is resumed until it is no longer under way, while all that `stretch` borrows is still there.
    pub unsafe fn begin(&mut self, stretch: impl FnOnce(&Yielder) -> Ending) {
        // SAFETY: a fiber has the same condition.
        self.fiber = unsafe { Fiber::new(stretch) };
    }

    /// Returns how the stretch has ended, unless the last stage has given a value.
    pub fn resume(&mut self, wants_more: bool) -> Option<Ending> {
        // SAFETY: the thread goes to the fiber.
        unsafe { self.swap_notes() };
        let mut away = OnFiber { aside: self, is_suspended: false };
        let ending = away.aside.fiber.as_mut()?.resume(wants_more);
        away.is_suspended = ending.is_none();
        ending
    }

    /// # Safety
    /// The thread is about to go to the fiber, or has just come back from it.
    unsafe fn swap_notes(&mut self) {
        // SAFETY: what the notes point to is on the stack that they are for, or outlasts the chain.
        unsafe {
            self.running.swap();
            Outlet::swap(&mut self.outlet);
        }
        self.is_nested = pool::set_nested(self.is_nested);
        self.spans.swap();
    }
}
