//! A hint to the caches.

/// Starts to fetch the cache line at `address`, which needn't be valid.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
    #[allow(unsafe_code, reason = "stable Rust has no portable hint")]
    // SAFETY: the target has the instruction, which neither faults nor changes anything, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// As [`prefetch`], for a line that is about to be written, and that another core may have written last.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn prefetch_to_write<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    #[allow(unsafe_code, reason = "the intrinsic needs a target feature, though no x86-64 refuses the instruction")]
    // SAFETY: the instruction neither faults nor changes anything, whatever the address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
    let _ = address;
}
