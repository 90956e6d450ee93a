//! The queue that on-demand workers share. In an ordered farm each result goes into its job's slot, so the belt is the
//! reorder buffer too.
//!
//! A worker claims about [`CLAIM`] of work at a time, oldest first: one slow item, or many quick ones. What it has not
//! begun stays in its *hand*, where a worker that finds the belt empty can steal it, so nothing is stuck behind a
//! straggler. Hands are filled only under one lock. So one idle worker can hold that lock, find every hand empty, and
//! sleep on the belt alone, while the other idle workers sleep on the lock.

mod slots;

use super::reorder::Turn;
use super::rest::{Rest, Saturation};
use crate::bell::{self, Bell, Condition, Sleeper};
use crate::depth::Depth;
use crate::halt::lock;
use crate::profile::Waiting;
use crate::queue::Settings;
use crate::stage::Consumer;
use crossbeam_utils::CachePadded;
use slots::{Emptied, Hand, Loader, Unloader};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

const CLAIM: Duration = Duration::from_micros(100);
const LARGEST_CLAIM: usize = 1024;
const LARGEST_HOARD: usize = 64;
const RESERVED_AT_ONCE: usize = 512;
/// A slow stream's jobs and results may be large, so the belt holds only this many times the queue's depth.
const DEPTHS_HELD: usize = 16;
const NOT_WANTED: usize = usize::MAX;

struct Shared {
    /// Beside each slot, its item's number and, if the order is by key, its turn.
    numbers: Box<[AtomicU64]>,
    turns: Box<[AtomicU64]>,
    idle_worker: CachePadded<Mutex<Sleeper>>,
    is_closed: AtomicBool,
    /// What a waiting loader wants: so many jobs claimed, or this slot vacated.
    wanted_claims: AtomicU64,
    wanted_slot: AtomicUsize,
    room: Bell,
    collector: Bell,
    saturation: Saturation,
    queues: Settings,
}

impl Shared {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note_vacated(&self, slot: usize) {
        if self.wanted_slot.load(Relaxed) == slot {
            self.room.wake();
        }
    }
}

pub(super) struct Belt<J, O> {
    pub start: Start<J, O>,
    pub shares: Vec<Share<J, O>>,
    pub end: End<J, O>,
}

impl<J, O> Belt<J, O> {
    pub fn new(queues: Settings, workers: usize, has_turns: bool, collector: &Rest) -> Self {
        let (depth, len) = (queues.shared_depth::<(u64, J, O)>(workers), queues.span::<(u64, J, O)>(workers));
        let (loader, hands, unloader) = slots::ring(len, workers);
        let (sleeper, idle_worker) = (Sleeper::new(queues.patience), Sleeper::new(queues.patience));
        let (arrival, zeros) = (idle_worker.bell(), |len| (0..len).map(|_| AtomicU64::new(0)).collect());
        let shared = Arc::new(Shared {
            numbers: zeros(len),
            turns: zeros(if has_turns { len } else { 0 }),
            idle_worker: CachePadded::new(Mutex::new(idle_worker)),
            is_closed: AtomicBool::new(false),
            wanted_claims: AtomicU64::new(u64::MAX),
            wanted_slot: AtomicUsize::new(NOT_WANTED),
            room: sleeper.bell(),
            collector: collector.bell(),
            saturation: collector.saturation(),
            queues,
        });
        Self {
            shares: hands.into_iter().map(|hand| Share { hand, shared: shared.clone() }).collect(),
            start: Start { loader, budget: 0, depth, arrival, sleeper, shared: shared.clone() },
            end: End { unloader, shared },
        }
    }
}

/// The emitter's end.
pub(super) struct Start<J, O> {
    loader: Loader<J, O>,
    /// Slots that can be reserved before the claims must be counted again.
    budget: usize,
    depth: Depth,
    arrival: Bell,
    sleeper: Sleeper,
    shared: Arc<Shared>,
}

impl<J, O> Start<J, O> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn load(&mut self, number: u64, turn: Option<Turn>, job: J) {
        let slot = self.loader.next_slot().unwrap_or_else(|| self.reserve());
        self.shared.numbers[slot].store(number, Relaxed);
        if let Some(turn) = turn {
            self.shared.turns[slot].store(turn.to_bits(), Relaxed);
        }
        self.loader.load(job);
        self.arrival.ring();
    }

    #[cold]
    fn reserve(&mut self) -> usize {
        if self.budget == 0 {
            self.wait_for_claims();
        }
        loop {
            self.budget -= self.loader.reserve(self.budget.min(RESERVED_AT_ONCE));
            match self.loader.next_slot() {
                Some(slot) => return slot,
                None => self.wait_for_slots(),
            }
        }
    }

    fn wait_for_claims(&mut self) {
        let (slots, depth) = (self.loader.slots(), self.depth.reviewed());
        let wanted = slots.loaded().saturating_sub(depth as u64 / 2);
        if slots.claimed() < wanted {
            self.shared.wanted_claims.store(wanted, Relaxed);
            self.wait_until(&mut || slots.claimed() >= wanted);
            self.shared.wanted_claims.store(u64::MAX, Relaxed);
        }
        if self.depth.adapts() && depth * DEPTHS_HELD < slots.len() {
            let oldest = slots.loaded().checked_sub((depth * (DEPTHS_HELD - 1)) as u64);
            oldest.into_iter().for_each(|count| self.wait_for_slot(slots.slot(count)));
        }
        self.budget = depth - (slots.loaded() - slots.claimed()) as usize;
        self.depth.count(self.budget);
    }

    /// For a quarter of them, so that the threads take turns in long runs.
    fn wait_for_slots(&self) {
        let slots = self.loader.slots();
        for ahead in [slots.len() / 4, 0] {
            self.wait_for_slot(slots.slot(slots.loaded() + ahead as u64));
        }
    }

    fn wait_for_slot(&self, slot: usize) {
        let slots = self.loader.slots();
        if !slots.is_vacant(slot) {
            self.shared.wanted_slot.store(slot, Relaxed);
            self.wait_until(&mut || slots.is_vacant(slot));
            self.shared.wanted_slot.store(NOT_WANTED, Relaxed);
        }
    }

    fn wait_until(&self, has_room: Condition) {
        let _waiting = Waiting::ForRoom.begin();
        self.shared.saturation.report();
        self.sleeper.wait_for_room(has_room);
    }
}

impl<J, O> Drop for Start<J, O> {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Release);
        self.arrival.wake();
        self.shared.collector.nudge();
    }
}

/// The jobs that fall to one worker.
pub(super) struct Share<J, O> {
    hand: Hand<J, O>,
    shared: Arc<Shared>,
}

impl<J, O> Share<J, O> {
    /// Leaves each result on the belt. With `may_hoard`, several quick jobs leave the hand at once, which saves an atomic
    /// exchange for each.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn work_in_place(self, may_hoard: bool, mut work: impl FnMut(u64, J, Emptied<O>)) {
        let (numbers, collector) = (&self.shared.numbers[..], self.shared.collector.clone());
        self.for_each(
            may_hoard,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |job, emptied| {
                work(numbers[emptied.slot].load(Relaxed), job, emptied);
                collector.ring();
            },
        );
    }

    /// Frees each slot before its job is begun, so that any number of jobs can pass a slow one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take_away(self, mut work: impl FnMut(u64, Turn, J)) {
        let shared = &*self.shared;
        self.for_each(
            false,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |job, emptied| {
                let (slot, number) = (emptied.slot, shared.numbers[emptied.slot].load(Relaxed));
                let turn = shared.turns.get(slot).map_or(Turn::NONE, |turn| Turn::from_bits(turn.load(Relaxed)));
                emptied.vacate();
                shared.note_vacated(slot);
                work(number, turn, job);
            },
        );
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn for_each(&self, may_hoard: bool, mut each: impl FnMut(J, Emptied<O>)) {
        let (mut most, mut damper) = (1, self.shared.queues.damper());
        while let Some(claimed) = self.claim(most) {
            let (start, mut begun) = (Instant::now(), 0);
            let at_once = if may_hoard { (most / 16).clamp(1, LARGEST_HOARD) } else { 1 };
            while let Some(drawn) = self.hand.draw(at_once) {
                for (job, emptied) in drawn {
                    each(job, emptied);
                    begun += 1;
                }
            }
            let at_this_pace = begun * CLAIM.as_nanos() as u64 / (start.elapsed().as_nanos() as u64).max(1);
            damper.pause_after(claimed, most / 2);
            most = (at_this_pace as usize).min(2 * most).clamp(1, LARGEST_CLAIM);
        }
    }

    /// Waits for jobs, and returns how many are now in the hand. `None` is the end.
    #[inline(never)]
    fn claim(&self, most: usize) -> Option<usize> {
        let _waiting = Waiting::ForItems.begin();
        let (shared, slots, mut claimed) = (&*self.shared, self.hand.slots(), 0);
        let mut settle = || {
            let is_closed = shared.is_closed.load(Acquire);
            claimed = Some(self.hand.claim(most)).filter(|&jobs| jobs > 0).unwrap_or_else(|| self.hand.steal());
            claimed > 0 || is_closed
        };
        let try_to_settle = &mut || match shared.idle_worker.try_lock() {
            Err(TryLockError::WouldBlock) => false,
            _locked => settle(),
        };
        if !bell::poll(shared.queues.patience, try_to_settle) {
            let sleeper = lock(&shared.idle_worker);
            while !settle() {
                shared.saturation.end();
                sleeper.sleep_until(&mut || slots.loaded() > slots.claimed() || shared.is_closed.load(Acquire));
            }
        }
        if slots.claimed() >= shared.wanted_claims.load(Relaxed) {
            shared.room.wake();
        }
        if claimed == 0 {
            shared.saturation.end();
        }
        (claimed > 0).then_some(claimed)
    }
}

/// The collector's end, where results are left on the belt.
pub(super) struct End<J, O> {
    unloader: Unloader<J, O>,
    shared: Arc<Shared>,
}

impl<J, O> End<J, O> {
    pub fn collect(self, mut rest: Rest, mut next: impl Consumer<O>) {
        let Self { mut unloader, shared } = self;
        let (shared, numbers) = (&*shared, &shared.numbers[..]);
        let is_finished = |unloader: &Unloader<J, O>| shared.is_closed.load(Acquire) && unloader.is_empty();
        while !is_finished(&unloader) {
            let taken = unloader.unload(
                |slot| numbers[slot].load(Relaxed),
                #[cfg_attr(not(debug_assertions), inline(always))]
                |slot, number, result| {
                    shared.note_vacated(slot);
                    if let Some(item) = result {
                        next.push(number, item);
                    }
                },
            );
            rest.after(taken, &mut || unloader.has_result() || is_finished(&unloader));
        }
    }
}
