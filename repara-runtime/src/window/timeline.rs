//! One key's items, in the order of their times.

use std::ops::{Deref, Range};
use std::time::Duration;

/// Window `w` holds the times `w * slide .. w * slide + size`, in nanoseconds.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Span {
    pub size: u128,
    pub slide: u128,
}

impl Span {
    /// The first window that ends after `time`.
    pub fn first_open(self, time: Duration) -> u128 {
        time.as_nanos().checked_sub(self.size).map_or(0, |past| past / self.slide + 1)
    }

    /// The windows that hold `time`.
    pub fn holding(self, time: Duration) -> Range<u128> {
        self.first_open(time)..time.as_nanos() / self.slide + 1
    }
}

/// One window that has closed. It is never empty, and derefs to its items in the order of their times.
#[derive(Debug)]
pub struct TimeWindow<'a, K, T> {
    key: &'a K,
    span: Range<Duration>,
    times: &'a [Duration],
    items: &'a [T],
}

impl<'a, K, T> TimeWindow<'a, K, T> {
    /// The key that its items were pushed under.
    #[must_use]
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The first time that it covers.
    #[must_use]
    pub fn start(&self) -> Duration {
        self.span.start
    }

    /// The first time after it.
    #[must_use]
    pub fn end(&self) -> Duration {
        self.span.end
    }

    /// The time of each item.
    #[must_use]
    pub fn times(&self) -> &'a [Duration] {
        self.times
    }
}

impl<K, T> Deref for TimeWindow<'_, K, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items
    }
}

#[derive(Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Timeline<T> {
    times: Vec<Duration>,
    items: Vec<T>,
    /// The windows that closed last. All from its end on are open.
    pub closed: Range<u128>,
}

impl<T> Timeline<T> {
    pub fn new(first_open: u128) -> Self {
        Self { times: Vec::new(), items: Vec::new(), closed: first_open..first_open }
    }

    fn before(&self, nanoseconds: u128) -> usize {
        self.times.partition_point(|time| time.as_nanos() < nanoseconds)
    }

    pub fn insert(&mut self, time: Duration, item: T) {
        let is_in_order = self.times.last().is_none_or(|&last| last <= time);
        let at = if is_in_order { self.times.len() } else { self.before(time.as_nanos() + 1) };
        self.times.insert(at, time);
        self.items.insert(at, item);
    }

    /// Closes the windows before `first_open`. Those that closed earlier are no longer borrowed, so their items can go.
    pub fn close_before(&mut self, first_open: u128, span: Span) {
        let start = self.closed.end.saturating_mul(span.slide);
        // Only once they are half, so that each item is moved once on average.
        if self.times.get(self.times.len() / 2).is_some_and(|middle| middle.as_nanos() < start) {
            let expired = self.before(start);
            self.times.drain(..expired);
            self.items.drain(..expired);
        }
        self.closed = self.closed.end..self.closed.end.max(first_open);
    }

    pub fn has_open_items(&self, span: Span) -> bool {
        self.times.last().is_some_and(|&last| span.holding(last).end > self.closed.end)
    }

    /// Those that closed last. It steps over any number of empty ones at once.
    pub fn windows<'a, K>(&'a self, key: &'a K, span: Span) -> impl Iterator<Item = TimeWindow<'a, K, T>> {
        let mut left = self.closed.clone();
        std::iter::from_fn(move || {
            let first = self.before(left.clone().next()?.saturating_mul(span.slide));
            left.start = left.start.max(span.first_open(*self.times.get(first)?));
            let start = left.next()? * span.slide;
            let (items, time) = (first..self.before(start + span.size), |time: u128| {
                Duration::from_nanos_u128(time.min(Duration::MAX.as_nanos()))
            });
            Some(TimeWindow {
                key,
                span: time(start)..time(start + span.size),
                times: &self.times[items.clone()],
                items: &self.items[items],
            })
        })
    }
}
