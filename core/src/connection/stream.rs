//! Frames to and from the link. Where the link has memory of its own, short ones are encoded and decoded there.
//! Otherwise they pass through two buffers, and long payloads go past those.
//!
//! A frame is never left half written on behalf of an operation: whatever the link does not take
//! at once is copied to the write buffer. So a sender may be dropped or left unpolled at any time,
//! and heartbeats still get through.

use super::window::Window;
use super::{Connection, LOOPBACK, State};
use crate::link::{ChannelId, Link, LinkError};
use crate::vocabulary::{Cause, HOSTED};
use crate::wire::frame::{Code, HEAD, MAX_HEADER, MAX_PAYLOAD, PAYLOAD_HEADER, SLACK};

/// Longer payloads go to the link from where they are; shorter ones gather, to share a write.
const COPY_LIMIT: usize = 8 << 10;
/// The same where they are written in place, past which the link's own copy is the faster.
const IN_PLACE_LIMIT: usize = 2 << 10;
/// One read takes no more than this: enough for many short messages, and little to copy ahead of a long one. The
/// rest of a larger buffer is for records.
pub(crate) const READ_AHEAD: usize = 16 << 10;
/// Gathered frames are written once there are this many bytes, so that the peer can start.
const BATCH: usize = 32 << 10;

/// How far into a write a long payload starts. The kernel puts a write at the start of a page, and
/// a long buffer lies just after one too. On AMD processors, a copy whose two ends are only a few
/// bytes apart within their pages is about three times slower.
const PAYLOAD_OFFSET: usize = 208;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stream {
    pub(super) read: Window,
    pub(super) write: Window,
    /// So many of the next bytes are of use to nobody.
    skipped: u32,
    pub(crate) is_in_place: bool,
    /// The link may have bytes for us.
    pub(crate) is_readable: bool,
    /// The link takes no bytes until it names this channel.
    pub(crate) is_stalled: bool,
    /// No more frames are written: the last one has been, or writing failed.
    pub(crate) is_shut: bool,
    /// Why nothing more can be read.
    pub(crate) ended: Option<Cause>,
    /// Bytes have come, or gone, since the last tick.
    pub(crate) heard: bool,
    pub(crate) spoke: bool,
}

impl Stream {
    pub(super) const NEW: Self = Self {
        read: Window::EMPTY,
        write: Window::EMPTY,
        skipped: 0,
        is_in_place: false,
        is_readable: false,
        is_stalled: false,
        is_shut: false,
        ended: None,
        heard: false,
        spoke: false,
    };

    #[inline]
    pub(crate) fn is_flushed(&self) -> bool {
        self.write.len() == 0
    }

    /// Whether the link would be given more now.
    pub(crate) fn has_room(&self) -> bool {
        !self.is_stalled && !self.is_shut
    }

    /// Whether the link will name the channel for any input that has not been consumed.
    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.is_in_place() && self.read.len() == 0 && !self.is_readable && self.ended.is_none()
    }

    pub(crate) fn skip(&mut self, len: u32) {
        // Bytes in place are skipped by reading them.
        (self.skipped, self.is_readable) = (len, self.is_readable || len > 0 && self.is_in_place());
    }

    /// See [`Connection::input`]. The `read` buffer is found only if it is needed.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn input<'a>(
        &mut self,
        link: &'a mut dyn Link,
        id: ChannelId,
        read: impl FnOnce() -> &'a [u8],
    ) -> &'a [u8] {
        if self.skipped > 0 {
            core::hint::cold_path();
            let len = self.read.len().min(self.skipped as usize);
            self.read.consume(len);
            self.skipped -= len as u32;
        }
        if self.is_in_place() && self.read.len() == 0 && self.skipped == 0 {
            return link.peek(id);
        }
        self.read.of(read())
    }

    #[inline]
    fn is_in_place(&self) -> bool {
        HOSTED && self.is_in_place
    }
}

/// Reading.
impl Connection<'_> {
    /// The most bytes that can be available together.
    #[inline]
    pub(crate) fn longest_input(&self) -> usize {
        if HOSTED { self.read.len().min(READ_AHEAD) } else { self.read.len() }
    }

    pub(crate) fn buffered(&self) -> &[u8] {
        self.state.stream.read.of(self.read)
    }

    /// The next bytes, as far as they are available and lie together. [`fill`](Self::fill) gets more.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn input(&mut self) -> &[u8] {
        self.state.stream.input(self.link, self.id, || self.read)
    }

    /// Passes `len` bytes of the [`input`](Self::input).
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn consume(&mut self, len: usize) {
        let stream = &mut self.state.stream;
        if stream.is_in_place() && stream.read.len() == 0 {
            (stream.heard, stream.is_readable) = (true, false);
            return self.link.consume(self.id, len);
        }
        stream.read.consume(len);
    }

    /// Reads once more, if that can give anything, and returns whether so. Fails at the end of the stream.
    pub(crate) fn fill(&mut self) -> Result<bool, Cause> {
        let stream = &self.state.stream;
        stream.ended.map_or(Ok(()), Err)?;
        let has_room = stream.read.len() < self.longest_input() || self.state.seal.is_on();
        let may_read = stream.is_readable && has_room;
        if may_read {
            self.read_once(&mut []);
        }
        Ok(may_read)
    }

    /// Fills as much of `into` as it can, with at most one read from the link.
    pub(crate) fn receive(&mut self, into: &mut [u8]) -> usize {
        let stream = &mut self.state.stream;
        let taken = stream.read.take(self.read, into);
        let may_read = stream.is_readable || stream.is_in_place() && stream.ended.is_none();
        if taken < into.len() && may_read {
            taken + self.read_once(&mut into[taken..])
        } else {
            taken
        }
    }

    /// Reads to `first`, which must be empty unless the read buffer is, and then to that. Returns how much went to `first`.
    fn read_once(&mut self, first: &mut [u8]) -> usize {
        if self.state.seal.is_on() {
            return self.read_records(first);
        }
        let (most, stream) = (self.longest_input(), &mut self.state.stream);
        // What follows a payload can be decoded where it lies.
        let stays = stream.is_in_place() && !first.is_empty();
        let second =
            if stays { &mut [] } else { stream.read.room(&mut self.read[..most], usize::MAX) };
        let (direct, offered) = (first.len(), first.len() + second.len());
        let outcome = match self.id.0 {
            LOOPBACK => {
                let len =
                    stream.write.take(self.write, first) + stream.write.take(self.write, second);
                stream.is_stalled = !stream.is_flushed();
                Ok(len)
            }
            _ => self.link.read(self.id, [first, second]),
        };
        let len = outcome.unwrap_or(0);
        stream.ended = outcome.err().map(LinkError::cause);
        stream.is_readable = len == offered;
        stream.heard |= len > 0;
        stream.read.extend(len.saturating_sub(direct));
        len.min(direct)
    }
}

impl State {
    /// The longest payload that one frame can have, with a `write` buffer of so many bytes.
    #[inline]
    pub(crate) fn longest_payload(&self, write: usize) -> usize {
        (write - SLACK - PAYLOAD_HEADER - self.seal.reserved as usize).min(MAX_PAYLOAD)
    }
}

/// Writing.
impl Connection<'_> {
    #[inline]
    pub(crate) fn longest_payload(&self) -> usize {
        self.state.longest_payload(self.write.len())
    }

    #[inline]
    pub(super) fn is_long(&self, payload: usize) -> bool {
        payload > if self.state.stream.is_in_place() { IN_PLACE_LIMIT } else { COPY_LIMIT }
    }

    /// How much of a payload of `len` bytes is best written now. If none, the channel is stalled.
    #[inline]
    pub(crate) fn fitting(&mut self, len: usize) -> usize {
        if !HOSTED || len <= COPY_LIMIT || self.id.0 == LOOPBACK {
            return len;
        }
        let ahead = self.state.stream.write.len() + PAYLOAD_OFFSET + MAX_HEADER;
        match self.link.room(self.id, ahead + len) {
            0 => {
                self.flush();
                self.state.stream.is_stalled = true;
                0
            }
            room => room.saturating_sub(ahead).clamp(COPY_LIMIT, len),
        }
    }

    /// Queues a frame that has no payload, unless there is no room.
    #[inline(never)]
    pub(crate) fn put(&mut self, code: Code, argument: usize, body: &[u8]) -> bool {
        self.put_parts(code.head(argument), body, &[])
    }

    /// Queues or writes a frame and its payload: all of it, or nothing.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn put_with(&mut self, code: Code, body: &[u8], payload: &[u8]) -> bool {
        self.put_parts(code.head(payload.len()), body, payload)
    }

    /// The same, for a service's frame, whose payload is in two parts.
    pub(crate) fn put_for_service(&mut self, code: Code, first: &[u8], second: &[u8]) -> bool {
        self.put_parts(code.head(first.len() + second.len()), first, second)
    }

    /// For the handshake, which always has room.
    pub(super) fn put_raw(&mut self, bytes: &[u8]) {
        if self.make_room(bytes.len()) {
            self.state.stream.write.append(self.write, bytes);
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn put_parts(&mut self, head: [u8; HEAD], body: &[u8], payload: &[u8]) -> bool {
        self.put_in_place(head, body, payload) || self.put_by_buffer(head, body, payload)
    }

    #[inline(always)]
    pub(crate) fn put_in_place(&mut self, head: [u8; HEAD], body: &[u8], payload: &[u8]) -> bool {
        let (stream, len) = (&mut self.state.stream, HEAD + body.len() + payload.len());
        if stream.is_in_place()
            && payload.len() <= IN_PLACE_LIMIT
            && stream.is_flushed()
            && !stream.is_shut
            && let Some(room) = self.link.reserve(self.id, len)
        {
            let (header, rest) = room.split_at_mut(HEAD + body.len());
            rest.copy_from_slice(payload);
            header[HEAD..].copy_from_slice(body);
            header[..HEAD].copy_from_slice(&head);
            self.link.commit(self.id, len);
            stream.spoke = true;
            return true;
        }
        false
    }

    /// Returns whether the write buffer takes `len` more bytes.
    #[inline]
    pub(super) fn make_room(&mut self, len: usize) -> bool {
        let spare = self.write.len() - len;
        if self.state.stream.write.len() > spare.min(BATCH) {
            self.flush();
        }
        !self.state.stream.is_shut && self.state.stream.write.len() <= spare
    }

    fn put_by_buffer(&mut self, head: [u8; HEAD], body: &[u8], payload: &[u8]) -> bool {
        if self.state.seal.is_on() {
            return self.put_sealed([&head, body, payload]);
        }
        let (header, is_long) = (HEAD + body.len(), HOSTED && self.is_long(payload.len()));
        if !self.make_room(header + payload.len()) || is_long && self.state.stream.is_stalled {
            return false;
        }
        let (stream, spare) = (&mut self.state.stream, self.write.len() - header - payload.len());
        if is_long
            && !stream.is_in_place()
            && let Some(len) =
                PAYLOAD_OFFSET.min(spare).checked_sub(stream.write.len() + header + HEAD)
        {
            stream.write.append(self.write, &Code::Padding.head(len));
            stream.write.append(self.write, &[0; PAYLOAD_OFFSET][..len]);
        }
        stream.write.append(self.write, &head);
        stream.write.append(self.write, body);
        let written = if is_long { self.write_out(payload) } else { 0 };
        self.state.stream.write.append(self.write, &payload[written..]);
        true
    }

    #[inline]
    pub(crate) fn flush(&mut self) {
        if !self.state.stream.is_flushed() && !self.state.stream.is_stalled {
            self.write_out(&[]);
        }
    }

    /// Writes the write buffer and then `more`, and returns how much of `more` went.
    fn write_out(&mut self, more: &[u8]) -> usize {
        self.end_record();
        let stream = &mut self.state.stream;
        let queued = stream.write.of(self.write);
        let outcome = match self.id.0 {
            LOOPBACK => {
                stream.is_readable = true;
                Ok(0)
            }
            _ => self.link.write(self.id, [queued, more]),
        };
        let Ok(len) = outcome else {
            // What the peer sent before it went is still to be read. The read ends the channel.
            stream.write = Window::EMPTY;
            (stream.is_shut, stream.is_stalled, stream.is_readable) = (true, true, true);
            return more.len();
        };
        let queued = queued.len();
        stream.is_stalled = len < queued + more.len();
        stream.spoke |= len > 0;
        stream.write.consume(len.min(queued));
        len.saturating_sub(queued)
    }
}
