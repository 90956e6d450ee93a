//! A made-up feed: each symbol's price takes a random walk in cents.

use crate::store::OrEmpty;
use crate::symbol::Symbol;
use crate::tick::{RawQuote, RawTick, RawTrade, Tick, Time};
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

/// An endless iterator of ticks. One seed always gives the same ones.
#[derive(Clone)]
pub struct Generator {
    random: Xoshiro256PlusPlus,
    choice: WeightedAliasIndex<f64>,
    /// Each with its bid in cents.
    symbols: Vec<(Symbol, u32)>,
    time: Time,
    trade_share: f64,
}

impl Generator {
    pub fn new(symbols: usize, distribution: Distribution, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let weights = (0..symbols).map(|rank| distribution.weight(rank, symbols)).collect();
        let choice = WeightedAliasIndex::new(weights).expect("there is a symbol, and the hot share is from 0 to 1");
        let symbol = |rank| Symbol::new(&name(rank)).expect("the names are letters, and not too many");
        let symbols = (0..symbols).map(|rank| (symbol(rank), random.random_range(1_000..50_000))).collect();
        Self { random, choice, symbols, time: START, trade_share: 0.0 }
    }

    /// Makes this share of the ticks trades. It must be below 1.
    pub fn with_trades(self, trade_share: f64) -> Self {
        Self { trade_share, ..self }
    }

    /// Ends with the last of so many quotes.
    pub fn until(self, mut quotes: usize) -> impl Iterator<Item = RawTick> {
        self.take_while(move |tick| {
            let goes_on = quotes > 0;
            quotes = quotes.saturating_sub(matches!(tick, Tick::Quote(_)).into());
            goes_on
        })
    }

    #[cold]
    fn trade(&mut self, rank: usize) -> RawTrade {
        let (symbol, cents) = self.symbols[rank];
        let (price, lots) = (cents + self.random.random_range(0..=2), self.random.random_range(1..=10));
        RawTrade { symbol, time: self.time, price: Some(f64::from(price) / 100.0), size: Some(f64::from(100 * lots)) }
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
    type Item = RawTick;

    #[inline(always)]
    fn next(&mut self) -> Option<RawTick> {
        let symbol = self.random.sample(&self.choice);
        let is_trade = self.trade_share > 0.0 && self.random.random_bool(self.trade_share);
        Some(if is_trade { Tick::Trade(self.trade(symbol)) } else { Tick::Quote(self.quote(symbol)) })
    }
}

pub fn write_csv(generator: Generator, quotes: usize, output: impl Write) -> io::Result<()> {
    let mut output = io::BufWriter::new(output);
    let [more_names, more_fields] = if generator.trade_share > 0.0 { [",price,size", ",,"] } else { ["", ""] };
    writeln!(output, "time,symbol,bid,ask{more_names}")?;
    for tick in generator.until(quotes) {
        match tick {
            Tick::Quote(RawQuote { time, symbol, bid, ask }) => {
                writeln!(output, "{time},{},{},{}{more_fields}", symbol.name(), OrEmpty(bid), OrEmpty(ask))?
            }
            Tick::Trade(RawTrade { time, symbol, price, size }) => {
                writeln!(output, "{time},{},,,{},{}", symbol.name(), OrEmpty(price), OrEmpty(size))?
            }
        }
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
