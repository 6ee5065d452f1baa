//! An eager message that is next on its connection while its receive is being polled. It is matched and copied in one go.
//!
//! A receive is posted only on a miss, so one that finds its message at its first poll takes no entry, like an eager send.

use super::receive::check_elements;
use super::{ANY, Matching, Next, Phase};
use crate::connection::{JobStage, LOOPBACK};
use crate::peers::Peers;
use crate::vocabulary::{Arrival, Envelope, Wanted};
use crate::wire::frame::{PAYLOAD_HEADER, eager_envelope};

impl Matching<'_> {
    /// The channel to the peer that a new receive or probe names, if nothing that has come from there could concern it.
    #[inline(always)]
    pub(crate) fn quiet_channel(&mut self, wanted: &Wanted) -> Option<u32> {
        let peer = self.peers.peer(wanted.from?.0);
        let channel = peer.open_channel().filter(|&it| it != LOOPBACK && !peer.is_away())?;
        let lane = self.lane(channel);
        (lane.next == Next::Frame
            && lane.unexpected.is_empty()
            && lane.unpaid.is_up_to_date()
            && !self.state.commits.has_loss()
            && self.peers.state.stage == JobStage::Running)
            .then_some(channel)
    }

    /// The first step of a receive, or with no `buffer` of a probe, on its quiet channel. It reads no further than
    /// one message: other receives may be about to start.
    #[inline(always)]
    pub(crate) fn receive_available(
        &mut self,
        channel: u32,
        wanted: &Wanted,
        buffer: Option<&mut [u8]>,
    ) -> Result<Envelope, Miss> {
        let (is_probe, posted) = (buffer.is_none(), &self.state.posted);
        let message = take_next(
            (&mut self.peers, channel),
            #[inline(always)]
            |message| {
                wanted.envelope.selects(wanted.any_tag, message)
                    && (posted.list.is_empty() || posted.sole(message.tag) == Some(None))
                    && (is_probe || wanted.fits(message))
            },
            buffer,
        )?;
        if is_probe {
            self.peers.mark_readable(channel);
        } else {
            self.settle(channel, &message);
            self.peers.mark_unread(channel);
        }
        Ok(message)
    }

    /// The same, after waiting a moment for whatever comes first.
    #[inline(always)]
    pub(crate) fn receive_soon(
        &mut self,
        channel: u32,
        wanted: &Wanted,
        buffer: Option<&mut [u8]>,
    ) -> Option<Envelope> {
        self.await_input(channel).then_some(())?;
        self.receive_available(channel, wanted, buffer)
            .inspect_err(|_| self.peers.mark_readable(channel))
            .ok()
    }

    #[inline(always)]
    pub(crate) fn has_posted(&self) -> bool {
        !self.state.posted.list.is_empty()
    }

    /// Returns whether this channel is the first to have news, within a moment.
    #[inline(always)]
    fn await_input(&mut self, channel: u32) -> bool {
        if !self.peers.channel(channel).stream.is_in_place || self.peers.readable_count() > 0 {
            return false;
        }
        let first = self.spin(Some(channel), 0);
        first.into_iter().filter(|&it| it != channel).for_each(|it| self.peers.mark_readable(it));
        first == Some(channel)
    }

    /// The first step of a visit by receive `id`, which is posted and has lent its `buffer`. Returns whether it is complete.
    #[inline(always)]
    pub(crate) fn read_into(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        if self.state.posted.list.first() != Some(id) || self.lane(channel).next != Next::Frame {
            return false;
        }
        let (entry, state) = (&self.table.entries[id as usize], self.peers.channel(channel));
        let (source, is_open) = (state.peer, state.is_open());
        let suits = |message: &Envelope| {
            is_open
                && entry.listens_to(source)
                && entry.selects(message)
                && entry.envelope.has_room_for(message)
        };
        let Ok(message) = take_next((&mut self.peers, channel), suits, Some(buffer)) else {
            return false;
        };
        self.assign(id, channel, source, &message);
        self.entry(id).phase = Phase::Complete;
        self.settle(channel, &message);
        true
    }

    /// A later poll of a receive that has matched the next message. If that is whole, the receive is complete and its
    /// entry is free, and the message behind it is matched in turn.
    #[inline(always)]
    pub(crate) fn take_matched(&mut self, id: u32, buffer: &mut [u8]) -> Option<Arrival> {
        let entry = self.entry(id);
        let (arrival, len) = (entry.arrival(), entry.envelope.len as usize);
        if entry.phase != Phase::Matched || entry.waker.is_some() {
            return None;
        }
        let channel = self.peers.peer(arrival.source.0).channel.filter(|&it| it != LOOPBACK)?;
        let payload = self.peers.input(channel).get(PAYLOAD_HEADER..PAYLOAD_HEADER + len)?;
        buffer.get_mut(..len)?.copy_from_slice(payload);
        self.peers.connection(channel).consume(PAYLOAD_HEADER + len);
        self.lane(channel).next = Next::Frame;
        self.refund(channel, len as u32);
        self.release(id);
        self.peers.mark_unread(channel);
        if self.has_posted() {
            self.match_next(channel);
        }
        Some(arrival)
    }

    /// A receive has read its part of a channel. Matches what is available behind that, if it is an eager message whose receive
    /// can be told without a search. Returns whether that leaves nothing to look at.
    #[inline(always)]
    pub(super) fn match_next(&mut self, channel: u32) -> bool {
        let state = self.peers.channel(channel);
        let (source, is_open) = (state.peer, state.is_open());
        let message = match self.peers.input(channel) {
            _ if !is_open || self.lanes[channel as usize].next != Next::Frame => return false,
            [] => return true,
            input => eager_envelope(input),
        };
        let Some(message) = message else { return false };
        let posted = &self.state.posted;
        let Some(id) = posted.sole(message.tag).unwrap_or(posted.list.first()) else {
            return false;
        };
        let entry = &self.table.entries[id as usize];
        let is_taken = entry.intent.takes()
            && entry.listens_to(source)
            && entry.selects(&message)
            && entry.envelope.has_room_for(&message)
            && self.charge(channel, &message, message.len as u32).is_ok();
        if is_taken {
            self.assign(id, channel, source, &message);
            self.lane(channel).next = Next::Matched { entry: id };
            self.table.conclude(id, Phase::Matched);
            self.peers.mark_readable(channel);
        }
        is_taken
    }

    #[inline(always)]
    pub(super) fn assign(&mut self, id: u32, channel: u32, source: u32, message: &Envelope) {
        self.state.posted.remove(self.table.entries, id);
        let entry = &mut self.table.entries[id as usize];
        if core::mem::replace(&mut entry.peer, source) == ANY {
            self.state.next_lane = channel + 1;
        }
        entry.envelope = message.repack();
    }

    #[inline(always)]
    pub(super) fn settle(&mut self, channel: u32, message: &Envelope) {
        self.peers.state.has_activity = true;
        self.refund(channel, message.len as u32);
    }
}

pub(crate) enum Miss {
    Nothing,
    Other,
}

/// The next frame, if that is an eager message which `suits`. With a `buffer` it must be whole, and is moved there.
/// What breaks the protocol is left for a visit.
#[inline(always)]
fn take_next(
    (peers, channel): (&mut Peers<'_>, u32),
    suits: impl FnOnce(&Envelope) -> bool,
    buffer: Option<&mut [u8]>,
) -> Result<Envelope, Miss> {
    let input = peers.input(channel);
    let Some(message) = eager_envelope(input) else {
        return Err(if input.is_empty() { Miss::Nothing } else { Miss::Other });
    };
    if !suits(&message) || check_elements(&message).is_err() {
        return Err(Miss::Other);
    }
    if let Some(buffer) = buffer {
        let len = message.len as usize;
        let payload = input.get(PAYLOAD_HEADER..PAYLOAD_HEADER + len).ok_or(Miss::Other)?;
        buffer.get_mut(..len).ok_or(Miss::Other)?.copy_from_slice(payload);
        let mut connection = peers.connection(channel);
        connection.state.credit.charge(len as u32).or(Err(Miss::Other))?;
        connection.consume(PAYLOAD_HEADER + len);
    }
    Ok(message)
}
