//! Runs builds of the program on the user's input, and compares their results and their speed.

use super::copy::{Copy, Written};
use super::sandbox::Sandbox;
use crate::difference;
use crate::process::{self, Run};
use anyhow::{Context, Result, anyhow, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

/// A race has at least so many rounds, and at most so many, and goes on between those for so long.
const ROUNDS: (usize, usize) = (5, 15);
const RACE: Duration = Duration::from_secs(12);
const SEEDS: [&str; 3] = ["1", "2", "3"];

/// Less than this is lost in the noise, or not worth an attribute.
pub const GAIN: f64 = 1.05;

/// What the program is run on.
pub struct Trials {
    pub stdin: Option<PathBuf>,
}

/// One run of a build.
pub struct Trial {
    pub run: Run,
    written: Written,
    /// What its probes have said.
    pub probed: String,
}

/// What every build must do: as the user's own did in this run.
pub type Oracle = Trial;

#[derive(Clone, Copy)]
pub enum Clock {
    Process,
    /// The one that is built into the program.
    Stopwatch,
}

impl Clock {
    fn read(self, trial: &Trial) -> Result<Duration> {
        match self {
            Self::Process => Ok(trial.run.time),
            Self::Stopwatch => {
                Ok(Duration::from_nanos(trial.probed.parse().context("the loop has not run this time")?))
            }
        }
    }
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

    /// It gains enough, and has won over two rounds in three.
    pub fn is_faster(&self) -> bool {
        let wins = |speeds: &[f64]| 3 * speeds.iter().filter(|&&speed| speed > 1.0).count() > 2 * speeds.len();
        matches!(self, Self::Speeds(speeds) if wins(speeds)) && self.speed_up() >= GAIN
    }
}

impl Trials {
    pub fn run(
        &self,
        copy: &mut Copy,
        program: &Path,
        variables: &[(&str, &str)],
        limit: Option<Duration>,
    ) -> Result<Trial> {
        let (mut command, sandbox) = Self::prepare(copy, program)?;
        command.envs(variables.iter().copied());
        let run = sandbox.run(|| process::run(&mut command, self.stdin.as_deref(), limit, &copy.temporary))?;
        Ok(Trial { run, written: copy.reset()?, probed: fs::read_to_string(probes_of(copy))? })
    }

    /// Makes the copy fresh for a run.
    fn prepare(copy: &mut Copy, program: &Path) -> Result<(Command, Sandbox)> {
        let (mut command, probes) = (process::command(program), probes_of(copy));
        command.args(&copy.arguments).env("REPARA_PROBE_OUT", &probes);
        copy.enter(&mut command);
        copy.give_temporary_folder(&mut command);
        // A program may print its own name.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut command, &copy.project.program.name);
        // Whatever a build has left there isn't the program's doing.
        copy.reset()?;
        fs::write(&probes, "")?;
        Ok((command, copy.sandbox.allowing([probes])))
    }

    /// Fails if the program tries to write outside the copy. One that ignores the error would else be compared without
    /// that output. Returns whether its run could be watched.
    pub fn watch(&self, copy: &mut Copy, program: &Path) -> Result<bool> {
        let (command, sandbox) = Self::prepare(copy, program)?;
        sandbox.watch("the program", &command, self.stdin.as_deref())
    }

    /// Makes sure that the user's own build succeeds, and always does the same.
    pub fn oracle(&self, copy: &mut Copy, program: &Path) -> Result<Oracle> {
        let oracle = self.run(copy, program, &[], None)?;
        let run = &oracle.run;
        ensure!(
            run.has_succeeded(),
            "the program fails as it is: it {}{}\n\
             Give its arguments after `--`, and its standard input with --stdin FILE. It runs in a copy: give --copy PATH \
             for a file that it misses there, and --allow-write FOLDER if it must write elsewhere.",
            run.ending,
            run.last_words()?
        );
        for _ in 0..2 {
            self.steady(copy, program, &oracle)?;
        }
        Ok(oracle)
    }

    /// Runs a build that has been found right before.
    fn steady(&self, copy: &mut Copy, program: &Path, oracle: &Oracle) -> Result<Trial> {
        self.compare(copy, program, &[], oracle, ["first", "later"])?.map_err(|difference| {
            anyhow!(
                "the program's output changes from run to run, so no placing could be checked: {difference}\n\
                 Print times to standard error, seed random numbers, and sort what comes from a hash map."
            )
        })
    }

    /// A run, or how it differs.
    fn compare(
        &self,
        copy: &mut Copy,
        program: &Path,
        variables: &[(&str, &str)],
        oracle: &Oracle,
        names: [&str; 2],
    ) -> Result<Result<Trial, String>> {
        let trial = self.run(copy, program, variables, Some(process::time_limit(oracle.run.time)))?;
        let mut files = trial.written.keys().chain(oracle.written.keys());
        let file = files.find(|&file| trial.written.get(file) != oracle.written.get(file));
        let in_file = file.map(|file| format!("the file {:?} differs", copy.name_of(file)));
        Ok(difference::between((names[0], &oracle.run), (names[1], &trial.run))?.or(in_file).map_or(Ok(trial), Err))
    }

    /// How the build differs under some shuffled schedule.
    pub fn shuffle(&self, copy: &mut Copy, program: &Path, oracle: &Oracle) -> Result<Option<String>> {
        for seed in SEEDS {
            if let Err(how) = self.compare(copy, program, &[("REPARA_SHUFFLE", seed)], oracle, ["plain", "shuffled"])? {
                return Ok(Some(how));
            }
        }
        Ok(None)
    }

    /// Runs the builds in turn, round after round, so that a change in the machine's load meets them all alike.
    pub fn race(
        &self,
        copy: &mut Copy,
        first: &Path,
        others: &[&Path],
        oracle: &Oracle,
        clock: Clock,
    ) -> Result<Vec<Showing>> {
        let (mut showings, start) = (vec![Showing::Speeds(Vec::new()); others.len()], Instant::now());
        let mut running = Vec::from_iter(0..others.len());
        for round in 1..=ROUNDS.1 {
            let base = clock.read(&self.steady(copy, first, oracle)?)?;
            for &at in &running {
                match (self.compare(copy, others[at], &[], oracle, ["plain", "parallel"])?, &mut showings[at]) {
                    (Ok(trial), Showing::Speeds(speeds)) => speeds.push(base.div_duration_f64(clock.read(&trial)?)),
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

fn probes_of(copy: &Copy) -> PathBuf {
    copy.scratch.join("probed")
}
