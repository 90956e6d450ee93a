//! A `#[map]` over a range or a slice: workers take pieces from its front.
//!
//! Pieces are numbered in order, which makes the earliest exit win as it does in a stream.

#![allow(unsafe_code, reason = "each worker reaches its own locals")]

use super::pieces::InPlace;
use super::{Pieces, team};
use crate::builder::Flow;
use crate::engine::Dice;
use crate::error::Error;
use crate::iteration::Site;
use crate::iteration::lend::Environment;
use crate::iteration::locals::Locals;
use crate::iteration::part::PerWorker;
use crate::pool::{self, Needs, Urgency};
use crate::setup::Setup;
use crate::sys::cores;
use crate::sys::sync::{self, Lock};
use crate::sys::unwind::{Cleanup, Payload, catch, earliest};
use std::sync::atomic::Ordering::Relaxed;

/// A piece takes about so many nanoseconds, so taking one costs little, and an exit is soon seen.
const PIECE: u64 = 200_000;
/// A helper takes about so many nanoseconds to wake, so a shorter map runs on its caller.
const SHORT: u64 = 20_000;

pub struct Cut<I>(pub(super) I);

/// What has not been taken.
struct Rest<I, X> {
    items: I,
    pieces_taken: u64,
    /// With the number of its piece. After one, no more are taken.
    exits: Vec<(u64, Result<X, Payload>)>,
    dice: Option<Dice>,
}

impl<I: InPlace + Send> Pieces for Cut<I> {
    type Piece = I::Piece;

    fn run<L, X, W>(self, site: &Site, setup: &Setup, locals: L, work: W) -> Result<Option<X>, Error>
    where
        L: Locals<Part: Send>,
        X: Send,
        W: Fn(I::Piece, &mut L::Part) -> Flow<(), X> + Sync,
    {
        setup.check().map_err(|fault| setup.error(fault))?;
        let (start, most, dice) = (sync::now(), self.0.size_hint().0, setup.shuffle().map(Dice::new));
        let is_forced = setup.requested(1) > 0 || dice.is_some();
        let rest = Lock::new(Rest { items: self.0, pieces_taken: 0, exits: Vec::new(), dice });
        // SAFETY: each worker's number is with one thread, and its locals are `Send`.
        let locals = unsafe { Environment::new(PerWorker::split_on_the_caller(locals)) };
        // SAFETY: as above.
        let work_as = |worker: usize, piece| work(piece, unsafe { locals.get().of(worker) });

        let (mut cleanup, mut is_long) = (Cleanup::default(), is_forced || site.was_long.load(Relaxed));
        let urgency = if setup.requested(1) > 0 { Urgency::Required } else { Urgency::IfIdle };
        let can_share = || most > 1 && setup.workers(1) > 1 && pool::global().can_spare(urgency, setup.workers(1));
        let wants_help = |now: u64| {
            is_long |= now - start > SHORT;
            is_long && can_share()
        };
        if take_pieces(&rest, 0, wants_help, |piece| work_as(0, piece)) {
            let workers = setup.workers(1).min(most);
            // SAFETY: no piece is being run.
            unsafe { locals.get().resize(workers, &mut cleanup) };
            let needs = Needs { allowed: setup.allowed().clone(), stack_size: cores::stack_like_this_threads() };
            team::share(workers, urgency, needs, &|worker| {
                _ = take_pieces(&rest, workers, |_| false, |piece| work_as(worker, piece))
            });
        }
        let was_long = sync::now() - start > SHORT;
        if site.was_long.load(Relaxed) != was_long {
            site.was_long.store(was_long, Relaxed);
        }
        // SAFETY: as above.
        unsafe { locals.get().resize(0, &mut cleanup) };

        let exit = earliest(std::mem::take(&mut rest.lock().exits)).map(|(_, exit)| exit);
        let stop = exit.transpose().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
        cleanup.resume_panic();
        Ok(stop)
    }
}

/// Runs pieces until there are none, or until it `wants_help`, and returns whether it does. Alone, there are no `workers`.
fn take_pieces<I: InPlace, X>(
    rest: &Lock<Rest<I, X>>,
    workers: usize,
    mut wants_help: impl FnMut(u64) -> bool,
    work: impl Fn(I::Piece) -> Flow<(), X>,
) -> bool {
    let (mut size, mut start) = (1, sync::now());
    loop {
        let mut own = rest.lock();
        let left = own.items.size_hint().0;
        if left == 0 || !own.exits.is_empty() {
            return false;
        }
        if wants_help(start) {
            return true;
        }
        // Towards the end pieces shrink, so that the workers finish together.
        let most = left.div_ceil((2 * workers).max(1)).min(size);
        let length = own.dice.as_mut().map_or(most, |dice| 1 + dice.below(most as u64) as usize);
        let (piece, number) = (own.items.front(length), own.pieces_taken);
        own.pieces_taken += 1;
        drop(own);
        match catch(|| work(piece)) {
            Ok(Flow::Next(()) | Flow::Skip) => {}
            Ok(Flow::Stop(exit)) => rest.lock().exits.push((number, Ok(exit))),
            Err(payload) => rest.lock().exits.push((number, Err(payload))),
        }
        let (now, time) = (sync::now(), if workers == 0 { SHORT } else { PIECE });
        let at_this_pace = length as u128 * u128::from(time) / u128::from((now - start).max(1));
        (size, start) = (at_this_pace.clamp(1, length as u128 * 8).try_into().unwrap_or(usize::MAX), now);
    }
}
