//! The pieces of a relay in the program's order, and which of them runs next. Like the scheduler, this is plain data behind
//! a lock: it reads no clock, and wakes no thread.

#![allow(unsafe_code, reason = "it reads the header, for which the lock around it answers")]

use super::course::{Buffer, Course, Leg, Progress};
use crate::engine::shape::Settings;
use crate::engine::shuffle::Shuffle;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// A piece takes about so many nanoseconds. Claiming it twice costs up to 2 µs between distant cores.
pub(super) const PIECE_TIME: f64 = 150e3;
/// A short loop is cut into equal pieces, which then mostly end in order. More of them cost more claims, and fewer leave
/// threads idle at the end. The best for each worker is about the square root of its share over this time.
const ROUND: f64 = 8e3;
/// A piece that has run for so many nanoseconds is overdue.
const OVERDUE: u64 = 3 * PIECE_TIME as u64;
/// A buffer stays in its core's second-level cache.
const BUFFER_BYTES: usize = 192 << 10;
/// No piece is begun behind so many others for each worker.
const DEPTH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It was left over from a piece that was interrupted.
    Waiting,
    InFarm {
        worker: usize,
        since: u64,
        is_overdue: bool,
    },
    /// It waits for the last stage.
    Finished,
}

/// Items in a row, which are never none.
#[derive(Clone)]
pub(super) struct Piece<'a> {
    pub buffer: Arc<dyn Buffer + 'a>,
    /// That of the item in the buffer's place 0.
    pub first_number: u64,
    pub places: Range<usize>,
}

impl Piece<'_> {
    pub fn number_at(&self, place: usize) -> u64 {
        self.first_number + place as u64
    }

    fn number(&self) -> u64 {
        self.number_at(self.places.start)
    }

    /// Keeps the places from `place` on, and returns those before it.
    fn split_off_front(&mut self, place: usize) -> Self {
        Self { places: std::mem::replace(&mut self.places.start, place)..place, ..self.clone() }
    }
}

pub(super) struct Task<'a> {
    pub leg: Leg,
    pub piece: Piece<'a>,
    /// The last stage's turn counts as one more worker.
    pub worker: usize,
    /// Under a shuffle, how long the thread pauses after it.
    pub delay: Duration,
}

pub(super) struct Queue<'a> {
    course: &'a dyn Course,
    /// By the worker.
    progress: Arc<[Progress]>,
    /// A piece that is in the last stage isn't among them.
    pieces: VecDeque<(Piece<'a>, Phase)>,
    /// In both, the latest to be given back is last. A thread mostly gets its own again so, which is in its cache.
    spare: Vec<Arc<dyn Buffer + 'a>>,
    free_workers: Vec<usize>,
    is_turn_taken: bool,
    places: usize,
    /// The nanoseconds for an item in the farm, and in the last stage.
    costs: [f64; 2],
    shuffle: Option<Shuffle>,
    next_number: u64,
    /// The items from this one on are dropped.
    pub cutoff: u64,
    /// The header may have more values, and they are wanted.
    pub is_reading: bool,
    pub is_exhausted: bool,
    /// The items that have ended, and the nanoseconds that they have taken.
    pub ended: u64,
    pub work: u64,
}

impl<'a> Queue<'a> {
    /// There is one more `progress` than the farm has workers. An item is expected to `cost` so many nanoseconds.
    ///
    /// # Safety
    /// Nothing else uses the header while the queue lives.
    pub unsafe fn new(course: &'a dyn Course, progress: Arc<[Progress]>, cost: f64, settings: &Settings) -> Self {
        let workers = progress.len() - 1;
        // SAFETY: the caller answers for it.
        let share = unsafe { course.most_left() }.div_ceil(workers);
        let rounds = (share as f64 * cost / ROUND).sqrt().round().max(1.0) as usize;
        let places = settings.bounds.as_ref().map_or(share.div_ceil(rounds), |most| most[0] / (DEPTH * workers + 1));
        Self {
            course,
            progress,
            pieces: VecDeque::with_capacity(DEPTH * workers),
            spare: Vec::new(),
            free_workers: (0..workers).collect(),
            is_turn_taken: false,
            places: places.min(BUFFER_BYTES / course.bytes()).max(1),
            costs: [cost, 0.0],
            shuffle: settings.shuffle.map(Shuffle::new),
            next_number: 0,
            cutoff: u64::MAX,
            is_reading: true,
            is_exhausted: false,
            ended: 0,
            work: 0,
        }
    }

    pub fn workers(&self) -> usize {
        self.progress.len() - 1
    }

    pub fn is_over(&self) -> bool {
        !self.is_reading && self.pieces.is_empty() && !self.is_turn_taken
    }

    /// Whether every item before this one, which is in the farm, has ended.
    pub fn is_oldest(&self, number: u64) -> bool {
        !self.is_turn_taken && self.pieces.front().is_none_or(|(piece, _)| piece.number() >= number)
    }

    /// Up to which place the oldest piece can run the last stage now. Unless it is overdue, that is left to its own thread.
    fn ready_for_last_stage(&self) -> Option<usize> {
        let (piece, phase) = self.pieces.front().filter(|_| !self.is_turn_taken)?;
        let end = match *phase {
            Phase::Finished => piece.places.end,
            Phase::InFarm { worker, is_overdue: true, .. } => self.progress[worker].place().min(piece.places.end - 1),
            Phase::InFarm { .. } | Phase::Waiting => return None,
        };
        (end > piece.places.start).then_some(end)
    }

    pub fn has_work_for_last_stage(&self) -> bool {
        self.ready_for_last_stage().is_some()
    }

    fn oldest_waiting(&self) -> Option<usize> {
        self.pieces.iter().position(|&(_, phase)| phase == Phase::Waiting)
    }

    pub fn has_work_for_farm(&self) -> bool {
        let next = self.oldest_waiting().or(self.is_reading.then_some(self.pieces.len()));
        !self.free_workers.is_empty() && next.is_some_and(|at| at < DEPTH * self.workers())
    }

    pub fn claim(&mut self, now: u64) -> Option<Task<'a>> {
        let (leg, piece, worker) = self.claim_last_stage().or_else(|| self.claim_farm(now))?;
        self.progress[worker].begin(piece.places.start, piece.places.end);
        Some(Task { leg, piece, worker, delay: self.shuffle.as_mut().map(Shuffle::delay).unwrap_or_default() })
    }

    fn claim_last_stage(&mut self) -> Option<(Leg, Piece<'a>, usize)> {
        let (end, (oldest, _)) = (self.ready_for_last_stage()?, self.pieces.front_mut()?);
        let piece = if end < oldest.places.end { oldest.split_off_front(end) } else { self.pieces.pop_front()?.0 };
        self.is_turn_taken = true;
        Some((if piece.number() < self.cutoff { Leg::Last } else { Leg::Cancel }, piece, self.workers()))
    }

    fn claim_farm(&mut self, now: u64) -> Option<(Leg, Piece<'a>, usize)> {
        let size = self.has_work_for_farm().then(|| self.size_of_piece())?;
        let at = self.oldest_waiting().or_else(|| self.read(size))?;
        let (waiting, _) = &mut self.pieces[at];
        if size < waiting.places.len() {
            let front = waiting.split_off_front(waiting.places.start + size);
            self.pieces.insert(at, (front, Phase::Waiting));
        }
        let (worker, (piece, phase)) = (self.free_workers.pop()?, &mut self.pieces[at]);
        *phase = Phase::InFarm { worker, since: now, is_overdue: false };
        Some((Leg::Farm, piece.clone(), worker))
    }

    fn size_of_piece(&mut self) -> usize {
        let measured = (PIECE_TIME / (self.costs[0] + self.costs[1])) as usize;
        self.shuffle.as_mut().map_or(measured, Shuffle::batch_size).clamp(1, self.places)
    }

    /// Adds a piece of new items, and returns where it is.
    fn read(&mut self, size: usize) -> Option<usize> {
        let buffer = self.spare.pop().unwrap_or_else(|| self.course.buffer(self.places));
        // SAFETY: see `new`. No piece is in a buffer that is spare.
        let (count, left) = unsafe { (buffer.read(size), self.course.most_left()) };
        self.is_exhausted = count < size || left == 0;
        self.is_reading = !self.is_exhausted;
        let piece = (count > 0).then(|| Piece { buffer, first_number: self.next_number, places: 0..count })?;
        self.next_number += count as u64;
        self.pieces.push_back((piece, Phase::Waiting));
        Some(self.pieces.len() - 1)
    }

    /// Ends a task that has taken `busy` nanoseconds. If it `has_left` the loop, the item that it stopped at has ended.
    pub fn finish(&mut self, Task { leg, mut piece, worker, .. }: Task<'a>, has_left: bool, busy: u64) {
        let place = self.progress[worker].place();
        let (count, cost) = (place - piece.places.start, &mut self.costs[usize::from(leg != Leg::Farm)]);
        // A higher cost holds at once, and a lower one is believed by steps.
        *cost = (busy as f64 / count.max(1) as f64).max(*cost / 4.0);
        self.work += busy;
        let left_at = has_left.then(|| piece.number_at(place));
        if leg == Leg::Farm {
            self.free_workers.push(worker);
            let is_own = |(_, phase): &(_, Phase)| matches!(*phase, Phase::InFarm { worker: own, .. } if own == worker);
            let at = self.pieces.iter().position(is_own).expect("it is in the farm");
            // The last stage may have taken its first items already.
            (piece, _) = self.pieces.remove(at).expect("it is there");
            let finished = piece.split_off_front(place);
            self.put(at, piece, Phase::Waiting);
            self.put(at, finished, Phase::Finished);
        } else {
            (self.is_turn_taken, self.ended) = (false, self.ended + count as u64);
            piece.places.start = place + usize::from(has_left);
            self.put(0, piece, Phase::Finished);
        }
        self.cut_off(left_at.unwrap_or(self.cutoff));
    }

    fn put(&mut self, at: usize, piece: Piece<'a>, phase: Phase) {
        if !piece.places.is_empty() {
            self.pieces.insert(at, (piece, phase));
        } else if Arc::strong_count(&piece.buffer) == 1 {
            self.spare.push(piece.buffer);
        }
    }

    /// A value that hasn't been used needs no drop, so those from `number` on are just forgotten.
    fn cut_off(&mut self, number: u64) {
        self.cutoff = self.cutoff.min(number);
        if self.cutoff == u64::MAX {
            return;
        }
        self.is_reading = false;
        self.pieces.retain(|(piece, phase)| {
            let is_cut_off = piece.number() >= self.cutoff;
            if let (true, Phase::InFarm { worker, .. }) = (is_cut_off, phase) {
                self.progress[*worker].interrupt();
            }
            !(is_cut_off && *phase == Phase::Waiting)
        });
    }

    /// Lets the items before a slow one go on without it, and those after it be dealt out anew once it has ended.
    pub fn interrupt_overdue(&mut self, now: u64) {
        for (_, phase) in &mut self.pieces {
            if let Phase::InFarm { worker, since, is_overdue } = phase
                && now > *since + OVERDUE
            {
                *is_overdue = true;
                self.progress[*worker].interrupt();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::Needs;
    use crate::sys::cores::Allowed;

    struct Endless;

    impl Course for Endless {
        fn bytes(&self) -> usize {
            64
        }

        fn buffer(&self, _: usize) -> Arc<dyn Buffer> {
            Arc::new(Self)
        }

        unsafe fn most_left(&self) -> usize {
            usize::MAX
        }
    }

    impl Buffer for Endless {
        unsafe fn read(&self, most: usize) -> usize {
            most
        }

        unsafe fn run(&self, _: Leg, _: u64, _: usize, _: &Progress) -> bool {
            unreachable!("the tests only sweep")
        }
    }

    fn with_queue(cost: f64, change: fn(&mut Settings), test: fn(Queue)) {
        crate::sys::sync::test(move || {
            let mut settings = Settings::new(Needs::new(Allowed { cores: Default::default(), parallelism: 2 }, 0));
            change(&mut settings);
            // SAFETY: the header has no state.
            test(unsafe { Queue::new(&Endless, (0..3).map(|_| Progress::default()).collect(), cost, &settings) });
        });
    }

    /// Returns how many items have run.
    fn run_next(queue: &mut Queue, nanoseconds_each: u64) -> Option<u64> {
        let (task, mut items) = (queue.claim(0)?, 0);
        queue.progress[task.worker].sweep(|_| (items += 1, false).1);
        queue.finish(task, false, items * nanoseconds_each);
        Some(items)
    }

    #[test]
    fn items_that_turn_slow_do_not_pile_up_behind_a_straggler() {
        with_queue(
            50.0,
            |_| {},
            |mut queue| {
                let (_straggler, overdue) = (queue.claim(0).unwrap(), queue.claim(0).unwrap());
                assert_eq!(overdue.piece.places.len(), 3000);
                queue.interrupt_overdue(2 * OVERDUE);
                queue.progress[overdue.worker].sweep(|_| false);
                queue.finish(overdue, false, 2 * OVERDUE);
                assert_eq!(
                    Vec::from_iter(std::iter::from_fn(|| run_next(&mut queue, 2 * OVERDUE))),
                    [1; 2 * DEPTH - 2]
                );
            },
        );
    }

    #[test]
    fn a_shuffle_varies_the_pieces_within_its_bound() {
        with_queue(
            f64::MAX,
            |settings| (settings.shuffle, settings.bounds) = (Some(1), Some(vec![70])),
            |mut queue| {
                let sizes = Vec::from_iter((0..200).filter_map(|_| run_next(&mut queue, 1)));
                assert_eq!((sizes.iter().min(), sizes.iter().max()), (Some(&1), Some(&10)));
            },
        );
    }
}
