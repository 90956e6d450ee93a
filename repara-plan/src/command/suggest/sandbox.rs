//! Has the kernel deny writes outside the copy, to the program and to its build.

use super::manifest::normalized;
use super::trace;
use anyhow::{Context, Result, ensure};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{panic, thread};

/// Writing to these changes no file.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];
/// How many of the denied paths an error lists.
const MOST_LISTED: usize = 5;

#[derive(Clone)]
pub struct Sandbox {
    writable: Vec<PathBuf>,
    /// Why writes can't be denied here.
    pub gap: Option<String>,
}

impl Sandbox {
    /// It lets a command write only to the paths that the user has `allowed`.
    pub fn new(allowed: &[PathBuf]) -> Result<Self> {
        let mut writable = Vec::from(DEVICES.map(PathBuf::from));
        for path in allowed {
            writable.push(path.canonicalize().with_context(|| format!("cannot find {path:?}, for --allow-write"))?);
        }
        let gap = on_a_thread(|| restrict_this_thread(&writable)).err().map(|error| error.to_string());
        Ok(Self { writable, gap })
    }

    /// Where writes can't be denied, it goes on only if the user says so, or `has_agreed` before.
    pub fn get_consent(&self, has_agreed: bool) -> Result<()> {
        let Some(gap) = &self.gap else { return Ok(()) };
        eprintln!(
            "Writes outside the copy can't be denied here: {gap}. If the program or its build writes to a path that \
             isn't copied, such as one in its code or its settings, it will change the real file each time."
        );
        if has_agreed {
            return Ok(());
        }
        ensure!(io::stdin().is_terminal(), "nothing was run, since there is no terminal to ask: give --yes to go on");
        eprint!("Go on? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was run");
        Ok(())
    }

    pub fn allowing(&self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut wider = self.clone();
        wider.writable.extend(paths);
        wider
    }

    /// The processes that `job` starts are in the sandbox.
    pub fn run<T: Send>(&self, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_a_thread(|| {
            // With a gap the user has agreed, and the kernel still denies what it can.
            let restricted = restrict_this_thread(&self.writable);
            if self.gap.is_none() {
                restricted.context("cannot deny writes outside the copy")?;
            }
            job()
        })
    }

    /// Runs the command, and fails with the paths that it may not write. Its own error may not name them, or it may have
    /// none. Returns whether the run could be watched. The error speaks of it as `who`.
    pub fn watch(&self, who: &str, command: &Command, stdin: Option<&Path>) -> Result<bool> {
        let Some(denied) = self.run(|| trace::denied_writes(command, stdin))? else { return Ok(false) };
        // What is writable here was denied by the file's own permissions.
        let mut denied = Vec::from_iter(denied.iter().map(|path| without_links(path)));
        denied.retain(|path| !self.writable.iter().any(|writable| path.starts_with(writable)));
        denied.dedup();
        let Some(first) = denied.first() else { return Ok(true) };
        let folder = match first.starts_with("/dev") && first.exists() {
            true => first,
            false => first.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(first),
        };
        let list = String::from_iter(denied.iter().take(MOST_LISTED).map(|path| format!("\n    {path:?}")));
        anyhow::bail!(
            "{who} tries to write outside its copy, which was denied:{list}\n\
             Make it take the path as an argument, so that it gets a copy. Or give --allow-write {folder:?}: every run then \
             changes the real files there, and they aren't compared."
        )
    }
}

/// As far as the path exists.
fn without_links(path: &Path) -> PathBuf {
    let known = path.ancestors().find_map(|top| Some(top.canonicalize().ok()?.join(path.strip_prefix(top).ok()?)));
    normalized(known.as_deref().unwrap_or(path))
}

/// A restriction can't be lifted, but it holds only for one thread and what that starts.
fn on_a_thread<T: Send>(job: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(job).join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

#[cfg(target_os = "linux")]
fn restrict_this_thread(writable: &[PathBuf]) -> Result<()> {
    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};

    // Writing, creating, removing, renaming and linking. The third version is the first to cover truncation too.
    let writes = AccessFs::from_write(ABI::V3);
    let rules = Ruleset::default().handle_access(writes)?.create()?.add_rules(path_beneath_rules(writable, writes))?;
    let status = rules.restrict_self().map_err(|error| anyhow::anyhow!("Landlock has failed ({error})"))?;
    ensure!(status.ruleset == RulesetStatus::FullyEnforced, "that needs Linux 6.2 or later, with Landlock turned on");
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn restrict_this_thread(_: &[PathBuf]) -> Result<()> {
    anyhow::bail!("that needs Linux")
}
