//! One file or feed.

use super::layout::Layout;
use super::options::{Holds, InputOptions};
use super::text::{Lines, Text};
use super::{bytes, parse};
use crate::arguments::name_of;
use crate::feed::{self, Batch, Remarks};
use crate::net::{self, wire};
use crate::stop::{Stop, Stoppable};
use crate::tick::RawTick;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A source whose layout may still be changed.
pub enum Opened {
    File(File, Box<Layout>),
    Feed(Feed),
}

pub enum Source {
    File(File, Arc<Layout>),
    Feed(Feed),
}

pub struct File {
    pub path: PathBuf,
    /// `None` while the file is closed to wait for its turn.
    text: Option<Box<Text>>,
    /// Where the first row of ticks begins.
    start: usize,
    shows_progress: bool,
}

pub struct Feed {
    name: String,
    decoder: wire::Decoder<Stoppable>,
}

pub enum Block {
    Lines(Lines, Arc<Layout>),
    Ticks(Vec<RawTick>, Remarks),
}

impl Opened {
    /// A file that `may_close` is opened again when its turn comes, if it can be.
    pub fn new(path: &Path, options: &InputOptions, holds: Holds, may_close: bool, stop: &Stop) -> Result<Self> {
        if let Some(address) = net::address_in(path) {
            let name = name_of(path);
            let feed = stop.reader(move || wire::subscribe(&address));
            let decoder = wire::Decoder::new(feed.with_context(|| format!("cannot subscribe to {name}"))?);
            return Ok(Self::Feed(Feed { name, decoder }));
        }
        let shows_progress = options.shows_progress;
        let mut text = Box::new(Text::new(bytes::open(path, shows_progress && !may_close, stop)?));
        let layout = Layout::find(&mut text, path, options, holds)?;
        let (start, stays_open) = (text.position(), !may_close || text.is_live() || path == "-");
        let file = File { path: path.to_owned(), text: stays_open.then_some(text), start, shows_progress };
        Ok(Self::File(file, Box::new(layout)))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::File(_, layout) => &layout.name,
            Self::Feed(feed) => &feed.name,
        }
    }

    pub fn is_live(&self) -> bool {
        match self {
            Self::File(file, _) => file.is_live(),
            Self::Feed(_) => true,
        }
    }

    pub fn layout(&self) -> Option<&Layout> {
        if let Self::File(_, layout) = self { Some(layout) } else { None }
    }

    pub fn file_mut(&mut self) -> Option<(&Path, &mut Layout)> {
        if let Self::File(file, layout) = self { Some((&file.path, layout)) } else { None }
    }

    pub fn into_source(self) -> Source {
        match self {
            Self::File(file, layout) => Source::File(file, layout.into()),
            Self::Feed(feed) => Source::Feed(feed),
        }
    }
}

impl File {
    fn is_live(&self) -> bool {
        self.text.as_ref().is_some_and(|text| text.is_live())
    }

    fn text(&mut self, layout: &Layout, stop: &Stop) -> Result<&mut Text> {
        let text = match self.text.take() {
            Some(text) => text,
            None => {
                let mut text = Box::new(Text::new(bytes::open(&self.path, self.shows_progress, stop)?));
                while text.pending().len() < self.start && text.read_more(crate::feed::BLOCK_BYTES)? {}
                text.take(self.start.min(text.pending().len()), layout.dialect);
                text
            }
        };
        Ok(self.text.insert(text))
    }
}

impl Source {
    pub fn next_block(&mut self, stop: &Stop) -> Result<Option<Block>> {
        match self {
            Self::File(file, _) if !file.is_live() && stop.is_raised() => Ok(None),
            Self::File(file, layout) => Ok(file
                .text(layout, stop)?
                .next_lines(layout.dialect)?
                .map(|lines| Block::Lines(lines, layout.clone()))),
            Self::Feed(Feed { name, decoder }) => {
                let mut ticks = Vec::new();
                let read = decoder.read(&mut ticks).with_context(|| format!("cannot read {name}"));
                match ticks.is_empty() {
                    true => read.map(|()| None),
                    false => Ok(Some(Block::Ticks(ticks, Remarks { error: read.err(), ..Remarks::default() }))),
                }
            }
        }
    }
}

impl feed::Block for Block {
    fn parse(self) -> Batch {
        let (ticks, remarks) = match self {
            Self::Lines(lines, layout) => parse::lines(&lines, &layout),
            Self::Ticks(ticks, remarks) => (ticks, remarks),
        };
        Batch::new(ticks, remarks)
    }
}
