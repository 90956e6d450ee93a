//! Runs a user's program once, and keeps what it prints.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// They would change how the loops run, or write files.
const VARIABLES: [&str; 5] =
    ["REPARA_SEQUENTIAL", "REPARA_SHUFFLE", "REPARA_SHUFFLE_ONLY", "REPARA_LOOP_LIST", "REPARA_PROFILE"];

/// A program that is still computing may only be slow, so it gets its time limit so many times.
const EXTENSIONS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Exited(ExitStatus),
    /// It was killed, having used next to no CPU time for a whole time limit.
    Blocked,
    /// It was killed while it computed.
    Endless,
}

pub struct Run {
    pub ending: Ending,
    pub time: Duration,
    pub stdout: File,
    stderr: File,
}

/// A command whose loops run as they do by default.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    command
}

/// How long to wait for a program whose plain run took `plain`. A shuffle slows quick items down many times.
pub fn time_limit(plain: Duration) -> Duration {
    Duration::from_secs(5) + 10 * plain
}

/// Standard input is read anew for each run, so a pipe won't do.
pub fn check_stdin(file: &Path) -> Result<()> {
    let metadata = file.metadata().with_context(|| format!("cannot read {file:?}"))?;
    ensure!(metadata.is_file(), "{file:?} must be a plain file, since it is read for every run");
    Ok(())
}

/// What it prints is kept in unnamed files in `folder`.
pub fn run(command: &mut Command, stdin: Option<&Path>, limit: Option<Duration>, folder: &Path) -> Result<Run> {
    let input = stdin.map(|file| File::open(file).with_context(|| format!("cannot read {file:?}"))).transpose()?;
    let new_file = || tempfile::tempfile_in(folder).with_context(|| format!("cannot make a file in {folder:?}"));
    let (stdout, stderr) = (new_file()?, new_file()?);
    command.stdin(input.map_or(Stdio::null(), Stdio::from)).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let (id, (sender, ended)) = (child.id(), mpsc::channel());
    thread::spawn(move || sender.send((child.wait(), start.elapsed())));
    let (limit, mut cpu_time, mut waits) = (limit.unwrap_or(Duration::MAX), Duration::ZERO, 0);
    loop {
        if let Ok((status, time)) = ended.recv_timeout(limit) {
            return Ok(Run { ending: Ending::Exited(status?), time, stdout, stderr });
        }
        let family = Family::of(id)?;
        let before = std::mem::replace(&mut cpu_time, family.cpu_time());
        let is_blocked = cpu_time.saturating_sub(before) < limit / 10;
        waits += 1;
        if is_blocked || waits == EXTENSIONS {
            family.kill();
            let ending = if is_blocked { Ending::Blocked } else { Ending::Endless };
            return Ok(Run { ending, time: ended.recv()?.1, stdout, stderr });
        }
    }
}

impl Run {
    pub fn has_succeeded(&self) -> bool {
        matches!(self.ending, Ending::Exited(status) if status.success())
    }

    /// The last lines of its standard error, indented, each after a line break.
    pub fn last_words(&self) -> Result<String> {
        let (mut file, mut bytes) = (&self.stderr, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(2000)))?;
        file.read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = Vec::from_iter(text.lines().filter(|line| !line.is_empty()));
        Ok(lines[lines.len().saturating_sub(8)..].iter().map(|line| format!("\n    {}", printable(line))).collect())
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "ends with {status}"),
            Self::Blocked => write!(f, "hangs"),
            Self::Endless => write!(f, "hangs while it computes"),
        }
    }
}

/// With control characters escaped, so that a terminal only shows it.
pub fn printable(text: &str) -> String {
    text.chars().map(|char| if char.is_control() { char.escape_debug().to_string() } else { char.into() }).collect()
}

/// A process and those that it has started. They stay in our process group, so that Ctrl-C ends them too.
struct Family {
    head: Pid,
    system: System,
}

impl Family {
    fn of(head: u32) -> Result<Self> {
        let (mut system, figures) = (System::new()?, ProcessRefreshKind::nothing().with_cpu().without_tasks());
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, figures);
        Ok(Self { head: Pid::from_u32(head), system })
    }

    fn members(&self) -> impl Iterator<Item = &sysinfo::Process> {
        let parent_of = |pid: &Pid| self.system.process(*pid)?.parent();
        let is_member = move |pid| std::iter::successors(Some(pid), parent_of).any(|pid| pid == self.head);
        self.system.processes().values().filter(move |process| is_member(process.pid()))
    }

    fn cpu_time(&self) -> Duration {
        Duration::from_millis(self.members().map(sysinfo::Process::accumulated_cpu_time).sum())
    }

    fn kill(&self) {
        self.members().for_each(|process| _ = process.kill());
    }
}
