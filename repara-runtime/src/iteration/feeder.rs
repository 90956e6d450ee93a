//! A loop's header and the closure that makes its iterations, as the scheduler calls them.

use super::Here;
use super::buffers::Buffers;
use super::headers::{Carriage, Header};
use super::program::{Contents, Exits, Input};
use crate::scheduler::{Cursor, Piece, ProgramRef, Slot, Source, Step, Stop, sweep};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// `E` is the exits, `I` the header, `K` the buffers, and `M` makes an iteration `F`.
pub(super) struct Feeder<'a, E, I, K, M, F, const AWAITS: bool> {
    pub exits: &'a E,
    pub header: &'a UnsafeCell<I>,
    pub buffers: &'a K,
    pub make: &'a M,
    pub iterations: PhantomData<fn() -> F>,
}

/// What a carried header has read for one buffer: a value for each place, and what the values point into.
struct Values<I: Header> {
    of_places: Box<[MaybeUninit<UnsafeCell<I::Value>>]>,
    store: UnsafeCell<I::Store>,
}

impl<I: Header> Values<I> {
    /// # Safety
    /// `read` has made the piece for this type of header, and it outlives the result.
    unsafe fn of<'a>(piece: *const Piece) -> &'a Self {
        // SAFETY: the box holds this type, and is replaced only when its buffer is closed.
        unsafe { &*std::ptr::from_ref((*piece).as_deref().expect("it has been read")).cast() }
    }

    fn first(&self) -> *mut I::Value {
        self.of_places.as_ptr().cast_mut().cast()
    }
}

impl<R, A, H, B, I, K, M, F, const AWAITS: bool> Feeder<'_, Exits<R, A, H, B>, I, K, M, F, AWAITS>
where
    B: Fn(A) -> H,
    I: Header,
    K: Buffers,
    M: Fn(Input<I::Item, K::Spares>) -> F,
    F: Future<Output = R>,
{
    /// # Safety
    /// The slot is an empty one of this program.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn begin_in(&self, slot: Slot, item: I::Item, step: &mut Step) {
        // SAFETY: the slot has these contents, and the iteration stays in it until it has ended or is dropped.
        unsafe {
            let spares = self.buffers.spares(Contents::<F, K>::kept(slot));
            self.exits.begin(Contents::<F, K>::iteration(slot), self.make, (item, spares), Here::new(step, false));
        }
    }
}

impl<R, A, H, B, I, K, M, F, const AWAITS: bool> Source for Feeder<'_, Exits<R, A, H, B>, I, K, M, F, AWAITS>
where
    B: Fn(A) -> H,
    I: Header,
    K: Buffers,
    M: Fn(Input<I::Item, K::Spares>) -> F,
    F: Future<Output = R>,
{
    fn program(&self) -> ProgramRef {
        // SAFETY: the exits outlive the call, and the stream was promised that its futures may move.
        unsafe { ProgramRef::new(self.exits.program::<F, K, AWAITS>()) }
    }

    unsafe fn fill(&self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        let own = Self { ..*self };
        // SAFETY: this thread has the source's turn, and the cursor's slots are empty.
        step.in_registers(
            AWAITS,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |step| unsafe {
                sweep::fill(
                    cursor,
                    step,
                    size_of::<Contents<F, K>>(),
                    #[cfg_attr(not(debug_assertions), inline(always))]
                    |slot, step| {
                        let Some(item) = (*own.header.get()).next_item(Some(Here::new(step, false))) else {
                            return false;
                        };
                        own.begin_in(slot, item, step);
                        true
                    },
                )
            },
        )
    }

    unsafe fn read(&self, piece: *mut Piece, places: usize, cursor: &mut Cursor, step: &mut Step) -> Stop {
        if const { matches!(I::CARRIAGE, Carriage::None) } {
            unreachable!("its items aren't carried");
        }
        // SAFETY: this thread has the source's turn. Until it publishes a value, no other thread uses the buffer, and
        // afterwards none uses the store or the later places. The piece is dropped before the loop ends.
        unsafe {
            (*piece).get_or_insert_with(|| {
                let values = Values::<I> { of_places: Box::new_uninit_slice(places), store: UnsafeCell::default() };
                crate::scheduler::erase_values(Box::new(values))
            });
            let (header, values) = (&mut *self.header.get(), Values::<I>::of(piece));
            I::empty(&mut *values.store.get());
            while cursor.has_item() {
                let places = cursor.places();
                let room = std::slice::from_raw_parts_mut(values.first().add(places.start).cast(), places.len());
                step.number = cursor.current().1;
                let count = header.read(room, &mut *values.store.get(), Here::new(step, false));
                cursor.advance(count);
                if count == 0 || header.most_left() == 0 {
                    return Stop::Exhausted;
                }
            }
        }
        Stop::Done
    }

    unsafe fn begin(&self, piece: *const Piece, cursor: &mut Cursor, step: &mut Step) -> Stop {
        if const { matches!(I::CARRIAGE, Carriage::None) } {
            unreachable!("its items aren't carried");
        }
        // SAFETY: the piece is from `read`.
        let (own, values) = (Self { ..*self }, unsafe { Values::<I>::of(piece) }.first());
        // SAFETY: each of the cursor's places has a value that hasn't been used, and an empty slot.
        step.in_registers(
            AWAITS,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |step| unsafe {
                (step.tapped, step.first_cut) = (None, None);
                sweep::begin(
                    cursor,
                    step,
                    (values, size_of::<Contents<F, K>>()),
                    #[cfg_attr(not(debug_assertions), inline(always))]
                    |value, slot, step| own.begin_in(slot, I::item_of(value), step),
                )
            },
        )
    }

    unsafe fn discard(&self, piece: *const Piece, place: usize) {
        // SAFETY: the place has a value that hasn't been used.
        unsafe { Values::<I>::of(piece).first().add(place).drop_in_place() };
    }

    unsafe fn most_left(&self) -> usize {
        // SAFETY: no other thread is using the header.
        unsafe { &*self.header.get() }.most_left()
    }
}
