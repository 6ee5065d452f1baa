//! A file that two processes map.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::ptr;
use std::sync::atomic::{self, AtomicU32, Ordering};

use memmap2::MmapRaw;
use rustix::fs::{self, MemfdFlags, Mode, SealFlags};

use crate::ring::Memory;

const LINE: usize = 64;
/// A copy of at least this many bytes fetches so far ahead.
const AHEAD: usize = 1024;

/// A file with no name, which only its holders can reach, and none of them can shorten.
pub(crate) fn new_file(len: usize) -> io::Result<OwnedFd> {
    let file = fs::memfd_create("convoke", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    /// Fails unless `file` has `len` bytes for good, since to touch a page past its end is fatal.
    pub(crate) fn new(file: &OwnedFd, len: usize) -> io::Result<Self> {
        let is_sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        let map = MmapRaw::map_raw(file)?;
        (is_sealed && map.len() == len).then_some(Self(map)).ok_or(io::ErrorKind::InvalidData.into())
    }

    #[inline]
    fn range(&self, at: usize, len: usize) -> *mut u8 {
        assert!(at <= self.0.len() && len <= self.0.len() - at);
        self.0.as_mut_ptr().wrapping_add(at)
    }

    #[inline]
    fn word(&self, at: usize) -> &AtomicU32 {
        assert!(at.is_multiple_of(4));
        // SAFETY: The word is aligned and within the mapping, which lives as long as `self`. The ring
        // touches its words only through atomics.
        unsafe { AtomicU32::from_ptr(self.range(at, 4).cast()) }
    }
}

impl Memory for Mapping {
    #[inline]
    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.word(at).load(order)
    }

    #[inline]
    fn store(&self, at: usize, word: u32, order: Ordering) {
        self.word(at).store(word, order);
    }

    #[inline]
    fn fence(&self) {
        atomic::fence(Ordering::SeqCst);
    }

    #[inline]
    fn put(&self, at: usize, bytes: &[u8]) {
        // SAFETY: The range is within the mapping, to which no slice is ever made. The ring gives it to
        // one side at a time, as loom checks.
        unsafe { copy(bytes.as_ptr(), self.range(at, bytes.len()), bytes.len()) }
    }

    #[inline]
    fn get(&self, at: usize, bytes: &mut [u8]) {
        // SAFETY: As in `put`.
        unsafe { copy(self.range(at, bytes.len()), bytes.as_mut_ptr(), bytes.len()) }
    }

    #[inline]
    fn claim(&self, at: usize, len: usize) {
        let start = self.range(at, len);
        (0..len).step_by(LINE).for_each(|line| fetch::<true>(start.wrapping_add(line)));
    }
}

/// A processor's own prefetching stops at each page, and most lines here are in another core's cache.
///
/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
#[inline]
unsafe fn copy(from: *const u8, into: *mut u8, len: usize) {
    let mut done = 0;
    if cfg!(target_arch = "x86_64") && len >= 4 * AHEAD {
        while len - done >= LINE {
            fetch::<false>(from.wrapping_add(done + AHEAD));
            fetch::<true>(into.wrapping_add(done + AHEAD));
            // SAFETY: This line lies within `len`.
            unsafe { ptr::copy_nonoverlapping(from.add(done), into.add(done), LINE) };
            done += LINE;
        }
    }
    // SAFETY: So does the rest.
    unsafe { ptr::copy_nonoverlapping(from.add(done), into.add(done), len - done) }
}

#[inline(always)]
#[allow(unused_variables, reason = "on other processors")]
fn fetch<const TO_WRITE: bool>(line: *const u8) {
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
