//! Calls that find out why a connection has gone quiet.
//!
//! After an outage TCP may wait as long again before it sends anything, while a new connection gets through at once.
//! So a peer that is overdue is called, and an answer earns it more time. Until anything answers from its host, the
//! other ranks there are called in turn. If none has by the time that the peer is lost, so are they.

use super::{PeerState, Peers};
use crate::vocabulary::{Cause, HOSTED, Rank};
use crate::wire::frame::Code;
use crate::wire::handshake::Identity;

/// The ticks for which a call may go unanswered. The system would try again only after ever longer pauses.
const TICKS: u8 = 2;
/// The calls that must have gone unanswered for a whole host to be given up.
const LEAST_MISSES: u8 = 2;

impl Peers<'_> {
    /// For each tick at which open channel `id` is overdue.
    pub(super) fn probe(&mut self, id: u32) {
        let (peer, inquiry) = (self.channel(id).peer, self.channel(id).heartbeat.inquiry);
        let call = *self.channel(inquiry.call);
        if call.probes_for == id {
            if call.stream.spoke {
                self.channel(id).heartbeat.inquiry.host_answers = true;
                if call.peer == peer {
                    return;
                }
            } else if inquiry.ticks < TICKS {
                self.channel(id).heartbeat.inquiry.ticks += 1;
                return;
            }
            self.close(inquiry.call);
        }
        let inquiry = &mut self.channel(id).heartbeat.inquiry;
        let (turn, is_peers_turn) =
            (inquiry.calls / 2, inquiry.host_answers || inquiry.calls.is_multiple_of(2));
        (inquiry.calls, inquiry.ticks) = (inquiry.calls.saturating_add(1), 1);
        let others = || self.beside(peer).filter(|&it| self.may_be_called(it));
        let other =
            (!is_peers_turn).then(|| others().nth(usize::from(turn) % others().count().max(1)));
        if let Some(call) = self.call(other.flatten().unwrap_or(peer), id) {
            self.channel(id).heartbeat.inquiry.call = call;
        }
    }

    /// The other ranks on the host of `peer`.
    fn beside(&self, peer: u32) -> impl Iterator<Item = u32> {
        let host = self.link.host(Rank(peer));
        (0..self.size()).filter(move |&it| it != peer && self.link.host(Rank(it)) == host)
    }

    fn may_be_called(&self, rank: u32) -> bool {
        let entry = &self.table[rank as usize];
        rank != self.rank() && matches!(entry.standing, PeerState::Idle | PeerState::Open)
    }

    /// The call on channel `id` has been answered, if only by a refusal.
    pub(super) fn note_answer(&mut self, id: u32) {
        if let overdue @ 1.. = self.channel(id).probes_for {
            self.channel(overdue).heartbeat.inquiry.host_answers = true;
        }
    }

    /// A probe has proved itself, at either end. Returns whether it is one.
    pub(crate) fn on_probe(&mut self, id: u32, other: &Identity) -> bool {
        if other.flags & Identity::PROBE == 0 && !(HOSTED && self.channel(id).probes_for != 0) {
            return false;
        }
        if let Some(open) = self.peer(other.rank).open_channel() {
            let channel = self.channel(open);
            channel.heartbeat.inquiry.peer_answers |= channel.incarnation == other.incarnation;
        }
        if HOSTED {
            self.note_answer(id);
        }
        self.part(id);
        true
    }

    /// Nothing has come on open channel `id` for too long.
    pub(super) fn give_up_listening(&mut self, id: u32) {
        let (peer, inquiry) = (self.channel(id).peer, self.channel(id).heartbeat.inquiry);
        // If only the way here is blocked, the peer learns why the connection ends.
        self.put(id, Code::Refuse, Cause::Unheard as usize, &[]);
        self.connection(id).flush();
        self.lose(peer, if inquiry.peer_answers { Cause::Blocked } else { Cause::Silent });
        if HOSTED && inquiry.calls > LEAST_MISSES && !inquiry.host_answers && !inquiry.peer_answers
        {
            self.give_up_on_host(peer);
        }
    }

    /// Those that are connected there are given their own time.
    fn give_up_on_host(&mut self, peer: u32) {
        let (host, liveness) = (self.link.host(Rank(peer)), self.state.me.identity.liveness);
        let is_heard = |rank: u32| {
            let channel = self.table[rank as usize].open_channel();
            channel.is_some_and(|id| {
                !self.channels[id as usize].connection.heartbeat.is_overdue(liveness)
            })
        };
        if self.beside(peer).any(is_heard) {
            return;
        }
        for rank in 0..self.size() {
            if self.link.host(Rank(rank)) == host && self.peer(rank).standing != PeerState::Open {
                self.lose(rank, Cause::Silent);
            }
        }
    }
}
