//! Writing the frames that a channel is due.
//!
//! No control frame is queued as such. It is a flag on a channel or an operation, and is encoded
//! when there is room, so it needs neither credit nor storage.

use super::channel::{Body, ChannelEntry, LOOPBACK, Step};
use super::loan::Loan;
use super::slot::{Debt, Phase};
use super::{Machine, Stage};
use crate::Cause;
use crate::wire::frame::{ENVELOPE_COST, Frame};

impl Machine<'_> {
    #[inline]
    pub(crate) fn flush(&mut self) {
        if !self.state.dirty.is_empty() {
            self.write_dirty();
        }
    }

    fn write_dirty(&mut self) {
        while let Some(id) = self.state.dirty.pop(self.channels) {
            match self.channel(id).step {
                Step::Free | Step::Dead => continue,
                Step::Open => self.write_open(id),
                _ => self.write_handshake(id),
            }
            // A write that failed, or went to this rank itself, leaves something to read.
            let ChannelEntry { pipe, body, .. } = *self.channel(id);
            if pipe.readable
                && (pipe.sealed || id == LOOPBACK && !matches!(body, Body::Data { .. }))
            {
                self.mark_readable(id);
            }
        }
        self.link.transmit();
    }

    fn write_open(&mut self, id: u32) {
        self.pay_debts(id);
        self.decline_and_ask(id);
        self.answer(id);
        self.announce(id);
        if self.must_return_credit(id) {
            self.return_credit(id);
        }
        if let Some(absence) = self.channel(id).beat
            && self.pipe(id).put(Frame::Beat { absence })
        {
            self.channel(id).beat = None;
        }
        // A peer must have heard how its sends ended before it hears that we have.
        if self.channel(id).outbox.first().is_none() {
            self.write_ending(id);
        }
        if let Some(hooks) = self.state.muster.hooks {
            (hooks.write)(self, id);
        }
        self.pipe(id).flush();
        self.wake_writer(id);
        let ChannelEntry { ending, pipe, .. } = *self.channel(id);
        if self.state.notes.is_blocked && !pipe.stalled && !pipe.sealed {
            self.retry_regions_soon();
        }
        if ending.heard_close && pipe.sealed && pipe.is_flushed() {
            self.drop_channel(id, Cause::Failed);
        }
    }

    /// Writes `frame` to the open channels that `picks`, where there is room.
    pub(super) fn tell(&mut self, frame: Frame, picks: &dyn Fn(u32) -> bool) {
        for id in self.channel_ids().skip(1) {
            if self.channel(id).step == Step::Open && picks(id) {
                self.pipe(id).put(frame);
                self.mark_dirty(id);
            }
        }
    }

    fn pay_debts(&mut self, channel: u32) {
        while let Some(id) = self.channel(channel).outbox.first() {
            let slot = self.slot(id);
            let (mine, send) = (slot.handle(id), slot.remote);
            let frame = match slot.debt {
                Some(Debt::Accept) => Frame::Accept { send, receive: mine, upto: slot.granted },
                Some(Debt::Return) => Frame::Return { send, has_read: slot.loan == Loan::Read },
                Some(Debt::Done) => Frame::Done { send },
                Some(Debt::Stop) => Frame::Stop { send },
                Some(Debt::Abort) | None => Frame::Abort { send: mine },
            };
            if !self.pipe(channel).put(frame) {
                return;
            }
            self.discharge(channel, id);
        }
    }

    /// Whether the peer might lack the credit for a short message, although there is room for it.
    #[inline]
    pub(super) fn must_return_credit(&self, id: u32) -> bool {
        let (owed, window) = (self.channels[id as usize].inbox.owed as usize, self.layout.credit);
        owed > 0 && owed >= (window / 2).min((window - window / 4).saturating_sub(ENVELOPE_COST))
    }

    /// Credit goes back early when it can share a write, so that it seldom needs one of its own.
    #[inline]
    pub(super) fn return_credit_with_a_write(&mut self, id: u32) {
        if self.channel(id).inbox.owed as usize > self.layout.credit / 32 {
            self.return_credit(id);
        }
    }

    pub(super) fn return_credit(&mut self, id: u32) {
        let bytes = self.channel(id).inbox.owed;
        if bytes > 0 && self.pipe(id).put(Frame::Credit { bytes }) {
            self.channel(id).inbox.owed = 0;
        }
    }

    fn write_ending(&mut self, id: u32) {
        let (stage, ending) = (self.state.stage, self.channel(id).ending);
        if ending.owes_drained && self.pipe(id).put(Frame::Drained) {
            self.channel(id).ending.owes_drained = false;
        }
        if stage == Stage::Finished && !ending.said_finished {
            self.channel(id).ending.said_finished = self.pipe(id).put(Frame::Finished);
        }
        if (stage == Stage::Closing || ending.heard_close) && self.pipe(id).put(Frame::Close) {
            self.channel(id).pipe.sealed = true;
        }
    }

    /// Lets the send that has waited longest for room have it. It passes the turn on.
    fn wake_writer(&mut self, channel: u32) {
        let entry = &mut self.channels[channel as usize];
        if let Some(id) =
            entry.writers.first().filter(|_| !entry.pipe.stalled && !entry.pipe.sealed)
        {
            entry.writers.remove(self.slots, id);
            self.conclude(id, Phase::Streaming { queued: false });
        }
    }
}
