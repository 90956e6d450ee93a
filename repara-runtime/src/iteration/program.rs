//! An iteration's future as the scheduler calls it, and where the values of exits are kept.

use super::buffers::Buffers;
use super::cut::{self, Here};
use crate::scheduler::{Cursor, Label, Next, Position, Program, Slot, Slots, Step, Stop, sweep};
use crate::sys::sync::Lock;
use crate::sys::unwind::{Cleanup, discard, earliest};
use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::Poll;

/// What the source gives an iteration: the right to its header's value, and its buffers. The value itself comes with the
/// first poll, since a future keeps room for what it is made with, and all of a slot crosses between the cores.
pub struct Input<T, S> {
    is_taken: bool,
    spares: S,
    value: PhantomData<fn() -> T>,
}

impl<T, S> Input<T, S> {
    /// If so, the body has been begun, and the loop around it has come back to its start by a `continue`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_taken(&self) -> bool {
        self.is_taken
    }

    /// It is called once, in the first poll, before anything that could panic.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn take(&mut self, here: Here) -> T {
        self.is_taken = true;
        // SAFETY: only `Exits::begin` makes an input, and it lends that poll such a value.
        unsafe { here.value.cast::<T>().read() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn spares(&self) -> S
    where
        S: Copy,
    {
        self.spares
    }
}

/// The input of a multicast's copy, which begins on another thread.
pub struct Clones<T>(Option<T>);

// SAFETY: `new` asks for it. Without this, a value that isn't `Send` would be reported twice.
unsafe impl<T> Send for Clones<T> {}

impl<T: Send> Clones<T> {
    pub fn new(clones: T) -> Self {
        Self(Some(clones))
    }
}

impl<T> Clones<T> {
    pub fn is_taken(&self) -> bool {
        self.0.is_none()
    }

    pub fn take(&mut self) -> T {
        self.0.take().expect("it is taken once")
    }
}

/// `R` is what an iteration returns, `A` any exit from another thread, and `H` an exit as the caller has it.
pub(super) struct Exits<R, A, H, B> {
    /// They are all kept until the end, since one from the calling thread may be dropped only there.
    left: Lock<Vec<(Position, H)>>,
    returned: fn(R) -> A,
    bring_home: B,
}

impl<R, A, H, B: Fn(A) -> H> Exits<R, A, H, B> {
    #[inline]
    pub fn new(returned: fn(R) -> A, bring_home: B) -> Self {
        Self { left: Lock::new(Vec::new()), returned, bring_home }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn leave(&self, step: &mut Step, exit: A) {
        self.leave_at_home(step, (self.bring_home)(exit));
    }

    pub fn at_home(&self, returned: R) -> H {
        (self.bring_home)((self.returned)(returned))
    }

    /// The step isn't passed on, so that inline it can stay in registers.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn leave_at_home(&self, step: &mut Step, exit: H) {
        self.keep(Position::new(step.level, step.number), exit);
        (step.has_left, step.next) = (true, Next::at(Next::SKIPPED));
    }

    #[cold]
    fn keep(&self, position: Position, exit: H) {
        self.left.lock().push((position, exit));
    }

    /// The earliest exit, if it comes before `limit`.
    pub fn take_earliest(&self, limit: Option<Position>) -> Option<H> {
        let (position, exit) = earliest(std::mem::take(&mut *self.left.lock()))?;
        if limit.is_some_and(|limit| position >= limit) {
            discard(exit);
            return None;
        }
        Some(exit)
    }

    /// Puts an iteration at `place`, and polls it for the first time.
    ///
    /// # Safety
    /// The place holds no iteration, and this one stays there until it has ended or been dropped.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn begin<T, S, F: Future<Output = R>>(
        &self,
        place: NonNull<F>,
        make: &impl Fn(Input<T, S>) -> F,
        (value, spares): (T, S),
        here: Here,
    ) {
        // If it might have to be dropped here, the compiler would keep it in memory.
        let value = ManuallyDrop::new(value);
        // SAFETY: the place is empty, and the future stays there until it has ended or is dropped.
        unsafe {
            place.write(make(Input { is_taken: false, spares, value: PhantomData }));
            self.poll(Pin::new_unchecked(&mut *place.as_ptr()), here.with_value(&*value));
        }
    }

    /// # Safety
    /// `here` is new, and its step isn't used meanwhile.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn poll(&self, future: Pin<&mut impl Future<Output = R>>, here: Here) {
        // SAFETY: the step is this poll's. The flag is false already, but the compiler can't see that.
        unsafe { here.step() }.must_wait = false;
        if let Poll::Ready(returned) = cut::poll(future, here) {
            // SAFETY: the step is this poll's.
            self.leave(unsafe { here.step() }, (self.returned)(returned));
        }
    }

    pub fn program<F: Future<Output = R>, K: Buffers, const AWAITS: bool>(&self) -> &Typed<Self, F, K, AWAITS> {
        // SAFETY: `Typed` is transparent over `Self`.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }
}

/// A slot's memory. A future that has ended has dropped all its variables, so it is simply written over.
#[repr(C)]
pub(super) struct Contents<F, K: Buffers> {
    label: MaybeUninit<Label>,
    iteration: MaybeUninit<F>,
    kept: K::Kept,
}

impl<F, K: Buffers> Default for Contents<F, K> {
    #[inline]
    fn default() -> Self {
        Self { label: MaybeUninit::uninit(), iteration: MaybeUninit::uninit(), kept: K::Kept::default() }
    }
}

impl<F, K: Buffers> Contents<F, K> {
    /// # Safety
    /// The slot has these contents.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn kept(slot: Slot) -> NonNull<K::Kept> {
        // SAFETY: the slot has these contents, so the field is inside it.
        unsafe { NonNull::new_unchecked(&raw mut (*slot.0.cast::<Self>().as_ptr()).kept) }
    }

    /// # Safety
    /// The slot has these contents.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn iteration(slot: Slot) -> NonNull<F> {
        // SAFETY: the field is within the slot.
        unsafe { slot.0.byte_add(std::mem::offset_of!(Self, iteration)).cast() }
    }
}

#[repr(transparent)]
pub(super) struct Typed<E, F, K, const AWAITS: bool>(E, PhantomData<fn(F, K)>);

impl<R, A, H, B: Fn(A) -> H, F: Future<Output = R>, K: Buffers, const AWAITS: bool> Program
    for Typed<Exits<R, A, H, B>, F, K, AWAITS>
{
    fn layout(&self) -> Layout {
        Layout::new::<Contents<F, K>>()
    }

    fn kept_bytes(&self) -> usize {
        K::BYTES
    }

    unsafe fn prepare(&self, slots: Slots, count: usize) {
        // SAFETY: the slots have this layout.
        (0..count).for_each(|place| unsafe { Contents::<F, K>::kept(slots.at(place)).write(K::Kept::default()) });
    }

    unsafe fn resume(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        // SAFETY: each slot that is polled holds an iteration, which never moves out of it.
        step.in_registers(
            AWAITS,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |step| unsafe {
                (step.tapped, step.first_cut) = (None, None);
                sweep::resume(
                    cursor,
                    step,
                    size_of::<Contents<F, K>>(),
                    #[cfg_attr(not(debug_assertions), inline(always))]
                    |slot, step| {
                        self.0.poll(
                            Pin::new_unchecked(Contents::<F, K>::iteration(slot).as_mut()),
                            Here::new(step, false),
                        )
                    },
                )
            },
        )
    }

    unsafe fn cancel(&self, slot: Slot) {
        // SAFETY: the slot holds an iteration.
        unsafe { Contents::<F, K>::iteration(slot).drop_in_place() };
    }

    unsafe fn retire(&self, slots: Slots, count: usize, cleanup: &mut Cleanup) {
        for place in (0..count).filter(|_| std::mem::needs_drop::<K::Kept>()) {
            // SAFETY: the slot was prepared.
            cleanup.attempt(|| unsafe { Contents::<F, K>::kept(slots.at(place)).drop_in_place() });
        }
    }
}
