//! Short messages for a set of posted receives, such as a `wait_all`'s, whose buffers are all lent for one call.
//!
//! Each is matched, copied and complete in one go, so its receive is neither woken nor polled.

use super::receive::check_elements;
use super::{Matching, Next};
use crate::vocabulary::{Arrival, Delivery, Intent, Rank, Sink};
use crate::wire::frame::{PAYLOAD_HEADER, eager_envelope};

impl Matching<'_> {
    /// Gives `sink` what has come `from` that rank for the receives of this `set`. For as long as it `waits`, and has
    /// nothing else to do, it takes what comes from anywhere within a moment.
    #[inline(always)]
    pub(crate) fn deliver(&mut self, set: usize, (from, mut waits): (Rank, bool), sink: Sink<'_>) {
        let is_in_place = |it: &mut Self, channel| it.peers.channel(channel).stream.is_in_place;
        let expected = self.peers.table.get(from.index()).and_then(|peer| peer.open_channel());
        let Some(expected) = expected.filter(|&it| is_in_place(self, it)) else { return };
        let (mut channel, mut is_named) = (expected, false);
        loop {
            let mut has_delivered = false;
            while self.state.receives > 0
                && let Some(delivery) = self.deliver_next(channel, set, sink)
            {
                (has_delivered, waits) = (true, waits && delivery == Delivery::Taken);
            }
            if has_delivered {
                self.peers.mark_unread(channel);
            } else if is_named {
                return self.peers.mark_readable(channel);
            }
            let is_quiet = self.peers.state.is_clean() && !self.table.state.has_woken();
            if !waits || !is_quiet || self.peers.readable_count() > 0 {
                return;
            }
            let Some(news) = self.spin(Some(expected), 1) else { return };
            (channel, is_named) = (news, true);
        }
    }

    #[inline(always)]
    fn deliver_next(&mut self, channel: u32, set: usize, sink: Sink<'_>) -> Option<Delivery> {
        let state = self.peers.channel(channel);
        let source = state.is_open().then_some(state.peer)?;
        let (message, is_matched, id) = match self.lane(channel).next {
            Next::Frame => {
                let message = eager_envelope(self.peers.input(channel))?;
                check_elements(&message).ok()?;
                (message, false, self.oldest_posted(source, &message)?)
            }
            Next::Matched { entry } => (self.entry(entry).envelope.repack(), true, entry),
            _ => return None,
        };
        let (entry, len) = (&self.table.entries[id as usize], message.len as usize);
        let is_its =
            entry.place.set == set && entry.intent == Intent::Receive && entry.waker.is_none();
        let is_paid = is_matched || self.peers.channel(channel).credit.allows(len as u32);
        (is_its && is_paid && entry.envelope.has_room_for(&message)).then_some(())?;
        let payload = self.peers.input(channel).get(PAYLOAD_HEADER..PAYLOAD_HEADER + len)?;
        let arrival = Arrival { source: Rank(source), envelope: message, taken: true };
        let delivery = sink(entry.place.index, id, &arrival, payload)?;
        if is_matched {
            self.lane(channel).next = Next::Frame;
        } else {
            // It allows that.
            let _ = self.peers.channel(channel).credit.charge(len as u32);
            self.assign(id, channel, source, &message);
        }
        self.peers.connection(channel).consume(PAYLOAD_HEADER + len);
        self.settle(channel, &message);
        self.release(id);
        Some(delivery)
    }
}
