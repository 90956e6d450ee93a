//! What a user may say about how a loop runs.

use super::by_stage::ByStage;
use crate::profile::{Profile, Watcher};
use crate::scheduler::{OnStop, Wait};
use std::time::Duration;
use std::{fmt, sync::Arc};

pub(super) const MOST_CAPACITY: usize = 1 << 20;

#[cfg(feature = "plan")]
pub(super) type PlanFile = Arc<Result<repara_plan::model::Model, repara_plan::FileError>>;

/// How a loop runs. No option changes what it computes.
///
/// Stages are named as in `#[kernel(name = "..")]`, and the source is `"source"`. Options that don't fit the loop are an
/// [`Error`](crate::Error) before any item is read.
///
/// ```
/// # use repara_runtime as repara;
/// use repara::{Options, Wait};
///
/// let options = Options::new().capacity(16).wait(Wait::Block).fuse("parse");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) capacity: Option<usize>,
    pub(crate) wait: Wait,
    pub(crate) pinning: Pinning,
    pub(crate) stack_size: Option<usize>,
    pub(crate) sequential: bool,
    pub(crate) cuts: ByStage<Cut>,
    pub(crate) pins: ByStage<Vec<usize>>,
    pub(crate) on_stop: Option<OnStop>,
    pub(crate) workers: ByStage<usize>,
    pub(crate) priorities: ByStage<u8>,
    pub(crate) min_gaps: ByStage<Duration>,
    pub(crate) deadline: Option<Duration>,
    #[cfg(feature = "plan")]
    pub(super) plan: Option<PlanFile>,
    /// A plan has laid the loop out.
    pub(super) is_planned: bool,
    pub(crate) profile: Option<Profile>,
    /// A profile, a deadline and a gap each need it.
    pub(super) watcher: Option<Watcher>,
    #[cfg(feature = "cluster")]
    pub(crate) cluster: Option<Vec<String>>,
}

/// What lies between a stage and the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    Fused,
    Separate,
    /// As `Separate`, and a farm runs on that one thread.
    #[cfg(feature = "plan")]
    Alone,
}

/// Whether stages that [`Options::pin`] doesn't name are tied to cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pinning {
    /// Give each stage and each worker a thread. Pin them all if each can have an allowed core that no other loop in this
    /// process holds, and else pin none.
    Auto,
    /// Leave them to the operating system.
    #[default]
    Off,
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Options {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            capacity: None,
            wait: Wait::Adaptive,
            pinning: Pinning::Off,
            stack_size: None,
            sequential: false,
            cuts: ByStage::EMPTY,
            pins: ByStage::EMPTY,
            on_stop: None,
            workers: ByStage::EMPTY,
            priorities: ByStage::EMPTY,
            min_gaps: ByStage::EMPTY,
            deadline: None,
            #[cfg(feature = "plan")]
            plan: None,
            is_planned: false,
            profile: None,
            watcher: None,
            #[cfg(feature = "cluster")]
            cluster: None,
        }
    }

    /// Whether they leave the loop free to run as the plain one does, and can't be at fault.
    pub(super) fn are_plain(&self) -> bool {
        #[cfg(feature = "plan")]
        if self.plan.is_some() {
            return false;
        }
        self.capacity.is_none_or(|capacity| (1..=MOST_CAPACITY).contains(&capacity))
            && self.wait != Wait::Spin
            && self.pinning == Pinning::Off
            && self.cuts.is_empty()
            && self.pins.is_empty()
            && self.workers.is_empty()
            && self.priorities.is_empty()
            && self.watcher.is_none()
    }

    fn watched(self) -> Self {
        Self { watcher: Some(crate::profile::watch), ..self }
    }

    /// The items that may wait for each stage and each worker, from 1 to 2<sup>20</sup>.
    ///
    /// By default that is measured in time: a stage's queue holds a few batches, of a tenth of a millisecond each.
    pub fn capacity(mut self, items: usize) -> Self {
        self.capacity = Some(items);
        self
    }

    /// How idle threads wait.
    pub fn wait(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }

    /// Turns automatic pinning on or off.
    pub fn pinning(mut self, pinning: Pinning) -> Self {
        self.pinning = pinning;
        self
    }

    /// Pins a stage to a core, or a farm's workers to these cores in turn. Stages that aren't named then run unpinned.
    pub fn pin(mut self, stage: &str, cores: impl IntoIterator<Item = usize>) -> Self {
        self.pins.set(stage, cores.into_iter().collect());
        self
    }

    /// The least stack of the threads that help the caller. The default is the caller's own, and at least 8 MiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Runs a stage in the thread of the stage before it. A fused farm has no workers.
    pub fn fuse(mut self, stage: &str) -> Self {
        self.cuts.set(stage, Cut::Fused);
        self
    }

    /// Gives a stage a thread of its own. Every other stage that isn't fused then has one too, in place of the pool.
    pub fn separate(mut self, stage: &str) -> Self {
        self.cuts.set(stage, Cut::Separate);
        self
    }

    /// Sets the number of a farm's workers, whatever its attribute says. With 0 the runtime chooses.
    pub fn workers(mut self, farm: &str, workers: usize) -> Self {
        self.workers.set(farm, workers);
        self
    }

    /// Runs a stage's threads under Linux's `SCHED_FIFO`, at a priority from 1 to 99. Larger is more urgent.
    ///
    /// No thread of the loop then spins, whatever [`wait`](Self::wait) says. Without the right to do so, the process
    /// warns once and runs on.
    pub fn priority(mut self, stage: &str, priority: u8) -> Self {
        self.priorities.set(stage, priority);
        self
    }

    /// Releases a stage's items, or each worker's, no closer together than this.
    pub fn min_gap(mut self, stage: &str, gap: Duration) -> Self {
        self.min_gaps.set(stage, gap.min(Duration::from_nanos(repara_plan::units::LONGEST)));
        self.watched()
    }

    /// Counts the items that take longer than this from the source to the end of the last stage. The count is in the
    /// [profile](Self::profile), or else any misses are told on standard error when the loop ends.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = Some(deadline);
        self.watched()
    }

    /// Lays the loop out as a file from `repara plan` says, as `REPARA_PLAN` does. The file is read now, and any fault
    /// in it is an error when the loop starts.
    #[cfg(feature = "plan")]
    pub fn plan(mut self, file: impl AsRef<std::path::Path>) -> Self {
        self.plan = Some(Arc::new(repara_plan::model::Model::read(file.as_ref())));
        self
    }

    /// Measures the loop into `profile`.
    pub fn profile(mut self, profile: &Profile) -> Self {
        self.profile = Some(profile.clone());
        self.watched()
    }

    /// The worker processes of the loop's `target(cluster)` farms, each as `HOST:PORT`, in place of `REPARA_CLUSTER`.
    /// With none, those farms run on local threads.
    #[cfg(feature = "cluster")]
    pub fn cluster(mut self, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        self.cluster = Some(hosts.into_iter().map(Into::into).collect());
        self
    }

    /// Runs every stage on the calling thread, as `REPARA_SEQUENTIAL=1` does.
    pub fn sequential(mut self, sequential: bool) -> Self {
        self.sequential = sequential;
        self
    }

    /// Called once when a later stage leaves the loop, on that stage's thread, to release a source that is blocked in a
    /// read. A run on one thread doesn't call it.
    pub fn on_stop(mut self, release: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_stop = Some(Arc::new(release));
        self
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("capacity", &self.capacity)
            .field("wait", &self.wait)
            .field("pinning", &self.pinning)
            .field("stack_size", &self.stack_size)
            .field("sequential", &self.sequential)
            .field("cuts", &self.cuts)
            .field("pins", &self.pins)
            .field("workers", &self.workers)
            .field("priorities", &self.priorities)
            .field("min_gaps", &self.min_gaps)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}
