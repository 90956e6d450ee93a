//! Finds the rows of delimited text, and their fields.

use csv::{ByteRecord, ReaderBuilder, Terminator};
use memchr::{memchr, memchr_iter, memrchr};
use std::ops::{ControlFlow, Range};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// A line feed, or a carriage return in a file that has only those.
    pub terminator: u8,
}

pub struct Row<'a> {
    /// Where it starts and ends in the text that was split.
    pub place: Range<usize>,
    /// A quoted field spans lines and goes on after its closing quote, so those lines are most likely rows.
    pub has_stray_quote: bool,
    text: &'a [u8],
    fields: &'a [Range<usize>],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Trimmed.
    #[inline(always)]
    pub fn field(&self, column: usize) -> &'a [u8] {
        match &self.text[self.fields[column].clone()] {
            tidy @ ([b'#'..=255] | [b'#'..=255, .., b'#'..=255]) => tidy,
            field => Self::trimmed(field),
        }
    }

    #[inline(never)]
    fn trimmed(field: &[u8]) -> &[u8] {
        match field.trim_ascii() {
            // The csv crate takes a quote after a space for text.
            [b'"', quoted @ .., b'"'] if field[0] == b' ' => quoted,
            field => field,
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(|column| self.field(column))
    }

    /// Old Windows programs end a file with Ctrl-Z.
    pub fn is_blank(&self) -> bool {
        self.fields().all(|field| matches!(field, [] | [0x1a]))
    }
}

/// The top bit of each byte that is `wanted`. Fields are so short that a search for each would mostly be starting up.
#[inline(always)]
fn bytes_equal(word: [u8; 8], wanted: u8) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    let differences = u64::from_le_bytes(word) ^ u64::from_le_bytes([wanted; 8]);
    !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS)
}

impl Dialect {
    /// A bit for each byte that ends a field. A loop over the bits of one word at a time would mostly be mispredicted.
    #[inline(always)]
    fn ends_of_fields(self, bytes: &[u8; 64]) -> u64 {
        const GATHER_TOP_BITS: u64 = 0x0002_0408_1020_4081;
        bytes.as_chunks::<8>().0.iter().rev().fold(0, |bits, &word| {
            let marks = bytes_equal(word, self.delimiter) | bytes_equal(word, self.terminator);
            bits << 8 | marks.wrapping_mul(GATHER_TOP_BITS) >> 56
        })
    }

    /// The length of the whole rows at the start of `text`.
    pub fn whole_rows(self, text: &[u8]) -> usize {
        let (mut whole, mut outside_from) = (0, Some(0));
        let mut take = |outside: Range<usize>| {
            whole = memrchr(self.terminator, &text[outside.clone()]).map_or(whole, |end| outside.start + end + 1);
        };
        for quote in memchr_iter(b'"', text) {
            outside_from = match outside_from {
                None => Some(quote + 1),
                // A quote opens at the start of a field, or again just after one has closed. Elsewhere it is text.
                Some(from) if from == quote || [self.delimiter, self.terminator].contains(&text[quote - 1]) => {
                    take(from..quote);
                    None
                }
                outside => outside,
            };
        }
        outside_from.into_iter().for_each(|from| take(from..text.len()));
        whole
    }

    /// `text` is whole rows.
    #[inline]
    pub fn split(self, text: &[u8], mut each: impl FnMut(Row) -> ControlFlow<()>) -> ControlFlow<()> {
        let (mut fields, mut row_start) = (Vec::new(), 0);
        if memchr(b'"', text).is_some() {
            let mut builder = ReaderBuilder::new();
            builder
                .has_headers(false)
                .flexible(true)
                .delimiter(self.delimiter)
                .terminator(Terminator::Any(self.terminator));
            let (mut reader, mut record) = (builder.from_reader(text), ByteRecord::new());
            while reader.read_byte_record(&mut record).expect("flexible rows of bytes in memory can't fail") {
                fields.clear();
                fields.extend((0..record.len()).filter_map(|field| record.range(field)));
                let empty_lines = text[row_start..].iter().take_while(|&&byte| byte == self.terminator).count();
                let place = row_start + empty_lines..reader.position().byte() as usize;
                row_start = place.end;
                let has_stray_quote =
                    memchr(self.terminator, record.as_slice()).is_some() && self.has_stray_quote(&text[place.clone()]);
                each(Row { place, has_stray_quote, text: record.as_slice(), fields: &fields })?;
            }
            return ControlFlow::Continue(());
        }
        // Without quotes nothing need be copied.
        let mut field_start = 0;
        let (stretches, rest) = text.as_chunks::<64>();
        let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        for (nth, stretch) in stretches.iter().chain([&last]).enumerate() {
            let mut marks = self.ends_of_fields(stretch);
            while marks != 0 {
                let end = 64 * nth + marks.trailing_zeros() as usize;
                marks &= marks - 1;
                fields.push(field_start..end);
                field_start = end + 1;
                if text[end] == self.terminator {
                    each(Row { place: row_start..field_start, has_stray_quote: false, text, fields: &fields })?;
                    fields.clear();
                    row_start = field_start;
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn has_stray_quote(self, row: &[u8]) -> bool {
        let (mut opened, mut quotes) = (None, memchr_iter(b'"', row));
        while let Some(quote) = quotes.next() {
            match opened {
                None => opened = (quote == 0 || row[quote - 1] == self.delimiter).then_some(quote),
                Some(_) if row.get(quote + 1) == Some(&b'"') => _ = quotes.next(),
                Some(start) => {
                    let mut rest = row[quote + 1..].iter().take_while(|&&byte| byte != self.delimiter);
                    if row[start..quote].contains(&self.terminator) && !rest.all(u8::is_ascii_whitespace) {
                        return true;
                    }
                    opened = None;
                }
            }
        }
        false
    }

    pub fn lines_in(self, text: &[u8]) -> u64 {
        memchr_iter(self.terminator, text).count() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    #[test]
    fn a_cut_is_where_the_csv_crate_ends_its_last_whole_row() {
        let (dialect, mut random) =
            (Dialect { delimiter: b',', terminator: b'\n' }, Xoshiro256PlusPlus::seed_from_u64(1));
        for _ in 0..3000 {
            let text: Vec<u8> = (0..random.random_range(0..14)).map(|_| b"a,\"\n"[random.random_range(0..4)]).collect();
            // A row that ends in this letter was not whole without it.
            let marked = [&text[..], b"z"].concat();
            let mut last = 0;
            let _ = dialect.split(&[&marked[..], b"\""].concat(), |row| {
                last = row.place.start;
                ControlFlow::Continue(())
            });
            assert_eq!(dialect.whole_rows(&text), last, "{}", text.escape_ascii());
        }
    }
}
