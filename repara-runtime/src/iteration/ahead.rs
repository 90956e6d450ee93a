//! Lets the compiler say whether a loop changes a variable, for the refusals that the macro can't decide from syntax.
//!
//! Each answer is an [`Access`]. The macro gives it to a function of its own, whose bound fails with the message.

use super::exits::Witness;
use super::lend::{Access, Changed, Read};
use std::collections::{btree_map, hash_map, vec_deque};
use std::ops::{Deref, DerefMut, Range, RangeInclusive};
use std::sync::atomic::*;
use std::sync::{Arc, Mutex, RwLock};
use std::{array, iter, slice, vec};

/// Stands for a variable in a copy of a `for`'s header that never runs. As a `Handle` does, it learns of any change.
pub struct Spy<T: ?Sized, M>(Access<M>, Witness<Box<T>>);

impl<T: ?Sized, M> Spy<T, M> {
    pub fn on(_: &T, access: Access<M>) -> Self {
        Self(access, Witness::NEW)
    }

    /// It is no method, which would hide one of the variable's.
    pub fn access(spy: &Self) -> Access<M>
    where
        M: Copy,
    {
        spy.0
    }
}

impl<T: ?Sized, M> Deref for Spy<T, M> {
    type Target = T;

    fn deref(&self) -> &T {
        unreachable!("the copy never runs")
    }
}

impl<T: ?Sized> DerefMut for Spy<T, Changed> {
    fn deref_mut(&mut self) -> &mut T {
        unreachable!("the copy never runs")
    }
}

/// Gives the copy the types that the loop's body has settled.
pub fn has_the_items_of<I: Iterator>(_: &I, _copy: impl IntoIterator<Item = I::Item>) {}

/// An iterator that leaves the same behind, however far it has been taken.
pub trait Inert {}

macro_rules! inert {
    ($([$($generics:tt)*] $type:ty,)*) => {$(impl<$($generics)*> Inert for $type {})*};
}

inert! {
    [T] Range<T>, [T] RangeInclusive<T>, [T, const N: usize] array::IntoIter<T, N>,
    [T] vec::IntoIter<T>, [T] vec::Drain<'_, T>, [T] vec_deque::IntoIter<T>, [T] vec_deque::Drain<'_, T>,
    [T] slice::Iter<'_, T>, [T] slice::IterMut<'_, T>, [T] vec_deque::IterMut<'_, T>,
    [T] slice::Chunks<'_, T>, [T] slice::ChunksMut<'_, T>, [T] slice::ChunksExactMut<'_, T>,
    [K, V] hash_map::IterMut<'_, K, V>, [K, V] hash_map::Drain<'_, K, V>, [K, V] btree_map::IterMut<'_, K, V>,
    [I: Inert] iter::Enumerate<I>, [I: Inert] iter::Rev<I>, [I: Inert] iter::Skip<I>, [I: Inert] iter::Take<I>,
    [I: Inert] iter::StepBy<I>, [I: Inert] iter::Copied<I>, [I: Inert] iter::Cloned<I>,
    [A: Inert, B: Inert] iter::Zip<A, B>, [A: Inert, B: Inert] iter::Chain<A, B>,
}

/// It can be changed through a shared reference.
pub trait Shared {}

macro_rules! shared {
    ($($atomic:ty)*; $($lock:ident)*; $($pointer:ty)*) => {
        $(impl Shared for $atomic {})*
        $(impl<T: ?Sized> Shared for $lock<T> {})*
        $(impl<T: Shared + ?Sized> Shared for $pointer {})*
    };
}

shared!(AtomicBool AtomicU8 AtomicU16 AtomicU32 AtomicU64 AtomicUsize AtomicI32 AtomicI64 AtomicIsize; Mutex RwLock; &T Arc<T> Box<T>);

/// Of each pair, a method of `&&witness` takes the first that applies.
pub mod methods {
    use super::*;

    pub trait IsInert {
        fn __unless_inert<M>(&self, _: Access<M>) -> Access<Read> {
            Access(0)
        }
    }

    impl<I: Inert> IsInert for &Witness<I> {}

    pub trait IsNotInert {
        fn __unless_inert<M>(&self, access: Access<M>) -> Access<M> {
            access
        }
    }

    impl<I> IsNotInert for Witness<I> {}

    pub trait IsShared {
        fn __if_shared(&self) -> Access<Changed> {
            Access(0)
        }
    }

    impl<T: Shared> IsShared for &Witness<T> {}

    pub trait IsNotShared {
        fn __if_shared(&self) -> Access<Read> {
            Access(0)
        }
    }

    impl<T> IsNotShared for Witness<T> {}
}
