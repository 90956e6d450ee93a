//! Compresses standard input in blocks, each a member of one gzip file.
//!
//! `cargo run --release --example gzip < big.log > big.log.gz`

use flate2::{Compression, write::GzEncoder};
use std::io::{self, Read, Write};

/// The next block, which is empty at the end.
pub(crate) fn read_block(input: &mut impl Read) -> io::Result<Vec<u8>> {
    const BLOCK: usize = 128 * 1024;
    let mut block = Vec::with_capacity(BLOCK);
    input.take(BLOCK as u64).read_to_end(&mut block)?;
    Ok(block)
}

pub(crate) fn member(block: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(block)?;
    encoder.finish()
}

#[repara::pipeline]
pub(crate) fn compress(mut input: impl Read, mut output: impl Write + Send) -> io::Result<()> {
    // Even an empty file needs one member.
    let mut is_first = true;
    #[stream]
    loop {
        let block = read_block(&mut input)?;
        if block.is_empty() && !is_first {
            break;
        }
        is_first = false;
        #[farm]
        let compressed = member(&block)?;
        output.write_all(&compressed)?;
    }
    output.flush()
}

fn main() -> io::Result<()> {
    compress(io::stdin(), io::stdout())
}
