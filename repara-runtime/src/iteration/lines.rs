//! A reader's `lines()`, with the same items and errors.
//!
//! On threads the source only copies blocks of whole lines out of the reader's buffer, and whoever begins an item makes its
//! `String`. It also sees when a read may block, and first lets the items in flight end if one of them may leave the loop.

use super::Here;
use super::channel::{Source, Waited};
use super::exits::Witness;
use super::headers::{Carriage, Header, sources};
use crate::constants::BATCH_BYTES;
use crate::kinds::{Is, WithReaders};
use crate::sys::os::Descriptor;
use std::io::{self, BufRead, ErrorKind, Read};
use std::mem::{ManuallyDrop, MaybeUninit};

/// A reader that knows when its buffer is used up.
struct Watchful<'a, B> {
    reader: B,
    source: &'a Source,
    /// The items in flight must not wait for a read that blocks.
    is_urgent: bool,
    descriptor: Option<Descriptor>,
    /// The bytes that are left of the last read, and how many that had.
    buffered: usize,
    last_read: usize,
    was_full: bool,
    /// An earlier item has left the loop.
    is_abandoned: bool,
}

impl<B> Watchful<'_, B> {
    /// Returns once the next read won't block, or no item is in flight.
    #[cold]
    fn await_input(&mut self) {
        self.is_abandoned = match self.descriptor {
            _ if !self.source.has_company() => false,
            Some(descriptor) if descriptor.has_input(std::time::Duration::ZERO) => false,
            Some(descriptor) => {
                matches!(self.source.wait(|limit| descriptor.has_input(limit).then_some(())), Waited::Left)
            }
            None if self.was_full => false,
            None => !self.source.may_have_been_fed(),
        };
    }
}

impl<B: BufRead> Read for Watchful<'_, B> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl<B: BufRead> BufRead for Watchful<'_, B> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffered > 0 {
            return self.reader.fill_buf();
        }
        if self.is_urgent {
            self.await_input();
        }
        let bytes = if self.is_abandoned { &[] } else { self.reader.fill_buf()? };
        // A buffer's size isn't told. It is taken to be a round number that comes twice.
        self.was_full = bytes.len() == self.last_read && bytes.len().is_multiple_of(1024);
        (self.buffered, self.last_read) = (bytes.len(), bytes.len());
        Ok(bytes)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.buffered = self.buffered.saturating_sub(count);
        self.reader.consume(count);
    }
}

/// What goes with each line: nothing, or its number.
pub trait Numbering: Copy {
    type Item<T>;

    fn attach<T>(self, line: T) -> Self::Item<T>;

    fn after(self, lines: usize) -> Self;
}

impl Numbering for () {
    type Item<T> = T;

    #[inline]
    fn attach<T>(self, line: T) -> T {
        line
    }

    #[inline]
    fn after(self, _: usize) {}
}

impl Numbering for usize {
    type Item<T> = (usize, T);

    #[inline]
    fn attach<T>(self, line: T) -> (usize, T) {
        (self, line)
    }

    #[inline]
    fn after(self, lines: usize) -> usize {
        self.wrapping_add(lines)
    }
}

/// Its own `enumerate`, `skip` and `take` come before those of `Iterator`, so that it is still read in blocks under them.
pub struct Lines<'a, B, N> {
    input: Watchful<'a, B>,
    to_skip: usize,
    /// After those. No reader has `usize::MAX` lines.
    left: usize,
    number: N,
}

impl<Kind: WithReaders, B, N> Is<Kind> for Lines<'_, B, N> {}

impl<'a, B> Lines<'a, B, ()> {
    #[inline]
    pub fn enumerate(self) -> Lines<'a, B, usize> {
        Lines { input: self.input, to_skip: self.to_skip, left: self.left, number: 0 }
    }
}

impl<B, N: Numbering> Lines<'_, B, N> {
    #[inline]
    #[must_use]
    pub fn skip(self, lines: usize) -> Self {
        let skipped = lines.min(self.left);
        Self {
            to_skip: self.to_skip.saturating_add(skipped),
            left: self.left - skipped,
            number: self.number.after(skipped),
            ..self
        }
    }

    #[inline]
    #[must_use]
    pub fn take(self, lines: usize) -> Self {
        Self { to_skip: if lines == 0 { 0 } else { self.to_skip }, left: self.left.min(lines), ..self }
    }
}

impl<B: BufRead, N: Numbering> Lines<'_, B, N> {
    /// Returns whether there may be a line after the skipped ones.
    #[inline]
    fn skip_first(&mut self) -> bool {
        let to_skip = std::mem::take(&mut self.to_skip);
        (to_skip == 0 || (&mut self.input).lines().nth(to_skip - 1).is_some()) && self.left > 0
    }

    #[inline]
    fn count_line(&mut self) -> N {
        let number = self.number;
        self.number = number.after(1);
        self.left -= usize::from(self.left != usize::MAX);
        number
    }

    #[inline]
    fn next_line(&mut self) -> Option<(N, io::Result<String>)> {
        let line = self.skip_first().then(|| (&mut self.input).lines().next())??;
        (!self.input.is_abandoned).then(|| (self.count_line(), line))
    }
}

impl<B: BufRead, N: Numbering> Iterator for Lines<'_, B, N> {
    type Item = N::Item<io::Result<String>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_line().map(|(number, line)| number.attach(line))
    }
}

pub enum Line {
    /// Without its ending.
    InBlock(*const str),
    /// It wasn't whole in the reader's buffer, or it is an error.
    Apart(io::Result<String>),
}

/// Copies of the reader's bytes. A block never moves while it is in use.
#[derive(Default)]
pub struct Blocks {
    all: Vec<String>,
    in_use: usize,
}

impl Blocks {
    fn keep(&mut self, text: &str) -> &str {
        self.in_use += 1;
        self.all.resize_with(self.all.len().max(self.in_use), String::new);
        let block = &mut self.all[self.in_use - 1];
        text.clone_into(block);
        block
    }
}

/// The header of a source that has no statement, or one that only unwraps the line.
pub struct InBlocks<'a, B, N> {
    lines: Lines<'a, B, N>,
    /// If so, an error leaves the loop, with a value that may have to stay on the calling thread.
    is_unwrapped: bool,
    error: Option<(N, io::Error)>,
    /// The mean length of the last block's lines.
    line_bytes: usize,
}

impl<B: BufRead, N: Numbering> Header for InBlocks<'_, B, N> {
    type Item = N::Item<io::Result<String>>;
    type Value = (N, Line);
    type Store = Blocks;

    const CARRIAGE: Carriage = Carriage::ReadInPlace;

    #[inline]
    unsafe fn next_item(&mut self, here: Option<Here>) -> Option<Self::Item> {
        self.lines.input.source.enter(here);
        self.error.take().map(|(number, error)| number.attach(Err(error))).or_else(|| self.lines.next())
    }

    unsafe fn read(&mut self, values: &mut [MaybeUninit<(N, Line)>], blocks: &mut Blocks, here: Here) -> usize {
        let lines = &mut self.lines;
        lines.input.source.enter(Some(here));
        if !lines.skip_first() {
            return 0;
        }
        let most = values.len().min(lines.left);
        let apart = match lines.input.fill_buf() {
            Ok([]) => None,
            Ok(bytes) => {
                let wanted = &bytes[..bytes.len().min(BATCH_BYTES).min(self.line_bytes.saturating_mul(most + 1))];
                let valid = str::from_utf8(wanted).or_else(|error| str::from_utf8(&wanted[..error.valid_up_to()]));
                let valid = valid.expect("the bytes before an error are valid");
                let block = blocks.keep(&valid[..valid.rfind('\n').map_or(0, |last| last + 1)]);
                let (mut start, mut count) = (0, 0);
                for (room, end) in values[..most].iter_mut().zip(memchr::memchr_iter(b'\n', block.as_bytes())) {
                    let line = &block[start..end];
                    room.write((lines.count_line(), Line::InBlock(line.strip_suffix('\r').unwrap_or(line))));
                    (start, count) = (end + 1, count + 1);
                }
                lines.input.consume(start);
                if let Some(mean) = start.checked_div(count) {
                    self.line_bytes = mean + 1;
                    return count;
                }
                lines.next_line()
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => lines.next_line(),
            Err(error) => Some((lines.count_line(), Err(error))),
        };
        match apart {
            Some((number, Err(error))) if self.is_unwrapped => self.error = Some((number, error)),
            Some((number, line)) => {
                self.line_bytes = line.as_ref().map_or(0, String::len).max(self.line_bytes);
                values[0].write((number, Line::Apart(line)));
                return 1;
            }
            None => {}
        }
        0
    }

    #[inline]
    unsafe fn item_of((number, line): (N, Line)) -> Self::Item {
        number.attach(match line {
            // SAFETY: its block is in use until the store is emptied.
            Line::InBlock(text) => Ok(unsafe { &*text }.to_owned()),
            Line::Apart(line) => line,
        })
    }

    fn empty(blocks: &mut Blocks) {
        blocks.in_use = 0;
    }

    fn has_item_for_caller(&self) -> bool {
        self.error.is_some()
    }
}

/// As `IsSimple`.
pub trait IsReadInBlocks<'a, B, N> {
    const IS_UNWRAPPED: bool;

    #[inline]
    fn __header<W>(&self, lines: Lines<'a, B, N>, _: impl FnOnce(Lines<'a, B, N>) -> W) -> InBlocks<'a, B, N> {
        InBlocks { lines, is_unwrapped: Self::IS_UNWRAPPED, error: None, line_bytes: 1 }
    }
}

impl<'a, B, N> IsReadInBlocks<'a, B, N> for &Witness<(Lines<'a, B, N>, sources::Bare)> {
    const IS_UNWRAPPED: bool = false;
}

impl<'a, B, N> IsReadInBlocks<'a, B, N> for &Witness<(Lines<'a, B, N>, sources::Unwraps)> {
    const IS_UNWRAPPED: bool = true;
}

fn watch<B>(
    lines: io::Lines<B>,
    descriptor: fn(&B) -> Option<Descriptor>,
    source: &Source,
    is_urgent: bool,
) -> Lines<'_, B, ()> {
    const { assert!(size_of::<io::Lines<B>>() == size_of::<B>()) };
    // SAFETY: `io::Lines` owns its reader and has no room for anything else, so its bytes are the reader's.
    let reader: B = unsafe { std::mem::transmute_copy(&ManuallyDrop::new(lines)) };
    let descriptor = descriptor(&reader);
    let input = Watchful {
        reader,
        source,
        is_urgent,
        descriptor,
        buffered: 0,
        last_read: 0,
        was_full: false,
        is_abandoned: false,
    };
    Lines { input, to_skip: 0, left: usize::MAX, number: () }
}

/// A buffered reader whose every read is one of this descriptor.
pub trait HasDescriptor {
    fn descriptor(&self) -> Option<Descriptor>;
}

#[cfg(unix)]
impl<R: std::os::fd::AsFd> HasDescriptor for io::BufReader<R> {
    fn descriptor(&self) -> Option<Descriptor> {
        Some(Descriptor::of(self.get_ref()))
    }
}

#[cfg(unix)]
impl HasDescriptor for io::StdinLock<'_> {
    fn descriptor(&self) -> Option<Descriptor> {
        Some(Descriptor::of(self))
    }
}

impl<B: HasDescriptor> HasDescriptor for &mut B {
    fn descriptor(&self) -> Option<Descriptor> {
        B::descriptor(self)
    }
}

/// `(&&&witness).__lines(items, source, is_urgent)` takes the first of these that applies.
pub trait ReadsADescriptor<B: HasDescriptor> {
    #[inline]
    fn __lines<'a>(&self, lines: io::Lines<B>, source: &'a Source, is_urgent: bool) -> Lines<'a, B, ()> {
        watch(lines, B::descriptor, source, is_urgent)
    }
}

impl<B: HasDescriptor> ReadsADescriptor<B> for &&Witness<io::Lines<B>> {}

pub trait ReadsLines<B> {
    #[inline]
    fn __lines<'a>(&self, lines: io::Lines<B>, source: &'a Source, is_urgent: bool) -> Lines<'a, B, ()> {
        watch(lines, |_| None, source, is_urgent)
    }
}

impl<B> ReadsLines<B> for &Witness<io::Lines<B>> {}

pub trait ReadsNoLines<I> {
    #[inline]
    fn __lines(&self, items: I, _: &Source, _: bool) -> I {
        items
    }
}

impl<I> ReadsNoLines<I> for Witness<I> {}
