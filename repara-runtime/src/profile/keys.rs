//! Finds the share of a farm's commonest key, by Misra and Gries's counters over a sample.

use super::sampler::Dice;
use crate::halt::lock;
use std::sync::{Arc, Mutex};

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

pub(crate) struct KeyCounter {
    counts: Arc<Mutex<KeyCounts>>,
    dice: Dice,
    to_skip: u64,
}

impl KeyCounter {
    pub(super) fn new(counts: Arc<Mutex<KeyCounts>>) -> Self {
        Self { counts, dice: Dice::new(0), to_skip: 0 }
    }

    #[inline(never)]
    pub fn note(&mut self, hash: u64) {
        if self.to_skip > 0 {
            return self.to_skip -= 1;
        }
        self.to_skip = self.dice.around(ONE_IN) - 1;
        let KeyCounts { counts, sampled } = &mut *lock(&self.counts);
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
