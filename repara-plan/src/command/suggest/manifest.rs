//! Changes to a `Cargo.toml`, which keep its comments and its layout.

use anyhow::{Context, Result, bail};
use std::path::{Component, Path, PathBuf};
use std::{env, fs};
use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{DocumentMut, InlineTable, Item, KeyMut, Value};

fn edit(text: &str, change: impl FnOnce(&mut DocumentMut)) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    change(&mut document);
    let (mark, edited) = (if text.starts_with('\u{feff}') { "\u{feff}" } else { "" }, document.to_string());
    Ok(mark.to_owned()
        + &if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

pub fn with_dependency(text: &str, name: &str, source: &Value) -> Result<String> {
    edit(text, |document| document.entry("dependencies").or_insert_with(toml_edit::table)[name] = source.clone().into())
}

pub fn by_path(folder: &Path) -> Value {
    InlineTable::from_iter([("path", folder.to_string_lossy().as_ref())]).into()
}

/// For a manifest's copy, with the paths that `moved` replaces. The root's is a workspace, even if it now lies in another.
/// Only that has `folders`. The packages in those don't become its members, since they may be workspaces themselves.
pub fn for_a_copy(
    text: &str,
    folders: Option<Vec<String>>,
    moved: impl Fn(&Path) -> Option<PathBuf>,
) -> Result<String> {
    struct Paths<F>(F);
    impl<F: Fn(&Path) -> Option<PathBuf>> VisitMut for Paths<F> {
        fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
            match item.as_str().filter(|_| key.get() == "path").and_then(|path| self.0(Path::new(path))) {
                Some(path) => *item = path.to_string_lossy().as_ref().into(),
                None => visit_mut::visit_table_like_kv_mut(self, key, item),
            }
        }
    }
    edit(text, |document| {
        Paths(moved).visit_document_mut(document);
        if let Some(folders) = folders.filter(|_| !document.contains_key("workspace")) {
            document.entry("workspace").or_insert_with(toml_edit::table)["exclude"] = Value::from_iter(folders).into();
        }
    })
}

/// With no `.` or `..`, as cargo reads a path.
pub fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = normal.pop() } else { normal.push(part) }
    }
    normal
}

/// The library from where this command came.
pub fn source_of_repara() -> Result<Value> {
    let (version, installed) = (env!("CARGO_PKG_VERSION"), installed_from());
    if let Some(url) = installed.as_deref().and_then(|source| source.strip_prefix("git+")) {
        let (url, commit) = url.rsplit_once('#').context("cargo names no commit for this command")?;
        return Ok(InlineTable::from_iter([("git", url.split('?').next().unwrap_or(url)), ("rev", commit)]).into());
    }
    if installed.is_some_and(|source| source.starts_with("registry+") || source.starts_with("sparse+")) {
        return Ok(version.into());
    }
    // A checkout, or packages that were unpacked side by side.
    let around = normalized(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let is_the_library = |folder: &PathBuf| {
        let manifest = read(&folder.join("Cargo.toml"));
        manifest
            .is_some_and(|manifest| manifest.get("package").and_then(|it| it.get("name")?.as_str()) == Some("repara"))
    };
    match [around.join(format!("repara-{version}")), around].into_iter().find(is_the_library) {
        Some(folder) => Ok(by_path(&folder)),
        None => bail!("the source that this command was built from is gone: add `repara` to the dependencies first"),
    }
}

fn read(file: &Path) -> Option<DocumentMut> {
    fs::read_to_string(file).ok()?.parse().ok()
}

/// As `cargo install` has recorded it, such as `git+URL#COMMIT`.
fn installed_from() -> Option<String> {
    let record = read(&env::current_exe().ok()?.parent()?.with_file_name(".crates.toml"))?;
    let mut packages = record.get("v1")?.as_table()?.iter().map(|(package, _)| package);
    let own = packages.find(|package| package.starts_with(concat!(env!("CARGO_PKG_NAME"), " ")))?;
    Some(own.split_once('(')?.1.trim_end_matches(')').to_owned())
}
