//! A simple loop's header and futures, as a relay calls them.

use super::Here;
use super::program::{Exits, Input};
use super::stream::Header;
use crate::engine::Step;
use crate::engine::relay::{Buffer, Course, Leg, Progress};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;

const LAST_STAGE: u8 = 2;

/// `E` is the exits, `I` the header, `M` makes an iteration `F`, and `S` stands for the buffers that it doesn't have.
pub(super) struct Relayed<'a, E, I, M, S, F> {
    pub exits: &'a E,
    pub header: &'a UnsafeCell<I>,
    pub make: &'a M,
    pub spares: S,
    pub iterations: PhantomData<fn() -> F>,
}

type Cells<T> = Box<[MaybeUninit<UnsafeCell<T>>]>;

struct Places<'a, C, T, F> {
    course: &'a C,
    values: Cells<T>,
    iterations: Cells<F>,
    /// Whether the iteration has come to the last stage, rather than to its end.
    are_waiting: Cells<bool>,
}

// SAFETY: the stream was promised that any thread may use a simple header and its values, and run the iterations.
unsafe impl<E, I, M, S, F> Sync for Relayed<'_, E, I, M, S, F> {}
// SAFETY: as above, and each place is one thread's at a time.
unsafe impl<C, T, F> Send for Places<'_, C, T, F> {}
// SAFETY: as above.
unsafe impl<C, T, F> Sync for Places<'_, C, T, F> {}

#[cfg_attr(not(debug_assertions), inline(always))]
fn first<T>(cells: &Cells<T>) -> NonNull<T> {
    NonNull::from(&**cells).cast()
}

impl<R, A, H, B, I, M, S, F> Course for Relayed<'_, Exits<R, A, H, B>, I, M, S, F>
where
    B: Fn(A) -> H,
    I: Header,
    M: Fn(Input<I::Item, S>) -> F,
    S: Copy,
    F: Future<Output = R>,
{
    fn bytes(&self) -> usize {
        size_of::<I::Item>() + size_of::<F>() + size_of::<bool>()
    }

    fn buffer(&self, places: usize) -> Arc<dyn Buffer + '_> {
        Arc::new(Places::<Self, I::Item, F> {
            course: self,
            values: Box::new_uninit_slice(places),
            iterations: Box::new_uninit_slice(places),
            are_waiting: Box::new_uninit_slice(places),
        })
    }

    unsafe fn most_left(&self) -> usize {
        // SAFETY: the caller answers for it.
        unsafe { &*self.header.get() }.most_left()
    }
}

impl<R, A, H, B, I, M, S, F> Buffer for Places<'_, Relayed<'_, Exits<R, A, H, B>, I, M, S, F>, I::Item, F>
where
    B: Fn(A) -> H,
    I: Header,
    M: Fn(Input<I::Item, S>) -> F,
    S: Copy,
    F: Future<Output = R>,
{
    unsafe fn read(&self, most: usize) -> usize {
        // SAFETY: the caller answers for it.
        unsafe {
            let values = NonNull::slice_from_raw_parts(first(&self.values).cast(), most).as_mut();
            read_into(&mut *self.course.header.get(), values)
        }
    }

    unsafe fn run(&self, leg: Leg, first_number: u64, worker: usize, progress: &Progress) -> bool {
        let &Relayed { exits, make, spares, .. } = self.course;
        let (values, iterations, are_waiting) =
            (first(&self.values), first(&self.iterations), first(&self.are_waiting));
        let step_at =
            |place: usize| Step { number: first_number + place as u64, worker, is_relayed: true, ..Step::inline(0) };
        // SAFETY: the caller answers for the places, and an iteration stays in its own until it has ended or is dropped.
        unsafe {
            match leg {
                Leg::Farm => progress.sweep(
                    #[cfg_attr(not(debug_assertions), inline(always))]
                    |place| {
                        let (mut step, value) =
                            (Step { until: LAST_STAGE, ..step_at(place) }, values.add(place).read());
                        exits.begin(iterations.add(place), make, (value, spares), Here::new(&mut step, false));
                        are_waiting.add(place).write(!step.next.has_ended());
                        step.has_left
                    },
                ),
                Leg::Last => progress.sweep(
                    #[cfg_attr(not(debug_assertions), inline(always))]
                    |place| {
                        let mut step = step_at(place);
                        if are_waiting.add(place).read() {
                            exits.poll(Pin::new_unchecked(iterations.add(place).as_mut()), Here::new(&mut step, true));
                        }
                        step.has_left
                    },
                ),
                Leg::Cancel => progress.sweep(|place| {
                    if are_waiting.add(place).read() {
                        iterations.add(place).drop_in_place();
                    }
                    false
                }),
            }
        }
    }
}

/// As arguments, the two are known not to overlap, so the header stays in registers.
fn read_into<I: Header>(header: &mut I, values: &mut [MaybeUninit<I::Item>]) -> usize {
    // SAFETY: there is no poll to answer for.
    values.iter_mut().map_while(|room| unsafe { header.next_item(None) }.map(|value| _ = room.write(value))).count()
}
