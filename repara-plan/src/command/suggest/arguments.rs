//! Finds the path in one of the program's arguments. One that is missed is kept safe by the sandbox.

use clap_lex::OsStrExt;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

/// What comes before the path, and the path, in `PATH`, `--out=PATH`, `out=PATH` or `-oPATH`. Any word may be a relative
/// path, since those seldom need to change.
pub fn path_in<'a>(argument: &'a OsStr, current_folder: &Path) -> Option<(String, &'a Path)> {
    let text = argument.to_string_lossy();
    let name = text.split_inclusive('=').next().filter(|name| name.ends_with('=') && !name.contains('/'));
    let prefix = match name {
        _ if current_folder.join(argument).symlink_metadata().is_ok() => "",
        Some(name) => name,
        None if text.starts_with("--") => return None,
        None if text.starts_with('-') => text.get(..2)?,
        None => "",
    };
    let path = Path::new(argument.strip_prefix(prefix)?);
    (!path.as_os_str().is_empty() && (path.is_relative() || has_a_top_folder(path))).then(|| (prefix.to_owned(), path))
}

/// Without one it is more likely a separator, a pattern or a part of a URL: `/` or `/api/users`.
fn has_a_top_folder(path: &Path) -> bool {
    let top = path.components().position(|part| matches!(part, Component::Normal(_)));
    top.is_some_and(|top| PathBuf::from_iter(path.components().take(top + 1)).symlink_metadata().is_ok())
}
