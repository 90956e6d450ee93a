use foldhash::quality::FixedState;
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher};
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
        Self { hash: BuildHasherDefault::<Spread>::default().hash_one(key), of: PhantomData }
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

/// Fibonacci hashing. Keys are often numbers in a row, and it deals those out evenly, where a hash that looks random
/// gives the busiest of 20 workers a sixth more than its share of 3,000 keys.
#[derive(Default)]
struct Spread(u64);

macro_rules! as_u64 {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(&mut self, number: $type) {
            self.write_u64(number as u64);
        }
    )*};
}

impl Hasher for Spread {
    as_u64!(write_u8(u8) write_u16(u16) write_u32(u32) write_usize(usize));

    #[inline]
    fn write_u64(&mut self, number: u64) {
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        self.0 = (self.0.rotate_left(26) ^ number ^ number >> 32).wrapping_mul(GOLDEN);
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.write_u64(FixedState::default().hash_one(bytes));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The busiest of 20 workers' keys, over its fair share of 3,000.
    fn imbalance<K: Hash>(key: impl Fn(u64) -> K) -> f64 {
        let mut counts = [0; 20];
        (0..3000).for_each(|number| counts[Key::of(&key(number)).owner(20)] += 1);
        f64::from(counts.into_iter().max().unwrap()) / 150.0
    }

    #[test]
    fn numbers_in_a_row_are_dealt_evenly() {
        assert!(imbalance(|number| number) < 1.03 && imbalance(|number| number as i16 + 500) < 1.03);
    }

    #[test]
    fn other_keys_are_dealt_no_worse_than_at_random() {
        let strides = [2, 20, 100, 1000, 1024, 86_400, 1_000_000_000, 1 << 32, 1 << 52]
            .map(|stride| imbalance(|number| number * stride));
        let others = [imbalance(|number| format!("key{number}")), imbalance(|number| (number / 50, number % 50))];
        assert!(strides.iter().chain(&others).all(|&ratio| ratio < 1.3), "{strides:?} {others:?}");
    }
}
