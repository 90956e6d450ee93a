//! Where the program's time goes, by a build with probes in its loops.

use super::cargo::Cargo;
use super::loops::{Form, Frame, Loop, Statement};
use super::manifest;
use super::sources::{Draft, Sources};
use super::trial::{Trial, Trials};
use anyhow::{Context, Result, anyhow, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A loop with less of the run than this couldn't be seen to make it faster.
pub const HOT: f64 = 0.08;

/// In nanoseconds, waking a helper takes about as long as a call of this length would gain.
pub const SHORT_CALL: f64 = 20e3;

/// A part of a loop's time, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Time {
    pub all: f64,
    /// Off the CPU.
    pub waiting: f64,
}

#[derive(Clone, Default)]
pub struct LoopTimes {
    /// Of the whole run.
    pub share: f64,
    pub time: f64,
    pub calls: u64,
    /// The items and the statements are known only for the hot loops that may get attributes.
    pub items: u64,
    pub statements: Vec<Time>,
    /// The loops within which it spends most of its time, or that spend most of theirs in it.
    pub rivals: BTreeSet<usize>,
}

impl LoopTimes {
    pub fn has_long_calls(&self) -> bool {
        self.time >= SHORT_CALL * self.calls as f64
    }
}

/// A loop, and the statement that it is in. A header has none.
type Running = (usize, Option<usize>);

/// What the probes have written.
#[derive(Default)]
struct Samples {
    /// Each loop's calls and items.
    counts: Vec<(usize, u64, u64)>,
    /// With the loops that were running.
    times: Vec<(Time, Vec<Running>)>,
}

/// One for each loop.
pub fn measure(sources: &Sources, cargo: &mut Cargo, trials: &Trials) -> Result<Vec<LoopTimes>> {
    let mut program = with_probes(sources, &[], cargo)?;
    let run = |(program, cargo): (&Path, &mut Cargo), detailed: &str| {
        let Trial { run, probed, .. } =
            trials.run(&mut cargo.copy, program, &[("REPARA_PROBE_DETAIL", detailed)], None)?;
        ensure!(run.has_succeeded(), "with its loops timed, the program {}{}", run.ending, run.last_words()?);
        Ok((parse(&probed).context("the loops' times cannot be read")?, run.time))
    };
    // Probes in the statements would slow the smallest loops down, so the shares come from a run without.
    let (coarse, whole) = run((&program, cargo), "")?;
    let mut loops = vec![LoopTimes::default(); sources.loops.len()];
    coarse.counts.iter().for_each(|&(number, calls, _)| loops[number].calls += calls);
    for (time, running) in &coarse.times {
        running.iter().for_each(|&(number, _)| loops[number].time += time.all);
    }
    loops.iter_mut().for_each(|times| times.share = times.time / whole.as_nanos() as f64);
    let hot = Vec::from_iter((0..loops.len()).filter(|&number| loops[number].share >= HOT));
    for (&one, &other) in hot.iter().flat_map(|one| hot.iter().map(move |other| (one, other))) {
        let both = coarse
            .times
            .iter()
            .filter(|(_, running)| [one, other].iter().all(|own| running.iter().any(|(number, _)| number == own)));
        if both.map(|(time, _)| time.all).sum::<f64>() > loops[one].time.min(loops[other].time) / 2.0 {
            loops[one].rivals.insert(other);
        }
    }

    // A loop with short calls may still be flattened into the one around it.
    let is_flattenable = |inner: usize| {
        let is_around =
            |&outer: &usize| loops[outer].has_long_calls() && sources.loops[outer].ends_with(&sources.loops[inner]);
        loops[inner].rivals.iter().any(is_around)
    };
    let needs_detail = |&number: &usize| loops[number].has_long_calls() || is_flattenable(number);
    let detailed = Vec::from_iter(hot.into_iter().filter(needs_detail));
    if !detailed.is_empty() {
        // A probe in a closure can't be switched off, so only the hot chains get them.
        if detailed.iter().any(|&number| sources.loops[number].is_chain()) {
            program = with_probes(sources, &detailed, cargo)?;
        }
        let (fine, _) = run((&program, cargo), &Vec::from_iter(detailed.iter().map(usize::to_string)).join(","))?;
        fine.counts.iter().for_each(|&(number, _, items)| loops[number].items += items);
        for number in detailed {
            loops[number].statements = of_statements(sources, number, &fine, loops[number].time);
        }
    }
    Ok(loops)
}

/// Scaled, so that with the header they take the loop's `time`.
fn of_statements(sources: &Sources, own: usize, samples: &Samples, time: f64) -> Vec<Time> {
    let (found, mut sampled) = (&sources.loops[own], 0.0);
    let mut statements = vec![Time::default(); found.statements.len()];
    for (time, running) in &samples.times {
        let Some(&(_, statement)) = running.iter().find(|&&(number, _)| number == own) else { continue };
        sampled += time.all;
        for at in statement.into_iter().flat_map(|statement| found.ancestry(statement)) {
            statements[at].all += time.all;
            statements[at].waiting += time.waiting;
        }
    }
    let scale = time / f64::max(sampled, 1.0);
    statements.iter().map(|time| Time { all: time.all * scale, waiting: time.waiting * scale }).collect()
}

fn parse(text: &str) -> Option<Samples> {
    let mut samples = Samples::default();
    for line in text.lines() {
        match Vec::from_iter(line.split(' '))[..] {
            ["loop", number, calls, items] => {
                samples.counts.push((number.parse().ok()?, calls.parse().ok()?, items.parse().ok()?))
            }
            ["time", time, waits, ref running @ ..] => {
                let running = running.iter().map(|pair| {
                    let (number, statement) = pair.split_once(':')?;
                    Some((number.parse().ok()?, statement.parse::<usize>().ok()?.checked_sub(1)))
                });
                let all = time.parse().ok()?;
                let time = Time { all, waiting: if waits == "1" { all } else { 0.0 } };
                samples.times.push((time, running.collect::<Option<_>>()?));
            }
            _ => return None,
        }
    }
    Some(samples)
}

/// Returns it as a dependency.
fn write_probe_crate(scratch: &Path) -> Result<toml_edit::Value> {
    let folder = scratch.join("probe");
    fs::create_dir_all(folder.join("src"))?;
    let manifest = "[package]\nname = \"repara_probe\"\nedition = \"2024\"\n\n[workspace]\n";
    for (file, text) in [(folder.join("Cargo.toml"), manifest), (folder.join("src/lib.rs"), include_str!("probe.rs"))] {
        // Cargo would build it again.
        if fs::read_to_string(&file).ok().as_deref() != Some(text) {
            fs::write(file, text)?;
        }
    }
    Ok(manifest::by_path(&folder))
}

/// What goes before a loop so that a `guard` with this `name` lives while it runs, and what goes after it. Each has its byte.
fn frame(found: &Loop, name: &str, guard: &str) -> [(usize, String); 2] {
    let (Range { start, end }, declare) = (found.bytes.clone(), format!("let {name} = repara_probe::{guard}; "));
    match found.form {
        Form::Loop { .. } | Form::Chain { frame: Frame::Loop, .. } => {
            [(start, format!("{{ {declare}")), (end, "}".to_owned())]
        }
        // The macro reads the type of the statement's value, so that stays as it is.
        Form::Chain { statement, frame: Frame::Statement(after) } => [
            (statement, declare),
            after.map_or((end, String::new()), |end| (end, format!(" repara_probe::after({name}, ());"))),
        ],
        Form::Chain { frame: Frame::Expression, .. } => {
            [(start, format!("repara_probe::after(repara_probe::{guard}, ")), (end, ")".to_owned())]
        }
    }
}

/// Builds the program. No line moves, since it may print its own line numbers.
fn with_probes(sources: &Sources, detailed: &[usize], cargo: &mut Cargo) -> Result<PathBuf> {
    let (mut draft, probe, count) = (Draft::new(sources), write_probe_crate(&cargo.copy.scratch)?, sources.loops.len());
    let (mut openings, mut closings) = (Vec::new(), Vec::new());
    for (number, found) in sources.loops.iter().enumerate() {
        draft.depend(&found.file, "repara_probe", probe.clone());
        let mut frames = vec![frame(found, &format!("_call{number}"), &format!("enter({number}, {count})"))];
        let nothing = || (0, String::new());
        if let (Form::Loop { body, .. }, false) = (&found.form, found.is_annotated) {
            frames.push([(body.start, format!("let _item{number} = _call{number}.item(); ")), nothing()]);
        }
        for (Statement { start, link, .. }, at) in found.statements.iter().zip(1..) {
            let item = format!("{{ let _item = repara_probe::link({number}, {at}); ");
            frames.extend(match link {
                None => Some([(*start, format!("_item{number}.at({at}); ")), nothing()]),
                Some(_) if !detailed.contains(&number) => None,
                Some(name) if name.start == *start => {
                    Some([(*start, format!("|item_| {item}")), (name.end, "(item_) }".to_owned())])
                }
                Some(body) => Some([(body.start, item), (body.end, " }".to_owned())]),
            });
        }
        for [opening, closing] in frames {
            openings.push((&found.file, opening));
            closings.push((&found.file, closing));
        }
    }
    // At one byte, the innermost ends first, and then the outermost of the next begins.
    for (file, (at, text)) in closings.into_iter().rev().chain(openings) {
        draft.insert(file, at, &text);
    }
    cargo.build(draft.edits()?)?.map_err(|refusal| anyhow!("its loops cannot be timed:\n{}", refusal.errors))
}

/// A draft in which one loop's calls are timed.
pub fn stopwatch<'a>(sources: &'a Sources, number: usize, scratch: &Path) -> Result<Draft<'a>> {
    let (mut draft, found) = (Draft::new(sources), &sources.loops[number]);
    draft.depend(&found.file, "repara_probe", write_probe_crate(scratch)?);
    let [(start, opening), (end, closing)] = frame(found, "_watch", "Stopwatch::start()");
    draft.insert(&found.file, start, &opening);
    draft.insert(&found.file, end, &closing);
    Ok(draft)
}
