//! One key's items.

/// Window `w` holds a key's items `w * slide .. w * slide + size`.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub size: usize,
    pub slide: usize,
}

impl Shape {
    /// The first window that isn't complete before item `index`.
    #[inline]
    pub fn first_open(self, index: u64) -> u64 {
        (index + 1).saturating_sub(self.size as u64).div_ceil(self.slide as u64)
    }

    /// The last window that starts at or before item `index`.
    #[inline]
    pub fn last_started(self, index: u64) -> u64 {
        index / self.slide as u64
    }

    /// How many items a key has had when `window` is complete.
    #[inline]
    pub fn end(self, window: u64) -> u64 {
        window.saturating_mul(self.slide as u64).saturating_add(self.size as u64)
    }
}

#[derive(Clone)]
pub(super) struct Series<T> {
    /// The latest items, with no gap. Some may have expired.
    pub items: Vec<T>,
    pub seen: u64,
    /// The value of `seen` at which the next window is complete.
    pub due: u64,
}

impl<T> Series<T> {
    pub fn new(shape: Shape) -> Self {
        Self { items: Vec::new(), seen: 0, due: shape.end(0) }
    }

    #[inline]
    pub fn append(&mut self, item: T, shape: Shape) {
        if self.items.len() == self.items.capacity() {
            self.make_room(shape);
        }
        self.items.push(item);
        self.seen += 1;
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
    #[inline]
    pub fn fire(&mut self, shape: Shape) -> Option<(usize, &[T])> {
        if self.seen != self.due {
            return None;
        }
        self.due = self.due.saturating_add(shape.slide as u64);
        let index = (self.seen - shape.size as u64) / shape.slide as u64;
        Some((index as usize, &self.items[self.items.len() - shape.size..]))
    }
}
