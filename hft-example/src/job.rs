//! One loop, five times: receive, filter, window, fit, write.

use crate::filter::Filter;
use crate::forecast::{Forecaster, Settings, Snapshot};
use crate::output::Store;
use crate::quote::{Feed, Point};
use crate::symbol::Symbol;
use anyhow::Result;
use repara::pipeline;
use repara::window::Windows;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Variant {
    /// The plain loop
    Sequential,
    /// A thread for each stage
    Pipeline,
    /// Whole windows go to an ordered farm
    Farm,
    /// Each symbol's quotes go to one worker
    Hash,
    /// Each symbol's windows go to the workers in turn, on the fly
    Otf,
}

impl Variant {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What the loop keeps from quote to quote.
pub struct Job {
    pub filter: Filter,
    pub windows: Windows<Symbol, Point>,
    pub settings: Settings,
}

impl Job {
    pub fn new(settings: Settings) -> Self {
        Self { filter: Filter::default(), windows: Windows::count(settings.window, settings.slide), settings }
    }

    /// 0 workers is one for each core.
    pub fn run(
        &mut self,
        variant: Variant,
        workers: usize,
        feed: &mut impl Feed,
        store: &mut impl Store,
    ) -> Result<()> {
        match variant {
            Variant::Sequential => self.sequential(feed, store),
            Variant::Pipeline => self.pipeline(feed, store),
            Variant::Farm => self.farm(workers, feed, store),
            Variant::Hash => self.hash(workers, feed, store),
            Variant::Otf => self.otf(workers, feed, store),
        }
    }

    fn sequential(&mut self, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        while let Some(raw) = feed.receive()? {
            let Some(quote) = self.filter.check(raw) else { continue };
            let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else { continue };
            store.write(forecast)?;
        }
        Ok(())
    }

    #[pipeline]
    fn pipeline(&mut self, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream]
        while let Some(raw) = feed.receive()? {
            #[kernel]
            let Some(quote) = self.filter.check(raw) else { continue };
            #[kernel]
            let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else { continue };
            #[kernel]
            store.write(forecast)?;
        }
        Ok(())
    }

    /// A window borrows from `windows`, so it is copied to travel.
    #[pipeline]
    fn farm(&mut self, workers: usize, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream]
        while let Some(raw) = feed.receive()? {
            let Some(quote) = self.filter.check(raw) else { continue };
            let Some(window) = self.windows.push(quote.symbol, quote.point).map(Snapshot::of) else { continue };
            #[farm(workers, ordered, private(model))]
            let forecast = model.fit_snapshot(&window);
            store.write(forecast)?;
        }
        Ok(())
    }

    #[pipeline]
    fn hash(&mut self, workers: usize, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream]
        while let Some(raw) = feed.receive()? {
            let Some(quote) = self.filter.check(raw) else { continue };
            #[farm(workers, unordered, hash(quote.symbol), state(self.windows), private(model))]
            let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else { continue };
            store.write(forecast)?;
        }
        Ok(())
    }

    #[pipeline]
    fn otf(&mut self, workers: usize, feed: &mut impl Feed, store: &mut impl Store) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream]
        while let Some(raw) = feed.receive()? {
            let Some(quote) = self.filter.check(raw) else { continue };
            #[farm(workers, ordered, on_the_fly(quote.symbol), state(self.windows), private(model))]
            let Some(forecast) = self.windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else { continue };
            store.write(forecast)?;
        }
        Ok(())
    }
}
