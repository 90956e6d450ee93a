//! Takes results from the workers' own queues.

use super::Parcel;
use super::reorder::Reorder;
use super::rest::Rest;
use crate::queue::Receiver;
use crate::stage::Consumer;
use crossbeam_utils::CachePadded;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Acquire};

/// The most items taken from one worker before the others get their turn.
const RUN: usize = 256;

/// How many jobs a worker has finished. It wraps.
pub(super) type Finished = Arc<CachePadded<AtomicU32>>;

pub(super) struct Lane<O> {
    pub results: Receiver<Parcel<Option<O>>>,
    pub finished: Finished,
}

/// Hands results on as they come, or as soon as `reorder` allows.
pub(super) fn as_they_come<O>(
    mut lanes: Vec<Lane<O>>,
    mut reorder: Option<Reorder<O>>,
    mut rest: Rest,
    mut next: impl Consumer<O>,
) {
    let is_finished = |lanes: &mut [Lane<O>]| lanes.iter_mut().all(|lane| lane.results.is_finished());
    while !is_finished(&mut lanes) {
        let mut taken = 0;
        for Lane { results, .. } in &mut lanes {
            let run = results.look().min(RUN);
            for parcel in std::iter::from_fn(|| results.try_recv()).take(run) {
                match &mut reorder {
                    Some(reorder) => reorder.arrive(parcel, &mut next),
                    None => parcel.deliver(&mut next),
                }
            }
            reorder.iter().for_each(Reorder::report_progress);
            taken += run;
        }
        rest.after(taken, &mut || lanes.iter_mut().any(|lane| lane.results.has_items()) || is_finished(&mut lanes));
    }
}

/// Visits the workers in the order that they were `dealt` jobs. Results wait in their own queues, and a job that had
/// none costs only a count.
pub(super) fn as_dealt<O>(mut dealt: Receiver<u16>, lanes: Vec<Lane<O>>, mut rest: Rest, mut next: impl Consumer<O>) {
    // With each lane, the jobs collected, and those finished at the last look.
    let mut lanes: Vec<(Lane<O>, u32, u32)> = lanes.into_iter().map(|lane| (lane, 0, 0)).collect();
    while !dealt.is_finished() {
        let mut taken = 0;
        while let Some(&worker) = dealt.peek() {
            let (lane, collected, finished) = &mut lanes[usize::from(worker)];
            if collected == finished {
                *finished = lane.finished.load(Acquire);
                if collected == finished {
                    break;
                }
            }
            dealt.try_recv();
            if lane.results.peek().is_some_and(|parcel| parcel.turn.is_nth(*collected)) {
                lane.results.try_recv().into_iter().for_each(|parcel| parcel.deliver(&mut next));
            }
            *collected = collected.wrapping_add(1);
            taken += 1;
        }
        let has_finished = |(lane, collected, _): &(Lane<O>, u32, u32)| lane.finished.load(Acquire) != *collected;
        rest.after(taken, &mut || {
            dealt.is_finished() || dealt.peek().is_some_and(|&worker| has_finished(&lanes[usize::from(worker)]))
        });
    }
}
