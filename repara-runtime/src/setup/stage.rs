//! A stage, as its attribute declares it.

#![allow(missing_docs, reason = "only generated code names these")]

use crate::scheduler::{Order, Routing};

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: Kind,
    /// How many inner loops begin in it.
    pub(crate) inner_loops: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Source,
    Kernel,
    Caller,
    /// It has no attribute and names a thread-local, so it shares the calling thread with whatever else is there.
    Local,
    /// A sequential step that options, plans and profiles don't see: the builder's before a farm, or the one that applies
    /// the updates of a last farm's reductions.
    Hidden,
    Farm(Farm),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Farm {
    /// With 0 the runtime chooses.
    pub workers: usize,
    pub routing: Routing,
    pub order: Order,
    /// Each worker keeps the data of its keys, so a shard can't move to another.
    pub has_fixed_shards: bool,
    /// Its workers are items that the calling task keeps going.
    pub awaits: bool,
}

impl<'a> Stage<'a> {
    pub const SOURCE: Self = Self::new("source", Kind::Source);

    #[inline]
    pub(crate) const fn new(name: &'a str, kind: Kind) -> Self {
        Self { name, kind, inner_loops: 0 }
    }

    #[inline]
    pub const fn kernel(name: &'a str) -> Self {
        Self::new(name, Kind::Kernel)
    }

    #[inline]
    pub const fn caller(name: &'a str) -> Self {
        Self::new(name, Kind::Caller)
    }

    #[inline]
    pub const fn plain(name: &'a str, names_a_thread_local: bool) -> Self {
        Self::new(name, if names_a_thread_local { Kind::Local } else { Kind::Kernel })
    }

    #[inline]
    pub const fn hidden(name: &'a str) -> Self {
        Self::new(name, Kind::Hidden)
    }

    #[inline]
    pub const fn farm(name: &'a str, workers: usize, routing: Routing, order: Order, has_fixed_shards: bool) -> Self {
        Self::new(name, Kind::Farm(Farm { workers, routing, order, has_fixed_shards, awaits: false }))
    }

    #[inline]
    #[must_use]
    pub const fn awaiting(mut self) -> Self {
        if let Kind::Farm(farm) = &mut self.kind {
            farm.awaits = true;
        }
        self
    }

    #[inline]
    #[must_use]
    pub const fn with_inner_loops(self, inner_loops: u8) -> Self {
        Self { inner_loops, ..self }
    }

    pub(crate) fn as_farm(&self) -> Option<Farm> {
        if let Kind::Farm(farm) = self.kind { Some(farm) } else { None }
    }
}
