//! The program's source files and their loops, and the edits that put text into them.

use super::cargo::Cargo;
use super::copy::Edits;
use super::loops::{self, Loop};
use super::manifest;
use super::project::Project;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use toml_edit::Value;

pub struct Sources<'a> {
    pub project: &'a Project,
    /// The files that have loops and their manifests, as the user has them.
    pub texts: BTreeMap<PathBuf, String>,
    /// A loop is known by its place here.
    pub loops: Vec<Loop>,
}

/// Text for a byte of a file. Those for one byte go in in the order given.
pub struct Insertion<'a> {
    pub file: &'a Path,
    pub at: usize,
    pub text: String,
}

impl<'a> Sources<'a> {
    pub fn of(program: &Path, cargo: &Cargo<'a>) -> Result<Self> {
        let project = cargo.copy.project;
        let mut sources = Self { project, texts: BTreeMap::new(), loops: Vec::new() };
        for file in cargo.sources_of(program)? {
            let Some(manifest) = project.package_of(&file).map(|package| project.manifest_of(package)) else {
                continue;
            };
            let text = cargo.copy.original(&file)?;
            sources.loops.extend(loops::in_file(&file, &text));
            sources.texts.extend([(file, text), (manifest.clone(), cargo.copy.original(&manifest)?)]);
        }
        Ok(sources)
    }

    /// The name under which a file can use repara already.
    pub fn name_of_repara(&self, file: &Path) -> Option<String> {
        self.project.name_of_repara(self.project.package_of(file)?, file)
    }

    pub fn with(&self, mut insertions: Vec<Insertion>) -> Edits {
        insertions.sort_by_key(|insertion| (insertion.file, insertion.at));
        let edited = insertions.chunk_by(|one, other| one.file == other.file).map(|of_file| {
            let (original, mut text, mut done) = (&self.texts[of_file[0].file], String::new(), 0);
            for insertion in of_file {
                text.extend([&original[std::mem::replace(&mut done, insertion.at)..insertion.at], &insertion.text]);
            }
            (of_file[0].file.to_owned(), text + &original[done..])
        });
        edited.collect()
    }

    /// The edits that give the packages of these files a dependency.
    pub fn depending_on<'f>(
        &self,
        name: &str,
        source: &Value,
        files: impl Iterator<Item = &'f PathBuf>,
    ) -> Result<Edits> {
        let packages = files.filter_map(|file| self.project.package_of(file));
        let manifests = BTreeSet::from_iter(packages.map(|package| self.project.manifest_of(package)));
        manifests
            .into_iter()
            .map(|file| Ok((file.clone(), manifest::with_dependency(&self.texts[&file], name, source)?)))
            .collect()
    }
}
