//! Finds the share of a farm's commonest key, by Misra and Gries's counters over a sample.

/// The share that is found is low by at most one part in this many.
const COUNTERS: usize = 64;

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

    pub fn note(&mut self, hash: u64) {
        let Self { counts, sampled } = self;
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
