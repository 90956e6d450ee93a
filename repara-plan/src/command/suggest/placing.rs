//! The attributes of one loop, and the edits that write them.

use super::copy::Edits;
use super::loops::Form;
use super::manifest;
use super::sources::{Draft, Sources};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// Variables, each with its operator.
pub type Totals = BTreeSet<(String, &'static str)>;

/// A loop, and one of its statements.
pub type Site = (usize, usize);

#[derive(Clone, Default, PartialEq)]
pub struct Placing {
    pub outer: usize,
    pub is_map: bool,
    /// Its one farm, on the first statement, has the whole body in a block.
    pub is_whole: bool,
    pub buffers: BTreeSet<String>,
    /// `caller` or `any`.
    pub on: Option<&'static str>,
    /// These, and a farm's `private`, are promises that only the user can make. `private` here is a map's.
    pub ahead: BTreeSet<String>,
    pub private: BTreeSet<String>,
    pub totals: Totals,
    /// The inner loops that are flattened.
    pub inner: Vec<usize>,
    pub stages: BTreeMap<Site, Stage>,
}

#[derive(Clone, PartialEq)]
pub enum Stage {
    Kernel,
    Farm(Farm),
}

#[derive(Clone, Default, PartialEq)]
pub struct Farm {
    pub workers: Option<usize>,
    pub keyed: Option<Routing>,
    pub private: BTreeSet<String>,
    pub totals: Totals,
}

#[derive(Clone, PartialEq)]
pub struct Routing {
    pub key: String,
    pub state: Vec<String>,
    pub is_on_the_fly: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Each attribute has a line of its own.
    Patch,
    /// No line moves, so that an error names the user's own.
    Check,
}

fn attribute(name: &str, parts: Vec<String>) -> String {
    if parts.is_empty() { format!("#[{name}]") } else { format!("#[{name}({})]", parts.join(", ")) }
}

fn word(name: &str, variables: &BTreeSet<String>) -> Option<String> {
    let variables = if variables.contains("..") { vec![".."] } else { variables.iter().map(String::as_str).collect() };
    (!variables.is_empty()).then(|| format!("{name}({})", variables.join(", ")))
}

fn reduce(totals: &Totals) -> Option<String> {
    let parts = Vec::from_iter(totals.iter().map(|(total, operator)| format!("{total}: {operator}")));
    (!parts.is_empty()).then(|| attribute("reduce", parts))
}

impl Stage {
    fn attributes(&self) -> Vec<String> {
        let Self::Farm(Farm { workers, keyed, private, totals }) = self else { return vec!["#[kernel]".to_owned()] };
        let routing = keyed.iter().flat_map(|Routing { key, state, is_on_the_fly }| {
            [
                format!("{}({key})", if *is_on_the_fly { "on_the_fly" } else { "hash" }),
                format!("state({})", state.join(", ")),
            ]
        });
        let farm = attribute(
            "farm",
            workers.iter().map(usize::to_string).chain(routing).chain(word("private", private)).collect(),
        );
        [farm].into_iter().chain(reduce(totals)).collect()
    }
}

impl Placing {
    /// Each with the byte that it goes before.
    fn attributes(&self, sources: &Sources) -> Vec<(usize, String)> {
        let parts = self.buffers.iter().cloned().chain(self.on.map(|place| format!("on = {place}")));
        let parts = Vec::from_iter(parts.chain(word("ahead", &self.ahead)).chain(word("private", &self.private)));
        let start_of = |number: usize| sources.loops[number].bytes.start;
        let (start, is_needed) = match sources.loops[self.outer].form {
            Form::Loop { .. } => (start_of(self.outer), true),
            Form::Chain { statement, .. } => (statement, !parts.is_empty()),
        };
        let head = is_needed.then(|| attribute(if self.is_map { "map" } else { "stream" }, parts));
        let mut all = Vec::from_iter(head.into_iter().chain(reduce(&self.totals)).map(|text| (start, text)));
        all.extend(self.inner.iter().map(|&inner| (start_of(inner), "#[stream(flatten)]".to_owned())));
        for (&(number, at), stage) in &self.stages {
            all.extend(stage.attributes().into_iter().map(|text| (sources.loops[number].statements[at].start, text)));
        }
        all.sort_by_key(|&(at, _)| at);
        all
    }

    /// Its attributes, on one line.
    pub fn summary(&self, sources: &Sources) -> String {
        let attributes = Vec::from_iter(self.attributes(sources).into_iter().map(|(_, text)| text)).join(" ");
        if self.is_whole { attributes + " on its whole body" } else { attributes }
    }

    /// What the user would promise by its words.
    pub fn promises(&self) -> Vec<String> {
        let farms =
            self.stages.values().filter_map(|stage| if let Stage::Farm(farm) = stage { Some(farm) } else { None });
        let private = self.private.iter().chain(farms.flat_map(|farm| &farm.private));
        let ahead = self.ahead.iter().map(|name| match name.as_str() {
            ".." => "that it does no harm to begin items which the plain loop never reaches".to_owned(),
            _ => {
                format!("that it does no harm to use `{name}` early, and for items which the plain loop never reaches")
            }
        });
        ahead
            .chain(private.map(|name| format!("that no result depends on what earlier items left in `{name}`")))
            .collect()
    }
}

pub fn edits<'a>(
    sources: &Sources,
    placings: impl IntoIterator<Item = &'a Placing>,
    purpose: Purpose,
) -> Result<Edits> {
    let mut draft = Draft::new(sources);
    write(&mut draft, placings, purpose)?;
    draft.edits()
}

pub fn write<'a>(draft: &mut Draft, placings: impl IntoIterator<Item = &'a Placing>, purpose: Purpose) -> Result<()> {
    let (sources, mut functions) = (draft.sources, BTreeSet::new());
    for placing in placings {
        let found = &sources.loops[placing.outer];
        let (file, mut attributes) = (found.file.as_path(), placing.attributes(sources));
        let library = sources.name_of_repara(file);
        if library.is_none() {
            draft.depend(file, "repara", manifest::source_of_repara()?);
        }
        if !found.function.is_pipeline && functions.insert((file, found.function.start)) {
            attributes.push((found.function.start, format!("#[{}::pipeline]", library.as_deref().unwrap_or("repara"))));
        }
        // A map regroups a sum or a product, which changes the last digits of floats. Those aren't `Eq`.
        let is_regrouped = |operator| placing.is_map && purpose == Purpose::Check && ["+", "*"].contains(operator);
        for (total, _) in placing.totals.iter().filter(|(_, operator)| is_regrouped(operator)) {
            draft.insert(file, found.bytes.start, &format!("{{ fn exact(_: &impl Eq) {{}} exact(&{total}); }} "));
        }
        let space =
            |at| line_break(&sources.texts[file], at).filter(|_| purpose == Purpose::Patch).unwrap_or(" ".to_owned());
        for (at, text) in attributes {
            draft.insert(file, at, &(text + &space(at)));
        }
        if let (Form::Loop { body, .. }, true) = (&found.form, placing.is_whole) {
            let (start, end) = (found.statements[0].start, sources.texts[file][..body.end].trim_end().len());
            draft.insert(file, start, &format!("{{{}", space(start)));
            // The last line may end in a comment.
            let has_lines = sources.texts[file][end..body.end].contains('\n');
            let (end, space) =
                if purpose == Purpose::Patch && has_lines { (end, space(start)) } else { (body.end, String::new()) };
            draft.insert(file, end, &format!("{space}}}"));
        }
    }
    Ok(())
}

/// What begins a line like the one that `at` is on, if `at` is the first on it.
fn line_break(text: &str, at: usize) -> Option<String> {
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let (indent, end) =
        (text[start..at].trim_start_matches('\u{feff}'), if text.contains("\r\n") { "\r\n" } else { "\n" });
    indent.trim().is_empty().then(|| format!("{end}{indent}"))
}
