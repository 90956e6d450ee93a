//! Checks that a farm looks up only its item's key in `state`. Its shard has no other, or none that it can rely on.

use super::exits::Witness;
use crate::scheduler::Key;
use crate::window::{TimeWindows, Windows};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;

/// A collection whose methods are known to take the key first.
pub trait Standard {}

impl<P: Standard> Standard for &mut P {}
impl<K, V, S> Standard for HashMap<K, V, S> {}
impl<K, S> Standard for HashSet<K, S> {}
impl<K, V> Standard for BTreeMap<K, V> {}
impl<K> Standard for BTreeSet<K> {}
impl<K, T> Standard for Windows<K, T> {}
impl<K, T> Standard for TimeWindows<K, T> {}

/// The statement may move its key, so only the hash is kept. There is none if no other key can be given.
#[derive(Clone, Copy)]
pub struct OwnKey(Option<u64>);

impl OwnKey {
    #[track_caller]
    #[inline]
    pub fn check<Q: Hash>(self, key: Q, state: &str) -> Q {
        assert!(
            self.0.is_none_or(|own| Key::of(&key).hash == own),
            "a farm may touch only its item's key in `{state}`, the one given to `hash(..)`, and this is another: \
             use `{state}` in a sequential stage instead"
        );
        key
    }
}

/// For the user's own `Partition`, whose methods may mean anything.
#[derive(Clone, Copy)]
pub struct AnyKey;

impl AnyKey {
    #[inline]
    pub fn check<Q>(self, key: Q, _: &str) -> Q {
        key
    }
}

/// `(&&witness).__own_key(..)` takes the first of these that applies.
pub trait ChecksKeys {
    #[inline]
    fn __own_key<Q: Hash + ?Sized>(&self, key: &Q, may_differ: bool) -> OwnKey {
        OwnKey(may_differ.then(|| Key::of(key).hash))
    }
}

impl<P: Standard> ChecksKeys for &Witness<P> {}

pub trait TakesAnyKey {
    fn __own_key<Q: ?Sized>(&self, _: &Q, _: bool) -> AnyKey {
        AnyKey
    }
}

impl<P> TakesAnyKey for Witness<P> {}
