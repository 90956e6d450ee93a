//! A loop that awaits, as a future of the calling task.

use super::buffers::Buffers;
use super::cut::Here;
use super::program::{Contents, Input};
use super::stream::{Header, Stream};
use crate::engine::sweep::{self, Quota};
use crate::engine::{Cursor, Driver, Step};
use crate::sys::sync::AtomicU64;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// `S` is the stream, `M` makes the iterations, and `F` is one of them. It is `Send` if they all are.
pub struct Awaiting<'s, S, I, K, M, F> {
    /// It is dropped first, with the items.
    driver: Option<Driver>,
    stream: &'s S,
    source: (I, K, M),
    iterations: PhantomData<F>,
}

impl<R, A, H, B: Fn(A) -> H> Stream<'_, R, A, H, B> {
    /// # Safety
    /// As for `run`, but the futures need be `Send` only if the pool has a stage of theirs. The loop has no inner one.
    #[track_caller]
    pub unsafe fn run_in_task<I: Header, K: Buffers, M, F>(
        &self,
        items: I,
        buffers: K,
        make: M,
    ) -> Awaiting<'_, Self, I, K, M, F>
    where
        M: Fn(Input<I::Item, K::Spares>) -> F,
    {
        let driver = self.call.begin_in_task().unwrap_or_else(|error| error.raise());
        Awaiting { driver: Some(driver), stream: self, source: (items, buffers, make), iterations: PhantomData }
    }
}

impl<R, A, H, B, I, K, M, F> Future for Awaiting<'_, Stream<'_, R, A, H, B>, I, K, M, F>
where
    B: Fn(A) -> H,
    I: Header,
    K: Buffers,
    M: Fn(Input<I::Item, K::Spares>) -> F,
    F: Future<Output = R>,
{
    type Output = Option<H>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<H>> {
        // SAFETY: nothing is moved out of it but the driver, which is `Unpin`.
        let Awaiting { driver, stream, source: (items, buffers, make), .. } = unsafe { self.get_unchecked_mut() };
        let fill = &mut |cursor: &mut Cursor, step: &mut Step, cutoff: &AtomicU64, quota: &mut Quota| {
            // SAFETY: the engine gives only slots of this program, which hold no iteration.
            sweep::fill(cursor, step, (cutoff, quota), size_of::<F>(), |slot, step| unsafe {
                let Some(value) = items.next_item(Some(Here::new(step, false))) else { return false };
                let input = (value, buffers.spares(Contents::<F, K>::kept(slot)));
                stream.exits.begin(slot.0.cast(), make, input, Here::new(step, false));
                true
            })
        };
        // SAFETY: the exits outlive the call, and `run_in_task`'s caller answers for the futures.
        ready!(unsafe {
            driver.as_mut().expect("it hasn't ended").poll(context, stream.exits.program::<F, K, true>().erased(), fill)
        });
        *driver = None;
        stream.call.catch_up();
        Poll::Ready(stream.outcome().unwrap_or_else(|error| error.raise()))
    }
}

// What the expansion holds across its await. Each was checked to be `Send` where it was made, and is then used only in polls.
// SAFETY: as above. An exit's value may wait in it from one poll to the next.
unsafe impl<R, A, H: Send, B: Send> Send for Stream<'_, R, A, H, B> {}
// SAFETY: its methods are unsafe.
unsafe impl<R, A, H: Send, B: Sync> Sync for Stream<'_, R, A, H, B> {}

macro_rules! used_only_in_polls {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        // SAFETY: as above.
        unsafe impl<$($generics)*> Send for $type {}
        // SAFETY: as above.
        unsafe impl<$($generics)*> Sync for $type {}
    )*};
}

used_only_in_polls! {
    [] super::part::Part<'_>,
    [L: super::locals::Locals] super::part::PerWorker<L>,
    [P] super::shards::Shards<'_, P>,
    [K, T] super::on_the_fly::OnTheFly<'_, K, T>,
    [T, F] super::updates::Total<'_, T, F>,
}
