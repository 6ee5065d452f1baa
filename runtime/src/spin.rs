//! When a waiting rank spins, and when it gives up and sleeps.

use std::time::Duration;

use convoke_core::Instant;

use crate::cores;

/// A rank spins for this many nanoseconds after bytes last moved. Waking from sleep costs tens of microseconds.
const SPIN: u64 = 500_000;
/// After this long it lets others have its core between tries: its peer may be one of them.
const YIELD_AFTER: u64 = 40_000;
/// How often in a row the clock may go unread.
const REUSES: u32 = 7;
const SHORT_SLEEPS: u32 = 8;
const MOST_SKIPS: u32 = 127;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Advice {
    Spin,
    Yield,
    Sleep,
}

pub(crate) struct Spin {
    /// The host has more ranks than cores, so whoever waits is in the way of one that does not.
    pub(crate) is_oversubscribed: bool,
    /// The program runs in no executor but ours, so it may give up the thread's core.
    pub(crate) owns_thread: bool,
    /// There has been activity since the clock was last read.
    active: bool,
    since: Instant,
    now: Instant,
    reuses: u32,
    /// See [`Self::may_expect`].
    skips: u32,
    penalty: u32,
    backoff: Backoff,
}

impl Spin {
    pub(crate) fn new(is_oversubscribed: bool) -> Self {
        Self {
            is_oversubscribed,
            owns_thread: false,
            active: false,
            since: Instant::ZERO,
            now: Instant::ZERO,
            reuses: 0,
            skips: 0,
            penalty: 0,
            backoff: Backoff::NONE,
        }
    }

    #[inline]
    pub(crate) fn note_activity(&mut self) {
        self.active = true;
    }

    pub(crate) fn note_time(&mut self, now: Instant) {
        (self.now, self.reuses) = (now, 0);
        if std::mem::take(&mut self.active) {
            self.since = now;
        }
    }

    /// The last time that was noted, if that may stand for the present: reading the clock would delay a message.
    pub(crate) fn recent(&mut self) -> Option<Instant> {
        self.reuses += 1;
        (self.active && self.reuses <= REUSES).then_some(self.now)
    }

    /// Whether to spin on the one channel from which a message is expected. That is in vain if the peer
    /// computes or is far away, so after each spin that fails, twice as many are left out.
    #[inline]
    pub(crate) fn may_expect(&mut self) -> bool {
        let is_due = self.skips == 0;
        self.skips = self.skips.saturating_sub(1);
        is_due && (self.owns_thread || !self.is_oversubscribed)
    }

    #[inline]
    pub(crate) fn note_outcome(&mut self, has_come: bool) {
        self.skips = if has_come { 0 } else { self.penalty };
        self.penalty = if has_come { 0 } else { (2 * self.penalty + 1).min(MOST_SKIPS) };
    }

    /// [`timed_yield`] has returned. Beside processes that compute, one yield can use up the whole time for spinning.
    pub(crate) fn note_yield(&mut self, took: Duration) {
        if took >= Duration::from_nanos(SPIN) {
            (self.active, self.since, self.now) = (false, Instant::ZERO, self.now + took);
            if let Some(used) = cores::time_used() {
                self.backoff.note_slow_yield(self.now, took, used);
            }
        }
    }

    /// The last time that was noted.
    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    /// The program waits, having been polled from `polled` on. If it computed, the wait is new.
    pub(crate) fn begin_wait(&mut self, polled: Instant) -> Advice {
        self.active |= self.nanos_since(polled) > YIELD_AFTER;
        self.advice()
    }

    pub(crate) fn nanos_since(&self, earlier: Instant) -> u64 {
        self.now.as_nanos().saturating_sub(earlier.as_nanos())
    }

    pub(crate) fn advice(&self) -> Advice {
        match self.nanos_since(self.since) {
            idle if !self.is_oversubscribed && (self.active || idle < YIELD_AFTER) => Advice::Spin,
            idle if (self.active || idle < SPIN) && self.now >= self.backoff.until => Advice::Yield,
            _ => Advice::Sleep,
        }
    }
}

/// A pause in yielding. A message ends a sleep at once, but no yield, so beside busy processes it is faster to sleep.
///
/// Yields are slow too where the job's own ranks take turns at long messages, and there it is faster to yield. But then
/// each rank gets its share of a core.
struct Backoff {
    pause: Duration,
    until: Instant,
    /// When the last slow yield ended, and for how long the thread had had a core by then.
    last: Instant,
    used: Duration,
}

impl Backoff {
    const NONE: Self = Self {
        pause: Duration::ZERO,
        until: Instant::ZERO,
        last: Instant::ZERO,
        used: Duration::ZERO,
    };
    /// The pause doubles while the thread gets less than one such part of a core, and else it halves.
    const STARVED: u32 = 16;
    /// It lasts at most so many times as long as the last yield, and this long.
    const FACTOR: u32 = 32;
    const LONGEST: Duration = Duration::from_secs(1);

    #[cold]
    fn note_slow_yield(&mut self, now: Instant, took: Duration, used: Duration) {
        self.pause = match self.last + Self::STARVED * used.saturating_sub(self.used) < now {
            true => (2 * self.pause).clamp(took, Self::FACTOR * took).min(Self::LONGEST),
            false => self.pause / 2,
        };
        (self.until, self.last, self.used) = (now + self.pause, now, used);
    }
}

/// The short sleeps in a row of a rank that waits.
#[derive(Default)]
pub(crate) struct ShortSleeps(u32);

impl ShortSleeps {
    /// A sleep has taken so many `nanos`. A heartbeat is no reason to spin again, but a conversation is, although it wakes
    /// no operation.
    pub(crate) fn are_frequent(&mut self, nanos: u64) -> bool {
        self.0 = if nanos < SPIN { self.0.saturating_add(1) } else { 0 };
        self.0 >= SHORT_SLEEPS
    }
}

/// Lets another thread have the core, and returns for how long it did.
pub(crate) fn timed_yield() -> Duration {
    let start = std::time::Instant::now();
    std::thread::yield_now();
    start.elapsed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_short_sleeps_in_a_row_are_a_reason_to_spin() {
        let mut short_sleeps = ShortSleeps::default();
        for _ in 0..2 {
            assert!(!short_sleeps.are_frequent(SPIN));
            assert_eq!((1..100).find(|_| short_sleeps.are_frequent(SPIN - 1)), Some(SHORT_SLEEPS));
        }
    }

    #[test]
    fn after_a_slow_yield_the_clock_is_read_and_the_rank_sleeps_until_bytes_move() {
        let mut spin = Spin::new(true);
        spin.note_activity();
        spin.note_yield(Duration::from_nanos(SPIN - 1));
        assert!(spin.advice() == Advice::Yield && spin.recent().is_some());
        spin.note_yield(Duration::from_nanos(SPIN));
        assert!(spin.advice() == Advice::Sleep && spin.recent().is_none());
        spin.note_activity();
        spin.note_time(spin.backoff.until);
        assert!(spin.advice() == Advice::Yield);
    }

    /// The milliseconds of each pause in yielding, if a yield takes 3 ms and the thread then works for so many `micros`.
    fn pauses<const N: usize>(micros: [u64; N]) -> [u128; N] {
        let (mut backoff, took, mut used) =
            (Backoff::NONE, Duration::from_millis(3), Duration::ZERO);
        micros.map(|micros| {
            let work = Duration::from_micros(micros);
            let now = backoff.until.max(backoff.last + work) + took;
            used += work;
            backoff.note_slow_yield(now, took, used);
            (backoff.until - now).as_millis()
        })
    }

    #[test]
    fn only_a_thread_that_gets_little_of_a_core_pauses_in_yielding() {
        assert_eq!(pauses([1000; 8]), [0; 8]);
        assert_eq!(pauses([10; 8]), [3, 6, 12, 24, 48, 96, 96, 96]);
        assert_eq!(pauses([10, 10, 10, 10, 9000, 9000, 9000]), [3, 6, 12, 24, 12, 6, 3]);

        let mut spin = Spin::new(true);
        spin.backoff.until = Instant::from_nanos(5);
        let advice = [4, 5].map(|nanos| {
            spin.note_activity();
            spin.note_time(Instant::from_nanos(nanos));
            spin.advice()
        });
        assert!(advice == [Advice::Sleep, Advice::Yield]);
    }
}
