//! The copy in which everything is built and run, so that no file of the user's changes.
//!
//! Each file lies at its own absolute path below one folder, the *mirror*. So a relative path leads to the same file as it
//! does for the user, and what the program writes beside a file is in the mirror too.

use super::project::Project;
use super::sandbox::Sandbox;
use super::survey::{Entry, Place, Survey};
use super::{arguments, manifest};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{self, Component, Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use walkdir::WalkDir;

/// New texts of files, by their paths from the root.
pub type Edits = BTreeMap<PathBuf, String>;

/// The paths in the mirror that a run has written or removed, each with a hash of what it then held.
pub type Written = BTreeMap<PathBuf, Option<u64>>;

/// Tells whether a path has changed, without reading it.
#[derive(Clone, PartialEq)]
enum Stamp {
    File { length: u64, modified: SystemTime, permissions: Permissions },
    Folder,
    Link(PathBuf),
    Special,
}

#[derive(clap::Args)]
pub struct Extras {
    /// Copy this file or folder too, though no argument names it
    #[arg(long, value_name = "PATH")]
    copy: Vec<PathBuf>,
    /// Don't copy this file or folder, since the program only reads it
    #[arg(long, value_name = "PATH")]
    read_only: Vec<PathBuf>,
}

pub struct Copy<'a> {
    pub project: &'a Project,
    /// It holds the mirror, and all that is built from it.
    pub scratch: PathBuf,
    mirror: PathBuf,
    /// The project's folder in the mirror.
    pub root: PathBuf,
    /// The program's arguments, with their paths leading into the mirror.
    pub arguments: Vec<OsString>,
    /// It allows the mirror and the temporary folder.
    pub sandbox: Sandbox,
    /// The private folder for temporary files, which aren't compared.
    pub temporary: PathBuf,
    edits: Edits,
    /// What belongs at each path in the mirror, and its real path.
    originals: BTreeMap<PathBuf, (PathBuf, Entry)>,
    stamps: BTreeMap<PathBuf, Stamp>,
    _lock: File,
}

impl<'a> Copy<'a> {
    pub fn of(project: &'a Project, arguments: &[OsString], extras: &Extras, sandbox: &Sandbox) -> Result<Self> {
        let scratch = project.target_folder.join("repara-suggest");
        fs::create_dir_all(&scratch).with_context(|| format!("cannot make {scratch:?}"))?;
        let scratch = scratch.canonicalize()?;
        fs::write(scratch.join(".gitignore"), "*\n")?;
        let lock = File::create(scratch.join("lock"))?;
        ensure!(lock.try_lock().is_ok(), "another `repara suggest` is using {scratch:?}");

        let (mirror, temporary) = (scratch.join("copy"), scratch.join("tmp"));
        let mut survey = Survey::of(project, &scratch, &extras.read_only)?;
        for path in &extras.copy {
            survey.add(&project.current_folder.join(path))?;
        }
        let redirect = |argument: &OsString| redirected(argument, &project.current_folder, &mirror, &mut survey);
        let arguments = arguments.iter().map(redirect).collect::<Result<_>>()?;
        let originals = survey.entries.into_iter().map(|(real, entry)| (mirrored(&mirror, &real), (real, entry)));
        let mut copy = Self {
            project,
            root: mirrored(&mirror, &project.root),
            arguments,
            sandbox: sandbox.allowing([mirror.clone(), temporary.clone()]),
            originals: originals.collect(),
            edits: Edits::new(),
            stamps: BTreeMap::new(),
            _lock: lock,
            scratch,
            mirror,
            temporary,
        };
        make_empty(&copy.mirror)?;
        make_empty(&copy.temporary)?;
        for path in Vec::from_iter(copy.originals.keys().cloned()) {
            copy.restore(&path, None)?;
        }
        Ok(copy)
    }

    /// Makes the program start in the copy of the user's folder.
    pub fn enter(&self, command: &mut Command) {
        let folder = mirrored(&self.mirror, &self.project.current_folder);
        command.env("PWD", &folder).current_dir(folder);
    }

    pub fn give_temporary_folder(&self, command: &mut Command) {
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, &self.temporary)));
    }

    /// What the user calls a path in the mirror.
    pub fn name_of(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.root) {
            Ok(inside) => inside.to_owned(),
            Err(_) => Path::new(path::MAIN_SEPARATOR_STR).join(path.strip_prefix(&self.mirror).unwrap_or(path)),
        }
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
        let changed = Vec::from_iter(changed.map(|file| self.root.join(file)));
        changed.iter().try_for_each(|file| self.restore(file, None))
    }

    /// Puts one file, folder or link into the mirror, as the user has it or as it is edited.
    fn restore(&mut self, to: &Path, modified: Option<SystemTime>) -> Result<()> {
        let (from, entry) = self.originals.get(to).with_context(|| format!("{to:?} is no part of the copy"))?;
        let put = || {
            // Through a link, this would change the user's own files.
            let mut folders = to.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.mirror));
            ensure!(!folders.any(Path::is_symlink), "a link is in the way of {to:?}");
            if !matches!((entry, stamp(to)), (Entry::Folder, Ok(Stamp::Folder))) {
                remove(to)?;
            }
            match (self.text_for(from)?, entry) {
                (Some(text), _) => fs::write(to, text)?,
                // Windows and macOS keep the original's time, and cargo would then miss the change.
                (None, Entry::File) => copy_file(from, to, SystemTime::now())?,
                (None, Entry::Folder) => fs::create_dir_all(to)?,
                (None, Entry::Link(place)) => link(&reached(&self.mirror, place), to, place.path.is_dir())?,
            }
            if let Some(modified) = modified {
                set_modified(to, modified)?;
            }
            stamp(to)
        };
        let stamp = put().with_context(|| format!("cannot copy {from:?}"))?;
        self.stamps.insert(to.to_owned(), stamp);
        Ok(())
    }

    /// The text that the copy has in place of a real file's own.
    fn text_for(&self, real: &Path) -> Result<Option<String>> {
        let Ok(file) = real.strip_prefix(&self.project.root) else { return Ok(None) };
        let edited = self.edits.get(file).cloned();
        if !file.ends_with("Cargo.toml") || !real.is_file() {
            return Ok(edited);
        }
        let text = edited.map_or_else(|| self.original(file), Ok)?;
        let folder = real.parent().expect("it is under the root");
        // One that isn't TOML is no part of the build.
        let inside =
            self.originals.values().map(|(path, _)| path).filter(|path| path.parent() == Some(folder) && path.is_dir());
        let names = inside.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        let adapted = manifest::for_a_copy(&text, (folder == self.project.root).then(|| names.collect()), |path| {
            self.moved(folder, path)
        });
        Ok(Some(adapted.unwrap_or(text)))
    }

    /// What a manifest's `path` from the user's `folder` must be in the copy, if it can't stay as it is. Packages outside the
    /// project are built from where they are.
    fn moved(&self, folder: &Path, path: &Path) -> Option<PathBuf> {
        let full = manifest::normalized(&folder.join(path));
        if full.starts_with(&self.project.root) && !full.starts_with(&self.project.target_folder) {
            path.is_absolute().then(|| mirrored(&self.mirror, &full))
        } else {
            path.is_relative().then_some(full)
        }
    }

    /// Undoes what has been done to the mirror, and tells what that was. Cargo's lock file stays.
    pub fn reset(&mut self) -> Result<Written> {
        make_empty(&self.temporary)?;
        let (mut written, mut missing) = (Written::new(), self.stamps.clone());
        let (mut spoilt, lock_file) = (Vec::new(), self.root.join("Cargo.lock"));
        for entry in WalkDir::new(&self.mirror).follow_root_links(false) {
            let path = entry?.into_path();
            let stamp = stamp(&path)?;
            if missing.remove(&path).as_ref() != Some(&stamp) && path != lock_file && path != self.mirror {
                written.insert(path.clone(), Some(hash(&path, &stamp)?));
                spoilt.push(path);
            }
        }
        written.extend(missing.into_keys().map(|path| (path, None)));
        spoilt.iter().try_for_each(|path| remove(path))?;
        for path in written.keys() {
            match self.stamps.get(path) {
                // With a new time, a write within the same tick of the clock would go unseen.
                Some(&Stamp::File { modified, .. }) => self.restore(path, Some(modified))?,
                Some(_) => self.restore(path, None)?,
                None => {}
            }
        }
        Ok(written)
    }
}

/// The user's data may be large or private. What was built stays, for the next time.
impl Drop for Copy<'_> {
    fn drop(&mut self) {
        let _ = remove(&self.mirror);
        let _ = remove(&self.temporary);
    }
}

/// Where an absolute path lies in the mirror.
fn mirrored(mirror: &Path, real: &Path) -> PathBuf {
    let mut path = mirror.to_owned();
    for part in real.components() {
        match part {
            Component::Prefix(drive) => path.push(drive.as_os_str().to_string_lossy().replace([':', '\\', '?'], "")),
            Component::RootDir => {}
            part => path.push(part),
        }
    }
    path
}

/// The path by which the program reaches a place.
fn reached(mirror: &Path, place: &Place) -> PathBuf {
    if place.is_copied { mirrored(mirror, &place.path) } else { place.path.clone() }
}

/// Adds the argument's path to the survey, and makes it lead to the copy. It keeps its spelling where it can.
fn redirected(argument: &OsStr, current_folder: &Path, mirror: &Path, survey: &mut Survey) -> Result<OsString> {
    let Some((prefix, path)) = arguments::path_in(argument, current_folder) else { return Ok(argument.to_owned()) };
    let place = survey.add(&current_folder.join(path))?;
    let mut moved = if place.passes_the_root || !place.is_copied {
        reached(mirror, &place)
    } else if path.is_absolute() {
        mirrored(mirror, path)
    } else {
        return Ok(argument.to_owned());
    };
    if argument.to_string_lossy().ends_with(path::is_separator) {
        moved.push("");
    }
    let mut redirected = OsString::from(prefix);
    redirected.push(moved);
    Ok(redirected)
}

fn stamp(path: &Path) -> Result<Stamp> {
    let metadata = path.symlink_metadata()?;
    Ok(if metadata.is_file() {
        Stamp::File { length: metadata.len(), modified: metadata.modified()?, permissions: metadata.permissions() }
    } else if metadata.is_dir() {
        Stamp::Folder
    } else if metadata.is_symlink() {
        Stamp::Link(path.read_link()?)
    } else {
        Stamp::Special
    })
}

fn hash(path: &Path, stamp: &Stamp) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    std::mem::discriminant(stamp).hash(&mut hasher);
    match stamp {
        Stamp::File { .. } => {
            let mut reader = BufReader::new(File::open(path).with_context(|| format!("cannot read {path:?}"))?);
            while let bytes @ [_, ..] = reader.fill_buf()? {
                hasher.write(bytes);
                let length = bytes.len();
                reader.consume(length);
            }
        }
        Stamp::Link(target) => target.hash(&mut hasher),
        Stamp::Folder | Stamp::Special => {}
    }
    Ok(hasher.finish())
}

pub fn copy_file(from: &Path, to: &Path, modified: SystemTime) -> std::io::Result<()> {
    fs::copy(from, to)?;
    set_modified(to, modified)
}

/// The file may be read-only.
fn set_modified(file: &Path, modified: SystemTime) -> std::io::Result<()> {
    let mut options = File::options();
    // Windows asks for `FILE_WRITE_ATTRIBUTES`.
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::access_mode(&mut options, 0x100);
    options.read(true).open(file)?.set_modified(modified)
}

fn make_empty(folder: &Path) -> Result<()> {
    remove(folder)?;
    fs::create_dir(folder).with_context(|| format!("cannot make {folder:?}"))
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

#[cfg(unix)]
fn link(original: &Path, link: &Path, _is_folder: bool) -> std::io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

#[cfg(windows)]
fn link(original: &Path, link: &Path, is_folder: bool) -> std::io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if is_folder { symlink_dir(original, link) } else { symlink_file(original, link) }
}
