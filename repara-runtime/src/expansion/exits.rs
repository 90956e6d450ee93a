//! Gives `return`, `?` and `break` real targets inside a stage, and carries their values between threads.
//!
//! A stage's statements are an `async` block that is polled once. If it is ready, they returned; if it is pending, they
//! reached the end. Nothing in them is rewritten, so a `return` that a macro hides works too.

use std::future::Future;
use std::marker::PhantomData;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// How a loop was left. `Outer` is the next labelled loop's `Jump` or, last of all, what the function returns.
pub enum Jump<B, O> {
    Break(B),
    Continue,
    Outer(O),
}

impl<B, O> Jump<B, O> {
    pub fn map<C, P>(self, value: impl FnOnce(B) -> C, outer: impl FnOnce(O) -> P) -> Jump<C, P> {
        match self {
            Self::Break(broken) => Jump::Break(value(broken)),
            Self::Continue => Jump::Continue,
            Self::Outer(jump) => Jump::Outer(outer(jump)),
        }
    }
}

/// The value of a loop that nothing breaks.
pub type Never = std::convert::Infallible;

/// Stands for a type that the macro can't name. `if false { return witness.conjure() }` makes it the return type.
pub struct Witness<T>(PhantomData<fn(T) -> T>);

impl<T> Clone for Witness<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Witness<T> {}

impl<T> Witness<T> {
    pub const NEW: Self = Self(PhantomData);

    pub fn of(_: &T) -> Self {
        Self::NEW
    }

    /// In place of `crossing`, for a target that only the calling thread jumps to.
    pub fn at_home_only(self) -> (Witness<Never>, fn(Never) -> T) {
        (Witness::NEW, |never| match never {})
    }

    pub fn conjure(self) -> T {
        unreachable!("only called under `if false`")
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn check(self, value: T) -> T {
        value
    }

    /// What the statements returned, if they did.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn poll_once(self, statements: impl Future<Output = T>) -> Option<T> {
        match pin!(statements).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(returned) => Some(returned),
            Poll::Pending => None,
        }
    }
}

pub use std::future::pending;

/// Chooses the type that other threads produce in place of `T`. Each trait sits behind one reference fewer than the one
/// before it, so `(&&&&&&&witness).__crossing()` takes the first that applies.
pub mod crossing {
    use super::Witness;
    use std::error::Error;

    /// Has no value, so a stage off the calling thread that returns one gets a type error with this name in it.
    pub enum ReturnTypeIsNotSend {}

    fn absurd<T>(value: ReturnTypeIsNotSend) -> T {
        match value {}
    }

    type Boxed<'a> = Box<dyn Error + 'a>;
    type Sendable<'a> = Box<dyn Error + Send + Sync + 'a>;

    macro_rules! crossings {
        ($($name:ident[$($generics:tt)*] ($($refs:tt)*) $home:ty => $away:ty, $back:expr;)*) => {$(
            pub trait $name {
                type Home;
                type Away;

                fn __crossing(&self) -> (Witness<Self::Away>, fn(Self::Away) -> Self::Home);
            }

            impl<$($generics)*> $name for $($refs)* Witness<$home> {
                type Home = $home;
                type Away = $away;

                fn __crossing(&self) -> (Witness<$away>, fn($away) -> $home) {
                    (Witness::NEW, $back)
                }
            }
        )*};
    }

    crossings! {
        __Whole[T: Send] (& & & & & &) T => T, |value| value;
        __BoxedError['a, T: Send] (& & & & &) Result<T, Boxed<'a>> => Result<T, Sendable<'a>>,
            |result| result.map_err(|error| error as Boxed);
        __OnlyBoxedError['a, T] (& & & &) Result<T, Boxed<'a>> => Result<ReturnTypeIsNotSend, Sendable<'a>>,
            |result| result.map(absurd).map_err(|error| error as Boxed);
        __OnlyError[T, E: Send] (& & &) Result<T, E> => Result<ReturnTypeIsNotSend, E>, |result| result.map(absurd);
        __OnlyOk[T: Send, E] (& &) Result<T, E> => Result<T, ReturnTypeIsNotSend>, |result| result.map_err(absurd);
        __OnlyNone[T] (&) Option<T> => Option<ReturnTypeIsNotSend>, |option| option.map(absurd);
        __Nothing[T] () T => ReturnTypeIsNotSend, absurd;
    }
}
