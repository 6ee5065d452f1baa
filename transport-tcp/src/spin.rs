//! When a waiting rank spins, and when it gives up and sleeps.

use std::time::Duration;

use convoke_core::Instant;

/// A rank spins for this long after bytes last moved. Waking from sleep costs tens of microseconds.
const SPIN: Duration = Duration::from_micros(500);
/// After this long it lets others have its core between tries: its peer may be one of them.
const SELFISH: Duration = Duration::from_micros(40);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Advice {
    Spin,
    Yield,
    Sleep,
}

pub(crate) struct Spin {
    allowed: bool,
    /// There has been activity since the clock was last read.
    active: bool,
    since: Instant,
    now: Instant,
}

impl Spin {
    pub(crate) fn new(allowed: bool) -> Self {
        Self { allowed, active: false, since: Instant::ZERO, now: Instant::ZERO }
    }

    pub(crate) fn note_activity(&mut self) {
        self.active = true;
    }

    pub(crate) fn note_time(&mut self, now: Instant) {
        self.now = now;
        if std::mem::take(&mut self.active) {
            self.since = now;
        }
    }

    /// The last time that was noted.
    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    /// The program waits, having been polled from `polled` on. If it computed, the wait is new.
    pub(crate) fn note_wait(&mut self, polled: Instant) {
        self.active |= self.now - polled > SELFISH;
    }

    pub(crate) fn advice(&self) -> Advice {
        match self.now - self.since {
            _ if !self.allowed => Advice::Sleep,
            idle if self.active || idle < SELFISH => Advice::Spin,
            idle if idle < SPIN => Advice::Yield,
            _ => Advice::Sleep,
        }
    }
}
