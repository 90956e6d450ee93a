//! Deals each key's successive windows to successive workers, and multicasts a value to all whose windows hold it.

use super::locals::Locals;
use super::router::{Dealer, Router};
use crate::Partition;
use crate::halt::Cleanup;
use crate::window::{Place, Window, Windows};
use std::hash::Hash;
use std::mem;

pub struct OnTheFly<'a, K, T> {
    windows: &'a mut Windows<K, T>,
    copies: Vec<(usize, K, T)>,
}

impl<'a, K, T> OnTheFly<'a, K, T> {
    pub(super) fn new(windows: &'a mut Windows<K, T>) -> Self {
        Self { windows, copies: Vec::new() }
    }
}

pub struct Push<K, T, R> {
    key: K,
    value: T,
    /// None in a farm of one, whose worker has the whole of the windows.
    place: Option<Place>,
    /// The rest of the item. Only the first owner gets it, and the others merely store the value.
    rest: Option<R>,
}

impl<K: Hash + Eq, T, R> Push<K, T, R> {
    /// Returns what the statement needs, if this worker is to run it.
    #[inline]
    pub(super) fn store(self, replica: &mut Windows<K, T>) -> Option<(R, Option<Window<'_, K, T>>)> {
        let window = match self.place {
            Some(place) => replica.push_at(place, self.key, self.value, self.rest.is_some()),
            None => replica.push(self.key, self.value),
        };
        Some((self.rest?, window))
    }
}

impl<K: Hash + Eq + Clone, T: Clone> Locals for OnTheFly<'_, K, T> {
    type Part = Windows<K, T>;

    fn split(&mut self, workers: usize) -> Vec<Self::Part> {
        match workers {
            1 => vec![mem::replace(self.windows, self.windows.empty())],
            _ => self.windows.replicate(workers),
        }
    }

    fn merge(&mut self, mut replicas: Vec<Self::Part>, cleanup: &mut Cleanup) {
        match &mut replicas[..] {
            [only] => mem::swap(only, self.windows),
            _ => cleanup.attempt(|| self.windows.gather(replicas)),
        }
    }
}

impl<K: Hash + Eq + Clone, T: Clone, R> Router<(K, T, R)> for OnTheFly<'_, K, T> {
    type Job = Push<K, T, R>;

    #[inline]
    fn deal(&mut self, item: (K, T, R), dealer: &mut impl Dealer<Self::Job>) {
        if dealer.workers() == 1 {
            return dealer.run(0, Self::whole(item));
        }
        let (key, value, rest) = item;
        let (place, first) = self.windows.assign(&key, &value, dealer.workers(), &mut self.copies);
        // Inline, the statement runs within `run`, and may panic. By then every owner must have the value.
        while let Some((owner, key, value)) = self.copies.pop() {
            dealer.tell(owner, Push { key, value, place: Some(place), rest: None });
        }
        dealer.run(first, Push { key, value, place: Some(place), rest: Some(rest) });
    }

    #[inline(always)]
    fn whole((key, value, rest): (K, T, R)) -> Self::Job {
        Push { key, value, place: None, rest: Some(rest) }
    }

    /// The value has been counted, so it must be stored: later windows hold it.
    fn discard(job: Self::Job, replica: &mut Self::Part) {
        job.store(replica);
    }
}
