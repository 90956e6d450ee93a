//! Reads ticks from delimited text or from a feed.
//!
//! The start of a file settles its `layout`. After that, `text` only cuts it into blocks of whole rows, and each block is
//! parsed on its own.

mod bytes;
mod clock_face;
mod columns;
mod date;
mod header;
mod layout;
mod names;
mod number;
mod options;
mod parse;
mod rows;
mod text;
mod time;

pub use options::InputOptions;

use crate::arguments::name_of;
use crate::feed::{self, Batch, Block as _, Feed, Moment, Remarks, Skipped};
use crate::merge::Merge;
use crate::net::{self, wire};
use crate::stop::{Stop, Stoppable};
use crate::symbol::Symbol;
use crate::tick::{RawTick, Tick};
use crate::trade_file::TradeFile;
use anyhow::{Context, Result, ensure};
use layout::{Holds, Layout};
use std::path::Path;
use std::sync::Arc;
use text::{Lines, Text};

/// What is wrong with a value, to follow it in a message.
type Problem = &'static str;

pub struct Input {
    pub name: String,
    source: Source,
    /// More may come at any time, and none can be read twice.
    pub is_live: bool,
    has_live_trades: bool,
    notes: Vec<String>,
    stop: Stop,
}

enum Source {
    File(Box<Text>, Arc<Layout>),
    Feed(wire::Decoder<Stoppable>),
    Ended,
}

pub enum Block {
    Lines(Lines, Arc<Layout>),
    Ticks(Vec<RawTick>, Remarks),
}

impl Input {
    /// Reads the header, and all the trades if they have a file of their own.
    pub fn open(path: &Path, options: &InputOptions, stop: &Stop) -> Result<(Self, Merge)> {
        let opened = Self::alone(path, options, Holds::Quotes, None, stop).and_then(|mut input| {
            let merge = options.trades.as_ref().map(|trades| input.read_trades(trades, options)).transpose()?;
            let is_symbol_used = options.symbol.is_none() || input.only_symbol().is_some() || merge.is_some();
            ensure!(is_symbol_used, "{} names its own symbols, and --symbol is for a file that doesn't", input.name);
            Ok((input, merge.unwrap_or_default()))
        });
        opened.or_else(|error| match stop.is_raised() {
            true => Ok((Self::new(name_of(path), Source::Ended, true, stop), Merge::default())),
            false => Err(error),
        })
    }

    pub fn empty() -> Self {
        Self::new(String::new(), Source::Ended, false, &Stop::default())
    }

    fn new(name: String, source: Source, is_live: bool, stop: &Stop) -> Self {
        Self { name, source, is_live, has_live_trades: false, notes: Vec::new(), stop: stop.clone() }
    }

    /// `symbol` is that of the quotes, if they have only one.
    fn alone(path: &Path, options: &InputOptions, holds: Holds, symbol: Option<Symbol>, stop: &Stop) -> Result<Self> {
        if let Some(address) = net::address_in(path) {
            let feed = stop.reader(move || wire::subscribe(&address)).map(wire::Decoder::new);
            let feed = feed.with_context(|| format!("cannot subscribe to {}", name_of(path)))?;
            return Ok(Self::new(name_of(path), Source::Feed(feed), true, stop));
        }
        let mut text = Text::new(bytes::open(path, options.shows_progress, stop)?);
        let layout = Layout::find(&mut text, path, options, holds, symbol)?;
        let (name, is_live, notes) = (layout.name.clone(), text.is_live(), layout.notes.clone());
        Ok(Self { notes, ..Self::new(name, Source::File(Box::new(text), Arc::new(layout)), is_live, stop) })
    }

    fn only_symbol(&self) -> Option<Symbol> {
        match &self.source {
            Source::File(_, layout) => layout.symbol,
            Source::Feed(_) | Source::Ended => None,
        }
    }

    fn read_trades(&mut self, path: &Path, options: &InputOptions) -> Result<Merge> {
        let mut input = Self::alone(path, options, Holds::Trades, self.only_symbol(), &self.stop)?;
        let (mut trades, mut skipped) = (TradeFile::new()?, Skipped::default());
        while let Some((block, _)) = input.receive()? {
            let Batch { ticks, remarks } = block.parse();
            for tick in ticks {
                if let Tick::Trade(trade) = tick {
                    trades.add(trade)?;
                }
            }
            skipped.add(remarks.skipped);
            remarks.error.map_or(Ok(()), Err)?;
        }
        self.notes.extend(input.notes);
        if trades.is_empty() {
            self.notes.push(format!(
                "{} gave no trades: see its price, type and action columns, and --trades-columns",
                input.name
            ));
        }
        self.has_live_trades = input.is_live;
        Ok(Merge::with_trades(trades, skipped))
    }

    /// What had to be assumed.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn is_repeatable(&self) -> bool {
        !self.is_live && !self.has_live_trades
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        match &mut self.source {
            Source::File(..) if !self.is_live && self.stop.is_raised() => Ok(None),
            Source::File(text, layout) => {
                Ok(text.next_lines(layout.dialect)?.map(|lines| Block::Lines(lines, layout.clone())))
            }
            Source::Feed(feed) => {
                let mut ticks = Vec::new();
                let read = feed.read(&mut ticks).with_context(|| format!("cannot read {}", self.name));
                match ticks.is_empty() {
                    true => read.map(|()| None),
                    false => Ok(Some(Block::Ticks(ticks, Remarks { error: read.err(), ..Remarks::default() }))),
                }
            }
            Source::Ended => Ok(None),
        }
    }
}

impl Feed for Input {
    type Block = Block;

    fn receive(&mut self) -> Result<Option<(Block, Moment)>> {
        let block = match self.next_block() {
            Ok(None) | Err(_) if self.stop.is_raised() => None,
            Ok(None) if !matches!(std::mem::replace(&mut self.source, Source::Ended), Source::Ended) => {
                Some(Block::Ticks(Vec::new(), Remarks { is_last: true, ..Remarks::default() }))
            }
            next => next?,
        };
        Ok(block.map(|block| (block, Moment::now())))
    }

    fn options(&self) -> repara::Options {
        let stop = self.stop.clone();
        repara::Options::new().on_stop(move || stop.raise())
    }
}

impl feed::Block for Block {
    type Ticks = std::vec::IntoIter<RawTick>;

    fn parse(self) -> Batch<std::vec::IntoIter<RawTick>> {
        let (ticks, remarks) = match self {
            Self::Lines(lines, layout) => parse::lines(&lines, &layout),
            Self::Ticks(ticks, remarks) => (ticks, remarks),
        };
        Batch { ticks: ticks.into_iter(), remarks }
    }
}

/// Quoted, short, and harmless on a terminal.
fn shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let start: String = text.chars().take(80).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
