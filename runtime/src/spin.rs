//! When a waiting rank spins, and when it gives up and sleeps.

use std::time::Duration;

use convoke_core::Instant;

/// A rank spins for this many nanoseconds after bytes last moved. Waking from sleep costs tens of microseconds.
const SPIN: u64 = 500_000;
/// After this long it lets others have its core between tries: its peer may be one of them.
const YIELD_AFTER: u64 = 40_000;
/// How often in a row the clock may go unread.
const REUSES: u32 = 7;
const SHORT_SLEEPS: u32 = 8;
const MOST_SKIPS: u32 = 127;
/// A rank sleeps in place of yielding for at most so many times as long as its last yield took, and this long.
const BACKOFF_FACTOR: u32 = 32;
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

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
    /// See [`Self::note_yield`].
    backoff: Duration,
    yields_from: Instant,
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
            backoff: Duration::ZERO,
            yields_from: Instant::ZERO,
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
    ///
    /// A message ends a sleep at once, but no yield. So while slow yields take most of the time, the rank sleeps in their
    /// place, for twice as long after each.
    pub(crate) fn note_yield(&mut self, took: Duration) {
        if took >= Duration::from_nanos(SPIN) {
            self.backoff = match self.now < self.yields_from + took {
                true => (2 * self.backoff).clamp(took, BACKOFF_FACTOR * took).min(LONGEST_BACKOFF),
                false => self.backoff / 2,
            };
            (self.active, self.since, self.now) = (false, Instant::ZERO, self.now + took);
            self.yields_from = self.now + self.backoff;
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
            idle if (self.active || idle < SPIN) && self.now >= self.yields_from => Advice::Yield,
            _ => Advice::Sleep,
        }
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
        spin.note_time(Instant::ZERO + Duration::from_secs(1));
        spin.note_activity();
        spin.note_yield(Duration::from_nanos(SPIN - 1));
        assert!(spin.advice() == Advice::Yield && spin.recent().is_some());
        spin.note_yield(Duration::from_nanos(SPIN));
        assert!(spin.advice() == Advice::Sleep && spin.recent().is_none());
        spin.note_activity();
        assert!(spin.advice() == Advice::Yield);
    }

    /// How many of 1,000 waits begin with a yield, if each takes `cost` and so much `work` lies between them.
    fn yields(spin: &mut Spin, work: Duration, cost: Duration) -> usize {
        let wait = |_: &u32| {
            spin.note_activity();
            spin.note_time(spin.now() + work);
            let yields = spin.advice() == Advice::Yield;
            spin.note_yield(if yields { cost } else { Duration::ZERO });
            yields
        };
        (0..1000).filter(wait).count()
    }

    #[test]
    fn beside_busy_processes_a_rank_seldom_yields_and_afterwards_it_does_again() {
        let (mut spin, [tiny, short, slice, long]) =
            (Spin::new(true), [1, 200, 3000, 20_000].map(Duration::from_micros));
        assert_eq!(yields(&mut spin, long, slice), 1000);
        assert!(yields(&mut spin, short, slice) < 10);
        assert!(yields(&mut spin, short, tiny) >= 500);
        assert_eq!(yields(&mut spin, short, tiny), 1000);
    }
}
