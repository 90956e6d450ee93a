//! Spreads each key's successive windows over several replicas, which hold only the items of their own windows.
//!
//! Window `w` of a key belongs to replica `(w + hash(key)) % replicas`. Meanwhile the original only counts each key's
//! items. The owner of a key's first open window holds every item that is still needed, so the original gets its
//! contents back from there.

use super::series::{Series, Shape};
use super::{Window, Windows};
use crate::Partition;
use crate::key::Key;
use std::hash::{BuildHasher, Hash};

/// An item's position among those of its key.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    index: u64,
    completes_window: bool,
}

/// The replicas whose windows hold item `index`, or any one if none does. Only the first can complete a window with it.
#[inline]
fn owners<K: Hash>(
    shape: Shape,
    key: &K,
    index: u64,
    replicas: usize,
) -> (Place, usize, impl Iterator<Item = usize> + use<K>) {
    let window = shape.first_open(index);
    let first = ((window + Key::of(key).owner(replicas) as u64) % replicas as u64) as usize;
    let more = shape.last_started(index).saturating_sub(window).min(replicas as u64 - 1) as usize;
    let others =
        (first + 1..first + 1 + more).map(move |owner| if owner < replicas { owner } else { owner - replicas });
    (Place { index, completes_window: index + 1 == shape.end(window) }, first, others)
}

impl<K: Hash + Eq + Clone, T: Clone> Windows<K, T> {
    pub(crate) fn replicate(&mut self, count: usize) -> Vec<Self> {
        let mut replicas: Vec<Self> = (0..count).map(|_| self.empty()).collect();
        for (key, series) in &self.table {
            let (_, first, others) = owners(self.shape, key, series.seen, count);
            for owner in others.chain([first]) {
                let copy = &mut replicas[owner].entry(key.clone()).1;
                // With the same room, so that the next push needn't move them all.
                copy.items.reserve_exact(series.items.capacity());
                copy.items.extend_from_slice(&series.items);
                copy.seen = series.seen;
            }
        }
        self.table.iter_mut().for_each(|(_, series)| series.items = Vec::new());
        replicas
    }

    /// Counts an item, and adds a copy to `copies` for each owner but the first, which it returns.
    #[inline]
    pub(crate) fn assign(
        &mut self,
        key: &K,
        item: &T,
        replicas: usize,
        copies: &mut Vec<(usize, K, T)>,
    ) -> (Place, usize) {
        let shape = self.shape;
        let seen = match self.find(key) {
            Some(series) => &mut series.seen,
            None => &mut self.entry(key.clone()).1.seen,
        };
        let (place, first, others) = owners(shape, key, *seen, replicas);
        // Clones come first: if one panics, the item is nowhere and isn't counted.
        copies.clear();
        copies.extend(others.map(|owner| (owner, key.clone(), item.clone())));
        *seen += 1;
        (place, first)
    }
}

impl<K: Hash + Eq, T> Windows<K, T> {
    #[inline]
    fn find(&mut self, key: &K) -> Option<&mut Series<T>> {
        self.table.find_mut(self.hasher.hash_one(key), |(other, _)| other == key).map(|(_, series)| series)
    }

    /// Adds an item to a replica, and returns the window that it completes in its first owner.
    #[inline]
    pub(crate) fn push_at(&mut self, place: Place, key: K, item: T, is_first_owner: bool) -> Option<Window<'_, K, T>> {
        let shape = self.shape;
        let (key, series) = self.entry(key);
        if series.seen != place.index {
            series.items.clear();
            series.seen = place.index;
        }
        series.append(item, shape);
        series.due = if is_first_owner && place.completes_window { series.seen } else { 0 };
        series.fire(shape).map(|(index, items)| Window { key, index, items })
    }

    pub(crate) fn gather(&mut self, mut replicas: Vec<Self>) {
        for (key, series) in &mut self.table {
            let (_, first, _) = owners(self.shape, key, series.seen, replicas.len());
            if let Some(held) = replicas[first].find(key).filter(|held| held.seen == series.seen) {
                series.items = std::mem::take(&mut held.items);
            }
            series.due = self.shape.end(self.shape.first_open(series.seen));
        }
    }
}
