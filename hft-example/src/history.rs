//! Completes the ticks whose meaning depends on the rows before them. Blocks are parsed side by side, so this comes after.

use crate::feed::{Dependence, LeftOut};
use crate::symbol::Symbol;
use crate::tick::{JITTER, RawQuote, RawTick, RawTrade, Tick, Time};

#[derive(Default)]
pub struct History {
    /// By the symbol's number.
    symbols: Vec<Latest>,
    previous: Option<(Symbol, Time)>,
    /// A symbol has come again after another, so the file is sorted by time and not by symbol.
    is_interleaved: bool,
}

#[derive(Default)]
struct Latest {
    is_known: bool,
    sides: [Option<f64>; 2],
    total_volume: Option<f64>,
}

impl History {
    /// It must see each of the block's ticks in turn. `None` is a row that turns out to be no trade.
    #[inline(never)]
    pub fn complete(&mut self, mut tick: RawTick, block: &mut Dependence, left_out: &mut LeftOut) -> Option<RawTick> {
        let (Tick::Quote(RawQuote { symbol, time, .. }) | Tick::Trade(RawTrade { symbol, time, .. })) = &mut tick;
        let latest = symbol.entry(&mut self.symbols);
        let is_same_symbol = self.previous.is_some_and(|(previous, _)| previous == *symbol);
        self.is_interleaved |= std::mem::replace(&mut latest.is_known, true) && !is_same_symbol;
        let previous = self.previous.filter(|_| is_same_symbol || self.is_interleaved);
        if let (Some(repeats_after), Some((_, previous))) = (block.next_repeat(), previous) {
            // The second reading is taken where the first would go back in time, and the second wouldn't.
            let second = time.saturating_add(repeats_after);
            if (*time..=second).contains(&(previous - JITTER - 1)) {
                *time = second;
            }
        }
        self.previous = Some((*symbol, *time));

        match &mut tick {
            Tick::Quote(quote) if block.repeats_sides => {
                latest.sides = [quote.bid.or(latest.sides[0]), quote.ask.or(latest.sides[1])];
                [quote.bid, quote.ask] = latest.sides;
            }
            Tick::Trade(RawTrade { size: Some(size), .. }) if block.has_total_volume => {
                // The first total, and one that has started afresh, sum up trades whose prices aren't in the file.
                *size -= latest.total_volume.replace(*size).unwrap_or(*size);
                if *size <= 0.0 {
                    left_out.last_sales += 1;
                    return None;
                }
            }
            _ => {}
        }
        Some(tick)
    }
}
