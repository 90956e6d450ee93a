//! What `REPARA_PROFILE` asks for, and when that is written.

use super::Profile;
use super::trace::TRACE;
use crate::sys::sync::Lock;
use crate::sys::{os, warn};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs};

/// A call that takes so long is told of when it ends. Shorter ones add up for the second of these times, or until the exit.
const LONG_CALL: Duration = Duration::from_millis(100);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

enum Form {
    Table,
    Model(PathBuf),
    Trace(PathBuf),
}

pub(super) struct Asked {
    pub profile: Profile,
    form: Form,
    /// When it was last written, and the loops that have run since.
    untold: Lock<(Instant, BTreeSet<usize>)>,
    /// A child of `fork` inherits the hook for the exit.
    process: u32,
}

pub(super) static ASKED: LazyLock<Option<Asked>> = LazyLock::new(|| {
    extern "C" fn at_exit() {
        ASKED.iter().filter(|asked| asked.process == std::process::id()).for_each(Asked::tell);
    }
    let value = PathBuf::from(value().filter(|_| cfg!(feature = "profile"))?);
    let form = match value.extension() {
        _ if value == Path::new("1") || value == Path::new("true") => Form::Table,
        Some(extension) if extension.eq_ignore_ascii_case("json") => {
            LazyLock::force(&TRACE);
            Form::Trace(env::current_dir().unwrap_or_default().join(value))
        }
        _ => Form::Model(env::current_dir().unwrap_or_default().join(value)),
    };
    os::at_exit(at_exit);
    let untold = Lock::new((Instant::now(), BTreeSet::new()));
    Some(Asked { profile: Profile::new(), form, untold, process: std::process::id() })
});

pub(super) fn value() -> Option<std::ffi::OsString> {
    env::var_os("REPARA_PROFILE").filter(|value| !value.is_empty() && value != "0" && value != "false")
}

impl Asked {
    pub fn is_table(&self) -> bool {
        matches!(self.form, Form::Table)
    }

    pub fn is_model(&self) -> bool {
        matches!(self.form, Form::Model(_))
    }

    pub fn is_trace(&self) -> bool {
        matches!(self.form, Form::Trace(_))
    }

    /// A loop that the exit cuts short is told of too.
    pub fn note_start(&self, at: usize) {
        self.untold.lock().1.insert(at);
    }

    pub fn note_end(&self, at: usize, took: Duration) {
        let mut untold = self.untold.lock();
        untold.1.insert(at);
        // Writing a trace takes as long as all of it so far.
        let is_due = took >= LONG_CALL && !self.is_trace() || untold.0.elapsed() >= LONGEST_SILENCE;
        if is_due {
            untold.0 = Instant::now();
            untold.1.remove(&at);
            self.write([at]);
        }
    }

    fn tell(&self) {
        let mut untold = self.untold.lock();
        if !untold.1.is_empty() {
            self.write(std::mem::take(&mut untold.1));
        }
    }

    fn write(&self, loops: impl IntoIterator<Item = usize>) {
        let write = |file: &Path, text: String| match is_the_plan(file) {
            true => warn(format_args!("{file:?} is the plan, so no profile is written")),
            false => fs::write(file, text).unwrap_or_else(|error| warn(format_args!("cannot write {file:?}: {error}"))),
        };
        match &self.form {
            Form::Table => {
                let reports = self.profile.reports();
                let tables: String = loops.into_iter().map(|at| format!("{}\n", reports[at])).collect();
                let _ = io::stderr().write_all(tables.as_bytes());
            }
            Form::Model(file) => write(file, self.profile.model()),
            Form::Trace(file) => write(file, TRACE.json()),
        }
    }
}

fn is_the_plan(file: &Path) -> bool {
    let plan = env::var_os("REPARA_PLAN").and_then(|plan| fs::canonicalize(plan).ok());
    plan.is_some() && plan == fs::canonicalize(file).ok()
}
