//! `repara check`: runs a command sequentially and under shuffled schedules, and finds the loop that makes them differ.

use crate::difference;
use crate::process::{self, Run, printable};
use anyhow::Result;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// A seed doesn't fix the operating system's choices, so each loop is shuffled alone so many times before it is cleared.
const TRIES: u64 = 4;

#[derive(clap::Args)]
pub struct Check {
    /// How many shuffled schedules to try
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    runs: u64,
    /// The command's standard input [default: none]
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Check {
    /// What to print, and whether the runs agree.
    pub fn run(&self) -> Result<(String, bool)> {
        self.stdin.as_deref().map(process::check_stdin).transpose()?;
        let list = tempfile::NamedTempFile::new()?;
        eprintln!(
            "Running it twice sequentially, then under {} shuffled schedules, and more often if they differ. It runs on your \
             real files, so whatever it writes or sends, it does each time. Ctrl-C stops it.",
            self.runs
        );
        let first =
            self.once(self.command().env("REPARA_SEQUENTIAL", "1").env("REPARA_LOOP_LIST", list.path()), None)?;
        // The first may have included a build.
        let plain = self.once(self.command().env("REPARA_SEQUENTIAL", "1"), None)?;
        if let Some(difference) = difference::between(("first", &first), ("second", &plain))? {
            return Ok((format!("Two sequential runs differ, so no loop is the cause: {difference}\n"), false));
        }
        let loops = loops_in(list.path())?;
        for seed in 1..=self.runs {
            eprintln!("Seed {seed} of {}", self.runs);
            if let Some(difference) = self.shuffled(&plain, seed, None)? {
                let cause = self.cause(&plain, seed, &loops)?;
                return Ok((format!("With seed {seed}, {difference}\n{cause}\n"), false));
            }
        }
        let mut text = format!("The sequential run and {} shuffled ones agree.\n", self.runs);
        if !plain.has_succeeded() {
            text += &format!("But each {}.{}\n", plain.ending, plain.last_words()?);
        }
        if loops.is_empty() {
            text += "No annotated loop ran, so nothing was shuffled.\n";
        }
        text.extend(loops.iter().map(|(place, name)| format!("    `{name}` at {}\n", printable(place))));
        Ok((text, true))
    }

    fn command(&self) -> Command {
        let mut command = process::command(&self.command[0]);
        command.args(&self.command[1..]);
        command
    }

    fn once(&self, command: &mut Command, limit: Option<Duration>) -> Result<Run> {
        process::run(command, self.stdin.as_deref(), limit, &std::env::temp_dir())
    }

    /// How a run differs from the `plain` one, with every loop shuffled or `only` the one at that place.
    fn shuffled(&self, plain: &Run, seed: u64, only: Option<&str>) -> Result<Option<String>> {
        let mut command = self.command();
        command.env("REPARA_SHUFFLE", seed.to_string()).envs(only.map(|place| ("REPARA_SHUFFLE_ONLY", place)));
        let run = self.once(&mut command, Some(process::time_limit(plain.time)))?;
        difference::between(("sequential", plain), ("shuffled", &run))
    }

    fn cause(&self, plain: &Run, first_seed: u64, loops: &BTreeMap<String, String>) -> Result<String> {
        for seed in first_seed..first_seed + TRIES {
            for (place, name) in loops {
                let shown = printable(place);
                if loops.len() > 1 {
                    eprintln!("Shuffling only `{name}` at {shown}, with seed {seed}");
                }
                if loops.len() == 1 || self.shuffled(plain, seed, Some(place))?.is_some() {
                    return Ok(format!(
                        "The cause is the loop `{name}` at {shown}. Look in its stages for a thread-local, or for a call \
                         that prints, locks or changes shared state.\n\
                         To see it again, set REPARA_SHUFFLE={seed} REPARA_SHUFFLE_ONLY={shown}"
                    ));
                }
            }
        }
        Ok(format!("No loop does that when it alone is shuffled.\nTo see it again, set REPARA_SHUFFLE={first_seed}"))
    }
}

/// Each loop's name, by its place, as the runtime has listed them.
fn loops_in(list: &Path) -> Result<BTreeMap<String, String>> {
    let text = fs::read_to_string(list)?;
    let loops = text.lines().filter_map(|line| line.split_once('\t'));
    Ok(loops.map(|(place, name)| (place.to_owned(), printable(name))).collect())
}
