//! Reductions with a built-in operator. An item keeps its updates, and they are applied in the program's order.
//!
//! Mostly the item takes them to the last stage, even after a `continue`. If it leaves the loop or panics, if it is an
//! outer item of a `flatten`, or if order is relaxed and matters, it leaves them in a ledger.

use super::Here;
use super::exits::Witness;
use super::ledger::{Ledger, Spot};
use super::lend::{Changed, Lent, Turn};
use super::part::{FarmPart, Part};
use crate::scheduler::{Carrier, Frontier};
use crate::sys::sync::Lock;
use crate::sys::unwind::{Cleanup, catch};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The ledger asks the scheduler for its frontier once in this many updates.
const BETWEEN_LOOKS: usize = 64;

/// What an item has made of one written update, or of all those in one loop inside it.
pub struct Partial<T> {
    value: Option<T>,
    /// Values that it couldn't take in without an overflow, which is a panic only in such a build.
    #[cfg(debug_assertions)]
    earlier: Vec<T>,
}

impl<T> Default for Partial<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn default() -> Self {
        Self {
            value: None,
            #[cfg(debug_assertions)]
            earlier: Vec::new(),
        }
    }
}

impl<T> Partial<T> {
    /// `fits` says whether two values can be combined without an overflow.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[cfg_attr(not(debug_assertions), allow(unused_variables, reason = "the overflow wraps, and wraps back"))]
    pub fn add(&mut self, operand: T, fits: fn(&T, &T) -> bool, combine: impl FnOnce(&mut T, T)) {
        #[cfg(debug_assertions)]
        self.earlier.extend(self.value.take_if(|value| !fits(value, &operand)));
        match &mut self.value {
            Some(value) => combine(value, operand),
            None => self.value = Some(operand),
        }
    }

    /// Stands in for the variable.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn or(&mut self, identity: impl FnOnce() -> T) -> &mut T {
        self.value.get_or_insert_with(identity)
    }

    /// The same on the stack, where a loop can keep it in a register.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn near(&mut self) -> Near<'_, T> {
        Near { own: std::mem::take(self), home: self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drain(&mut self, mut take: impl FnMut(T)) {
        #[cfg(debug_assertions)]
        self.earlier.drain(..).for_each(&mut take);
        self.value.take().map(&mut take);
    }
}

pub struct Near<'a, T> {
    own: Partial<T>,
    home: &'a mut Partial<T>,
}

impl<T> Deref for Near<'_, T> {
    type Target = Partial<T>;

    fn deref(&self) -> &Partial<T> {
        &self.own
    }
}

impl<T> DerefMut for Near<'_, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deref_mut(&mut self) -> &mut Partial<T> {
        &mut self.own
    }
}

impl<T> Drop for Near<'_, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        std::mem::swap(self.home, &mut self.own);
    }
}

/// What the earlier items have made of a reduction by `&&` or `||`, so that it skips what the plain loop would.
pub struct SoFar(AtomicBool);

impl SoFar {
    #[inline]
    pub fn new(value: bool) -> Self {
        Self(value.into())
    }

    #[inline]
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Every thread reads it, so it is written only when it changes.
    #[inline]
    pub fn set(&self, value: bool) {
        if self.get() != value {
            self.0.store(value, Relaxed);
        }
    }
}

struct Waiting<T> {
    /// Each with the number of its partial.
    ledger: Ledger<(usize, T)>,
    next_look: usize,
}

/// The user's variable. It is changed only for the oldest item, or under the lock for those that have ended before it.
pub struct Total<'a, T, F> {
    variable: Lent<'a, T, Changed>,
    combine: F,
    waiting: Lock<Waiting<T>>,
    /// The number of the ledger's first update. It is stored after the ones before that have been applied.
    first_waiting: AtomicU64,
}

impl<'a, T, F: Fn(&mut T, T, usize)> Total<'a, T, F> {
    /// `combine` is also told which of an item's partials it is given.
    #[inline]
    pub fn new(variable: Lent<'a, T, Changed>, combine: F) -> Self
    where
        T: Send, // a reduction's updates are made on other threads
        F: Sync,
    {
        let waiting = Lock::new(Waiting { ledger: Ledger::new(), next_look: BETWEEN_LOOKS });
        Self { variable, combine, waiting, first_waiting: AtomicU64::new(u64::MAX) }
    }

    pub fn part(&self) -> Part<'_> {
        Part { stage: 0, part: self }
    }

    pub fn witness(&self) -> Witness<T> {
        Witness::NEW
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn combine(&self, value: &mut T, operand: T, nth: usize) {
        (self.combine)(value, operand, nth);
    }

    /// # Safety
    /// All earlier updates have been applied, and no later one is being applied.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn apply(&self, nth: usize, operand: T) {
        // SAFETY: updates are applied one at a time, so no other thread has the variable.
        self.combine(unsafe { self.variable.reference(&Turn) }, operand, nth);
    }

    fn with_ledger(&self, change: impl FnOnce(&mut Waiting<T>)) {
        let mut waiting = self.waiting.lock();
        change(&mut waiting);
        self.first_waiting.store(waiting.ledger.first().map_or(u64::MAX, |spot| spot.number), Release);
    }

    fn apply_due(&self, waiting: &mut Waiting<T>, frontier: &Frontier) {
        while let Some((_, (nth, operand))) = waiting.ledger.take_due(frontier) {
            // SAFETY: the earlier items have ended. The oldest sees `first_waiting`, and so waits for the lock.
            unsafe { self.apply(nth, operand) };
        }
        waiting.next_look = waiting.ledger.len() + BETWEEN_LOOKS;
    }

    /// # Safety
    /// The item at `spot` is the oldest of the innermost loop.
    #[cold]
    unsafe fn apply_up_to(&self, spot: Spot) {
        self.with_ledger(|waiting| {
            while let Some((_, (nth, operand))) = waiting.ledger.take_up_to(spot) {
                // SAFETY: the ledger gives the updates in order, and its lock keeps other threads out.
                unsafe { self.apply(nth, operand) };
            }
        });
    }
}

impl<T, F: Fn(&mut T, T, usize)> FarmPart for Total<'_, T, F> {
    unsafe fn split(&self, _: usize, _: usize) {}

    unsafe fn merge(&self, _: &mut Cleanup) {}

    unsafe fn catch_up(&self, frontier: &Frontier) {
        self.with_ledger(|waiting| self.apply_due(waiting, frontier));
    }
}

/// One item's updates of one variable.
pub struct Updates<'a, 'v, T, F: Fn(&mut T, T, usize), const N: usize> {
    pub partials: [Partial<T>; N],
    total: &'a Total<'v, T, F>,
    /// `None` if the item runs inline, and so is the only one.
    spot: Option<Spot>,
}

// SAFETY: `Total::new` has checked the types, and the total says who may change it.
unsafe impl<T, F: Fn(&mut T, T, usize), const N: usize> Send for Updates<'_, '_, T, F, N> {}

impl<'a, 'v, T, F: Fn(&mut T, T, usize), const N: usize> Updates<'a, 'v, T, F, N> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new(total: &'a Total<'v, T, F>, here: Here) -> Self {
        // SAFETY: this is the poll.
        Self { partials: std::array::from_fn(|_| Partial::default()), total, spot: unsafe { here.spot() } }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn are_pending(&self) -> bool {
        self.partials.iter().any(|partial| partial.value.is_some())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drain(&mut self, mut take: impl FnMut(usize, T)) {
        self.partials.iter_mut().enumerate().for_each(|(nth, partial)| partial.drain(|operand| take(nth, operand)));
    }

    /// # Safety
    /// The item is in the last stage, or has no updates. If order is relaxed, no other is left behind but by a panic.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn apply(&mut self) {
        let total = self.total;
        // SAFETY: the last stage has its items one at a time and in order.
        unsafe {
            if let Some(spot) = self.spot
                && self.are_pending()
                && total.first_waiting.load(Acquire) <= spot.number
            {
                total.apply_up_to(spot);
            }
            self.drain(|nth, operand| total.apply(nth, operand));
        }
    }

    /// For an item that doesn't come to the last stage in order. With `has_inner_loop`, it is about to begin that.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn leave_behind(&mut self, here: Here, has_inner_loop: bool) {
        // SAFETY: this is the poll. Inline, the item is the oldest.
        unsafe {
            match here.carrier().zip(self.spot) {
                Some((carrier, spot)) if has_inner_loop || self.are_pending() => {
                    self.enter(carrier, spot, has_inner_loop)
                }
                Some(_) => {}
                None => self.apply(),
            }
        }
    }

    fn enter(&mut self, carrier: &dyn Carrier, spot: Spot, has_inner_loop: bool) {
        let total = self.total;
        if !self.are_pending() && total.first_waiting.load(Acquire) == u64::MAX {
            return;
        }
        total.with_ledger(|waiting| {
            self.drain(|nth, operand| waiting.ledger.add(spot, (nth, operand)));
            if has_inner_loop {
                waiting.ledger.descend(spot, carrier.next_number(spot.level + 1));
            }
            if waiting.ledger.len() >= waiting.next_look {
                total.apply_due(waiting, &carrier.frontier());
            }
        });
    }

    #[cold]
    fn leave_on_exit(&mut self) {
        let total = self.total;
        match self.spot {
            Some(spot) => total.with_ledger(|own| self.drain(|nth, operand| own.ledger.add(spot, (nth, operand)))),
            // SAFETY: the item is the only one.
            None if std::thread::panicking() => drop(catch(|| unsafe { self.apply() })),
            // SAFETY: the item is the only one.
            None => unsafe { self.apply() },
        }
    }
}

impl<T, F: Fn(&mut T, T, usize), const N: usize> Drop for Updates<'_, '_, T, F, N> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        if self.are_pending() {
            // A copy goes, so that the item's own can stay in registers.
            let partials = std::mem::replace(&mut self.partials, std::array::from_fn(|_| Partial::default()));
            let mut copy = std::mem::ManuallyDrop::new(Self { partials, ..*self });
            copy.leave_on_exit();
        }
    }
}
