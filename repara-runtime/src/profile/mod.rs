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

mod asked;
mod baseline;
mod device;
mod hop;
mod keys;
mod loop_id;
mod meter;
mod model;
mod pacing;
mod report;
mod sampler;
mod spans;
mod tally;
mod trace;
mod verdict;
mod watch;

pub use device::DeviceReport;
pub(crate) use loop_id::LoopId;
pub use pacing::{wait_until, wait_until_with};
pub use report::{Report, StageReport, Times};
pub(crate) use spans::OpenSpans;
pub(crate) use tally::{LoopKind, Outline, Shape};

use crate::scheduler::{Observer, Tap};
use crate::sys::sync::Lock;
use crate::sys::{os, warn};
use asked::ASKED;
use meter::Meters;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tally::Tally;

/// The system counts other processes' time too coarsely for anything shorter.
const SHORTEST_FOR_OTHERS: Duration = Duration::from_millis(60);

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
    running: Vec<Arc<Meters>>,
    /// Making new ones would take longer than a short call does.
    idle: Option<Arc<Meters>>,
    /// When it first started, and what other processes had used of its cores by then.
    start: (Instant, Option<f64>),
}

impl Loop {
    fn tally(&self) -> Tally {
        let meters = self.idle.iter().chain(&self.running);
        let tally = meters.fold(self.finished.clone(), |sum, meters| sum.plus(meters.watch.tally()));
        let (passed, used) = (self.start.0.elapsed(), os::used_by_others(&tally.outline.cores).zip(self.start.1));
        let used = used.filter(|_| passed > SHORTEST_FOR_OTHERS).map_or(0.0, |(now, then)| now - then);
        Tally { cores_of_others: used / passed.as_secs_f64(), ..tally }
    }

    fn retire(&mut self, meters: Option<Arc<Meters>>) {
        meters.into_iter().for_each(|meters| self.finished = self.finished.clone().plus(meters.watch.tally()));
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

    /// The text of a model file for the `repara` command, as `REPARA_PROFILE=model.toml` writes it. Maps and loops that await
    /// are left out, since no plan applies to them.
    #[must_use]
    pub fn model(&self) -> String {
        let loops = self.0.lock();
        let streams = loops.iter().filter(|each| each.finished.outline.kind == LoopKind::Stream);
        model::text(&Vec::from_iter(streams.map(|each| (each.name.clone(), each.tally()))))
    }

    /// Returns the loop's place in the list, and its meters: the `given` ones, or else idle or new ones.
    fn begin(&self, id: &LoopId<'static>, outline: &Outline, given: Option<Arc<Meters>>) -> (usize, Arc<Meters>) {
        let mut loops = self.0.lock();
        let found = loops.iter().position(|each| each.id == *id && each.finished.outline.has_stages_of(outline));
        let at = found.unwrap_or_else(|| {
            let alike = loops.iter().filter(|each| each.finished.outline.kind == outline.kind);
            let name = id.name_after(alike.map(|each| &each.id));
            let (finished, start) = (Tally::empty(outline), (Instant::now(), os::used_by_others(&outline.cores)));
            loops.push(Loop { id: id.clone(), name, finished, running: Vec::new(), idle: None, start });
            loops.len() - 1
        });
        let each = &mut loops[at];
        let meters = given.or_else(|| each.idle.take_if(|idle| idle.watch.outline == *outline));
        let meters = meters.unwrap_or_else(|| Meters::new(&each.name, outline.clone()));
        let unfit = each.idle.take();
        each.retire(unfit);
        each.running.push(meters.clone());
        (at, meters)
    }

    /// Meters that another profile has too can't be used again.
    fn end(&self, at: usize, meters: &Arc<Meters>, is_sole_owner: bool) {
        let each = &mut self.0.lock()[at];
        each.running.retain(|other| !Arc::ptr_eq(other, meters));
        let retired = if is_sole_owner { each.idle.replace(meters.clone()) } else { Some(meters.clone()) };
        each.retire(retired);
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").finish_non_exhaustive()
    }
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
    WARNING.call_once(|| asked::value().map_or((), |_| refuse()));
    None
}

/// A run that is to be watched.
pub(crate) struct Description {
    pub id: LoopId<'static>,
    pub outline: Outline,
    pub profile: Option<Profile>,
}

/// One run that is watched. It reports when it is dropped, so also after a panic.
pub(crate) trait Session: Send {
    fn observer(&self) -> Arc<dyn Observer>;

    fn tap(&self) -> Arc<Tap>;

    /// At the end of a call, for a farm with `target(gpu)`.
    fn note_device(&self, stage: usize, report: DeviceReport);
}

struct Watching {
    meters: Arc<Meters>,
    name: String,
    /// With the loop's place in each.
    given: Option<(Profile, usize)>,
    asked: Option<usize>,
    misses_before: u64,
}

pub(crate) fn watch(Description { id, outline, profile }: Description) -> Box<dyn Session> {
    let mut meters = (profile.is_some() == ASKED.is_some()).then(|| Meters::new(&id.name, outline.clone()));
    let mut begin = |profile: &Profile| {
        let (at, own) = profile.begin(&id, &outline, meters.take());
        meters = Some(own);
        at
    };
    let given = profile.map(|profile| (profile.clone(), begin(&profile)));
    let asked =
        ASKED.as_ref().map(|asked| Some(begin(&asked.profile)).inspect(|&at| asked.note_start(at))).unwrap_or_default();
    let meters = meters.expect("they were made, or a profile has given them");
    meters.watch.begin_run();
    Box::new(Watching { misses_before: meters.watch.misses(), meters, name: id.name.into_owned(), given, asked })
}

impl Session for Watching {
    fn observer(&self) -> Arc<dyn Observer> {
        self.meters.clone()
    }

    fn tap(&self) -> Arc<Tap> {
        self.meters.watch.tap.clone()
    }

    fn note_device(&self, stage: usize, report: DeviceReport) {
        let mut own = self.meters.watch.stages[stage].device.lock();
        *own = DeviceReport::sum(own.take(), Some(report));
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let (watch, is_sole_owner) = (&self.meters.watch, self.given.is_some() != self.asked.is_some());
        let (took, misses) = (watch.end_run(), watch.misses() - self.misses_before);
        self.given.iter().for_each(|(profile, at)| profile.end(*at, &self.meters, is_sole_owner));
        let mut is_told = self.given.is_some();
        if let Some((at, asked)) = self.asked.zip(ASKED.as_ref()) {
            asked.profile.end(at, &self.meters, is_sole_owner);
            asked.note_end(at, took);
            is_told |= asked.is_table();
        }
        if let Some(deadline) = watch.outline.deadline.filter(|_| misses > 0 && !is_told) {
            warn(format_args!("in `{}`, {misses} items missed the deadline of {deadline:?}", self.name));
        }
    }
}
