//! The order of a map's writes. Each piece is an item, which leaves its writes in the ledger unless it is the oldest.

#![allow(unsafe_code, reason = "it says whose turn it is at the user's variables")]

use crate::builder::Flow;
use crate::iteration::ledger::Spot;
use crate::iteration::part::FarmPart;
use crate::iteration::updates::{Pending, Target};
use crate::iteration::writes::{MOST_BYTES, Queue, Writes};
use crate::scheduler::Frontier;
use crate::sys::unwind::catch;
use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// What the ledger takes for a piece, beside its writes.
const ENTRY_BYTES: usize = 256;

#[derive(Default)]
struct Progress {
    /// The pieces before this one have ended, and their writes are made.
    oldest: u64,
    /// The later ones that have ended, each with the bytes that it has left and whether it has left the loop.
    early: BTreeMap<u64, (usize, bool)>,
    early_bytes: usize,
    /// The oldest piece has left the loop.
    is_over: bool,
    waiters: usize,
}

#[derive(Default)]
pub struct Turns {
    progress: Mutex<Progress>,
    advanced: Condvar,
}

impl Turns {
    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, mut progress: MutexGuard<Progress>, waits: impl Fn(&Progress) -> bool) -> bool {
        progress.waiters += 1;
        let waited = self.advanced.wait_while(progress, |progress| !progress.is_over && waits(progress));
        let mut progress = waited.unwrap_or_else(PoisonError::into_inner);
        progress.waiters -= 1;
        !progress.is_over
    }

    /// Runs one piece, which is told if it is alone. A write of any piece that fails meanwhile becomes this one's exit, by `returned`.
    ///
    /// # Safety
    /// Those that run side by side are numbered from 0, and all have the same target, whose `variables` these are. Unless it
    /// `is_changed`, they only read it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn run<V, P: Pending, X, E>(
        &self,
        (target, variables, is_changed): (&Target<V, P, X>, V, bool),
        number: Option<u64>,
        returned: impl FnOnce(X) -> E,
        piece: impl FnOnce(&mut Writes<V, P, X>, bool) -> Flow<(), E>,
    ) -> Flow<(), E> {
        let Some(number) = number.filter(|_| is_changed) else {
            return piece(&mut Writes::at(target, variables, None), true);
        };
        let spot = Spot { level: 0, number };
        // SAFETY: the spot is this piece's.
        let mut writes = Writes::at(target, variables, (!unsafe { self.is_oldest(spot) }).then_some(spot));
        let flow = catch(|| piece(&mut writes, false));
        let (bytes, has_left) = (writes.bytes(), writes.is_lost() || matches!(flow, Ok(Flow::Stop(_)) | Err(_)));
        drop(writes);
        if let Some(failure) = self.end(target, number, (bytes, has_left)) {
            return Flow::Stop(returned(failure));
        }
        flow.unwrap_or_else(|payload| resume_unwind(payload))
    }

    /// Makes the writes that have been waiting for this piece.
    fn end<V, P, X>(&self, target: &Target<V, P, X>, number: u64, (bytes, has_left): (usize, bool)) -> Option<X> {
        let mut progress = self.lock();
        if number != progress.oldest || progress.is_over {
            progress.early.insert(number, (bytes + ENTRY_BYTES, has_left));
            progress.early_bytes += bytes + ENTRY_BYTES;
            self.wait_while(progress, |now| now.early_bytes > MOST_BYTES && now.oldest < number);
            return None;
        }
        let (mut last, mut has_left) = (number, has_left);
        while !has_left && let Some((bytes, left)) = progress.early.remove(&(last + 1)) {
            (last, has_left) = (last + 1, left);
            progress.early_bytes -= bytes;
        }
        let mut frontier = Frontier::default();
        frontier.0[0] = last;
        // SAFETY: the pieces up to the frontier have ended, and the next one waits for this lock to learn of it.
        let applied = catch(|| unsafe { target.catch_up(&frontier) });
        let failure = target.take_failure();
        (progress.oldest, progress.is_over) = (last + 1, has_left || applied.is_err() || failure.is_some());
        if progress.waiters > 0 {
            self.advanced.notify_all();
        }
        drop(progress);
        applied.map_or_else(|payload| resume_unwind(payload), |()| failure)
    }
}

impl<V, P: Pending, X> Target<V, P, X> {
    /// Gives the closure that runs a piece its types.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn for_piece<E, F: FnOnce(&mut Writes<V, P, X>, bool) -> Flow<(), E>>(&self, piece: F) -> F {
        piece
    }
}

impl Queue for &Turns {
    unsafe fn is_oldest(self, spot: Spot) -> bool {
        let progress = self.lock();
        progress.oldest == spot.number && !progress.is_over
    }

    unsafe fn wait_until_oldest(self, spot: Spot) -> bool {
        self.wait_while(self.lock(), |progress| progress.oldest < spot.number)
    }
}
