//! Gives each thread a CPU and a priority.

use super::{Role, STEPS_FOR_A_THREAD, System, Thread};
use crate::model::{Model, Side};
use crate::units::Nanos;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

impl System<'_> {
    /// Puts each thread that has no CPU given, heaviest first, where the load is then least on its side. Of the first
    /// process's CPUs, only the `home_cpus` fastest are used.
    pub(crate) fn place(&mut self, home_cpus: usize) {
        let model = self.model;
        let mut usable = Side::BOTH.map(|side| Vec::from_iter(model.cpus_on(side)));
        usable.iter_mut().for_each(|cpus| cpus.sort_by(|&one, &other| model.speed(other).total_cmp(&model.speed(one))));
        usable[Side::Home as usize].truncate(home_cpus);
        let mut order: Vec<_> =
            self.threads.iter().enumerate().map(|(at, thread)| (thread.given_cpu, self.demand(thread), at)).collect();
        order.sort_by(|one, other| other.0.is_some().cmp(&one.0.is_some()).then(other.1.total_cmp(&one.1)));
        let (mut taken, given) = (vec![0.0; model.cpus_in_all()], order.partition_point(|(given, ..)| given.is_some()));
        for &(cpu, demand, at) in &order[..given] {
            self.threads[at].cpu = cpu.expect("it is given");
            taken[self.threads[at].cpu] += demand;
        }
        // For each side and each speed, the CPUs from the emptiest on. Loads aren't negative, so their bits sort as they do.
        let mut classes = usable.map(|cpus| {
            let class =
                |alike: &[usize]| BinaryHeap::from_iter(alike.iter().map(|&cpu| Reverse((taken[cpu].to_bits(), cpu))));
            Vec::from_iter(
                cpus.chunk_by(|&one, &other| model.speed(one) == model.speed(other))
                    .map(|alike| (model.speed(alike[0]), class(alike))),
            )
        });
        for &(_, demand, at) in &order[given..] {
            let classes = &mut classes[self.threads[at].side as usize];
            self.spend(STEPS_FOR_A_THREAD + classes.len());
            let load = |(speed, cpus): &(f64, BinaryHeap<Reverse<(u64, usize)>>)| {
                cpus.peek().map_or(0.0, |&Reverse((taken, _))| (f64::from_bits(taken) + demand) / speed)
            };
            let best =
                classes.iter_mut().map(|class| (load(class), class)).min_by(|one, other| one.0.total_cmp(&other.0));
            let mut emptiest =
                best.and_then(|(_, (_, cpus))| cpus.peek_mut()).expect("each side that has a thread has a CPU");
            let Reverse((taken, cpu)) = &mut *emptiest;
            (*taken, self.threads[at].cpu) = ((f64::from_bits(*taken) + demand).to_bits(), *cpu);
        }
        self.prioritize();
    }

    /// The shorter of its period and its deadline makes a stage more urgent. Those with a priority given come first,
    /// and those on the cluster last, since the runtime gives their proxies no priority.
    pub(crate) fn prioritize(&mut self) {
        self.spend(STEPS_FOR_A_THREAD * (self.threads.len() + self.model.cpus_in_all()) / 2);
        let stages = self.graphs.iter().flat_map(|graph| &graph.threads).filter(|threads| !threads.is_empty());
        let given = |thread: &Thread| self.model.apps[thread.app].stages[thread.stage()].priority;
        let (mut open, mut priorities) = (Vec::new(), Vec::new());
        for threads in stages {
            let first = &self.threads[threads[0]];
            let deadline = self.model.apps[first.app].deadline.unwrap_or(Nanos::MAX);
            let period = self.period(first, &first.works[0]);
            let patience = (first.side == Side::Cluster, period.min(deadline), deadline, threads[0]);
            match given(first) {
                Some(priority) => priorities.push((threads, priority)),
                None => open.push((Reverse(patience), threads)),
            }
        }
        open.sort();
        let mut highest = vec![0; self.model.cpus_in_all()];
        let ranks: Vec<i64> = open
            .iter()
            .map(|(_, threads)| {
                let cpus = || threads.iter().map(|&thread| self.threads[thread].cpu);
                let rank = 1 + cpus().map(|cpu| highest[cpu]).max().unwrap_or(0);
                cpus().for_each(|cpu| highest[cpu] = rank);
                rank
            })
            .collect();
        let lowest_given = priorities.iter().map(|&(_, priority)| priority).min().unwrap_or(i64::MAX);
        let shift = (lowest_given - 1 - ranks.iter().max().unwrap_or(&0)).min(0);
        priorities.extend(open.iter().zip(ranks).map(|(&(_, threads), rank)| (threads, rank + shift)));
        for (threads, priority) in priorities {
            threads.iter().for_each(|&thread| self.threads[thread].priority = priority);
        }
    }

    /// The model, with every CPU and priority as they are here.
    pub fn filled_in(&self) -> Model {
        let mut model = self.model.unplaced();
        for thread in &self.threads {
            let stage = &mut model.apps[thread.app].stages[thread.stage()];
            match thread.role {
                Role::Worker => stage.cpu.push(thread.cpu),
                Role::Proxy => stage.proxy_cpu.push(thread.cpu),
                Role::Collector => stage.collector_cpu = Some(thread.cpu),
            }
            stage.priority = Some(thread.priority);
        }
        model
    }
}
