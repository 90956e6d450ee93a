//! The user's cargo project, and the program in it that is to be made faster.

use anyhow::{Context, Result, bail};
use cargo_metadata::{DependencyKind, MetadataCommand, Package, Target};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Choice {
    /// The program, if the project has several
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// An example, in place of a program
    #[arg(long, value_name = "NAME", conflicts_with = "bin")]
    example: Option<String>,
    /// Cargo features to build it with
    #[arg(long, value_name = "LIST")]
    features: Option<String>,
}

pub struct Project {
    /// The workspace's folder.
    pub root: PathBuf,
    pub target_folder: PathBuf,
    /// Where the command was started.
    pub current_folder: PathBuf,
    pub program: Target,
    /// What makes cargo build the program.
    pub selection: Vec<String>,
    packages: Vec<Package>,
}

impl Project {
    pub fn here(choice: &Choice) -> Result<Self> {
        let metadata = MetadataCommand::new().no_deps().exec().context("run this in a cargo project")?;
        let (package, program) = choice.among(&metadata.packages, &metadata.workspace_default_packages())?;
        let kind = if program.is_example() { "--example" } else { "--bin" };
        let features = program.required_features.iter().chain(&choice.features);
        let mut selection = ["--package", package.name.as_str(), kind, &program.name].map(String::from).to_vec();
        selection.extend(features.flat_map(|feature| ["--features".to_owned(), feature.clone()]));
        Ok(Self {
            root: metadata.workspace_root.clone().into(),
            target_folder: metadata.target_directory.clone().into(),
            current_folder: std::env::current_dir()?,
            program: program.clone(),
            selection,
            packages: metadata.packages,
        })
    }

    /// The package of a source file, unless that file runs at compile time, or is repara's own. Paths are from the root.
    pub fn package_of(&self, file: &Path) -> Option<&Package> {
        let file = self.root.join(file);
        let holds_it = |package: &&Package| package.manifest_path.parent().is_some_and(|own| file.starts_with(own));
        let package =
            self.packages.iter().filter(holds_it).max_by_key(|package| package.manifest_path.as_str().len())?;
        let is_for_the_build =
            |target: &Target| target.is_proc_macro() || target.is_custom_build() && target.src_path == file;
        let is_repara = ["repara", "repara-runtime", "repara-plan"].contains(&package.name.as_str())
            && !file.starts_with(self.program.src_path.parent()?);
        Some(package).filter(|package| !is_repara && !package.targets.iter().any(is_for_the_build))
    }

    /// From the root.
    pub fn manifest_of(&self, package: &Package) -> PathBuf {
        let manifest = package.manifest_path.as_std_path();
        manifest.strip_prefix(&self.root).unwrap_or(manifest).to_owned()
    }

    /// The name under which the package's `file` can use repara already.
    pub fn name_of_repara(&self, package: &Package, file: &Path) -> Option<String> {
        let is_in_example = self.program.is_example()
            && self.program.src_path.parent().is_some_and(|folder| self.root.join(file).starts_with(folder));
        let found = package.dependencies.iter().find(|dependency| {
            dependency.name == "repara"
                && (dependency.kind == DependencyKind::Normal
                    || dependency.kind == DependencyKind::Development && is_in_example)
        });
        let name = found.map(|dependency| dependency.rename.as_deref().unwrap_or("repara"));
        name.or((package.name == "repara").then_some("repara")).map(|name| name.replace('-', "_"))
    }
}

impl Choice {
    fn among<'a>(&self, all: &'a [Package], defaults: &[&'a Package]) -> Result<(&'a Package, &'a Target)> {
        let targets_of = |package: &'a Package| package.targets.iter().map(move |target| (package, target));
        let is_of_its_kind =
            |target: &Target| if self.example.is_some() { target.is_example() } else { target.is_bin() };
        let mut known = Vec::from_iter(all.iter().flat_map(targets_of).filter(|(_, target)| is_of_its_kind(target)));
        let names = Vec::from_iter(known.iter().map(|(_, target)| target.name.as_str())).join(", ");
        let asked = self.bin.as_ref().or(self.example.as_ref());
        if known.iter().any(|(package, _)| defaults.contains(package)) && asked.is_none() {
            known.retain(|(package, _)| defaults.contains(package));
        }
        known
            .retain(|(package, target)| asked.or(package.default_run.as_ref()).is_none_or(|name| *name == target.name));
        known.sort_by_key(|(package, _)| !defaults.contains(package));
        match (&known[..], asked) {
            ([only], _) | ([only, ..], Some(_)) => Ok(*only),
            (_, None) if names.is_empty() => bail!("the project has no program: write one, or give --example NAME"),
            (_, None) => bail!("the project has several programs, so give --bin with one of: {names}"),
            ([], Some(name)) if names.is_empty() => bail!("the project has no {name:?}"),
            ([], Some(name)) => bail!("the project has no {name:?}, only: {names}"),
        }
    }
}
