//! Where an iteration's future lies, and what the scheduler knows of it.

#![allow(unsafe_code, reason = "a slot is memory of a type that the scheduler doesn't know")]

use crate::sys::prefetch::prefetch_to_write;
use std::ptr::NonNull;

pub(super) const CACHE_LINE: usize = 64;

/// What an iteration said when it last stopped. It is one word, since a load that spans several fresh stores stalls.
#[derive(Clone, Copy)]
pub(crate) struct Next(u32);

impl Next {
    /// It waits for the items of its inner loop to end.
    pub const JOIN: u8 = 252;
    /// A cluster's host has its job, or it waits for a device, or it is suspended in one of the user's awaits.
    pub const AWAY: u8 = 253;
    /// It has come to the end of the body.
    pub const DONE: u8 = 254;
    /// It has ended in some other way.
    pub const SKIPPED: u8 = 255;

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

    /// The lane that its routing chose.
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
        self.stage() >= Self::DONE
    }
}

/// Every slot begins with this. It shares a cache line with the future, so it travels between cores for nothing.
#[repr(C)]
pub(crate) struct Label {
    next: Next,
    /// In an inner loop, the low bits of its outer item's number.
    outer: u32,
}

/// A future stays in its slot until its iteration ends.
///
/// # Safety of the methods
/// The slot is allocated. Only the thread that has its item uses `next`, and `outer` is written only as the item begins.
#[derive(Clone, Copy)]
pub(crate) struct Slot(pub NonNull<Label>);

impl Slot {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn next(self) -> Next {
        // SAFETY: this thread has the item.
        unsafe { (*self.0.as_ptr()).next }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn set_next(self, next: Next) {
        // SAFETY: this thread has the item.
        unsafe { (*self.0.as_ptr()).next = next };
    }

    /// Asks for the first lines of the slot that is `distance` bytes on, which another core may have written last.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn prefetch(self, distance: usize, bytes: usize) {
        for line in 0..bytes.div_ceil(CACHE_LINE).min(3) {
            prefetch_to_write(self.0.as_ptr().wrapping_byte_add(distance.wrapping_add(line * CACHE_LINE)));
        }
    }

    pub unsafe fn outer(self) -> u32 {
        // SAFETY: the item has begun, so nobody writes this field.
        unsafe { (*self.0.as_ptr()).outer }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn set_outer(self, outer: u32) {
        // SAFETY: this thread is beginning the item, and no other knows of it yet.
        unsafe { (*self.0.as_ptr()).outer = outer };
    }
}

/// A row of slots.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    pub first: Slot,
    /// The bytes from one slot to the next.
    pub stride: usize,
}

impl Slots {
    /// # Safety
    /// The slot is in the row, and isn't its last.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn after(self, slot: Slot) -> Slot {
        // SAFETY: the next slot is within the row's allocation.
        Slot(unsafe { slot.0.byte_add(self.stride) })
    }

    /// # Safety
    /// The row reaches up to this place.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn at(self, place: usize) -> Slot {
        // SAFETY: the place is within the row's allocation.
        Slot(unsafe { self.first.0.byte_add(place * self.stride) })
    }
}
