//! From a channel's bytes to frames, and on to whoever handles each.
//!
//! Reading is lazy: it stops once an operation can go on. What the program has not asked for yet
//! stays with the link, from where it can later go straight to the program's buffer.

use super::Machine;
use super::channel::{Body, LOOPBACK, Step};
use super::list::NIL;
use super::notes::Errand;
use super::slot::Attention;
use crate::Cause;
use crate::transport::LinkError;
use crate::wire::codec::{Unreadable, Wire};
use crate::wire::frame::Frame;

/// One channel's share of a round, so that a flood does not shut out the others.
const READS_PER_ROUND: u32 = 16;

pub(super) enum Flow {
    /// There may be more in the buffer.
    Again,
    /// More bytes are needed.
    Hungry,
    /// The next bytes are for an operation to read, or the channel is gone.
    Parked,
}

impl Machine<'_> {
    /// The link has named this channel.
    pub(super) fn take_news(&mut self, id: u32) {
        let Some(channel) = self.channels.get_mut(id as usize).filter(|c| c.is_connected()) else {
            return;
        };
        channel.pipe.readable = true;
        if core::mem::take(&mut channel.pipe.stalled) {
            self.mark_dirty(id);
        }
        self.mark_readable(id);
    }

    pub(super) fn read_frames(&mut self, id: u32) {
        self.read_up_to(id, READS_PER_ROUND);
    }

    /// An operation has read its part: go on with what is buffered.
    pub(super) fn resume_reading(&mut self, id: u32) {
        self.read_up_to(id, 0);
    }

    fn read_up_to(&mut self, id: u32, reads: u32) {
        if id == LOOPBACK {
            // Reading makes room for writing.
            self.mark_dirty(id);
        }
        for read in 0.. {
            match self.digest(id) {
                Ok(Flow::Hungry) => {}
                Ok(_) => return,
                Err(cause) => return self.drop_channel(id, cause),
            }
            let channel = &self.channels[id as usize];
            match channel.pipe.ended {
                Some(LinkError::Closed) => return self.drop_channel(id, Cause::Closed),
                Some(LinkError::Unreachable) => return self.drop_channel(id, Cause::Unreachable),
                Some(LinkError::NoSocket) => return self.drop_channel(id, Cause::NoSocket),
                Some(LinkError::Refused(cause)) => return self.drop_channel(id, cause),
                None if !channel.pipe.readable => return,
                None if read == reads || read > 0 && self.state.stirred => {
                    return self.mark_readable(id);
                }
                None if matches!(channel.body, Body::Eager { .. }) => self.store(id, true),
                None => _ = self.pipe(id).fill(&mut []),
            }
        }
    }

    /// Acts on all that is buffered.
    fn digest(&mut self, id: u32) -> Result<Flow, Cause> {
        loop {
            let flow = match self.channel(id).step {
                Step::Open => self.digest_one(id)?,
                Step::Greeting => self.read_greeting(id)?,
                Step::Proving => self.read_proof(id)?,
                Step::Proven => self.with_frame(id, Self::await_start)?,
                Step::Free | Step::Parting | Step::Dead => Flow::Parked,
            };
            if !matches!(flow, Flow::Again) {
                return Ok(flow);
            }
        }
    }

    fn digest_one(&mut self, id: u32) -> Result<Flow, Cause> {
        let body = self.channel(id).body;
        Ok(match body {
            Body::None => self.with_frame(id, Self::dispatch)?,
            Body::Eager { record, .. } => {
                self.store(id, false);
                let owner = self.inbox(id).owner(record);
                if self.channel(id).body == Body::None {
                    Flow::Again
                } else if owner != NIL
                    && self.channel(id).pipe.readable
                    && self.slot(owner).attention == Attention::None
                {
                    // The receive gets one chance to read the rest itself. If it has not been
                    // polled by the next round, the rest goes to the inbox.
                    self.wake(owner);
                    self.mark_readable(id);
                    Flow::Parked
                } else {
                    Flow::Hungry
                }
            }
            Body::Data { slot, .. } if self.channel(id).pipe.has_input() => {
                self.wake(slot);
                Flow::Parked
            }
            Body::Data { .. } => Flow::Hungry,
            Body::Note { len } if self.pipe(id).buffered().len() < len.into() => Flow::Hungry,
            Body::Note { len } => {
                self.serve(Errand::Read { channel: id, len: len.into() })?;
                self.pipe(id).consume(len.into());
                self.channel(id).body = Body::None;
                Flow::Again
            }
            Body::Skip { left } => {
                let mut pipe = self.pipe(id);
                let skipped = pipe.buffered().len().min(left as usize);
                pipe.consume(skipped);
                let left = left - skipped as u32;
                self.channel(id).body = if left == 0 { Body::None } else { Body::Skip { left } };
                if left == 0 { Flow::Again } else { Flow::Hungry }
            }
        })
    }

    /// Moves the arriving message on into the inbox: what is buffered, and with `read` more.
    fn store(&mut self, id: u32, read: bool) {
        let Body::Eager { record: at, left } = self.channel(id).body else { return };
        let (mut pipe, mut inbox) = self.buffers(id);
        let (owner, rest) = (inbox.owner(at), inbox.tail(left));
        let left = left - if read { pipe.receive(rest) } else { pipe.take(rest) } as u32;
        self.channel(id).body =
            if left == 0 { Body::None } else { Body::Eager { record: at, left } };
        if left == 0 && owner != NIL {
            self.wake(owner);
        }
    }

    #[inline]
    fn with_frame(
        &mut self,
        id: u32,
        handle: impl FnOnce(&mut Self, u32, Frame) -> Result<(), Cause>,
    ) -> Result<Flow, Cause> {
        if !self.channel(id).pipe.has_buffered() {
            return Ok(Flow::Hungry);
        }
        let mut pipe = self.pipe(id);
        match Frame::decode(pipe.buffered()) {
            Ok((frame, len)) => {
                pipe.consume(len);
                handle(self, id, frame).map(|()| Flow::Again)
            }
            Err(Unreadable::Short) => Ok(Flow::Hungry),
            Err(Unreadable::Garbled) => Err(Cause::Garbled),
        }
    }

    fn dispatch(&mut self, id: u32, frame: Frame) -> Result<(), Cause> {
        if !matches!(frame, Frame::Beat { .. } | Frame::Check { .. } | Frame::Stuck { .. }) {
            self.state.vigil.calm = 0;
        }
        match frame {
            Frame::Start => return Err(Cause::Garbled),
            Frame::Refuse { cause } => return Err(cause),
            Frame::Message { envelope } => self.on_announcement(id, envelope, None)?,
            Frame::Offer { envelope, send } => self.on_announcement(id, envelope, Some(send))?,
            Frame::Credit { bytes } => self.on_credit(id, bytes)?,
            Frame::Propose { envelope, send, asked } => {
                self.on_propose(id, envelope, send, asked)?
            }
            Frame::Decline { send } => self.on_decline(id, send),
            Frame::Ask { context, tag } => self.on_ask(id, context, tag),
            Frame::Nothing { holding } => self.on_nothing(id, holding),
            Frame::Accept { send, receive, upto } => self.on_accept(id, send, receive, upto),
            Frame::Data { receive, len } => self.on_data(id, receive, len)?,
            Frame::Done { send } => self.on_done(id, send)?,
            Frame::Stop { send } => self.on_stop(id, send),
            Frame::Abort { send } => self.on_abort(id, send),
            Frame::Check { context, number, call } => self.on_check(id, context, number, call),
            Frame::Forgotten { context, number } => self.on_forgotten(id, context, number),
            Frame::Spoiled { context, number, why } => self.on_spoiled(context, number, why),
            Frame::Beat { absence } => {
                let excused = &mut self.channel(id).excused;
                *excused = absence.max(*excused);
            }
            Frame::Finished => self.on_finished(id),
            Frame::Drained => self.channel(id).ending.heard_drained = true,
            Frame::Close => self.on_close(id)?,
            Frame::Padding { len } => self.channel(id).body = Body::Skip { left: len.into() },
            Frame::Stuck { wave } => self.channel(id).wave = wave,
            Frame::Deadlock => self.on_deadlock(),
            Frame::Stand { step } => self.on_stand(id, step),
            Frame::Word { bytes } => {
                self.state
                    .muster
                    .hooks
                    .map_or(Ok(()), |hooks| (hooks.on_word)(self, id, &bytes))?;
            }
            Frame::Note { len } => self.on_note(id, len)?,
            Frame::Lend { .. } | Frame::Return { .. } | Frame::Kept { .. } => {
                (self.loans(id).ok_or(Cause::Garbled)?.on_frame)(self, id, frame)?;
            }
        }
        Ok(())
    }
}
