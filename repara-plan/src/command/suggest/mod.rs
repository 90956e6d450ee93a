//! `repara suggest`: finds a project's hot loops, tries attributes on them, and keeps those that are right and faster.
//!
//! | file | job |
//! | --- | --- |
//! | `project`, `manifest` | the user's project, and changes to a `Cargo.toml` |
//! | `copy`, `cargo`, `trial` | the copy that is built and run, and the races between its builds |
//! | `uses`, `loops`, `sources` | the loops in the text |
//! | `probe`, `timing` | where the time goes |
//! | `placing`, `search` | the attributes to try |
//! | `report` | the patch |

mod cargo;
mod copy;
mod loops;
mod manifest;
mod placing;
// It is built as a crate of its own, beside the user's program. Here it is only linted.
#[cfg(test)]
#[allow(dead_code)]
mod probe;
mod project;
mod report;
mod search;
mod sources;
mod timing;
mod trial;
mod uses;

use crate::process;
use anyhow::{Result, anyhow};
use cargo::Cargo;
use copy::{Copy, Edits};
use placing::{Placing, Purpose};
use project::{Choice, Project};
use repara_plan::units::{percent, show_time};
use search::Search;
use sources::Sources;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use timing::{HOT, LoopTimes};
use trial::{GAIN, Oracle, Showing, Trials};

/// Below this, starting the program is most of what would be measured.
const SHORTEST_RUN: Duration = Duration::from_millis(20);
/// Items of fewer nanoseconds seldom gain from a stream.
const CHEAP: f64 = 150.0;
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
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

impl Suggest {
    /// Returns what to print.
    pub fn run(self) -> Result<String> {
        self.stdin.as_deref().map(process::check_stdin).transpose()?;
        let (project, trials) = (Project::here(&self.choice)?, Trials { arguments: self.arguments, stdin: self.stdin });
        eprintln!(
            "This will build `{}` and run it many times, in a copy of the project. What it does outside the project, such as \
             writing a file or calling a server, it will do each time. Ctrl-C stops it.\n\nBuilding it as it is",
            project.program.name
        );
        let mut cargo = Cargo::new(Copy::of(&project)?)?;
        let plain =
            cargo.build(Edits::new())?.map_err(|refusal| anyhow!("the project doesn't build:\n{}", refusal.errors))?;
        eprintln!("Running it three times");
        let oracle = trials.oracle(&mut cargo.copy, &plain)?;
        let took = show_time(oracle.run.time.as_nanos() as u64);
        if oracle.run.time < SHORTEST_RUN {
            return Ok(format!("The program ends after {took}, which is too soon to time it. Give it more input.\n"));
        }
        let sources = Sources::of(&plain, &cargo)?;
        eprintln!("It takes {took}. Timing its loops, of which it has {}", sources.loops.len());
        let times = timing::measure(&sources, &mut cargo, &trials)?;
        let mut hot = Vec::from_iter((0..times.len()).filter(|&number| times[number].share >= HOT));
        hot.sort_by(|&one, &other| times[other].share.total_cmp(&times[one].share));
        hot.truncate(MOST_LOOPS);
        if hot.is_empty() {
            return Ok(format!(
                "No loop takes {} of the run. The time is in a dependency, or in an iterator chain: write that as a `for` \
                 loop, and try again.\n",
                percent(HOT)
            ));
        }
        let (sources, times, oracle, trials) = (&sources, &times[..], &oracle, &trials);
        let mut best = Best { sources, times, oracle, trials, cargo, program: plain.clone(), kept: BTreeMap::new() };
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
        let showing = trials.race(&mut best.cargo.copy, &plain, &[&best.program], oracle)?.remove(0);
        if let Showing::Differs(how) = showing {
            return Ok(format!("{text}\nThere is no patch, since in a last run with it {how}\n"));
        }
        let edits = placing::edits(sources, best.kept.values().map(|(placing, _)| placing), Purpose::Patch)?;
        if self.apply {
            report::apply(sources, &edits)?;
        }
        let next = if self.apply { "It has been written." } else { "Give --apply to write it." };
        let (speed_up, patch) = (showing.speed_up(), report::patch(sources, &edits));
        Ok(format!(
            "{text}\nSpeed-up of the whole program with this patch: {speed_up:.2} times, with the same output. {next}\n\n{patch}"
        ))
    }
}

/// The fastest program so far.
struct Best<'a, 'project> {
    sources: &'a Sources<'project>,
    times: &'a [LoopTimes],
    oracle: &'a Oracle,
    trials: &'a Trials,
    cargo: Cargo<'project>,
    program: PathBuf,
    /// By loop, each with the speed-up that it gave the program.
    kept: BTreeMap<usize, (Placing, f64)>,
}

impl Best<'_, '_> {
    /// A loop around this one, or inside it, that has a placing.
    fn rival(&self, number: usize) -> Option<usize> {
        self.times[number].rivals.iter().copied().find(|&other| other != number && self.kept.contains_key(&other))
    }

    fn verdict(&self, number: usize, left: Option<String>) -> String {
        match (self.kept.get(&number), self.rival(number).map(|rival| &self.sources.loops[rival])) {
            (Some((placing, speed_up)), _) => {
                format!("{speed_up:.2} times as fast with {}", placing.summary(self.sources))
            }
            (None, Some(rival)) => {
                format!("left: the loop at line {} of `{}` shares out the same work", rival.line, rival.function.name)
            }
            (None, None) => format!("left: {}", left.unwrap_or("another loop's placing was faster".to_owned())),
        }
    }

    /// Keeps the loop's best placing, in place of its rivals', or returns why it has none.
    fn improve(&mut self, number: usize) -> Result<Option<String>> {
        if let Some(reason) = self.reason_to_pass_over(number) {
            return Ok(Some(reason));
        }
        let Self { sources, times, .. } = *self;
        let mut search = Search { sources, times, cargo: &mut self.cargo, outer: number, obstacle: None };
        let (placings, mut programs) = (search.placings()?, Vec::new());
        let obstacle = search.obstacle.map(|(_, reason)| reason);
        let mut others = self.kept.clone();
        others.retain(|other, _| !times[number].rivals.contains(other));
        for placing in placings {
            eprintln!("    building: {}", placing.summary(sources));
            let all = others.values().map(|(other, _)| other).chain([&placing]);
            let built = self.cargo.build(placing::edits(sources, all, Purpose::Patch)?)?;
            programs.extend(built.ok().map(|program| (placing, program)));
        }
        if programs.is_empty() {
            return Ok(Some(obstacle.unwrap_or_else(|| self.reason_for_no_stage(number))));
        }
        eprintln!("    running each build several times");
        let paths = Vec::from_iter(programs.iter().map(|(_, program)| program.as_path()));
        let mut showings = self.trials.race(&mut self.cargo.copy, &self.program, &paths, self.oracle)?;
        while let Some(at) = winner(&showings) {
            let (placing, program) = &programs[at];
            eprintln!("    shuffling: {}", placing.summary(sources));
            if let Some(how) = self.trials.shuffle(&mut self.cargo.copy, program, self.oracle)? {
                showings[at] = Showing::Differs(how);
                continue;
            }
            let replaced = self.kept.iter().filter(|(other, _)| !others.contains_key(other)).map(|(_, kept)| kept.1);
            others.insert(number, (placing.clone(), showings[at].speed_up() * replaced.product::<f64>()));
            (self.kept, self.program) = (others, program.clone());
            return Ok(None);
        }
        let differing = programs.iter().zip(&showings).find_map(|((placing, _), showing)| match showing {
            Showing::Differs(how) => Some(format!("with {}, {}", placing.summary(sources), how.replace('\n', "\n  "))),
            Showing::Speeds(_) => None,
        });
        let fastest = showings.iter().map(Showing::speed_up).fold(0.0, f64::max);
        Ok(differing.or(obstacle).or_else(|| Some(self.reason_for_no_gain(number, fastest))))
    }

    fn cost(&self, number: usize) -> f64 {
        self.times[number].time / self.times[number].items.max(1) as f64
    }

    fn reason_to_pass_over(&self, number: usize) -> Option<String> {
        let own = &self.times[number];
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        let most = 1.0 / (1.0 - own.share.min(1.0) * (1.0 - 1.0 / cores));
        match self.rival(number) {
            _ if self.sources.loops[number].is_annotated => Some("it has its attributes already".to_owned()),
            Some(rival) if self.kept[&rival].1 > 0.85 * most => Some("it could gain no more".to_owned()),
            _ if !own.has_long_calls() => {
                let call = show_time((own.time / own.calls as f64) as u64);
                Some(format!("its calls are too short and its items too cheap to share out, at {call} a call"))
            }
            _ if own.items < 2 * own.calls => Some("it has fewer than two items a call".to_owned()),
            _ => None,
        }
    }

    fn reason_for_no_stage(&self, number: usize) -> String {
        let (found, own) = (&self.sources.loops[number], &self.times[number]);
        let in_header = 1.0 - found.children(None).map(|at| own.statements[at].all).sum::<f64>() / own.time;
        match self.cost(number) {
            cost if cost < CHEAP => format!("its items are too cheap, at {} each", show_time(cost.ceil() as u64)),
            _ if in_header > 0.5 => format!(
                "its header takes {} of its time, and that can't be a stage: move the dear part into the body",
                percent(in_header)
            ),
            _ => "no one statement is dear enough for a stage: put several in a block".to_owned(),
        }
    }

    fn reason_for_no_gain(&self, number: usize, fastest: f64) -> String {
        let (cost, tried) = (self.cost(number), format!("the best placing ran {fastest:.2} times as fast"));
        match cost < CHEAP {
            true => format!("its items are too cheap, at {} each: {tried}", show_time(cost.ceil() as u64)),
            false => format!("no placing was measurably faster: {tried}"),
        }
    }
}

/// The first, and so the simplest, that no other is clearly faster than.
fn winner(showings: &[Showing]) -> Option<usize> {
    let fastest = showings.iter().filter(|showing| showing.is_faster()).map(Showing::speed_up).fold(0.0, f64::max);
    showings.iter().position(|showing| showing.is_faster() && showing.speed_up() * GAIN.sqrt() >= fastest)
}
