//! Effects that wait for the earlier items to end, in the program's order.
//!
//! An effect is kept under its item's number. An item that ends in the source leaves its number to the next, so effects of
//! one number stay in the order that they came in. When an item begins an inner loop, what is kept for it and for the
//! items before it *descends* to the number of its first inner item. So a deeper level's effects always come first.

use crate::scheduler::Frontier;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// An item's level, and its number there.
#[derive(Clone, Copy)]
pub struct Spot {
    pub level: usize,
    pub number: u64,
}

pub(super) struct Ledger<E> {
    effects: BTreeMap<(Reverse<usize>, u64, u64), E>,
    added: u64,
}

impl<E> Ledger<E> {
    pub const fn new() -> Self {
        Self { effects: BTreeMap::new(), added: 0 }
    }

    pub fn len(&self) -> usize {
        self.effects.len()
    }

    /// The spot of the effect that comes first.
    pub fn first(&self) -> Option<Spot> {
        self.effects.first_key_value().map(|(&(Reverse(level), number, _), _)| Spot { level, number })
    }

    pub fn add(&mut self, Spot { level, number }: Spot, effect: E) {
        self.added += 1;
        self.effects.insert((Reverse(level), number, self.added), effect);
    }

    /// Removes the first effect of the spot's level, unless it is after the spot.
    pub fn take_up_to(&mut self, Spot { level, number }: Spot) -> Option<(Spot, E)> {
        let (&key, _) = self.effects.range((Reverse(level), 0, 0)..=(Reverse(level), number, u64::MAX)).next()?;
        Some((Spot { level, number: key.1 }, self.effects.remove(&key)?))
    }

    /// Removes the first effect that the frontier has reached.
    pub fn take_due(&mut self, frontier: &Frontier) -> Option<(Spot, E)> {
        (0..=self.first()?.level).rev().find_map(|level| self.take_up_to(Spot { level, number: frontier.0[level] }))
    }

    /// The item at `outer` begins an inner loop, whose first item will have the number `inner`.
    pub fn descend(&mut self, outer: Spot, inner: u64) {
        while let Some((_, effect)) = self.take_up_to(outer) {
            self.add(Spot { level: outer.level + 1, number: inner }, effect);
        }
    }
}
