//! Runs builds of the program on the user's input, and compares their results and their speed.

use super::copy::{Copy, Written};
use crate::difference;
use crate::process::{self, Run};
use anyhow::{Result, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A race has at least so many rounds, and at most so many, and goes on between those for so long.
const ROUNDS: (usize, usize) = (5, 15);
const RACE: Duration = Duration::from_secs(12);
const SEEDS: [&str; 3] = ["1", "2", "3"];

/// Less than this is lost in the noise, or not worth an attribute.
pub const GAIN: f64 = 1.05;

/// What the program is run on.
pub struct Trials {
    pub arguments: Vec<OsString>,
    pub stdin: Option<PathBuf>,
}

/// What every build must do: as the user's own does.
pub struct Oracle {
    pub run: Run,
    written: Written,
}

/// How a build has done in a race.
#[derive(Clone)]
pub enum Showing {
    /// Its speed over the first's, in each round.
    Speeds(Vec<f64>),
    Differs(String),
}

impl Showing {
    /// The median.
    pub fn speed_up(&self) -> f64 {
        let Self::Speeds(speeds) = self else { return 0.0 };
        let mut sorted = speeds.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.get(sorted.len().saturating_sub(1) / 2).copied().unwrap_or(1.0)
    }

    /// It gains enough, and has won at least three rounds in four.
    pub fn is_faster(&self) -> bool {
        let wins = |speeds: &[f64]| 4 * speeds.iter().filter(|&&speed| speed > 1.0).count() >= 3 * speeds.len();
        matches!(self, Self::Speeds(speeds) if wins(speeds)) && self.speed_up() >= GAIN
    }
}

impl Trials {
    pub fn run(
        &self,
        copy: &mut Copy,
        program: &Path,
        variables: &[(&str, &OsStr)],
        limit: Option<Duration>,
    ) -> Result<(Run, Written)> {
        let mut command = process::command(program);
        command.args(self.arguments.iter().map(|argument| copy.argument(argument))).envs(variables.iter().copied());
        // A program may print its own name.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut command, &copy.project.program.name);
        // Whatever a build has left there isn't the program's doing.
        copy.reset()?;
        let run = process::run(
            command.current_dir(copy.counterpart(&copy.project.current_folder)),
            self.stdin.as_deref(),
            limit,
        )?;
        Ok((run, copy.reset()?))
    }

    /// Makes sure that the user's own build succeeds, and always does the same.
    pub fn oracle(&self, copy: &mut Copy, program: &Path) -> Result<Oracle> {
        let (run, written) = self.run(copy, program, &[], None)?;
        let hint = "Give its arguments after `--`, and its standard input with --stdin FILE.";
        ensure!(run.has_succeeded(), "the program fails as it is: it {}{}\n{hint}", run.ending, run.last_words()?);
        let oracle = Oracle { run, written };
        for _ in 0..2 {
            self.steady(copy, program, &oracle)?;
        }
        Ok(oracle)
    }

    /// The time of a build that has been found right before.
    fn steady(&self, copy: &mut Copy, program: &Path, oracle: &Oracle) -> Result<Duration> {
        match self.compare(copy, program, &[], oracle, ["first", "later"])? {
            Ok(time) => Ok(time),
            Err(difference) => bail!(
                "the program's output changes from run to run, so no placing could be checked: {difference}\n\
                 Print times to standard error, seed random numbers, and sort what comes from a hash map."
            ),
        }
    }

    /// The time of a run, or how it differs.
    fn compare(
        &self,
        copy: &mut Copy,
        program: &Path,
        variables: &[(&str, &OsStr)],
        oracle: &Oracle,
        names: [&str; 2],
    ) -> Result<Result<Duration, String>> {
        let (run, written) = self.run(copy, program, variables, Some(process::time_limit(oracle.run.time)))?;
        let mut files = written.keys().chain(oracle.written.keys());
        let file = files.find(|&file| written.get(file) != oracle.written.get(file));
        let difference = difference::between((names[0], &oracle.run), (names[1], &run))?;
        Ok(difference.or(file.map(|file| format!("it leaves another {file:?}"))).map_or(Ok(run.time), Err))
    }

    /// How the build differs under some shuffled schedule.
    pub fn shuffle(&self, copy: &mut Copy, program: &Path, oracle: &Oracle) -> Result<Option<String>> {
        for seed in SEEDS {
            if let Err(how) =
                self.compare(copy, program, &[("REPARA_SHUFFLE", seed.as_ref())], oracle, ["plain", "shuffled"])?
            {
                return Ok(Some(how));
            }
        }
        Ok(None)
    }

    /// Runs the builds in turn, round after round, so that a change in the machine's load meets them all alike.
    pub fn race(&self, copy: &mut Copy, first: &Path, others: &[&Path], oracle: &Oracle) -> Result<Vec<Showing>> {
        let (mut showings, start) = (vec![Showing::Speeds(Vec::new()); others.len()], Instant::now());
        let mut running = Vec::from_iter(0..others.len());
        for round in 1..=ROUNDS.1 {
            let base = self.steady(copy, first, oracle)?;
            for &at in &running {
                match (self.compare(copy, others[at], &[], oracle, ["plain", "parallel"])?, &mut showings[at]) {
                    (Ok(time), Showing::Speeds(speeds)) => speeds.push(base.div_duration_f64(time)),
                    (Ok(_), Showing::Differs(_)) => {}
                    (Err(how), showing) => *showing = Showing::Differs(how),
                }
            }
            // One that has been far behind in every round so far drops out.
            let least = 0.85 * showings.iter().map(Showing::speed_up).fold(GAIN, f64::max);
            let has_hope = |speeds: &[f64]| round < 2 || speeds.iter().any(|&speed| speed >= least);
            running.retain(|&at| matches!(&showings[at], Showing::Speeds(speeds) if has_hope(speeds)));
            let clear_winner =
                matches!(running[..], [only] if showings[only].speed_up() > 1.3 && showings[only].is_faster());
            if running.is_empty() || round >= ROUNDS.0 && (clear_winner || start.elapsed() > RACE) {
                break;
            }
        }
        Ok(showings)
    }
}
