//! How fast to send, and how long to wait for an answer: a smoothed round trip and NewReno, as TCP and
//! QUIC have them. Times are in microseconds, and the window in fragments.

/// How long an acknowledgement may wait for a fragment to travel with.
pub(super) const ACK_DELAY: u32 = 1000;
/// Timers are not finer than this.
const GRAIN: u32 = 1000;
const FIRST_TIMEOUT: u32 = 100_000;
/// Doubling stops here, so that a cut which has healed is noticed well within the liveness time.
const LONGEST_BACKOFF: u32 = 500_000;
const LEAST_WINDOW: u16 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    /// 0 until it has been measured.
    round_trip: u32,
    variation: u32,
    /// Timeouts since the last news.
    backoffs: u8,
    window: u16,
    threshold: u16,
    /// Fragments that have arrived since the window last grew.
    earned: u16,
}

impl Pace {
    pub(super) const NEW: Self = Self {
        round_trip: 0,
        variation: 0,
        backoffs: 0,
        window: 10,
        threshold: u16::MAX,
        earned: 0,
    };

    pub(super) fn window(&self) -> u16 {
        self.window
    }

    pub(super) fn measure(&mut self, sample: u32) {
        // A longer one is most likely that of a board that was computing.
        let sample = sample.clamp(1, LONGEST_BACKOFF);
        (self.round_trip, self.variation) = match self.round_trip {
            0 => (sample, sample / 2),
            old => ((7 * old + sample) / 8, (3 * self.variation + old.abs_diff(sample)) / 4),
        };
    }

    pub(super) fn timeout(&self) -> u32 {
        let first = match self.round_trip {
            0 => FIRST_TIMEOUT,
            measured => measured + (4 * self.variation).max(GRAIN) + ACK_DELAY,
        };
        first
            .saturating_mul(1 << self.backoffs.min(10))
            .min(LONGEST_BACKOFF)
            .max(first.min(2 * LONGEST_BACKOFF))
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

    pub(super) fn recover(&mut self) {
        self.backoffs = 0;
    }

    /// A fragment has arrived. The window never grows past the `most` that it could use.
    pub(super) fn grow(&mut self, most: u16) {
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
