//! Keyed windows: [`Windows`] of a number of items, and [`TimeWindows`] of a span of time.

#[cfg(feature = "cluster")]
mod serialize;
mod series;
pub(crate) mod shared;
mod timed;
mod timeline;

pub use shared::{SharedWindow, SharedWindows};
pub use timed::{Late, TimeWindows};
pub use timeline::TimeWindow;

use crate::partition::Partition;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use series::{Series, Shape};
use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::{fmt, ops::Deref};

/// A sliding window for each key.
///
/// A key's memory grows with its items, up to one and a half windows and at most 700 bytes more. From then on a push
/// allocates nothing.
///
/// ```
/// # use repara_runtime as repara;
/// let mut windows = repara::window::Windows::count(3, 2);
/// let sums: Vec<u32> = (1..=7).filter_map(|n| windows.push("key", n).map(|window| window.iter().sum())).collect();
/// assert_eq!(sums, [1 + 2 + 3, 3 + 4 + 5, 5 + 6 + 7]);
/// ```
#[derive(Clone)]
pub struct Windows<K, T> {
    shape: Shape,
    hasher: RandomState,
    table: HashTable<(K, Series<T>)>,
}

/// One full window. It derefs to its items, oldest first.
#[derive(Debug)]
pub struct Window<'a, K, T> {
    key: &'a K,
    index: usize,
    items: &'a [T],
}

impl<K, T> Windows<K, T> {
    /// Windows of `size` items that start `slide` items apart. A slide above the size leaves gaps.
    ///
    /// # Panics
    /// If `size` or `slide` is 0.
    #[must_use]
    #[track_caller]
    pub fn count(size: usize, slide: usize) -> Self {
        assert!(size > 0, "a window's size must be at least 1");
        assert!(slide > 0, "a window's slide must be at least 1");
        Self { shape: Shape { size, slide }, hasher: RandomState::default(), table: HashTable::new() }
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn size_and_slide(&self) -> (usize, usize) {
        (self.shape.size, self.shape.slide)
    }

    /// How many keys have been pushed.
    #[must_use]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether nothing has been pushed.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Each key with the number of items pushed under it, in no particular order.
    pub fn counts(&self) -> impl Iterator<Item = (&K, u64)> {
        self.table.iter().map(|(key, series)| (key, series.seen))
    }
}

impl<K: Hash + Eq, T> Windows<K, T> {
    /// Adds an item. Returns a window on the key's `size`-th item, and on every `slide`-th after it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, key: K, item: T) -> Option<Window<'_, K, T>> {
        let shape = self.shape;
        let (key, series) = self.entry(key);
        series.append(item, shape, |_| {}).then(|| series.fire(shape)).map(|(index, items)| Window {
            key,
            index,
            items,
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn entry(&mut self, key: K) -> &mut (K, Series<T>) {
        let hash = self.hasher.hash_one(&key);
        match self.table.find_bucket_index(hash, |(other, _)| *other == key) {
            Some(bucket) => self.table.get_bucket_mut(bucket).expect("it was just found"),
            None => self.insert(hash, key),
        }
    }

    #[cold]
    fn insert(&mut self, hash: u64, key: K) -> &mut (K, Series<T>) {
        let Self { shape, hasher, table } = self;
        table.insert_unique(hash, (key, Series::new(*shape)), |(other, _)| hasher.hash_one(other)).into_mut()
    }
}

impl<K: Hash + Eq, T> Partition for Windows<K, T> {
    type Key = K;

    fn empty(&self) -> Self {
        Self::count(self.shape.size, self.shape.slide)
    }

    fn move_entries(&mut self, parts: &mut [Self], mut part_of: impl FnMut(&K) -> usize) {
        for (key, series) in std::mem::take(&mut self.table) {
            parts[part_of(&key)].entry(key).1 = series;
        }
    }

    fn move_entry<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, to: &mut Self) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        if let Ok(found) = self.table.find_entry(self.hasher.hash_one(key), |(other, _)| other.borrow() == key) {
            let ((key, series), _) = found.remove();
            to.entry(key).1 = series;
        }
        Some(self.table.len())
    }
}

impl<K, T> fmt::Debug for Windows<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { size, slide } = self.shape;
        f.debug_struct("Windows").field("size", &size).field("slide", &slide).field("keys", &self.len()).finish()
    }
}

impl<'a, K, T> Window<'a, K, T> {
    pub(crate) fn new(key: &'a K, index: usize, items: &'a [T]) -> Self {
        Self { key, index, items }
    }

    /// The window's number among those of its key, from 0.
    #[must_use]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The key that its items were pushed under.
    #[must_use]
    pub fn key(&self) -> &'a K {
        self.key
    }
}

impl<K, T> Deref for Window<'_, K, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items
    }
}
