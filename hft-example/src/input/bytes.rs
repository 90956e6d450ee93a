//! From a path to its text, as UTF-8.

use super::formats;
use crate::arguments::name_of;
use crate::stop::Stop;
use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use same_file::Handle;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

/// A shorter file is read before a bar could be seen.
const LONG_FILE: u64 = 8 << 20;

pub struct Bytes {
    pub reader: Box<dyn Read + Send>,
    pub name: String,
    /// It is no regular file, so a read may wait.
    pub is_live: bool,
}

pub fn open(path: &Path, shows_progress: bool, stop: &Stop) -> Result<Bytes> {
    let name = if path == "-" { "standard input".to_owned() } else { name_of(path) };
    let (mut raw, is_live) = raw(path, shows_progress, stop).with_context(|| format!("cannot open {name}"))?;
    let mut magic = Vec::new();
    raw.by_ref().take(formats::LONGEST_MAGIC).read_to_end(&mut magic).with_context(|| format!("cannot read {name}"))?;
    formats::refuse_binary(&name, &magic, Some(path).filter(|&path| !is_live && path != "-"))?;
    let whole = Cursor::new(magic.clone()).chain(raw);
    let unpacked: Box<dyn Read + Send> = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        _ => Box::new(whole),
    };
    let reader = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked));
    Ok(Bytes { reader, name, is_live })
}

fn raw(path: &Path, shows_progress: bool, stop: &Stop) -> Result<(Box<dyn Read + Send>, bool)> {
    let file = match path.to_owned() {
        _ if path == "-" => Handle::stdin()?.as_file().try_clone()?,
        _ if path.metadata()?.is_file() => File::open(path)?,
        // Opening a named pipe waits for its writer.
        pipe => return Ok((Box::new(stop.reader(|| File::open(pipe))?), true)),
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok((Box::new(stop.reader(|| Ok(file))?), true));
    }
    if metadata.len() < LONG_FILE || !shows_progress {
        return Ok((Box::new(file), false));
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    Ok((
        Box::new(
            ProgressBar::new(metadata.len()).with_style(style).with_finish(ProgressFinish::AndClear).wrap_read(file),
        ),
        false,
    ))
}
