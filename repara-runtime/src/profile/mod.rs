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
mod loop_id;
mod meter;
mod model;
mod report;
mod sampler;
mod tally;
mod watch;

pub(crate) use loop_id::LoopId;
pub use report::{Report, StageReport, Times};
pub(crate) use tally::Shape;

use crate::engine::Observer;
use crate::sys::sync::Lock;
use crate::sys::warn;
use meter::Meters;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{env, fmt, fs};
use tally::Tally;
use watch::Watch;

/// Gathers the figures of the loops that it is [given to](crate::Options::profile). Its clones share them, so another
/// thread can read them while a loop runs.
#[derive(Clone, Default)]
pub struct Profile(Arc<Lock<Vec<Loop>>>);

/// All the runs of one loop.
struct Loop {
    id: LoopId<'static>,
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
        self.0.lock().iter().map(|each| Report::of(&each.name, &each.tally())).collect()
    }

    /// The text of a model file for the `repara` command, as `REPARA_PROFILE=model.toml` writes it.
    #[must_use]
    pub fn model(&self) -> String {
        let tallies: Vec<_> = self.0.lock().iter().map(|each| (each.name.clone(), each.tally())).collect();
        model::text(&tallies)
    }

    /// Returns the loop's place in the list.
    fn begin(&self, id: &LoopId<'static>, watch: &Arc<Watch>) -> usize {
        let (mut loops, nothing) = (self.0.lock(), watch.empty_tally());
        let found = loops.iter().position(|each| each.id == *id && each.finished.has_stages_of(&nothing));
        let at = found.unwrap_or_else(|| {
            let name = id.name_after(loops.iter().map(|each| &each.id));
            loops.push(Loop { id: id.clone(), name, finished: nothing, running: Vec::new() });
            loops.len() - 1
        });
        loops[at].running.push(watch.clone());
        at
    }

    fn end(&self, at: usize, watch: &Arc<Watch>) {
        let each = &mut self.0.lock()[at];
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
    let value = asked_value().filter(|_| cfg!(feature = "profile"))?;
    Some((Profile::new(), (value != "1" && value != "true").then(|| value.into())))
});

fn asked_value() -> Option<std::ffi::OsString> {
    env::var_os("REPARA_PROFILE").filter(|value| !value.is_empty() && value != "0" && value != "false")
}

fn is_the_plan(file: &std::path::Path) -> bool {
    let plan = env::var_os("REPARA_PLAN").and_then(|plan| fs::canonicalize(plan).ok());
    plan.is_some() && plan == fs::canonicalize(file).ok()
}

/// It is the function `watch`. A program that never names that doesn't carry the code of this module.
pub(crate) type Watcher = fn(Description) -> Box<dyn Session>;

#[cfg(feature = "profile")]
pub(crate) fn asked_for() -> Option<Watcher> {
    ASKED.is_some().then_some(watch)
}

#[cfg(not(feature = "profile"))]
pub(crate) fn asked_for() -> Option<Watcher> {
    static WARNING: std::sync::Once = std::sync::Once::new();
    let refuse =
        || warn(format_args!("REPARA_PROFILE is set, but this program was built without repara's feature `profile`"));
    WARNING.call_once(|| asked_value().map_or((), |_| refuse()));
    None
}

/// A run that is to be watched.
pub(crate) struct Description {
    pub id: LoopId<'static>,
    pub stages: Vec<Shape>,
    pub deadline: Option<Duration>,
    pub cpus: usize,
    pub is_pinned: bool,
    pub profile: Option<Profile>,
}

/// One run that is watched. It reports when it is dropped, so also after a panic.
pub(crate) trait Session: Send {
    fn observer(&self) -> Arc<dyn Observer>;
}

struct Watching {
    watch: Arc<Watch>,
    name: String,
    /// With the loop's place in each.
    given: Option<(Profile, usize)>,
    asked: Option<usize>,
}

pub(crate) fn watch(Description { id, stages, deadline, cpus, is_pinned, profile }: Description) -> Box<dyn Session> {
    let watch = Arc::new(Watch::new(stages, deadline, cpus, is_pinned));
    let given = profile.map(|profile| (profile.clone(), profile.begin(&id, &watch)));
    let asked = ASKED.as_ref().map(|(profile, _)| profile.begin(&id, &watch));
    Box::new(Watching { watch, name: id.name.into_owned(), given, asked })
}

impl Session for Watching {
    fn observer(&self) -> Arc<dyn Observer> {
        Arc::new(Meters::new(self.watch.clone()))
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.given.iter().for_each(|(profile, at)| profile.end(*at, &self.watch));
        let mut is_told = self.given.is_some();
        if let Some((at, (profile, file))) = self.asked.zip(ASKED.as_ref()) {
            static WRITING: Lock<()> = Lock::new(());
            let _alone = WRITING.lock();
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
