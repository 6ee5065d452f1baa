//! Long copies to and from memory that another core uses.

#![allow(unsafe_code)]

use std::ptr;

pub(crate) const LINE: usize = 64;
/// How many bytes ahead a copy fetches its source.
const AHEAD: usize = 1024;

/// Copies straight to main memory, where the processor can do that.
///
/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`], and `into` is the start of a line.
pub(crate) unsafe fn copy_past_caches(from: *const u8, into: *mut u8, len: usize) {
    let done = if cfg!(target_arch = "x86_64") { len - len % LINE } else { 0 };
    #[cfg(target_arch = "x86_64")]
    // SAFETY: Every such processor has SSE2. The lines lie within `len`, and those written are aligned.
    // The fence puts these stores in order with later ones, which they otherwise are not.
    unsafe {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        for line in (0..done).step_by(LINE) {
            fetch::<false>(from.wrapping_add(line + AHEAD));
            for at in [0, 16, 32, 48].map(|part| line + part) {
                _mm_stream_si128(into.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
        }
        _mm_sfence();
    }
    // SAFETY: The rest lies within `len` too.
    unsafe { ptr::copy_nonoverlapping(from.add(done), into.add(done), len - done) }
}

#[inline(always)]
#[allow(unused_variables, reason = "on other processors")]
pub(crate) fn fetch<const TO_WRITE: bool>(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: A prefetch changes no memory, and faults at no address.
    unsafe {
        use std::arch::asm;
        if TO_WRITE {
            asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly));
        } else {
            asm!("prefetcht0 [{}]", in(reg) line, options(nostack, preserves_flags, readonly));
        }
    }
}
