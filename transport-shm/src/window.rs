//! A window's part, as a file that the ranks of a host find among its owner's open files.
//!
//! Its *place* is the owner's process and the file's number there. The kernel lets only the same user in.

#![allow(unsafe_code)]

use std::fs::{File, read_link};
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;

use convoke_core::internals::{Mapper, Words};
use memmap2::MmapRaw;
use rustix::fs::{SealFlags, fcntl_get_seals};
use rustix::process::{Resource, getrlimit};

use crate::memory::new_file;

/// Below the bits of a process's id, of which Linux has 22.
const NUMBER_BITS: u32 = 23;

struct Part {
    map: MmapRaw,
    /// Its owner keeps it open, for those who have yet to map it.
    _file: Option<OwnedFd>,
}

impl Deref for Part {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: A mapping starts at a page, and lives as long as `self`. The file is sealed against shrinking, and its
        // bytes are all initialised. Others change them too, which atomics allow.
        unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / size_of::<u64>())
        }
    }
}

struct Files;

/// How the ranks of this host share a window.
pub const MAPPER: Option<&dyn Mapper> = Some(&Files);

impl Mapper for Files {
    fn create(&self, name: &str, bytes: usize) -> Option<(Words, u64)> {
        let limit = |resource| getrlimit(resource).current.unwrap_or(u64::MAX);
        // A file that is too long would kill the process. Nor is one refused for want of memory, as an allocation is.
        let len = bytes
            .checked_next_multiple_of(size_of::<u64>())
            .filter(|len| *len as u64 <= limit(Resource::Fsize))?;
        std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(len).ok()?;
        let file = new_file(name, len).ok()?;
        // Half of the numbers are left to connections, and to the program.
        let number = u64::try_from(file.as_raw_fd())
            .ok()
            .filter(|it| *it < (limit(Resource::Nofile) / 2).min(1 << NUMBER_BITS))?;
        let part = Part { map: MmapRaw::map_raw(&file).ok()?, _file: Some(file) };
        Some((Box::new(part), u64::from(std::process::id()) << NUMBER_BITS | number))
    }

    fn open(&self, name: &str, place: u64) -> Option<Words> {
        // In another namespace of processes, the place is somebody else's.
        let is_meant = |path: &str| {
            read_link(path).is_ok_and(|it| it.as_os_str() == &*format!("/memfd:{name} (deleted)"))
        };
        let path =
            format!("/proc/{}/fd/{}", place >> NUMBER_BITS, place & ((1 << NUMBER_BITS) - 1));
        let file =
            is_meant(&path).then(|| File::options().read(true).write(true).open(path))?.ok()?;
        let is_sound = is_meant(&format!("/proc/self/fd/{}", file.as_raw_fd()))
            && fcntl_get_seals(&file).ok()?.contains(SealFlags::SHRINK);
        Some(Box::new(Part { map: is_sound.then(|| MmapRaw::map_raw(&file))?.ok()?, _file: None }))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn a_part_is_found_only_by_its_name_and_while_its_owner_has_it() {
        let (own, place) = Files.create("one", 9).unwrap();
        let found = Files.open("one", place).unwrap();
        own[1].store(7, Relaxed);
        assert!(Files.open("other", place).is_none() && Files.create("one", 1 << 46).is_none());
        drop(own);
        assert!(Files.open("one", place).is_none());
        assert_eq!((found.len(), found[1].load(Relaxed)), (2, 7));
    }
}
