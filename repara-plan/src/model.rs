//! What a model file holds. A plan is a model with its layout filled in.

use crate::units::Nanos;

pub const VERSION: i64 = 1;
pub const MOST_CPUS: usize = 4096;
pub const MOST_THREADS: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// Each one's speed.
    pub cpus: Vec<f64>,
    pub hop: Nanos,
    pub apps: Vec<App>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct App {
    pub name: String,
    /// The nanoseconds between items.
    pub period: f64,
    pub deadline: Option<Nanos>,
    /// If not, the operating system moves its threads among the CPUs.
    pub pin: bool,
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
    pub blocking: Nanos,
    /// Off the CPU, for each item.
    pub waits: Nanos,
    pub fused: bool,
    pub workers: usize,
    /// One for each worker, or none.
    pub cpu: Vec<usize>,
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
            blocking: 0,
            waits: 0,
            fused: false,
            workers: 1,
            cpu: Vec::new(),
            collector_cpu: None,
            priority: None,
            min_gap: None,
        }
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
        model
            .stages_mut()
            .for_each(|stage| (stage.cpu, stage.collector_cpu, stage.priority) = (Vec::new(), None, None));
        model
    }

    pub fn stages_mut(&mut self) -> impl Iterator<Item = &mut Stage> {
        self.apps.iter_mut().flat_map(|app| &mut app.stages)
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
    pub fn cannot_fuse(&self, at: usize, successors: &[Vec<usize>]) -> Option<&'static str> {
        let stage = &self.stages[at];
        match stage.after[..] {
            _ if stage.caller => Some("it keeps the calling thread"),
            _ if stage.workers > 1 => Some("it has several workers"),
            [before] if self.stages[before].workers > 1 => Some("the stage before it has several workers"),
            [before] if successors[before].len() > 1 => Some("the stage before it feeds others too"),
            [_] => None,
            _ => Some("it doesn't follow exactly one stage"),
        }
    }
}
