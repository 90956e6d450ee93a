use crate::symbol::Symbol;
use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970, UTC. Never negative, so a difference can't overflow.
pub type Time = i64;

/// A time that goes back by less is only a little out of order.
pub const JITTER: Time = 60_000_000_000;

/// A quote as it was received.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawQuote {
    pub symbol: Symbol,
    pub time: Time,
    pub bid: Option<f64>,
    pub ask: Option<f64>,
}

/// A quote with at least one usable price.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Quote {
    pub symbol: Symbol,
    pub point: Point,
}

/// What a window keeps of a quote. A side that was dropped is NaN.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Point {
    pub time: Time,
    pub bid: f64,
    pub ask: f64,
}

impl Point {
    /// Side 0 is the bid, and 1 the ask.
    #[inline(always)]
    pub fn price(&self, side: usize) -> f64 {
        [self.bid, self.ask][side]
    }
}

/// A trade as it was received.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawTrade {
    pub symbol: Symbol,
    pub time: Time,
    pub price: Option<f64>,
    pub size: Option<f64>,
}

/// A trade with a usable price and size.
pub struct Trade {
    pub symbol: Symbol,
    pub price: f64,
    pub size: f64,
    /// The symbol's few trades before this one have turned out to be far off.
    pub outvotes_earlier: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tick<Q = Quote, T = Trade> {
    Quote(Q),
    Trade(T),
}

pub type RawTick = Tick<RawQuote, RawTrade>;

impl RawTick {
    #[inline]
    pub fn symbol(&self) -> Symbol {
        let (Self::Quote(RawQuote { symbol, .. }) | Self::Trade(RawTrade { symbol, .. })) = self;
        *symbol
    }

    #[inline]
    pub fn time(&self) -> Time {
        let (Self::Quote(RawQuote { time, .. }) | Self::Trade(RawTrade { time, .. })) = self;
        *time
    }
}

/// In RFC 3339.
pub fn timestamp(time: Time) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(time.into()).expect("every `i64` of nanoseconds is in range")
}
