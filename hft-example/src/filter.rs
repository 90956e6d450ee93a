//! Drops unusable prices, each side of a quote on its own, and counts what is odd.

use crate::tick::{Point, Quote, RawQuote, RawTick, RawTrade, Tick, Time, Trade};
use std::mem;
use std::ops::RangeInclusive;

/// No instrument trades outside this.
const POSSIBLE: RangeInclusive<f64> = 1e-12..=1e12;
const POSSIBLE_SIZES: RangeInclusive<f64> = 1e-18..=1e18;
/// A price this many times above or below the symbol's last is taken for a placeholder or a slip...
const JUMP: f64 = 3.0;
/// ...until so many in a row agree. Then the price has really moved, or the last one was the bad one.
const CONFIRMATIONS: u8 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    pub missing: u64,
    pub zero: u64,
    pub non_finite: u64,
    pub absurd: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub quotes: u64,
    /// Quotes of which neither side was usable.
    pub quotes_dropped: u64,
    pub bids: Dropped,
    pub asks: Dropped,
    /// Quotes whose bid is above their ask. They are kept.
    pub crossed: u64,
    pub trades: u64,
    pub trades_without_price: u64,
    pub trades_without_size: u64,
    /// Quotes that are earlier than their symbol's quote before, and likewise trades. They are kept.
    pub backwards: u64,
}

/// The earliest and the latest of some times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: Time,
    pub last: Time,
}

impl Default for Span {
    fn default() -> Self {
        Self { first: Time::MAX, last: 0 }
    }
}

impl Span {
    #[inline(always)]
    fn include(&mut self, time: Time) {
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
    }
}

#[derive(Default)]
pub struct Filter {
    pub counts: Counts,
    pub quoted: Span,
    pub traded: Span,
    /// By the symbol's number.
    symbols: Vec<Latest>,
}

/// One cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Latest {
    sides: [Side; 2],
    quote: Time,
    trade: Time,
}

/// 0 stands for no price yet.
#[derive(Clone, Copy, Default)]
struct Side {
    accepted: f64,
    suspect: f64,
    suspects_in_a_row: u8,
}

impl Filter {
    #[inline(always)]
    pub fn check(&mut self, tick: RawTick) -> Option<Tick> {
        match tick {
            Tick::Quote(quote) => self.quote(quote).map(Tick::Quote),
            Tick::Trade(trade) => self.trade(trade).map(Tick::Trade),
        }
    }

    fn trade(&mut self, RawTrade { symbol, time, price, size }: RawTrade) -> Option<Trade> {
        self.counts.trades += 1;
        self.counts.backwards += u64::from(time < mem::replace(&mut symbol.entry(&mut self.symbols).trade, time));
        self.traded.include(time);
        match (price.filter(|price| POSSIBLE.contains(price)), size.filter(|size| POSSIBLE_SIZES.contains(size))) {
            (Some(price), Some(size)) => return Some(Trade { symbol, price, size }),
            (None, _) => self.counts.trades_without_price += 1,
            (_, None) => self.counts.trades_without_size += 1,
        }
        None
    }

    #[inline(always)]
    pub fn quote(&mut self, raw: RawQuote) -> Option<Quote> {
        let Latest { sides: [bids, asks], quote: latest, .. } = raw.symbol.entry(&mut self.symbols);
        self.counts.backwards += u64::from(raw.time < mem::replace(latest, raw.time));
        self.quoted.include(raw.time);
        let (last_bid, last_ask) = (bids.accepted, asks.accepted);
        let bid = bids.check(raw.bid, last_ask, &mut self.counts.bids);
        let ask = asks.check(raw.ask, last_bid, &mut self.counts.asks);
        self.counts.quotes += 1;
        if bid.is_none() && ask.is_none() {
            self.counts.quotes_dropped += 1;
            return None;
        }
        let point = Point { time: raw.time, bid: bid.unwrap_or(f64::NAN), ask: ask.unwrap_or(f64::NAN) };
        self.counts.crossed += u64::from(point.bid > point.ask);
        Some(Quote { symbol: raw.symbol, point })
    }
}

fn is_near(price: f64, other: f64) -> bool {
    price <= other * JUMP && other <= price * JUMP
}

impl Side {
    #[inline(always)]
    fn check(&mut self, price: Option<f64>, other_side: f64, dropped: &mut Dropped) -> Option<f64> {
        let count = match price {
            Some(price) if POSSIBLE.contains(&price) && self.believes(price, other_side) => {
                (self.accepted, self.suspects_in_a_row) = (price, 0);
                return Some(price);
            }
            None => &mut dropped.missing,
            Some(0.0) => &mut dropped.zero,
            Some(price) if !price.is_finite() => &mut dropped.non_finite,
            Some(_) => &mut dropped.absurd,
        };
        *count += 1;
        None
    }

    #[inline]
    fn believes(&mut self, price: f64, other_side: f64) -> bool {
        if is_near(price, self.accepted) || is_near(price, other_side) || self.accepted + other_side == 0.0 {
            return true;
        }
        self.suspects_in_a_row = if is_near(price, self.suspect) { self.suspects_in_a_row + 1 } else { 1 };
        self.suspect = price;
        self.suspects_in_a_row == CONFIRMATIONS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(filter: &mut Filter, bid: Option<f64>, ask: Option<f64>) -> Option<(bool, bool)> {
        let quote = filter.quote(RawQuote { symbol: crate::symbol::Symbol::new("A").unwrap(), time: 0, bid, ask })?;
        Some((!quote.point.bid.is_nan(), !quote.point.ask.is_nan()))
    }

    /// For each price, given on both sides: `+` if it is kept.
    fn verdicts(prices: &[f64]) -> String {
        let mut filter = Filter::default();
        prices.iter().map(|&price| kept(&mut filter, Some(price), Some(price)).map_or('-', |_| '+')).collect()
    }

    #[test]
    fn each_side_is_dropped_and_counted_on_its_own() {
        let mut filter = Filter::default();
        assert_eq!(kept(&mut filter, Some(38.0), Some(38.1)), Some((true, true)));
        for bad in [None, Some(0.0), Some(f64::NAN), Some(f64::INFINITY), Some(-38.0), Some(0.01), Some(214_748.364_7)]
        {
            assert_eq!(kept(&mut filter, bad, Some(38.1)), Some((false, true)));
        }
        assert_eq!(kept(&mut filter, Some(38.0), None), Some((true, false)));
        assert_eq!(kept(&mut filter, None, Some(-0.0)), None);
        let bids = Dropped { missing: 2, zero: 1, non_finite: 2, absurd: 3 };
        let asks = Dropped { missing: 1, zero: 1, ..Dropped::default() };
        assert_eq!(filter.counts, Counts { quotes: 10, quotes_dropped: 1, bids, asks, ..Counts::default() });
    }

    #[test]
    fn spikes_are_dropped_however_many_there_are() {
        assert_eq!(verdicts(&[10.0, 999.0, 999.0, 10.0, 999.0, 999.0, 999.0, 999.0, 20.0]), "+--+----+");
    }

    #[test]
    fn neither_a_real_jump_nor_a_bad_first_quote_locks_a_symbol_out() {
        assert_eq!(verdicts(&[10.0, 10.0, 100.0, 101.0, 99.0, 100.0, 100.0, 100.0]), "++----++");
        assert_eq!(verdicts(&[0.01, 38.0, 38.0, 38.0, 38.0, 38.0, 38.0, 0.01]), "+----++-");
    }

    #[test]
    fn one_good_side_vouches_for_the_other() {
        let mut filter = Filter::default();
        kept(&mut filter, Some(0.01), Some(38.1));
        assert_eq!(kept(&mut filter, Some(38.0), Some(38.1)), Some((true, true)));
    }
}
