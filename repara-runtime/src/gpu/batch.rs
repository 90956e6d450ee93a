//! The arguments of the items that go to the device together, and their way into an item and out of it.

#![allow(unsafe_code, reason = "it reaches into futures that wait")]

use super::types::{Data, Plain};
use crate::constants::PREFETCH_DISTANCE;
use crate::scheduler::{Next, Slots};
use std::ops::Range;

/// Of a batch's own slices, and of all else that is copied for it.
pub(super) const MOST_BYTES: usize = 64 << 20;

/// One argument's values.
#[derive(Clone, Default)]
pub(super) struct Column {
    pub values: Vec<u8>,
    /// For slices: a `u64` for where each one ends among the elements.
    pub ends: Vec<u8>,
    elements: u64,
}

pub struct Batch {
    pub(super) columns: Vec<Column>,
    pub(super) calls: Vec<*mut ()>,
    slice_bytes: usize,
}

impl Batch {
    pub(super) fn new(arguments: usize, items: usize) -> Self {
        Self { columns: vec![Column::default(); arguments], calls: Vec::with_capacity(items), slice_bytes: 0 }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.slice_bytes >= MOST_BYTES
    }

    #[inline(always)]
    pub fn put<T: Data>(&mut self, at: usize, argument: &T) {
        let column = &mut self.columns[at];
        let before = column.values.len();
        argument.put(&mut column.values);
        if let Some(length) = argument.length() {
            column.elements += length as u64;
            column.elements.put(&mut column.ends);
            self.slice_bytes += column.values.len() - before;
        }
    }
}

/// What an item keeps while it waits for the device.
pub struct Call<A, P, T> {
    pub arguments: A,
    put: P,
    /// Without one, the item makes the call itself.
    pub result: Option<T>,
}

/// A farm's `Call`, without its types.
#[derive(Clone, Copy)]
pub(super) struct Courier {
    /// Adds the calls of the items at these places that are away, until the batch is full, and gives those items their `Next`.
    /// They must be this thread's, with such a call at the offset.
    pub load: unsafe fn(&mut Batch, (Slots, &mut Range<usize>), usize, Next),
    /// Takes a batch that it has loaded, and returns the outer arguments of its first call.
    pub load_outer: unsafe fn(&Batch) -> Batch,
    /// Takes a batch that it has loaded, and the device's results, followed by whether each has given up. Returns how many
    /// of those are sure to be the CPU's.
    pub deliver: unsafe fn(&Batch, &[u8]) -> usize,
}

impl<A, P: Fn(&mut Batch, &A, bool), T: Plain> Call<A, P, T> {
    pub(super) const COURIER: Courier =
        Courier { load: Self::load, load_outer: Self::load_outer, deliver: Self::deliver };

    #[inline(always)]
    pub fn new(arguments: A, put: P) -> Self {
        Self { arguments, put, result: None }
    }

    unsafe fn load(batch: &mut Batch, (slots, places): (Slots, &mut Range<usize>), offset: usize, next: Next) {
        for place in places {
            // SAFETY: the caller vouches for the item.
            unsafe {
                let slot = slots.at(place);
                slot.prefetch(PREFETCH_DISTANCE * slots.stride, slots.stride);
                if slot.next().stage() == Next::AWAY {
                    slot.set_next(next);
                    let call = slot.0.byte_add(offset).cast::<Self>();
                    (call.as_ref().put)(batch, &call.as_ref().arguments, false);
                    batch.calls.push(call.as_ptr().cast());
                }
            }
            if batch.is_full() {
                return;
            }
        }
    }

    unsafe fn load_outer(batch: &Batch) -> Batch {
        // SAFETY: its item is still this thread's.
        let (call, mut outer) = (unsafe { &*batch.calls[0].cast::<Self>() }, Batch::new(batch.columns.len(), 0));
        (call.put)(&mut outer, &call.arguments, true);
        outer
    }

    unsafe fn deliver(batch: &Batch, output: &[u8]) -> usize {
        let (items, mut count) = (batch.calls.len(), 0);
        let (values, flags) = output.split_at(output.len() - items);
        for ((call, value), &has_given_up) in batch.calls.iter().zip(values.chunks(values.len() / items)).zip(flags) {
            let result = (has_given_up == 0).then(|| T::take(value, &mut 0)).filter(|result| !result.has_nan());
            count += usize::from(result.is_some());
            // SAFETY: its item is still this thread's.
            unsafe { (*call.cast::<Self>()).result = result };
        }
        count
    }
}
