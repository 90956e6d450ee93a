//! What a run tells on standard error.

use crate::filter::Dropped;
use crate::job::Job;
use std::fmt;
use std::time::Duration;

pub struct Summary<'a> {
    pub job: &'a Job,
    pub window: usize,
    pub trades: u64,
    pub forecasts: u64,
    pub elapsed: Duration,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.job.filter.counts;
        write!(f, "read       {} quotes", counts.quotes)?;
        if self.trades > 0 {
            write!(f, " (and skipped {} trades)", self.trades)?;
        }
        writeln!(f, "\ndropped    {} quotes with no usable price", counts.quotes_dropped)?;
        for (side, Dropped { missing, zero, non_finite, absurd }) in [("bids", counts.bids), ("asks", counts.asks)] {
            writeln!(f, "           {side}: {missing} missing, {zero} zero, {non_finite} non-finite, {absurd} absurd")?;
        }
        writeln!(f, "forecasts  {}, from {} symbols", self.forecasts, self.job.windows.len())?;
        let seconds = self.elapsed.as_secs_f64();
        writeln!(f, "rate       {:.0} quotes/s over {seconds:.3} s", counts.quotes as f64 / seconds)
    }
}

impl Summary<'_> {
    /// What to try, if no window ever filled.
    pub fn advice(&self) -> Option<String> {
        let Some(busiest) = self.job.windows.counts().map(|(_, count)| count).max() else {
            return Some("No window ever filled: there was no usable quote.".to_owned());
        };
        let size = (busiest / 4).max(3).min(busiest);
        (busiest < self.window as u64).then(|| {
            let cause = format!("a window is {} quotes, and the busiest symbol has {busiest}", self.window);
            format!("No window ever filled: {cause}. Try --window {size} --slide {}.", size.div_ceil(4))
        })
    }
}
