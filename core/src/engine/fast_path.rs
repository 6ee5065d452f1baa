//! A poll of a send or a receive on a host, and the end of a turn, where nothing is out of the ordinary.
//!
//! These call nothing that needs a whole [`Machine`](super::Machine), so the compiler builds only the parts that they use.
//! Where one gives up, `transfers` goes on.

use super::{Engine, Storage};
use crate::link::Link;
use crate::matching::Miss;
use crate::vocabulary::{AfterPoll, Arrival, Caller, Envelope, HOSTED, Outgoing, Wanted};

/// How far a receive or probe has got.
pub(crate) enum Start {
    /// Its message was available. The turn may have to be ended still.
    Found {
        message: Envelope,
        must_flush: bool,
    },
    /// It is posted as this entry, which lacks its waker.
    Posted(u32),
    Not,
}

impl<L: Link, S: Storage> Engine<L, S> {
    /// Whether there is nothing to write, and nobody to wake.
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        self.peers.is_clean() && !self.table.has_woken()
    }

    /// Ends a turn that has left nothing to do, and returns whether it was one.
    #[inline]
    pub(crate) fn end_quiet_turn(&mut self) -> bool {
        let is_quiet = HOSTED && self.state.turns != u8::MAX && self.is_quiet();
        self.state.turns += u8::from(is_quiet);
        is_quiet
    }

    /// Returns whether the link has taken the message in place, and nothing else is left to do.
    #[inline(always)]
    pub(crate) fn start_send(
        &mut self,
        outgoing: &Outgoing,
        payload: &[u8],
        after_poll: AfterPoll,
    ) -> bool {
        let is_quiet = self.state.turns != u8::MAX && self.is_quiet();
        if !((is_quiet || after_poll == AfterPoll::More)
            && self.lend().matching.put_eager_in_place(outgoing, payload))
        {
            return false;
        }
        self.state.turns += u8::from(after_poll != AfterPoll::More);
        true
    }

    /// A later poll of a receive, which is not the last of its turn.
    #[inline(always)]
    pub(crate) fn resume_receive(&mut self, id: u32, buffer: &mut [u8]) -> Option<Arrival> {
        self.lend().matching.take_matched(id, buffer)
    }

    /// With no `buffer` it is a probe.
    #[inline(always)]
    pub(crate) fn start_receive(
        &mut self,
        wanted: &Wanted,
        mut buffer: Option<&mut [u8]>,
        caller: &Caller<'_>,
    ) -> Start {
        let (after_poll, is_sound) = (caller.after_poll, !self.state.services.audit.has_poisoned());
        let may_spin = after_poll != AfterPoll::More && self.is_quiet();
        let matching = &mut self.lend().matching;
        let Some(channel) = matching.quiet_channel(wanted).filter(|_| is_sound) else {
            return Start::Not;
        };
        if may_spin || !matching.has_posted() {
            let found = match matching.receive_available(channel, wanted, buffer.as_deref_mut()) {
                Ok(message) => return self.found(message, after_poll),
                Err(Miss::Nothing) if may_spin => {
                    self.receive_soon(channel, wanted, buffer.as_deref_mut())
                }
                Err(_) => None,
            };
            if let Some(message) = found {
                return self.found(message.repack(), after_poll);
            }
        }
        if buffer.is_none() || after_poll.is_last() {
            return Start::Not;
        }
        self.post(wanted, caller).map_or(Start::Not, Start::Posted)
    }

    #[inline(always)]
    fn found(&mut self, message: Envelope, after_poll: AfterPoll) -> Start {
        Start::Found { message, must_flush: after_poll == AfterPoll::End && !self.end_quiet_turn() }
    }

    #[inline(never)]
    fn receive_soon(
        &mut self,
        channel: u32,
        wanted: &Wanted,
        buffer: Option<&mut [u8]>,
    ) -> Option<Envelope> {
        self.lend().matching.receive_soon(channel, wanted, buffer)
    }

    #[inline(never)]
    fn post(&mut self, wanted: &Wanted, caller: &Caller<'_>) -> Option<u32> {
        let matching = &mut self.lend().matching;
        matching.post_quietly(wanted).inspect(|&id| matching.table.place(id, caller.place))
    }
}
