//! A connection's two byte buffers.
//!
//! A frame is never left half written on behalf of an operation: whatever the link does not take
//! at once is copied to the write buffer. So a sender may be dropped or left unpolled at any time,
//! and heartbeats still get through.

use super::channel::LOOPBACK;
use crate::transport::{ChannelId, Link, LinkError};
use crate::wire::codec::Wire;
use crate::wire::frame::{Envelope, Frame, MAX_FRAME};

/// Longer payloads go to the link from where they are; shorter ones gather, to share a write.
const COPY_LIMIT: usize = 8 << 10;
/// Gathered frames are written once there are this many bytes, so that the peer can start.
const BATCH: usize = 32 << 10;

/// How far into a write a long payload starts. The kernel puts a write at the start of a page, and
/// a long buffer lies just after one too. On AMD processors, a copy whose two ends are only a few
/// bytes apart within their pages is about three times slower.
const PAYLOAD_OFFSET: usize = 208;

/// The part of a buffer that is in use.
#[derive(Clone, Copy)]
struct Window {
    start: u32,
    end: u32,
}

/// Where it lies is left out, for the test of the wire, which tells states apart by this text.
impl core::fmt::Debug for Window {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.len().fmt(f)
    }
}

impl Window {
    const EMPTY: Self = Self { start: 0, end: 0 };

    fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start as usize..self.end as usize]
    }

    fn consume(&mut self, len: usize) {
        self.start += len as u32;
        if self.start == self.end {
            *self = Self::EMPTY;
        }
    }

    /// The room after the window, moved up first if there is less than `wanted`.
    fn room<'a>(&mut self, buffer: &'a mut [u8], wanted: usize) -> &'a mut [u8] {
        if self.start > 0 && buffer.len() - (self.end as usize) < wanted {
            buffer.copy_within(self.start as usize..self.end as usize, 0);
            *self = Self { start: 0, end: self.end - self.start };
        }
        &mut buffer[self.end as usize..]
    }

    fn append(&mut self, buffer: &mut [u8], bytes: &[u8]) {
        self.room(buffer, bytes.len())[..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len() as u32;
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PipeState {
    read: Window,
    write: Window,
    /// The link may have bytes for us.
    pub(super) readable: bool,
    /// The link takes no bytes until it names this channel.
    pub(super) stalled: bool,
    /// No more frames are written: the last one has been, or writing failed.
    pub(super) sealed: bool,
    /// Why nothing more can be read.
    pub(super) ended: Option<LinkError>,
    /// Bytes have come, or gone, since the last tick.
    pub(super) heard: bool,
    pub(super) spoke: bool,
}

impl PipeState {
    pub(super) const NEW: Self = Self {
        read: Window::EMPTY,
        write: Window::EMPTY,
        readable: false,
        stalled: false,
        sealed: false,
        ended: None,
        heard: false,
        spoke: false,
    };

    pub(super) fn is_flushed(&self) -> bool {
        self.write.len() == 0
    }

    pub(super) fn has_buffered(&self) -> bool {
        self.read.len() > 0
    }

    /// Whether there is, or may be, something to read.
    pub(super) fn has_input(&self) -> bool {
        self.has_buffered() || self.readable
    }
}

pub(super) struct Pipe<'a> {
    pub(super) link: &'a mut dyn Link,
    pub(super) id: ChannelId,
    pub(super) state: &'a mut PipeState,
    pub(super) read: &'a mut [u8],
    pub(super) write: &'a mut [u8],
}

impl Pipe<'_> {
    pub(super) fn buffered(&self) -> &[u8] {
        self.state.read.of(self.read)
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.state.read.consume(len);
    }

    /// Moves buffered bytes to `into`, and returns how many.
    pub(super) fn take(&mut self, into: &mut [u8]) -> usize {
        let len = into.len().min(self.state.read.len());
        into[..len].copy_from_slice(&self.buffered()[..len]);
        self.consume(len);
        len
    }

    /// Fills as much of `into` as it can, with at most one read from the link.
    pub(super) fn receive(&mut self, into: &mut [u8]) -> usize {
        let taken = self.take(into);
        if taken == into.len() { taken } else { taken + self.fill(&mut into[taken..]) }
    }

    /// Reads once, to `first` and then to the read buffer. Returns how much went to `first`,
    /// which must be empty unless the read buffer is.
    pub(super) fn fill(&mut self, first: &mut [u8]) -> usize {
        if !self.state.readable {
            return 0;
        }
        let second = self.state.read.room(self.read, usize::MAX);
        let (direct, offered) = (first.len(), first.len() + second.len());
        let outcome = match self.id.0 {
            LOOPBACK => Ok(loop_back(self.state, self.write, [first, second])),
            _ => self.link.read(self.id, [first, second]),
        };
        let len = outcome.unwrap_or(0);
        self.state.ended = outcome.err();
        self.state.readable = len == offered;
        self.state.heard |= len > 0;
        self.state.read.end += len.saturating_sub(direct) as u32;
        len.min(direct)
    }

    /// Adds to the read buffer what the link has or soon gets, and returns whether there was any.
    #[inline]
    pub(super) fn fill_soon(&mut self, may_spin: bool) -> bool {
        if self.state.ended.is_some() {
            return false;
        }
        let room = self.state.read.room(self.read, usize::MAX);
        let outcome = self.link.read_soon(self.id, room, may_spin);
        let len = outcome.unwrap_or(0);
        self.state.ended = outcome.err();
        self.state.readable |= len == room.len();
        self.state.heard |= len > 0;
        self.state.read.end += len as u32;
        len > 0
    }

    /// Queues a frame, unless there is no room.
    pub(super) fn put(&mut self, frame: Frame) -> bool {
        self.put_with(frame, &[])
    }

    /// Queues or writes a frame and its payload: all of it, or nothing.
    #[inline]
    pub(super) fn put_with(&mut self, frame: Frame, payload: &[u8]) -> bool {
        let mut header = [0; MAX_FRAME];
        let len = frame.encode(&mut header);
        self.put_bytes(&header[..len], payload)
    }

    /// Queues a message, if it is short and there is plainly room for it.
    #[inline]
    pub(super) fn put_short(&mut self, envelope: &Envelope, payload: &[u8]) -> bool {
        let (start, limit) = (self.state.write.end as usize, self.write.len().min(BATCH));
        if self.state.sealed
            || payload.len() > COPY_LIMIT
            || start + MAX_FRAME + payload.len() > limit
        {
            return false;
        }
        let header = start + envelope.write_message(&mut self.write[start..][..MAX_FRAME]);
        self.write[header..][..payload.len()].copy_from_slice(payload);
        self.state.write.end = (header + payload.len()) as u32;
        true
    }

    /// How much of a payload of `len` bytes is best written now. If none, the channel is stalled.
    #[inline]
    pub(super) fn fitting(&mut self, len: usize) -> usize {
        if len <= COPY_LIMIT || self.id.0 == LOOPBACK {
            return len;
        }
        let ahead = self.state.write.len() + PAYLOAD_OFFSET + MAX_FRAME;
        match self.link.room(self.id, ahead + len) {
            0 => {
                self.flush();
                self.state.stalled = true;
                0
            }
            room => room.saturating_sub(ahead).clamp(COPY_LIMIT, len),
        }
    }

    pub(super) fn put_bytes(&mut self, header: &[u8], payload: &[u8]) -> bool {
        let spare = self.write.len() - header.len() - payload.len();
        if self.state.write.len() > spare.min(BATCH) {
            self.flush();
        }
        let direct = payload.len() > COPY_LIMIT;
        if self.state.sealed || self.state.write.len() > spare || direct && self.state.stalled {
            return false;
        }
        if direct
            && let Some(len) =
                PAYLOAD_OFFSET.min(spare).checked_sub(self.state.write.len() + header.len() + 2)
        {
            let mut padding = [0; PAYLOAD_OFFSET];
            let frame = Frame::Padding { len: len as u8 }.encode(&mut padding);
            self.state.write.append(self.write, &padding[..frame + len]);
        }
        self.state.write.append(self.write, header);
        let written = if direct { self.write_out(payload) } else { 0 };
        self.state.write.append(self.write, &payload[written..]);
        true
    }

    #[inline]
    pub(super) fn flush(&mut self) {
        if !self.state.is_flushed() && !self.state.stalled {
            self.write_out(&[]);
        }
    }

    /// Writes the write buffer and then `more`, and returns how much of `more` went.
    fn write_out(&mut self, more: &[u8]) -> usize {
        let queued = self.state.write.of(self.write);
        let outcome = match self.id.0 {
            LOOPBACK => {
                self.state.readable = true;
                Ok(0)
            }
            _ => self.link.write(self.id, [queued, more]),
        };
        let Ok(len) = outcome else {
            // What the peer sent before it went is still to be read. The read ends the channel.
            self.state.write = Window::EMPTY;
            (self.state.sealed, self.state.stalled, self.state.readable) = (true, true, true);
            return more.len();
        };
        let queued = queued.len();
        self.state.stalled = len < queued + more.len();
        self.state.spoke |= len > 0;
        self.state.write.consume(len.min(queued));
        len.saturating_sub(queued)
    }
}

/// Reads what this rank has written to itself.
fn loop_back(state: &mut PipeState, written: &[u8], into: [&mut [u8]; 2]) -> usize {
    let mut total = 0;
    for buffer in into {
        let len = buffer.len().min(state.write.len());
        buffer[..len].copy_from_slice(&state.write.of(written)[..len]);
        state.write.consume(len);
        total += len;
    }
    state.stalled = !state.is_flushed();
    total
}
