//! Each symbol's fair price: the volume-weighted average of its last trades.

use crate::group::{BySymbol, Group};
use crate::tick::{Quote, Tick, Trade};
use serde::{Deserialize, Serialize};

/// A price, or none before the first trade. It travels with every quote, so NaN stands for none.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Vwap(f64);

impl Vwap {
    pub fn get(self) -> Option<f64> {
        Some(self.0).filter(|price| !price.is_nan())
    }
}

impl Default for Vwap {
    fn default() -> Self {
        Self(f64::NAN)
    }
}

impl PartialEq for Vwap {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Pricing {
    window: usize,
    /// Quotes read only the first, which stays in the cache.
    prices: BySymbol<Vwap>,
    trades: BySymbol<Trades>,
}

impl Pricing {
    pub fn new(window: usize) -> Self {
        Self { window, prices: BySymbol::default(), trades: BySymbol::default() }
    }

    pub fn empty(&self) -> Self {
        Self::new(self.window)
    }

    pub fn move_group(&mut self, group: Group, to: &mut Self) {
        self.prices.move_group(group, &mut to.prices);
        self.trades.move_group(group, &mut to.trades);
    }

    /// Keeps a trade, and lets a quote go on with its symbol's fair price.
    #[inline(always)]
    pub fn split(&mut self, tick: Tick) -> Option<(Quote, Vwap)> {
        match tick {
            Tick::Quote(quote) => Some((quote, *self.prices.entry(quote.symbol))),
            Tick::Trade(trade) => {
                self.add(trade);
                None
            }
        }
    }

    fn add(&mut self, Trade { symbol, price, size, outvotes_earlier }: Trade) {
        let trades = self.trades.entry(symbol);
        if outvotes_earlier {
            *trades = Trades::default();
        }
        let sums = trades.add(Sums { value: price * size, size }, self.window);
        *self.prices.entry(symbol) = Vwap(sums.value / sums.size);
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sums {
    value: f64,
    size: f64,
}

impl Sums {
    fn plus(self, other: Self) -> Self {
        Self { value: self.value + other.value, size: self.size + other.size }
    }
}

/// A sliding sum that never subtracts, so that a huge trade leaves no rounding error behind when it expires.
#[derive(Default, Serialize, Deserialize)]
struct Trades {
    /// From newer to older, each summed with those before it.
    older: Vec<Sums>,
    newer: Vec<Sums>,
    of_newer: Sums,
}

impl Trades {
    /// Returns the sums of the last `window` trades.
    fn add(&mut self, trade: Sums, window: usize) -> Sums {
        if self.newer.len() == window {
            let mut sums = Sums::default();
            self.older.extend(self.newer.drain(..).rev().map(|trade| {
                sums = sums.plus(trade);
                sums
            }));
            self.of_newer = Sums::default();
        }
        self.older.pop();
        self.newer.push(trade);
        self.of_newer = self.of_newer.plus(trade);
        self.older.last().map_or(self.of_newer, |older| older.plus(self.of_newer))
    }
}
