//! Races each hot loop's placings, and keeps the best. A race times the loop alone, since the rest of the program only adds
//! noise.

use super::cargo::{Cargo, Refusal};
use super::load;
use super::placing::{self, Placing, Purpose};
use super::search::Search;
use super::sources::Sources;
use super::timing::{self, LoopTimes};
use super::trial::{Clock, GAIN, Oracle, Showing, Trials};
use anyhow::{Result, anyhow};
use repara_plan::units::{percent, show_time};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Items of fewer nanoseconds seldom gain from a stream.
const CHEAP: f64 = 150.0;

/// By loop, each with its speed-up.
type Kept = BTreeMap<usize, (Placing, f64)>;

pub struct Best<'a, 'project> {
    pub sources: &'a Sources<'project>,
    pub times: &'a [LoopTimes],
    pub oracle: &'a Oracle,
    pub trials: &'a Trials,
    pub cargo: Cargo<'project>,
    pub kept: Kept,
    /// By loop: a faster placing that needs the user's promise, in words.
    pub offers: BTreeMap<usize, String>,
}

/// How a loop's placings have done.
enum Outcome {
    Won(Placing, f64),
    Differs(String),
    /// With the speed-up of the fastest.
    Lost(f64),
    NoneBuilt,
}

impl Best<'_, '_> {
    /// A loop around this one, or inside it, that has a placing.
    fn rival(&self, number: usize) -> Option<usize> {
        self.times[number].rivals.iter().copied().find(|&other| other != number && self.kept.contains_key(&other))
    }

    /// What has become of a loop, given why it was `left` when its turn came.
    pub fn verdict(&self, number: usize, left: Option<String>) -> String {
        let verdict = match (self.kept.get(&number), self.rival(number).map(|rival| &self.sources.loops[rival])) {
            (Some((placing, speed_up)), _) => {
                format!("it runs {speed_up:.2} times as fast with {}", placing.summary(self.sources))
            }
            (None, Some(rival)) => {
                format!("left: the loop at line {} of `{}` shares out the same work", rival.line, rival.function.name)
            }
            (None, None) => format!("left: {}", left.unwrap_or("another loop's placing was faster".to_owned())),
        };
        verdict + self.offers.get(&number).map_or("", String::as_str)
    }

    /// Keeps the loop's best placing, in place of its rivals', or returns why it has none.
    pub fn improve(&mut self, number: usize) -> Result<Option<String>> {
        if let Some(reason) = self.reason_to_pass_over(number) {
            return Ok(Some(reason));
        }
        let Self { sources, times, .. } = *self;
        let cargo = &mut self.cargo;
        let mut search =
            Search { sources, times, cargo, outer: number, obstacle: None, may_promise: false, needs_promise: false };
        let (placings, obstacle) = (search.placings()?, search.obstacle.take().map(|(_, reason)| reason));
        search.may_promise = true;
        let mut promising = if search.needs_promise { search.placings()? } else { Vec::new() };
        promising.retain(|placing| !placing.promises().is_empty());

        let mut others = self.kept.clone();
        others.retain(|other, _| !times[number].rivals.contains(other));
        let replaced = self.kept.iter().filter(|(other, _)| !others.contains_key(other));
        let of_rivals: f64 = replaced.map(|(_, kept)| kept.1).product();
        let busy_before = load::cores_if_busy();
        let outcome = self.race(number, placings, &others)?;
        let busy = busy_before.or_else(load::cores_if_busy);
        if let Outcome::Won(placing, speed_up) = self.race(number, promising, &others)?
            && !matches!(outcome, Outcome::Won(_, exact) if speed_up < exact * GAIN)
        {
            self.offers.insert(number, offer(sources, &placing, speed_up * of_rivals));
        }
        Ok(match (outcome, busy) {
            (Outcome::Won(placing, speed_up), _) => {
                others.insert(number, (placing, speed_up * of_rivals));
                self.kept = others;
                None
            }
            (Outcome::Differs(how), _) => Some(how),
            (Outcome::Lost(_), Some(cores)) => Some(format!(
                "the machine is too busy to measure it, with {cores:.1} of its {} cores to be had: try again when it is idle",
                load::cores()
            )),
            (Outcome::Lost(fastest), None) => obstacle.or_else(|| Some(self.reason_for_no_gain(number, fastest))),
            (Outcome::NoneBuilt, _) => obstacle.or_else(|| Some(self.reason_for_no_stage(number))),
        })
    }

    /// Races the loop's placings, each beside the `others`, against all that has been kept so far.
    fn race(&mut self, number: usize, placings: Vec<Placing>, others: &Kept) -> Result<Outcome> {
        // A rival has come first, so it holds this loop.
        let (sources, timed, mut programs) = (self.sources, self.rival(number).unwrap_or(number), Vec::new());
        for placing in placings {
            eprintln!("    building: {}", placing.summary(sources));
            let built = self.build(others, Some(&placing), timed)?;
            programs.extend(built.ok().map(|program| (placing, program)));
        }
        if programs.is_empty() {
            return Ok(Outcome::NoneBuilt);
        }
        eprintln!("    running each build several times");
        let paths = Vec::from_iter(programs.iter().map(|(_, program)| program.as_path()));
        let so_far = self.build(&self.kept.clone(), None, timed)?.map_err(|refusal| anyhow!("{}", refusal.errors))?;
        let mut showings = self.trials.race(&mut self.cargo.copy, &so_far, &paths, self.oracle, Clock::Stopwatch)?;
        while let Some(at) = winner(&showings) {
            let (placing, program) = &programs[at];
            eprintln!("    shuffling: {}", placing.summary(sources));
            match self.trials.shuffle(&mut self.cargo.copy, program, self.oracle)? {
                Some(how) => showings[at] = Showing::Differs(how),
                None => return Ok(Outcome::Won(placing.clone(), showings[at].speed_up())),
            }
        }
        let differing = programs.iter().zip(&showings).find_map(|((placing, _), showing)| match showing {
            Showing::Differs(how) => Some(format!("with {}, {}", placing.summary(sources), how.replace('\n', "\n  "))),
            Showing::Speeds(_) => None,
        });
        let fastest = showings.iter().map(Showing::speed_up).fold(0.0, f64::max);
        Ok(differing.map_or(Outcome::Lost(fastest), Outcome::Differs))
    }

    fn build(&mut self, kept: &Kept, more: Option<&Placing>, timed: usize) -> Result<Result<PathBuf, Refusal>> {
        let placings = Vec::from_iter(kept.values().map(|(placing, _)| placing).chain(more));
        let mut draft = timing::stopwatch(self.sources, timed, &self.cargo.copy.scratch)?;
        placing::write(&mut draft, placings, Purpose::Patch)?;
        self.cargo.build(draft.edits()?)
    }

    fn cost(&self, number: usize) -> f64 {
        self.times[number].time / self.times[number].items.max(1) as f64
    }

    fn reason_to_pass_over(&self, number: usize) -> Option<String> {
        let own = &self.times[number];
        let cores = load::cores() as f64;
        let most_for = |outer: usize| 1.0 / (1.0 - (own.time / self.times[outer].time).min(1.0) * (1.0 - 1.0 / cores));
        match self.rival(number) {
            _ if self.sources.loops[number].is_annotated => Some("it has its attributes already".to_owned()),
            _ if own.share < timing::HOT => Some("it takes too little of the run".to_owned()),
            Some(rival) if self.kept[&rival].1 > 0.85 * most_for(rival) => Some("it could gain no more".to_owned()),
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
            _ => "no one statement is costly enough for a stage, and its whole body can't be one".to_owned(),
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

fn offer(sources: &Sources, placing: &Placing, speed_up: f64) -> String {
    let lines = Vec::from_iter(
        placing.stages.keys().map(|&(number, at)| sources.loops[number].statements[at].line.to_string()),
    );
    let place = if lines.is_empty() { String::new() } else { format!(", at line {}", lines.join(" and ")) };
    format!(
        "\n    not in the patch: it would run {speed_up:.2} times as fast with {}{place}\n      You would promise {}. Its output was the same here.",
        placing.summary(sources),
        placing.promises().join(", and ")
    )
}

/// The first, and so the simplest, that no other is clearly faster than.
fn winner(showings: &[Showing]) -> Option<usize> {
    let fastest = showings.iter().filter(|showing| showing.is_faster()).map(Showing::speed_up).fold(0.0, f64::max);
    showings.iter().position(|showing| showing.is_faster() && showing.speed_up() * GAIN.sqrt() >= fastest)
}
