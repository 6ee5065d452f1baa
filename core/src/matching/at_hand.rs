//! An eager message that is next on its connection while its receive is being polled. It is matched and copied in one go.
//!
//! A receive is posted only on a miss, so one that finds its message at its first poll takes no entry, like an eager send.

use super::receive::check_elements;
use super::{ANY, Matching, Next, Phase};
use crate::connection::{Connection, LOOPBACK, Stage};
use crate::link::ChannelId;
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
            && self.peers.state.stage == Stage::Running)
            .then_some(channel)
    }

    /// The first step of a receive, or with no `buffer` of a probe, on its quiet channel. If it `may_spin`, it waits a
    /// moment for whatever comes first, and reads no further: other receives may be about to start.
    #[inline(always)]
    pub(crate) fn receive_at_hand(
        &mut self,
        channel: u32,
        wanted: &Wanted,
        mut buffer: Option<&mut [u8]>,
        may_spin: bool,
    ) -> Option<Envelope> {
        let (is_probe, is_first) = (buffer.is_none(), self.state.posted.list.is_empty());
        if !is_first && !may_spin {
            return None;
        }
        let mut has_spun = false;
        loop {
            let posted = &self.state.posted;
            let next = take_next(
                self.peers.connection(channel),
                #[inline(always)]
                |message| {
                    wanted.envelope.selects(wanted.any_tag, message)
                        && (is_first || posted.sole(message.tag) == Some(None))
                        && (is_probe || wanted.fits(message))
                },
                buffer.as_deref_mut(),
            );
            match next {
                Ok(message) if is_probe => {
                    self.peers.mark_readable(channel);
                    return Some(message);
                }
                Ok(message) => {
                    self.settle(channel, &message);
                    self.peers.mark_unread(channel);
                    return Some(message);
                }
                Err(_) if has_spun => self.peers.mark_readable(channel),
                Err(Miss::Nothing) if may_spin && self.await_input(channel) => {
                    has_spun = true;
                    continue;
                }
                Err(_) => {}
            }
            return None;
        }
    }

    /// Returns whether this channel is the first to have news, within a moment.
    #[inline(always)]
    fn await_input(&mut self, channel: u32) -> bool {
        if !self.peers.channel(channel).stream.is_in_place || self.peers.readable_count() > 0 {
            return false;
        }
        self.peers.link.transmit();
        let Some(ChannelId(first)) = self.peers.link.spin(Some(ChannelId(channel))) else {
            return false;
        };
        let is_connected = self.peers.take_news(first);
        if is_connected && first != channel {
            self.peers.mark_readable(first);
        }
        is_connected && first == channel
    }

    /// The first step of a visit by receive `id`, which is posted and has lent its `buffer`. Returns whether it is complete.
    #[inline(always)]
    pub(crate) fn read_into(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        if self.state.posted.list.first() != Some(id) || self.lane(channel).next != Next::Frame {
            return false;
        }
        let (entry, connection) =
            (&self.table.entries[id as usize], self.peers.connection(channel));
        let (source, is_open) = (connection.state.peer, connection.state.is_open());
        let suits = |message: &Envelope| {
            is_open
                && entry.listens_to(source)
                && entry.selects(message)
                && entry.envelope.has_room_for(message)
        };
        let Ok(message) = take_next(connection, suits, Some(buffer)) else { return false };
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
        let mut connection = self.peers.connection(channel);
        let payload = connection.input().get(PAYLOAD_HEADER..PAYLOAD_HEADER + len)?;
        buffer.get_mut(..len)?.copy_from_slice(payload);
        connection.consume(PAYLOAD_HEADER + len);
        self.lane(channel).next = Next::Frame;
        self.refund(channel, len as u32);
        self.release(id);
        self.peers.mark_unread(channel);
        self.match_next(channel);
        Some(arrival)
    }

    /// A receive has read its part of a channel. Matches what is at hand behind that, if it is an eager message whose receive
    /// can be told without a search. Returns whether that leaves nothing to look at.
    #[inline(always)]
    pub(super) fn match_next(&mut self, channel: u32) -> bool {
        let mut connection = self.peers.connection(channel);
        let (source, is_open) = (connection.state.peer, connection.state.is_open());
        let message = match connection.input() {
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
    fn assign(&mut self, id: u32, channel: u32, source: u32, message: &Envelope) {
        self.state.posted.remove(self.table.entries, id);
        let entry = &mut self.table.entries[id as usize];
        if core::mem::replace(&mut entry.peer, source) == ANY {
            self.state.next_lane = channel + 1;
        }
        entry.envelope = *message;
    }

    #[inline(always)]
    fn settle(&mut self, channel: u32, message: &Envelope) {
        self.peers.state.has_stirred = true;
        self.refund(channel, message.len as u32);
    }
}

enum Miss {
    Nothing,
    Other,
}

/// The next frame, if that is an eager message which `suits`. With a `buffer` it must be whole, and is moved there.
/// What breaks the protocol is left for a visit.
#[inline(always)]
fn take_next(
    mut connection: Connection<'_>,
    suits: impl FnOnce(&Envelope) -> bool,
    buffer: Option<&mut [u8]>,
) -> Result<Envelope, Miss> {
    let input = connection.input();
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
        connection.state.credit.charge(len as u32).or(Err(Miss::Other))?;
        connection.consume(PAYLOAD_HEADER + len);
    }
    Ok(message)
}
