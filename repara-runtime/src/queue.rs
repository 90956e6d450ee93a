//! A bounded queue from one thread to another, on which both can sleep.
//!
//! Every item is published at once, so none waits for a later one. A full sender resumes only when a quarter of the
//! queue is free, so that the two threads take turns in long runs.

use crate::bell::{Bell, Patience, Sleeper, Yielding};
use crate::damper::{Damper, LONG_RUN};
use crate::depth::Depth;
use crate::farm::Saturation;
use crate::options::{Options, Wait};
use crate::profile::Waiting;
use crate::{pace, ring};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

const LEAST_DEPTH: usize = 64;
const MOST_DEPTH: usize = 16_384;
/// Items that own more memory would fall out of the caches in a queue that deep.
const MOST_DEPTH_IF_OWNING: usize = 2048;
/// Items too large for `MOST_DEPTH` of them to fit in this get a shorter ring.
const RING_BYTES: usize = 1 << 20;
const RESERVED_BYTES: usize = 4096;
/// However many workers a farm has, it holds no more items than this by default.
const LONGEST_SPAN: usize = 1 << 18;
const TURNOVER: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    capacity: Option<usize>,
    pub patience: Patience,
    turnover: Duration,
}

impl Settings {
    pub fn of(options: &Options, is_crowded: bool) -> Self {
        // A real-time thread that spins can keep the one that it waits for off the core.
        let wait = if options.priorities.is_empty() { options.wait } else { Wait::Block };
        let yielding = if options.capacity.is_some() { Yielding::Warily } else { Yielding::Always };
        Self { capacity: options.capacity, patience: Patience::of(wait, is_crowded, yielding), turnover: TURNOVER }
    }

    /// For the queues into workers that each get their own items. One full queue stops the emitter and starves the other
    /// workers, so the more there are, the more slack each needs.
    pub fn directed(self, workers: usize) -> Self {
        Self { turnover: TURNOVER * workers.min(32) as u32, ..self }
    }

    /// Queues are deep enough, and cores scarce enough, that a consumer does well to let items gather.
    pub fn allow_naps(self) -> bool {
        self.capacity.is_none() && self.patience.shares_cores()
    }

    #[cfg(feature = "cluster")]
    pub fn is_fixed(self) -> bool {
        self.capacity.is_some()
    }

    pub fn capacity<T>(self) -> usize {
        let most = if std::mem::needs_drop::<T>() { MOST_DEPTH_IF_OWNING } else { MOST_DEPTH };
        self.capacity.unwrap_or_else(|| (RING_BYTES / size_of::<T>().max(1)).clamp(LEAST_DEPTH, most))
    }

    /// The most items that a farm holds between its emitter and its collector.
    pub fn span<T>(self, workers: usize) -> usize {
        let longest = if self.capacity.is_some() { 1 << 22 } else { LONGEST_SPAN };
        (workers * (self.capacity::<T>() + 1)).min(longest)
    }

    /// For the one queue that all of a farm's workers take from.
    pub fn shared_depth<T>(self, workers: usize) -> Depth {
        let most = self.capacity::<T>();
        Depth::new(self.capacity.unwrap_or((4 * workers).max(16).min(most)), most, self.turnover)
    }

    pub fn damper(self) -> Damper {
        Damper::new(self.patience, self.capacity.unwrap_or(MOST_DEPTH))
    }

    /// A queue whose items ring `arrival`.
    pub fn lane<T>(self, arrival: Bell) -> (Sender<T>, Receiver<T>) {
        self.lane_of(self.capacity.unwrap_or(LEAST_DEPTH), self.capacity::<T>(), arrival)
    }

    pub fn lane_of<T>(self, least: usize, most: usize, arrival: Bell) -> (Sender<T>, Receiver<T>) {
        let (ring, consumer) = ring::ring(most);
        let shared = Arc::new(Shared { closed: AtomicBool::new(false), resume_at: AtomicUsize::new(0) });
        let (sleeper, depth) = (Sleeper::new(self.patience), Depth::new(least, most, self.turnover));
        let receiver = Receiver { ring: consumer, room: sleeper.bell(), shared: shared.clone() };
        (Sender { ring, budget: least, arrival, farm: None, depth, sleeper, shared }, receiver)
    }

    pub fn channel<T>(self) -> (Sender<T>, Inbox<T>) {
        let sleeper = Sleeper::new(self.patience);
        let (sender, receiver) = self.lane(sleeper.bell());
        (sender, Inbox { receiver, sleeper, damper: self.damper(), run: 0 })
    }
}

struct Shared {
    /// Either end has been dropped.
    closed: AtomicBool,
    /// The length at which a waiting sender goes on.
    resume_at: AtomicUsize,
}

pub(crate) struct Sender<T> {
    ring: ring::Producer<T>,
    /// Items that can be sent before the receiver's position must be read again.
    budget: usize,
    arrival: Bell,
    /// Set on a queue into a farm.
    pub farm: Option<Saturation>,
    depth: Depth,
    sleeper: Sleeper,
    shared: Arc<Shared>,
}

impl<T> Sender<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn send(&mut self, item: T) {
        self.put(item);
        self.announce();
    }

    /// Publishes an item, but wakes nobody.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn put(&mut self, item: T) {
        if !self.ring.has_reserved() {
            self.reserve();
        }
        self.ring.push(item);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn announce(&self) {
        self.arrival.ring();
    }

    #[cold]
    fn reserve(&mut self) {
        if self.budget == 0 {
            self.wait_for_room();
        }
        let slots = self.budget.min((RESERVED_BYTES / size_of::<T>().max(1)).max(1));
        self.budget -= slots;
        self.ring.reserve(slots);
    }

    fn wait_for_room(&mut self) {
        let depth = self.depth.reviewed();
        let resume_at = depth - depth.div_ceil(4);
        let queued = || self.ring.len();
        if queued() > resume_at {
            self.farm.as_ref().map_or_else(pace::note_back_pressure, Saturation::report);
            let _waiting = Waiting::ForRoom.begin();
            self.arrival.nudge();
            self.shared.resume_at.store(resume_at, Ordering::Relaxed);
            self.sleeper.wait_for_room(&mut || queued() <= resume_at || self.shared.closed.load(Ordering::Acquire));
            // Receivers outlive their senders, even after a user's panic. Should one not, fail rather than hang.
            assert!(queued() <= resume_at, "a pipeline's thread ended before its input did");
        }
        self.budget = depth - queued();
        self.depth.count(self.budget);
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::Release);
        self.arrival.nudge();
    }
}

pub(crate) struct Receiver<T> {
    ring: ring::Consumer<T>,
    room: Bell,
    shared: Arc<Shared>,
}

impl<T> Receiver<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn try_recv(&mut self) -> Option<T> {
        let item = self.ring.pop()?;
        if self.room.has_sleeper() {
            self.offer_room();
        }
        Some(item)
    }

    #[inline]
    fn offer_room(&mut self) {
        let resume_at = self.shared.resume_at.load(Ordering::Relaxed);
        if self.ring.look() <= resume_at {
            self.room.wake();
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn peek(&mut self) -> Option<&T> {
        self.ring.peek()
    }

    #[inline]
    pub fn look(&mut self) -> usize {
        self.ring.look()
    }

    #[inline]
    pub fn has_items(&mut self) -> bool {
        self.ring.has_items()
    }

    /// The sender is gone and all that it sent has been taken.
    pub fn is_finished(&mut self) -> bool {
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
    receiver: Receiver<T>,
    sleeper: Sleeper,
    damper: Damper,
    /// The items that were there at the last look.
    run: usize,
}

impl<T> Inbox<T> {
    #[cold]
    fn wait(&mut self) {
        let _waiting = Waiting::ForItems.begin();
        self.damper.pause_after(self.run, LONG_RUN);
        self.sleeper.wait_until(&mut || self.receiver.has_items() || self.receiver.is_finished());
        self.run = self.receiver.ring.seen();
    }
}

impl<T> Iterator for Inbox<T> {
    type Item = T;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<T> {
        if self.receiver.ring.seen() == 0 {
            self.wait();
        }
        self.receiver.try_recv()
    }
}
