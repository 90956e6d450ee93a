use foldhash::quality::FixedState;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

/// The hash of an item's key, which is all that routing and ordering need, so the key itself is only borrowed.
/// `Q` remembers its type, so that it can be checked against the keys of a farm's state.
pub struct Key<Q: ?Sized> {
    pub(crate) hash: u64,
    of: PhantomData<fn(&Q)>,
}

impl<Q: Hash + ?Sized> Key<Q> {
    /// Hashes `key`.
    #[inline]
    pub fn of(key: &Q) -> Self {
        Self { hash: FixedState::default().hash_one(key), of: PhantomData }
    }
}

impl<Q: ?Sized> Key<Q> {
    /// Forgets a type that may borrow from the item.
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub fn untyped(self) -> Key<()> {
        Key { hash: self.hash, of: PhantomData }
    }

    #[inline]
    pub(crate) fn owner(&self, workers: usize) -> usize {
        ((u128::from(self.hash) * workers as u128) >> 64) as usize
    }
}
