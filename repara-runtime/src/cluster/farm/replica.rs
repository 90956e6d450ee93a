//! `on_the_fly` on a cluster: each key's successive windows go to successive workers. A worker keeps the last window of
//! each key that it ran, and with the next one it is sent only the values that it lacks.

#![allow(unsafe_code, reason = "it asks the emitter for its windows' shape")]

use super::shipped::Shipped;
use crate::cluster::wire::{self, Result};
use crate::iteration::locals::Locals;
use crate::iteration::on_the_fly::OnTheFly;
use crate::sys::unwind::Cleanup;
use crate::window::Window;
use foldhash::HashMap;
use std::hash::Hash;
use std::marker::PhantomData;

/// The end of a window, after its key and its index: all of it, or what follows the worker's last window of the key.
pub(super) type Update<K, T> = (K, usize, Vec<T>);

/// The windows of a farm, which are `Replicas<(), ()>` if it has none.
pub struct Replicas<K, T> {
    size: usize,
    slide: usize,
    types: PhantomData<fn(K, T) -> (K, T)>,
}

impl Replicas<(), ()> {
    pub const NONE: Self = Self { size: 0, slide: 0, types: PhantomData };
}

impl<K: Hash + Eq + Clone, T: Clone> Replicas<K, T> {
    /// # Safety
    /// The loop hasn't begun.
    pub unsafe fn of(emitter: &OnTheFly<K, T>) -> Self {
        // SAFETY: the loop hasn't begun, so no thread is using the windows.
        let (size, slide) = unsafe { emitter.size_and_slide() };
        Self { size, slide, types: PhantomData }
    }
}

/// One worker's windows, at both ends of the link.
pub struct Replica<K, T> {
    size: usize,
    slide: usize,
    /// One worker's windows overlap, so it pays to keep them.
    is_kept: bool,
    /// In the first process, the index of each key's last window that the worker was sent.
    sent: HashMap<K, usize>,
    /// On the host, the values of that window, and what the latest window borrows from.
    held: HashMap<K, Vec<T>>,
    current: Option<Update<K, T>>,
}

impl<K, T> Replica<K, T> {
    fn new((size, slide, is_kept): (usize, usize, bool)) -> Self {
        Self { size, slide, is_kept, sent: HashMap::default(), held: HashMap::default(), current: None }
    }
}

impl<K: Hash + Eq + Clone, T> Replica<K, T> {
    /// What the worker lacks of `window`.
    pub(super) fn lacking<'a>(&self, window: &'a Window<K, T>) -> &'a [T] {
        let new =
            self.sent.get(window.key()).map_or(self.size, |last| (window.index() - last).saturating_mul(self.slide));
        &window[self.size.saturating_sub(new)..]
    }

    pub(super) fn note_sent(&mut self, window: &Window<K, T>) {
        match self.sent.get_mut(window.key()) {
            Some(last) => *last = window.index(),
            None => self.sent.extend(self.is_kept.then(|| (window.key().clone(), window.index()))),
        }
    }

    pub(super) fn apply(&mut self, update: Update<K, T>) -> Window<'_, K, T> {
        let (key, index, values) = self.current.insert(update);
        if !self.is_kept {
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

impl<K, T> Locals for Replicas<K, T> {
    type Part = Replica<K, T>;

    fn split(&mut self, workers: usize) -> Vec<Self::Part> {
        let is_kept = self.slide.saturating_mul(workers) < self.size;
        (0..workers).map(|_| Replica::new((self.size, self.slide, is_kept))).collect()
    }

    fn merge(&mut self, replicas: Vec<Self::Part>, cleanup: &mut Cleanup) {
        cleanup.attempt(|| drop(replicas));
    }
}

/// The windows themselves stay with the emitter.
impl<K, T> Shipped for Replicas<K, T> {
    type Common = ();

    fn put_out(replica: &Replica<K, T>, out: &mut Vec<u8>) -> Result<()> {
        wire::put(&(replica.size, replica.slide, replica.is_kept), out)
    }

    fn take_out((): &(), input: &mut &[u8]) -> Result<Replica<K, T>> {
        wire::take(input).map(Replica::new)
    }
}
