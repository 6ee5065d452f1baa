//! The usual way of a short message: straight between the program's buffer and the channel's, with no
//! entry, record or waker.
//!
//! It has the outcome of the long way, and leaves to that whatever is out of the ordinary. Its
//! arguments and results fit in registers, since to copy a structure that has just been written stalls
//! a processor for as long as the rest takes.

use super::channel::{Body, LOOPBACK};
use super::{Machine, Wanted};
use crate::Rank;
use crate::transport::ChannelId;
use crate::wire::codec::Unreadable;
use crate::wire::frame::{ENVELOPE_COST, Envelope};

/// A board saves the flash.
pub(crate) const HAS_SHORTCUT: bool = !cfg!(target_os = "none");

/// So many messages share a write that costs little. It is prime, so that peers that take turns all get one.
const GATHERED: u8 = 17;

/// What follows a message that takes the shortcut.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// Perhaps sends, which can share its write, and which it must not hold up.
    More,
    /// Nothing but receives.
    Wait,
    /// Nothing: the turn ends with it.
    End,
}

/// The tag and the bytes of a message that has taken it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Taken {
    pub(crate) tag: u32,
    pub(crate) len: u32,
}

impl Machine<'_> {
    #[inline]
    pub(crate) fn send_at_once(
        &mut self,
        to: Rank,
        envelope: &Envelope,
        payload: &[u8],
        sequel: Sequel,
    ) -> bool {
        let Some(id) = self.channel_for_whole(to, envelope).filter(|&id| id != LOOPBACK) else {
            return false;
        };
        self.return_credit_with_a_write(id);
        self.state.gathered =
            if sequel == Sequel::More { (self.state.gathered + 1) % GATHERED } else { 0 };
        let is_due = sequel != Sequel::More
            || self.state.gathered == 0 && self.link.writes_cheaply(ChannelId(id));
        let mut pipe = self.pipe(id);
        let is_put = pipe.put_short(envelope, payload);
        if is_put && is_due {
            pipe.flush();
            pipe.link.transmit();
        }
        let channel = self.channel(id);
        channel.credit -= if is_put { (payload.len() + ENVELOPE_COST) as u32 } else { 0 };
        if !channel.pipe.is_flushed() || channel.pipe.sealed {
            self.mark_dirty(id);
        }
        is_put
    }

    #[inline]
    pub(crate) fn receive_at_once(
        &mut self,
        from: Rank,
        wanted: &Wanted,
        into: &mut [u8],
        sequel: Sequel,
    ) -> Option<Taken> {
        let id = self.peer(from.0).open_channel()?;
        let channel = &self.channels[id as usize];
        let is_next = channel.inbox.is_empty() && self.state.posted.first().is_none();
        if !is_next || id == LOOPBACK || !matches!(channel.body, Body::None) {
            return None;
        }
        let may_spin = sequel != Sequel::More;
        if may_spin && !channel.pipe.has_buffered() {
            // The message may be the answer to one that has yet to go.
            self.flush();
            self.peer(from.0).open_channel()?;
        }
        let taken = self.take_next(id, wanted, into, may_spin);
        let pipe = &self.channel(id).pipe;
        if pipe.has_input() || pipe.ended.is_some() {
            self.mark_readable(id);
        }
        if taken.is_some() {
            self.state.vigil.calm = 0;
            if self.must_return_credit(id) {
                self.mark_dirty(id);
            }
        }
        taken
    }

    #[inline(always)]
    fn take_next(
        &mut self,
        id: u32,
        wanted: &Wanted,
        into: &mut [u8],
        may_spin: bool,
    ) -> Option<Taken> {
        let (mut pipe, inbox) = self.buffers(id);
        let credit = inbox.bytes.len() - inbox.state.owed as usize;
        loop {
            let mut rest = pipe.buffered();
            match Envelope::of_message(&mut rest) {
                Ok(envelope) => {
                    let (len, header) = (envelope.len as usize, pipe.buffered().len() - rest.len());
                    let fits = envelope.len <= into.len().min(pipe.read.len() / 2) as u64
                        && len + ENVELOPE_COST <= credit
                        && (len == into.len()
                            || envelope.context.is_the_programs()
                                && len.is_multiple_of(envelope.call.element.size()));
                    if !(fits && wanted.takes(&envelope)) {
                        return None;
                    } else if let Some(payload) = rest.get(..len) {
                        into[..len].copy_from_slice(payload);
                        pipe.consume(header + len);
                        inbox.state.owed += (len + ENVELOPE_COST) as u32;
                        return Some(Taken { tag: envelope.tag, len: len as u32 });
                    }
                }
                Err(Unreadable::Short) => {}
                Err(Unreadable::Garbled) => return None,
            }
            if !pipe.fill_soon(may_spin) {
                return None;
            }
        }
    }
}
