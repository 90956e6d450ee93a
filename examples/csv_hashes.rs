//! Prints the SHA-256 of each row of the CSV on standard input. Rows are read into reused buffers.
//!
//! `cargo run --release --example csv_hashes < table.csv`

use anyhow::Result;
use csv::{ByteRecord, Reader, ReaderBuilder};
use sha2::{Digest, Sha256};
use std::io::{self, BufWriter, Read, Write};

pub(crate) fn reader<R: Read>(input: R) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).from_reader(input)
}

/// A line of hexadecimal. Each field goes in with its length, so that `ab,c` differs from `a,bc`.
pub(crate) fn digest(row: &ByteRecord) -> [u8; 65] {
    let hash = row
        .iter()
        .fold(Sha256::new(), |hash, field| hash.chain_update((field.len() as u64).to_le_bytes()).chain_update(field));
    let mut line = [b'\n'; 65];
    for (digits, byte) in line.chunks_exact_mut(2).zip(hash.finalize()) {
        digits.copy_from_slice(&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
    line
}

#[repara::pipeline]
pub(crate) fn hash_rows(input: impl Read, mut output: impl Write + Send) -> Result<()> {
    let (mut rows, mut row) = (reader(input), ByteRecord::new());
    #[stream(row)]
    while rows.read_byte_record(&mut row)? {
        #[farm]
        let line = digest(&row);
        output.write_all(&line)?;
    }
    Ok(output.flush()?)
}

fn main() -> Result<()> {
    hash_rows(io::stdin(), BufWriter::new(io::stdout()))
}
