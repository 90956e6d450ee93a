//! A loop that awaits, as a future of the calling task.

use super::buffers::Buffers;
use super::feeder::Feeder;
use super::headers::Header;
use super::program::Input;
use super::stream::Stream;
use crate::scheduler::{Driver, SourceRef};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// `S` is the stream, `M` makes the iterations, and `F` is one of them. It is `Send` if they all are.
pub struct Awaiting<'s, S, I, K, M, F> {
    /// It is dropped first, with the items.
    driver: Option<Driver>,
    stream: &'s S,
    source: (UnsafeCell<I>, K, M),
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
        Awaiting { driver: Some(driver), stream: self, source: (items.into(), buffers, make), iterations: PhantomData }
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
        let feeder = Feeder::<_, _, _, _, F, true> {
            exits: &stream.exits,
            header: items,
            buffers,
            make,
            iterations: PhantomData,
        };
        // SAFETY: the feeder outlives the poll, and makes the same iterations in each.
        ready!(unsafe {
            driver
                .as_mut()
                .expect("it hasn't ended")
                .poll(context, SourceRef::new(&feeder), &|stage| stream.call.name_of(stage))
        });
        *driver = None;
        stream.call.catch_up();
        Poll::Ready(stream.outcome().unwrap_or_else(|error| error.raise()))
    }
}

// What the expansion holds across its await. Each was checked to be `Send` where it was made, and is then used only in polls.
// SAFETY: its parts were checked where they were made. An exit's value may wait in it from one poll to the next.
unsafe impl<R, A, H: Send, B: Send> Send for Stream<'_, R, A, H, B> {}
// SAFETY: its methods are unsafe.
unsafe impl<R, A, H: Send, B: Sync> Sync for Stream<'_, R, A, H, B> {}

macro_rules! used_only_in_polls {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        // SAFETY: it was checked to be `Send` where it was made.
        unsafe impl<$($generics)*> Send for $type {}
        // SAFETY: it is used only in polls, which have the future to themselves.
        unsafe impl<$($generics)*> Sync for $type {}
    )*};
}

used_only_in_polls! {
    [] super::part::Part<'_>,
    [L: super::locals::Locals] super::part::PerWorker<L>,
    [P] super::shards::Shards<'_, P>,
    [K, T] super::on_the_fly::OnTheFly<'_, K, T>,
    [V, P, X] super::updates::Target<V, P, X>,
}
