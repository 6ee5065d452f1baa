//! Liveness. The path of a message only sets two flags, which a tick reads. Times are in milliseconds.

use super::{Connection, State};
use crate::wire::frame::Code;

pub(crate) const LONGEST_TICK: u32 = 250;
const LONGEST_REST: u32 = 3_600_000;
/// So many heartbeats fit in the peer's liveness time.
pub(crate) const BEATS: u32 = 8;
/// Silence counts from when a heartbeat was due, but no more than this is allowed for that.
const LONGEST_GRACE: u32 = 750;

/// What calls have shown since the peer was last heard.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inquiry {
    /// The channel of the latest, its age in ticks, and how many there have been.
    pub(crate) call: u32,
    pub(crate) ticks: u8,
    pub(crate) calls: u8,
    pub(crate) host_answers: bool,
    pub(crate) peer_answers: bool,
}

impl Inquiry {
    const NONE: Self =
        Self { call: 0, ticks: 0, calls: 0, host_answers: false, peer_answers: false };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Heartbeat {
    /// The time between our heartbeats, or 0 for none.
    pub(crate) interval: u32,
    /// How long the peer has been silent; before the connection opens, its age.
    pub(crate) silent: u32,
    /// What is left of an absence that the peer has announced.
    allowed_absence: u32,
    /// How long we have been silent.
    quiet: u32,
    /// A heartbeat that is due, and the absence that it announces.
    pub(crate) due: Option<u32>,
    /// The next bytes are an operation's to read, so it is we who are not listening.
    pub(crate) is_deaf: bool,
    pub(crate) inquiry: Inquiry,
}

/// Adds `elapsed` to `waited`, and returns whether `patience` has run out. One tick counts for a
/// third of it at most: if this rank was itself stopped, its peers may have been too.
pub(crate) fn runs_out(waited: &mut u32, elapsed: u32, patience: u32) -> bool {
    *waited =
        waited.saturating_add(if patience == 0 { elapsed } else { elapsed.min(patience / 3 + 1) });
    patience != 0 && *waited > patience
}

impl Heartbeat {
    pub(crate) const NEW: Self = Self {
        interval: 0,
        silent: 0,
        allowed_absence: 0,
        quiet: 0,
        due: None,
        is_deaf: false,
        inquiry: Inquiry::NONE,
    };

    pub(super) fn allow_absence(&mut self, absence: u32) {
        self.allowed_absence = self.allowed_absence.max(absence);
    }

    /// Until the next heartbeat, or until the peer may have been silent for longer than our `liveness`.
    pub(crate) fn time_to_rest(&self, liveness: u32) -> u32 {
        let left = |limit: u32, spent: u32| {
            if limit == 0 { LONGEST_REST } else { limit.saturating_sub(spent) }
        };
        let own = left(liveness / 4, 0).min(left(self.patience(liveness), self.silent));
        own.min(left(self.interval, self.quiet)).min(left(self.allowed_absence, 0))
    }

    /// The silence that is borne. A peer that answers calls has until TCP must have sent again.
    fn patience(&self, liveness: u32) -> u32 {
        let patience = liveness.saturating_add((liveness / BEATS).min(LONGEST_GRACE));
        patience.saturating_mul(if self.inquiry.peer_answers { 2 } else { 1 })
    }

    pub(crate) fn is_overdue(&self, liveness: u32) -> bool {
        liveness != 0 && self.silent > liveness / 2
    }
}

impl State {
    /// Returns whether the peer has been silent for longer than our `liveness`.
    pub(crate) fn tick(&mut self, elapsed: u32, liveness: u32) -> bool {
        let (beat, stream) = (&mut self.heartbeat, &mut self.stream);
        let (spoke, heard) =
            (core::mem::take(&mut stream.spoke), core::mem::take(&mut stream.heard));
        beat.quiet = if spoke { 0 } else { beat.quiet }.saturating_add(elapsed);
        if beat.interval != 0 && beat.quiet >= beat.interval {
            beat.due.get_or_insert(0);
        }
        if heard || beat.is_deaf || beat.allowed_absence > 0 {
            // If we are late, the announcement may be much younger than our last tick.
            let spent = if heard { elapsed.min(LONGEST_TICK) } else { elapsed };
            (beat.silent, beat.allowed_absence) = (0, beat.allowed_absence.saturating_sub(spent));
            beat.inquiry = Inquiry::NONE;
            return false;
        }
        let patience = beat.patience(liveness);
        runs_out(&mut beat.silent, elapsed, patience)
    }
}

impl Connection<'_> {
    pub(super) fn write_beat(&mut self) {
        if let Some(absence) = self.state.heartbeat.due
            && self.put(Code::Beat, 0, &absence.to_le_bytes())
        {
            self.state.heartbeat.due = None;
        }
    }
}
