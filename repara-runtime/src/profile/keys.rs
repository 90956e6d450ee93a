//! Finds the share of a farm's commonest key, by Misra and Gries's counters over a sample.

use crate::engine::Dice;
use crate::sys::sync::Lock;

/// The share that is found is low by at most one part in this many.
const COUNTERS: usize = 64;
const ONE_IN: u64 = 32;

#[derive(Default)]
pub(super) struct KeyCounts {
    counts: Vec<(u64, u64)>,
    sampled: u64,
}

impl KeyCounts {
    /// Those with the commonest key, and all.
    pub fn hottest(&self) -> (u64, u64) {
        (self.counts.iter().map(|&(_, count)| count).max().unwrap_or(0), self.sampled)
    }
}

pub(super) struct KeyCounter {
    dice: Dice,
    to_skip: u64,
}

impl KeyCounter {
    pub fn new() -> Self {
        Self { dice: Dice::new(0), to_skip: 0 }
    }

    pub fn note(&mut self, hash: u64, counts: &Lock<KeyCounts>) {
        if self.to_skip > 0 {
            return self.to_skip -= 1;
        }
        self.to_skip = self.dice.around(ONE_IN) - 1;
        let KeyCounts { counts, sampled } = &mut *counts.lock();
        *sampled += 1;
        match counts.iter().position(|&(other, _)| other == hash) {
            Some(at) => counts[at].1 += 1,
            None if counts.len() < COUNTERS => counts.push((hash, 1)),
            None => counts.retain_mut(|(_, count)| {
                *count -= 1;
                *count > 0
            }),
        }
    }
}
