//! A farm's writes to outer variables.
//!
//! 1. An item that has the *turn* is the oldest, and runs the statement as it is written.
//! 2. Any other computes the operands, and keeps them with a closure that does the rest.
//! 3. If an operand may borrow from the item, or if the item holds too much, it waits for the turn instead.
//! 4. The stage after the farm gives each item the turn, which applies what it has kept.

use super::Here;
use super::exits::{Never, Witness};
use super::ledger::Spot;
use super::updates::{Apply, Pending, Target, Updates};
use crate::pool::heartbeat;
use std::cell::Cell;
use std::fmt;

/// The bytes of writes that one item may hold.
pub(crate) const MOST_BYTES: usize = 4 << 20;
/// What a value is taken to own, if it has a `Drop` and its size can't be seen.
const UNSEEN_BYTES: usize = 1024;

thread_local! {
    /// The tick in which this thread last asked whether its item is the oldest.
    static LAST_LOOK: Cell<u64> = const { Cell::new(0) };
}

/// The operands of one write, and the rest of its statement.
pub struct Write<O, F>(O, F);

/// The write of one statement in a loop, or else of a later one.
pub enum Either<A, B> {
    This(A),
    Later(B),
}

impl<V, X, O, F: FnOnce(&V, O, Witness<X>) -> Option<X>> Apply<V, X> for Write<O, F> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn apply(self, variables: &V) -> Option<X> {
        (self.1)(variables, self.0, Witness::NEW)
    }
}

macro_rules! applies {
    ($([$($part:ident)*] $type:ty: |$own:pat_param, $variables:pat_param| $apply:expr;)*) => {$(
        impl<V, X, $($part: Apply<V, X>),*> Apply<V, X> for $type {
            #[cfg_attr(not(debug_assertions), inline(always))]
            #[allow(unused_unsafe, reason = "some have no parts")]
            unsafe fn apply(self, $variables: &V) -> Option<X> {
                let $own = self;
                // SAFETY: its parts are applied one by one, under this function's own condition.
                unsafe { $apply }
            }
        }
    )*};
}

// An item's writes are a list with an `Option` for each statement that runs once, and a `Vec` for those in loops.
applies! {
    [] Never: |never, _| match never {};
    [] (): |(), _| None;
    [A B] (A, B): |(first, rest), variables| first.apply(variables).or_else(|| rest.apply(variables));
    [A] Option<A>: |write, variables| write?.apply(variables);
    [A] Vec<A>: |writes, variables| writes.into_iter().find_map(|write| write.apply(variables));
    [A B] Either<A, B>: |write, variables| match write {
        Either::This(write) => write.apply(variables),
        Either::Later(write) => write.apply(variables),
    };
}

macro_rules! pending {
    ($([$($generics:tt)*] $type:ty: $empty:expr, |$own:pat_param| $is_empty:expr, $repeated:expr;)*) => {$(
        impl<$($generics)*> Pending for $type {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn empty() -> Self {
                $empty
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn is_empty(&self) -> bool {
                let $own = self;
                $is_empty
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            #[allow(unused_variables, reason = "some have none")]
            fn repeated(&self) -> usize {
                let $own = self;
                $repeated
            }
        }
    )*};
}

pending! {
    [] (): Default::default(), |()| true, 0;
    [A: Pending, B: Pending] (A, B): (A::empty(), B::empty()), |(first, rest)| first.is_empty() && rest.is_empty(), first.repeated() + rest.repeated();
    [A] Option<A>: None, |write| write.is_none(), 0;
    [A] Vec<A>: Vec::new(), |writes| writes[..].is_empty(), writes.len();
}

/// What an item asks for its turn: its poll in a stream, or a map's `Turns`.
///
/// # Safety of the methods
/// The spot is that of the item that asks.
pub trait Queue: Copy {
    unsafe fn is_oldest(self, spot: Spot) -> bool;

    /// Returns false if an earlier item has left the loop.
    unsafe fn wait_until_oldest(self, spot: Spot) -> bool;
}

impl Queue for Here {
    unsafe fn is_oldest(self, Spot { level, number }: Spot) -> bool {
        // SAFETY: this is the poll.
        unsafe { self.carrier() }.is_none_or(|carrier| carrier.frontier().0[level] >= number)
    }

    unsafe fn wait_until_oldest(self, spot: Spot) -> bool {
        // SAFETY: this is the poll.
        unsafe { self.is_oldest(spot) || self.carrier().is_none_or(|it| it.wait_until_oldest(spot.level, spot.number)) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    ToCome,
    Taken,
    /// The plain loop doesn't get this far.
    Lost,
}

/// One item's writes in one farm.
pub struct Writes<'a, V, P: Pending, X> {
    updates: Updates<'a, V, P, X>,
    /// The target's, as the `unaliased` table has them.
    variables: V,
    bytes: usize,
    turn: Turn,
    /// It waits here if it came to light in one of the user's closures, which can't return it.
    failure: Option<X>,
}

// SAFETY: its variables are those of its updates.
unsafe impl<V, P: Pending + Send, X: Send> Send for Writes<'_, V, P, X> {}

impl<'a, V, P: Pending, X> Writes<'a, V, P, X> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new(target: &'a Target<V, P, X>, variables: V, here: Here) -> Self {
        // SAFETY: this is the poll.
        Self::at(target, variables, unsafe { here.spot() })
    }

    /// An item with no spot is the oldest already.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn at(target: &'a Target<V, P, X>, variables: V, spot: Option<Spot>) -> Self {
        let turn = if spot.is_some() { Turn::ToCome } else { Turn::Taken };
        Self { updates: Updates { pending: P::empty(), target, spot }, variables, bytes: 0, turn, failure: None }
    }

    /// They may be changed only with the turn.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn variables(&self) -> V
    where
        V: Copy,
    {
        self.variables
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_turn(&self) -> bool {
        self.turn == Turn::Taken
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_lost(&self) -> bool {
        self.turn == Turn::Lost
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn are_pending(&self) -> bool {
        self.updates.are_pending() || self.failure.is_some()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take_failure(&mut self) -> Option<X> {
        self.failure.take()
    }

    /// The operands own `heap` bytes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn write<O, F: FnOnce(&V, O, Witness<X>) -> Option<X>>(
        &mut self,
        heap: usize,
        operands: O,
        rest: F,
    ) -> Write<O, F> {
        self.bytes += size_of::<Write<O, F>>().max(1) + heap;
        Write(operands, rest)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pending(&mut self) -> &mut P {
        &mut self.updates.pending
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_full(&self) -> bool {
        self.bytes > MOST_BYTES
    }

    /// Asking takes a lock, so a thread does it once in a tick, and otherwise says no.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn is_oldest(&self, queue: impl Queue) -> bool {
        let tick = heartbeat::tick();
        // SAFETY: the spot is this item's.
        LAST_LOOK.replace(tick) != tick && self.updates.spot.is_some_and(|spot| unsafe { queue.is_oldest(spot) })
    }

    /// # Safety
    /// The item is in the stage after its farm, or is the oldest.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn take_turn(&mut self)
    where
        P: Apply<V, X>,
    {
        if self.turn == Turn::ToCome {
            // SAFETY: no later item gets a turn before this one has left that stage.
            self.failure = unsafe { self.updates.apply() };
            (self.turn, self.bytes) = (if self.failure.is_some() { Turn::Lost } else { Turn::Taken }, 0);
        }
    }

    #[cold]
    pub unsafe fn wait_for_turn(&mut self, queue: impl Queue)
    where
        P: Apply<V, X>,
    {
        // SAFETY: the spot is this item's, and it takes the turn only as the oldest.
        unsafe {
            match self.updates.spot {
                Some(spot) if !self.is_lost() && queue.wait_until_oldest(spot) => self.take_turn(),
                _ => (self.turn, self.bytes, _) = (Turn::Lost, 0, self.updates.take()),
            }
        }
    }
}

impl<V, P: Pending, X> Drop for Writes<'_, V, P, X> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        if let Some(failure) = self.failure.take() {
            drop(self.updates.take());
            self.updates.target.fail(failure);
        }
    }
}

/// What a `write!` would have written, in the same parts. A byte that no text has ends each part.
#[derive(Default)]
pub struct Text {
    parts: Vec<u8>,
    has_failed: bool,
}

impl Text {
    pub fn write_fmt(&mut self, text: fmt::Arguments) {
        self.parts.reserve(64);
        self.has_failed = fmt::write(self, text).is_err();
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.parts.extend_from_slice(part.as_bytes());
        self.parts.push(u8::MAX);
        Ok(())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.utf8_chunks().try_for_each(|part| f.write_str(part.valid()))?;
        if self.has_failed { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Each is called on `&&witness`, and takes the first `impl` that applies.
pub mod methods {
    use super::{Text, UNSEEN_BYTES, Witness};
    use crate::iteration::buffers::Growable;
    use std::mem::ManuallyDrop;

    pub trait Measured<T> {
        fn __heap(&self, value: &T) -> usize;
    }

    impl<T: Growable> Measured<T> for &Witness<T> {
        #[inline]
        fn __heap(&self, value: &T) -> usize {
            value.bytes()
        }
    }

    impl<T> Measured<T> for Witness<T> {
        #[inline]
        fn __heap(&self, _: &T) -> usize {
            if std::mem::needs_drop::<T>() { UNSEEN_BYTES } else { 0 }
        }
    }

    impl Growable for Text {
        fn bytes(&self) -> usize {
            self.parts.capacity()
        }

        fn length(&self) -> usize {
            self.parts.len()
        }
    }

    /// Either result is a pointer, so that the statement has the same types.
    pub trait Copies<T> {
        fn __copy(&self, value: &T) -> ManuallyDrop<T>;
    }

    impl<T: Copy> Copies<T> for &Witness<&T> {
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn __copy(&self, value: &T) -> ManuallyDrop<T> {
            ManuallyDrop::new(*value)
        }
    }

    pub trait CannotCopy<T: ?Sized> {
        fn __copy(&self, _: &T) -> Box<T> {
            unreachable!("the item waits for its turn instead")
        }
    }

    impl<T: ?Sized> CannotCopy<T> for Witness<&T> {}
}
