//! Deals each key's successive windows to successive workers.
//!
//! The emitter keeps the user's windows, as the plain loop would. A worker has a replica of the last window of each key
//! that it ran, and with the next one it is sent the values that it lacks. So a value reaches exactly the workers whose
//! windows hold it, in bulk, and at a time when they are about to read it.

use super::locals::Locals;
use super::router::{Dealer, Router};
use super::worker::Work;
use crate::flow::Flow;
use crate::halt::Cleanup;
use crate::key::Key;
use crate::recycle::{Returns, Spares};
use crate::window::{Window, Windows};
use foldhash::HashMap;
use std::hash::Hash;

/// Items that complete no window go to any worker, in runs that grow up to this while they come.
const LONGEST_RUN: usize = 64;

pub struct OnTheFly<'a, K, T> {
    windows: &'a mut Windows<K, T>,
    /// The first window of each key that was dealt since the threads started.
    first_dealt: HashMap<K, usize>,
    spares: Spares<Box<Update<K, T>>>,
    rota: Rota,
}

impl<'a, K, T> OnTheFly<'a, K, T> {
    pub(super) fn new(windows: &'a mut Windows<K, T>) -> Self {
        Self { windows, first_dealt: HashMap::default(), spares: Spares::new(), rota: Rota::default() }
    }
}

#[derive(Default)]
struct Rota {
    worker: usize,
    left: usize,
    rounds: usize,
}

impl Rota {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self, workers: usize) -> usize {
        if self.left == 0 {
            self.worker = (self.worker + 1) % workers;
            self.rounds += usize::from(self.worker == 0);
            self.left = self.rounds.clamp(1, LONGEST_RUN);
        }
        self.left -= 1;
        self.worker
    }
}

/// The end of a window: all of it, or what follows the owner's last window of the key.
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Update<K, T> {
    key: K,
    index: usize,
    values: Vec<T>,
}

pub struct Replica<K, T> {
    size: usize,
    /// Windows of one owner overlap, so it pays to keep them.
    overlap: bool,
    held: HashMap<K, Vec<T>>,
    /// What the latest window borrows from.
    current: Option<Box<Update<K, T>>>,
    /// None on another host.
    returns: Option<Returns<Box<Update<K, T>>>>,
}

impl<K, T> Replica<K, T> {
    pub(super) fn new(size: usize, overlap: bool, returns: Option<Returns<Box<Update<K, T>>>>) -> Self {
        Self { size, overlap, held: HashMap::default(), current: None, returns }
    }

    #[cfg(feature = "cluster")]
    pub(super) fn shape(&self) -> (usize, bool) {
        (self.size, self.overlap)
    }
}

impl<K: Hash + Eq + Clone, T> Replica<K, T> {
    fn apply(&mut self, update: Box<Update<K, T>>) -> Window<'_, K, T> {
        let Update { key, index, values } = &mut **self.current.insert(update);
        if !self.overlap {
            return Window::new(key, *index, values);
        }
        if !self.held.contains_key(key) {
            // With a quarter to spare, keeping the values in a row costs little beside reading them.
            self.held.insert(key.clone(), Vec::with_capacity(self.size + self.size / 4));
        }
        let held = self.held.get_mut(key).expect("it was just inserted");
        if held.len() + values.len() > held.capacity() {
            held.drain(..held.len() + values.len() - self.size);
        }
        held.append(values);
        Window::new(key, *index, &held[held.len() - self.size..])
    }
}

impl<K, T> Locals for OnTheFly<'_, K, T> {
    type Part = Replica<K, T>;

    fn split(&mut self, workers: usize) -> Vec<Self::Part> {
        let (size, slide) = self.windows.size_and_slide();
        let overlap = slide.saturating_mul(workers) < size;
        (0..workers).map(|_| Replica::new(size, overlap, Some(self.spares.returns()))).collect()
    }

    fn merge(&mut self, replicas: Vec<Self::Part>, cleanup: &mut Cleanup) {
        cleanup.attempt(|| drop(replicas));
    }
}

impl<K: Hash + Eq + Clone, T: Clone, R> Router<(K, T, R)> for OnTheFly<'_, K, T> {
    type Job = (Option<Box<Update<K, T>>>, R);
    const KEEPS_STATE_WHOLE: bool = true;

    /// Windows that were run without the threads have left the replicas behind.
    fn restart(&mut self) {
        self.first_dealt.clear();
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deal(&mut self, (key, value, rest): (K, T, R), dealer: &mut impl Dealer<Self::Job>) {
        let (workers, (size, slide)) = (dealer.workers(), self.windows.size_and_slide());
        let Some(window) = self.windows.push(key, value) else {
            return dealer.run(self.rota.next(workers), (None, rest));
        };
        let (key, index, since_last) = (window.key(), window.index(), slide.saturating_mul(workers));
        let first = self.first_dealt.get(key).copied();
        let lacking = if first.is_some_and(|first| index - first >= workers) { since_last.min(size) } else { size };
        let mut update =
            self.spares.take().unwrap_or_else(|| Box::new(Update { key: key.clone(), index, values: Vec::new() }));
        update.key.clone_from(key);
        update.index = index;
        update.values.clear();
        update.values.extend_from_slice(&window[size - lacking..]);
        if first.is_none() && since_last < size {
            self.first_dealt.insert(key.clone(), index);
        }
        dealer.run((index % workers + Key::of(key).owner(workers)) % workers, (Some(update), rest));
    }

    /// Where order was relaxed, a later window may still be wanted, and it builds on this one.
    fn discard((update, _): Self::Job, replica: &mut Self::Part) {
        if let Some(update) = update {
            replica.apply(update);
        }
    }
}

/// A statement that takes the rest of the item, and the window that it completed.
pub struct OnWindow<W>(pub(super) W);

impl<'w, K: Hash + Eq + Clone, T: Clone, R, L, O, X, W> Work<(K, T, R), OnTheFly<'w, K, T>, L, X> for OnWindow<W>
where
    W: Fn(R, Option<Window<'_, K, T>>, &mut L) -> Flow<O, X>,
{
    type Out = O;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn on_job(&self, job: (Option<Box<Update<K, T>>>, R), replica: &mut Replica<K, T>, locals: &mut L) -> Flow<O, X> {
        let (update, rest) = job;
        if let Some((done, returns)) = replica.current.take().zip(replica.returns.as_mut()) {
            returns.give(done);
        }
        let window = update.map(|update| replica.apply(update));
        (self.0)(rest, window, locals)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn on_item(&self, (key, value, rest): (K, T, R), router: &mut OnTheFly<'w, K, T>, locals: &mut L) -> Flow<O, X> {
        (self.0)(rest, router.windows.push(key, value), locals)
    }
}
