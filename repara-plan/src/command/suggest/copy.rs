//! The copy of the project in which everything is built and run, so that no file of the user's changes.

use super::manifest;
use super::project::Project;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::{DirEntry, WalkDir};

/// New texts of files, by their paths from the root.
pub type Edits = BTreeMap<PathBuf, String>;

/// The files that a run has written or removed, each with a hash of what it then held.
pub type Written = BTreeMap<PathBuf, Option<u64>>;

/// A file's length and time. A folder or a link has none.
type Stamp = Option<(u64, SystemTime)>;

pub struct Copy<'a> {
    pub project: &'a Project,
    /// It holds the copy, and all that is built from it.
    pub scratch: PathBuf,
    pub root: PathBuf,
    edits: Edits,
    stamps: BTreeMap<PathBuf, Stamp>,
    _lock: File,
}

impl<'a> Copy<'a> {
    pub fn of(project: &'a Project) -> Result<Self> {
        let scratch = project.target_folder.join("repara-suggest");
        fs::create_dir_all(&scratch).with_context(|| format!("cannot make {scratch:?}"))?;
        fs::write(scratch.join(".gitignore"), "*\n")?;
        let (lock, root) = (File::create(scratch.join("lock"))?, scratch.join("copy"));
        ensure!(lock.try_lock().is_ok(), "another `repara suggest` is using {scratch:?}");
        remove(&root)?;
        fs::create_dir(&root)?;
        let root = root.canonicalize()?;
        let mut copy = Self { project, scratch, root, edits: Edits::new(), stamps: BTreeMap::new(), _lock: lock };
        let is_left_out = |entry: &DirEntry| {
            let path = entry.path();
            entry.file_name() == ".git" || path == project.target_folder || path.join("CACHEDIR.TAG").exists()
        };
        for entry in WalkDir::new(&project.root).min_depth(1).into_iter().filter_entry(|entry| !is_left_out(entry)) {
            copy.restore(entry?.path().strip_prefix(&project.root)?)?;
        }
        Ok(copy)
    }

    /// The user's own text of a file.
    pub fn original(&self, file: &Path) -> Result<String> {
        let path = self.project.root.join(file);
        fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))
    }

    /// Makes the copy the user's project with just these edits.
    pub fn edit(&mut self, edits: Edits) -> Result<()> {
        let before = std::mem::replace(&mut self.edits, edits);
        let changed = before.keys().chain(self.edits.keys()).filter(|&file| before.get(file) != self.edits.get(file));
        Vec::from_iter(changed.cloned()).iter().try_for_each(|file| self.restore(file))
    }

    /// Puts one file, folder or link into the copy, as the user has it or as it is edited.
    fn restore(&mut self, path: &Path) -> Result<()> {
        let (from, to) = (self.project.root.join(path), self.root.join(path));
        let folder = from.parent().expect("it is under the root");
        let put = || {
            let kind = from.symlink_metadata()?.file_type();
            let edited = self.edits.get(path);
            remove(&to)?;
            if path.ends_with("Cargo.toml") && from.is_file() {
                let text = edited.cloned().map_or_else(|| self.original(path), Ok)?;
                // One that isn't TOML is no part of the build.
                let adapted = manifest::for_a_copy(&text, folder == self.project.root, |path| self.moved(folder, path));
                fs::write(&to, adapted.unwrap_or(text))?;
            } else if let Some(text) = edited {
                fs::write(&to, text)?;
            } else if kind.is_symlink() {
                link(&self.counterpart(&manifest::normalized(&folder.join(from.read_link()?))), &to)?;
            } else if kind.is_dir() {
                fs::create_dir(&to)?;
            } else if kind.is_file() {
                fs::copy(&from, &to)?;
            }
            anyhow::Ok(())
        };
        put().with_context(|| format!("cannot copy {from:?}"))?;
        self.stamps.extend(stamp(&to).ok().map(|stamp| (path.to_owned(), stamp)));
        Ok(())
    }

    /// The copy's own of an absolute path, if that is in the project.
    pub fn counterpart(&self, path: &Path) -> PathBuf {
        let inside =
            path.strip_prefix(&self.project.root).ok().filter(|_| !path.starts_with(&self.project.target_folder));
        inside.map_or(path.to_owned(), |inside| self.root.join(inside))
    }

    /// What a `path` from the user's `folder` must be in the copy, if it can't stay as it is.
    fn moved(&self, folder: &Path, path: &Path) -> Option<PathBuf> {
        let full = manifest::normalized(&folder.join(path));
        let moved = self.counterpart(&full);
        let is_copied = moved != full;
        (is_copied == path.is_absolute()).then_some(moved)
    }

    /// An argument of the program's. One that is a path must lead to the same file from the copy, or to that file's copy.
    pub fn argument(&self, argument: &OsStr) -> OsString {
        let option = argument.to_str().and_then(|text| text.split_once('=')).filter(|(name, _)| name.starts_with('-'));
        let (mut mapped, path) = match option {
            Some((name, value)) => (OsString::from(format!("{name}=")), Path::new(value)),
            None => (OsString::new(), Path::new(argument)),
        };
        let moved = self.moved(&self.project.current_folder, path);
        mapped.push(moved.as_deref().filter(|moved| path.is_absolute() || moved.exists()).unwrap_or(path));
        mapped
    }

    /// Undoes what has been done to the copy's files, and tells what that was. Cargo's lock file stays.
    pub fn reset(&mut self) -> Result<Written> {
        let (mut written, mut missing) = (Written::new(), self.stamps.clone());
        let mut spoilt = Vec::new();
        for entry in WalkDir::new(&self.root).min_depth(1) {
            let full = entry?.into_path();
            let (path, stamp) = (full.strip_prefix(&self.root)?.to_owned(), stamp(&full)?);
            if missing.remove(&path) != Some(stamp) && path != Path::new("Cargo.lock") {
                written.insert(path.clone(), Some(if stamp.is_some() { hash(&full)? } else { 0 }));
                spoilt.push(path);
            }
        }
        written.extend(missing.into_keys().map(|path| (path, None)));
        spoilt.iter().try_for_each(|path| remove(&self.root.join(path)))?;
        for path in written.keys() {
            if self.stamps.contains_key(path) {
                self.restore(path)?;
            }
        }
        Ok(written)
    }
}

fn stamp(path: &Path) -> Result<Stamp> {
    let metadata = path.symlink_metadata()?;
    Ok(if metadata.is_file() { Some((metadata.len(), metadata.modified()?)) } else { None })
}

fn hash(file: &Path) -> Result<u64> {
    let (mut reader, mut hasher) = (BufReader::new(File::open(file)?), DefaultHasher::new());
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.write(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Ok(hasher.finish())
}

/// Whatever is there, without following a link.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    };
    removed.with_context(|| format!("cannot remove {path:?}"))
}

fn link(original: &Path, link: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(original, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(original, link);
}
