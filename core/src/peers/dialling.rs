//! Dialling a peer when an operation first needs it, and taking calls.

use super::{PeerState, Peers};
use crate::connection::{Credit, JobStage, Step};
use crate::link::{ChannelId, Incoming, LinkError};
use crate::vocabulary::{HOSTED, Instant, Rank};
use crate::wire::handshake::Services;

/// With this many strangers in their handshake, the oldest makes way at once for a new one.
const MAX_STRANGERS: usize = 8;
/// The least wait before dialling again, in milliseconds.
const REDIAL: u32 = 10;

impl Peers<'_> {
    /// How many peers can be connected at once.
    pub(crate) fn connection_limit(&self) -> u32 {
        self.channels.len() as u32 - 2
    }

    /// Opens channel `id`, with no handshake, to a peer whose storage is like ours.
    pub(super) fn open_unproved(&mut self, id: u32, peer: u32) {
        let (credit, channel) = (self.state.me.identity.credit, self.channel(id));
        channel.services = Services::OWN;
        (channel.step, channel.peer, channel.credit) =
            (Step::Open, peer, Credit::new(credit, credit));
        (self.peer(peer).standing, self.peer(peer).channel) = (PeerState::Open, Some(id));
    }

    /// For the checker, whose ranks are all alike and all connected.
    pub(crate) fn connect_directly(&mut self, peer: Rank) -> ChannelId {
        let id = self.state.unused;
        (self.state.unused, self.state.connections) = (id + 1, self.state.connections + 1);
        self.open_unproved(id, peer.0);
        ChannelId(id)
    }

    /// Something needs `peer`. Returns whether there is room for a connection to it.
    #[inline]
    pub(crate) fn want(&mut self, peer: u32) -> bool {
        self.peer(peer).standing != PeerState::Idle || self.begin_to_dial(peer)
    }

    #[cold]
    fn begin_to_dial(&mut self, peer: u32) -> bool {
        let has_room = self.reserve_connection(peer);
        if has_room {
            self.dial(peer);
        }
        has_room
    }

    pub(crate) fn reserve_connection(&mut self, peer: u32) -> bool {
        if self.peer(peer).standing == PeerState::Idle
            && (self.state.connections < self.connection_limit() || self.state.is_elastic)
        {
            (self.state.connections, self.state.channels_changed) =
                (self.state.connections + 1, true);
            self.peer(peer).standing = PeerState::Wanted;
        }
        self.peer(peer).standing == PeerState::Wanted
    }

    fn dial(&mut self, peer: u32) {
        let Some(id) = self.vacancy() else { return self.dial_later(peer) };
        match self.link.dial(ChannelId(id), Rank(peer)) {
            Ok(()) => self.greet(id, Some(peer)),
            Err(LinkError::Closed) => self.dial_later(peer),
            Err(error) => self.lose(peer, error.cause()),
        }
    }

    /// Dials `peer` for a handshake and nothing more, perhaps as one that `probes_for` a channel. Returns its own.
    pub(crate) fn call(&mut self, peer: u32, probes_for: u32) -> Option<u32> {
        let id = self.vacancy()?;
        if let Err(error) = self.link.dial(ChannelId(id), Rank(peer)) {
            let is_refused = HOSTED && probes_for != 0 && error != LinkError::Closed;
            self.channel(probes_for).heartbeat.inquiry.host_answers |= is_refused;
            return None;
        }
        (self.channel(id).is_call, self.channel(id).probes_for) = (true, probes_for);
        self.greet(id, Some(peer));
        Some(id)
    }

    /// `peer` has said on channel `id` where it listens. A dial that has had no answer may have gone elsewhere.
    pub(crate) fn give_up_dial(&mut self, peer: u32, id: u32) {
        let dial = self.peer(peer).channel;
        if let Some(dial) =
            dial.filter(|&dial| dial != id && self.channel(dial).step == Step::Greeting)
        {
            self.close(dial);
        }
    }

    pub(crate) fn dial_later(&mut self, peer: u32) {
        let pause = (REDIAL + self.peer(peer).waited / 4).min(self.state.ticker.period);
        self.state.redial_at = self.state.redial_at.min(self.link.now().plus_millis(pause));
    }

    pub(crate) fn redial(&mut self) {
        self.state.redial_at = Instant::NEVER;
        for peer in 0..self.size() {
            if self.peer(peer).standing == PeerState::Wanted && self.peer(peer).channel.is_none() {
                self.dial(peer);
            }
        }
    }

    #[inline]
    pub(crate) fn accept_incoming(&mut self) {
        for _ in 0..MAX_STRANGERS {
            let Some(incoming) = self.link.incoming() else { return };
            let Some(id) = self.vacancy() else { return };
            self.link.accept(ChannelId(id));
            match incoming {
                _ if self.state.stage == JobStage::Closing => self.link.close(ChannelId(id)),
                Incoming::Stranger => self.greet(id, None),
                Incoming::Wired(peer) if peer.0 < self.size() => {
                    // This is the only way to that peer, so it counts as our own dial.
                    self.reserve_connection(peer.0);
                    self.greet(id, Some(peer.0));
                }
                Incoming::Wired(_) => self.link.close(ChannelId(id)),
            }
        }
    }

    /// A free channel, if need be at the cost of a stranger who has not proved itself.
    fn vacancy(&mut self) -> Option<u32> {
        let (mut strangers, mut oldest) = (0, (0, 0));
        for id in 0..self.channels.len() as u32 {
            let age =
                self.state.handshakes.wrapping_sub(self.channels[id as usize].connection.serial);
            if self.channel(id).step == Step::Free {
                self.state.unused = self.state.unused.max(id + 1);
                return Some(id);
            } else if self.channel(id).is_stranger {
                (strangers, oldest) = (strangers + 1, oldest.max((age, id)));
            }
        }
        let (id, period) = (oldest.1, self.state.ticker.period + 2 * self.state.latency);
        let makes_way = strangers >= MAX_STRANGERS
            || strangers > 0 && self.channel(id).heartbeat.silent > period;
        makes_way.then(|| self.close(id)).map(|()| id)
    }

    fn greet(&mut self, id: u32, peer: Option<u32>) {
        self.state.handshakes = self.state.handshakes.wrapping_add(1);
        let (serial, channel) = (self.state.handshakes, self.channel(id));
        (channel.serial, channel.peer) = (serial, peer.unwrap_or(0));
        (channel.dialled, channel.is_stranger) = (peer.is_some(), peer.is_none());
        if let Some(peer) = peer.filter(|&peer| self.peer(peer).standing == PeerState::Wanted) {
            self.peer(peer).channel = Some(id);
        }
        self.with_credentials(id, |connection, me| connection.greet(me));
        self.take_news(id);
        self.mark_readable(id);
    }
}
