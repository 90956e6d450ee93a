//! Makes one stream of the batches and of a second file's trades, and does what needs them in order.

use crate::feed::{BLOCK_TICKS, Batch, LeftOut, Remarks, Skipped};
use crate::group::{Group, Grouping};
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

    pub fn ticks(&mut self, Batch { ticks, mut remarks, .. }: Batch) -> Ticks<'_> {
        self.skipped.add(std::mem::take(&mut remarks.skipped));
        self.left_out += remarks.left_out;
        Ticks { merge: self, ticks: ticks.into_iter(), remarks, held: None }
    }

    /// The same ticks, with those of a group together.
    pub fn groups(
        &mut self,
        mut batch: Batch,
        grouping: Grouping,
    ) -> impl Iterator<Item = Result<(Group, Vec<RawTick>)>> {
        let (mut sorted, mut ticks) = (std::mem::take(&mut batch.groups).into_iter(), self.ticks(batch));
        let mut error = None;
        std::iter::from_fn(move || {
            if sorted.len() == 0 && error.is_none() {
                let some = ticks.by_ref().take(BLOCK_TICKS).map_while(|tick| tick.map_err(|it| error = Some(it)).ok());
                let some = Vec::from_iter(some);
                sorted = if some.is_empty() { Vec::new() } else { grouping.sort(&some) }.into_iter();
            }
            sorted.next().map(Ok).or_else(|| error.take().map(Err))
        })
    }
}

pub struct Ticks<'a> {
    merge: &'a mut Merge,
    ticks: std::vec::IntoIter<RawTick>,
    remarks: Remarks,
    /// A quote that waits for its symbol's earlier trades.
    held: Option<RawQuote>,
}

impl Iterator for Ticks<'_> {
    type Item = Result<RawTick>;

    #[inline(always)]
    fn next(&mut self) -> Option<Result<RawTick>> {
        if self.merge.trades.is_some() {
            return self.next_of_two().transpose();
        }
        self.next_of_first().map(Ok).or_else(|| self.remarks.error.take().map(Err))
    }
}

impl Ticks<'_> {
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
                     and the trades have {traded:?}. If a file has its symbols in a column of another name, give symbol=NAME in \
                     --columns or --trades-columns. A file of one instrument takes its symbol from --symbol"
                ),
                (None, _) => Ok(None),
            },
            None => self.remarks.error.take().map_or(Ok(None), Err),
        }
    }
}
