//! The buffers of `#[stream(..)]`. Each slot keeps its own from one iteration to the next, so none is sent back.

use super::exits::Witness;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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

    unsafe fn spares(&self, kept: NonNull<Self::Kept>) -> Self::Spares;
}

impl Buffers for () {
    type Kept = ();
    type Spares = ();

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn spares(&self, _: NonNull<()>) {}
}

pub struct Buffer<'a, T> {
    at_entry: NonNull<T>,
    /// For a buffer that each iteration empties at its end. It is applied once the first iteration has its clone.
    empty: Option<fn(&mut T)>,
    variable: PhantomData<&'a T>,
    life: fn(&T) -> u32,
    /// Only the source counts them.
    slots: AtomicUsize,
}

// SAFETY: only the source uses it. It is as `Sync` as the reference that it holds.
unsafe impl<T: Sync> Sync for Buffer<'_, T> {}

// SAFETY: the same, and it may be a `&mut`.
unsafe impl<T: Send + Sync> Send for Buffer<'_, T> {}

impl<'a, T: Clone> Buffer<'a, T> {
    /// `life` is `(&&witness).__life()`.
    pub fn new(at_entry: &'a T, life: fn(&T) -> u32) -> Self {
        Self { at_entry: at_entry.into(), empty: None, variable: PhantomData, life, slots: AtomicUsize::new(0) }
    }

    /// Only the first iteration sees the value from before the loop, and the variable is left empty.
    pub fn emptied_last(life: fn(&T) -> u32, at_entry: &'a mut T, empty: fn(&mut T)) -> Self {
        Self { at_entry: at_entry.into(), empty: Some(empty), variable: PhantomData, life, slots: AtomicUsize::new(0) }
    }

    #[cold]
    fn renew(&self, kept: &mut Option<T>, uses: &mut u32) {
        let is_first = self.slots.fetch_add(usize::from(*uses == 0), Relaxed) == 0;
        // SAFETY: it is borrowed for `'a`, exclusively if it is to be emptied, and only the source comes here.
        unsafe {
            (*kept, *uses) = (Some(self.at_entry.as_ref().clone()), 1);
            self.empty.filter(|_| is_first).inspect(|empty| empty(&mut *self.at_entry.as_ptr()));
        }
    }
}

impl<T: Clone, Rest: Buffers> Buffers for (Buffer<'_, T>, Rest) {
    type Kept = (Option<T>, u32, Rest::Kept);
    type Spares = (Spare<T>, Rest::Spares);

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn spares(&self, mut kept: NonNull<Self::Kept>) -> Self::Spares {
        // SAFETY: the slot holds no iteration, so nothing else refers to what it keeps.
        let (own, uses, rest) = unsafe { kept.as_mut() };
        let is_worn = |buffer: &T| {
            *uses > LIFE_IF_LARGE && self.0.slots.load(Relaxed) > FEW_SLOTS && *uses > (self.0.life)(buffer)
        };
        if own.as_ref().is_none_or(is_worn) {
            self.0.renew(own, uses);
        }
        *uses = uses.saturating_add(1);
        // SAFETY: as above.
        (Spare(own.into()), unsafe { self.1.spares(rest.into()) })
    }
}

/// Where an iteration takes a buffer from, and leaves it.
pub struct Spare<T>(NonNull<Option<T>>);

impl<T> Clone for Spare<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Spare<T> {}

// SAFETY: it is the only way to the buffer while the iteration lasts.
unsafe impl<T: Send> Send for Spare<T> {}

impl<T> Spare<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn take(mut self) -> T {
        // SAFETY: the slot is the iteration's.
        unsafe { self.0.as_mut() }.take().expect("the slot was given a buffer")
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn give(self, buffer: T) {
        // SAFETY: the slot is the iteration's, and `take` has emptied it.
        unsafe { self.0.write(Some(buffer)) };
    }
}

pub trait HasCapacity {
    fn bytes(&self) -> usize;
}

impl HasCapacity for String {
    fn bytes(&self) -> usize {
        self.capacity()
    }
}

impl<T> HasCapacity for Vec<T> {
    fn bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

pub trait LivesBySize<T: HasCapacity> {
    fn __life(&self) -> fn(&T) -> u32 {
        |buffer| if buffer.bytes() <= SMALL { u32::MAX } else { LIFE_IF_LARGE }
    }
}

impl<T: HasCapacity> LivesBySize<T> for &Witness<T> {}

pub trait LivesByAge<T> {
    fn __life(&self) -> fn(&T) -> u32 {
        |_| if std::mem::needs_drop::<T>() { LIFE_IF_UNKNOWN } else { u32::MAX }
    }
}

impl<T> LivesByAge<T> for Witness<T> {}
