//! Checks and builds the copy.

use super::copy::{self, Copy, Edits};
use super::sandbox::Sandbox;
use crate::process::printable;
use anyhow::{Context, Result, bail};
use cargo_metadata::Message;
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use walkdir::WalkDir;

/// Why the compiler refuses the program.
#[derive(Clone)]
pub struct Refusal {
    /// The first error's first line, with its place.
    pub headline: String,
    /// All the errors, as the compiler shows them.
    pub errors: String,
}

pub struct Cargo<'a> {
    pub copy: Copy<'a>,
    sandbox: Sandbox,
    target_folder: PathBuf,
    programs: PathBuf,
    built: usize,
}

impl<'a> Cargo<'a> {
    pub fn new(copy: Copy<'a>) -> Result<Self> {
        let (target_folder, programs) = (copy.scratch.join("target"), copy.scratch.join("programs"));
        copy::remove(&programs)?;
        fs::create_dir(&programs)?;
        if !target_folder.exists() {
            take_over_dependencies(&copy.project.target_folder, &target_folder)?;
        }
        // Cargo keeps its downloads and its locks there.
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        let home = home.and_then(|home| home.canonicalize().ok());
        let sandbox = copy.sandbox.allowing(home.into_iter().chain([target_folder.clone()]));
        Ok(Self { copy, sandbox, target_folder, programs, built: 0 })
    }

    pub fn check(&mut self, edits: Edits) -> Result<Option<Refusal>> {
        Ok(self.run("check", edits)?.err())
    }

    /// Returns a program that later builds leave alone.
    pub fn build(&mut self, edits: Edits) -> Result<Result<PathBuf, Refusal>> {
        self.built += 1;
        let built = match self.run("build", edits)? {
            Ok(built) => built.context("cargo has built no program")?,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let folder = self.programs.join(self.built.to_string());
        let kept = folder.join(built.file_name().expect("it is a file"));
        fs::create_dir(&folder)?;
        fs::copy(&built, &kept)?;
        fs::copy(built.with_extension("d"), kept.with_extension("d"))?;
        Ok(Ok(kept))
    }

    /// The project's Rust files that went into a program, from the root.
    pub fn sources_of(&self, program: &Path) -> Result<Vec<PathBuf>> {
        // A rule for `make`, in which a space of a path has a backslash before it.
        let rule = fs::read_to_string(program.with_extension("d"))?.replace("\\ ", "\0");
        let files = rule.split_whitespace().skip(1).filter_map(|file| fs::canonicalize(file.replace('\0', " ")).ok());
        let mut files =
            Vec::from_iter(files.filter_map(|file| Some(file.strip_prefix(&self.copy.root).ok()?.to_owned())));
        files.retain(|file| file.extension().is_some_and(|extension| extension == "rs"));
        files.sort();
        files.dedup();
        Ok(files)
    }

    fn run(&mut self, verb: &str, edits: Edits) -> Result<Result<Option<PathBuf>, Refusal>> {
        self.copy.edit(edits)?;
        let project = self.copy.project;
        // It starts in the user's folder, for that one's toolchain and configuration.
        let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        command
            .args([verb, "--release", "--quiet", "--message-format=json", "--manifest-path"])
            .arg(self.copy.root.join("Cargo.toml"))
            .args(&project.selection)
            .envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, &self.target_folder)))
            // A compiler cache writes elsewhere, and a server that it starts would stay in the sandbox for good.
            .env("RUSTC_WRAPPER", "")
            .stdin(Stdio::null());
        self.copy.give_temporary_folder(&mut command);
        let output = self.sandbox.run(|| command.output().context("cannot run cargo"))?;
        // Only the first build is the user's own. A build script or a macro may have been denied a write.
        if !output.status.success() && self.built == 1 {
            self.sandbox.watch("the build", &command, None)?;
        }
        let (mut program, mut errors) = (None, Vec::new());
        for message in Message::parse_stream(&output.stdout[..]) {
            match message? {
                Message::CompilerArtifact(built) if built.target.name == project.program.name => {
                    program = built.executable.map(PathBuf::from).or(program);
                }
                Message::CompilerMessage(said) if said.message.level == DiagnosticLevel::Error => {
                    errors.push(said.message);
                }
                _ => {}
            }
        }
        match errors.first() {
            None if output.status.success() => Ok(Ok(program)),
            None => bail!("cargo cannot build the copy:\n{}", String::from_utf8_lossy(&output.stderr).trim_end()),
            Some(first) => {
                let errors = errors.iter().filter_map(|error| error.rendered.as_deref()).collect();
                Ok(Err(Refusal { headline: headline(first), errors }))
            }
        }
    }
}

fn headline(error: &Diagnostic) -> String {
    let message = error.message.lines().next().unwrap_or_default();
    // Of a value that can't leave its thread, only a note says which it is.
    let mut notes = error.children.iter().flat_map(|note| &note.spans);
    let value = notes.find_map(|span| Some((span, span.label.as_ref().filter(|label| label.starts_with("has type"))?)));
    let found = value.and_then(|(span, label)| {
        let line = span.text.first()?;
        let name: String = line.text.chars().take(line.highlight_end - 1).skip(line.highlight_start - 1).collect();
        Some(format!("line {}: `{name}` {label}", span.line_start))
    });
    let place = error.spans.iter().find(|span| span.is_primary);
    let place = place.map_or(String::new(), |span| format!("line {}: ", span.line_start));
    printable(&found.unwrap_or(place + message))
}

/// Saves building again what the user has built. Cargo goes by the files' times, so those are kept. It builds the project's
/// own packages anew, since their copies are newer.
fn take_over_dependencies(from: &Path, to: &Path) -> Result<()> {
    let unfinished = to.with_extension("partial");
    copy::remove(&unfinished)?;
    fs::create_dir(&unfinished)?;
    let folders = [".fingerprint", "build", "deps"].map(|name| from.join("release").join(name));
    for entry in folders.iter().flat_map(WalkDir::new).flatten() {
        let path = unfinished.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(&path)?;
        } else if entry.file_type().is_file() {
            copy::copy_file(entry.path(), &path, entry.metadata()?.modified()?)
                .with_context(|| format!("cannot copy {:?}", entry.path()))?;
        }
    }
    Ok(fs::rename(unfinished, to)?)
}
