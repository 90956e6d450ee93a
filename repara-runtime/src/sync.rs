//! What the ring, the belt and the bell are built from. The loom tests build them from loom's types instead.

#![allow(unsafe_code, reason = "to allocate cells without writing to them")]

use std::mem::MaybeUninit;

pub use crossbeam_utils::sync::{Parker, Unparker};
pub use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, fence};

#[repr(transparent)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

pub fn uninit_cells<T>(len: usize) -> Box<[UnsafeCell<MaybeUninit<T>>]> {
    // SAFETY: these cells are transparent over `MaybeUninit`, for which any bytes are valid.
    unsafe { Box::new_uninit_slice(len).assume_init() }
}
