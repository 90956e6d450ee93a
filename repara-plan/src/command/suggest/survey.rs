//! Finds what the copy must hold, before any of it is copied: the project, what its links lead to, and the paths that
//! the program is given.

use super::project::Project;
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind::PermissionDenied;
use std::path::{Component, Path, PathBuf};

/// The limits on all that is copied beside the project itself. A link to a home folder must not fill the disk.
const MOST_GIBIBYTES: u64 = 4;
const MOST_FILES: u64 = 100_000;

#[derive(Clone)]
pub enum Entry {
    File,
    Folder,
    Link(Place),
}

/// Where a path leads, with no link and no `..` left in it.
#[derive(Clone)]
pub struct Place {
    pub path: PathBuf,
    /// If not, the program gets the real one.
    pub is_copied: bool,
    /// The way there had a `..` at the root, which in the copy would lead out of it.
    pub passes_the_root: bool,
}

/// How much of a folder is copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    All,
    /// All but `.git` and build folders.
    Sources,
}

pub struct Survey<'a> {
    project: &'a Project,
    scratch: &'a Path,
    read_only: Vec<PathBuf>,
    /// By their real paths. Each one's parent is a `Folder` here.
    pub entries: BTreeMap<PathBuf, Entry>,
    listed: BTreeSet<PathBuf>,
    /// Links in the listed folders, whose targets are yet to be added.
    links: Vec<PathBuf>,
    bytes: u64,
    files: u64,
}

impl<'a> Survey<'a> {
    pub fn of(project: &'a Project, scratch: &'a Path, read_only: &[PathBuf]) -> Result<Self> {
        let (entries, listed, links) = Default::default();
        let mut survey = Self { project, scratch, read_only: Vec::new(), entries, listed, links, bytes: 0, files: 0 };
        let canonical = |path: &PathBuf| path.canonicalize().with_context(|| format!("cannot find {path:?}"));
        // In order, a folder comes before what lies in it.
        for path in read_only.iter().map(canonical).collect::<Result<BTreeSet<_>>>()? {
            ensure!(!project.root.starts_with(&path), "{path:?} holds the project, so it can't be --read-only");
            if survey.resolve(&path).is_copied {
                survey.leave_in_place(&path);
                survey.read_only.push(path);
            }
        }
        survey.resolve(&project.current_folder);
        let root = survey.resolve(&project.root).path;
        survey.add_tree(root, Extent::Sources, None)?;
        survey.add_links()?;
        Ok(survey)
    }

    /// Adds what an absolute path leads to. That needn't exist.
    pub fn add(&mut self, path: &Path) -> Result<Place> {
        let place = self.resolve(path);
        if place.is_copied {
            self.add_tree(place.path.clone(), Extent::All, Some(path))?;
            self.add_links()?;
        }
        Ok(place)
    }

    fn add_links(&mut self) -> Result<()> {
        while let Some(link) = self.links.pop() {
            let place = self.resolve(&link);
            if place.is_copied {
                self.add_tree(place.path, Extent::Sources, Some(&link))?;
            }
        }
        Ok(())
    }

    /// What is added for a `cause` counts towards the limits.
    fn add_tree(&mut self, top: PathBuf, extent: Extent, cause: Option<&Path>) -> Result<()> {
        let mut pending = vec![top.clone()];
        while let Some(path) = pending.pop() {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            if !self.listed.insert(path.clone()) {
                continue;
            }
            if self.stays(&path) || !(metadata.is_dir() || metadata.is_file() || metadata.is_symlink()) {
                self.leave_in_place(&path);
                continue;
            }
            if metadata.is_symlink() {
                self.links.push(path);
            } else if metadata.is_dir() {
                pending.extend(self.children(&path, extent)?);
                self.entries.insert(path, Entry::Folder);
            } else if !File::open(&path).is_err_and(|error| error.kind() == PermissionDenied) {
                self.entries.insert(path, Entry::File);
            }
            if let Some(cause) = cause {
                self.bytes += metadata.len();
                self.files += 1;
                ensure!(
                    self.bytes <= MOST_GIBIBYTES << 30 && self.files <= MOST_FILES,
                    "{cause:?} leads to too much to copy: the limit beside the project is {MOST_GIBIBYTES} GiB or \
                     {MOST_FILES} files.\nUse a smaller input or output folder. If the program doesn't write there, give \
                     --read-only {top:?}."
                );
            }
        }
        Ok(())
    }

    fn children(&self, folder: &Path, extent: Extent) -> Result<Vec<PathBuf>> {
        let listing = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut children: Vec<PathBuf> = match listing {
            // The program couldn't list it either.
            Err(error) if error.kind() == PermissionDenied => Vec::new(),
            listing => listing.with_context(|| format!("cannot read {folder:?}"))?,
        };
        let is_no_source = |path: &Path| {
            path.ends_with(".git") || path == self.project.target_folder || path.join("CACHEDIR.TAG").exists()
        };
        children.retain(|path| path != self.scratch && (extent == Extent::All || !is_no_source(path)));
        Ok(children)
    }

    /// Follows a path as the system does, and adds the folders and links on the way, so that it leads there in the copy too.
    fn resolve(&mut self, path: &Path) -> Place {
        let (mut at, mut passes_the_root) = (PathBuf::new(), false);
        for part in path.components() {
            if part == Component::ParentDir {
                passes_the_root |= !at.pop();
                continue;
            }
            at.push(part);
            if self.stays(&at) {
                continue;
            }
            if let Ok(target) = at.read_link() {
                at = self.follow(&at, &target);
            } else if at.is_dir() {
                self.entries.insert(at.clone(), Entry::Folder);
            }
        }
        let is_special = at.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
        Place { is_copied: !self.stays(&at) && !is_special, path: at, passes_the_root }
    }

    fn follow(&mut self, link: &Path, target: &Path) -> PathBuf {
        if let Some(Entry::Link(known)) = self.entries.get(link) {
            return known.path.clone();
        }
        // A cycle of links ends at this entry, and so is a cycle in the copy too.
        let itself = Place { path: link.to_owned(), is_copied: true, passes_the_root: false };
        self.entries.insert(link.to_owned(), Entry::Link(itself));
        let place = self.resolve(&link.parent().expect("the root is no link").join(target));
        self.entries.insert(link.to_owned(), Entry::Link(place.clone()));
        place.path
    }

    /// Devices and the kernel's own files can't be copied.
    fn stays(&self, path: &Path) -> bool {
        let is_device = path.parent().is_some_and(|folder| folder.starts_with("/dev")) && !path.starts_with("/dev/shm");
        is_device
            || path.starts_with("/proc")
            || path.starts_with("/sys")
            || path.starts_with(self.scratch)
            || self.read_only.iter().any(|own| path.starts_with(own))
    }

    fn leave_in_place(&mut self, path: &Path) {
        let real = Place { path: path.to_owned(), is_copied: false, passes_the_root: false };
        self.entries.insert(path.to_owned(), Entry::Link(real));
    }
}
