use crate::plan::PlanFile;
use crate::profile::Profile;
use repara_plan::model::Model;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fmt, sync::Arc};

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
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(crate) capacity: Option<usize>,
    pub(crate) wait: Wait,
    pub(crate) pinning: Pinning,
    pub(crate) stack_size: Option<usize>,
    pub(crate) sequential: bool,
    pub(crate) cuts: BTreeMap<String, Cut>,
    pub(crate) pins: BTreeMap<String, Vec<usize>>,
    pub(crate) on_stop: Option<OnStop>,
    pub(crate) workers: BTreeMap<String, usize>,
    pub(crate) priorities: BTreeMap<String, u8>,
    pub(crate) min_gaps: BTreeMap<String, Duration>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) plan: Option<PlanFile>,
    pub(crate) profile: Option<Profile>,
    #[cfg(feature = "cluster")]
    pub(crate) cluster: Option<Vec<String>>,
}

pub(crate) type OnStop = Arc<dyn Fn() + Send + Sync>;

/// What lies between a stage and the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    Fused,
    Separate,
    /// As `Separate`, and a farm runs on that one thread.
    Alone,
}

/// What a thread does when it has nothing to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Spin for about a microsecond, yield for about twenty, then sleep.
    #[default]
    Adaptive,
    /// Never sleep. This has the lowest latency if every thread has a core of its own, and is slow if not.
    Spin,
    /// Sleep at once. This uses the least CPU on a quiet stream.
    Block,
}

/// Whether threads that [`Options::pin`] doesn't name are tied to cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pinning {
    /// Pin every thread if each can have an allowed core that no other pipeline in this process holds; else pin none.
    #[default]
    Auto,
    /// Leave them to the operating system.
    Off,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The items that each queue holds, from 1 to 2<sup>20</sup>.
    ///
    /// By default a queue holds 64, and up to 16,384 while items pass so quickly that this is a few milliseconds' worth.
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
        self.pins.insert(stage.to_owned(), cores.into_iter().collect());
        self
    }

    /// The stack of each thread that the pipeline spawns. The default is 8 MiB, as for a main thread.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Runs a stage in the thread of the stage before it. A fused farm has no workers.
    pub fn fuse(mut self, stage: &str) -> Self {
        self.cuts.insert(stage.to_owned(), Cut::Fused);
        self
    }

    /// Puts a queue and a new thread before a stage.
    ///
    /// On a farm, that gives the emitter its own thread. On the stage after a farm, it leaves the collector one.
    pub fn separate(mut self, stage: &str) -> Self {
        self.cuts.insert(stage.to_owned(), Cut::Separate);
        self
    }

    /// Gives a farm so many workers, whatever its attribute says. With 0 the runtime chooses.
    pub fn workers(mut self, farm: &str, workers: usize) -> Self {
        self.workers.insert(farm.to_owned(), workers);
        self
    }

    /// Runs a stage's threads under Linux's `SCHED_FIFO`, at a priority from 1 to 99. Larger is more urgent.
    ///
    /// No thread of the loop then spins, whatever [`wait`](Self::wait) says. Without the right to do so, the process
    /// warns once and runs on.
    pub fn priority(mut self, stage: &str, priority: u8) -> Self {
        self.priorities.insert(stage.to_owned(), priority);
        self
    }

    /// Releases a stage's items, or each worker's, no closer together than this.
    pub fn min_gap(mut self, stage: &str, gap: Duration) -> Self {
        self.min_gaps.insert(stage.to_owned(), gap.min(Duration::from_nanos(repara_plan::units::LONGEST)));
        self
    }

    /// Counts the items that take longer than this from the source to the end of the last stage. The count is in the
    /// [profile](Self::profile), or else any misses are told on standard error when the loop ends.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Lays the loop out as a file from `repara plan` says, as `REPARA_PLAN` does. The file is read now, and any fault
    /// in it is an error when the loop starts.
    pub fn plan(mut self, file: impl AsRef<Path>) -> Self {
        self.plan = Some(Arc::new(Model::read(file.as_ref())));
        self
    }

    /// Measures the loop into `profile`.
    pub fn profile(mut self, profile: &Profile) -> Self {
        self.profile = Some(profile.clone());
        self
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
