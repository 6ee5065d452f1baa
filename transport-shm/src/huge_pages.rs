//! Huge pages for the buffers that peers read again and again.
//!
//! For a single copy the kernel pins each page of the source, which takes twice as long as the copy. With huge pages
//! that cost is gone. So a sender asks the kernel to move such a buffer to them, as `khugepaged` would in time.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

const PAGE: usize = 4096;
const HUGE: usize = 2 << 20;
/// The C libraries do not all name it.
const MADV_COLLAPSE: i32 = 25;
/// To pin so many bytes takes about as long as to move one huge page.
const WORTHWHILE: u64 = 8 << 20;
/// The program may have mapped the addresses anew, so they are tried again after this many times as much.
const BACK_OFF: u64 = 16;
/// Pages that lie a multiple of this many apart take each other's place in the table.
const PLACES: usize = 4096;
/// A move can be slow, when memory is fragmented or a hypervisor has yet to supply it. All together take no more than this,
/// and what each byte adds, which is half of what its pinning costs.
const ALLOWANCE: Duration = Duration::from_millis(100);
const BYTES_FOR_A_NANOSECOND: usize = 32;

/// A huge page's worth of addresses.
#[derive(Clone, Copy)]
struct Page {
    start: usize,
    /// The bytes that have been exposed so far, and after how many it is moved.
    exposed: u64,
    due: u64,
}

/// It is all zeros at first, and so takes no room in a program's file.
struct Usage {
    pages: [Page; PLACES],
    earned: Duration,
    spent: Duration,
}

impl Usage {
    const NEW: Self = Self {
        pages: [Page { start: 0, exposed: 0, due: 0 }; _],
        earned: Duration::ZERO,
        spent: Duration::ZERO,
    };

    /// `collapse` is given the start of each page that is due, and says how long it has taken.
    fn record(&mut self, start: usize, len: usize, mut collapse: impl FnMut(usize) -> Duration) {
        self.earned += Duration::from_nanos((len / BYTES_FOR_A_NANOSECOND) as u64);
        let (end, limit) = (start + len, self.earned.min(self.spent) + ALLOWANCE);
        for page in (start / HUGE * HUGE..end).step_by(HUGE) {
            let known = &mut self.pages[page / HUGE % PLACES];
            if known.start != page {
                *known = Page { start: page, exposed: 0, due: WORTHWHILE };
            }
            let Page { exposed, due, .. } = known;
            *exposed += (end.min(page + HUGE) - start.max(page)) as u64;
            if exposed >= due && self.spent < limit {
                *due = exposed.saturating_mul(BACK_OFF);
                self.spent += collapse(page);
            }
        }
    }
}

/// A peer may be about to read `payload`.
pub(crate) fn note_exposed(payload: &[u8]) {
    static USAGE: Mutex<Usage> = Mutex::new(Usage::NEW);
    // The kernel would heed the request all the same, where the machine's owner has turned them off.
    static ARE_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        let (path, mut setting) = ("/sys/kernel/mm/transparent_hugepage/enabled", [0; 64]);
        let len = File::open(path).and_then(|mut file| file.read(&mut setting));
        len.is_ok_and(|len| !setting[..len].ends_with(b"[never]\n"))
            && rustix::param::page_size() == PAGE
    });
    if let Ok(mut usage) = USAGE.try_lock() {
        usage.record(payload.as_ptr().addr(), payload.len(), |page| {
            let start = Instant::now();
            if *ARE_ALLOWED && is_mostly_resident(page) {
                collapse(page);
            }
            start.elapsed()
        });
    }
}

/// Otherwise a huge page would take memory that the program does not use.
fn is_mostly_resident(page: usize) -> bool {
    let mut flags = [0u8; HUGE / PAGE];
    // SAFETY: It writes a byte for each small page, and reads no memory.
    let is_mapped = unsafe { libc::mincore(page as _, HUGE, flags.as_mut_ptr()) } == 0;
    is_mapped && flags.iter().filter(|flag| *flag & 1 == 1).count() >= flags.len() / 2
}

/// It fails before Linux 6.1, and unless the addresses are of one mapping that allows it.
fn collapse(page: usize) {
    // SAFETY: It changes neither the contents of any memory nor its protection.
    unsafe { libc::madvise(page as _, HUGE, MADV_COLLAPSE) };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sends of that buffer, among the first `count`, at which so many pages are moved.
    fn moves(start: usize, len: usize, count: usize, takes: Duration) -> Vec<(usize, usize)> {
        let mut usage = Usage::NEW;
        let send = |turn| {
            let mut moved = 0;
            usage.record(start, len, |page| {
                assert!(page.is_multiple_of(HUGE) && page < start + len && start < page + HUGE);
                moved += 1;
                takes
            });
            (moved > 0).then_some((turn, moved))
        };
        (1..=count).filter_map(send).collect()
    }

    #[test]
    fn a_page_is_moved_once_it_has_been_read_often_and_seldom_again() {
        assert_eq!(moves(HUGE, 3 * HUGE, 1000, Duration::ZERO), [(4, 3), (64, 3)]);
        assert_eq!(
            moves(2 * HUGE - (256 << 10), 768 << 10, 100, Duration::ZERO),
            [(16, 1), (32, 1)]
        );
    }

    #[test]
    fn slow_moves_take_a_bounded_share_of_the_time() {
        let (len, takes) = (512 * HUGE, Duration::from_millis(10));
        let moved = moves(HUGE, len, 10, takes);
        assert!(moved.iter().all(|&(_, pages)| takes * pages as u32 <= ALLOWANCE));
        assert_eq!(moved.iter().map(|(_, pages)| pages).sum::<usize>(), 44);
    }

    #[test]
    fn memory_that_is_not_in_use_stays_so() {
        let mut map = memmap2::MmapMut::map_anon(2 * HUGE).unwrap();
        let _ = map.advise(memmap2::Advice::NoHugePage);
        let offset = map.as_ptr().align_offset(HUGE);
        let (page, bytes) = (map.as_ptr().addr() + offset, &mut map[offset..][..HUGE]);
        bytes[..HUGE / 4].fill(1);
        assert!(!is_mostly_resident(page) && !is_mostly_resident(0));
        bytes.fill(1);
        assert!(is_mostly_resident(page));
    }
}
