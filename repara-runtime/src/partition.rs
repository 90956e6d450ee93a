//! Keyed state.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

/// Keyed state that a farm can split among its workers and merge back: what `state(..)` takes.
///
/// ```
/// # use repara_runtime as repara;
/// use repara::Partition;
/// use std::collections::HashMap;
///
/// struct Accounts {
///     overdraft: i64,
///     balances: HashMap<u32, i64>,
/// }
///
/// impl Partition for Accounts {
///     type Key = u32;
///
///     fn empty(&self) -> Self {
///         Self { overdraft: self.overdraft, balances: HashMap::new() }
///     }
///
///     fn move_entries(&mut self, parts: &mut [Self], mut part_of: impl FnMut(&u32) -> usize) {
///         for (account, balance) in self.balances.drain() {
///             parts[part_of(&account)].balances.insert(account, balance);
///         }
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be split among a farm's workers",
    label = "not keyed state",
    note = "`state` takes a `HashMap`, `BTreeMap`, `HashSet`, `BTreeSet`, `Windows`, or a type that implements `repara::Partition`"
)]
pub trait Partition: Sized {
    /// What entries are stored under. A farm's routing key must be a borrowed form of it.
    type Key: Hash + ?Sized;

    /// A value with the same settings and no entries.
    #[must_use]
    fn empty(&self) -> Self;

    /// Moves every entry to `parts[part_of(key)]`. This serves both to split and to merge.
    fn move_entries(&mut self, parts: &mut [Self], part_of: impl FnMut(&Self::Key) -> usize);

    /// Moves the entry of one key to `to`, if there is one, and returns how many entries are left.
    ///
    /// With this, a short loop over a large state costs only what it touches. Without it, as by default, the answer is
    /// `None`, and the whole state is split as soon as the loop has helpers.
    fn move_entry<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, to: &mut Self) -> Option<usize>
    where
        Self::Key: Borrow<Q>,
    {
        let _ = (key, to);
        None
    }
}

fn deal<C, E>(whole: &mut C, parts: &mut [C], mut part_of: impl FnMut(&E) -> usize)
where
    C: Partition + IntoIterator<Item = E> + Extend<E>,
{
    for entry in std::mem::replace(whole, whole.empty()) {
        parts[part_of(&entry)].extend([entry]);
    }
}

impl<K: Hash + Eq, V, S: BuildHasher + Clone> Partition for HashMap<K, V, S> {
    type Key = K;

    fn empty(&self) -> Self {
        Self::with_hasher(self.hasher().clone())
    }

    fn move_entries(&mut self, parts: &mut [Self], mut part_of: impl FnMut(&K) -> usize) {
        deal(self, parts, |(key, _)| part_of(key));
    }

    fn move_entry<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, to: &mut Self) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        to.extend(self.remove_entry(key));
        Some(self.len())
    }
}

impl<K: Hash + Eq, S: BuildHasher + Clone> Partition for HashSet<K, S> {
    type Key = K;

    fn empty(&self) -> Self {
        Self::with_hasher(self.hasher().clone())
    }

    fn move_entries(&mut self, parts: &mut [Self], part_of: impl FnMut(&K) -> usize) {
        deal(self, parts, part_of);
    }

    fn move_entry<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, to: &mut Self) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        to.extend(self.take(key));
        Some(self.len())
    }
}

impl<K: Hash + Ord, V> Partition for BTreeMap<K, V> {
    type Key = K;

    fn empty(&self) -> Self {
        Self::new()
    }

    fn move_entries(&mut self, parts: &mut [Self], mut part_of: impl FnMut(&K) -> usize) {
        deal(self, parts, |(key, _)| part_of(key));
    }
}

impl<K: Hash + Ord> Partition for BTreeSet<K> {
    type Key = K;

    fn empty(&self) -> Self {
        Self::new()
    }

    fn move_entries(&mut self, parts: &mut [Self], part_of: impl FnMut(&K) -> usize) {
        deal(self, parts, part_of);
    }
}
