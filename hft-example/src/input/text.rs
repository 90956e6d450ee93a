//! Cuts text into blocks of whole rows. A row never waits for a later one.

use super::{bytes::Bytes, rows::Dialect};
use crate::feed::{BLOCK_BYTES, FILE_BLOCK};
use anyhow::{Context, Result, ensure};
use std::io::{self, BufRead, BufReader, Read};

pub const LONGEST_ROW: usize = 1 << 20;

pub struct Lines {
    pub text: Vec<u8>,
    /// The number of the first.
    pub first: u64,
}

pub struct Text {
    reader: BufReader<Box<dyn Read + Send>>,
    pub name: String,
    is_live: bool,
    /// Read, but not handed out.
    pending: Lines,
    position: usize,
    /// Why no more will come. A failure is told once the rows before it have gone.
    end: Option<io::Result<()>>,
}

impl Text {
    pub fn new(Bytes { reader, name, is_live }: Bytes) -> Self {
        let pending = Lines { text: Vec::new(), first: 1 };
        Self { reader: BufReader::with_capacity(BLOCK_BYTES, reader), name, is_live, pending, position: 0, end: None }
    }

    /// How many bytes have been handed out.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn is_live(&self) -> bool {
        self.is_live
    }

    pub fn pending(&self) -> &[u8] {
        &self.pending.text
    }

    /// Reads a block of a file, or whatever comes next down a pipe. Says whether that changed anything.
    pub fn read_more(&mut self, block: usize) -> Result<bool> {
        if let Some(end) = &mut self.end {
            return std::mem::replace(end, Ok(()))
                .map(|()| false)
                .with_context(|| format!("cannot read {}", self.name));
        }
        let text = &mut self.pending.text;
        let (start, reader) = (text.len(), &mut self.reader);
        let read = if self.is_live {
            reader.fill_buf().map(|bytes| text.extend(bytes)).map(|()| reader.consume(text.len() - start))
        } else {
            // A file needs no copy through the buffer.
            text.reserve(block);
            reader.get_mut().take(block as u64).read_to_end(text).map(drop)
        };
        if read.is_ok() && text.len() == start {
            // The last row needn't end its line, and both kinds of line end are trimmed.
            text.extend(b"\r\n");
            self.end = Some(Ok(()));
        }
        self.end = read.err().map(Err).or(self.end.take());
        Ok(true)
    }

    /// Hands out the first `length` bytes.
    pub fn take(&mut self, length: usize, dialect: Dialect) -> Lines {
        self.position += length;
        let text = self.pending.text.split_off(length);
        let first = self.pending.first + dialect.lines_in(&self.pending.text);
        std::mem::replace(&mut self.pending, Lines { text, first })
    }

    pub fn next_lines(&mut self, dialect: Dialect) -> Result<Option<Lines>> {
        loop {
            match dialect.whole_rows(self.pending()) {
                0 => {}
                length => return Ok(Some(self.take(length, dialect))),
            }
            let place = |text: &Self| format!("{}, line {}", text.name, text.pending.first);
            ensure!(
                self.pending().len() <= LONGEST_ROW,
                "{}: the row is longer than 1 MiB; is a quote left open?",
                place(self)
            );
            if !self.read_more(*FILE_BLOCK)? {
                ensure!(self.pending().trim_ascii().is_empty(), "{}: a quote is opened and never closed", place(self));
                return Ok(None);
            }
        }
    }
}
