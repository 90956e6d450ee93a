//! Keeps an output from replacing an input or a database.
//!
//! Files are compared without being opened. Closing any descriptor of a file releases all of the process's POSIX locks on
//! it, SQLite's too, and another process may then delete the write-ahead log of a run that is still going.

use crate::arguments::name_of;
use anyhow::{Result, ensure};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

const SQLITE: [u8; 16] = *b"SQLite format 3\0";
/// SQLite's other files have these after the database's name.
const COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];
/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(PartialEq)]
enum Identity {
    #[cfg(unix)]
    Inode { device: u64, number: u64 },
    /// Where the file is, or would be created.
    Place(PathBuf),
}

/// With all links followed, even to a file that doesn't exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let last = std::iter::successors(Some(Path::new(".").join(path)), target).take(MOST_LINKS).last()?;
    Some(last.parent()?.canonicalize().ok()?.join(last.file_name()?))
}

/// `None` for a pipe or a device, which can't be overwritten. `standard` is what `-` stands for.
fn identity(path: &Path, standard: &str) -> Option<Identity> {
    let file = if path == "-" { Path::new(standard) } else { path };
    match fs::metadata(file) {
        Ok(found) if !found.is_file() => None,
        #[cfg(unix)]
        Ok(found) => {
            use std::os::unix::fs::MetadataExt;
            Some(Identity::Inode { device: found.dev(), number: found.ino() })
        }
        _ => resolved(file).map(Identity::Place),
    }
}

/// Either path may be `-`. `what` says what the input is.
pub fn refuse(what: &str, input: &Path, output: &Path) -> Result<()> {
    let is_same = identity(input, "/dev/stdin").is_some_and(|input| Some(input) == identity(output, "/dev/stdout"));
    ensure!(!is_same, "the output would overwrite the {what}, {}", name_of(input));
    Ok(())
}

/// The database, and the files that SQLite may keep beside it.
pub fn files_of(database: &Path) -> Vec<PathBuf> {
    let companion = |suffix| {
        let mut name = resolved(database)?.into_os_string();
        name.push(suffix);
        Some(PathBuf::from(name))
    };
    let itself = if database == "-" { Path::new("./-") } else { database };
    [itself.to_owned()].into_iter().chain(COMPANIONS.into_iter().filter_map(companion)).collect()
}

/// Refuses a file of any SQLite database. This opens it, so one that is in use here must be ruled out by `refuse` first.
pub fn refuse_any_database(output: &Path) -> Result<()> {
    let is_database = |path: &Path| {
        let mut start = [0; SQLITE.len()];
        // Opening a named pipe would wait for its writer.
        path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == SQLITE
    };
    let place = resolved(output).unwrap_or_default();
    let owner = COMPANIONS.iter().find_map(|suffix| place.to_str()?.strip_suffix(suffix));
    ensure!(
        !is_database(output) && !owner.is_some_and(|owner| is_database(Path::new(owner))),
        "the output would overwrite a SQLite database, {}: give --output another file",
        name_of(output)
    );
    Ok(())
}
