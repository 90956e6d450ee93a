//! A made-up feed: each symbol's price takes a random walk in cents.

use crate::quote::{RawQuote, Time};
use crate::symbol::Symbol;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::weighted::WeightedAliasIndex;
use std::io::{self, Write};

/// 2026-01-05T14:30:00Z
const START: Time = 1_767_623_400_000_000_000;
/// Quotes a second.
pub const RATE: usize = 200_000;
const INTERVAL: Time = 1_000_000_000 / RATE as Time;
pub const SYMBOLS: usize = 2836;

/// How often each symbol is quoted.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    Uniform,
    Nasdaq,
    /// The first symbol has this share, from 0 to 1.
    Skewed(f64),
}

impl Distribution {
    fn weight(self, rank: usize, symbols: usize) -> f64 {
        match self {
            // A Zipf-Mandelbrot law with a stretched cut-off, fitted to the shares of NASDAQ's busiest symbols.
            Self::Nasdaq => {
                let rank = (rank + 1) as f64;
                (rank + 2.19).powf(-0.827) * (-(rank / symbols as f64 / 0.54).powf(3.4)).exp()
            }
            Self::Skewed(hot) if symbols > 1 => {
                if rank == 0 {
                    hot
                } else {
                    (1.0 - hot) / (symbols - 1) as f64
                }
            }
            Self::Uniform | Self::Skewed(_) => 1.0,
        }
    }
}

/// An endless iterator of quotes. One seed always gives the same ones.
#[derive(Clone)]
pub struct Generator {
    random: Xoshiro256PlusPlus,
    choice: WeightedAliasIndex<f64>,
    /// Each with its bid in cents.
    symbols: Vec<(Symbol, u32)>,
    time: Time,
}

impl Generator {
    pub fn new(symbols: usize, distribution: Distribution, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let weights = (0..symbols).map(|rank| distribution.weight(rank, symbols)).collect();
        let choice = WeightedAliasIndex::new(weights).expect("there is a symbol, and the hot share is from 0 to 1");
        let symbols = (0..symbols).map(|rank| (Symbol::new(&name(rank)), random.random_range(1_000..50_000))).collect();
        Self { random, choice, symbols, time: START }
    }

    pub fn symbols(&self) -> usize {
        self.symbols.len()
    }

    /// The next quote, for the symbol of this rank.
    #[inline(always)]
    pub fn quote(&mut self, rank: usize) -> RawQuote {
        let (symbol, cents) = &mut self.symbols[rank];
        let bits = self.random.next_u32();
        *cents = (*cents + (bits & 1)).max(100) - (bits >> 1 & 1);
        let (bid, ask) = (*cents, *cents + 1 + (bits >> 2 & 3));
        self.time += INTERVAL;
        let dollars = |cents: u32| Some(f64::from(cents) / 100.0);
        RawQuote { symbol: *symbol, time: self.time, bid: dollars(bid), ask: dollars(ask) }
    }
}

/// AAAA, AAAB and so on.
fn name(rank: usize) -> String {
    let letters = (rank.max(1).ilog(26) + 1).max(4);
    (0..letters).rev().map(|place| char::from(b'A' + (rank / 26usize.pow(place) % 26) as u8)).collect()
}

impl Iterator for Generator {
    type Item = RawQuote;

    #[inline(always)]
    fn next(&mut self) -> Option<RawQuote> {
        let symbol = self.random.sample(&self.choice);
        Some(self.quote(symbol))
    }
}

pub fn write_csv(generator: Generator, quotes: usize, output: impl Write) -> io::Result<()> {
    let mut output = io::BufWriter::new(output);
    writeln!(output, "time,symbol,bid,ask")?;
    for RawQuote { time, symbol, bid, ask } in generator.take(quotes) {
        writeln!(output, "{time},{},{},{}", symbol.name(), bid.unwrap_or_default(), ask.unwrap_or_default())?;
    }
    output.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nasdaq_law_gives_the_measured_shares() {
        let top = |count: usize| (0..count).map(|rank| Distribution::Nasdaq.weight(rank, SYMBOLS)).sum::<f64>();
        for (count, percent) in [(1, 2.9), (10, 16.3), (100, 44.8), (500, 77.7), (1000, 91.4)] {
            let share = 100.0 * top(count) / top(SYMBOLS);
            assert!((share / percent - 1.0).abs() < 0.03, "the top {count} hold {share}%");
        }
    }

    #[test]
    fn names_are_distinct() {
        assert_eq!([0, 1, 26, 456_975, 456_976].map(name), ["AAAA", "AAAB", "AABA", "ZZZZ", "BAAAA"]);
    }
}
