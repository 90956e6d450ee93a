//! `repara suggest`: finds a project's hot loops, tries attributes on them, and keeps those that are right and faster.
//!
//! | file | job |
//! | --- | --- |
//! | `project`, `manifest` | the user's project, and changes to a `Cargo.toml` |
//! | `arguments`, `survey` | the paths that the program is given, and all else that is to be copied |
//! | `sandbox`, `trace` | denying writes outside the copy, and finding those that were denied |
//! | `copy`, `cargo`, `trial`, `load` | the copy that is built and run, and the races between its builds |
//! | `uses`, `chains`, `loops`, `sources` | the loops in the text, of which an iterator chain is one |
//! | `probe`, `timing` | where the time goes |
//! | `placing`, `advice`, `search`, `best` | the attributes to try, and those that are kept |
//! | `report` | the patch |

mod advice;
mod arguments;
mod best;
mod cargo;
mod chains;
mod copy;
mod load;
mod loops;
mod manifest;
mod placing;
// It is built as a crate of its own, beside the user's program. Here it is only linted.
#[cfg(test)]
#[allow(dead_code)]
mod probe;
mod project;
mod report;
mod sandbox;
mod search;
mod sources;
mod survey;
mod timing;
mod trace;
mod trial;
mod uses;

use crate::process;
use anyhow::{Result, anyhow};
use best::Best;
use cargo::Cargo;
use copy::{Copy, Edits, Extras};
use placing::Purpose;
use project::{Choice, Project};
use repara_plan::units::{percent, show_time};
use sandbox::Sandbox;
use sources::Sources;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use timing::HOT;
use trial::{Clock, Showing, Trials};

/// Below this, starting the program is most of what would be measured.
const SHORTEST_RUN: Duration = Duration::from_millis(20);
/// A loop is listed if it takes this share of the run, and is among so many.
const LISTED: f64 = 0.01;
const MOST_LOOPS: usize = 12;

#[derive(clap::Args)]
pub struct Suggest {
    /// Write the patch into the project
    #[arg(long)]
    apply: bool,
    /// The program's standard input [default: none]
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    extras: Extras,
    /// Let the program and its build write to the real files in this folder
    #[arg(long, value_name = "FOLDER")]
    allow_write: Vec<PathBuf>,
    /// Go on without asking where writes outside the copy can't be denied
    #[arg(long)]
    yes: bool,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

/// The command by which `suggest` starts a program whose system calls it follows.
#[derive(clap::Args)]
pub struct Traced {
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Traced {
    pub fn run(self) -> Result<()> {
        trace::become_traced(&self.program, &self.arguments)
    }
}

impl Suggest {
    /// Returns what to print.
    pub fn run(self) -> Result<String> {
        self.stdin.as_deref().map(process::check_stdin).transpose()?;
        let (project, trials) = (Project::here(&self.choice)?, Trials { stdin: self.stdin });
        let sandbox = Sandbox::new(&self.allow_write)?;
        eprintln!(
            "This will build `{}` and run it many times, on copies of the project and of the paths in its arguments. \
             Anything else that it does, such as calling a server, it will do each time. Ctrl-C stops it.",
            project.program.name
        );
        sandbox.get_consent(self.yes)?;
        let mut cargo = Cargo::new(Copy::of(&project, &self.arguments, &self.extras, &sandbox)?)?;
        eprintln!("\nBuilding it as it is");
        let plain =
            cargo.build(Edits::new())?.map_err(|refusal| anyhow!("the project doesn't build:\n{}", refusal.errors))?;
        eprintln!("Running it a few times");
        let is_watched = trials.watch(&mut cargo.copy, &plain)?;
        if !is_watched && sandbox.gap.is_none() {
            eprintln!("It can't be traced here, so if it ignores a write that was denied, that goes unnoticed.");
        }
        let has_compared_all = is_watched && sandbox.gap.is_none() && self.allow_write.is_empty();
        let oracle = trials.oracle(&mut cargo.copy, &plain)?;
        let took = show_time(oracle.run.time.as_nanos() as u64);
        if oracle.run.time < SHORTEST_RUN {
            return Ok(format!("The program ends after {took}, which is too soon to time it. Give it more input.\n"));
        }
        let sources = Sources::of(&plain, &cargo)?;
        eprintln!("It takes {took}. Timing its loops, of which it has {}", sources.loops.len());
        let times = timing::measure(&sources, &mut cargo, &trials)?;
        let mut hot = Vec::from_iter((0..times.len()).filter(|&number| times[number].share >= LISTED));
        hot.sort_by(|&one, &other| times[other].share.total_cmp(&times[one].share));
        hot.truncate(MOST_LOOPS);
        if hot.first().is_none_or(|&number| times[number].share < HOT) {
            return Ok(format!(
                "No loop or iterator chain takes {} of the run. The time is in a dependency, or in recursion.\n",
                percent(HOT)
            ));
        }
        let (sources, times, oracle, trials) = (&sources, &times[..], &oracle, &trials);
        let mut best = Best { sources, times, oracle, trials, cargo, kept: BTreeMap::new(), offers: BTreeMap::new() };
        let mut verdicts = Vec::new();
        for &number in &hot {
            eprintln!("{}", report::title(sources, times, number));
            verdicts.push(best.improve(number)?);
        }
        let mut text = String::new();
        for (&number, left) in hot.iter().zip(verdicts) {
            text += &format!("{}\n    {}\n", report::title(sources, times, number), best.verdict(number, left));
        }
        if best.kept.is_empty() {
            return Ok(text + "\nNo placing of attributes made it faster, so there is no patch.\n");
        }
        eprintln!("Measuring the whole patch");
        let edits = placing::edits(sources, best.kept.values().map(|(placing, _)| placing), Purpose::Patch)?;
        let patched = best.cargo.build(edits.clone())?.map_err(|refusal| anyhow!("{}", refusal.errors))?;
        let showing = trials.race(&mut best.cargo.copy, &plain, &[&patched], oracle, Clock::Process)?.remove(0);
        if let Showing::Differs(how) = showing {
            return Ok(format!("{text}\nThere is no patch, since in a last run with it {how}\n"));
        }
        if showing.speed_up() < 1.0 / trial::GAIN {
            return Ok(format!(
                "{text}\nThere is no patch, since it slows the rest of the program down by more than that.\n"
            ));
        }
        if self.apply {
            report::apply(sources, &edits)?;
        }
        let next = if self.apply { "It has been written." } else { "Give --apply to write it." };
        let unseen = if has_compared_all { "" } else { " Files outside the copy were not compared." };
        let (speed_up, patch) = (showing.speed_up(), report::patch(sources, &edits));
        Ok(format!(
            "{text}\nSpeed-up of the whole program with this patch: {speed_up:.2} times, with the same output.{unseen} {next}\n\n{patch}"
        ))
    }
}
