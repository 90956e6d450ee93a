//! The same job on each peer: a source, an ordered parallel map, and a sink.

use crossbeam_channel::bounded;
use orx_parallel::{IntoParIter, IterIntoParIter, Par};
use pariter::IteratorExt;
use rayon::iter::{IndexedParallelIterator, IntoParallelIterator, ParallelBridge, ParallelIterator};
use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread;

pub const CORES: usize = 2;

#[derive(Clone, Copy)]
pub enum Peer {
    Rayon,
    Pariter {
        buffer: usize,
    },
    Crossbeam {
        capacity: usize,
    },
    Batched {
        batch: usize,
    },
    /// This and the next collect all the results before the sink gets one.
    RayonIndexed {
        least: usize,
    },
    /// A chunk of 0 is its own choice.
    Orx {
        chunk: usize,
    },
}

/// Each peer with the settings to choose from.
pub fn settings() -> [(&'static str, Vec<Peer>); 6] {
    [
        ("rayon", vec![Peer::Rayon]),
        ("pariter", [16, 256, 4096].map(|buffer| Peer::Pariter { buffer }).into()),
        ("crossbeam", [16, 256, 4096].map(|capacity| Peer::Crossbeam { capacity }).into()),
        ("crossbeam, batched", [4, 32, 256, 2048].map(|batch| Peer::Batched { batch }).into()),
        ("rayon, indexed", [1, 256].map(|least| Peer::RayonIndexed { least }).into()),
        ("orx-parallel", [0, 16, 1024].map(|chunk| Peer::Orx { chunk }).into()),
    ]
}

impl Peer {
    /// Some peers split a range in place, which a stream can't do.
    pub fn run_on_range(self, items: u64, work: impl Fn(u64) -> u64 + Sync, sink: impl FnMut(u64) + Send) {
        let (range, at) = (0..items as usize, |item: usize| work(item as u64));
        let results: Vec<u64> = match self {
            Self::RayonIndexed { least } => range.into_par_iter().with_min_len(least).map(at).collect(),
            Self::Orx { chunk } => range.into_par().chunk_size(chunk).map(at).collect(),
            _ => return self.run(0..items, work, sink),
        };
        results.into_iter().for_each(sink);
    }

    pub fn run<T: Send + Sync, U: Send>(
        self,
        mut items: impl Iterator<Item = T> + Send,
        work: impl Fn(T) -> U + Sync,
        mut sink: impl FnMut(U) + Send,
    ) {
        match self {
            Self::Rayon => {
                let ordered = Mutex::new((0, VecDeque::new(), sink));
                items.enumerate().par_bridge().for_each(|(number, item)| {
                    let result = work(item);
                    let (next, waiting, sink) = &mut *ordered.lock().unwrap();
                    waiting.resize_with(waiting.len().max(number - *next + 1), || None);
                    waiting[number - *next] = Some(result);
                    while let Some(result) = waiting.pop_front_if(|slot| slot.is_some()).flatten() {
                        *next += 1;
                        sink(result);
                    }
                });
            }
            Self::Pariter { buffer } => thread::scope(|scope| {
                items
                    .parallel_map_scoped_custom(scope, |map| map.threads(CORES).buffer_size(buffer), &work)
                    .for_each(sink);
            }),
            Self::RayonIndexed { least } => {
                let results: Vec<U> = Vec::from_iter(items).into_par_iter().with_min_len(least).map(&work).collect();
                results.into_iter().for_each(sink);
            }
            Self::Orx { chunk } => {
                let results: Vec<U> = items.iter_into_par().chunk_size(chunk).map(&work).collect();
                results.into_iter().for_each(sink);
            }
            Self::Crossbeam { capacity } => round_robin(capacity, items, work, sink),
            Self::Batched { batch } => {
                let batches = std::iter::from_fn(|| {
                    Some(items.by_ref().take(batch).collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
                });
                let work = |batch: Vec<T>| batch.into_iter().map(&work).collect::<Vec<_>>();
                round_robin(32, batches, work, |batch| batch.into_iter().for_each(&mut sink));
            }
        }
    }
}

/// Dealing and collecting in turn keeps the order with no buffer, and no channel has two senders.
fn round_robin<T: Send, U: Send>(
    capacity: usize,
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> U + Sync,
    sink: impl FnMut(U) + Send,
) {
    thread::scope(|scope| {
        let worker = |_| {
            let ((input, jobs), (results, output), work) = (bounded(capacity), bounded(capacity), &work);
            scope.spawn(move || jobs.iter().for_each(|job| results.send(work(job)).unwrap()));
            (input, output)
        };
        let (inputs, outputs): (Vec<_>, Vec<_>) = (0..CORES).map(worker).unzip();
        scope.spawn(move || outputs.iter().cycle().map_while(|output| output.recv().ok()).for_each(sink));
        items.zip(inputs.iter().cycle()).for_each(|(item, input)| input.send(item).unwrap());
    });
}
