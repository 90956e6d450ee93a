//! Makes one stream of the batches and of a second file's trades, and does what needs them in order.

use crate::feed::{Batch, LeftOut, Remarks, Skipped};
use crate::history::History;
use crate::symbol::Symbol;
use crate::tick::{RawQuote, RawTick, Tick};
use crate::trade_file::TradeFile;
use anyhow::{Result, bail};

#[derive(Default)]
pub struct Merge {
    pub trades: Option<TradeFile>,
    pub skipped: Skipped,
    pub left_out: LeftOut,
    /// Those of the first file, when the second has the trades.
    pub trades_ignored: u64,
    history: History,
    /// The symbol of the first quote that was joined with a second file, and whether any quote's has trades there.
    joined: Option<(Symbol, bool)>,
}

impl Merge {
    /// For the quotes, once this has been given all of the second file.
    pub fn into_quotes(self, trades: TradeFile) -> Self {
        Self { trades: Some(trades), skipped: self.skipped, left_out: self.left_out, ..Self::default() }
    }

    pub fn ticks<I>(&mut self, Batch { ticks, mut remarks }: Batch<I>) -> Ticks<'_, I> {
        self.skipped.add(std::mem::take(&mut remarks.skipped));
        self.left_out.add(remarks.left_out);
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
        let Some(dependence) = &mut self.remarks.dependence else { return self.ticks.next() };
        let Merge { history, left_out, .. } = self.merge;
        self.ticks.find_map(|tick| history.complete(tick, dependence, left_out))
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
                self.merge.joined.get_or_insert((symbol, false)).1 |= trades.has(symbol);
                Ok(trades.next_until(symbol, time)?.map(Tick::Trade).or_else(|| self.held.take().map(Tick::Quote)))
            }
            None if self.remarks.is_last => match (trades.next_left()?, self.merge.joined) {
                (Some(trade), _) => Ok(Some(Tick::Trade(trade))),
                (None, Some((quoted, false))) if let Some(traded) = trades.symbols().next() => bail!(
                    "the quotes and the trades share no symbol, so there is no VWAP: the quotes begin with {quoted:?}, \
                     and the trades have {traded:?}. A file with no such column takes its symbol from --symbol"
                ),
                (None, _) => Ok(None),
            },
            None => self.remarks.error.take().map_or(Ok(None), Err),
        }
    }
}
