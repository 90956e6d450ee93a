//! What a model file holds. A plan is a model with its layout filled in.

use crate::units::Nanos;
use std::ops::Range;

pub(crate) const VERSION: i64 = 1;
pub const MOST_CPUS: usize = 4096;
pub(crate) const MOST_THREADS: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The speed of each of the first process's.
    pub cpus: Vec<f64>,
    pub hop: Nanos,
    /// There is one if any stage runs on it.
    pub cluster: Option<Cluster>,
    pub apps: Vec<App>,
}

/// The other hosts, on which a farm's workers can run.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// Each one's speed. Their numbers go on from those of the first process.
    pub(crate) cpus: Vec<f64>,
    pub(crate) hosts: usize,
    /// The CPU time of an item's round trip, at each end.
    pub(crate) hop: Nanos,
    /// One way.
    pub(crate) latency: Nanos,
}

/// Which CPUs a thread can be on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    /// Those of the first process.
    Home,
    Cluster,
}

#[derive(Clone, Debug, PartialEq)]
pub struct App {
    pub name: String,
    /// The nanoseconds between items.
    pub period: f64,
    pub deadline: Option<Nanos>,
    /// If not, the operating system moves its threads among the CPUs.
    pub pin: bool,
    /// It runs on the shared pool, as it does with no plan, and has no threads of its own.
    pub pool: bool,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub name: String,
    pub cost: Nanos,
    pub mean_cost: Option<Nanos>,
    /// By their places in the application's list.
    pub after: Vec<usize>,
    pub passes: f64,
    pub replicable: bool,
    /// The share of the items that have the commonest key, and so go to one worker.
    pub hottest: f64,
    pub caller: bool,
    /// Its workers run on the cluster.
    pub cluster: bool,
    pub blocking: Nanos,
    /// Off the CPU, for each item.
    pub waits: Nanos,
    pub fused: bool,
    pub workers: usize,
    /// One for each worker, or none.
    pub cpu: Vec<usize>,
    /// One for each proxy, or none.
    pub proxy_cpu: Vec<usize>,
    pub collector_cpu: Option<usize>,
    pub priority: Option<i64>,
    pub min_gap: Option<Nanos>,
}

impl Stage {
    /// The stage at `place` in a chain, on a thread of its own.
    pub fn new(name: &str, cost: Nanos, place: usize) -> Self {
        Self {
            name: name.to_owned(),
            cost,
            mean_cost: None,
            after: place.checked_sub(1).into_iter().collect(),
            passes: 1.0,
            replicable: false,
            hottest: 0.0,
            caller: false,
            cluster: false,
            blocking: 0,
            waits: 0,
            fused: false,
            workers: 1,
            cpu: Vec::new(),
            proxy_cpu: Vec::new(),
            collector_cpu: None,
            priority: None,
            min_gap: None,
        }
    }

    /// Whether its results have to be collected, as those of even one worker on the cluster have.
    pub fn is_farm(&self) -> bool {
        self.workers > 1 || self.cluster
    }

    /// That of its workers.
    pub(crate) fn side(&self) -> Side {
        if self.cluster { Side::Cluster } else { Side::Home }
    }
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Home, Self::Cluster];
}

impl Cluster {
    /// The first process has a thread for each host on which the stage has a worker.
    pub(crate) fn proxies(&self, stage: &Stage) -> usize {
        self.hosts.min(stage.workers)
    }
}

impl Model {
    pub fn with_mean_costs(&self) -> Self {
        let mut model = self.clone();
        model.stages_mut().for_each(|stage| stage.cost = stage.mean_cost.unwrap_or(stage.cost));
        model
    }

    /// With no CPU or priority given.
    pub fn unplaced(&self) -> Self {
        let mut model = self.clone();
        for stage in model.stages_mut() {
            (stage.cpu, stage.proxy_cpu, stage.collector_cpu, stage.priority) = Default::default();
        }
        model
    }

    pub fn stages_mut(&mut self) -> impl Iterator<Item = &mut Stage> {
        self.apps.iter_mut().flat_map(|app| &mut app.stages)
    }

    pub(crate) fn speeds_on(&self, side: Side) -> &[f64] {
        match side {
            Side::Home => &self.cpus,
            Side::Cluster => self.cluster.as_ref().map_or(&[], |cluster| &cluster.cpus),
        }
    }

    /// Their numbers.
    pub(crate) fn cpus_on(&self, side: Side) -> Range<usize> {
        match side {
            Side::Home => 0..self.cpus.len(),
            Side::Cluster => self.cpus.len()..self.cpus_in_all(),
        }
    }

    pub(crate) fn cpus_in_all(&self) -> usize {
        self.cpus.len() + self.speeds_on(Side::Cluster).len()
    }

    pub(crate) fn speed(&self, cpu: usize) -> f64 {
        self.cpus.get(cpu).copied().unwrap_or_else(|| self.speeds_on(Side::Cluster)[cpu - self.cpus.len()])
    }

    pub(crate) fn top_speed_on(&self, side: Side) -> f64 {
        self.speeds_on(side).iter().copied().fold(0.0, f64::max)
    }

    pub(crate) fn are_alike_on(&self, side: Side) -> bool {
        self.speeds_on(side).windows(2).all(|pair| pair[0] == pair[1])
    }

    /// The cluster, if the stage runs on it.
    pub(crate) fn cluster_of(&self, stage: &Stage) -> Option<&Cluster> {
        self.cluster.as_ref().filter(|_| stage.cluster)
    }

    /// How long each of the stage's items spends between hosts.
    pub(crate) fn round_trip(&self, stage: &Stage) -> Nanos {
        self.cluster_of(stage).map_or(0, |cluster| 2 * cluster.latency)
    }
}

impl App {
    pub fn rate(&self) -> f64 {
        1e9 / self.period
    }

    /// For each stage, those that come after it.
    pub fn successors(&self) -> Vec<Vec<usize>> {
        let mut successors = vec![Vec::new(); self.stages.len()];
        for (at, stage) in self.stages.iter().enumerate() {
            stage.after.iter().for_each(|&before| successors[before].push(at));
        }
        successors
    }

    /// Each stage after all that it follows. Those on or behind a cycle are left out.
    pub fn in_order(&self, successors: &[Vec<usize>]) -> Vec<usize> {
        let mut waits: Vec<usize> = self.stages.iter().map(|stage| stage.after.len()).collect();
        let (mut order, mut done): (Vec<usize>, _) = ((0..waits.len()).filter(|&at| waits[at] == 0).collect(), 0);
        while let Some(&stage) = order.get(done) {
            for &next in &successors[stage] {
                waits[next] -= 1;
                order.extend((waits[next] == 0).then_some(next));
            }
            done += 1;
        }
        order
    }

    /// Why the stage can't run in the thread of the one before it.
    pub(crate) fn cannot_fuse(&self, at: usize, successors: &[Vec<usize>]) -> Option<&'static str> {
        let stage = &self.stages[at];
        match stage.after[..] {
            _ if stage.caller => Some("it keeps the calling thread"),
            _ if stage.cluster => Some("it runs on the cluster"),
            _ if stage.workers > 1 => Some("it has several workers"),
            [before] if self.stages[before].cluster => Some("the stage before it runs on the cluster"),
            [before] if self.stages[before].workers > 1 => Some("the stage before it has several workers"),
            [before] if successors[before].len() > 1 => Some("the stage before it feeds others too"),
            [_] => None,
            _ => Some("it doesn't follow exactly one stage"),
        }
    }
}
