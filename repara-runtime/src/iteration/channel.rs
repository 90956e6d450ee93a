//! A source that takes its items from a channel.
//!
//! While items are in flight it waits with a time limit, so that it sees one of them leave the loop. And a poll that finds
//! nothing is made again once they have ended, since they may have been about to send.
//!
//! A receiver is known by its methods, so those of any crate and version will do. The macro calls `try_recv` and
//! `recv_timeout` on whatever the source reads. If that lacks them, it gets those of `HasNoReceiverMethods`.

use super::Here;
use super::answers::{No, Yes};
use super::exits::{Never, Witness};
use super::headers::Header;
use crate::constants::{BATCH_TIME, STARVATION};
use crate::kinds::{Input, Is};
use crate::scheduler::Carrier;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Arc, MutexGuard};
use std::task::Poll;
use std::time::{Duration, Instant};

/// The source's place in its loop.
#[derive(Default)]
pub struct Source {
    /// The poll that it is in, unless it runs inline.
    here: Cell<Option<Here>>,
    /// The number of its item when it last found that the earlier ones had ended.
    alone_at: Cell<u64>,
}

// SAFETY: only the loop's header and its source stage use it, which are on one thread at a time.
unsafe impl Sync for Source {}

impl Source {
    /// The carrier and the item's number, if earlier items may be in flight.
    #[inline]
    fn company(&self) -> Option<(&dyn Carrier, u64)> {
        // SAFETY: `Watched` has set it for the poll that the source is in.
        let (carrier, spot) = self.here.get().and_then(|here| unsafe { here.carrier().zip(here.spot()) })?;
        (spot.number != self.alone_at.get()).then_some((carrier, spot.number))
    }

    /// Comes before the header is asked for an item.
    #[inline]
    pub(super) fn enter(&self, here: Option<Here>) {
        self.here.set(here);
    }

    pub(super) fn has_company(&self) -> bool {
        self.company().is_some()
    }

    /// Whether no earlier item has left the loop.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.company().is_none_or(|(carrier, _)| !carrier.is_left(0))
    }

    /// After a poll has found nothing: lets the earlier items end, and returns whether to poll again.
    pub fn may_have_been_fed(&self) -> bool {
        self.company().is_some_and(|(carrier, number)| {
            carrier.finish_earlier();
            self.alone_at.set(number);
            !carrier.is_left(0)
        })
    }

    /// The same in a loop that awaits.
    pub fn may_have_been_fed_meanwhile(&self) -> impl Future<Output = bool> + Send {
        std::future::poll_fn(|_| {
            let Some((carrier, number)) = self.company() else { return Poll::Ready(false) };
            if carrier.is_alone(false) {
                self.alone_at.set(number);
                return Poll::Ready(!carrier.is_left(0));
            }
            // SAFETY: as in `company`.
            self.here.get().into_iter().for_each(|here| unsafe { here.step() }.awaits_earlier = true);
            Poll::Pending
        })
    }

    /// Waits for a value for as long as earlier items are in flight.
    #[cold]
    pub(super) fn wait<T>(&self, receive: impl Fn(Duration) -> Option<T>) -> Waited<T> {
        // The limit doubles, so an exit is seen soon, and a slow item causes few wake-ups.
        let mut limit = Duration::from_nanos(BATCH_TIME);
        while let Some((carrier, number)) = self.company() {
            let (is_alone, start) = (carrier.is_alone(true), Instant::now());
            if carrier.is_left(0) {
                return Waited::Left;
            }
            if is_alone {
                self.alone_at.set(number);
            } else if let Some(value) = receive(limit) {
                return Waited::Got(value);
            } else if start.elapsed() < limit {
                // The senders are gone, which the plain call will say at once.
                break;
            }
            limit = Duration::from_nanos(STARVATION).min(2 * limit);
        }
        Waited::Nothing
    }
}

pub enum Waited<T> {
    Got(T),
    /// The user's own call is to be made.
    Nothing,
    /// An earlier item has left the loop.
    Left,
}

/// Tells the source where it runs.
pub struct Watched<'a, I> {
    pub items: I,
    pub source: &'a Source,
    /// The iterator polls a channel, so it may go on after it has ended.
    pub polls: bool,
}

impl<I: Header> Header for Watched<'_, I> {
    type Item = I::Item;
    type Value = Never;
    type Store = ();

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn next_item(&mut self, here: Option<Here>) -> Option<I::Item> {
        self.source.enter(here);
        // SAFETY: this thread has the source's turn, and `here` is its poll.
        let mut next = || unsafe { self.items.next_item(here) };
        next().or_else(|| (self.polls && self.source.may_have_been_fed()).then(next)?)
    }
}

/// `(&&witness).__is_nothing(&polled)` takes the first `impl` that applies.
pub trait MayBeNothing<T> {
    fn __is_nothing(&self, polled: &T) -> bool;
}

impl<T, E> MayBeNothing<Result<T, E>> for &Witness<Result<T, E>> {
    fn __is_nothing(&self, polled: &Result<T, E>) -> bool {
        polled.is_err()
    }
}

impl<T> MayBeNothing<Option<T>> for &Witness<Option<T>> {
    fn __is_nothing(&self, polled: &Option<T>) -> bool {
        polled.is_none()
    }
}

impl<T> MayBeNothing<T> for Witness<T> {
    fn __is_nothing(&self, _: &T) -> bool {
        false
    }
}

/// The standard ways to hold a receiver.
pub trait Pointer: std::ops::Deref {}

impl<T: ?Sized> Pointer for &T {}
impl<T: ?Sized> Pointer for &mut T {}
impl<T: ?Sized> Pointer for Box<T> {}
impl<T: ?Sized> Pointer for Arc<T> {}
impl<T: ?Sized> Pointer for MutexGuard<'_, T> {}

/// `(&&&&witness).__receiver()` gives the way from a value to what may be a receiver. It takes the first that applies.
pub mod methods {
    use super::*;

    pub trait IsBehindTwoPointers<P: Pointer<Target: Pointer>> {
        fn __receiver(&self) -> fn(&P) -> &<P::Target as std::ops::Deref>::Target {
            |pointer| pointer
        }
    }

    impl<P: Pointer<Target: Pointer<Target = R>>, R> IsBehindTwoPointers<P> for &&&Witness<P> where
        for<'a> &'a R: IntoIterator
    {
    }

    pub trait IsBehindAPointer<P: Pointer> {
        fn __receiver(&self) -> fn(&P) -> &P::Target {
            |pointer| pointer
        }
    }

    impl<P: Pointer<Target = R>, R> IsBehindAPointer<P> for &&Witness<P> where for<'a> &'a R: IntoIterator {}

    pub trait MayBeAReceiver<R> {
        fn __receiver(&self) -> fn(&R) -> &R {
            |receiver| receiver
        }
    }

    impl<R> MayBeAReceiver<R> for &Witness<R> where for<'a> &'a R: IntoIterator {}

    pub trait IsNoReceiver<P> {
        fn __receiver(&self) -> fn(&P) -> &() {
            |_| &()
        }
    }

    impl<P> IsNoReceiver<P> for Witness<P> {}

    pub trait HasNoReceiverMethods {
        fn try_recv(&self) {}

        fn recv_timeout(&self, _: Duration) {}
    }

    impl<T> HasNoReceiverMethods for T {}

    /// `(&&methods).__kind()` says which it is.
    pub trait IsAChannel {
        type Kind;

        fn __kind(&self) -> Self::Kind;
    }

    impl<P, R, T, A, B> IsAChannel for &Methods<P, R, Result<T, A>, Result<T, B>>
    where
        for<'a> &'a R: IntoIterator<Item = T>,
    {
        type Kind = Channel<P, R, T, A, B>;

        fn __kind(&self) -> Self::Kind {
            Channel(Methods { ..**self })
        }
    }

    pub trait IsNoChannel<P> {
        fn __kind(&self) -> Other<P> {
            Other(PhantomData)
        }
    }

    impl<P, R, X, Y> IsNoChannel<P> for Methods<P, R, X, Y> {}
}

pub struct Methods<P, R, X, Y> {
    receiver: fn(&P) -> &R,
    try_recv: fn(&R) -> X,
    recv_timeout: fn(&R, Duration) -> Y,
}

impl<P, R, X, Y> Methods<P, R, X, Y> {
    #[inline]
    pub fn new(receiver: fn(&P) -> &R, try_recv: fn(&R) -> X, recv_timeout: fn(&R, Duration) -> Y) -> Self {
        Self { receiver, try_recv, recv_timeout }
    }
}

/// `P` holds the receiver `R` of values `T`.
pub struct Channel<P, R, T, A, B>(Methods<P, R, Result<T, A>, Result<T, B>>);

impl<P, R, T, A, B> Channel<P, R, T, A, B> {
    pub fn is_receiver(&self) -> Yes {
        Yes
    }

    /// Comes before the user's `recv()`.
    #[inline]
    pub fn wait<E>(&self, holder: &P, source: &Source) -> Waited<Result<T, E>> {
        let receiver = (self.0.receiver)(holder);
        match source.company().map(|_| (self.0.try_recv)(receiver)) {
            None => Waited::Nothing,
            Some(Ok(value)) => Waited::Got(Ok(value)),
            Some(Err(_)) => source.wait(|limit| (self.0.recv_timeout)(receiver, limit).ok().map(Ok)),
        }
    }

    /// In place of a receiver that is given to a `for`.
    pub fn iterate(self, holder: P, source: &Source) -> Receiving<'_, P, Self> {
        Receiving { holder, kind: self, source }
    }

    pub fn borrow<'a>(&self, holder: &'a P) -> &'a P {
        holder
    }

    /// In place of its `iter()`.
    pub fn replace<'a, I>(&self, holder: &'a P, _: I, source: &'a Source) -> Receiving<'a, &'a P, Self> {
        Receiving { holder, kind: Self(Methods { ..self.0 }), source }
    }
}

pub struct Receiving<'a, H, K> {
    holder: H,
    kind: K,
    source: &'a Source,
}

impl<H, K> Is<Input> for Receiving<'_, H, K> {}

impl<H: std::borrow::Borrow<P>, P, R, T, A, B> Iterator for Receiving<'_, H, Channel<P, R, T, A, B>>
where
    for<'a> &'a R: IntoIterator<Item = T>,
{
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        match self.kind.wait::<()>(self.holder.borrow(), self.source) {
            Waited::Got(value) => value.ok(),
            Waited::Nothing => (self.kind.0.receiver)(self.holder.borrow()).into_iter().next(),
            Waited::Left => None,
        }
    }
}

/// Has the methods of a [`Channel`], and changes nothing.
pub struct Other<P>(PhantomData<fn(&P)>);

impl<P> Other<P> {
    pub fn is_receiver(&self) -> No {
        No
    }

    #[inline]
    pub fn wait<X>(&self, _: &P, _: &Source) -> Waited<X> {
        Waited::Nothing
    }

    #[inline]
    pub fn iterate(self, items: P, _: &Source) -> P {
        items
    }

    #[inline]
    pub fn borrow(&self, _: &P) {}

    #[inline]
    pub fn replace<I>(&self, (): (), items: I, _: &Source) -> I {
        items
    }
}
