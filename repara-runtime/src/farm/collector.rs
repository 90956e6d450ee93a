use super::Parcel;
use super::reorder::Reorder;
use crate::bell::Sleeper;
use crate::queue::Receiver;
use crate::stage::Consumer;

/// The most items taken from one worker before the others get their turn.
const RUN: usize = 256;

pub(super) struct Collector<O> {
    pub results: Vec<Lane<O>>,
    pub sleeper: Sleeper,
    /// Each worker gets long runs of successive items.
    pub follows_runs: bool,
    pub reorder: Option<Reorder<O>>,
}

impl<O> Collector<O> {
    pub fn run(self, mut next: impl Consumer<O>) {
        let Self { mut results, sleeper, follows_runs, mut reorder } = self;
        while !results.iter().all(Receiver::is_finished) {
            // Following the order from worker to worker saves holding results back. They are held only once that is stuck.
            let mut taken = 0;
            while let Some(reorder) = reorder.as_mut().filter(|_| follows_runs)
                && let run @ 1.. = results.iter_mut().map(|lane| take_oldest(lane, reorder, &mut next)).sum()
            {
                taken += run;
            }
            taken += results.iter_mut().map(|lane| take_any(lane, reorder.as_mut(), &mut next)).sum::<usize>();
            sleeper.give_way_after(taken);
            sleeper.wait_until(|| results.iter().any(Receiver::has_items) || results.iter().all(Receiver::is_finished));
        }
    }
}

type Lane<O> = Receiver<Parcel<Option<O>>>;

#[inline]
fn take_oldest<O>(lane: &mut Lane<O>, reorder: &mut Reorder<O>, next: &mut impl Consumer<O>) -> usize {
    let mut taken = 0;
    while taken < RUN && lane.peek().is_some_and(|parcel| reorder.is_oldest(parcel.turn)) {
        let Some(parcel) = lane.try_recv() else { break };
        reorder.arrive(parcel, next);
        taken += 1;
    }
    if taken > 0 {
        reorder.report_progress();
    }
    taken
}

#[inline]
fn take_any<O>(lane: &mut Lane<O>, mut reorder: Option<&mut Reorder<O>>, next: &mut impl Consumer<O>) -> usize {
    let run = lane.len().min(RUN);
    for parcel in std::iter::from_fn(|| lane.try_recv()).take(run) {
        match &mut reorder {
            Some(reorder) => reorder.arrive(parcel, next),
            None => parcel.deliver(next),
        }
    }
    reorder.inspect(|reorder| reorder.report_progress());
    run
}
