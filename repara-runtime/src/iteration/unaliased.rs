//! Lets the compiler see that a loop's stores don't change the variables that it reads, as it can in the plain loop.
//!
//! An iteration reaches outer variables through pointers, so it would load them again after each store, and no loop in it
//! would be vectorized. But rustc marks a function's reference parameters as unaliased. So the variables are passed to
//! one function that is never inlined, and the code that is inlined into it gets them from a [`Table`] of those parameters.

use super::cut::{self, Here, Table};
use super::lend::{Lent, Mode};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::{NonNull, null};
use std::task::{Context, Poll};

/// A variable that the loop only reads, one that is lent to a stage, or `()`.
pub trait Variable: Copy {
    /// What is passed while other threads may be in the loop, and while none is.
    type Shared;
    type Exclusive;

    fn shared(self) -> Self::Shared;

    unsafe fn exclusive(self) -> Self::Exclusive;
}

impl Variable for () {
    type Shared = ();
    type Exclusive = ();

    fn shared(self) {}

    unsafe fn exclusive(self) {}
}

impl<T: ?Sized> Variable for &T {
    type Shared = Self;
    type Exclusive = Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn shared(self) -> Self {
        self
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn exclusive(self) -> Self {
        self
    }
}

impl<'a, T: ?Sized + 'a, M: Mode> Variable for Lent<'a, T, M> {
    type Shared = ();
    type Exclusive = M::Borrow<'a, T>;

    fn shared(self) {}

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn exclusive(self) -> M::Borrow<'a, T> {
        // SAFETY: both are one pointer to the variable, and no other thread is using it.
        unsafe { std::mem::transmute_copy(&self) }
    }
}

/// A tuple of twelve variables, or none.
pub trait Variables: Copy {
    /// # Safety
    /// No other thread is in the loop, and `code` reaches the lent variables only through the table.
    unsafe fn inline<R>(self, code: impl FnOnce(Table) -> R) -> R;

    /// `own` is one more parameter, which `code` gets back.
    fn shared<O, R>(self, own: O, code: impl FnOnce(Table, O) -> R) -> R;
}

impl Variables for () {
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn inline<R>(self, code: impl FnOnce(Table) -> R) -> R {
        code(Table::EMPTY)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn shared<O, R>(self, own: O, code: impl FnOnce(Table, O) -> R) -> R {
        pass((), (), (), (), (), (), (), (), (), (), (), (), own, code)
    }
}

macro_rules! variables {
    ($($name:ident $type:ident),*) => {
        #[inline(never)]
        #[allow(clippy::too_many_arguments, reason = "only a parameter of its own is unaliased")]
        fn pass<$($type,)* O, R>($($name: $type,)* own: O, code: impl FnOnce(Table, O) -> R) -> R {
            let table = [$(if size_of::<$type>() == 0 { null() } else { (&raw const $name).cast() }),*];
            code(Table(Some(NonNull::from(&table))), own)
        }

        impl<$($type: Variable),*> Variables for ($($type,)*) {
            #[cfg_attr(not(debug_assertions), inline(always))]
            unsafe fn inline<R>(self, code: impl FnOnce(Table) -> R) -> R {
                let ($($name,)*) = self;
                // SAFETY: no other thread is in the loop.
                unsafe { pass($($name.exclusive(),)* (), #[inline(always)] |table, ()| code(table)) }
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn shared<O, R>(self, own: O, code: impl FnOnce(Table, O) -> R) -> R {
                let ($($name,)*) = self;
                pass($($name.shared(),)* own, code)
            }
        }
    };
}

variables!(a A, b B, c C, d D, e E, f F, g G, h H, i I, j J, k K, l L);

/// A future that nothing points into, so that a `&mut` to it is as unaliased as any other.
#[repr(transparent)]
struct Unshared<F>(MaybeUninit<F>);

impl<F> Unpin for Unshared<F> {}

/// An iteration that has a loop in a farm. On threads, each of its polls is such a call. With `IS_SOURCE_PLAIN`, none of its
/// variables borrows from another at the first cut.
pub struct Unaliased<'a, V, F, const IS_SOURCE_PLAIN: bool> {
    future: F,
    variables: &'a V,
    is_unshared: bool,
}

// SAFETY: the variables that it passes are ones that the future borrows too.
unsafe impl<V, F: Send, const IS_SOURCE_PLAIN: bool> Send for Unaliased<'_, V, F, IS_SOURCE_PLAIN> {}

impl<'a, V, F, const IS_SOURCE_PLAIN: bool> Unaliased<'a, V, F, IS_SOURCE_PLAIN> {
    /// The future has no inner loop of `flatten`, so no other thread points into it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new(variables: &'a V, future: F) -> Self {
        Self { future, variables, is_unshared: true }
    }
}

impl<V: Variables, F: Future, const IS_SOURCE_PLAIN: bool> Future for Unaliased<'_, V, F, IS_SOURCE_PLAIN> {
    type Output = F::Output;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        // SAFETY: it is polled as an iteration, and its future is never moved. Nothing points into that before its first
        // poll, or at the first cut after a plain source.
        unsafe {
            let (own, here) = (self.get_unchecked_mut(), Here::of(context));
            let (future, variables) = (&raw mut own.future, *own.variables);
            if here.is_surely_inline() {
                return Pin::new_unchecked(&mut *future).poll(context);
            }
            let polled = match own.is_unshared {
                true => variables.shared(
                    &mut *future.cast::<Unshared<F>>(),
                    #[inline(always)]
                    move |table, future| {
                        cut::poll(Pin::new_unchecked(future.0.assume_init_mut()), here.with_table(table))
                    },
                ),
                false => variables.shared(
                    future,
                    #[inline(always)]
                    move |table, future| cut::poll(Pin::new_unchecked(&mut *future), here.with_table(table)),
                ),
            };
            own.is_unshared = IS_SOURCE_PLAIN && here.step().next.stage() == 1;
            polled
        }
    }
}
