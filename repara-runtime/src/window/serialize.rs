//! Lets windows be a cluster farm's `state`. The form may change with any release, so it is not for storage.

use super::{TimeWindows, Windows};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::hash::{BuildHasher, Hash};

fn table_of<K: Hash, V>(entries: Vec<(K, V)>) -> (RandomState, HashTable<(K, V)>) {
    let (hasher, mut table) = (RandomState::default(), HashTable::with_capacity(entries.len()));
    for entry in entries {
        table.insert_unique(hasher.hash_one(&entry.0), entry, |(key, _)| hasher.hash_one(key));
    }
    (hasher, table)
}

/// For a cluster. The form may change with any release.
impl<K: Serialize, T: Serialize> Serialize for Windows<K, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.shape, Vec::from_iter(&self.table)).serialize(serializer)
    }
}

impl<'de, K: Deserialize<'de> + Hash, T: Deserialize<'de>> Deserialize<'de> for Windows<K, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, entries) = Deserialize::deserialize(deserializer)?;
        let (hasher, table) = table_of(entries);
        Ok(Self { shape, hasher, table })
    }
}

/// For a cluster. The form may change with any release.
impl<K: Serialize, T: Serialize> Serialize for TimeWindows<K, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.span, self.lateness, self.first_open, Vec::from_iter(&self.table)).serialize(serializer)
    }
}

impl<'de, K: Deserialize<'de> + Hash, T: Deserialize<'de>> Deserialize<'de> for TimeWindows<K, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (span, lateness, first_open, entries) = Deserialize::deserialize(deserializer)?;
        let (hasher, table) = table_of(entries);
        Ok(Self { span, lateness, first_open, hasher, table, forgotten: Vec::new() })
    }
}
