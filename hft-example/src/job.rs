//! One loop, five times: parse, filter, split trades from quotes, window, fit, join and write.

use crate::feed::{Block, Feed};
use crate::filter::Filter;
use crate::forecast::{Forecaster, Settings};
use crate::merge::Merge;
use crate::pricing::Pricing;
use crate::store::{Row, Store};
use crate::symbol::Symbol;
use crate::tick::Point;
use anyhow::Result;
use repara::window::Windows;
use repara::{Pinning, pipeline};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Variant {
    /// The plain loop
    Sequential,
    /// A thread for each stage, pinned if there are enough cores
    Pipeline,
    /// Whole windows go to an ordered farm
    Farm,
    /// Each symbol's quotes go to one worker
    Hash,
    /// Each symbol's windows go to any free worker, on the fly
    Otf,
}

impl Variant {
    pub const ON_CLUSTER: [Self; 2] = [Self::Hash, Self::Otf];

    pub fn name(self) -> String {
        crate::arguments::word_for(&self)
    }
}

/// What the loop keeps from tick to tick.
pub struct Job {
    pub merge: Merge,
    pub filter: Filter,
    pub pricing: Pricing,
    pub windows: Windows<Symbol, Point>,
    pub settings: Settings,
    /// The worker processes that `hash` and `otf` fit on, if any.
    pub cluster: Vec<String>,
}

impl Job {
    pub fn new(settings: Settings) -> Self {
        Self {
            merge: Merge::default(),
            filter: Filter::default(),
            pricing: Pricing::new(settings.vwap_window),
            windows: Windows::count(settings.window, settings.slide),
            settings,
            cluster: Vec::new(),
        }
    }

    /// 0 workers is one for each core.
    pub fn run(
        &mut self,
        variant: Variant,
        workers: usize,
        feed: &mut impl Feed,
        store: &mut impl Store,
    ) -> Result<()> {
        repara::Error::catch(|| match variant {
            Variant::Sequential => self.sequential(feed, store),
            Variant::Pipeline => self.pipeline(feed, store),
            Variant::Farm => self.farm(workers, feed, store),
            Variant::Hash => self.hash(workers, feed, store),
            Variant::Otf => self.otf(workers, feed, store),
        })?
    }

    fn sequential(&mut self, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        while let Some((block, received)) = feed.receive()? {
            let batch = block.parse();
            for tick in self.merge.ticks(batch) {
                let Some(tick) = self.filter.check(tick?) else { continue };
                let Some((quote, vwap)) = self.pricing.split(tick) else { continue };
                let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else {
                    continue;
                };
                store.write(Row { forecast, vwap }, received)?;
            }
        }
        Ok(())
    }

    #[pipeline]
    fn pipeline(&mut self, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream(ahead(self, feed), with = feed.options().pinning(Pinning::Auto))]
        while let Some((block, received)) = feed.receive()? {
            #[kernel]
            let batch = block.parse();
            #[kernel]
            #[stream(flatten)]
            for tick in self.merge.ticks(batch) {
                let Some(tick) = self.filter.check(tick?) else { continue };
                let Some((quote, vwap)) = self.pricing.split(tick) else { continue };
                #[kernel]
                let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else {
                    continue;
                };
                #[kernel]
                store.write(Row { forecast, vwap }, received)?;
            }
        }
        Ok(())
    }

    /// A window borrows from `windows`, so it is shared to travel.
    #[pipeline]
    fn farm(&mut self, workers: usize, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let (mut model, mut windows) = (Forecaster::new(self.settings), self.windows.share());
        #[stream(ahead(self, feed), with = feed.options())]
        while let Some((block, received)) = feed.receive()? {
            #[farm(workers)]
            let batch = block.parse();
            #[stream(flatten)]
            for tick in self.merge.ticks(batch) {
                let Some(tick) = self.filter.check(tick?) else { continue };
                let Some((quote, vwap)) = self.pricing.split(tick) else { continue };
                let Some(window) = windows.push(quote.symbol, quote.point) else { continue };
                #[farm(workers, ordered, private(model))]
                let forecast = model.fit(&window.get());
                store.write(Row { forecast, vwap }, received)?;
            }
        }
        Ok(())
    }

    #[pipeline]
    fn hash(&mut self, workers: usize, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream(ahead(self, feed), with = feed.options().cluster(&self.cluster))]
        while let Some((block, received)) = feed.receive()? {
            #[farm(workers)]
            let batch = block.parse();
            #[stream(flatten)]
            for tick in self.merge.ticks(batch) {
                let Some(tick) = self.filter.check(tick?) else { continue };
                let Some((quote, vwap)) = self.pricing.split(tick) else { continue };
                #[farm(workers, unordered, hash(quote.symbol), state(self.windows), target(cluster),
                    private(model = Forecaster::new(self.settings)))]
                let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else {
                    continue;
                };
                store.write(Row { forecast, vwap }, received)?;
            }
        }
        Ok(())
    }

    #[pipeline]
    fn otf(&mut self, workers: usize, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream(ahead(self, feed), with = feed.options().cluster(&self.cluster))]
        while let Some((block, received)) = feed.receive()? {
            #[farm(workers)]
            let batch = block.parse();
            #[stream(flatten)]
            for tick in self.merge.ticks(batch) {
                let Some(tick) = self.filter.check(tick?) else { continue };
                let Some((quote, vwap)) = self.pricing.split(tick) else { continue };
                #[farm(workers, ordered, on_the_fly(quote.symbol), state(self.windows), target(cluster),
                    private(model = Forecaster::new(self.settings)))]
                let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else {
                    continue;
                };
                store.write(Row { forecast, vwap }, received)?;
            }
        }
        Ok(())
    }
}
