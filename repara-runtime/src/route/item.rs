//! An iteration, as the queues hold it.

use std::ptr::NonNull;

/// Where an iteration's future is. It stays there until the iteration ends, and only this address travels.
#[derive(Clone, Copy)]
pub(crate) struct Slot(pub NonNull<u8>);

#[allow(unsafe_code, reason = "it is only an address")]
// SAFETY: following the pointer is unsafe in itself, and whoever does so answers for the future being `Send`.
unsafe impl Send for Slot {}

impl Slot {
    /// A multicast's copy is a box, whose address is marked by being odd.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_copy(self) -> bool {
        self.0.addr().get() & 1 == 1
    }
}

/// What an iteration said when it last stopped. It is one word, since a load that spans several fresh stores stalls.
#[derive(Clone, Copy)]
pub(crate) struct Next(u32);

impl Next {
    /// It waits for the items of its inner loop to end.
    pub const JOIN: u8 = 252;
    /// It has come to the end of the body.
    pub const DONE: u8 = 253;
    /// It has ended in some other way.
    pub const SKIPPED: u8 = 254;
    /// A cluster's host has its job, or it is suspended in one of the user's awaits.
    pub const AWAY: u8 = 255;

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub const fn at(stage: u8) -> Self {
        Self(stage as u32)
    }

    /// The stage that it waits for, or one of the constants.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn stage(self) -> u8 {
        self.0 as u8
    }

    /// Its class under `ordered(key)`. Keys that share a class keep their order among each other too, which is harmless.
    pub fn key(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// The queue that its routing chose.
    pub fn lane(self) -> usize {
        (self.0 >> 16) as usize
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn with_key(self, key: u8) -> Self {
        Self(self.0 & !0xff00 | u32::from(key) << 8)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn in_lane(self, lane: usize) -> Self {
        Self(self.0 & 0xffff | (lane as u32) << 16)
    }

    /// The end of the body is the end of the last stage, but not for an outer item.
    pub fn is_handed_on(self, is_innermost: bool) -> bool {
        self.stage() < Self::JOIN || self.stage() == Self::DONE && is_innermost
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_ended(self) -> bool {
        self.stage() > Self::JOIN
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub slot: Slot,
    /// Its place in the program's order, among the items of its loop.
    pub number: u64,
    /// In a farm, its place in the collector's order. At a join, the number after that of its last inner item.
    pub ticket: u32,
    pub next: Next,
}

impl Item {
    pub fn empty(slot: Slot) -> Self {
        Self { slot, number: 0, ticket: 0, next: Next::at(Next::SKIPPED) }
    }
}
