//! The queue that on-demand workers share.
//!
//! A worker claims about [`CLAIM`] of work at a time, oldest first: one slow item, or many quick ones. What it has not
//! begun stays in its *hand*, where a worker that finds the queue empty can steal it, so nothing is stuck behind a
//! straggler. Hands are filled only under the queue's lock. So one idle worker can hold that lock, find every hand
//! empty, and sleep on the queue alone, while the other idle workers sleep on the lock.

use crate::bell::{self, Patience};
use crate::halt::lock;

use crate::queue::{Inbox, Sender, Settings};
use crossbeam_utils::CachePadded;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CLAIM: Duration = Duration::from_micros(20);
const LARGEST_CLAIM: usize = 256;

pub(super) struct Pool<T> {
    queue: CachePadded<Mutex<Inbox<T>>>,
    hands: Vec<CachePadded<Mutex<VecDeque<T>>>>,
    patience: Patience,
    /// A worker may take several quick items out of its hand at once, which saves locking it for each.
    may_hoard: bool,
}

impl<T> Pool<T> {
    pub fn new(queues: Settings, workers: usize, may_hoard: bool) -> (Sender<T>, Arc<Self>) {
        let (sender, inbox) = queues.channel();
        let hands = (0..workers).map(|_| CachePadded::default()).collect();
        (
            sender,
            Arc::new(Self { queue: CachePadded::new(Mutex::new(inbox)), hands, patience: queues.patience, may_hoard }),
        )
    }

    pub fn share(self: &Arc<Self>, worker: usize) -> Share<T> {
        Share {
            pool: self.clone(),
            worker,
            in_hand: 0,
            hoard: Vec::new(),
            most_hoarded: 0,
            begun: 0,
            since: Instant::now(),
        }
    }

    /// The item to begin with, and how many more are in the worker's hand.
    fn claim(&self, queue: &mut Inbox<T>, worker: usize, most: usize) -> Option<(T, usize)> {
        let mut hand = lock(&self.hands[worker]);
        let first = queue.receiver.try_recv_many(most, &mut *hand).or_else(|| {
            self.hands[worker + 1..].iter().chain(&self.hands[..worker]).find_map(|other| {
                let mut other = lock(other);
                let half = other.len().div_ceil(2);
                hand.extend(other.drain(..half));
                hand.pop_front()
            })
        })?;
        Some((first, hand.len()))
    }
}

/// The items that fall to one worker.
pub(super) struct Share<T> {
    pool: Arc<Pool<T>>,
    worker: usize,
    /// Fewer, if some were stolen.
    in_hand: usize,
    /// Out of reach of thieves, latest first.
    hoard: Vec<T>,
    most_hoarded: usize,
    /// Items begun since the last claim, and when that was.
    begun: usize,
    since: Instant,
}

impl<T> Share<T> {
    fn claim(&mut self) -> Option<T> {
        let at_this_pace = self.begun as u128 * CLAIM.as_nanos() / self.since.elapsed().as_nanos().max(1);
        let most = (at_this_pace as usize).min(2 * self.begun).clamp(1, LARGEST_CLAIM);
        let (pool, mut claimed) = (&*self.pool, None);
        let mut settle = |queue: &mut Inbox<T>| {
            let finished = queue.receiver.is_finished();
            claimed = pool.claim(queue, self.worker, most);
            claimed.is_some() || finished
        };
        if !bell::poll(pool.patience, || pool.queue.try_lock().is_ok_and(|mut queue| settle(&mut queue))) {
            let mut queue = lock(&pool.queue);
            while !settle(&mut queue) {
                queue.sleeper.sleep_until(|| queue.receiver.has_items() || queue.receiver.is_finished());
            }
        }
        let first;
        (first, self.in_hand) = claimed?;
        self.most_hoarded = if pool.may_hoard { most / 8 } else { 0 };
        (self.begun, self.since) = (1, Instant::now());
        Some(first)
    }

    fn draw(&mut self) -> Option<T> {
        if self.in_hand > 0 {
            let mut hand = lock(&self.pool.hands[self.worker]);
            if let Some(item) = hand.pop_front() {
                let hoarded = self.most_hoarded.min(hand.len());
                if hoarded > 0 {
                    self.hoard.extend(hand.drain(..hoarded).rev());
                }
                (self.in_hand, self.begun) = (hand.len(), self.begun + 1 + hoarded);
                return Some(item);
            }
        }
        self.claim()
    }
}

impl<T> Iterator for Share<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.hoard.pop().or_else(|| self.draw())
    }
}
