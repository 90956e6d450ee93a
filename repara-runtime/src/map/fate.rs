//! Whether the plain loop would have reached the piece that a worker is running.

use crate::sys::hook::{self, Fate, Running, Ticket};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// No piece has this number.
const NONE: u64 = u64::MAX;

pub(super) struct Board {
    /// The piece that each worker is running.
    running: Box<[AtomicU64]>,
    /// The earliest that has left the loop.
    left_at: AtomicU64,
    /// The item of another loop that the map runs in.
    outer: Option<Ticket>,
}

pub(super) struct InPiece<'a> {
    board: &'a Arc<Board>,
    worker: usize,
    number: u64,
}

impl Board {
    pub fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self {
            running: (0..workers).map(|_| NONE.into()).collect(),
            left_at: NONE.into(),
            outer: hook::ticket(),
        })
    }

    /// It is called under the lock that pieces are taken with, so a later piece's worker sees it.
    pub fn begin(self: &Arc<Self>, worker: usize, number: u64) -> InPiece<'_> {
        self.running[worker].store(number, Release);
        InPiece { board: self, worker, number }
    }

    fn fate_of(&self, number: u64) -> Fate {
        let is_oldest = self.running.iter().all(|other| other.load(Acquire) >= number);
        if self.left_at.load(Relaxed) < number {
            Fate::Unreached
        } else if is_oldest {
            Fate::Reached
        } else {
            Fate::Open
        }
    }
}

impl InPiece<'_> {
    pub fn end(self, has_left: bool) {
        if has_left {
            self.board.left_at.fetch_min(self.number, Relaxed);
        }
        self.board.running[self.worker].store(NONE, Release);
    }
}

impl Running for InPiece<'_> {
    fn ticket(&self) -> Ticket {
        let (board, number) = (self.board.clone(), self.number);
        Arc::new(move || hook::within(board.outer.as_ref(), board.fate_of(number)))
    }
}
