//! The processor's watchpoints, which show that the program has touched a byte. Nothing else shows a read.
//!
//! A processor has about four, and a system may refuse them. So they only add to what comparing memory finds.

#![allow(unsafe_code, reason = "it shares a ring of samples with the kernel")]

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::proxy;
use crate::report;
use crate::sync::lock;

/// These are of `linux/perf_event.h`.
const TYPE_BREAKPOINT: u64 = 5;
const READ_OR_WRITE: u64 = 3;
const SAMPLE_IP: u64 = 1;
const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b11 << 5;
const CLOSE_ON_EXEC: usize = 8;
const DISABLE: u32 = 0x2401;
const MODIFY_ATTRIBUTES: u32 = 0x4008_240b;
const RECORD_SAMPLE: u32 = 9;
/// The places of two words in the mapping's first page. Its second has the records.
const HEAD: usize = 128;
const TAIL: usize = 129;

/// The start of a `perf_event_attr`.
type Attributes = [u64; 9];

/// One of the kernel's, and the address of its two pages. To close one takes milliseconds, so they are used again.
struct Event {
    descriptor: OwnedFd,
    mapping: usize,
}

static SPARE: Mutex<Vec<&Event>> = Mutex::new(Vec::new());

pub(super) struct Watchpoint(&'static Event);

pub(super) fn page_size() -> usize {
    // SAFETY: it takes any number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn is_the_programs(code: usize) -> bool {
    /// The loader is slow to answer.
    static KNOWN: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());
    *lock(&KNOWN).entry(code).or_insert_with(|| report::file_of(code) == Some(report::executable()))
}

impl Event {
    fn open(attributes: &Attributes) -> Option<&'static Self> {
        // SAFETY: the attributes are as long as they say, and the descriptor is new.
        let (mapping, descriptor) = unsafe {
            let number =
                libc::syscall(libc::SYS_perf_event_open, attributes, 0, -1, -1, CLOSE_ON_EXEC);
            let descriptor = (number >= 0).then(|| OwnedFd::from_raw_fd(number as i32))?;
            let (len, access) = (2 * page_size(), libc::PROT_READ | libc::PROT_WRITE);
            (
                libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, number as i32, 0),
                descriptor,
            )
        };
        let event = (mapping != libc::MAP_FAILED)
            .then(|| Self { descriptor, mapping: mapping.expose_provenance() })?;
        Some(Box::leak(Box::new(event)))
    }

    fn control(&self, request: u32, attributes: *const Attributes) -> bool {
        // SAFETY: both requests that are made take attributes or nothing.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request as _, attributes) == 0 }
    }
}

impl Watchpoint {
    /// For this thread's accesses.
    pub(super) fn on(address: usize) -> Option<Self> {
        proxy::is_thorough().then_some(())?;
        // The type and the size; the period; what is sampled; the flags; and the kind of access, its address and length.
        let mut attributes = Attributes::default();
        attributes[0] = TYPE_BREAKPOINT | (size_of::<Attributes>() as u64) << 32;
        (attributes[2], attributes[3]) = (1, SAMPLE_IP);
        attributes[5] = EXCLUDE_KERNEL_AND_HYPERVISOR;
        attributes[6..].copy_from_slice(&[READ_OR_WRITE << 32, address as u64, 1]);
        let spare = lock(&SPARE).pop();
        match spare {
            Some(event) => {
                Some(Self(event)).filter(|_| event.control(MODIFY_ATTRIBUTES, &attributes))
            }
            None => Event::open(&attributes).map(Self),
        }
    }

    /// Whether the program's own code has touched the byte since this was last asked, and if so " at FILE:LINE".
    ///
    /// A library's code does not count: C's functions on strings read past their ends.
    pub(super) fn take_hit(&self) -> Option<String> {
        let page = page_size() / size_of::<u64>();
        // SAFETY: the mapping has two pages, and is never removed.
        let words: &[AtomicU64] = unsafe {
            std::slice::from_raw_parts(ptr::with_exposed_provenance(self.0.mapping), 2 * page)
        };
        let word_at =
            |byte: u64| words[page + byte as usize / size_of::<u64>() % page].load(Relaxed);
        let (mut at, head, mut hit) = (words[TAIL].load(Relaxed), words[HEAD].load(Acquire), None);
        while at < head && hit.is_none() {
            let (header, code) = (word_at(at), word_at(at + 8) as usize);
            hit = (header as u32 == RECORD_SAMPLE && is_the_programs(code)).then_some(code);
            at += (header >> 48).max(8);
        }
        words[TAIL].store(head, Release);
        hit.map(|code| proxy::at(|| report::line_before(code)))
    }
}

impl Drop for Watchpoint {
    fn drop(&mut self) {
        self.0.control(DISABLE, ptr::null());
        self.take_hit();
        lock(&SPARE).push(self.0);
    }
}
