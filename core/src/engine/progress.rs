//! A round of reading, writing and timers, which hands each frame and each change to the layer that it is for.
//!
//! Reading stops as soon as an operation can continue. So a message that nobody has asked for yet stays in the link,
//! and can later be copied directly to its buffer.

use super::Machine;
use crate::connection::{LOOPBACK, Step};
use crate::link::ChannelId;
use crate::matching::{Input, Phase, Reading};
use crate::service::Notice;
use crate::vocabulary::linking::{MEMBERSHIP, ONE_SIDED};
use crate::vocabulary::{Cause, HOSTED, Instant};

/// The most channels that one spin reads.
const SPINS: usize = 128;

impl Machine<'_> {
    /// Does a bounded round of everything that needs no lent buffer.
    pub(crate) fn round(&mut self) {
        if let Some(channel) = ONE_SIDED.keep(self.state.services.one_sided.lazy.take()) {
            self.matching.peers.mark_dirty(channel);
        }
        self.flush();
        let peers = &mut self.matching.peers;
        peers.link.refresh();
        while let Some(ChannelId(channel)) = peers.link.ready() {
            if peers.take_news(channel) {
                peers.mark_readable(channel);
            }
        }
        for _ in 0..peers.readable_count() {
            if let Some(channel) = self.matching.peers.next_readable() {
                self.read(self.matching.begin_reading(channel));
            }
        }
        self.matching.peers.accept_incoming();
        let now = self.matching.peers.link.lately();
        self.run_timers(now);
        self.flush();
        self.review_waits(now);
    }

    #[inline]
    fn run_timers(&mut self, now: Instant) {
        let peers = &mut self.matching.peers;
        if now >= peers.state.redial_at {
            peers.redial();
        }
        let ticker = &self.matching.peers.state.ticker;
        if now >= ticker.next()
            || ticker.is_resting() && (!self.may_rest() || self.matching.peers.is_disturbed())
        {
            self.tick(now);
        }
        if now >= self.matching.state.timer.due {
            self.matching.pass_unpolled(now, None);
        }
        self.spread_changes();
        if now >= self.state.services.poll_at(self.matching.peers.state) {
            self.notify(&Notice::Timer { now: &now });
            self.spread_changes();
        }
    }

    fn may_rest(&self) -> bool {
        let is_returning = MEMBERSHIP.is_linked() && self.matching.peers.state.me.is_returning;
        self.matching
            .table
            .in_use()
            .all(|it| it.phase == Phase::Timer || it.phase == Phase::Verdict && is_returning)
    }

    /// Looks for whatever would otherwise be a silent hang. None of that costs a message anything.
    #[cold]
    fn tick(&mut self, now: Instant) {
        self.matching.peers.tick(now, self.may_rest());
        self.spread_changes();
        self.matching.tick();
        self.notify(&Notice::Tick);
        #[cfg(feature = "defmt")]
        self.log_stall();
    }

    /// Whether an operation has become able to go on since a turn was last told so.
    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.matching.table.state.wakes != self.state.reported
            && self.matching.table.state.has_woken()
    }

    /// For a turn whose operation is pending. Returns whether any can go on. Those that can already are given their
    /// chance first, since a message waits for its receive in the link's buffer only until the next read.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn progress(&mut self, may_wait: bool) -> bool {
        if HOSTED && may_wait && !self.has_news() && self.state.waits.deadline != Instant::ZERO {
            self.spin(None, |_, _| false);
        }
        if !self.has_news() {
            self.round();
        }
        let has_news = self.has_news();
        self.state.reported = self.matching.table.state.wakes;
        has_news
    }

    /// Reads what comes within some microseconds, until an operation can go on. The one that spins may take a message
    /// `available` on a channel itself, and says whether it has.
    #[inline(always)]
    pub(super) fn spin(
        &mut self,
        expected: Option<u32>,
        mut available: impl FnMut(&mut Self, u32) -> bool,
    ) {
        let wakes = self.matching.table.state.wakes;
        for _ in 0..SPINS {
            // The message may be the answer to one that has yet to go.
            self.flush();
            if self.matching.table.state.wakes != wakes {
                return;
            }
            let Some(channel) =
                self.matching.peers.next_readable().or_else(|| self.matching.spin(expected, 1))
            else {
                return;
            };
            if available(self, channel) {
                return;
            }
            self.read(self.matching.begin_reading(channel));
            if self.matching.table.state.wakes != wakes {
                return;
            }
        }
    }

    /// Ends a turn of the program's: writes what has gathered.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn end_turn(&mut self) {
        // A rank whose operations all complete at once must still listen now and then.
        self.state.turns = self.state.turns.wrapping_add(1);
        if self.state.turns == 0 { self.round() } else { self.flush() }
    }

    pub(super) fn read(&mut self, mut reading: Reading) {
        let channel = reading.channel();
        let outcome = loop {
            match self.read_on(channel, &mut reading) {
                Ok(true) => self.spread_changes(),
                other => break other,
            }
        };
        if let Err(cause) = outcome {
            self.matching.peers.drop_channel(channel, cause);
        }
        self.spread_changes();
    }

    /// Returns whether there may be more.
    #[inline]
    fn read_on(&mut self, channel: u32, reading: &mut Reading) -> Result<bool, Cause> {
        if !self.matching.peers.channel(channel).is_open() {
            return self.read_handshake(channel);
        }
        match self.matching.read(reading)? {
            None => return Ok(false),
            Some(Input::Frame(frame)) => self.on_service_frame(channel, &frame)?,
            Some(Input::Unexpected(envelope)) if envelope.context.is_collective() => {
                self.audit().inspect(channel, &envelope);
            }
            Some(Input::Unexpected(_)) => {}
        }
        Ok(true)
    }

    #[cold]
    #[inline(never)]
    fn read_handshake(&mut self, channel: u32) -> Result<bool, Cause> {
        match self.matching.peers.advance_handshake(channel)? {
            Some(other) => self.on_proof(channel, &other).map(|()| true),
            None => Ok(self.matching.peers.channel(channel).is_open()),
        }
    }

    /// Tells the layers above the peers' what has become of any.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn spread_changes(&mut self) {
        if self.matching.peers.has_changes() {
            self.spread_all();
        }
    }

    #[cold]
    fn spread_all(&mut self) {
        while let Some((peer, change)) = self.matching.next_change() {
            self.notify(&Notice::Change { peer, change });
        }
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn flush(&mut self) {
        if !self.matching.peers.state.is_clean() {
            while let Some(channel) = self.matching.peers.next_dirty() {
                self.write(channel);
            }
            self.matching.peers.link.transmit();
        }
    }

    #[inline(never)]
    fn write(&mut self, channel: u32) {
        match self.matching.peers.channel(channel).step {
            Step::Free | Step::Dead => return,
            Step::Open => self.write_open(channel),
            _ => self.matching.peers.write_handshake(channel),
        }
        // A write that failed, or went to this rank itself, leaves something to read.
        let state = self.matching.peers.channel(channel);
        if state.stream.is_readable
            && (state.stream.is_shut || channel == LOOPBACK && !state.heartbeat.is_deaf)
        {
            self.matching.peers.mark_readable(channel);
        }
    }

    fn write_open(&mut self, channel: u32) {
        self.matching.write(channel);
        // A peer must have heard how its sends ended before it hears that we have.
        let (may_end, state) = (!self.matching.has_pending(channel), &self.matching.peers.state);
        let (stage, verdicts) =
            (state.stage, if MEMBERSHIP.is_linked() { state.verdicts } else { 0 });
        self.matching.peers.connection(channel).write_due((stage, verdicts), may_end);
        self.notify_writers(&Notice::Write { channel });
        let mut connection = self.matching.peers.connection(channel);
        connection.flush();
        if connection.is_over() {
            self.matching.peers.drop_channel(channel, Cause::Failed);
            return self.spread_changes();
        }
        self.matching.wake_writer(channel);
        self.notify_writers(&Notice::Written { channel });
    }
}
