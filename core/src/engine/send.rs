//! The sender's side of a message.
//!
//! Sends to one peer are announced in the order started. A short one goes whole, if there is
//! credit, and is then complete. Any other is offered, streamed in chunks once a receive has
//! accepted it, and complete when the receiver says that it has it all.

use core::task::Poll;

use super::channel::{LOOPBACK, Standing};
use super::slot::{Fault, Phase};
use super::{Blame, Caller, Machine, OperationEntry, Ticket};
use crate::origin::Origin;
use crate::wire::frame::{ENVELOPE_COST, Envelope, Frame, Handle};
use crate::{Cause, Rank, Result};

/// The longest `Message` frame, and the length of a `Data` frame.
const MESSAGE_HEADER: usize = 35;
const DATA_HEADER: usize = 13;
const PAGE: usize = 4096;

/// One poll writes chunks up to about this much, so that joined operations take turns.
const BYTES_PER_POLL: usize = 64 << 10;

/// A message to send, without its payload.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    pub to: Rank,
    pub envelope: Envelope,
    /// It completes only once a receive has taken it.
    pub synchronous: bool,
    pub origin: Origin,
}

/// The piece of a payload that is lent for this poll: all of it, unless the send is synchronous.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl<'a> Part<'a> {
    pub(crate) fn whole(bytes: &'a [u8]) -> Self {
        Self { offset: 0, bytes }
    }
}

impl Machine<'_> {
    #[inline]
    pub(crate) fn send(
        &mut self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        if *ticket == Ticket::Unstarted && self.send_whole(outgoing, part.bytes) {
            *ticket = Ticket::Finished;
            return Poll::Ready(Ok(()));
        }
        let start = |machine: &mut Self| machine.start_send(outgoing);
        self.poll_slot(ticket, caller, start, |machine, id| machine.advance_send(id, part), |_| ())
    }

    /// How much of a started transfer's payload has left or reached the caller's buffer.
    pub(crate) fn moved(&self, id: u32) -> u64 {
        self.slots[id as usize].done
    }

    /// A short message that can go whole and in order never takes an entry.
    fn send_whole(&mut self, outgoing: &Outgoing, payload: &[u8]) -> bool {
        let Outgoing { to, envelope, synchronous, .. } = *outgoing;
        let lacks_credit = |&channel: &u32| {
            self.is_short(channel, envelope.len) && !self.has_credit(channel, envelope.len)
        };
        if !synchronous && self.clear_channel(to).filter(lacks_credit).is_some() {
            // A rank that only sends does not read, so credit may be waiting.
            self.state.stirred |= self.pump();
        }
        let channel = self.channel_for_whole(to, &envelope).filter(|_| !synchronous);
        channel.is_some_and(|channel| self.put_message(channel, envelope, payload))
    }

    /// The channel to a peer for which no older send waits.
    #[inline]
    fn clear_channel(&self, to: Rank) -> Option<u32> {
        let peer = &self.peers[to.index()];
        peer.open_channel().filter(|&channel| {
            !peer.finished
                && peer.oldest_held().is_none()
                && !self.channels[channel as usize].is_hanging_up
        })
    }

    #[inline]
    pub(super) fn channel_for_whole(&mut self, to: Rank, envelope: &Envelope) -> Option<u32> {
        self.clear_channel(to).filter(|&channel| {
            self.is_short(channel, envelope.len)
                && self.has_credit(channel, envelope.len)
                && !self.had_better_wait(channel, envelope)
        })
    }

    /// A collective relies on no buffering, so its message waits if that may save a copy.
    #[inline]
    fn had_better_wait(&mut self, channel: u32, envelope: &Envelope) -> bool {
        envelope.len > PAGE as u64
            && envelope.context.is_collective()
            && self.is_for_loan(channel, envelope.len)
    }

    /// Whether such a message to a rank like this one can be complete before its receive starts.
    #[doc(hidden)]
    pub fn may_buffer(&self, outgoing: &Outgoing) -> bool {
        let len = outgoing.envelope.len;
        !outgoing.synchronous
            && self.is_short(LOOPBACK, len)
            && len + ENVELOPE_COST as u64 <= self.layout.credit as u64
    }

    fn is_short(&self, channel: u32, len: u64) -> bool {
        let window = self.channels[channel as usize].window as usize;
        len <= (window / 4).min(self.layout.write - MESSAGE_HEADER) as u64
    }

    fn has_credit(&self, channel: u32, len: u64) -> bool {
        len + ENVELOPE_COST as u64 <= self.channels[channel as usize].credit.into()
    }

    fn may_go_whole(&self, channel: u32, slot: &OperationEntry) -> bool {
        !slot.synchronous && self.is_short(channel, slot.envelope.len)
    }

    fn goes_whole(&self, channel: u32, slot: &OperationEntry) -> bool {
        self.may_go_whole(channel, slot) && self.has_credit(channel, slot.envelope.len)
    }

    fn put_message(&mut self, channel: u32, envelope: Envelope, payload: &[u8]) -> bool {
        self.return_credit_with_a_write(channel);
        let mut pipe = self.pipe(channel);
        let put = (payload.is_empty() || pipe.fitting(payload.len()) > 0)
            && pipe.put_with(Frame::Message { envelope }, payload);
        if put {
            self.channel(channel).credit -= (payload.len() + ENVELOPE_COST) as u32;
        }
        self.mark_dirty(channel);
        put
    }

    fn start_send(&mut self, outgoing: &Outgoing) -> Result<u32> {
        let to = outgoing.to.0;
        self.want(to)?;
        let (id, channel) = (self.occupy()?, self.peer(to).open_channel());
        let synchronous = outgoing.synchronous
            || channel.is_some_and(|channel| self.had_better_wait(channel, &outgoing.envelope));
        let slot = self.slot(id);
        (slot.peer, slot.envelope, slot.synchronous, slot.origin) =
            (to, outgoing.envelope, synchronous, outgoing.origin);
        if let Some(fault) = self.obstacle(to, &outgoing.envelope) {
            self.slot(id).phase = Phase::Failed(fault);
            return Ok(id);
        }
        self.slot(id).phase = Phase::Fresh;
        self.peers[to as usize].fresh.push(self.slots, id);
        if let Some(channel) = self.peer(to).open_channel() {
            self.mark_dirty(channel);
        }
        Ok(id)
    }

    fn advance_send(&mut self, id: u32, part: Part<'_>) {
        let slot = &self.slots[id as usize];
        let peer = self.peers[slot.peer as usize];
        let Some(channel) = peer.open_channel() else { return };
        match slot.phase {
            Phase::Fresh | Phase::Declined => {
                let envelope = slot.envelope;
                if peer.oldest_held() == Some(id)
                    && self.channels[channel as usize].is_free()
                    && self.goes_whole(channel, slot)
                    && self.put_message(channel, envelope, part.bytes)
                {
                    self.detach_send(id);
                    self.slot(id).phase = Phase::Complete;
                    self.announce(channel);
                }
            }
            Phase::Streaming { queued } => {
                if queued {
                    self.detach_send(id);
                    self.slot(id).phase = Phase::Streaming { queued: false };
                }
                if !self.loans(channel).is_some_and(|loans| (loans.lend)(self, channel, id, part)) {
                    self.stream(channel, id, part);
                }
            }
            _ => {}
        }
    }

    /// Whole pages, where there is room for any, so that every chunk is aligned like the first.
    fn chunk_len(&self) -> usize {
        let room = self.layout.write - DATA_HEADER;
        if room < PAGE { room } else { room - room % PAGE }
    }

    fn stream(&mut self, channel: u32, id: u32, part: Part<'_>) {
        let OperationEntry { remote, granted, mut done, .. } = *self.slot(id);
        let end = granted.min(part.offset + part.bytes.len() as u64);
        let (chunk, stop) = (self.chunk_len(), done + BYTES_PER_POLL as u64);
        let mut queued = false;
        while done < end.min(stop) && !queued {
            let bytes = &part.bytes[(done - part.offset) as usize..(end - part.offset) as usize];
            let mut pipe = self.pipe(channel);
            let len = pipe.fitting(bytes.len().min(chunk));
            let frame = Frame::Data { receive: remote, len: len as u32 };
            queued = len == 0 || !pipe.put_with(frame, &bytes[..len]);
            done += if queued { 0 } else { len as u64 };
        }
        self.slot(id).done = done;
        self.await_room(channel, id, queued);
        if !queued && done < end {
            self.wake(id);
        }
    }

    /// An accepted send has written something, and with `queued` has found no room for more.
    pub(super) fn await_room(&mut self, channel: u32, id: u32, queued: bool) {
        self.mark_dirty(channel);
        self.slot(id).phase = Phase::Streaming { queued };
        if queued {
            self.channels[channel as usize].writers.push(self.slots, id);
        }
    }

    /// Tells the peer of the oldest sends that it has no record of, as far as credit goes.
    pub(super) fn announce(&mut self, channel: u32) {
        let peer = self.channel(channel).peer;
        while let Some(id) = self.peer(peer).oldest_held()
            && self.channel(channel).is_free()
        {
            let slot = &self.slots[id as usize];
            let offer = Frame::Offer { envelope: slot.envelope, send: slot.handle(id) };
            if self.goes_whole(channel, slot) {
                // Only the operation has the payload.
                let pipe = self.channel(channel).pipe;
                if !pipe.stalled && !pipe.sealed {
                    self.wake(id);
                }
                return;
            } else if !self.has_credit(channel, 0) || self.may_go_whole(channel, slot) {
                // Unlike an offer, a declined proposal can still go whole when credit comes.
                return self.propose_fresh(channel);
            } else if !self.pipe(channel).put(offer) {
                return;
            }
            self.channel(channel).credit -= ENVELOPE_COST as u32;
            self.detach_send(id);
            self.slot(id).phase = Phase::Offered;
        }
    }

    /// Takes a send out of the list that it is in. Returns whether its peer knows of it.
    pub(super) fn detach_send(&mut self, id: u32) -> bool {
        let OperationEntry { phase, peer, .. } = *self.slot(id);
        let peer = &mut self.peers[peer as usize];
        match phase {
            Phase::Fresh => peer.fresh.remove(self.slots, id),
            Phase::Declined => peer.declined.remove(self.slots, id),
            Phase::Streaming { queued: true } => {
                self.channels[peer.channel as usize].writers.remove(self.slots, id);
            }
            _ => {}
        }
        let Some(channel) = peer.open_channel() else { return false };
        self.mark_dirty(channel);
        let proposed = self.channel(channel).as_sender.settle(id);
        proposed || !matches!(phase, Phase::Fresh | Phase::Declined)
    }

    /// The send that a frame of the peer's is about, unless it has been cancelled.
    pub(super) fn announced_send(&self, channel: u32, send: Handle) -> Option<u32> {
        let channel = &self.channels[channel as usize];
        self.resolve(send, channel.peer).filter(|&id| {
            let phase = self.slots[id as usize].phase;
            matches!(phase, Phase::Offered | Phase::Streaming { .. })
                || channel.as_sender.proposed(id)
        })
    }

    pub(super) fn on_accept(&mut self, channel: u32, send: Handle, receive: Handle, upto: u64) {
        if let Some(id) = self.announced_send(channel, send) {
            self.detach_send(id);
            let slot = self.slot(id);
            (slot.remote, slot.granted) = (receive, upto.min(slot.envelope.len));
            self.conclude(id, Phase::Streaming { queued: false });
        }
    }

    pub(super) fn on_done(&mut self, channel: u32, send: Handle) -> Result<(), Cause> {
        if let Some(id) = self.announced_send(channel, send) {
            if self.slot(id).done != self.slot(id).envelope.len {
                return Err(Cause::Garbled);
            }
            self.detach_send(id);
            self.conclude(id, Phase::Complete);
        }
        Ok(())
    }

    pub(super) fn on_stop(&mut self, channel: u32, send: Handle) {
        if let Some(id) = self.announced_send(channel, send) {
            self.detach_send(id);
            self.note_fault(Blame::Peers);
            self.conclude(id, Phase::Failed(Fault::Cancelled));
        }
    }

    pub(super) fn on_credit(&mut self, id: u32, bytes: u32) -> Result<(), Cause> {
        let channel = self.channel(id);
        let credit = channel.credit.checked_add(bytes).filter(|&credit| credit <= channel.window);
        channel.credit = credit.ok_or(Cause::Garbled)?;
        self.mark_dirty(id);
        Ok(())
    }

    /// Why no such message can pass between this rank and `peer` any more, if that is so.
    pub(super) fn obstacle(
        &self,
        peer: u32,
        &Envelope { context, tag, .. }: &Envelope,
    ) -> Option<Fault> {
        let (is_shrinking, peer) = (self.is_shrinking(peer), &self.peers[peer as usize]);
        match peer.standing {
            _ if context.is_collective() && self.is_spoiled(context, tag) => Some(Fault::Spoiled),
            // A collective checks with the peer instead, to learn what that called.
            _ if peer.finished && !context.is_collective() => Some(Fault::Finished),
            Standing::Lost(cause) => Some(Fault::Lost(cause)),
            _ => is_shrinking.then_some(Fault::Shrinking),
        }
    }
}
