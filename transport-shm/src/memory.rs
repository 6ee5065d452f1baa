//! A file that two processes map.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::copy_nonoverlapping as copy;
use std::slice;
use std::sync::atomic::{self, AtomicU32, Ordering};

use memmap2::MmapRaw;
use rustix::fs::{self, MemfdFlags, Mode, SealFlags};

use crate::copying::{LINE, copy_past_caches, fetch};
use crate::distance::{Distance, LONG};
use crate::ring::{InPlace, Memory};

/// A file in no folder, which only its holders can reach, and none of them can shorten.
pub(crate) fn new_file(name: &str, len: usize) -> io::Result<OwnedFd> {
    let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

pub(crate) struct Mapping {
    map: MmapRaw,
    distance: Distance,
}

impl Mapping {
    /// Fails unless `file` has `len` bytes for good, since to touch a page past its end is fatal.
    pub(crate) fn new(file: &OwnedFd, len: usize) -> io::Result<Self> {
        let is_sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        let map = MmapRaw::map_raw(file)?;
        // A huge page would be several times the ring. A kernel that has none refuses.
        let _ = map.advise(memmap2::Advice::NoHugePage);
        let is_sound = is_sealed && map.len() == len;
        is_sound
            .then(|| Self { map, distance: Distance::default() })
            .ok_or(io::ErrorKind::InvalidData.into())
    }

    #[inline]
    fn range(&self, at: usize, len: usize) -> *mut u8 {
        assert!(at.checked_add(len).is_some_and(|end| end <= self.map.len()));
        self.map.as_mut_ptr().wrapping_add(at)
    }

    #[inline]
    fn word(&self, at: usize) -> &AtomicU32 {
        // SAFETY: The word is aligned and within the mapping, which lives as long as `self`. The ring
        // touches its words only through atomics.
        unsafe { AtomicU32::from_ptr(self.range(at & !3, 4).cast()) }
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
        atomic::compiler_fence(Ordering::SeqCst);
    }

    #[inline]
    fn put(&mut self, at: usize, bytes: &[u8]) {
        let (from, into, len) = (bytes.as_ptr(), self.range(at, bytes.len()), bytes.len());
        // SAFETY: The range is within the mapping. `bytes` does not overlap it, since a slice into the mapping
        // borrows `self` exclusively. The ring gives the range to one side at a time, as loom checks. Only a
        // range that starts at a line goes past the caches.
        let write = |is_past| unsafe {
            if is_past { copy_past_caches(from, into, len) } else { copy(from, into, len) }
        };
        if len >= LONG && at.is_multiple_of(LINE) {
            self.distance.write(len, write)
        } else {
            write(false)
        }
    }

    #[inline]
    fn is_far(&self) -> bool {
        self.distance.is_far
    }

    #[inline]
    fn get(&self, at: usize, bytes: &mut [u8]) {
        // SAFETY: As in `put`.
        unsafe { copy(self.range(at, bytes.len()), bytes.as_mut_ptr(), bytes.len()) }
    }

    #[inline]
    fn expect(&self, at: usize, len: usize) {
        let start = self.map.as_ptr().wrapping_add(at);
        (0..len).step_by(LINE).for_each(|line| fetch::<false>(start.wrapping_add(line)));
    }

    #[inline]
    fn claim(&self, at: usize, len: usize) {
        let start = self.range(at, len);
        (0..len).step_by(LINE).for_each(|line| fetch::<true>(start.wrapping_add(line)));
    }
}

impl InPlace for Mapping {
    #[inline]
    fn slice(&mut self, at: usize, len: usize) -> &[u8] {
        // SAFETY: The range is within the mapping, which outlives the slice, and a file's bytes are all
        // initialised. The ring has given the range to this side, as loom checks, and gives it back only by
        // a store through `self`, which the slice borrows. It holds none of the atomic words. The peer is
        // trusted to keep to the ring: it is a process of this user's, which could write our memory anyway.
        unsafe { slice::from_raw_parts(self.range(at, len), len) }
    }

    #[inline]
    fn slice_mut(&mut self, at: usize, len: usize) -> &mut [u8] {
        // SAFETY: As in `slice`. The peer does not read the range before its stamp is stored.
        unsafe { slice::from_raw_parts_mut(self.range(at, len), len) }
    }
}
