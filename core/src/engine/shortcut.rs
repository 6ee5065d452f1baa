//! The usual way of a short message to a program that waits for it: from the read buffer to the
//! program's, with no entry, record or waker.
//!
//! It has the outcome of the long way, and leaves to that whatever is out of the ordinary.

use super::channel::{Body, LOOPBACK};
use super::{Arrival, Machine, Wanted};
use crate::wire::codec::Unreadable;
use crate::wire::frame::{ENVELOPE_COST, Envelope};

impl Machine<'_> {
    #[inline]
    pub(super) fn receive_at_once(&mut self, wanted: &Wanted, into: &mut [u8]) -> Option<Arrival> {
        let source = wanted.from?;
        let id = self.peer(source.0).open_channel()?;
        let channel = &self.channels[id as usize];
        let is_next = channel.inbox.is_empty() && self.state.posted.first().is_none();
        if !is_next || id == LOOPBACK || !matches!(channel.body, Body::None) {
            return None;
        }
        if !channel.pipe.has_buffered() {
            // The message may be the answer to one that has yet to go.
            self.flush();
        }
        let envelope = self.take_next(id, wanted, into);
        let pipe = &self.channel(id).pipe;
        if pipe.has_input() || pipe.ended.is_some() {
            self.mark_readable(id);
        }
        let envelope = envelope?;
        self.state.vigil.calm = 0;
        if self.must_return_credit(id) {
            self.mark_dirty(id);
        }
        Some(Arrival { source, envelope, taken: true })
    }

    #[inline]
    fn take_next(&mut self, id: u32, wanted: &Wanted, into: &mut [u8]) -> Option<Envelope> {
        let (mut pipe, inbox) = self.buffers(id);
        let credit = inbox.bytes.len() - inbox.state.owed as usize;
        loop {
            let mut rest = pipe.buffered();
            match Envelope::of_message(&mut rest) {
                Ok(envelope) => {
                    let (len, header) = (envelope.len as usize, pipe.buffered().len() - rest.len());
                    let fits = envelope.len <= into.len().min(pipe.read.len() / 2) as u64
                        && len + ENVELOPE_COST <= credit
                        && len.is_multiple_of(envelope.call.element.size());
                    if !(fits && wanted.takes(&envelope)) {
                        return None;
                    } else if let Some(payload) = rest.get(..len) {
                        into[..len].copy_from_slice(payload);
                        pipe.consume(header + len);
                        inbox.state.owed += (len + ENVELOPE_COST) as u32;
                        return Some(envelope);
                    }
                }
                Err(Unreadable::Short) => {}
                Err(Unreadable::Garbled) => return None,
            }
            if !pipe.fill_soon() {
                return None;
            }
        }
    }
}
