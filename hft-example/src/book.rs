//! All that is kept of the symbols from tick to tick. No symbol's part depends on another's, so a farm can split it.

use crate::filter::Filter;
use crate::forecast::{Forecast, Forecaster, Settings};
use crate::group::{Group, Grouping};
use crate::pricing::{Pricing, Vwap};
use crate::symbol::Symbol;
use crate::tick::{Point, Quote, RawTick};
use repara::Partition;
use repara::window::Windows;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Book {
    pub prices: Prices,
    pub windows: Windows<Symbol, Point>,
    /// The groups that it is split by.
    pub grouping: Grouping,
}

#[derive(Serialize, Deserialize)]
pub struct Prices {
    pub filter: Filter,
    pricing: Pricing,
}

impl Prices {
    /// Keeps a trade, and lets a usable quote go on with its symbol's fair price.
    #[inline(always)]
    pub fn take(&mut self, tick: RawTick) -> Option<(Quote, Vwap)> {
        self.pricing.split(self.filter.check(tick)?)
    }
}

impl Book {
    pub fn new(settings: Settings) -> Self {
        let prices = Prices { filter: Filter::default(), pricing: Pricing::new(settings.vwap_window) };
        Self { prices, windows: Windows::count(settings.window, settings.slide), grouping: Grouping::FINEST }
    }

    /// Gives the forecast of the window that the tick completes.
    #[inline(always)]
    pub fn take(&mut self, tick: RawTick, model: &mut Forecaster) -> Option<(Forecast, Vwap)> {
        let (quote, vwap) = self.prices.take(tick)?;
        Some((model.fit(&self.windows.push(quote.symbol, quote.point)?), vwap))
    }
}

impl Partition for Book {
    type Key = Group;

    fn empty(&self) -> Self {
        let prices = Prices { filter: Filter::default(), pricing: self.prices.pricing.empty() };
        Self { prices, windows: self.windows.empty(), grouping: self.grouping }
    }

    fn move_entries(&mut self, parts: &mut [Self], mut part_of: impl FnMut(&Group) -> usize) {
        let Prices { filter, pricing } = &mut self.prices;
        for group in Grouping::FINEST.all().filter(|&group| filter.has(group)).collect::<Vec<_>>() {
            let to = &mut parts[part_of(&self.grouping.around(group))].prices;
            filter.move_group(group, &mut to.filter);
            pricing.move_group(group, &mut to.pricing);
        }
        filter.move_counts(&mut parts[0].prices.filter);
        let mut windows =
            Vec::from_iter(parts.iter_mut().map(|part| std::mem::replace(&mut part.windows, self.windows.empty())));
        self.windows.move_entries(&mut windows, |&symbol| part_of(&self.grouping.of(symbol)));
        parts.iter_mut().zip(windows).for_each(|(part, windows)| part.windows = windows);
    }
}
