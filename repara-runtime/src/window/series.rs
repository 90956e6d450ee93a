//! One key's items.

use crate::sys::prefetch::prefetch;

/// Window `w` holds a key's items `w * slide .. w * slide + size`.
#[derive(Clone, Copy)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Shape {
    pub size: usize,
    pub slide: usize,
}

#[derive(Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Series<T> {
    /// The latest items, with no gap. Some may have expired.
    items: Vec<T>,
    pub seen: u64,
    /// The value of `seen` at which the next window is complete.
    due: u64,
}

impl<T> Series<T> {
    pub fn new(shape: Shape) -> Self {
        Self { items: Vec::new(), seen: 0, due: shape.size as u64 }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn append(&mut self, item: T, shape: Shape) {
        if self.is_full() {
            self.make_room(shape);
        }
        self.items.push(item);
        self.seen += 1;
        // With many keys, the next cache line would otherwise come from main memory while a store waits for it.
        prefetch(self.items.as_ptr_range().end.wrapping_byte_add(64));
    }

    /// Whether the next item will move the others.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_full(&self) -> bool {
        self.items.len() == self.items.capacity()
    }

    /// Tells its buffer from that of every other series, unless the items have no size.
    pub fn address(&self) -> usize {
        self.items.as_ptr().addr()
    }

    /// Goes on in a new buffer, and returns the old one unchanged.
    pub fn renew(&mut self, shape: Shape) -> Vec<T>
    where
        T: Clone,
    {
        let mut items = Vec::with_capacity(shape.size.saturating_add(shape.size / 2));
        items.extend_from_slice(&self.items[self.items.len().saturating_sub(shape.size - 1)..]);
        std::mem::replace(&mut self.items, items)
    }

    /// With half a window to spare, keeping the items contiguous costs two moves for each.
    #[cold]
    fn make_room(&mut self, shape: Shape) {
        let (held, most) = (self.items.len(), shape.size.saturating_add(shape.size / 2));
        if held < most {
            self.items.reserve_exact(held.clamp(1, most - held));
        } else {
            self.items.drain(..=held - shape.size);
        }
    }

    /// The window that the latest item completed, with its number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fire(&mut self, shape: Shape) -> Option<(usize, &[T])> {
        if self.seen != self.due {
            return None;
        }
        self.due = self.due.saturating_add(shape.slide as u64);
        let index = (self.seen - shape.size as u64) / shape.slide as u64;
        Some((index as usize, &self.items[self.items.len() - shape.size..]))
    }
}
