//! The collector of a stage: in which order its results go on. This is the ordering router.

#![allow(unsafe_code, reason = "it reads the slots' labels")]

use super::batch::{Batch, Batches, Ticket};

/// The order that a farm restores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// That in which the items came.
    Total,
    /// That order, within each key.
    ByKey,
    /// None.
    Any,
}

pub(super) struct Collector {
    pub order: Order,
    /// The results that wait for an earlier one.
    pub held: Batches,
}

impl Collector {
    pub fn new(order: Order) -> Self {
        Self { order, held: Batches::default() }
    }

    /// Notes the keys of items that enter the farm, since running them overwrites their labels.
    ///
    /// # Safety
    /// The items have begun, and no thread is running them.
    pub unsafe fn expect(&self, batch: &Batch) {
        if self.order == Order::ByKey {
            let mut keys = batch.buffer.keys.lock();
            keys.resize(batch.buffer.places, None);
            for place in batch.places.clone() {
                // SAFETY: the place is in the buffer, and its item is at rest.
                let next = unsafe { batch.buffer.slots.at(place).next() };
                keys[place] = (!next.has_ended()).then(|| next.key());
            }
        }
    }

    /// The next result that may go on, if the oldest item that it must wait for has the ticket `unfinished`.
    pub fn pop(&mut self, unfinished: Ticket) -> Option<Box<Batch>> {
        (self.held.first_ticket() < unfinished).then(|| self.held.pop())?
    }

    /// Under `ordered(key)`, takes out the results that no earlier item of their key is in front of. That cuts batches up.
    pub fn let_keys_pass<'a>(&mut self, unfinished: impl Iterator<Item = &'a Batch>) -> Vec<Box<Batch>> {
        if self.order != Order::ByKey || self.held.len() == 0 {
            return Vec::new();
        }
        let mut first_of_key = [Ticket::MAX; 256];
        for batch in unfinished {
            for (ticket, key) in (batch.ticket..).zip(&batch.buffer.keys.lock()[batch.places.clone()]) {
                if let Some(first) = key.map(|key| &mut first_of_key[usize::from(key)]) {
                    *first = ticket.min(*first);
                }
            }
        }
        let (mut held, mut passing) = (std::mem::take(&mut self.held), Vec::new());
        while let Some(batch) = held.pop() {
            let is_free = |key: &Option<u8>| key.is_none_or(|key| batch.ticket < first_of_key[usize::from(key)]);
            let are_free = Vec::from_iter(batch.buffer.keys.lock()[batch.places.clone()].iter().map(is_free));
            let mut rest = Some(batch);
            for row in are_free.chunk_by(|one, other| one == other) {
                let part;
                [part, rest] = rest.expect("the row is of its items").split(row.len());
                if row[0] { passing.extend(part) } else { self.held.extend(part) }
            }
        }
        passing
    }
}
