//! The buffers of `#[stream(..)]`.
//!
//! 1. The loop has one *current* buffer, which holds what the variable would. Each iteration takes it.
//! 2. An iteration that ends in the source, or runs inline, gives it back. So nothing is copied.
//! 3. Otherwise the item keeps it. At its first cut it takes its slot's spare buffer, and *carries* into that whatever the
//!    next iteration may see. That becomes the current one.
//! 4. At its end the item leaves its buffer in its slot, as the spare.

use super::Here;
use super::answers::Answer;
use super::exits::Witness;
use crossbeam_utils::CachePadded;
use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ptr::NonNull;

/// With more slots than this, buffers are renewed now and then. Otherwise each would in time grow to the largest item.
const FEW_SLOTS: usize = 16;
/// A buffer with no more bytes than this is always kept.
const SMALL: usize = 4096;
/// The uses after which a large buffer is renewed, and one whose size can't be seen.
const LIFE_IF_LARGE: u32 = 16;
const LIFE_IF_UNKNOWN: u32 = 64;

/// A list of buffers, as `(first, (second, ()))`.
pub trait Buffers {
    /// What a slot holds.
    type Kept: Default;
    /// What an iteration gets.
    type Spares: Copy;
    /// The least that a slot's spares take of the heap.
    const BYTES: usize;

    unsafe fn spares(&self, kept: NonNull<Self::Kept>) -> Self::Spares;
}

impl Buffers for () {
    type Kept = ();
    type Spares = ();
    const BYTES: usize = 0;

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn spares(&self, _: NonNull<()>) {}
}

/// What the next iteration may see of a buffer.
pub enum Carry<T> {
    Everything,
    /// It is refilled, but keeps its length.
    Length,
    Nothing,
    /// Each iteration ends by emptying it in this way.
    Emptied(fn(&mut T)),
}

/// Rooms are swapped, since moving an array would copy it.
type Room<T> = Box<CachePadded<Option<T>>>;

/// `Proven` says whether the types prove that less than everything is carried. If so, later stages may change the buffer.
pub struct Buffer<'a, T, Proven> {
    /// New buffers are cloned from it.
    variable: NonNull<T>,
    /// The variable is borrowed exclusively, and gets the last value back.
    is_given_back: bool,
    current: UnsafeCell<Room<T>>,
    carry: Carry<T>,
    measures: Measures<T>,
    slots: Cell<usize>,
    types: PhantomData<(&'a T, Proven)>,
}

// SAFETY: only the source uses it, which is on one thread at a time. It shares the variable, or may change it.
unsafe impl<T: Send + Sync, Proven> Sync for Buffer<'_, T, Proven> {}
// SAFETY: the same bounds allow both.
unsafe impl<T: Send + Sync, Proven> Send for Buffer<'_, T, Proven> {}

impl<'a, T: Clone, Proven: Answer> Buffer<'a, T, Proven> {
    /// `measures` is `(&&witness).__measures()`.
    pub fn new(variable: &'a T, measures: Measures<T>, carry: Carry<T>, _: Proven) -> Self {
        Self {
            variable: variable.into(),
            is_given_back: false,
            current: UnsafeCell::default(),
            carry: if Proven::IS_YES { carry } else { Carry::Everything },
            measures,
            slots: Cell::new(0),
            types: PhantomData,
        }
    }

    /// For a variable that the next run of the loop may look at.
    pub fn given_back(variable: &'a mut T, measures: Measures<T>, carry: Carry<T>, proven: Proven) -> Self {
        let variable = NonNull::from(variable);
        // SAFETY: it is borrowed for `'a`.
        let mut buffer = Self::new(unsafe { variable.as_ref() }, measures, carry, proven);
        (buffer.variable, buffer.is_given_back) = (variable, true);
        buffer
    }

    #[cold]
    fn fresh(&self) -> T {
        // SAFETY: it is borrowed for `'a`, and changed only by the drop.
        unsafe { self.variable.as_ref() }.clone()
    }

    /// Swaps the slot's spare for the current room, which is empty, and returns it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn make_current<'r>(&self, kept: &mut Kept<T>, current: &'r mut Room<T>) -> &'r mut T {
        std::mem::swap(kept.spare.get_or_insert_default(), current);
        let may_be_worn = kept.uses > LIFE_IF_LARGE && self.slots.get() > FEW_SLOTS;
        if Option::as_ref(current).is_none_or(|spare| may_be_worn && kept.uses > (self.measures.life)(spare)) {
            self.slots.set(self.slots.get() + usize::from(kept.uses == 0));
            kept.uses = 0;
            ***current = Some(self.fresh());
        }
        kept.uses = kept.uses.saturating_add(1);
        Option::as_mut(current).expect("it has been filled")
    }
}

impl<T, Proven> Drop for Buffer<'_, T, Proven> {
    fn drop(&mut self) {
        if let Some(last) = self.current.get_mut().take_if(|_| self.is_given_back) {
            // SAFETY: `given_back` has borrowed it exclusively.
            unsafe { *self.variable.as_ptr() = last };
        }
    }
}

/// A slot's part of one buffer.
pub struct Kept<T> {
    spare: Option<Room<T>>,
    uses: u32,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self { spare: None, uses: 0 }
    }
}

impl<'a, T: Clone, Proven: Answer, Rest: Buffers> Buffers for (Buffer<'a, T, Proven>, Rest) {
    type Kept = (Kept<T>, Rest::Kept);
    type Spares = (Lease<'a, T, Proven>, Rest::Spares);
    // One that owns memory is taken to have as much again.
    const BYTES: usize = size_of::<CachePadded<Option<T>>>() * (1 + std::mem::needs_drop::<T>() as usize) + Rest::BYTES;

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn spares(&self, mut kept: NonNull<Self::Kept>) -> Self::Spares {
        // SAFETY: the slot holds no iteration, so nothing else refers to what it keeps.
        let (own, rest) = unsafe { kept.as_mut() };
        let lease = Lease { buffer: NonNull::from(&self.0), kept: own.into(), length_at_cut: None };
        // SAFETY: the rest is kept in the same empty slot.
        (lease, unsafe { self.1.spares(rest.into()) })
    }
}

/// One iteration's use of a buffer.
pub struct Lease<'a, T, Proven> {
    buffer: NonNull<Buffer<'a, T, Proven>>,
    kept: NonNull<Kept<T>>,
    /// It is `None` while the iteration has the current buffer.
    length_at_cut: Option<usize>,
}

impl<T, Proven> Clone for Lease<'_, T, Proven> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, Proven> Copy for Lease<'_, T, Proven> {}

// SAFETY: past the source it reaches only its slot's spare, and the buffer's functions, which never change.
unsafe impl<T: Send, Proven> Send for Lease<'_, T, Proven> {}

impl<T: Clone, Proven: Answer> Lease<'_, T, Proven> {
    /// Also returns what `hand_on` will replace.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn take<'b>(&self) -> (T, Proven::Borrow<'b>) {
        // SAFETY: this is the source, which the buffer outlives.
        let (buffer, current) = unsafe { (self.buffer.as_ref(), &mut *self.buffer.as_ref().current.get()) };
        (current.take().unwrap_or_else(|| buffer.fresh()), Default::default())
    }

    /// Comes before each cut that may be the item's first. While the result lives, a buffer that is copied can't be changed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn hand_on<'b>(&mut self, here: Here, own: &'b T) -> Proven::Borrow<'b> {
        // SAFETY: this is the poll. Until it has set the length, the item is in the source.
        unsafe {
            if !here.is_inline() && self.length_at_cut.is_none() {
                let buffer = self.buffer.as_ref();
                let next = buffer.make_current(self.kept.as_mut(), &mut *buffer.current.get());
                let length = buffer.measures.length;
                match buffer.carry {
                    Carry::Length if length(next) == length(own) => {}
                    Carry::Everything | Carry::Length => next.clone_from(own),
                    Carry::Nothing => {}
                    Carry::Emptied(empty) => empty(next),
                }
                self.length_at_cut = Some(if let Carry::Length = buffer.carry { length(own) } else { usize::MAX });
            }
        }
        Default::default()
    }

    /// Ends an iteration that the loop goes on from.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn give(mut self, own: T) {
        // SAFETY: the item is in the source, or else uses only its slot and the measures.
        unsafe {
            match self.length_at_cut {
                None => ***self.buffer.as_ref().current.get() = Some(own),
                Some(length) => {
                    assert!(
                        length == usize::MAX || length == (self.buffer.as_ref().measures.length)(&own),
                        "a later stage has changed the length of a buffer, which the next item would have seen: \
                         begin each iteration with `clear()` and `resize(..)`"
                    );
                    ***self.kept.as_mut().spare.as_mut().expect("the cut has left a room") = Some(own);
                }
            }
        }
    }

    /// For an iteration that leaves the loop, if the variable is given back.
    pub unsafe fn leave(self, own: &T) {
        if self.length_at_cut.is_none() {
            // SAFETY: the item is in the source.
            unsafe { self.give(own.clone()) };
        }
    }
}

/// What can be seen of a buffer's size.
pub struct Measures<T> {
    /// The uses after which it is renewed.
    life: fn(&T) -> u32,
    length: fn(&T) -> usize,
}

pub trait Growable {
    fn bytes(&self) -> usize;

    fn length(&self) -> usize;
}

macro_rules! growable {
    ($([$($generics:tt)*] $type:ty, $own:ident => $bytes:expr;)*) => {$(
        impl<$($generics)*> Growable for $type {
            fn bytes(&self) -> usize {
                let $own = self;
                $bytes
            }

            fn length(&self) -> usize {
                self.len()
            }
        }
    )*};
}

growable! {
    [] String, own => own.capacity();
    [T] Vec<T>, own => own.capacity() * size_of::<T>();
    [T] Box<[T]>, own => size_of_val::<[T]>(own);
}

/// `(&&witness).__measures()` takes the first of these that applies.
pub trait LivesBySize<T: Growable> {
    fn __measures(&self) -> Measures<T> {
        Measures { life: |buffer| if buffer.bytes() <= SMALL { u32::MAX } else { LIFE_IF_LARGE }, length: T::length }
    }
}

impl<T: Growable> LivesBySize<T> for &Witness<T> {}

pub trait LivesByAge<T> {
    fn __measures(&self) -> Measures<T> {
        Measures { life: |_| if std::mem::needs_drop::<T>() { LIFE_IF_UNKNOWN } else { u32::MAX }, length: |_| 0 }
    }
}

impl<T> LivesByAge<T> for Witness<T> {}
