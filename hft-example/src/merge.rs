//! Makes one stream of the batches and of a second file's trades, and does what needs them in order.

use crate::feed::{Batch, Remarks, Skipped};
use crate::tick::{RawQuote, RawTick, Tick};
use crate::trade_file::TradeFile;
use anyhow::Result;

#[derive(Default)]
pub struct Merge {
    pub trades: Option<TradeFile>,
    pub skipped: Skipped,
    /// Those of the first file, when the second has the trades.
    pub trades_ignored: u64,
    /// The latest bid and ask, for a file of one symbol that gives only what has changed.
    sides: [Option<f64>; 2],
}

impl Merge {
    pub fn with_trades(trades: TradeFile, skipped: Skipped) -> Self {
        Self { trades: Some(trades), skipped, ..Self::default() }
    }

    pub fn ticks<I>(&mut self, Batch { ticks, mut remarks }: Batch<I>) -> Ticks<'_, I> {
        self.skipped.add(std::mem::take(&mut remarks.skipped));
        Ticks { merge: self, ticks, remarks, held: None }
    }
}

pub struct Ticks<'a, I> {
    merge: &'a mut Merge,
    ticks: I,
    remarks: Remarks,
    /// A quote that waits for its symbol's earlier trades.
    held: Option<RawQuote>,
}

impl<I: Iterator<Item = RawTick>> Iterator for Ticks<'_, I> {
    type Item = Result<RawTick>;

    #[inline(always)]
    fn next(&mut self) -> Option<Result<RawTick>> {
        if self.merge.trades.is_some() {
            return self.next_of_two().transpose();
        }
        self.next_of_first().map(Ok).or_else(|| self.remarks.error.take().map(Err))
    }
}

impl<I: Iterator<Item = RawTick>> Ticks<'_, I> {
    #[inline(always)]
    fn next_of_first(&mut self) -> Option<RawTick> {
        let mut tick = self.ticks.next()?;
        if let (true, Tick::Quote(quote)) = (self.remarks.repeats_sides, &mut tick) {
            self.merge.sides = [quote.bid.or(self.merge.sides[0]), quote.ask.or(self.merge.sides[1])];
            [quote.bid, quote.ask] = self.merge.sides;
        }
        Some(tick)
    }

    #[inline(never)]
    fn next_of_two(&mut self) -> Result<Option<RawTick>> {
        while self.held.is_none() {
            match self.next_of_first() {
                Some(Tick::Quote(quote)) => self.held = Some(quote),
                Some(Tick::Trade(_)) => self.merge.trades_ignored += 1,
                None => break,
            }
        }
        let trades = self.merge.trades.as_mut().expect("there are two files");
        match self.held {
            Some(RawQuote { symbol, time, .. }) => {
                Ok(trades.next_until(symbol, time)?.map(Tick::Trade).or_else(|| self.held.take().map(Tick::Quote)))
            }
            None if self.remarks.is_last => Ok(trades.next_left()?.map(Tick::Trade)),
            None => self.remarks.error.take().map_or(Ok(None), Err),
        }
    }
}
