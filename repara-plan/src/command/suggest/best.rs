//! Races each hot loop's placings, and keeps the best. A race times the loop alone, since the rest of the program only adds
//! noise.

use super::cargo::{Cargo, Refusal};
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
}

impl Best<'_, '_> {
    /// A loop around this one, or inside it, that has a placing.
    fn rival(&self, number: usize) -> Option<usize> {
        self.times[number].rivals.iter().copied().find(|&other| other != number && self.kept.contains_key(&other))
    }

    /// What has become of a loop, given why it was `left` when its turn came.
    pub fn verdict(&self, number: usize, left: Option<String>) -> String {
        match (self.kept.get(&number), self.rival(number).map(|rival| &self.sources.loops[rival])) {
            (Some((placing, speed_up)), _) => {
                format!("it runs {speed_up:.2} times as fast with {}", placing.summary(self.sources))
            }
            (None, Some(rival)) => {
                format!("left: the loop at line {} of `{}` shares out the same work", rival.line, rival.function.name)
            }
            (None, None) => format!("left: {}", left.unwrap_or("another loop's placing was faster".to_owned())),
        }
    }

    /// Keeps the loop's best placing, in place of its rivals', or returns why it has none.
    pub fn improve(&mut self, number: usize) -> Result<Option<String>> {
        if let Some(reason) = self.reason_to_pass_over(number) {
            return Ok(Some(reason));
        }
        let Self { sources, times, .. } = *self;
        let mut search = Search { sources, times, cargo: &mut self.cargo, outer: number, obstacle: None };
        let (placings, mut programs) = (search.placings()?, Vec::new());
        let obstacle = search.obstacle.map(|(_, reason)| reason);
        let mut others = self.kept.clone();
        others.retain(|other, _| !times[number].rivals.contains(other));
        // A rival has come first, so it holds this loop.
        let timed = self.rival(number).unwrap_or(number);
        for placing in placings {
            eprintln!("    building: {}", placing.summary(sources));
            let built = self.build(&others, Some(&placing), timed)?;
            programs.extend(built.ok().map(|program| (placing, program)));
        }
        if programs.is_empty() {
            return Ok(Some(obstacle.unwrap_or_else(|| self.reason_for_no_stage(number))));
        }
        eprintln!("    running each build several times");
        let paths = Vec::from_iter(programs.iter().map(|(_, program)| program.as_path()));
        let so_far = self.build(&self.kept.clone(), None, timed)?.map_err(|refusal| anyhow!("{}", refusal.errors))?;
        let mut showings = self.trials.race(&mut self.cargo.copy, &so_far, &paths, self.oracle, Clock::Stopwatch)?;
        while let Some(at) = winner(&showings) {
            let (placing, program) = &programs[at];
            eprintln!("    shuffling: {}", placing.summary(sources));
            if let Some(how) = self.trials.shuffle(&mut self.cargo.copy, program, self.oracle)? {
                showings[at] = Showing::Differs(how);
                continue;
            }
            let replaced = self.kept.iter().filter(|(other, _)| !others.contains_key(other)).map(|(_, kept)| kept.1);
            others.insert(number, (placing.clone(), showings[at].speed_up() * replaced.product::<f64>()));
            self.kept = others;
            return Ok(None);
        }
        let differing = programs.iter().zip(&showings).find_map(|((placing, _), showing)| match showing {
            Showing::Differs(how) => Some(format!("with {}, {}", placing.summary(sources), how.replace('\n', "\n  "))),
            Showing::Speeds(_) => None,
        });
        let fastest = showings.iter().map(Showing::speed_up).fold(0.0, f64::max);
        Ok(differing.or(obstacle).or_else(|| Some(self.reason_for_no_gain(number, fastest))))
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
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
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
