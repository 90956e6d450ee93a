//! What a run tells on standard error.

use crate::book::{Book, Prices};
use crate::filter::{Counts, Dropped, Span};
use crate::job::Job;
use crate::tick::timestamp;
use std::fmt;
use std::time::Duration;

pub struct Summary<'a> {
    pub job: &'a Job,
    pub written: Written,
    pub elapsed: Duration,
    /// Which zone each file was read in, and why.
    pub zones: &'a [String],
    /// What was assumed of the input.
    pub notes: &'a [String],
}

#[derive(Clone, Copy, Default)]
pub struct Written {
    pub forecasts: u64,
    pub with_vwap: u64,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Job { merge, book: Book { prices: Prices { filter, .. }, windows, .. }, .. } = self.job;
        let Counts { quotes, quotes_dropped, bids, asks, auctions, crossed, trades, backwards, .. } = filter.counts;
        writeln!(f, "read       {quotes} quotes and {trades} trades")?;
        if quotes > 0 {
            writeln!(f, "quoted     {}", filter.quoted)?;
        }
        self.zones.iter().try_for_each(|zone| writeln!(f, "zone       {zone}"))?;
        if let Some(first) = &merge.skipped.first {
            writeln!(f, "skipped    {} bad rows; the first: {first}", merge.skipped.rows)?;
        }
        writeln!(f, "dropped    {quotes_dropped} quotes with no usable price")?;
        for (side, Dropped { missing, zero, non_finite, absurd }) in [("bids", bids), ("asks", asks)] {
            writeln!(f, "           {side}: {missing} missing, {zero} zero, {non_finite} non-finite, {absurd} absurd")?;
        }
        if trades > 0 {
            let Counts { trades_without_price, trades_without_size, trades_far_off, .. } = filter.counts;
            writeln!(
                f,
                "           trades: {trades_without_price} with no usable price, {trades_without_size} with no volume, {trades_far_off} far off"
            )?;
        }
        let auctions = (auctions > 0).then(|| format!("{auctions} quotes that are crossed as in an auction"));
        auctions.into_iter().chain(merge.left_out.causes()).try_for_each(|cause| writeln!(f, "left out   {cause}"))?;
        if crossed + backwards > 0 {
            writeln!(f, "kept       {crossed} crossed quotes, and {backwards} ticks whose time goes backwards")?;
        }
        let Written { forecasts, with_vwap } = self.written;
        writeln!(f, "forecasts  {forecasts}, from {} symbols; {with_vwap} have a VWAP", windows.len())?;
        let seconds = self.elapsed.as_secs_f64();
        writeln!(f, "rate       {:.0} quotes/s over {seconds:.3} s", quotes as f64 / seconds)?;
        self.notes.iter().chain(&self.warnings()).try_for_each(|note| writeln!(f, "note       {note}"))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", timestamp(self.first), timestamp(self.last))
    }
}

impl Summary<'_> {
    /// By the names that the database keeps them under.
    pub fn counts(&self) -> Vec<(String, u64)> {
        let (Job { merge, book: Book { windows, .. }, .. }, counts) = (self.job, self.job.book.prices.filter.counts);
        let sides = [("bids", counts.bids), ("asks", counts.asks)].into_iter().flat_map(|(side, dropped)| {
            let Dropped { missing, zero, non_finite, absurd } = dropped;
            [("missing", missing), ("zero", zero), ("non_finite", non_finite), ("absurd", absurd)]
                .map(|(why, count)| (format!("{side}_{why}"), count))
        });
        let others = [
            ("quotes", counts.quotes),
            ("trades", counts.trades),
            ("symbols", windows.len() as u64),
            ("forecasts", self.written.forecasts),
            ("forecasts_with_vwap", self.written.with_vwap),
            ("bad_rows", merge.skipped.rows),
            ("quotes_dropped", counts.quotes_dropped),
            ("trades_without_price", counts.trades_without_price),
            ("trades_without_volume", counts.trades_without_size),
            ("trades_far_off", counts.trades_far_off),
            ("cancelled_trades_left_out", merge.left_out.cancelled),
            ("auction_repeats_left_out", merge.left_out.auction_repeats),
            ("last_sales_left_out", merge.left_out.last_sales),
            ("other_rows_left_out", merge.left_out.other_types),
            ("trades_ignored", merge.trades_ignored),
            ("auction_quotes_left_out", counts.auctions),
            ("crossed", counts.crossed),
            ("backwards", counts.backwards),
        ];
        others.into_iter().map(|(name, count)| (name.to_owned(), count)).chain(sides).collect()
    }

    fn warnings(&self) -> Vec<String> {
        let (filter, merge) = (&self.job.book.prices.filter, &self.job.merge);
        let (quoted, traded, has_both) =
            (filter.quoted, filter.traded, filter.counts.quotes.min(filter.counts.trades) > 0);
        let are_apart =
            merge.trades.is_some() && has_both && (traded.last < quoted.first || quoted.last < traded.first);
        let ignored = merge.trades_ignored;
        let warnings = [
            are_apart
                .then(|| format!("the trades, {traded}, don't overlap the quotes: are both of one day and time zone?")),
            (ignored > 0).then(|| format!("{ignored} trades among the quotes were ignored in favour of --trades")),
            merge.trades.as_ref().and_then(|trades| trades.held_back).map(|held| {
                let (trades, (symbol, time)) = (held.trades, held.behind);
                format!(
                    "{trades} trades were kept out of the VWAP until the time of a later one above them, longest by {symbol:?} at {}: \
                     correct that time, or sort the file of --trades",
                    timestamp(time)
                )
            }),
        ];
        warnings.into_iter().flatten().collect()
    }

    /// An error if there were trades, and the VWAP has none of them.
    pub fn require_a_trade(&self) -> anyhow::Result<()> {
        let (
            Counts {
                trades,
                trades_without_price: unpriced,
                trades_without_size: sizeless,
                trades_far_off: far_off,
                ..
            },
            merge,
        ) = (self.job.book.prices.filter.counts, &self.job.merge);
        anyhow::ensure!(
            merge.trades.is_none() || trades == 0 || trades > unpriced + sizeless + far_off,
            "every trade of --trades is dropped: {unpriced} have no usable price, {sizeless} have no volume, and {far_off} are far \
             off the quotes. See that the files are of the same instruments, and name price= and size= in --trades-columns"
        );
        if trades == 0 && merge.trades.is_none() { merge.left_out.refuse_all("the input", "--columns") } else { Ok(()) }
    }

    /// What to try, if no window ever filled.
    pub fn advice(&self) -> Option<String> {
        let Some(busiest) = self.job.book.windows.counts().map(|(_, count)| count).max() else {
            return Some("No window ever filled: there was no usable quote.".to_owned());
        };
        let (size, window) = ((busiest / 4).max(3).min(busiest), self.job.settings.window);
        (busiest < window as u64).then(|| {
            let cause = format!("a window is {window} quotes, and the busiest symbol has {busiest}");
            format!("No window ever filled: {cause}. Try --window {size} --slide {}.", size.div_ceil(4))
        })
    }
}
