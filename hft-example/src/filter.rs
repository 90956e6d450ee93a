//! Drops unusable prices, each side of a quote on its own, and counts what is odd.

use crate::price_level::{Level, Market, is_possible};
use crate::tick::{Point, Quote, RawQuote, RawTick, RawTrade, Tick, Time, Trade};
use std::mem;
use std::ops::RangeInclusive;

const POSSIBLE_SIZES: RangeInclusive<f64> = 1e-18..=1e18;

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
    pub trades_far_off: u64,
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
    /// Both by the symbol's number.
    quotes: Vec<LatestQuote>,
    trades: Vec<(Level, Time)>,
}

/// One cache line.
#[derive(Default)]
#[repr(align(64))]
struct LatestQuote {
    market: Market,
    time: Time,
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
        let ((level, latest), market) = (symbol.entry(&mut self.trades), &symbol.entry(&mut self.quotes).market);
        self.counts.trades += 1;
        self.counts.backwards += u64::from(time < mem::replace(latest, time));
        self.traded.include(time);
        let price = price.filter(|&price| is_possible(price) || price == 0.0 && market.is_around_zero());
        let count = match (price, size.filter(|size| POSSIBLE_SIZES.contains(size))) {
            (None, _) => &mut self.counts.trades_without_price,
            (_, None) => &mut self.counts.trades_without_size,
            (Some(price), Some(size)) => match market.judge_trade(level, price) {
                Some(outvotes_earlier) => return Some(Trade { symbol, price, size, outvotes_earlier }),
                None => &mut self.counts.trades_far_off,
            },
        };
        *count += 1;
        None
    }

    #[inline(always)]
    pub fn quote(&mut self, raw: RawQuote) -> Option<Quote> {
        let latest = raw.symbol.entry(&mut self.quotes);
        self.counts.quotes += 1;
        self.counts.backwards += u64::from(raw.time < mem::replace(&mut latest.time, raw.time));
        self.quoted.include(raw.time);
        let [bid, ask] = latest.market.judge_quote([raw.bid, raw.ask].map(|price| price.unwrap_or(f64::NAN)));
        if bid.is_nan() {
            self.counts.bids.count(raw.bid);
        }
        if ask.is_nan() {
            self.counts.asks.count(raw.ask);
        }
        if bid.is_nan() && ask.is_nan() {
            self.counts.quotes_dropped += 1;
            return None;
        }
        self.counts.crossed += u64::from(bid > ask);
        Some(Quote { symbol: raw.symbol, point: Point { time: raw.time, bid, ask } })
    }
}

impl Dropped {
    fn count(&mut self, price: Option<f64>) {
        *match price {
            None => &mut self.missing,
            Some(0.0) => &mut self.zero,
            Some(price) if !price.is_finite() => &mut self.non_finite,
            Some(_) => &mut self.absurd,
        } += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(filter: &mut Filter, bid: Option<f64>, ask: Option<f64>) -> Option<(bool, bool)> {
        let quote = filter.quote(RawQuote { symbol: crate::symbol::Symbol::new("A").unwrap(), time: 0, bid, ask })?;
        Some((!quote.point.bid.is_nan(), !quote.point.ask.is_nan()))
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
}
