//! Who is let in after the handshake. Both ends may dial at once, so the lower rank chooses: it sends `Start` on
//! the first connection that passes.

use super::ticking::period_for;
use super::{Change, PeerState, Peers};
use crate::connection::{BEATS, Connection, Credentials, Credit, Step, refusal};
use crate::link::ChannelId;
use crate::vocabulary::linking::MEMBERSHIP;
use crate::vocabulary::{Cause, HOSTED, Profile};
use crate::wire::codec::Unreadable;
use crate::wire::frame::{Code, Frame};
use crate::wire::handshake::{INQUIRING, Identity};

impl Peers<'_> {
    /// This rank's lot in the bootstrap. The least one is the run's number.
    pub(crate) fn lot(&self) -> u32 {
        let [.., a, b, c, d] = self.state.me.greeting(0).0;
        u32::from_le_bytes([a, b, c, d]).max(INQUIRING + 1)
    }

    /// The bootstrap is over, so from now on a slow peer is held to the liveness time.
    pub(crate) fn all_joined(&mut self, profile: Profile, run: u32) {
        (self.state.me.identity.run, self.state.few_peers) =
            (run, profile.has_few_peers(self.size()));
        self.state.is_all_hosts = profile.knows_hosts;
        for id in self.channel_ids() {
            if self.channel(id).step == Step::Proving {
                self.mark_readable(id);
            }
        }
    }

    /// For a step of the handshake, which may write.
    pub(super) fn with_credentials<R>(
        &mut self,
        id: u32,
        step: impl FnOnce(&mut Connection<'_>, &Credentials) -> R,
    ) -> R {
        self.mark_dirty(id);
        let me = self.state.me.clone();
        step(&mut self.connection(id), &me)
    }

    /// Reads a channel that is not open, until it is or must wait. Gives a rank that has just proved itself, which is
    /// for the caller to [`admit`](Self::admit) or [`refuse`](Self::refuse).
    pub(crate) fn advance_handshake(&mut self, id: u32) -> Result<Option<Identity>, Cause> {
        loop {
            match self.channel(id).step {
                Step::Greeting | Step::Proving => {
                    let other = self.with_credentials(id, |it, me| it.advance_handshake(me))?;
                    if other.is_some() {
                        return Ok(other);
                    }
                }
                Step::Proven => match Frame::decode(self.connection(id).buffered()) {
                    Ok(frame) => return self.on_start(id, &frame).map(|()| None),
                    Err(Unreadable::Short) => {}
                    Err(Unreadable::Garbled) => return Err(Cause::Garbled),
                },
                _ => return Ok(None),
            }
            if !self.connection(id).fill()? {
                return Ok(None);
            }
        }
    }

    pub(crate) fn admit(&mut self, id: u32, other: &Identity) {
        let (granted, channel) = (self.state.me.identity.credit, self.channel(id));
        (channel.step, channel.peer, channel.is_stranger) = (Step::Proven, other.rank, false);
        (channel.incarnation, channel.services) = (other.incarnation, other.services);
        channel.heartbeat.interval = other.liveness.div_ceil(BEATS);
        channel.credit = Credit::new(other.credit, granted);
        if let Some(open) = self.peer(other.rank).open_channel()
            && self.channel(open).incarnation != other.incarnation
        {
            self.lose(other.rank, Cause::Restarted);
        }
        if self.rank() < other.rank || self.peer(other.rank).loss().is_some() {
            self.open(id);
        }
    }

    fn on_start(&mut self, id: u32, frame: &Frame) -> Result<(), Cause> {
        let peer = self.channel(id).peer;
        if frame.code != Code::Start || self.channel(id).is_call {
            return Err(refusal(frame));
        }
        match self.peer(peer).open_channel() {
            // So the peer has agreed. This frame is read again once the old channel is gone.
            Some(old) if MEMBERSHIP.is_linked() && self.channel(old).ending.is_hanging_up => {
                self.note(peer, Change::HUNG_UP);
                self.mark_readable(id);
            }
            _ => {
                self.connection(id).consume(frame.header_len());
                self.open(id);
            }
        }
        Ok(())
    }

    fn open(&mut self, id: u32) {
        let peer = self.channel(id).peer;
        match self.table[peer as usize].standing {
            PeerState::Open => return self.part(id),
            PeerState::Lost(_) => return self.refuse(id, Cause::Dismissed),
            _ => {}
        }
        if !self.reserve_connection(peer) {
            return self.refuse(id, Cause::Full);
        }
        if let Some(dial) = self.peer(peer).channel.filter(|&dial| dial != id) {
            self.close(dial);
        }
        if self.rank() < peer {
            self.put(id, Code::Start, 0, &[]);
        }
        (self.peer(peer).standing, self.peer(peer).channel) = (PeerState::Open, Some(id));
        let is_in_place =
            HOSTED && self.link.is_in_place(ChannelId(id)) && !self.channel(id).is_sealed();
        let channel = self.channel(id);
        (channel.step, channel.heartbeat.silent) = (Step::Open, 0);
        channel.stream.is_in_place = is_in_place;
        let period = period_for(channel.heartbeat.interval);
        // Shared memory has no outages, and may have very many connections.
        channel.heartbeat.interval <<= u32::from(is_in_place);
        (self.state.ticker.period, self.state.ticker.stretch) =
            (self.state.ticker.period.min(period), 0);
        #[cfg(feature = "defmt")]
        defmt::debug!("connected to rank {=u32}", peer);
        self.note(peer, Change::OPENED);
        self.mark_dirty(id);
    }

    pub(crate) fn refuse(&mut self, id: u32, cause: Cause) {
        self.put(id, Code::Refuse, cause as usize, &[]);
        self.part(id);
    }
}
