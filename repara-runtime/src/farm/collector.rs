use super::Parcel;
use super::reorder::Reorder;
use crate::bell::{SHORT_RUN, Sleeper};
use crate::queue::Receiver;
use crate::stage::Consumer;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The most items taken from one worker before the others get their turn.
const RUN: usize = 256;
/// For each time that the farm is found saturated.
const NAPS: u32 = 8;

pub(super) struct Collector<O> {
    pub results: Vec<Lane<O>>,
    pub sleeper: Sleeper,
    /// The emitter has found the workers' queues full.
    pub is_saturated: Arc<AtomicBool>,
    /// Each worker gets long runs of successive items.
    pub follows_runs: bool,
    pub reorder: Option<Reorder<O>>,
}

impl<O> Collector<O> {
    pub fn run(self, mut next: impl Consumer<O>) {
        let Self { mut results, sleeper, is_saturated, follows_runs, mut reorder } = self;
        let mut naps = 0;
        while !results.iter().all(Receiver::is_finished) {
            // Following the order from worker to worker saves holding results back. They are held only once that is stuck.
            let mut taken = 0;
            while let Some(reorder) = reorder.as_mut().filter(|_| follows_runs)
                && let run @ 1.. = results.iter_mut().map(|lane| take_oldest(lane, reorder, &mut next)).sum()
            {
                taken += run;
            }
            taken += results.iter_mut().map(|lane| take_any(lane, reorder.as_mut(), &mut next)).sum::<usize>();
            if is_saturated.load(Ordering::Relaxed) {
                is_saturated.store(false, Ordering::Relaxed);
                naps = NAPS;
            }
            // Items already wait for milliseconds to enter a saturated farm, so one more to leave it is no loss, and the
            // workers keep the cores meanwhile.
            if naps > 0 && results.iter().all(|lane| lane.len() < SHORT_RUN) {
                naps -= 1;
                sleeper.nap();
            } else {
                sleeper.give_way_after(taken);
            }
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
