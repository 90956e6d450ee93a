//! `#[map]`: workers take pieces from the front of a loop's items, and run the plain loop over each.
//!
//! A piece is about [`PIECE`] of work, so taking one costs little, and an exit is soon seen. Pieces are numbered in order,
//! which makes the earliest exit win as it does in a pipeline.

mod helpers;
pub mod pieces;
mod plain_slice;

use crate::farm::Locals;
use crate::flow::Flow;
use crate::halt::{Cause, Cleanup, Halt, Halts, catch, lock};
use crate::setup::{Kind, Routing, Setup, Workers};
use crossbeam_utils::CachePadded;
use pieces::Pieces;
use std::panic::resume_unwind;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const PIECE: Duration = Duration::from_micros(200);

/// What has not been taken.
struct Rest<P> {
    /// `None` after the last, since an iterator needn't stay ended.
    items: Option<P>,
    pieces_taken: u64,
}

/// Runs `work` on all the items, and returns the earliest stop.
#[track_caller]
pub fn map<P, L, X, W>(mut setup: Setup, workers: Workers, items: P, mut locals: L, work: W) -> Option<X>
where
    P: Pieces + Send,
    L: Locals<Part: Send>,
    X: Send,
    W: Fn((P::Piece,), &mut L::Part) -> Flow<(), X>,
    W: Sync, // if not, give each worker its own with `private(x)`
{
    setup.declare("map", Kind::Farm(workers, Routing::Any));
    if let Err(error) = setup.check().map_err(|fault| setup.error(fault)) {
        panic!("{error}");
    }
    let (halts, busy) = (Halts::new(0, &[], None), workers.count().min(items.most()).max(1));
    let rest = Mutex::new(Rest { items: Some(items), pieces_taken: 0 });
    let mut parts: Vec<_> = locals.split(workers.count()).into_iter().map(CachePadded::new).collect();
    helpers::share(&mut parts[..busy], !workers.is_auto(), |part| {
        take_pieces(&rest, busy, halts.of(0), |piece| work((piece,), part))
    });
    let (cause, mut cleanup): (_, Cleanup) = halts.finish();
    locals.merge(parts.into_iter().map(CachePadded::into_inner).collect(), &mut cleanup);
    match (cause, cleanup.panic) {
        (Some(Cause::Panicked(payload)), _) | (_, Some(payload)) => resume_unwind(payload),
        (Some(Cause::Stopped(exit)), _) => Some(exit),
        _ => None,
    }
}

fn take_pieces<P: Pieces, X>(
    rest: &Mutex<Rest<P>>,
    workers: usize,
    halt: &Halt<X>,
    mut work: impl FnMut(P::Piece) -> Flow<(), X>,
) {
    let mut size = 1;
    while !halt.cutoff().is_lowered() {
        let mut rest = lock(rest);
        let Rest { items: Some(items), pieces_taken } = &mut *rest else { return };
        // Towards the end pieces shrink, so that the workers finish together.
        let (length, number) = (size.min(items.most().div_ceil(2 * workers)).max(1), *pieces_taken);
        let (piece, end) = items.cut(length);
        *pieces_taken += 1;
        if let Some(end) = end {
            let items = rest.items.take();
            end.and(catch(|| drop(items))).unwrap_or_else(|payload| halt.record(number + 1, Cause::Panicked(payload)));
        }
        drop(rest);
        let start = Instant::now();
        halt.run(number, piece, &mut work);
        let at_this_pace = length as u128 * PIECE.as_nanos() / start.elapsed().as_nanos().max(1);
        size = (at_this_pace.min(P::LONGEST as u128) as usize).min(length.saturating_mul(8));
    }
}
