//! Measures a loop's stages. `REPARA_PROFILE=1` prints the same without any code.
//!
//! ```
//! # use repara_runtime as repara;
//! use repara::builder::{Flow, Pipeline};
//! use repara::{Options, profile::Profile};
//!
//! let profile = Profile::new();
//! let options = Options::new().profile(&profile);
//! Pipeline::new(0..100).options(&options).kernel("odd", |n| if n % 2 == 1 { Flow::Next(n) } else { Flow::Skip }).run()?;
//! let report = &profile.reports()[0];
//! assert_eq!((report.stages[1].items_in, report.stages[1].items_out), (100, 50));
//! println!("{report}");
//! # Ok::<(), repara::Error>(())
//! ```

mod advice;
mod keys;
mod meter;
mod model;
mod report;
mod sampler;
mod tally;
mod waits;
mod watch;

pub(crate) use keys::KeyCounter;
pub(crate) use meter::Meter;
pub use report::{Report, StageReport, Times};
pub(crate) use waits::{Waiting, Waits};
pub(crate) use watch::Watch;

use crate::halt::lock;
use crate::layout::Layout;
use crate::setup::{Setup, Site};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::{env, fmt, fs};
use tally::Tally;

/// Gathers the figures of the loops that it is [given to](crate::Options::profile). Its clones share them, so another
/// thread can read them while a loop runs.
#[derive(Clone, Default)]
pub struct Profile(Arc<Mutex<Vec<Loop>>>);

/// All the runs of one loop.
struct Loop {
    site: Site,
    /// With a number, if another loop had it first.
    name: String,
    finished: Tally,
    running: Vec<Arc<Watch>>,
}

impl Loop {
    fn tally(&self) -> Tally {
        self.running.iter().fold(self.finished.clone(), |sum, watch| sum.plus(watch.tally()))
    }
}

impl Profile {
    /// With no figures yet.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// One for each loop that has started, over all its runs so far.
    #[must_use]
    pub fn reports(&self) -> Vec<Report> {
        lock(&self.0).iter().map(|each| Report::of(&each.name, &each.tally())).collect()
    }

    /// The text of a model file for the `repara` command, as `REPARA_PROFILE=model.toml` writes it.
    #[must_use]
    pub fn model(&self) -> String {
        let tallies: Vec<_> = lock(&self.0).iter().map(|each| (each.name.clone(), each.tally())).collect();
        model::text(&tallies)
    }

    /// Returns the loop's place in the list.
    fn begin(&self, setup: &Setup, watch: &Arc<Watch>) -> usize {
        let (mut loops, nothing) = (lock(&self.0), watch.empty_tally());
        let found = loops.iter().position(|each| each.site == setup.site && each.finished.has_stages_of(&nothing));
        let at = found.unwrap_or_else(|| {
            let name = setup.site.name_after(loops.iter().map(|each| &each.site));
            loops.push(Loop { site: setup.site.clone(), name, finished: nothing, running: Vec::new() });
            loops.len() - 1
        });
        loops[at].running.push(watch.clone());
        at
    }

    fn end(&self, at: usize, watch: &Arc<Watch>) {
        let each = &mut lock(&self.0)[at];
        each.running.retain(|other| !Arc::ptr_eq(other, watch));
        each.finished = each.finished.clone().plus(watch.tally());
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").finish_non_exhaustive()
    }
}

/// What `REPARA_PROFILE` asks for: a table, or else a model in this file.
static ASKED: LazyLock<Option<(Profile, Option<PathBuf>)>> = LazyLock::new(|| {
    let value = env::var_os("REPARA_PROFILE").filter(|value| !value.is_empty() && value != "0" && value != "false")?;
    Some((Profile::new(), (value != "1" && value != "true").then(|| value.into())))
});

fn is_the_plan(file: &std::path::Path) -> bool {
    let plan = env::var_os("REPARA_PLAN").and_then(|plan| fs::canonicalize(plan).ok());
    plan.is_some() && plan == fs::canonicalize(file).ok()
}

pub(crate) fn is_asked_for() -> bool {
    ASKED.is_some()
}

pub(crate) fn warn(message: fmt::Arguments) {
    let _ = writeln!(io::stderr(), "repara: {message}");
}

/// One run that is watched. It reports when it is dropped, so also after a panic.
pub(crate) struct Session {
    pub watch: Arc<Watch>,
    name: String,
    /// With the loop's place in each.
    given: Option<(Profile, usize)>,
    asked: Option<usize>,
}

impl Session {
    pub fn begin(setup: &Setup, layout: &Layout) -> Self {
        let watch = Arc::new(Watch::new(setup, layout));
        let given = setup.options.profile.as_ref().map(|profile| (profile.clone(), profile.begin(setup, &watch)));
        let asked = ASKED.as_ref().map(|(profile, _)| profile.begin(setup, &watch));
        Self { watch, name: setup.site.name.clone(), given, asked }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.given.iter().for_each(|(profile, at)| profile.end(*at, &self.watch));
        let mut is_told = self.given.is_some();
        if let Some((at, (profile, file))) = self.asked.zip(ASKED.as_ref()) {
            static WRITING: Mutex<()> = Mutex::new(());
            let _alone = lock(&WRITING);
            profile.end(at, &self.watch);
            is_told |= file.is_none();
            match file {
                None => drop(write!(io::stderr(), "{}", profile.reports()[at])),
                Some(file) if is_the_plan(file) => warn(format_args!("{file:?} is the plan, so no model is written")),
                Some(file) => fs::write(file, profile.model())
                    .unwrap_or_else(|error| warn(format_args!("cannot write {file:?}: {error}"))),
            }
        }
        if let (false, Some((deadline, misses @ 1..))) = (is_told, self.watch.misses()) {
            warn(format_args!("in `{}`, {misses} items missed the deadline of {deadline:?}", self.name));
        }
    }
}
