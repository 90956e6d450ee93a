//! What is known of a type. This one table serves the macro's refusals, `#[map]` and the headers that any thread may read.
//!
//! A type that isn't listed is *opaque*, and is treated as the worst case.

#![allow(missing_docs, reason = "only generated code names these")]

use crate::window::{TimeWindows, Windows};
use std::borrow::Cow;
use std::collections::{
    BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque, binary_heap, btree_map, btree_set,
    hash_map, hash_set, linked_list, vec_deque,
};
use std::ffi::{CStr, CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex, RwLock, atomic, mpsc};
use std::time::{Duration, Instant, SystemTime};
use std::{array, cell, env, fs, io, iter, net, ops, option, path, result, slice, str, vec};

pub trait Is<Kind> {}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $(: $($group:ident)+)?;)*) => {$(
        $(#[$doc])*
        pub enum $kind {}
        $($(impl $group for $kind {})+)?
    )*};
}

// The groups of kinds that a row of the table may apply to.
pub trait OfNumbers {}
pub trait OfData {}
pub trait OfSimpleIterators {}
pub trait OfIterators {}
pub trait WithClosures {}
pub trait WithBorrows {}
pub trait WithReaders {}

kinds! {
    /// Numbers, text, paths, collections and their iterators, owned or borrowed. Their methods never wait.
    Plain: OfNumbers OfData OfSimpleIterators OfIterators WithBorrows;
    /// Plain data that no `&mut` leads to, or a receiver of std's. What is done to it ends with it.
    Detached: OfNumbers OfData OfSimpleIterators OfIterators;
    /// An iterator that runs none of the user's code unless its items have a `Drop`, so any thread may read it well ahead.
    Simple: OfSimpleIterators;
    /// An iterator that leaves the same behind however far it is taken, apart from what its closures do.
    Inert: OfSimpleIterators OfIterators WithClosures;
    /// An iterator that never waits, apart from what its closures do.
    Ready: OfSimpleIterators OfIterators WithClosures WithBorrows;
    /// The same, or one over a reader.
    Reading: OfSimpleIterators OfIterators WithClosures WithBorrows WithReaders;
    /// The same, or one over a channel whose wait an exit ends.
    Input: OfSimpleIterators OfIterators WithClosures WithBorrows WithReaders;
    /// A collection or a string of std's, owned.
    Collection;
    /// A collection of std's or a number. It takes every item of an iterator that it is made from, or extended by.
    Insatiable: OfNumbers;
    /// An array, a vector or a boxed slice.
    Sequence;
    /// A collection of plain elements.
    HoldsPlain;
    /// A collection of `&mut`s.
    HoldsBorrows;
    /// A lock, a cell or an atomic.
    Cell;
    /// An atomic or a `Cell`, whose value can be looked at without a wait or a change.
    Flag;
    /// A string of std's, with or without its number.
    Text;
    /// A `&mut`.
    Exclusive;
    /// A `&`.
    Shared;
    AnyIterator;
    /// A reference, or a common holder of one.
    Borrowing;
    Copyable;
}

/// Each row is `[generics] type`. `Kind` stands for every kind of the group.
macro_rules! table {
    ($(for $kind:ident: $group:ident { $([$($generics:tt)*] $type:ty),* $(,)? })*) => {$($(
        impl<$kind: $group, $($generics)*> Is<$kind> for $type {}
    )*)*};
    ($($kind:ident { $([$($generics:tt)*] $type:ty),* $(,)? })*) => {$($(
        impl<$($generics)*> Is<$kind> for $type {}
    )*)*};
}

table! {
    for Kind: OfNumbers {
        [] f32, [] f64, [] i8, [] i16, [] i32, [] i64, [] i128, [] isize, [] u8, [] u16, [] u32, [] u64, [] u128, [] usize,
    }
    for Kind: OfData {
        [] (), [] bool, [] char, [] std::num::NonZeroUsize, [T: Is<Kind>] std::num::Wrapping<T>,
        [] str, [] Path, [] OsStr, [] CStr, [] CString, [T] [T],
        [] Duration, [] Instant, [] SystemTime, [] net::IpAddr, [] net::SocketAddr,
        [K, T] Windows<K, T>, [K, T] TimeWindows<K, T>,
        [T: Is<Plain> + ?Sized] &T, [T: Is<Plain> + ?Sized] Rc<T>, [T: Is<Plain> + ?Sized] Arc<T>,
        [T: Is<Plain> + ToOwned + ?Sized] Cow<'_, T>, [T: Is<Plain>, F] LazyLock<T, F>,
        [T: Is<Kind>] Option<T>, [T: Is<Kind>, E] Result<T, E>,
        [A: Is<Kind>, B: Is<Kind>] (A, B), [A: Is<Kind>, B: Is<Kind>, C: Is<Kind>] (A, B, C),
        [A: Is<Kind>, B: Is<Kind>, C: Is<Kind>, D: Is<Kind>] (A, B, C, D),
    }
    for Kind: OfSimpleIterators {
        [T] ops::Range<T>, [T] ops::RangeInclusive<T>, [T] vec::IntoIter<T>,
        [T] slice::Iter<'_, T>, [T] slice::IterMut<'_, T>, [T] slice::Windows<'_, T>,
        [T] slice::Chunks<'_, T>, [T] slice::ChunksMut<'_, T>, [T] slice::ChunksExact<'_, T>, [T] slice::ChunksExactMut<'_, T>,
        [T] vec_deque::Iter<'_, T>, [T] hash_set::Iter<'_, T>, [T] btree_set::Iter<'_, T>,
        [K, V] hash_map::Iter<'_, K, V>, [K, V] btree_map::Iter<'_, K, V>,
        [] str::Chars<'_>, [] str::Lines<'_>, [] str::SplitWhitespace<'_>,
        [I: Is<Kind>] iter::Copied<I>, [I: Is<Kind>] iter::Enumerate<I>, [I: Is<Kind>] iter::Rev<I>,
        [I: Is<Kind>] iter::StepBy<I>, [I: Is<Kind>] iter::Take<I>, [I: Is<Kind>, J: Is<Kind>] iter::Zip<I, J>,
    }
    for Kind: OfIterators {
        [T] ops::RangeFrom<T>, [T, const N: usize] array::IntoIter<T, N>, [T] vec::Drain<'_, T>,
        [T] slice::RChunks<'_, T>, [T] slice::RChunksMut<'_, T>, [T] slice::RChunksExact<'_, T>,
        [T] vec_deque::IntoIter<T>, [T] vec_deque::IterMut<'_, T>, [T] vec_deque::Drain<'_, T>,
        [T] linked_list::Iter<'_, T>, [T] linked_list::IterMut<'_, T>, [T] linked_list::IntoIter<T>,
        [T] binary_heap::Iter<'_, T>, [T] binary_heap::IntoIter<T>, [T] binary_heap::Drain<'_, T>,
        [K, V] hash_map::IterMut<'_, K, V>, [K, V] hash_map::IntoIter<K, V>, [K, V] hash_map::Drain<'_, K, V>,
        [K, V] hash_map::Keys<'_, K, V>, [K, V] hash_map::Values<'_, K, V>, [K, V] hash_map::ValuesMut<'_, K, V>,
        [K, V] hash_map::IntoKeys<K, V>, [K, V] hash_map::IntoValues<K, V>,
        [K, V] btree_map::IterMut<'_, K, V>, [K, V] btree_map::IntoIter<K, V>, [K, V] btree_map::Range<'_, K, V>,
        [K, V] btree_map::Keys<'_, K, V>, [K, V] btree_map::Values<'_, K, V>, [K, V] btree_map::ValuesMut<'_, K, V>,
        [K, V] btree_map::IntoKeys<K, V>, [K, V] btree_map::IntoValues<K, V>, [K, V] btree_map::RangeMut<'_, K, V>,
        [T] hash_set::IntoIter<T>, [T] hash_set::Drain<'_, T>, [T, S] hash_set::Union<'_, T, S>,
        [T, S] hash_set::Difference<'_, T, S>, [T, S] hash_set::Intersection<'_, T, S>,
        [T] btree_set::IntoIter<T>, [T] btree_set::Range<'_, T>, [T] btree_set::Union<'_, T>,
        [T] btree_set::Difference<'_, T>, [T] btree_set::Intersection<'_, T>,
        [T] option::Iter<'_, T>, [T] option::IterMut<'_, T>, [T] option::IntoIter<T>,
        [T] result::Iter<'_, T>, [T] result::IntoIter<T>,
        [T] iter::Empty<T>, [T] iter::Once<T>, [T] iter::Repeat<T>, [T] iter::RepeatN<T>,
        [] str::Bytes<'_>, [] str::CharIndices<'_>, [] str::SplitAsciiWhitespace<'_>, [] str::EncodeUtf16<'_>,
        [] std::string::Drain<'_>, [] std::char::ToLowercase, [] std::char::ToUppercase,
        [] path::Ancestors<'_>, [] path::Components<'_>, [] env::Args, [] env::ArgsOs, [] env::Vars, [] fs::ReadDir,
        [I: Is<Kind> + ?Sized] Box<I>, [I: Is<Kind>] iter::Cloned<I>, [I: Is<Kind>] iter::Cycle<I>, [I: Is<Kind>] iter::Fuse<I>,
        [I: Is<Kind>] iter::Skip<I>, [I: Iterator + Is<Kind>] iter::Peekable<I>, [I: Is<Kind>, J: Is<Kind>] iter::Chain<I, J>,
        [I: Iterator<Item: IntoIterator<IntoIter: Is<Kind>>> + Is<Kind>] iter::Flatten<I>,
    }
    for Kind: WithClosures {
        [F] iter::FromFn<F>, [F] iter::OnceWith<F>, [F] iter::RepeatWith<F>, [T, F] iter::Successors<T, F>,
        [T, F] slice::ChunkBy<'_, T, F>, [T, F] slice::ChunkByMut<'_, T, F>,
        [T, F: FnMut(&T) -> bool] slice::Split<'_, T, F>, [T, F: FnMut(&T) -> bool] slice::SplitInclusive<'_, T, F>,
        [I: Is<Kind>, F] iter::Filter<I, F>, [I: Is<Kind>, F] iter::FilterMap<I, F>, [I: Is<Kind>, F] iter::Inspect<I, F>,
        [I: Is<Kind>, F] iter::Map<I, F>, [I: Is<Kind>, F] iter::MapWhile<I, F>, [I: Is<Kind>, S, F] iter::Scan<I, S, F>,
        [I: Is<Kind>, F] iter::SkipWhile<I, F>, [I: Is<Kind>, F] iter::TakeWhile<I, F>,
        [I: Is<Kind>, U: IntoIterator<IntoIter: Is<Kind>>, F] iter::FlatMap<I, U, F>,
    }
    for Kind: WithBorrows { [T: Is<Kind> + ?Sized] &mut T }
    for Kind: WithReaders { [R] io::Bytes<R>, [R] io::Lines<R>, [R] io::Split<R> }
}

table! {
    Detached { [T] mpsc::Receiver<T> }
    Input { [T] mpsc::TryIter<'_, T> }
    Collection { [T] Box<[T]> }
    Insatiable { [T: Is<Insatiable>] &mut T }
    Sequence { [T] Vec<T>, [T, const N: usize] [T; N], [T] Box<[T]>, [T, const N: usize] Box<[T; N]> }
    HoldsPlain { [] str, [T: Is<Plain>] [T] }
    HoldsBorrows {
        [T: ?Sized] Vec<&mut T>, [A, T: ?Sized] Vec<(A, &mut T)>, [T: ?Sized, const N: usize] [&mut T; N],
        [T: ?Sized] VecDeque<&mut T>, [K, T: ?Sized, S] HashMap<K, &mut T, S>, [K, T: ?Sized] BTreeMap<K, &mut T>,
    }
    Cell { [T] cell::Cell<T>, [T: ?Sized] cell::RefCell<T>, [T: ?Sized] Mutex<T>, [T: ?Sized] RwLock<T> }
    Flag { [T] cell::Cell<T> }
    Text { [] str, [] String, [T: Is<Text> + ?Sized] &T, [T: Is<Text>] (usize, T) }
    Exclusive { [T: ?Sized] &mut T }
    Shared { [T: ?Sized] &T }
    Borrowing {
        [T: ?Sized] &T, [T: ?Sized] &mut T, [T: ToOwned + ?Sized] Cow<'_, T>, [] std::fmt::Arguments<'_>,
        [T: Is<Borrowing>] Option<T>, [T: Is<Borrowing>] Vec<T>, [T: Is<Borrowing>, const N: usize] [T; N],
    }
    Copyable { [T: Copy] T }
    AnyIterator { [I: Iterator + ?Sized] I }
}

macro_rules! collections {
    ($([$($generics:tt)*] $type:ty => $element:ty),*) => {$(
        table!(for Kind: OfData { [$($generics)*] $type });
        table!(Collection { [$($generics)*] $type } Insatiable { [$($generics)*] $type });
        impl<$($generics)*> Is<HoldsPlain> for $type where $element: Is<Plain> {}
    )*};
}

collections! {
    [] String => char, [] PathBuf => char, [] OsString => char, [T] Vec<T> => T, [T, const N: usize] [T; N] => T,
    [T] VecDeque<T> => T, [T] LinkedList<T> => T, [T] BinaryHeap<T> => T, [T, S] HashSet<T, S> => T, [T] BTreeSet<T> => T,
    [K, V, S] HashMap<K, V, S> => V, [K, V] BTreeMap<K, V> => V
}

/// The trait of patterns can't be named, so each has a row.
macro_rules! searches {
    ($($search:ident)*) => {$(
        table! {
            for Kind: OfIterators {
                [] str::$search<'_, char>, [] str::$search<'_, &str>, [] str::$search<'_, &String>, [] str::$search<'_, &[char]>,
                [const N: usize] str::$search<'_, [char; N]>, [const N: usize] str::$search<'_, &[char; N]>,
            }
            for Kind: WithClosures { [F: FnMut(char) -> bool] str::$search<'_, F> }
        }
    )*};
}

searches!(MatchIndices Matches RSplit Split SplitInclusive SplitN SplitTerminator);

macro_rules! atomics {
    ($($atomic:ident)*) => {$(table!(Cell { [] atomic::$atomic } Flag { [] atomic::$atomic });)*};
}

atomics!(AtomicBool AtomicI8 AtomicI16 AtomicI32 AtomicI64 AtomicIsize AtomicU8 AtomicU16 AtomicU32 AtomicU64 AtomicUsize);

macro_rules! behind_pointers {
    ($($kind:ident)*) => {$(
        table!($kind {
            [T: Is<$kind> + ?Sized] &T, [T: Is<$kind> + ?Sized] &mut T, [T: Is<$kind> + ?Sized] Box<T>,
            [T: Is<$kind> + ?Sized] Rc<T>, [T: Is<$kind> + ?Sized] Arc<T>, [T: Is<$kind>, F] LazyLock<T, F>,
        });
    )*};
}

behind_pointers!(Cell Flag HoldsPlain);
