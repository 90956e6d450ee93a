//! Changes to outer variables that an item holds back, so that they are made in the program's order. They are a reduction's
//! updates (`reductions`) or a farm's writes (`writes`).
//!
//! Mostly the item takes them to a sequential stage, even after a `continue`. If it leaves the loop or panics, or if no such
//! stage gets the items in order, it leaves them in a ledger.

use super::Here;
use super::exits::Witness;
use super::ledger::{Ledger, Spot};
use super::part::{FarmPart, Part};
use crate::scheduler::{Carrier, Frontier};
use crate::sys::sync::Lock;
use crate::sys::unwind::{Cleanup, catch};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The ledger asks the scheduler for its frontier once in this many updates.
const BETWEEN_LOOKS: usize = 64;

/// The updates that one item holds.
pub trait Pending: Sized {
    fn empty() -> Self;

    fn is_empty(&self) -> bool;

    /// How many of them come from an inner loop.
    #[inline]
    fn repeated(&self) -> usize {
        0
    }
}

/// `V` is the variables, and `X` what the function returns if an update fails.
pub trait Apply<V, X> {
    /// Stops at the first that fails.
    ///
    /// # Safety
    /// No other thread is using the variables.
    unsafe fn apply(self, variables: &V) -> Option<X>;
}

struct Waiting<P, X> {
    ledger: Ledger<P>,
    next_look: usize,
    /// The earliest. After it, no update is made.
    failure: Option<X>,
    has_failed: bool,
}

/// The user's variables. They are changed only for the oldest item, or under the lock for those that have ended before it.
pub struct Target<V, P, X> {
    pub variables: V,
    /// For a `Drop`, which can't ask for the trait without making the iteration's `Send` depend on its lifetimes.
    apply: unsafe fn(P, &V) -> Option<X>,
    waiting: Lock<Waiting<P, X>>,
    /// The number of the ledger's first update. It is stored after the ones before that have been applied.
    first_waiting: AtomicU64,
    repeated: AtomicU64,
}

impl<V, P, X> Target<V, P, X> {
    #[inline]
    pub fn new(variables: V, _: Witness<P>, _: Witness<X>) -> Self
    where
        P: Apply<V, X>,
    {
        let waiting = Waiting { ledger: Ledger::new(), next_look: BETWEEN_LOOKS, failure: None, has_failed: false };
        let (first_waiting, repeated) = (u64::MAX.into(), 0.into());
        Self { variables, apply: P::apply, waiting: Lock::new(waiting), first_waiting, repeated }
    }

    pub fn part(&self) -> Part<'_> {
        Part { stage: 0, part: self }
    }

    /// A failure that no item has returned. It comes before any other exit.
    pub(crate) fn take_failure(&self) -> Option<X> {
        self.waiting.lock().failure.take()
    }

    /// For the oldest item.
    pub(super) fn fail(&self, failure: X) {
        let mut waiting = self.waiting.lock();
        (waiting.failure, waiting.has_failed) = (Some(failure), true);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn count(&self, updates: &impl Pending) {
        if let repeated @ 1.. = updates.repeated() {
            self.repeated.fetch_add(repeated as u64, Relaxed);
        }
    }

    fn with_ledger(&self, change: impl FnOnce(&mut Waiting<P, X>)) {
        let mut waiting = self.waiting.lock();
        change(&mut waiting);
        self.first_waiting.store(waiting.ledger.first().map_or(u64::MAX, |spot| spot.number), Release);
    }

    /// # Safety
    /// `take` gives updates whose earlier items have all ended.
    unsafe fn apply_all(&self, waiting: &mut Waiting<P, X>, take: impl Fn(&mut Ledger<P>) -> Option<(Spot, P)>) {
        while !waiting.has_failed
            && let Some((_, updates)) = take(&mut waiting.ledger)
        {
            // SAFETY: the oldest item sees `first_waiting`, and so waits for the lock.
            waiting.failure = unsafe { (self.apply)(updates, &self.variables) };
            waiting.has_failed = waiting.failure.is_some();
        }
        waiting.next_look = waiting.ledger.len() + BETWEEN_LOOKS;
    }

    /// # Safety
    /// The item at `spot` is the oldest of the innermost loop.
    #[cold]
    unsafe fn apply_up_to(&self, spot: Spot) {
        // SAFETY: the items before the oldest have ended.
        self.with_ledger(|waiting| unsafe { self.apply_all(waiting, |ledger| ledger.take_up_to(spot)) });
    }
}

impl<V, P, X> FarmPart for Target<V, P, X> {
    unsafe fn split(&self, _: usize, _: usize) {}

    unsafe fn merge(&self, _: &mut Cleanup) {}

    fn repeated_writes(&self) -> u64 {
        self.repeated.load(Relaxed)
    }

    unsafe fn catch_up(&self, frontier: &Frontier) {
        // SAFETY: the items before the frontier have ended.
        self.with_ledger(|waiting| unsafe { self.apply_all(waiting, |ledger| ledger.take_due(frontier)) });
    }
}

/// One item's updates of one target.
pub struct Updates<'a, V, P: Pending, X> {
    pub pending: P,
    pub(super) target: &'a Target<V, P, X>,
    /// `None` if the item runs inline, and so is the only one.
    pub(super) spot: Option<Spot>,
}

// SAFETY: the variables were checked where they were lent, and the target says who may change them.
unsafe impl<V, P: Pending + Send, X: Send> Send for Updates<'_, V, P, X> {}

impl<'a, V, P: Pending, X> Updates<'a, V, P, X> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new(target: &'a Target<V, P, X>, here: Here) -> Self {
        // SAFETY: this is the poll.
        Self { pending: P::empty(), target, spot: unsafe { here.spot() } }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn are_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn take(&mut self) -> P {
        self.target.count(&self.pending);
        std::mem::replace(&mut self.pending, P::empty())
    }

    /// # Safety
    /// The item has no updates, or is the oldest that may. If order is relaxed, no other is left behind but by a panic.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn apply(&mut self) -> Option<X>
    where
        P: Apply<V, X>,
    {
        // SAFETY: the earlier items have had their turns, and the later ones wait for this one.
        unsafe {
            if let Some(spot) = self.spot
                && self.are_pending()
                && self.target.first_waiting.load(Acquire) <= spot.number
            {
                self.target.apply_up_to(spot);
            }
            self.take().apply(&self.target.variables)
        }
    }

    /// For a reduction whose item doesn't come to the last stage in order. With `has_inner_loop`, it is about to begin that.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn leave_behind(&mut self, here: Here, has_inner_loop: bool)
    where
        P: Apply<V, X>,
    {
        // SAFETY: this is the poll. Inline, the item is the oldest.
        unsafe {
            match here.carrier().zip(self.spot) {
                Some((carrier, spot)) if has_inner_loop || self.are_pending() => {
                    self.enter(carrier, spot, has_inner_loop)
                }
                Some(_) => {}
                None => _ = self.apply(),
            }
        }
    }

    fn enter(&mut self, carrier: &dyn Carrier, spot: Spot, has_inner_loop: bool) {
        let target = self.target;
        if !self.are_pending() && target.first_waiting.load(Acquire) == u64::MAX {
            return;
        }
        target.with_ledger(|waiting| {
            if self.are_pending() {
                waiting.ledger.add(spot, self.take());
            }
            if has_inner_loop {
                waiting.ledger.descend(spot, carrier.next_number(spot.level + 1));
            }
            if waiting.ledger.len() >= waiting.next_look {
                let frontier = carrier.frontier();
                // SAFETY: the items before the frontier have ended.
                unsafe { target.apply_all(waiting, |ledger| ledger.take_due(&frontier)) };
            }
        });
    }
}

impl<V, P: Pending, X> Drop for Updates<'_, V, P, X> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        if self.are_pending() {
            // A copy goes, so that the item's own can stay in registers.
            leave_on_exit(self.target, self.spot, self.take());
        }
    }
}

#[cold]
fn leave_on_exit<V, P, X>(target: &Target<V, P, X>, spot: Option<Spot>, updates: P) {
    // SAFETY: it is called only for an item that is the only one. Such an item holds nothing that can fail.
    let apply = |updates| _ = unsafe { (target.apply)(updates, &target.variables) };
    match spot {
        Some(spot) => target.with_ledger(|waiting| waiting.ledger.add(spot, updates)),
        None if std::thread::panicking() => drop(catch(|| apply(updates))),
        None => apply(updates),
    }
}
