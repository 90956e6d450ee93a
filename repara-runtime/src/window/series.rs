//! One key's items.

use crate::sys::prefetch::prefetch;

/// With thousands of keys, each buffer's end is on a page that the processor has forgotten, and a write there takes some
/// 40 ns. So once a key has this many bytes, its items are gathered beside those of other keys, and moved a few at a time.
const PAGE: usize = 4096;
const MOST_GATHERED_BYTES: usize = PAGE / 6;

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
    /// With `gathered` after them, these are the latest items, with no gap. Some may have expired.
    items: Vec<T>,
    gathered: Vec<T>,
    pub seen: u64,
    /// The value of `seen` at which the next window is complete.
    due: u64,
}

impl<T> Series<T> {
    pub fn new(shape: Shape) -> Self {
        Self { items: Vec::new(), gathered: Vec::new(), seen: 0, due: shape.size as u64 }
    }

    /// Returns whether the item completes a window. If the buffer's items must move, it calls `before_moving` first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn append(&mut self, item: T, shape: Shape, before_moving: impl FnOnce(&mut Self)) -> bool {
        if self.gathered.len() < self.gathered.capacity() && self.seen + 1 != self.due && size_of::<T>() > 0 {
            self.gathered.push(item);
            // The next cache line would otherwise come from main memory while a store waits for it.
            prefetch(self.gathered.as_ptr_range().end.wrapping_byte_add(64));
        } else {
            if !self.has_room() {
                before_moving(self);
                self.make_room(shape);
            }
            if !self.gathered.is_empty() {
                self.items.append(&mut self.gathered);
            }
            self.items.push(item);
            prefetch(self.items.as_ptr_range().end.wrapping_byte_add(64));
        }
        self.seen += 1;
        self.seen == self.due
    }

    /// For the gathered items, and one more.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn has_room(&self) -> bool {
        self.items.capacity() - self.items.len() > self.gathered.len()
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
        let coming = self.gathered.len() + 1;
        if self.has_room() {
            return;
        } else if held + coming > most {
            self.items.drain(..held + coming - shape.size);
        }
        self.items.reserve_exact((2 * held).clamp(self.items.len() + coming, most) - self.items.len());
        if size_of_val(&*self.items) >= PAGE && self.gathered.capacity() < shape.slide - 1 {
            let wanted = (shape.slide - 1).min(MOST_GATHERED_BYTES / size_of::<T>());
            self.gathered.reserve_exact(wanted - self.gathered.len());
        }
    }

    /// The window that the latest item has completed, with its number.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fire(&mut self, shape: Shape) -> (usize, &[T]) {
        self.due = self.due.saturating_add(shape.slide as u64);
        let index = (self.seen - shape.size as u64) / shape.slide as u64;
        (index as usize, &self.items[self.items.len() - shape.size..])
    }
}
