//! The slow clock, which finds peers that are silent or absent. A rank that only sleeps *rests*: it has no tick
//! until a heartbeat is due, or something happens.
//!
//! A tick comes four times a second, or eight times in each liveness time if that is more often. Besides heartbeats and
//! probes, it drives whatever has waited long: a wildcard receive dials its peers, and a collective asks its peer
//! whether it made the same call.

use super::{Change, PeerState, Peers};
use crate::connection::{BEATS, Heartbeat, JobStage, LONGEST_TICK, Step, runs_out};
use crate::vocabulary::linking::MEMBERSHIP;
use crate::vocabulary::{Cause, HOSTED, Instant};

/// How long to wait for a peer's goodbye, even with no liveness time. Nothing depends on it.
const LAST_PATIENCE: u32 = 10_000;
/// The least time after which a dial that gets nowhere is made anew, since TCP's own pauses grow.
const REDIAL: u32 = 1500;

/// The period of the ticks, for this time between our heartbeats or a peer's.
pub(super) fn period_for(interval: u32) -> u32 {
    if interval == 0 { LONGEST_TICK } else { interval.min(LONGEST_TICK) }
}

pub(crate) struct Ticker {
    last: Instant,
    pub(super) period: u32,
    /// The time until the next tick, if that is longer than usual.
    rest: u32,
    /// The same for a slow link, as far as the heartbeats allow.
    pub(super) stretch: u32,
}

impl Ticker {
    pub(super) fn new(liveness: u32, now: Instant) -> Self {
        Self { last: now, period: period_for(liveness.div_ceil(BEATS)), rest: 0, stretch: 0 }
    }

    #[inline]
    pub(crate) fn next(&self) -> Instant {
        self.last.plus_millis(self.period.max(self.rest).max(self.stretch))
    }

    #[inline]
    pub(crate) fn is_resting(&self) -> bool {
        self.rest > 0
    }
}

impl Peers<'_> {
    /// Whether no connection is being made.
    fn is_quiescent(&self) -> bool {
        self.used_channels().all(|it| it.is_open() || !it.is_connected()) && !self.is_dialling()
    }

    /// Whether a rest must end. What has been heard is noted at once, since a peer's silence counts from then.
    pub(crate) fn is_disturbed(&self) -> bool {
        !self.is_quiescent()
            || self.used_channels().skip(1).any(|it| it.is_open() && it.stream.heard)
    }

    /// It `may_rest` afterwards if no operation waits for a peer.
    pub(crate) fn tick(&mut self, now: Instant, may_rest: bool) {
        let elapsed = now.millis_since(core::mem::replace(&mut self.state.ticker.last, now)).max(1);
        // Whatever waits now has only just begun to.
        let waited = if core::mem::take(&mut self.state.ticker.rest) > 0 { 0 } else { elapsed };
        let (rests, liveness) =
            (may_rest && waited > 0 && self.is_quiescent(), self.state.me.identity.liveness);
        let (patience, cause) = match self.run() {
            0 => (self.state.join_timeout, Cause::Absent),
            _ => (liveness, Cause::Silent),
        };
        let is_last = (liveness, self.state.stage) == (0, JobStage::Closing);
        let (mut rest, mut longest) = (Heartbeat::NEW.time_to_rest(liveness), u32::MAX);
        for id in self.remote_channel_ids() {
            let channel = self.channel(id);
            // A stranger may be taking up a board's only spare socket.
            let patience = if channel.dialled { patience } else { liveness };
            if channel.is_open() {
                let is_silent =
                    channel.tick(elapsed, if is_last { LAST_PATIENCE } else { liveness });
                let heartbeat = channel.heartbeat;
                rest = rest.min(heartbeat.time_to_rest(liveness));
                longest = longest.min(heartbeat.interval.wrapping_sub(1));
                if is_silent {
                    self.give_up_listening(id);
                    continue;
                } else if heartbeat.due.is_some() {
                    self.mark_dirty(id);
                }
                if HOSTED && heartbeat.is_overdue(liveness) && !heartbeat.inquiry.peer_answers {
                    self.probe(id);
                }
            } else if channel.is_connected() {
                let is_unanswered =
                    HOSTED && channel.dialled && !channel.is_call && !channel.stream.spoke;
                let patience = if is_unanswered { REDIAL.max(liveness / BEATS) } else { patience };
                if runs_out(&mut channel.heartbeat.silent, waited, patience) {
                    self.close(id);
                }
            }
        }
        for rank in 0..self.size() {
            let peer = self.peer(rank);
            if peer.standing == PeerState::Wanted && runs_out(&mut peer.waited, waited, patience) {
                self.give_up_on(rank, cause);
            }
        }
        self.state.ticker.rest = if rests { rest } else { 0 };
        self.state.latency = self.link.latency();
        self.state.ticker.stretch = self.state.latency.min(longest);
    }

    /// It has been wanted for too long. That is not its fault if no channel has come free to dial it on.
    fn give_up_on(&mut self, peer: u32, cause: Cause) {
        let is_taken =
            |entry: &super::ChannelEntry| matches!(entry.connection.step, Step::Open | Step::Dead);
        if MEMBERSHIP.is_linked() && self.state.is_elastic && self.channels.iter().all(is_taken) {
            self.note(peer, Change::NO_ROOM)
        } else {
            self.lose(peer, cause)
        }
    }
}
