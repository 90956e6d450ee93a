//! The types that `return`, `?` and `break` leave a loop with.
//!
//! An iteration is an `async` block whose value is what the function returns. So a `return` needs no rewriting, even if a
//! macro hides it. An iteration that ends in any other way says so, and stays pending.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::ControlFlow::{self, Break, Continue};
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
pub type Never = Infallible;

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

    /// For a value that mustn't be evaluated.
    #[inline]
    pub fn made_by(_: impl FnOnce() -> Self) -> Self {
        Self::NEW
    }

    /// In place of `crossing`, for a target that a `#[map]` never jumps to.
    pub fn never_left(self) -> (Witness<Never>, fn(Never) -> T) {
        (Witness::NEW, |never| match never {})
    }

    /// In place of `crossing`, for a target that only the calling thread jumps to.
    pub fn at_home_only(self) -> (Self, fn(T) -> T) {
        (self, |value| value)
    }

    pub fn conjure(self) -> T {
        unreachable!("only called under `if false`")
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn check(self, value: T) -> T {
        value
    }

    /// Gives the residual of a `?` this return type to convert to.
    pub fn convert(self, residual: impl FnOnce() -> T) -> T {
        residual()
    }

    /// What the statements of a `#[map]` or of a cluster farm returned, if they did.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn poll_once(self, statements: impl Future<Output = T>) -> Option<T> {
        match pin!(statements).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(returned) => Some(returned),
            Poll::Pending => None,
        }
    }
}

/// Splits a value as `?` does. The calling thread's stage uses it to keep an error that isn't `Send` out of the iteration.
#[diagnostic::on_unimplemented(message = "the `?` operator cannot be applied to type `{Self}`")]
pub trait Branch {
    type Output;
    type Residual;

    fn branch(self) -> ControlFlow<Self::Residual, Self::Output>;
}

macro_rules! branches {
    ($([$($generics:tt)*] $whole:ty => $output:ty, $residual:ty { $($pattern:pat => $part:expr),* })*) => {$(
        impl<$($generics)*> Branch for $whole {
            type Output = $output;
            type Residual = $residual;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn branch(self) -> ControlFlow<$residual, $output> {
                match self { $($pattern => $part),* }
            }
        }
    )*};
}

branches! {
    [T, E] Result<T, E> => T, Result<Never, E> { Ok(value) => Continue(value), Err(error) => Break(Err(error)) }
    [T] Option<T> => T, Option<Never> { Some(value) => Continue(value), None => Break(None) }
    [B, C] ControlFlow<B, C> => C, ControlFlow<B, Never> { Continue(value) => Continue(value), Break(value) => Break(Break(value)) }
    [T, E] Poll<Result<T, E>> => Poll<T>, Result<Never, E> {
        Poll::Ready(result) => result.branch().map_continue(Poll::Ready), Poll::Pending => Continue(Poll::Pending)
    }
    [T, E] Poll<Option<Result<T, E>>> => Poll<Option<T>>, Result<Never, E> {
        Poll::Ready(next) => next.transpose().branch().map_continue(Poll::Ready), Poll::Pending => Continue(Poll::Pending)
    }
}

/// Gives a `?` on a `Box<dyn Error>` in another thread's stage one error. The methods of `&&&(witness, away)` take the first
/// trait that applies. The first is there for an error whose type isn't known yet.
pub mod leaving {
    use super::{Never, Witness};
    use crate::iteration::answers::{No, Yes};
    use std::error::Error;

    macro_rules! can_leave {
        ($($name:ident)*) => {$(
            pub trait $name<R> {
                fn __is_stuck(&self) -> No {
                    No
                }

                #[cfg_attr(not(debug_assertions), inline(always))]
                fn __leaves(&self, value: R) -> R {
                    value
                }
            }
        )*};
    }

    can_leave!(HasSendError HasOtherError);

    pub trait HasBoxedError<T> {
        fn __is_stuck(&self) -> Yes {
            Yes
        }

        fn __leaves<R>(&self, _: R) -> Result<T, Never> {
            unreachable!("such a loop is refused")
        }
    }

    impl<T, E: Send, W> HasSendError<Result<T, E>> for &&(Witness<Result<T, E>>, W) {}
    impl<T, U> HasBoxedError<T>
        for &(Witness<Result<T, Box<dyn Error>>>, Witness<Result<U, Box<dyn Error + Send + Sync>>>)
    {
    }
    impl<R, W> HasOtherError<R> for (Witness<R>, W) {}
}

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
