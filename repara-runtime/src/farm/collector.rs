use super::Parcel;
use super::reorder::Reorder;
use crate::bell::Sleeper;
use crate::queue::Receiver;
use crate::stage::Consumer;

/// The most items taken from one worker before the others get their turn.
const RUN: usize = 256;

pub(super) struct Collector<O> {
    pub results: Vec<Receiver<Parcel<Option<O>>>>,
    pub sleeper: Sleeper,
    pub reorder: Option<Reorder<Option<(u64, O)>>>,
}

impl<O> Collector<O> {
    pub fn run(self, mut next: impl Consumer<O>) {
        let Self { mut results, sleeper, mut reorder } = self;
        let mut deliver = |result| {
            if let Some((number, item)) = result {
                next.push(number, item);
            }
        };
        while !results.iter().all(Receiver::is_finished) {
            for lane in &mut results {
                for _ in 0..lane.len().min(RUN) {
                    let Some(Parcel { number, turn, content }) = lane.try_recv() else { break };
                    let result = content.map(|item| (number, item));
                    match &mut reorder {
                        Some(reorder) => reorder.arrive(turn, result, &mut deliver),
                        None => deliver(result),
                    }
                }
                if let Some(reorder) = &reorder {
                    reorder.report_progress();
                }
            }
            sleeper.wait_until(|| results.iter().any(Receiver::has_items) || results.iter().all(Receiver::is_finished));
        }
    }
}
