//! The updates of a reduction with a built-in operator. An item combines those of an inner loop before it hands them on.

use super::exits::{Never, Witness};
use super::lend::{Changed, Lent, Turn};
use super::updates::{Apply, Pending};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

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
    fn for_each(self, mut take: impl FnMut(T)) {
        #[cfg(debug_assertions)]
        self.earlier.into_iter().for_each(&mut take);
        self.value.map(&mut take);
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

/// The user's variable, with its operator.
pub struct Reduced<'a, T, F> {
    variable: Lent<'a, T, Changed>,
    combine: F,
}

impl<'a, T, F: Fn(&mut T, T, usize)> Reduced<'a, T, F> {
    /// `combine` is also told which of an item's partials it is given.
    #[inline]
    pub fn new(variable: Lent<'a, T, Changed>, combine: F) -> Self
    where
        T: Send, // a reduction's updates are made on other threads
        F: Sync,
    {
        Self { variable, combine }
    }

    pub fn witness(&self) -> Witness<T> {
        Witness::NEW
    }

    /// Stands for the type of what an item holds.
    pub fn partials<const N: usize>(&self) -> Witness<[Partial<T>; N]> {
        Witness::NEW
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn combine(&self, value: &mut T, operand: T, nth: usize) {
        (self.combine)(value, operand, nth);
    }
}

impl<T, const N: usize> Pending for [Partial<T>; N] {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn empty() -> Self {
        std::array::from_fn(|_| Partial::default())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_empty(&self) -> bool {
        self.iter().all(|partial| partial.value.is_none())
    }
}

impl<T, F: Fn(&mut T, T, usize), const N: usize> Apply<Reduced<'_, T, F>, Never> for [Partial<T>; N] {
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn apply(mut self, reduced: &Reduced<T, F>) -> Option<Never> {
        for (nth, partial) in self.iter_mut().enumerate() {
            // SAFETY: updates are applied one at a time, so no other thread has the variable.
            let add = |operand| reduced.combine(unsafe { reduced.variable.reference(&Turn) }, operand, nth);
            std::mem::take(partial).for_each(add);
        }
        None
    }
}
