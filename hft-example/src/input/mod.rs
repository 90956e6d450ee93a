//! Reads ticks from delimited text or from a feed.
//!
//! The start of a file settles its `layout`. After that, `text` only cuts it into blocks of whole rows, and each block is
//! parsed on its own.

mod bytes;
mod clock_face;
mod columns;
mod date;
mod formats;
mod header;
mod kinds;
mod layout;
mod names;
mod nights;
mod number;
mod options;
mod parse;
mod rows;
mod sample;
mod series;
mod source;
mod symbols;
mod text;
mod time;
mod timekeeping;
mod together;
mod vendors;
mod zone;

pub use options::InputOptions;
pub use source::Block;

use crate::arguments::{name_of, names_of};
use crate::feed::{Block as _, Feed, Moment, Remarks};
use crate::merge::Merge;
use crate::stop::Stop;
use crate::tick::Tick;
use crate::trade_file::TradeFile;
use anyhow::Result;
use options::Holds;
use source::{Opened, Source};
use std::collections::VecDeque;
use std::path::PathBuf;

/// What is wrong with a value, to follow it in a message.
type Problem = &'static str;

#[derive(Default)]
pub struct Input {
    /// Those of several files have a line each.
    pub name: String,
    /// More may come at any time, and none can be read twice.
    pub is_live: bool,
    /// Which zone each file is read in, and why.
    pub zones: Vec<String>,
    /// What had to be assumed.
    pub notes: Vec<String>,
    /// Those that are still to be read, in order.
    sources: VecDeque<Source>,
    has_live_trades: bool,
    stop: Stop,
}

impl Input {
    /// Reads the headers, and all the trades if they have files of their own.
    pub fn open(paths: &[PathBuf], options: &InputOptions, stop: &Stop) -> Result<(Self, Merge)> {
        Self::open_all(paths, options, stop).or_else(|error| match stop.is_raised() {
            true => Ok((Self { name: names_of(paths), is_live: true, ..Self::default() }, Merge::default())),
            false => Err(error),
        })
    }

    fn open_all(paths: &[PathBuf], options: &InputOptions, stop: &Stop) -> Result<(Self, Merge)> {
        let open = |paths: &[PathBuf], holds| -> Result<Vec<_>> {
            // A year of daily files mustn't use up the descriptors.
            paths.iter().enumerate().map(|(nth, path)| Opened::new(path, options, holds, nth > 0, stop)).collect()
        };
        let (mut quotes, mut trades) = (open(paths, Holds::Quotes)?, open(&options.trades, Holds::Trades)?);
        together::settle_zones(&mut quotes, &mut trades)?;
        let mut notes = together::settle_symbols(&mut quotes, &mut trades, options)?;
        let is_unused = options.zone.is_some() && quotes.iter().all(|file| file.layout().is_none());
        notes.extend(is_unused.then(|| "--zone is not applied to a feed, whose times are in UTC".to_owned()));
        let zones = together::zones(quotes.iter().chain(&trades));
        let mut trades = Self::new(trades, stop);
        let (mut merge, mut by_name) = (Merge::default(), together::notes_on_names(&quotes, options));
        if let Some(first) = options.trades.first() {
            let file = trades.read_trades(&mut merge)?;
            if file.symbols().next().is_none() {
                let name = name_of(first);
                merge.left_out.refuse_all(&name, "--trades-columns")?;
                notes.push(format!(
                    "{name} gave no trades: see its price, type and action columns, and --trades-columns"
                ));
            }
            if let Some(note) = together::adopt_symbol(&mut quotes, &file, options)? {
                by_name = vec![note];
            }
            merge = merge.into_quotes(file);
        }
        let mut input = Self { zones, has_live_trades: trades.is_live, ..Self::new(quotes, stop) };
        input.notes.extend(by_name.into_iter().chain(trades.notes).chain(notes));
        Ok((input, merge))
    }

    fn new(files: Vec<Opened>, stop: &Stop) -> Self {
        Self {
            name: files.iter().map(Opened::name).collect::<Vec<_>>().join("\n"),
            is_live: files.iter().any(Opened::is_live),
            notes: files.iter().filter_map(Opened::layout).flat_map(|layout| layout.notes.clone()).collect(),
            sources: files.into_iter().map(Opened::into_source).collect(),
            stop: stop.clone(),
            ..Self::default()
        }
    }

    fn read_trades(&mut self, merge: &mut Merge) -> Result<TradeFile> {
        let mut file = TradeFile::new()?;
        while let Some((block, _)) = self.receive()? {
            for tick in merge.ticks(block.parse()) {
                if let Tick::Trade(trade) = tick? {
                    file.add(trade)?;
                }
            }
        }
        Ok(file)
    }

    pub fn is_repeatable(&self) -> bool {
        !self.is_live && !self.has_live_trades
    }
}

impl Feed for Input {
    type Block = Block;

    fn receive(&mut self) -> Result<Option<(Block, Moment)>> {
        let Some(source) = self.sources.front_mut() else { return Ok(None) };
        let block = match source.next_block(&self.stop) {
            Ok(None) | Err(_) if self.stop.is_raised() => return Ok(None),
            Ok(None) => {
                self.sources.pop_front();
                Block::Ticks(Vec::new(), Remarks { is_last: self.sources.is_empty(), ..Remarks::default() })
            }
            Ok(Some(block)) => block,
            Err(error) => return Err(error),
        };
        Ok(Some((block, Moment::now())))
    }

    fn options(&self) -> repara::Options {
        let stop = self.stop.clone();
        repara::Options::new().on_stop(move || stop.raise())
    }
}

/// Quoted, short, and harmless on a terminal.
fn shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let start: String = text.chars().take(80).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
