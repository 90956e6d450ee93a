//! Drops unusable prices, each side of a quote on its own, and counts what is odd.

use crate::group::{BySymbol, Group};
use crate::price_level::{Level, Market, is_possible};
use crate::tick::{Point, Quote, RawQuote, RawTick, RawTrade, Tick, Time, Trade};
use derive_more::AddAssign;
use serde::{Deserialize, Serialize};
use std::mem;
use std::ops::RangeInclusive;

const POSSIBLE_SIZES: RangeInclusive<f64> = 1e-18..=1e18;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign, Serialize, Deserialize)]
pub struct Dropped {
    pub missing: u64,
    pub zero: u64,
    pub non_finite: u64,
    pub absurd: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign, Serialize, Deserialize)]
pub struct Counts {
    pub quotes: u64,
    /// Quotes of which neither side was usable.
    pub quotes_dropped: u64,
    pub bids: Dropped,
    pub asks: Dropped,
    /// Quotes that are crossed as an auction's are.
    pub auctions: u64,
    /// Other quotes whose bid is above their ask. They are kept.
    pub crossed: u64,
    pub trades: u64,
    pub trades_without_price: u64,
    pub trades_without_size: u64,
    pub trades_far_off: u64,
    /// Quotes that are earlier than their symbol's quote before, and likewise trades. They are kept.
    pub backwards: u64,
}

/// The earliest and the latest of some times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Default, Serialize, Deserialize)]
pub struct Filter {
    pub counts: Counts,
    pub quoted: Span,
    pub traded: Span,
    quotes: BySymbol<LatestQuote>,
    trades: BySymbol<(Level, Time)>,
}

/// One cache line.
#[derive(Default, Serialize, Deserialize)]
#[repr(align(64))]
struct LatestQuote {
    market: Market,
    time: Time,
}

impl Filter {
    pub fn has(&self, group: Group) -> bool {
        self.quotes.has(group)
    }

    pub fn move_group(&mut self, group: Group, to: &mut Self) {
        self.quotes.move_group(group, &mut to.quotes);
        self.trades.move_group(group, &mut to.trades);
    }

    pub fn move_counts(&mut self, to: &mut Self) {
        to.counts += mem::take(&mut self.counts);
        for (own, other) in [(&mut self.quoted, &mut to.quoted), (&mut self.traded, &mut to.traded)] {
            *other = Span { first: own.first.min(other.first), last: own.last.max(other.last) };
        }
    }

    #[inline(always)]
    pub fn check(&mut self, tick: RawTick) -> Option<Tick> {
        match tick {
            Tick::Quote(quote) => self.quote(quote).map(Tick::Quote),
            Tick::Trade(trade) => self.trade(trade).map(Tick::Trade),
        }
    }

    fn trade(&mut self, RawTrade { symbol, time, price, size }: RawTrade) -> Option<Trade> {
        let ((level, latest), market) = (self.trades.entry(symbol), &self.quotes.entry(symbol).market);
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
        let latest = self.quotes.entry(raw.symbol);
        self.counts.quotes += 1;
        self.counts.backwards += u64::from(raw.time < mem::replace(&mut latest.time, raw.time));
        self.quoted.include(raw.time);
        let quoted = [raw.bid, raw.ask].map(|price| price.unwrap_or(f64::NAN));
        let auction = if quoted[0] > quoted[1] { latest.market.rest_of_an_auction(quoted[0], quoted[1]) } else { None };
        let [bid, ask] = match auction {
            Some(rest) => rest,
            None => latest.market.judge_quote(quoted),
        };
        self.counts.auctions += u64::from(auction.is_some());
        if bid.is_nan() && auction.is_none() {
            self.counts.bids.count(raw.bid);
        }
        if ask.is_nan() && auction.is_none() {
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
