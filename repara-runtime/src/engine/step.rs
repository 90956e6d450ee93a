//! What a thread and an iteration tell each other in one poll. It travels as the data of the poll's waker.

use super::runner::Runner;
use super::tap::Tapped;
use crate::route::Next;
use std::task::Waker;

pub(crate) struct Step<'a> {
    /// `None` if the iteration runs inline, or in a relay.
    pub runner: Option<&'a Runner<'a>>,
    /// It has no runner, but is in a relay with other items.
    pub is_relayed: bool,
    /// For each stage, how many lanes its items choose among. It is empty inline.
    pub lanes: &'a [u16],
    /// The iteration goes through the cuts before this stage, and stops at the others.
    pub until: u8,
    /// An item that waits for a later stage than this one passes by, and isn't polled.
    pub last_stage: u8,
    pub level: usize,
    pub number: u64,
    /// The worker, and the lane, that the thread holds in the item's stage.
    pub worker: usize,
    pub lane: usize,
    /// `Some(0)` asks for the time of the first cut to be put in its place.
    pub first_cut: Option<u64>,
    /// For an iteration that runs inline, in a loop that is profiled.
    pub tapped: Option<Tapped<'a>>,
    /// What a cluster's proxy exchanges with the iteration.
    #[cfg(feature = "cluster")]
    pub parcel: *mut (),

    /// In a stage that awaits.
    pub waker: Option<&'a Waker>,

    // The iteration fills in the rest.
    pub next: Next,
    /// The hash that it was routed by, for a profile.
    pub hash: u64,
    /// At a join, the number after that of its last inner item.
    pub inner_end: u64,
    /// How many inner loops it has ended, counting outwards from its own.
    pub loops_ended: u8,
    /// It has left the whole loop, and stored the value of its exit.
    pub has_left: bool,
    /// It is a source that is to be polled again once the earlier items have ended.
    pub awaits_earlier: bool,
}

impl Step<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn inline(level: usize) -> Self {
        Self {
            runner: None,
            is_relayed: false,
            lanes: &[],
            until: u8::MAX,
            last_stage: u8::MAX,
            level,
            // No item of its level is in flight, so there is none to be earlier than.
            number: 0,
            worker: 0,
            lane: 0,
            first_cut: None,
            tapped: None,
            #[cfg(feature = "cluster")]
            parcel: std::ptr::null_mut(),
            next: Next::at(Next::SKIPPED),
            hash: 0,
            inner_end: 0,
            loops_ended: 0,
            has_left: false,
            awaits_earlier: false,
            waker: None,
        }
    }

    /// A copy for a sweep, which the compiler can keep in registers and mostly leave out. No item has left a loop yet.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn for_registers(&self) -> Self {
        Self { loops_ended: 0, has_left: false, ..*self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_left_a_loop(&self) -> bool {
        self.has_left | (self.loops_ended > 0)
    }

    /// How many lanes an item chooses among on its way into `stage`, if it must choose.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lanes_of(&self, stage: usize) -> Option<usize> {
        self.lanes.get(stage).map(|&lanes| lanes.into()).filter(|&lanes| lanes > 0)
    }
}
