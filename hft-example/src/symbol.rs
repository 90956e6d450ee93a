//! Symbols are opaque text. Each is stored once, and travels, hashes and compares as a number.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::{Arc, LazyLock, RwLock};
use unicode_normalization::UnicodeNormalization;

/// Ordered by number, which says nothing of the name. A cluster's workers know only the number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Symbol(u32);

#[derive(Default)]
struct Names {
    by_number: Vec<Arc<str>>,
    by_name: HashMap<Arc<str>, Symbol>,
}

static NAMES: LazyLock<RwLock<Names>> = LazyLock::new(RwLock::default);
const NEVER_POISONED: &str = "nothing panics while the names are locked";

pub const MOST: usize = 10_000_000;
const LONGEST: usize = 256;
pub const TOO_MANY: &str = "is one symbol more than the 10,000,000 that a run may have";

impl Names {
    fn add(&mut self, name: &str, most: usize) -> Result<Symbol, &'static str> {
        if let Some(&known) = self.by_name.get(name) {
            return Ok(known);
        }
        let (symbol, name) = (Symbol(self.by_number.len() as u32), Arc::<str>::from(name));
        match &*name {
            "" => return Err("is an empty symbol"),
            _ if name.len() > LONGEST => return Err("is longer than the 256 bytes that a symbol may have"),
            _ if name.contains(char::is_control) => return Err("holds a control character"),
            _ if symbol.number() == most => return Err(TOO_MANY),
            _ => self.by_number.push(name.clone()),
        }
        self.by_name.insert(name, symbol);
        Ok(symbol)
    }
}

impl Symbol {
    /// The error says what is wrong with the name.
    pub fn new(name: &str) -> Result<Self, &'static str> {
        NAMES.write().expect(NEVER_POISONED).add(name, MOST)
    }

    pub fn name(self) -> Arc<str> {
        NAMES.read().expect(NEVER_POISONED).by_number[self.number()].clone()
    }

    /// Its place in a table by number, which grows as needed.
    #[inline(always)]
    pub fn entry<T: Default>(self, table: &mut Vec<T>) -> &mut T {
        if self.number() >= table.len() {
            table.resize_with(self.number() + 1, T::default);
        }
        &mut table[self.number()]
    }

    /// Counts from 0, with no gaps.
    #[inline]
    pub fn number(self) -> usize {
        self.0 as usize
    }
}

/// Two symbols so far that differ only in case, punctuation or Unicode form. They may be two stocks, or a slip.
pub fn look_alikes() -> Option<[Arc<str>; 2]> {
    let mut names = NAMES.read().expect(NEVER_POISONED).by_number.clone();
    names.sort_unstable();
    let mut by_look = HashMap::default();
    names.into_iter().find_map(|name| {
        let look: String = name.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        by_look.insert(look, name.clone()).map(|other| [other, name])
    })
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_limit_known_symbols_are_still_found() {
        let mut names = Names::default();
        let numbers = ["A", "B", "C", "A"].map(|name| names.add(name, 2).map(Symbol::number));
        assert_eq!(numbers, [Ok(0), Ok(1), Err(TOO_MANY), Ok(0)]);
    }
}
