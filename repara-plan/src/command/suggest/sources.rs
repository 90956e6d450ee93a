//! The program's source files and their loops, and the edits that put text into them.

use super::cargo::Cargo;
use super::copy::Edits;
use super::loops::{self, Loop};
use super::manifest;
use super::project::Project;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use toml_edit::Value;

pub struct Sources<'a> {
    pub project: &'a Project,
    /// The files that have loops and their manifests, as the user has them.
    pub texts: BTreeMap<PathBuf, String>,
    /// A loop is known by its place here.
    pub loops: Vec<Loop>,
}

/// Changes to the sources, each at a place in the user's own text.
pub struct Draft<'a> {
    pub sources: &'a Sources<'a>,
    /// By file and byte.
    insertions: BTreeMap<(&'a Path, usize), String>,
    /// By manifest and name.
    dependencies: BTreeMap<(PathBuf, &'static str), Value>,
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
}

impl<'a> Draft<'a> {
    pub fn new(sources: &'a Sources<'a>) -> Self {
        Self { sources, insertions: BTreeMap::new(), dependencies: BTreeMap::new() }
    }

    /// After whatever has been put at that byte before.
    pub fn insert(&mut self, file: &'a Path, at: usize, text: &str) {
        *self.insertions.entry((file, at)).or_default() += text;
    }

    /// Gives the file's package a dependency.
    pub fn depend(&mut self, file: &Path, name: &'static str, source: Value) {
        let project = self.sources.project;
        self.dependencies
            .extend(project.package_of(file).map(|package| ((project.manifest_of(package), name), source)));
    }

    pub fn edits(self) -> Result<Edits> {
        let (mut edits, original) = (Edits::new(), |file: &PathBuf| self.sources.texts[file].clone());
        // From the end, so that the places before stay where they are.
        for ((file, at), text) in self.insertions.into_iter().rev() {
            edits.entry(file.to_owned()).or_insert_with_key(original).insert_str(at, &text);
        }
        for ((file, name), source) in self.dependencies {
            let text = edits.entry(file).or_insert_with_key(original);
            *text = manifest::with_dependency(text, name, &source)?;
        }
        Ok(edits)
    }
}
