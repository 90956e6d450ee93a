//! A bounded queue from one thread to another, on which both can sleep.
//!
//! Every item is published at once, so none waits for a later one. A full sender resumes only when a quarter of the
//! queue is free, so that the two threads take turns in long runs.

use crate::bell::{Bell, Patience, SHORT_RUN, Sleeper};
use crate::options::Options;
use crate::pace;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

const LEAST_DEPTH: usize = 64;
const MOST_DEPTH: usize = 16_384;
/// Items that own more memory would fall out of the caches in a queue that deep.
const MOST_DEPTH_IF_OWNING: usize = 2048;
/// Items too large for `MOST_DEPTH` of them to fit in this get a shorter ring.
const RING_BYTES: usize = 1 << 20;
const WARM_BYTES: usize = 4096;
/// A queue deepens when it turns over faster than this, and gets shallower when it takes eight times as long.
const TURNOVER: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    capacity: Option<usize>,
    pub patience: Patience,

    turnover: Duration,
}

impl Settings {
    pub fn of(options: &Options, is_crowded: bool) -> Self {
        Self { capacity: options.capacity, patience: Patience::of(options.wait, is_crowded), turnover: TURNOVER }
    }

    /// For the queues into workers that each get their own items. One full queue stops the emitter and starves the other
    /// workers, so the more there are, the more slack each needs.
    pub fn directed(self, workers: usize) -> Self {
        Self { turnover: TURNOVER * workers.min(32) as u32, ..self }
    }

    /// Queues are deep enough, and cores scarce enough, that a consumer does well to let items gather.
    pub fn allow_naps(self) -> bool {
        self.capacity.is_none() && self.patience == Patience::Yield
    }

    pub fn capacity<T>(self) -> usize {
        let most = if std::mem::needs_drop::<T>() { MOST_DEPTH_IF_OWNING } else { MOST_DEPTH };
        self.capacity.unwrap_or_else(|| (RING_BYTES / size_of::<T>().max(1)).clamp(LEAST_DEPTH, most))
    }

    /// A queue whose items ring `arrival`.
    pub fn lane<T>(self, arrival: Bell) -> (Sender<T>, Receiver<T>) {
        let most = self.capacity::<T>();
        let least = self.capacity.unwrap_or(LEAST_DEPTH);
        let (producer, consumer) = rtrb::RingBuffer::new(most);
        let shared = Arc::new(Shared { closed: AtomicBool::new(false), resume_at: AtomicUsize::new(0) });
        let sleeper = Sleeper::new(self.patience);
        let receiver = Receiver { ring: consumer, room: sleeper.bell(), shared: shared.clone() };
        let depth = Depth { now: least, least, most, turnover: self.turnover, sent: 0, since: Instant::now() };
        (Sender { ring: producer, budget: least, warm: 0, arrival, was_full: None, depth, sleeper, shared }, receiver)
    }

    pub fn channel<T>(self) -> (Sender<T>, Inbox<T>) {
        let sleeper = Sleeper::new(self.patience);
        let (sender, receiver) = self.lane(sleeper.bell());
        (sender, Inbox { receiver, sleeper, run: 0, left: 0 })
    }
}

fn warm_slots<T>() -> usize {
    (WARM_BYTES / size_of::<T>().max(1)).max(1)
}

struct Shared {
    /// Either end has been dropped.
    closed: AtomicBool,
    /// The length at which a waiting sender goes on.
    resume_at: AtomicUsize,
}

/// How much of the ring is used. Small items need thousands in flight to pay for a switch of threads; as many slow ones
/// would only hold memory and add delay.
struct Depth {
    now: usize,
    least: usize,
    most: usize,
    turnover: Duration,
    sent: usize,
    since: Instant,
}

impl Depth {
    fn review(&mut self) {
        if self.sent >= self.now && self.least < self.most {
            let reviewed = Instant::now();
            let turnover = reviewed - self.since;
            if turnover < self.turnover {
                self.now = self.most.min(self.now * 2);
            } else if turnover > 8 * self.turnover {
                self.now = self.least.max(self.now / 2);
            }
            (self.sent, self.since) = (0, reviewed);
        }
    }
}

pub(crate) struct Sender<T> {
    ring: rtrb::Producer<T>,
    /// Items that can be sent before the receiver's position must be read again.
    budget: usize,
    /// Those of them whose slots have been warmed.
    warm: usize,
    arrival: Bell,
    /// Raised whenever this has to wait for room.
    pub was_full: Option<Arc<AtomicBool>>,
    depth: Depth,
    sleeper: Sleeper,
    shared: Arc<Shared>,
}

impl<T> Sender<T> {
    #[inline(always)]
    pub fn send(&mut self, item: T) {
        if self.warm == 0 {
            self.warm();
        }
        self.warm -= 1;
        assert!(self.ring.push(item).is_ok(), "the budget never exceeds the ring's room");
        self.arrival.ring();
    }

    /// The next slots were last read by another core. Clearing them in one go fetches their cache lines side by side,
    /// where sending would wait for each in turn.
    #[cold]
    fn warm(&mut self) {
        if self.budget == 0 {
            self.wait_for_room();
        }
        self.warm = self.budget.min(warm_slots::<T>());
        self.budget -= self.warm;
        if let Ok(mut slots) = self.ring.write_chunk_uninit(self.warm) {
            let (first, second) = slots.as_mut_slices();
            [first, second].into_iter().for_each(|slots| slots.fill_with(MaybeUninit::zeroed));
        }
    }

    fn wait_for_room(&mut self) {
        self.depth.review();
        let resume_at = self.depth.now - self.depth.now.div_ceil(4);
        let queued = || self.depth.most - self.ring.slots();
        if queued() > resume_at {
            pace::note_back_pressure();
            self.was_full.iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
            self.arrival.nudge();
            self.shared.resume_at.store(resume_at, Ordering::Relaxed);
            self.sleeper.wait_until(|| queued() <= resume_at || self.shared.closed.load(Ordering::Acquire));
            // Receivers outlive their senders, even after a user's panic. Should one not, fail rather than hang.
            assert!(queued() <= resume_at, "a pipeline's thread ended before its input did");
        }
        self.budget = self.depth.now - queued();
        self.depth.sent = self.depth.sent.saturating_add(self.budget);
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::Release);
        self.arrival.nudge();
    }
}

pub(crate) struct Receiver<T> {
    ring: rtrb::Consumer<T>,
    room: Bell,
    shared: Arc<Shared>,
}

impl<T> Receiver<T> {
    #[inline]
    pub fn try_recv(&mut self) -> Option<T> {
        let item = self.ring.pop().ok()?;
        self.offer_room();
        Some(item)
    }

    /// Moves up to `most` items, and returns the first.
    pub fn try_recv_many(&mut self, most: usize, rest: &mut impl Extend<T>) -> Option<T> {
        let mut items = self.ring.read_chunk(self.len().min(most)).ok()?.into_iter();
        let first = items.next();
        rest.extend(items);
        self.offer_room();
        first
    }

    #[inline]
    fn offer_room(&self) {
        if self.room.has_sleeper() && self.len() <= self.shared.resume_at.load(Ordering::Relaxed) {
            self.room.wake();
        }
    }

    #[inline]
    pub fn peek(&self) -> Option<&T> {
        self.ring.peek().ok()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ring.slots()
    }

    #[inline]
    pub fn has_items(&self) -> bool {
        !self.ring.is_empty()
    }

    /// The sender is gone and all that it sent has been taken.
    pub fn is_finished(&self) -> bool {
        self.shared.closed.load(Ordering::Acquire) && !self.has_items()
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::Release);
        self.room.wake();
    }
}

/// The only input of a thread. As an iterator it waits for each item.
pub(crate) struct Inbox<T> {
    pub receiver: Receiver<T>,
    pub sleeper: Sleeper,
    /// The items that were there at the last look, and those of them not yet taken.
    run: usize,
    left: usize,
}

/// Something in each queued item to read ahead of time.
pub(crate) trait Numbered {
    fn number(&self) -> u64;
}

impl<I> Numbered for (u64, I) {
    fn number(&self) -> u64 {
        self.0
    }
}

impl<T: Numbered> Inbox<T> {
    #[cold]
    fn wait(&mut self) {
        if self.receiver.has_items() {
            self.sleeper.give_way_after(self.run + self.receiver.len());
        }
        self.sleeper.wait_until(|| self.receiver.has_items() || self.receiver.is_finished());
        self.run = self.receiver.len().min(warm_slots::<T>().max(SHORT_RUN));
        self.left = self.run.max(1);
        // As in `Sender::warm`, the cache lines then come side by side.
        if let Ok(items) = self.receiver.ring.read_chunk(self.run) {
            let (first, second) = items.as_slices();
            std::hint::black_box(first.iter().chain(second).fold(0, |all, item| all ^ item.number()));
        }
    }
}

impl<T: Numbered> Iterator for Inbox<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.left == 0 {
            self.wait();
        }
        self.left -= 1;
        self.receiver.try_recv()
    }
}
