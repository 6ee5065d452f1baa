//! The receiver's side of a message, and matching.
//!
//! A new receive takes the oldest waiting message that it selects, or else is posted. A new
//! message goes to the oldest posted receive that selects it, or else waits in the inbox.

use core::task::Poll;

use super::channel::{Body, ChannelEntry, Standing, Step};
use super::inbox::Record;
use super::list::NIL;
use super::loan::Loan;
use super::slot::{Debt, Fault, Phase};
use super::{Blame, Caller, Machine, OperationEntry, Ticket};
use crate::origin::Origin;
use crate::wire::frame::{Envelope, Handle};
use crate::{Cause, Rank, Result};

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Receive,
    Probe,
    /// A probe that ends as soon as it is known that there is no such message.
    Peek,
}

/// What a receive or probe selects.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub from: Option<Rank>,
    /// A receive takes only a message with this `call`, and at most this `len`.
    pub envelope: Envelope,
    pub any_tag: bool,
    pub origin: Origin,
}

#[doc(hidden)]
impl Wanted {
    pub fn selects(&self, source: Rank, message: &Envelope) -> bool {
        let tag = (!self.any_tag).then_some(self.envelope.tag);
        self.from.is_none_or(|from| from == source)
            && message.is_selected_by(self.envelope.context, tag)
    }

    /// Whether it takes a `message` from its source.
    #[inline]
    pub(super) fn takes(&self, message: &Envelope) -> bool {
        message.is_selected_by(self.envelope.context, (!self.any_tag).then_some(self.envelope.tag))
            && self.envelope.has_room_for(message)
    }
}

#[doc(hidden)]
impl Envelope {
    /// Whether a receive that wants this takes a `message` that it has selected.
    pub fn has_room_for(&self, message: &Self) -> bool {
        self.call == message.call && self.len >= message.len
    }
}

/// The message that a receive or probe selected.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub source: Rank,
    pub envelope: Envelope,
    /// If not, it is still there.
    pub taken: bool,
}

impl Arrival {
    fn of(slot: &OperationEntry) -> Self {
        Self {
            source: Rank(slot.peer),
            envelope: slot.envelope,
            taken: slot.phase == Phase::Complete,
        }
    }
}

impl Machine<'_> {
    /// `buffer` is where the payload's first bytes go. It may grow from one poll to the next.
    #[inline]
    pub(crate) fn receive(
        &mut self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let start = |machine: &mut Self| machine.post(wanted, Intent::Receive);
        let advance = |machine: &mut Self, id| machine.advance_receive(id, buffer);
        self.poll_slot(ticket, caller, start, advance, Arrival::of)
    }

    pub(crate) fn probe(
        &mut self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        intent: Intent,
        caller: Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        // A peek gives up only on a later poll, after the link has been read.
        let first = *ticket == Ticket::Unstarted;
        let advance = |machine: &mut Self, id| {
            if machine.slot(id).phase == Phase::Posted(Intent::Peek) {
                if first {
                    machine.wake_later(id);
                } else if machine.is_cleared_everywhere(id) {
                    machine.state.posted.remove(machine.slots, id);
                    machine.slot(id).phase = Phase::Missed;
                }
            }
        };
        let outcome =
            |slot: &OperationEntry| (slot.phase == Phase::Seen).then(|| Arrival::of(slot));
        self.poll_slot(ticket, caller, |machine| machine.post(wanted, intent), advance, outcome)
    }

    /// The length of the message that a started receive has matched, if it has.
    pub(crate) fn matched_len(&self, id: u32) -> Option<u64> {
        let slot = &self.slots[id as usize];
        matches!(slot.phase, Phase::Stored { .. } | Phase::Pulling).then_some(slot.envelope.len)
    }

    /// Starts a receive or probe, and returns its entry. No payload moves until it is polled.
    #[doc(hidden)]
    pub fn post(&mut self, wanted: &Wanted, intent: Intent) -> Result<u32> {
        if let Some(from) = wanted.from {
            self.want(from.0)?;
        }
        let id = self.occupy()?;
        self.state.receives += 1;
        let slot = self.slot(id);
        slot.is_receive = true;
        slot.peer = wanted.from.map_or(NIL, |from| from.0);
        (slot.envelope, slot.any_tag, slot.origin) =
            (wanted.envelope, wanted.any_tag, wanted.origin);
        slot.phase = Phase::Posted(intent);

        if let Some((channel, at, record)) = self.search_inboxes(id) {
            let source = self.channel(channel).peer;
            if self.select(id, source, &record.envelope) {
                // The offer of a lost peer fails the receive, which is a wildcard's one report.
                if wanted.from.is_none()
                    && record.offer.is_some()
                    && core::mem::take(&mut self.peer(source).unreported)
                {
                    self.state.unreported_losses -= 1;
                }
                self.claim(channel, at, record.offer, id);
            }
        } else if let Some(fault) = self.obstacle_to_receive(id) {
            self.slot(id).phase = Phase::Failed(fault);
        } else {
            self.state.posted.push(self.slots, id);
            self.consider_asking(id);
        }
        Ok(id)
    }

    fn search_inboxes(&mut self, id: u32) -> Option<(u32, u32, Record)> {
        let slot = self.slot(id);
        let (peer, context, tag) = (slot.peer, slot.envelope.context, slot.tag_filter());
        let search = |machine: &mut Self, channel: u32| {
            if channel == NIL || machine.channel(channel).inbox.is_empty() {
                return None;
            }
            let ChannelEntry { step, peer: source, .. } = *machine.channel(channel);
            let reported = peer == NIL && step == Step::Dead && !machine.peer(source).unreported;
            let suits = |record: &Record| !(reported && record.offer.is_some());
            let (at, record) = machine.oldest_message(channel, (context, tag), suits)?;
            Some((channel, at, record))
        };
        if peer != NIL {
            let channel = self.peer(peer).channel;
            return search(self, channel);
        }
        let (first, all) = (self.state.next_inbox, self.channel_ids());
        (first..all.end).chain(0..first).find_map(|channel| search(self, channel))
    }

    /// A wildcard reports each lost peer once.
    fn obstacle_to_receive(&mut self, id: u32) -> Option<Fault> {
        if self.slot(id).peer == NIL {
            self.state.unreported_losses = self.state.unreported_losses.checked_sub(1)?;
            let lost = self.peers.iter().position(|peer| peer.unreported)? as u32;
            self.peer(lost).unreported = false;
            self.slot(id).peer = lost;
        }
        let slot = &self.slots[id as usize];
        let obstacle = self.obstacle(slot.peer, &slot.envelope);
        let peeks = slot.phase == Phase::Posted(Intent::Peek);
        obstacle.filter(|fault| !peeks || !matches!(fault, Fault::Finished | Fault::Shrinking))
    }

    /// Gives an operation that is in no list the message that it selected. Returns whether it
    /// takes it; if not, it is complete.
    fn select(&mut self, id: u32, source: u32, envelope: &Envelope) -> bool {
        let slot = self.slot(id);
        let takes =
            slot.phase == Phase::Posted(Intent::Receive) && slot.envelope.has_room_for(envelope);
        let was_wildcard = slot.peer == NIL;
        (slot.peer, slot.envelope) = (source, *envelope);
        if !takes {
            self.conclude(id, Phase::Seen);
        } else if was_wildcard {
            self.state.next_inbox = self.peer(source).channel + 1;
        }
        takes
    }

    /// The oldest posted receive that takes a new message. Probes ahead of it see the message.
    /// Operations that `may_match` refuses keep it from all later ones too.
    pub(super) fn find_receive(
        &mut self,
        source: u32,
        envelope: &Envelope,
        may_match: impl Fn(u64) -> bool,
    ) -> Option<u32> {
        loop {
            let id = self.oldest_posted(source, envelope)?;
            if !may_match(self.slot(id).serial) {
                return None;
            }
            self.state.posted.remove(self.slots, id);
            if self.select(id, source, envelope) {
                return Some(id);
            }
        }
    }

    /// A `Message`, or with a handle an `Offer`.
    pub(super) fn on_announcement(
        &mut self,
        channel: u32,
        envelope: Envelope,
        offer: Option<Handle>,
    ) -> Result<(), Cause> {
        let (source, record) = (self.channel(channel).peer, Record { owner: NIL, envelope, offer });
        self.inbox(channel).admit(&record)?;
        self.inspect(source, &envelope)?;
        let at = self.inbox(channel).push(&record);
        if offer.is_none() {
            self.channel(channel).body = Body::Eager { record: at, left: envelope.len as u32 };
        }
        if let Some(id) = self.find_receive(source, &envelope, |_| true) {
            self.claim(channel, at, offer, id);
        }
        Ok(())
    }

    fn claim(&mut self, channel: u32, at: u32, offer: Option<Handle>, id: u32) {
        let Some(send) = offer else {
            self.inbox(channel).set_owner(at, id);
            self.slot(id).phase = Phase::Stored { record: at };
            return;
        };
        let peer = self.channel(channel).peer;
        match self.peer(peer).standing {
            Standing::Lost(cause) => self.conclude(id, Phase::Failed(Fault::Lost(cause))),
            _ => self.accept(id, send),
        }
        self.remove_record(channel, at, 0);
    }

    /// Lets the send that a receive has matched go ahead, as far as there is room.
    pub(super) fn accept(&mut self, id: u32, send: Handle) {
        let slot = self.slot(id);
        (slot.remote, slot.phase) = (send, Phase::Pulling);
        slot.granted = slot.granted.min(slot.envelope.len);
        if slot.granted < slot.envelope.len || slot.envelope.len == 0 {
            self.wake(id);
        }
        self.owe(id, Debt::Accept);
    }

    /// A receive has been cancelled before it copied out the whole of a waiting message.
    pub(super) fn put_back(&mut self, source: u32, at: u32) {
        let channel = self.peer(source).channel;
        let envelope = self.inbox(channel).get(at).envelope;
        self.inbox(channel).set_owner(at, NIL);
        if let Some(id) = self.find_receive(source, &envelope, |_| true) {
            self.claim(channel, at, None, id);
            self.wake(id);
        }
    }

    pub(super) fn remove_record(&mut self, channel: u32, at: u32, payload: u64) {
        self.inbox(channel).remove(at, payload);
        if self.must_return_credit(channel) {
            self.mark_dirty(channel);
        }
        self.bury_if_empty(channel);
    }

    fn advance_receive(&mut self, id: u32, buffer: &mut [u8]) {
        let slot = self.slot(id);
        match slot.phase {
            Phase::Posted(_) => slot.granted = buffer.len() as u64,
            Phase::Stored { record } => self.copy_out(id, record, buffer),
            Phase::Pulling => self.pull(id, buffer),
            _ => {}
        }
    }

    /// Copies what is in the inbox, and reads what is still to come straight into `buffer`.
    fn copy_out(&mut self, id: u32, at: u32, buffer: &mut [u8]) {
        let OperationEntry { peer, envelope, done, .. } = *self.slot(id);
        let (channel, len) = (self.peer(peer).channel, envelope.len as usize);
        let left = match self.channel(channel).body {
            Body::Eager { record, left } if record == at => left as usize,
            _ => 0,
        };
        let (mut pipe, mut inbox) = self.buffers(channel);
        let (stored, arrived) = (inbox.payload(at, len), len - left);
        let mut end = arrived.min(buffer.len());
        buffer[done as usize..end].copy_from_slice(&stored[done as usize..end]);
        let reads = left > 0 && buffer.len() >= len;
        if reads {
            end += pipe.receive(&mut buffer[arrived..len]);
            if end < len && !envelope.context.is_collective() {
                // The send is complete, so the message must outlive a cancelled receive.
                stored[arrived..end].copy_from_slice(&buffer[arrived..end]);
            }
            self.channel(channel).body = match (len - end) as u32 {
                0 => Body::None,
                left => Body::Eager { record: at, left },
            };
        }
        self.slot(id).done = end as u64;
        if end == len {
            self.slot(id).phase = Phase::Complete;
            self.remove_record(channel, at, envelope.len);
        }
        if reads {
            self.resume_reading(channel);
        }
    }

    fn pull(&mut self, id: u32, buffer: &mut [u8]) {
        let OperationEntry { peer, envelope, granted, mut done, loan, .. } = *self.slot(id);
        let (channel, room) = (self.peer(peer).channel, envelope.len.min(buffer.len() as u64));
        if matches!(loan, Loan::Open { .. })
            && let Some(loans) = self.loans(channel)
        {
            return (loans.read)(self, channel, id, buffer);
        }
        if room > granted {
            self.slot(id).granted = room;
            self.owe(id, Debt::Accept);
        }
        let turn = match self.channel(channel).body {
            Body::Data { slot, left } if slot == id => Some(left),
            _ => None,
        };
        if let Some(left) = turn {
            let read = self.pipe(channel).receive(&mut buffer[done as usize..][..left as usize]);
            done += read as u64;
            self.channel(channel).body = match left - read as u32 {
                0 => Body::None,
                left => Body::Data { slot: id, left },
            };
        }
        self.slot(id).done = done;
        if done == envelope.len {
            self.slot(id).phase = Phase::Complete;
            self.owe(id, Debt::Done);
        }
        if turn.is_some() {
            self.resume_reading(channel);
        }
    }

    /// The receive that a frame of the peer's is about, unless it has been cancelled.
    pub(super) fn pulling(&mut self, channel: u32, receive: Handle) -> Option<u32> {
        let peer = self.channel(channel).peer;
        self.resolve(receive, peer).filter(|&id| self.slot(id).phase == Phase::Pulling)
    }

    pub(super) fn on_data(&mut self, channel: u32, receive: Handle, len: u32) -> Result<(), Cause> {
        let expects = |slot: &OperationEntry| {
            (1..=slot.granted - slot.done).contains(&len.into())
                && matches!(slot.loan, Loan::None | Loan::Over)
        };
        self.channel(channel).body = match self.pulling(channel, receive) {
            Some(id) if !expects(self.slot(id)) => return Err(Cause::Garbled),
            Some(id) => Body::Data { slot: id, left: len },
            None => Body::Skip { left: len },
        };
        Ok(())
    }

    pub(super) fn on_abort(&mut self, channel: u32, send: Handle) {
        let peer = self.channel(channel).peer;
        match self.inbox(channel).find(|record| record.offer == Some(send)) {
            Some((at, _)) => self.remove_record(channel, at, 0),
            None => {
                self.note_fault(Blame::Peers);
                self.fail_all(Fault::Cancelled, &|slot| {
                    slot.phase == Phase::Pulling && slot.peer == peer && slot.remote == send
                });
            }
        }
    }
}
