//! Symbols are opaque text. Each is stored once, and travels, hashes and compares as a number.

use foldhash::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, RwLock};

/// Ordered by first appearance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(u32);

#[derive(Default)]
struct Names {
    by_number: Vec<Arc<str>>,
    by_name: HashMap<Arc<str>, Symbol>,
}

static NAMES: LazyLock<RwLock<Names>> = LazyLock::new(RwLock::default);
const NEVER_POISONED: &str = "nothing panics while the names are locked";

impl Symbol {
    pub fn new(name: &str) -> Self {
        if let Some(&known) = NAMES.read().expect(NEVER_POISONED).by_name.get(name) {
            return known;
        }
        let Names { by_number, by_name } = &mut *NAMES.write().expect(NEVER_POISONED);
        *by_name.entry(name.into()).or_insert_with_key(|name| {
            by_number.push(name.clone());
            // Memory runs out long before the numbers do.
            Self(by_number.len() as u32 - 1)
        })
    }

    pub fn name(self) -> Arc<str> {
        NAMES.read().expect(NEVER_POISONED).by_number[self.number()].clone()
    }

    /// Counts from 0, with no gaps.
    pub fn number(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
