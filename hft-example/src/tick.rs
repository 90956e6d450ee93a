use crate::symbol::Symbol;

/// Nanoseconds since 1970, UTC. Never negative, so a difference can't overflow.
pub type Time = i64;

/// A quote as it was received.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RawQuote {
    pub symbol: Symbol,
    pub time: Time,
    pub bid: Option<f64>,
    pub ask: Option<f64>,
}

/// A quote with at least one usable price.
pub struct Quote {
    pub symbol: Symbol,
    pub point: Point,
}

/// What a window keeps of a quote. A side that was dropped is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub time: Time,
    pub bid: f64,
    pub ask: f64,
}

pub trait Feed {
    /// `None` at the end.
    fn receive(&mut self) -> anyhow::Result<Option<RawQuote>>;
}

impl<I: Iterator<Item = RawQuote>> Feed for I {
    #[inline(always)]
    fn receive(&mut self) -> anyhow::Result<Option<RawQuote>> {
        Ok(self.next())
    }
}
