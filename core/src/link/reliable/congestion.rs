//! How fast to send, and how long to wait for an answer: a smoothed round trip and NewReno, as TCP and
//! QUIC have them. Times are in microseconds, and the window in fragments.

use crate::Instant;

/// How long an acknowledgement may wait for a fragment to travel with; and on a slow network, for how many bytes.
const ACK_DELAY: u32 = 1000;
const ACK_BYTES: u32 = 16;
/// Timers are not finer than this.
pub(super) const GRAIN: u32 = 1000;
const FIRST_TIMEOUT: u32 = 100_000;
/// Doubling stops here, so that a cut which has healed is noticed well within the liveness time.
const LONGEST_BACKOFF: u32 = 500_000;
/// The same before any answer has come. The network may be a slow one, which the calls themselves would fill.
const LONGEST_FIRST_BACKOFF: u32 = 2_000_000;
const LONGEST_ROUND_TRIP: u32 = 30_000_000;
/// A fragment's own bytes, and those of its answer.
const EXCHANGE: u32 = 100;

const LEAST_WINDOW: u8 = 2;

#[inline(never)]
pub(super) fn after(now: Instant, micros: u32) -> Instant {
    Instant::from_nanos(now.as_nanos().wrapping_add(u64::from(micros) * 1000))
}

/// The time in about microseconds, for short spans. It wraps round, and takes no division.
pub(super) fn stamp(now: Instant) -> u32 {
    (now.as_nanos() >> 10) as u32
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Congestion {
    /// 0 until it has been measured.
    pub(super) round_trip: u32,
    variation: u32,
    /// That of the slower end's network, or 0 if both are fast.
    pub(super) byte_time: u16,
    /// The longest fragment that both ends take.
    pub(super) fragment: u16,
    /// Timeouts since the last news.
    pub(super) backoffs: u8,
    pub(super) window: u8,
    threshold: u8,
    /// Fragments that have arrived since the window last grew.
    earned: u8,
}

impl Congestion {
    pub(super) const ZERO: Self = Self {
        round_trip: 0,
        variation: 0,
        byte_time: 0,
        fragment: 0,
        backoffs: 0,
        window: 0,
        threshold: 0,
        earned: 0,
    };
    pub(super) const NEW: Self = Self { window: 10, threshold: u8::MAX, ..Self::ZERO };

    pub(super) fn measure(&mut self, sample: u32) {
        // A much longer one is most likely that of a board that was computing.
        let old = self.round_trip;
        let sample = sample.min((4 * old).clamp(LONGEST_BACKOFF, LONGEST_ROUND_TRIP)) | 1;
        (self.round_trip, self.variation) = match old {
            0 => (sample, sample / 2),
            _ => ((7 * old + sample) / 8, (3 * self.variation + old.abs_diff(sample)) / 4),
        };
    }

    /// A fragment has arrived that has since been sent again, which gives no sample. If that happened to all, a slow
    /// network would never be measured. On a fast one, a needless repeat costs less than a longer timeout.
    pub(super) fn note_needless_repeat(&mut self) {
        let timeout = self.timeout();
        if self.backoffs > 0 && timeout > FIRST_TIMEOUT {
            self.measure(timeout);
        }
    }

    pub(super) fn ack_delay(&self) -> u32 {
        ACK_DELAY + ACK_BYTES * u32::from(self.byte_time)
    }

    pub(super) fn timeout(&self) -> u32 {
        let (answer, most) = match self.round_trip {
            0 => (FIRST_TIMEOUT, LONGEST_FIRST_BACKOFF),
            measured => (measured + (4 * self.variation).max(GRAIN) + ACK_DELAY, LONGEST_BACKOFF),
        };
        // The round trips so far may all have been those of short packets.
        let sending = (u32::from(self.fragment) + EXCHANGE).saturating_mul(self.byte_time.into());
        let first = answer + sending.min(LONGEST_ROUND_TRIP);
        (0..self.backoffs.min(10))
            .fold(first, |wait, _| (2 * wait).min(most.max(2 * answer)))
            .max(first)
    }

    /// How long a packet may be overtaken before it counts as lost.
    pub(super) fn tolerance(&self) -> u32 {
        (self.round_trip + self.round_trip / 8).max(GRAIN)
    }

    /// One timeout may be a lost last packet. More mean that the path has changed.
    pub(super) fn time_out(&mut self) {
        self.backoffs = self.backoffs.saturating_add(1);
        if self.backoffs > 2 {
            self.window = LEAST_WINDOW;
        }
    }

    /// A fragment has arrived. The window never grows past the `most` that it could use.
    pub(super) fn grow(&mut self, most: u8) {
        self.earned += 1;
        if self.window < self.threshold || self.earned >= self.window {
            (self.window, self.earned) = ((self.window + 1).min(most.max(LEAST_WINDOW)), 0);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.threshold = (self.window / 2).max(LEAST_WINDOW);
        (self.window, self.earned) = (self.threshold, 0);
    }
}
