//! Writing the control frames that a connection is due.
//!
//! None is queued as such. It is a flag on a lane or an operation, and is encoded when there is room, so it needs
//! neither credit nor storage.

use bytemuck::bytes_of;

use super::{Matching, OperationEntry, Phase};
use crate::wire::frame::{Clearance, Code, Commitment, Label, Pair};

impl Matching<'_> {
    /// Notes a frame for the operation's peer, in place of any that is still pending.
    pub(super) fn owe(&mut self, id: u32, code: Code) {
        let peer = self.entry(id).peer;
        if let Some(channel) = self.peers.peer(peer).open_channel() {
            if self.entry(id).pending.replace(code).is_none() {
                self.lanes[channel as usize].pending.push(self.table.entries, id);
            }
            self.peers.mark_dirty(channel);
        }
    }

    /// The operation's frame has been written, or its peer is gone.
    pub(super) fn discharge(&mut self, channel: u32, id: u32) {
        self.lanes[channel as usize].pending.remove(self.table.entries, id);
        let entry = self.entry(id);
        (entry.pending, entry.must_rewind) = (None, false);
        if entry.is_orphan {
            self.table.release(id);
        }
    }

    /// Queues this layer's frames for an open channel.
    pub(crate) fn write(&mut self, channel: u32) {
        while let Some(id) = self.lane(channel).pending.first()
            && self.put_pending(channel, id)
        {
            self.discharge(channel, id);
        }
        self.decline_and_ask(channel);
        self.answer(channel);
        self.announce(channel);
    }

    fn put_pending(&mut self, channel: u32, id: u32) -> bool {
        let entry = self.entry(id);
        let OperationEntry { remote: send, done: from, cleared: upto, must_rewind, .. } = *entry;
        let (code, own) = (entry.pending.unwrap_or(Code::Abort), entry.name(id));
        let clearance = Clearance { send, receive: own, from, upto };
        let commitment = Commitment { receive: send, label: Label::of(&entry.envelope) };
        let (argument, body) = match code {
            Code::Finish => (false, &bytes_of(&clearance)[..size_of::<Pair>()]),
            Code::Commit => (false, bytes_of(&commitment)),
            Code::ClearToSend => (must_rewind, bytes_of(&clearance)),
            Code::Abort => (false, bytes_of(&own)),
            _ => (code == Code::Fetched && entry.exposure.is_fetched(), bytes_of(&send)),
        };
        self.peers.put(channel, code, argument.into(), body)
    }

    /// Lets the send that has waited longest for room have it. It passes the turn on.
    pub(crate) fn wake_writer(&mut self, channel: u32) {
        if let Some(id) = self.lane(channel).writers.first()
            && self.peers.channel(channel).stream.has_room()
        {
            self.lanes[channel as usize].writers.remove(self.table.entries, id);
            self.table.conclude(id, Phase::Streaming);
        }
    }
}
