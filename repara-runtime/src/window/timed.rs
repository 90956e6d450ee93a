use super::timeline::{Span, TimeWindow, Timeline};
use crate::partition::Partition;
use foldhash::fast::RandomState;
use hashbrown::{HashTable, hash_table::Entry};
use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

/// Windows of a span of time for each key, by the items' own times.
///
/// A time is a `Duration` since any origin that suits, such as 1970. Window *w* covers *w*·slide up to, but without,
/// *w*·slide + size. No clock is read.
///
/// - **A window closes** when its own key gets an item whose time is at or past its end, plus any [`lateness`](Self::lateness).
///   It is then handed out, once, unless it is empty. No key waits for another, so a farm can hold this as `state`.
/// - **An item that comes out of order** joins those of its windows that are still open. If all have closed, it is [`Late`],
///   and is given back.
/// - **A key that goes quiet** stays open until [`close_until`](Self::close_until) or [`close`](Self::close), which also
///   forget it. A farm may call only the second, for its item's key.
/// - **At the end**, [`close_all`](Self::close_all) hands out the rest.
///
/// ```
/// # use repara_runtime as repara;
/// use repara::window::TimeWindows;
/// use std::time::Duration;
///
/// let (mut windows, mut sums) = (TimeWindows::tumbling(Duration::from_secs(10)), Vec::new());
/// for (key, second, value) in [("a", 1, 5), ("b", 2, 1), ("a", 9, 7), ("a", 12, 3)] {
///     for window in windows.push(key, Duration::from_secs(second), value)? {
///         sums.push((*window.key(), window.iter().sum::<u32>()));
///     }
/// }
/// assert_eq!(sums, [("a", 12)]);
/// assert!(windows.push("a", Duration::from_secs(8), 0).is_err());
/// assert!(windows.close_all().map(|window| (*window.key(), window[0])).eq([("b", 1), ("a", 3)]));
/// # Ok::<(), repara::window::Late<u32>>(())
/// ```
#[derive(Clone)]
pub struct TimeWindows<K, T> {
    pub(super) span: Span,
    pub(super) lateness: Duration,
    /// For every key, also one that is new or forgotten.
    pub(super) first_open: u128,
    pub(super) hasher: RandomState,
    pub(super) table: HashTable<(K, Timeline<T>)>,
    /// What the windows that were last handed out borrow from.
    pub(super) forgotten: Vec<(K, Timeline<T>)>,
}

/// An item whose windows had all closed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Late<T>(pub T);

impl<K, T> TimeWindows<K, T> {
    /// Windows of `size` that start `slide` apart. With a slide above the size, items in the gaps are dropped.
    ///
    /// # Panics
    /// If `size` or `slide` is zero.
    #[must_use]
    #[track_caller]
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        assert!(!size.is_zero() && !slide.is_zero(), "a window's size and slide must be above zero");
        Self::new(Span { size: size.as_nanos(), slide: slide.as_nanos() })
    }

    /// Windows of `size`, each starting where the last ends.
    ///
    /// # Panics
    /// If `size` is zero.
    #[must_use]
    #[track_caller]
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    fn new(span: Span) -> Self {
        let (hasher, table) = (RandomState::default(), HashTable::new());
        Self { span, lateness: Duration::ZERO, first_open: 0, hasher, table, forgotten: Vec::new() }
    }

    /// Keeps each window open for this long past its end, for items that come out of order. The default is zero.
    #[must_use]
    pub fn lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    /// How many keys are remembered.
    #[must_use]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether no key is remembered.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }
}

impl<K: Hash + Eq, T> TimeWindows<K, T> {
    /// Adds an item, and returns the windows of its key that this has closed, oldest first.
    ///
    /// # Errors
    /// If every window that holds `time` has closed.
    pub fn push(
        &mut self,
        key: K,
        time: Duration,
        item: T,
    ) -> Result<impl Iterator<Item = TimeWindow<'_, K, T>>, Late<T>> {
        let (span, lateness, holding) = (self.span, self.lateness, self.span.holding(time));
        let first_open = self.first_open;
        let entry = self.entry(&key);
        let first_open = if let Entry::Occupied(known) = &entry { known.get().1.closed.end } else { first_open };
        if !holding.is_empty() && holding.end <= first_open {
            return Err(Late(item));
        }
        let (key, timeline) = entry.or_insert_with(|| (key, Timeline::new(first_open))).into_mut();
        timeline.close_before(span.first_open(time.saturating_sub(lateness)), span);
        if !holding.is_empty() {
            timeline.insert(time, item);
        }
        Ok(timeline.windows(key, span))
    }

    fn entry(&mut self, key: &K) -> Entry<'_, (K, Timeline<T>)> {
        let Self { table, hasher, .. } = self;
        table.entry(hasher.hash_one(key), |(other, _)| other == key, |(other, _)| hasher.hash_one(other))
    }

    /// Closes all the windows of one key, and forgets it. Its next item is taken as a new key's first.
    pub fn close<Q>(&mut self, key: &Q) -> impl Iterator<Item = TimeWindow<'_, K, T>> + use<'_, K, T, Q>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let found = self.table.find_entry(self.hasher.hash_one(key), |(other, _)| other.borrow() == key);
        self.forgotten = Vec::from_iter(found.ok().map(|found| found.remove().0));
        let span = self.span;
        self.forgotten.iter_mut().flat_map(move |(key, timeline)| {
            timeline.close_before(u128::MAX, span);
            timeline.windows(key, span)
        })
    }
}

impl<K: Ord, T> TimeWindows<K, T> {
    /// Closes every key's windows that end by `time`, and forgets the keys that have nothing left. The windows come by
    /// their ends, and then by key. Later items for them are [`Late`].
    pub fn close_until(&mut self, time: Duration) -> impl Iterator<Item = TimeWindow<'_, K, T>> {
        self.first_open = self.first_open.max(self.span.first_open(time));
        self.close_before(self.first_open)
    }

    /// Closes all the windows, in the order of [`close_until`](Self::close_until), and forgets every key.
    pub fn close_all(&mut self) -> impl Iterator<Item = TimeWindow<'_, K, T>> {
        self.close_before(u128::MAX)
    }

    fn close_before(&mut self, first_open: u128) -> impl Iterator<Item = TimeWindow<'_, K, T>> {
        let span = self.span;
        let spent = self.table.extract_if(|(_, timeline)| {
            timeline.close_before(first_open, span);
            // A key that is ahead must go on knowing which of its windows have closed.
            !timeline.has_open_items(span) && timeline.closed.end <= first_open
        });
        self.forgotten = spent.collect();
        let mut windows: Vec<_> =
            self.table.iter().chain(&self.forgotten).flat_map(|(key, timeline)| timeline.windows(key, span)).collect();
        windows.sort_unstable_by_key(|window| (window.start(), window.key()));
        windows.into_iter()
    }
}

impl<K: Hash + Eq, T> Partition for TimeWindows<K, T> {
    type Key = K;

    fn empty(&self) -> Self {
        Self { lateness: self.lateness, first_open: self.first_open, ..Self::new(self.span) }
    }

    fn move_entries(&mut self, parts: &mut [Self], mut part_of: impl FnMut(&K) -> usize) {
        for (key, timeline) in std::mem::take(&mut self.table) {
            parts[part_of(&key)].entry(&key).insert((key, timeline));
        }
    }

    fn move_entry<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, to: &mut Self) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        if let Ok(found) = self.table.find_entry(self.hasher.hash_one(key), |(other, _)| other.borrow() == key) {
            let ((key, timeline), _) = found.remove();
            to.entry(&key).insert((key, timeline));
        }
        Some(self.table.len())
    }
}

impl<K, T> fmt::Debug for TimeWindows<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimeWindows")
            .field("span", &self.span)
            .field("lateness", &self.lateness)
            .field("keys", &self.len())
            .finish()
    }
}

impl<T> fmt::Debug for Late<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Late(..)")
    }
}

impl<T> fmt::Display for Late<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an item came after all its windows had closed")
    }
}

impl<T> std::error::Error for Late<T> {}
