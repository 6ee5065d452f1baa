//! Whether a short `MPI_Isend` may wait for the next, so that both share a system call.
//!
//! A *burst* is some of those, and then a call that waits or tests, which writes what has gathered. If the program computed
//! instead, its messages would lie until the progress thread looks in. So they gather only after a run of bursts that had
//! no pause in them, and each pause that then comes doubles the run that is needed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use convoke_core::internals::AfterPoll;
use convoke_runtime::BiasedLock;

use crate::rank::rank;

/// A few writes' time.
const PAUSE: Duration = Duration::from_micros(20);
const SHORTEST_RUN: u32 = 2;
const LONGEST_RUN: u32 = 4096;
/// A run that is so many times as long as needed halves that again.
const AMPLE: u32 = 16;

struct Bursts {
    /// When the latest send of this one returned.
    latest: Option<Instant>,
    run: u32,
    needed: u32,
}

impl Bursts {
    const NEW: Self = Self { latest: None, run: 0, needed: SHORTEST_RUN };

    /// The program makes a call. Returns whether sends may gather.
    fn resume(&mut self, now: Instant) -> bool {
        if self.latest.take().is_some_and(|latest| now - latest > PAUSE) {
            self.needed = (self.needed << u32::from(self.run > self.needed)).min(LONGEST_RUN);
            self.run = 0;
        }
        self.run > self.needed
    }

    fn end(&mut self, now: Instant) {
        self.resume(now);
        self.run += 1;
        if self.run > AMPLE * self.needed {
            (self.run, self.needed) = (self.needed + 1, SHORTEST_RUN.max(self.needed / 2));
        }
    }
}

static BURSTS: BiasedLock<Bursts> = BiasedLock::new(Bursts::NEW);
static IS_IN_BURST: AtomicBool = AtomicBool::new(false);

/// A send is about to start, to a peer for which each write is a system call.
#[inline(never)]
pub(super) fn before_send() -> AfterPoll {
    BURSTS.prefer_this_thread();
    if BURSTS.with(|bursts| bursts.resume(Instant::now())) {
        AfterPoll::More
    } else {
        AfterPoll::End
    }
}

#[inline(never)]
pub(super) fn after_send() {
    BURSTS.with(|bursts| bursts.latest = Some(Instant::now()));
    IS_IN_BURST.store(true, Relaxed);
}

/// The program waits or tests.
#[inline(always)]
pub(crate) fn end_burst() {
    if IS_IN_BURST.load(Relaxed) {
        write();
    }
}

#[inline(never)]
fn write() {
    IS_IN_BURST.store(false, Relaxed);
    BURSTS.with(|bursts| bursts.end(Instant::now()));
    rank().endpoint().flush();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of so many bursts of one send: how many gather, and how many of those have a pause.
    fn gathered(count: u32, pauses: impl Fn(u32) -> bool) -> (u32, u32) {
        let (mut bursts, mut now, mut counts) = (Bursts::NEW, Instant::now(), (0, 0));
        for burst in 0..count {
            let gathers = bursts.resume(now);
            bursts.latest = Some(now);
            now += if pauses(burst) { 2 * PAUSE } else { PAUSE / 2 };
            bursts.end(now);
            counts =
                (counts.0 + u32::from(gathers), counts.1 + u32::from(gathers && pauses(burst)));
        }
        counts
    }

    #[test]
    fn sends_gather_only_for_a_program_that_waits_at_once() {
        assert_eq!(gathered(10_000, |_| false), (10_000 - SHORTEST_RUN - 1, 0));
        assert_eq!(gathered(10_000, |_| true), (0, 0));
        assert_eq!(gathered(10_000, |burst| burst % 2 == 0), (0, 0));
    }

    #[test]
    fn pauses_that_come_regularly_soon_meet_no_gathered_send() {
        assert!(gathered(100_000, |burst| burst % 30 == 0).1 <= 4);
    }
}
