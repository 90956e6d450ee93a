//! Makes an application's threads.
//!
//! A thread pays a hop for each item that it receives. A farm's results are received by the stage after it or, where that
//! is no single thread, by a collector of its own. A farm on the cluster receives its items through a proxy for each
//! host, and both the proxy and the worker pay the cluster's hop.

use super::{Arrivals, Graph, Role, STEPS_FOR_A_THREAD, System, Thread, Work};
use crate::model::{App, Side, Stage};
use crate::units::Nanos;

/// What the `nth` of `parts` gets, where the stage's workers are dealt out among them. The first has the commonest key.
fn part_of(arrivals: Arrivals, stage: &Stage, nth: usize, parts: usize) -> Arrivals {
    let workers = (stage.workers - nth).div_ceil(parts);
    let shared = (1.0 - stage.hottest) / stage.workers as f64 * workers as f64;
    if parts == 1 { arrivals } else { arrivals.times(if nth == 0 { shared + stage.hottest } else { shared }) }
}

impl System<'_> {
    pub(super) fn add(&mut self, app: &App) {
        let (successors, count) = (app.successors(), app.stages.len());
        let (order, mut threads, first) = (app.in_order(&successors), vec![Vec::new(); count], self.threads.len());
        let (mut leaving, mut thread_of) = (vec![Arrivals::AT_A_SOURCE; count], vec![0; count]);
        for &at in &order {
            let stage = &app.stages[at];
            // A stage after several joins them, an item from each.
            let entering = stage.after.iter().map(|&before| leaving[before]);
            let busiest = entering.max_by(|one, other| one.items().total_cmp(&other.items()));
            let arrivals = busiest.unwrap_or(Arrivals::AT_A_SOURCE);
            let work = Work { stage: at, cost: stage.cost, waits: stage.waits, arrivals };
            leaving[at] = arrivals.times(stage.passes);
            if stage.fused {
                thread_of[at] = thread_of[stage.after[0]];
                self.threads[thread_of[at]].works.push(work);
                continue;
            }
            thread_of[at] = self.threads.len();
            self.add_workers_and_proxies(stage, work);
            let next_collects =
                matches!(successors[at][..], [next] if !app.stages[next].is_farm() && !app.stages[next].caller);
            if stage.is_farm() && !next_collects {
                let collecting = Work { stage: at, cost: self.model.hop, waits: 0, arrivals: leaving[at] };
                self.add_thread(Role::Collector, Side::Home, collecting, stage.collector_cpu);
            }
            threads[at] = (thread_of[at]..self.threads.len()).collect();
        }
        self.spend(STEPS_FOR_A_THREAD * (2 * count + self.threads.len() - first));
        self.graphs.push(Graph { order, threads, busiest: thread_of, all_threads: first..self.threads.len() });
    }

    /// `work` is all of the stage's, without hops.
    fn add_workers_and_proxies(&mut self, stage: &Stage, work: Work) {
        let receiving = self.model.hop.saturating_mul(stage.after.len().max(stage.is_farm().into()) as Nanos);
        let cluster = self.model.cluster_of(stage);
        let cost = work.cost.saturating_add(cluster.map_or(receiving, |cluster| cluster.hop));
        for nth in 0..stage.workers {
            let working = Work { cost, arrivals: part_of(work.arrivals, stage, nth, stage.workers), ..work };
            self.add_thread(Role::Worker, stage.side(), working, stage.cpu.get(nth).copied());
        }
        let Some(cluster) = cluster else { return };
        let (cost, proxies) = (receiving.saturating_add(cluster.hop), cluster.proxies(stage));
        for nth in 0..proxies {
            let relaying = Work { cost, waits: 0, arrivals: part_of(work.arrivals, stage, nth, proxies), ..work };
            self.add_thread(Role::Proxy, Side::Home, relaying, stage.proxy_cpu.get(nth).copied());
        }
    }

    fn add_thread(&mut self, role: Role, side: Side, work: Work, given_cpu: Option<usize>) {
        let app = self.graphs.len();
        self.threads.push(Thread { app, works: vec![work], role, side, given_cpu, cpu: 0, priority: 0 });
    }
}
