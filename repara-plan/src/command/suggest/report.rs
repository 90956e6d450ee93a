//! What `repara suggest` prints, and the writing of its patch.

use super::copy::Edits;
use super::sources::Sources;
use super::timing::LoopTimes;
use crate::process::printable;
use anyhow::{Context, Result, ensure};
use repara_plan::units::percent;
use similar::TextDiff;
use std::fs;
use std::io::Write;

pub fn title(sources: &Sources, times: &[LoopTimes], number: usize) -> String {
    let found = &sources.loops[number];
    let place = printable(&format!("{}:{}", found.file.display(), found.line));
    format!("{place} in `{}`, {} of the run", found.function.name, percent(times[number].share.min(1.0)))
}

/// For `git apply` or `patch -p1`, at the project's root.
pub fn patch(sources: &Sources, edits: &Edits) -> String {
    let of_files = edits.iter().map(|(file, text)| {
        let [old, new] = ["a", "b"].map(|side| format!("{side}/{}", file.display()));
        TextDiff::from_lines(&sources.texts[file], text).unified_diff().header(&old, &new).to_string()
    });
    of_files.collect()
}

/// Every file is written beside the old one first, and then takes its place, so none is ever half written.
pub fn apply(sources: &Sources, edits: &Edits) -> Result<()> {
    let mut ready = Vec::new();
    for (file, text) in edits {
        let path = sources.project.root.join(file).canonicalize()?;
        ensure!(
            fs::read_to_string(&path)? == sources.texts[file],
            "{file:?} has changed meanwhile, so nothing is written"
        );
        let write = || {
            let mut new = tempfile::NamedTempFile::new_in(path.parent().expect("it is a file"))?;
            new.write_all(text.as_bytes())?;
            new.as_file().set_permissions(path.metadata()?.permissions())?;
            anyhow::Ok(new)
        };
        ready.push((write().with_context(|| format!("cannot write {path:?}"))?, path));
    }
    ready
        .into_iter()
        .try_for_each(|(new, path)| new.persist(&path).map(drop).with_context(|| format!("cannot write {path:?}")))
}
