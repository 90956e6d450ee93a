//! Lets other threads read a window while its key's next items are pushed. On one host this is the multicast of
//! `on_the_fly`, with no copy.
//!
//! A key's buffer is only appended to, so a view of its earlier items stays valid. When the buffer is full and still has
//! readers, it is left to them, and the key goes on in a new one.

#![allow(unsafe_code, reason = "one thread appends to a buffer while others read its earlier items")]

use super::series::{Series, Shape};
use super::{Window, Windows};
use foldhash::HashMap;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

/// What the readers of one buffer share.
struct Readers<K, T> {
    /// The table's own may move.
    key: K,
    /// The buffer, once its key has left it.
    retired: OnceLock<Vec<T>>,
}

/// A complete window, without a lifetime.
pub struct View<K, T> {
    key: NonNull<K>,
    index: usize,
    items: NonNull<[T]>,
    _readers: Option<Arc<Readers<K, T>>>,
}

// SAFETY: it shares the key and the items, and may be the last to own them.
unsafe impl<K: Send + Sync, T: Send + Sync> Send for View<K, T> {}
// SAFETY: it gives out only shared references to the key and the items.
unsafe impl<K: Send + Sync, T: Send + Sync> Sync for View<K, T> {}

impl<K, T> View<K, T> {
    /// What the farm's statement is handed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn window(&self) -> Window<'_, K, T> {
        // SAFETY: whoever made the view has promised that these are still there, and unchanged.
        unsafe { Window::new(self.key.as_ref(), self.index, self.items.as_ref()) }
    }
}

/// A full window that stays as it is while more items are pushed, and that can go to another thread.
pub struct SharedWindow<'a, K, T>(View<K, T>, PhantomData<&'a ()>);

impl<K, T> SharedWindow<'_, K, T> {
    /// Its key, its number and its items.
    #[inline]
    #[must_use]
    pub fn get(&self) -> Window<'_, K, T> {
        self.0.window()
    }
}

/// [`Windows`] whose windows can cross a cut without a copy. [`Windows::share`] makes it.
pub struct SharedWindows<'a, K, T> {
    pub(crate) windows: &'a mut Windows<K, T>,
    /// By the buffer's address.
    readers: HashMap<usize, Arc<Readers<K, T>>>,
}

impl<K, T> Windows<K, T> {
    /// For a loop that pushes in one stage, and reads the window in a later one. If that is a farm straight after the push,
    /// `on_the_fly` does the same.
    ///
    /// Items are cloned only when a key's buffer is full while one of its windows is still held.
    ///
    /// ```
    /// # use repara_runtime as repara;
    /// let mut windows = repara::window::Windows::count(2, 1);
    /// let mut shared = windows.share();
    /// let all: Vec<_> = (1..=4).filter_map(|n| shared.push("key", n)).collect();
    /// assert_eq!(Vec::from_iter(all.iter().map(|window| window.get().to_vec())), [[1, 2], [2, 3], [3, 4]]);
    /// ```
    #[must_use]
    pub fn share(&mut self) -> SharedWindows<'_, K, T> {
        SharedWindows { windows: self, readers: HashMap::default() }
    }
}

impl<'a, K: Hash + Eq + Clone, T: Clone> SharedWindows<'a, K, T> {
    /// As [`Windows::push`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(&mut self, key: K, item: T) -> Option<SharedWindow<'a, K, T>> {
        // SAFETY: its lifetime keeps the windows borrowed. Whoever calls `forget_readers` doesn't call this.
        unsafe { self.push_for_view(key, item) }.map(|view| SharedWindow(view, PhantomData))
    }

    /// # Safety
    /// The view is dropped before the next push, and none from `push_for_view` is alive.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn push_alone(&mut self, key: K, item: T) -> Option<View<K, T>> {
        let Window { key, index, items } = self.windows.push(key, item)?;
        Some(View { key: key.into(), index, items: items.into(), _readers: None })
    }

    /// # Safety
    /// The view is dropped while the windows are still borrowed, and before `forget_readers` is called.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn push_for_view(&mut self, key: K, item: T) -> Option<View<K, T>> {
        let shape = self.windows.shape;
        let (key, series) = self.windows.entry(key);
        let is_complete = series.append(item, shape, |series| Self::leave_to_readers(&mut self.readers, series, shape));
        is_complete.then(|| Self::view(&mut self.readers, key, series, shape))
    }

    #[inline(never)]
    fn view(all: &mut HashMap<usize, Arc<Readers<K, T>>>, key: &K, series: &mut Series<T>, shape: Shape) -> View<K, T> {
        let address = series.address();
        let (index, items) = series.fire(shape);
        let new = || Arc::new(Readers { key: key.clone(), retired: OnceLock::new() });
        let readers = if size_of::<T>() == 0 { new() } else { all.entry(address).or_insert_with(new).clone() };
        View { key: NonNull::from(&readers.key), index, items: items.into(), _readers: Some(readers) }
    }

    #[cold]
    fn leave_to_readers(all: &mut HashMap<usize, Arc<Readers<K, T>>>, series: &mut Series<T>, shape: Shape) {
        let Some(readers) = all.get_mut(&series.address()) else { return };
        let address = series.address();
        if Arc::get_mut(readers).is_none() {
            readers.retired.get_or_init(|| series.renew(shape));
        }
        all.remove(&address);
    }

    /// Call it before `push_alone` follows `push_for_view`, since that may give an address to another key's buffer.
    pub(crate) fn forget_readers(&mut self) {
        self.readers.clear();
    }
}
