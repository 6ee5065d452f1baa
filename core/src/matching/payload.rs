//! The bytes of a message that has a match, on their way to the receive's buffer.

use super::unexpected::NOBODY;
use super::{Blame, Fault, Matching, Next, OperationEntry, Phase, Record};
use crate::vocabulary::linking::QUEUES;
use crate::vocabulary::{Cause, Envelope, HOSTED};
use crate::wire::frame::{Chunk, Code, Frame, PAYLOAD_HEADER, Transfer};

impl Matching<'_> {
    /// `buffer` is where the payload's first bytes go. It may grow from one poll to the next. If this has
    /// read its part of a channel, returns that: the frames behind may be for other receives.
    #[inline]
    pub(crate) fn advance_receive(&mut self, id: u32, buffer: &mut [u8]) -> Option<u32> {
        let phase = self.entry(id).phase;
        if !self.entry(id).has_match() {
            return None;
        }
        self.table.attend(id);
        let channel = self.channel_of(id);
        let has_read = match phase {
            Phase::Matched if QUEUES.is_linked() => self.take_eager(channel, id, buffer),
            Phase::Stored if QUEUES.is_linked() => self.copy_out(channel, id, buffer),
            _ => self.pull(channel, id, buffer),
        };
        has_read.then_some(channel)
    }

    /// Moves what has come of an eager message that `id` has matched to the queue. Returns whether no more is to come.
    pub(crate) fn gather(&mut self, id: u32) -> bool {
        let phase = self.entry(id).phase;
        if !(QUEUES.is_linked() && matches!(phase, Phase::Matched | Phase::Stored)) {
            return true;
        }
        let channel = self.channel_of(id);
        self.table.attend(id);
        if phase == Phase::Matched {
            self.queue_matched(channel, id);
        }
        let place = self.entry(id).remote.entry;
        if let Next::Record { at, left } = self.lane(channel).next
            && at == place
        {
            self.store(channel, at, left, true);
            self.peers.mark_readable(channel);
        }
        !self.is_arriving(channel, place)
    }

    /// Copies a message that has been [gathered](Self::gather), and returns whether it is one.
    pub(crate) fn peek(&mut self, id: u32, buffer: &mut [u8]) -> bool {
        let OperationEntry { phase, envelope, remote: Transfer { entry: at, .. }, .. } =
            *self.entry(id);
        let (channel, len) = (self.channel_of(id), envelope.len as usize);
        let is_stored = QUEUES.is_linked() && phase == Phase::Stored;
        if is_stored {
            buffer[..len].copy_from_slice(self.unexpected(channel).payload(at, len));
        }
        is_stored
    }

    /// From the link's buffer to the receive's.
    #[inline]
    fn take_eager(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        let envelope = self.entry(id).envelope;
        let Some(into) = buffer.get_mut(..envelope.len as usize) else {
            self.queue_matched(channel, id);
            return self.copy_out(channel, id, buffer);
        };
        let (mut connection, len) = (self.peers.connection(channel), into.len());
        let got = match connection.input().get(PAYLOAD_HEADER..PAYLOAD_HEADER + len) {
            Some(payload) => {
                into.copy_from_slice(payload);
                connection.consume(PAYLOAD_HEADER + len);
                len
            }
            None => {
                connection.consume(PAYLOAD_HEADER);
                connection.receive(into)
            }
        };
        if got == len {
            (self.lane(channel).next, self.entry(id).phase) = (Next::Frame, Phase::Complete);
            self.refund(channel, len as u32);
        } else {
            let at = self.queue_eager(channel, &envelope, id);
            self.keep_piece(channel, id, at, 0, &into[..got]);
        }
        true
    }

    /// Gives an eager message, whose header has been passed, its record. Its payload is what comes next.
    pub(super) fn queue_eager(&mut self, channel: u32, envelope: &Envelope, owner: u32) -> u32 {
        let at = self.enqueue(channel, &Record::new(envelope, None, owner));
        self.lane(channel).next = Next::Record { at, left: envelope.len as u32 };
        if let Some(entry) = self.table.entries.get_mut(owner as usize) {
            (entry.phase, entry.remote.entry) = (Phase::Stored, at);
        }
        at
    }

    /// The receive that has matched the next message does not take it now.
    pub(super) fn queue_matched(&mut self, channel: u32, id: u32) {
        let envelope = self.entry(id).envelope;
        self.peers.connection(channel).consume(PAYLOAD_HEADER);
        self.queue_eager(channel, &envelope, id);
        self.peers.mark_readable(channel);
    }

    /// The receive has read a `piece` of its stored message from the link, and more is to come.
    fn keep_piece(&mut self, channel: u32, id: u32, at: u32, from: usize, piece: &[u8]) {
        let (envelope, end) = (self.entry(id).envelope, from + piece.len());
        if !envelope.context.is_collective() {
            // The send is complete, so the message must outlive a cancelled receive.
            self.unexpected(channel).payload(at, end)[from..].copy_from_slice(piece);
        }
        self.lane(channel).next = Next::Record { at, left: (envelope.len as usize - end) as u32 };
        self.entry(id).done = end as u64;
    }

    /// Moves what is available of the arriving message into its record, and with `reads` more. Returns its owner.
    pub(super) fn store(&mut self, channel: u32, at: u32, left: u32, reads: bool) -> Option<u32> {
        let (start, bytes) = (
            channel as usize * self.peers.state.me.identity.credit as usize,
            self.unexpected(channel).get(at),
        );
        let (end, owner) = (start + (at + bytes.cost()) as usize, bytes.owner);
        let (mut connection, rest) =
            (self.peers.connection(channel), &mut self.bytes[end - left as usize..end]);
        let input = connection.input();
        let mut got = input.len().min(rest.len());
        if got > 0 {
            rest[..got].copy_from_slice(&input[..got]);
            connection.consume(got);
        }
        if reads && got < rest.len() {
            got += connection.receive(&mut rest[got..]);
        }
        let left = left - got as u32;
        self.lane(channel).next = if left == 0 { Next::Frame } else { Next::Record { at, left } };
        (owner != NOBODY).then_some(owner)
    }

    /// Copies what is in the queue, and reads what is still to come straight into `buffer`.
    fn copy_out(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        let OperationEntry { envelope, done, remote: Transfer { entry: at, .. }, .. } =
            *self.entry(id);
        let (len, done) = (envelope.len as usize, done as usize);
        if let Next::Record { at: newest, left } = self.lane(channel).next
            && newest == at
            && buffer.len() < len
        {
            self.store(channel, at, left, true);
            self.peers.mark_readable(channel);
        }
        let arrived = match self.lane(channel).next {
            Next::Record { at: newest, left } if newest == at => len - left as usize,
            _ => len,
        };
        let mut end = arrived.min(buffer.len());
        buffer[done..end].copy_from_slice(&self.unexpected(channel).payload(at, end)[done..]);
        self.entry(id).done = end as u64;
        let reads = self.is_arriving(channel, at) && buffer.len() >= len;
        if reads {
            end += self.peers.connection(channel).receive(&mut buffer[arrived..len]);
            match end == len {
                true => self.lane(channel).next = Next::Frame,
                false => self.keep_piece(channel, id, at, arrived, &buffer[arrived..end]),
            }
        }
        if end == len {
            self.entry(id).phase = Phase::Complete;
            self.remove_record(channel, at);
        }
        reads
    }

    /// The program has taken what has come of a rendezvous, so its buffer now starts where the next byte goes.
    #[cfg(feature = "std")]
    pub(crate) fn take_piece(&mut self, id: u32) {
        self.entry(id).confirmed = self.entry(id).done;
    }

    fn pull(&mut self, channel: u32, id: u32, buffer: &mut [u8]) -> bool {
        if self.entry(id).has_all || HOSTED && self.fetch_exposed(channel, id, buffer) {
            return false;
        }
        let OperationEntry { envelope, cleared, mut done, confirmed, .. } = *self.entry(id);
        let start = if HOSTED { confirmed } else { 0 };
        let room = envelope.len.min(start + buffer.len() as u64);
        let (mut has_read, mut must_clear) = (false, room > cleared);
        if let Next::Data { entry, left, must_confirm } = self.lane(channel).next
            && entry == id
        {
            let mut connection = self.peers.connection(channel);
            let into = &mut buffer[(done - start) as usize..][..left as usize];
            let got = connection.receive(into) as u32;
            connection.state.heartbeat.is_deaf = false;
            (done, has_read, must_clear) =
                (done + u64::from(got), true, must_clear || must_confirm && got == left);
            let lane = self.lane(channel);
            lane.unpolled.receive_is_polled();
            lane.next = if got == left {
                Next::Frame
            } else {
                Next::Data { entry, left: left - got, must_confirm }
            };
        }
        (self.entry(id).done, self.entry(id).cleared) = (done, room.max(cleared));
        if done == envelope.len && envelope.context.is_the_programs() {
            self.await_commit(id, Code::Finish);
        } else if done == envelope.len {
            self.entry(id).phase = Phase::Complete;
            self.owe(id, Code::Finish);
        } else if must_clear {
            self.owe(id, Code::ClearToSend);
        }
        has_read
    }

    /// The receive that a frame of the peer's is about, unless it has been cancelled.
    pub(super) fn pulling(&mut self, channel: u32, receive: Transfer) -> Option<u32> {
        let peer = self.peers.channel(channel).peer;
        self.table.resolve(receive, peer).filter(|&id| self.entry(id).phase == Phase::Pulling)
    }

    pub(super) fn on_data(&mut self, channel: u32, frame: &Frame) -> Result<(), Cause> {
        let (Chunk { receive, offset }, left) = (frame.body(), frame.argument);
        let Some(id) = self.pulling(channel, receive) else { return self.skip(channel, left) };
        // In place of `Commit` it means that the payload has moved, so what was fetched is void.
        if self.entry(id).exposure.is_fetched() {
            self.stop_awaiting_commit(id);
        }
        let entry = self.entry(id);
        if entry.rewinds > 0 && (offset != entry.done as u32 || entry.cleared == entry.done) {
            return self.skip(channel, left);
        } else if offset != entry.done as u32
            || !(1..=entry.cleared - entry.done).contains(&left.into())
            || !entry.exposure.takes_data()
        {
            return Err(Cause::Garbled);
        }
        let must_confirm = frame.code == Code::DataToConfirm;
        self.lane(channel).next = Next::Data { entry: id, left, must_confirm };
        Ok(())
    }

    fn skip(&mut self, channel: u32, len: u32) -> Result<(), Cause> {
        self.peers.channel(channel).stream.skip(len);
        Ok(())
    }

    /// If the next bytes of its channel are data for this receive, they are passed over.
    pub(super) fn drop_data(&mut self, id: u32) {
        let channel = self.channel_of(id);
        if let Next::Data { entry, left, .. } = self.lane(channel).next
            && entry == id
        {
            let (lane, connection) =
                (&mut self.lanes[channel as usize], self.peers.channel(channel));
            (lane.next, connection.heartbeat.is_deaf) = (Next::Frame, false);
            lane.unpolled.receive_is_polled();
            connection.stream.skip(left);
            self.peers.mark_readable(channel);
        }
    }

    pub(super) fn on_abort(&mut self, channel: u32, send: Transfer) {
        let (peer, mut next) = (self.peers.channel(channel).peer, 0);
        while let Some((at, record)) = self.unexpected_from(channel, next) {
            if record.request() == Some(send) {
                return self.remove_record(channel, at);
            }
            next = at + record.cost();
        }
        self.note_fault(Blame::Peers);
        self.fail_all(Fault::Cancelled, &|it| {
            (it.phase, it.peer, it.remote) == (Phase::Pulling, peer, send)
        });
    }
}
