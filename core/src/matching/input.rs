//! From an open connection's bytes to frames, and on to whoever handles each.
//!
//! Reading is lazy. Once an operation can go on, nothing more is taken from the link, and a message that nobody has
//! asked for stays where it is, from where it can later go straight to the program's buffer.

use super::entry::Attention;
use super::receive::check_elements;
use super::unexpected::NOBODY;
use super::{Matching, Next, Phase};
use crate::connection::LOOPBACK;
use crate::vocabulary::linking::QUEUES;
use crate::vocabulary::{Cause, Envelope, HOSTED, Intent};
use crate::wire::codec::Unreadable;
use crate::wire::frame::{Announcement, Code, Frame, PAYLOAD_HEADER, Payment, eager_envelope};

/// One channel's share of a round, so that a flood does not shut out the others.
const READS: u32 = 16;
const FRAMES: u32 = 4096;

/// One visit to a channel.
pub(crate) struct Reading {
    channel: u32,
    reads: u32,
    frames: u32,
    /// The table's count when it began.
    wakes: u32,
}

/// What is for the layers above.
pub(crate) enum Input {
    /// A service's frame. Its payload is the start of the connection's input, for the caller to consume.
    Frame(Frame),
    /// A message has been queued or declined, since no receive takes it.
    Unexpected(Envelope),
}

enum Step {
    Again,
    /// More bytes are needed.
    Hungry,
    /// The channel is to be visited again soon.
    Later,
    /// The next bytes are for an operation to read.
    Over,
    Up(Input),
}

impl Reading {
    #[inline]
    pub(crate) fn channel(&self) -> u32 {
        self.channel
    }
}

impl Matching<'_> {
    #[inline]
    pub(crate) fn begin_reading(&self, channel: u32) -> Reading {
        Reading { channel, reads: READS, frames: FRAMES, wakes: self.table.state.wakes }
    }

    /// Receive `id` has read its part of a channel. What is available behind that is matched, if others may take it:
    /// here if it is an eager message that a receive takes, and otherwise by the visit that this gives.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn resume_reading(&mut self, channel: u32, id: u32) -> Option<Reading> {
        self.peers.mark_unread(channel);
        if self.state.receives <= 1
            || !self.entry(id).has_ended()
            || HOSTED && self.match_next(channel)
        {
            return None;
        }
        Some(Reading {
            channel,
            reads: 0,
            frames: FRAMES,
            wakes: self.table.state.wakes.wrapping_sub(1),
        })
    }

    /// Reads an open channel until it has something for the layers above, or the visit is over.
    #[inline]
    pub(crate) fn read(&mut self, reading: &mut Reading) -> Result<Option<Input>, Cause> {
        let channel = reading.channel;
        if channel == LOOPBACK {
            // Reading makes room for writing.
            self.peers.mark_dirty(channel);
        }
        loop {
            let is_lazy = self.table.state.wakes != reading.wakes;
            let step = match self.lane(channel).next {
                _ if reading.frames == 0 => Step::Later,
                Next::Frame => self.read_frame(channel, is_lazy)?,
                next => self.read_payload(channel, next, is_lazy),
            };
            reading.frames = reading.frames.saturating_sub(1);
            match step {
                Step::Again => continue,
                Step::Up(input) => return Ok(Some(input)),
                Step::Over => return Ok(None),
                Step::Hungry if reading.reads > 0 && self.table.state.wakes == reading.wakes => {
                    reading.reads -= 1;
                    match self.fill(channel)? {
                        true => continue,
                        false => return Ok(None),
                    }
                }
                Step::Hungry | Step::Later => self.peers.mark_readable(channel),
            }
            return Ok(None);
        }
    }

    /// A long payload for the queue goes past the read buffer.
    fn fill(&mut self, channel: u32) -> Result<bool, Cause> {
        match self.lanes[channel as usize].next {
            Next::Record { at, left }
                if QUEUES.is_linked() && self.peers.channel(channel).stream.is_readable =>
            {
                self.store_and_wake(channel, at, left, true);
                Ok(true)
            }
            _ => self.peers.connection(channel).fill(),
        }
    }

    /// Returns the owner of a message that is not yet whole.
    fn store_and_wake(&mut self, channel: u32, at: u32, left: u32, reads: bool) -> Option<u32> {
        let owner = self.store(channel, at, left, reads)?;
        if self.lane(channel).next != Next::Frame {
            return Some(owner);
        }
        self.table.wake(owner);
        None
    }

    fn read_payload(&mut self, channel: u32, next: Next, is_lazy: bool) -> Step {
        match next {
            Next::Frame => {}
            Next::Matched { .. } | Next::Record { .. } if !QUEUES.is_linked() => unreachable!(),
            Next::Matched { .. } if is_lazy => return Step::Later,
            // It has had its chance, and must not hold up what is behind it.
            Next::Matched { entry } => self.queue_matched(channel, entry),
            Next::Record { at, left } => {
                let owner = self.unexpected(channel).get(at).owner;
                if owner != NOBODY
                    && self.entry(owner).attention == Attention::None
                    && self.has_input(channel)
                {
                    // The receive gets one chance to read the rest itself.
                    self.table.wake(owner);
                    return Step::Later;
                }
                self.store_and_wake(channel, at, left, false);
                if self.lane(channel).next == next && left > 0 {
                    return Step::Hungry;
                }
            }
            Next::Data { entry, .. } if self.has_input(channel) => {
                self.peers.channel(channel).heartbeat.is_deaf = true;
                self.table.wake(entry);
                self.watch_for_unpolled();
                return Step::Over;
            }
            Next::Data { .. } => return Step::Hungry,
        }
        Step::Again
    }

    fn has_input(&mut self, channel: u32) -> bool {
        let mut connection = self.peers.connection(channel);
        connection.state.stream.is_readable || !connection.input().is_empty()
    }

    #[inline]
    fn read_frame(&mut self, channel: u32, is_lazy: bool) -> Result<Step, Cause> {
        let mut connection = self.peers.connection(channel);
        let bytes = connection.input();
        if let Some(envelope) = QUEUES.keep(eager_envelope(bytes)) {
            return self.on_eager(channel, &envelope, is_lazy);
        }
        let (frame, available) = match Frame::decode(bytes) {
            Ok(frame) => (frame, bytes.len()),
            Err(Unreadable::Short) => return Ok(Step::Hungry),
            Err(Unreadable::Garbled) => return Err(Cause::Garbled),
        };
        if is_lazy && frame.code == Code::RequestToSend && !self.is_awaited(channel, &frame) {
            return Ok(Step::Later);
        }
        let mut connection = self.peers.connection(channel);
        // A service is given its payload whole.
        let whole =
            frame.header_len() + if frame.code > Code::Stand { frame.argument as usize } else { 0 };
        if whole > connection.longest_input() {
            return Err(Cause::Garbled);
        } else if whole > available {
            return Ok(Step::Hungry);
        }
        connection.consume(frame.header_len());
        self.on_frame(channel, frame)
    }

    fn is_awaited(&mut self, channel: u32, request: &Frame) -> bool {
        let (Announcement { label, len, .. }, source) =
            (request.body(), self.peers.channel(channel).peer);
        HOSTED && self.oldest_posted(source, &label.envelope(len)).is_some()
    }

    #[inline]
    fn on_eager(
        &mut self,
        channel: u32,
        envelope: &Envelope,
        is_lazy: bool,
    ) -> Result<Step, Cause> {
        let source = self.peers.channel(channel).peer;
        let oldest = self.oldest_posted(source, envelope);
        if is_lazy && oldest.is_none() {
            return Ok(Step::Later);
        }
        if let Some(probe) = oldest.filter(|&id| HOSTED && self.entry(id).intent == Intent::Probe) {
            // A receive is likely to follow, and can take it from where it is.
            check_elements(envelope)?;
            self.show(probe, channel, envelope);
            return Ok(if self.state.posted.list.is_empty() { Step::Later } else { Step::Again });
        }
        self.charge(channel, envelope, envelope.len as u32)?;
        if let Some(entry) = oldest.and_then(|id| self.offer(id, channel, envelope)) {
            self.lane(channel).next = Next::Matched { entry };
            self.table.conclude(entry, Phase::Matched);
            return Ok(Step::Later);
        }
        self.peers.connection(channel).consume(PAYLOAD_HEADER);
        let at = self.queue_eager(channel, envelope, NOBODY);
        self.store(channel, at, envelope.len as u32, false);
        Ok(Step::Up(Input::Unexpected(*envelope)))
    }

    #[inline(never)]
    fn on_frame(&mut self, channel: u32, frame: Frame) -> Result<Step, Cause> {
        if frame.code <= Code::Padding {
            self.peers.on_frame(channel, &frame)?;
            // A peer's end is acted on before whatever follows it.
            return Ok(if self.peers.has_changes() { Step::Later } else { Step::Again });
        } else if frame.code >= Code::Stand {
            return Ok(Step::Up(Input::Frame(frame)));
        }
        self.peers.state.has_activity = true;
        match frame.code {
            Code::RequestToSend => {
                let Announcement { label, len, send } = frame.body();
                let envelope = label.envelope(len);
                let is_unexpected = match frame.argument {
                    paid if paid == Payment::Paid as u32 && !QUEUES.is_linked() => {
                        return Err(Cause::Garbled);
                    }
                    paid if paid == Payment::Paid as u32 => {
                        self.on_request(channel, &envelope, send)?
                    }
                    other => {
                        check_elements(&envelope)?;
                        if other == Payment::First as u32 {
                            self.lane(channel).unpaid.peer_holds_nothing();
                        }
                        self.on_unpaid_request(
                            channel,
                            &envelope,
                            send,
                            other == Payment::Asked as u32,
                        )
                    }
                };
                if is_unexpected {
                    return Ok(Step::Up(Input::Unexpected(envelope)));
                }
            }
            Code::Decline => self.on_decline(channel, frame.body()),
            Code::Ask => self.on_ask(channel, frame.body(), frame.argument == 1),
            Code::Nothing => self.on_nothing(channel, frame.argument == 1),
            Code::ClearToSend => self.on_clear_to_send(channel, &frame)?,
            Code::Data | Code::DataToConfirm => self.on_data(channel, &frame)?,
            Code::Finish | Code::Stop => self.on_end(channel, &frame)?,
            Code::Commit => self.on_commit(channel, &frame)?,
            Code::Abort => self.on_abort(channel, frame.body()),
            Code::Eager => return Err(Cause::Garbled),
            _ if HOSTED => self.on_single_copy(channel, &frame)?,
            _ => return Err(Cause::Garbled),
        }
        Ok(Step::Again)
    }
}
