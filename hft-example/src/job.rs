//! One loop, five times: parse, filter, split trades from quotes, window, fit, join and write.

use crate::book::Book;
use crate::feed::{Block, Feed};
use crate::forecast::{Forecaster, Settings};
use crate::group::Grouping;
use crate::merge::Merge;
use crate::store::Store;
use anyhow::Result;
use repara::{Pinning, pipeline};
use std::thread;

/// Those of `pipeline`, with its source.
const STAGES: usize = 5;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Variant {
    /// The plain loop
    Sequential,
    /// Sequential stages, each pinned to a core if there are enough
    Pipeline,
    /// Whole windows go to an ordered farm
    Farm,
    /// Each symbol's ticks go to one worker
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
    pub book: Book,
    pub settings: Settings,
    /// The worker processes that `hash` and `otf` fit on, if any.
    pub cluster: Vec<String>,
}

impl Job {
    pub fn new(settings: Settings) -> Self {
        Self { merge: Merge::default(), book: Book::new(settings), settings, cluster: Vec::new() }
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

    fn sequential<S: Store>(&mut self, feed: &mut impl Feed, store: &mut S) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        while let Some((block, received)) = feed.receive()? {
            let batch = block.parse();
            for tick in self.merge.ticks(batch) {
                let Some((forecast, vwap)) = self.book.take(tick?, &mut model) else { continue };
                store.write(S::line(forecast, vwap), received)?;
            }
        }
        Ok(())
    }

    #[pipeline]
    fn pipeline<S: Store>(&mut self, feed: &mut impl Feed, store: &mut S) -> Result<()> {
        let (mut model, Book { prices, windows, .. }) = (Forecaster::new(self.settings), &mut self.book);
        // Threads that take turns at a core would delay each quote by a time slice.
        let pinning = if cores() >= STAGES { Pinning::Auto } else { Pinning::Off };
        #[stream(ahead(self, prices, windows, feed), with = feed.options().pinning(pinning))]
        while let Some((block, received)) = feed.receive()? {
            #[kernel]
            let batch = block.parse();
            #[kernel]
            #[stream(flatten)]
            for tick in self.merge.ticks(batch) {
                let Some((quote, vwap)) = prices.take(tick?) else { continue };
                #[kernel]
                let Some(forecast) = windows.push(quote.symbol, quote.point).map(|w| model.fit(&w)) else { continue };
                #[kernel]
                store.write(S::line(forecast, vwap), received)?;
            }
        }
        Ok(())
    }

    /// A window borrows from `windows`, so it is shared to travel.
    #[pipeline]
    fn farm<S: Store>(&mut self, workers: usize, feed: &mut impl Feed, store: &mut S) -> Result<()> {
        let (mut model, mut windows) = (Forecaster::new(self.settings), self.book.windows.share());
        #[stream(ahead(self, feed), on = any, with = feed.options())]
        while let Some((block, received)) = feed.receive()? {
            #[farm(workers)]
            let batch = block.parse();
            #[stream(flatten)]
            for tick in self.merge.ticks(batch) {
                let Some((quote, vwap)) = self.book.prices.take(tick?) else { continue };
                let Some(window) = windows.push(quote.symbol, quote.point) else { continue };
                #[farm(workers, ordered, private(model))]
                let line = S::line(model.fit(&window.get()), vwap);
                store.write(line, received)?;
            }
        }
        Ok(())
    }

    /// No stage but a farm looks at each tick.
    #[pipeline]
    fn hash<S: Store>(&mut self, workers: usize, feed: &mut impl Feed, store: &mut S) -> Result<()> {
        let (mut model, is_merged) = (Forecaster::new(self.settings), self.merge.trades.is_some());
        let grouping = match workers {
            _ if !self.cluster.is_empty() => Grouping::FINEST,
            0 => Grouping::for_workers(cores()),
            _ => Grouping::for_workers(workers),
        };
        self.book.grouping = grouping;
        #[stream(ahead(self, feed), on = any, with = feed.options().cluster(&self.cluster))]
        while let Some((block, received)) = feed.receive()? {
            #[farm(workers)]
            let batch = block.parse().into_groups(grouping, is_merged);
            #[stream(flatten)]
            for group in self.merge.groups(batch, grouping) {
                let (group, ticks) = group?;
                #[farm(workers, unordered, hash(group), state(self.book), target(cluster),
                    private(model = Forecaster::new(self.settings)))]
                let lines = {
                    let forecasts = ticks.iter().filter_map(|&tick| self.book.take(tick, &mut model));
                    Vec::from_iter(forecasts.map(|(forecast, vwap)| S::line(forecast, vwap)))
                };
                lines.into_iter().try_for_each(|line| store.write(line, received))?;
            }
        }
        Ok(())
    }

    #[pipeline]
    fn otf<S: Store>(&mut self, workers: usize, feed: &mut impl Feed, store: &mut S) -> Result<()> {
        let mut model = Forecaster::new(self.settings);
        #[stream(ahead(self, feed), on = any, with = feed.options().cluster(&self.cluster))]
        while let Some((block, received)) = feed.receive()? {
            #[farm(workers)]
            let batch = block.parse();
            #[stream(flatten)]
            for tick in self.merge.ticks(batch) {
                let Some((quote, vwap)) = self.book.prices.take(tick?) else { continue };
                #[farm(workers, ordered, on_the_fly(quote.symbol), state(self.book.windows), target(cluster),
                    private(model = Forecaster::new(self.settings)))]
                let Some(line) =
                    self.book.windows.push(quote.symbol, quote.point).map(|w| S::line(model.fit(&w), vwap))
                else {
                    continue;
                };
                store.write(line, received)?;
            }
        }
        Ok(())
    }
}
