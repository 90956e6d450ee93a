//! The items of one loop of a nest: their buffers, their numbers, and how many are in flight.

#![allow(unsafe_code, reason = "it frees memory that has held futures")]

use super::batch::{Batch, Buffer, ThreadMark};
use super::program::ProgramRef;
use super::slot::CACHE_LINE;
use crate::constants::BATCH_BYTES;
use crate::sys::unwind::Cleanup;
use std::alloc::Layout;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Level {
    /// It is known once the level's source has begun.
    pub program: Option<ProgramRef>,
    /// Neighbouring items may be with different threads, so no two slots share a cache line.
    pub has_lanes: bool,
    /// The highest of its nodes'.
    pub spread: usize,
    /// Each with the number of its places that are in use.
    buffers: Vec<(Arc<Buffer>, usize)>,
    /// Each with the thread that had it last. It is a stack, so a thread usually reuses its warm buffer.
    spare: Vec<(usize, ThreadMark)>,
    /// The places in use, so also those that a source is yet to fill.
    pub in_flight: usize,
    pub jobs: usize,
    pub next_number: u64,
}

impl Level {
    fn slot(&self) -> Layout {
        let layout = self.program.expect("the source has begun").layout();
        let alignment = if self.has_lanes { CACHE_LINE } else { 1 };
        layout.align_to(alignment).expect("a future is far smaller than memory").pad_to_align()
    }

    /// The most items that keep a batch in the cache.
    pub fn largest_batch(&self) -> usize {
        let bytes = self.slot().size() + self.program.expect("the source has begun").kept_bytes();
        (BATCH_BYTES * self.spread / bytes).clamp(1, u16::MAX.into())
    }

    /// A batch of `count` empty slots, in a buffer of at most `most` places.
    pub fn reserve(&mut self, count: usize, most: usize, thread: ThreadMark) -> Box<Batch> {
        let fits = |id: usize| self.buffers[id].0.places >= count;
        let own = self.spare.iter().rposition(|&(id, last)| last == thread && fits(id));
        let buffer_id = match own.or_else(|| self.spare.iter().rposition(|&(id, _)| fits(id))) {
            Some(at) => self.spare.remove(at).0,
            None => {
                let (program, places) =
                    (self.program.expect("the source has begun"), count.next_power_of_two().min(most));
                self.buffers.push((Arc::new(Buffer::new(&*program, self.slot(), places)), 0));
                self.buffers.len() - 1
            }
        };
        let (buffer, in_use) = &mut self.buffers[buffer_id];
        *in_use = count;
        self.in_flight += count;
        Box::new(Batch {
            buffer: buffer.clone(),
            buffer_id,
            places: 0..count,
            number: self.next_number,
            ticket: 0,
            outer: 0,
            live: count,
            origin: thread,
            carrier: thread,
            sorted: None,
            pending: 0,
            survivors: 0,
            has_results: false,
            is_back: false,
        })
    }

    /// Takes back slots that are empty, or whose iterations have ended.
    pub fn release(&mut self, batch: &Batch) {
        let in_use = &mut self.buffers[batch.buffer_id].1;
        *in_use -= batch.len();
        self.in_flight -= batch.len();
        if *in_use == 0 {
            self.spare.push((batch.buffer_id, batch.origin));
        }
    }

    /// Frees the buffers that hold no item, which are all of them unless the scheduler has broken down.
    pub fn close(self, cleanup: &mut Cleanup) {
        let Some(program) = self.program else { return };
        for (buffer, in_use) in self.buffers {
            match in_use {
                // SAFETY: it holds no item, and the level that handed it out is gone.
                0 => unsafe { buffer.close(&*program, cleanup) },
                _ => std::mem::forget(buffer),
            }
        }
    }
}
