//! A link made of one ready-made byte stream for each peer, such as open sockets.

use core::task::Waker;

use embedded_io::{Read, ReadReady, Write, WriteReady};

use super::{ChannelId, Clock, Idle, Incoming, Link, LinkError};
use crate::{Instant, Rank, Result};

/// A byte stream that never blocks: a [`Polled`] or a
/// [`&Bridge`](super::Bridge).
pub trait Stream {
    /// Whether a read would give bytes or an error.
    fn can_read(&mut self) -> bool;

    /// Whether a write would take bytes or give an error.
    fn can_write(&mut self) -> bool;

    /// Reads at least one byte. Called only when [`can_read`](Self::can_read).
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, LinkError>;

    /// Writes at least one byte. Called only when [`can_write`](Self::can_write).
    fn write(&mut self, bytes: &[u8]) -> Result<usize, LinkError>;

    /// Arranges, if the stream can, for `waker` to be woken when it becomes ready.
    fn watch(&mut self, waker: &Waker);

    /// Whatever is lost is sent again, so an error in reading need not be its end.
    #[doc(hidden)]
    fn tolerate_errors(&mut self) {}
}

/// An [`embedded_io`] stream that reports its readiness.
///
/// It must pass on what is written without a `flush`, since that call may block.
pub struct Polled<S>(pub S);

impl<S: Read + Write + ReadReady + WriteReady> Stream for Polled<S> {
    fn can_read(&mut self) -> bool {
        self.0.read_ready().unwrap_or(true)
    }

    fn can_write(&mut self) -> bool {
        self.0.write_ready().unwrap_or(true)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, LinkError> {
        self.0.read(buffer).ok().filter(|&len| len > 0).ok_or(LinkError::Closed)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, LinkError> {
        self.0.write(bytes).ok().filter(|&len| len > 0).ok_or(LinkError::Closed)
    }

    fn watch(&mut self, _: &Waker) {}
}

#[derive(Clone, Copy, PartialEq)]
enum StreamState {
    Unused,
    Open(ChannelId),
    /// A stream has no way to start afresh.
    Spent,
}

struct PeerStream<S> {
    peer: Rank,
    stream: S,
    state: StreamState,
    /// The last read, or write, fell short.
    wants_to_read: bool,
    wants_to_write: bool,
    has_news: bool,
    /// The other end may know of a connection, so there can be no second.
    is_begun: bool,
}

/// A [`Link`] over up to `N` [`Stream`]s, each of which leads to one peer. They must be reliable: a UART needs
/// [`Serial`](super::Serial).
///
/// A job starts and ends over a tree, in which every rank but 0 needs a stream to the rank that
/// has its number without the lowest set bit: 1, 2 and 4 to 0; 3 to 2; 5 and 6 to 4; 7 to 6.
/// Collectives need no more than those if the limit `connections` is below the number of peers.
pub struct Streams<S, C, const N: usize> {
    streams: heapless::Vec<PeerStream<S>, N>,
    clock: C,
}

impl<S: Stream, C: Clock, const N: usize> Streams<S, C, N> {
    /// A link over `streams`, each with the rank at its other end.
    pub fn new(streams: [(Rank, S); N], clock: C) -> Self {
        Self::at_most(streams, clock)
    }

    /// The same, where their number is not known until the program runs.
    ///
    /// # Panics
    /// If there are more than `N`.
    pub fn at_most(streams: impl IntoIterator<Item = (Rank, S)>, clock: C) -> Self {
        let wire = |(peer, stream)| PeerStream {
            peer,
            stream,
            state: StreamState::Unused,
            wants_to_read: true,
            wants_to_write: false,
            has_news: false,
            is_begun: false,
        };
        Self { streams: streams.into_iter().map(wire).collect(), clock }
    }

    fn open(&mut self, channel: ChannelId) -> Result<&mut PeerStream<S>, LinkError> {
        self.streams
            .iter_mut()
            .find(|s| s.state == StreamState::Open(channel))
            .ok_or(LinkError::Closed)
    }

    fn calling(&mut self) -> Option<&mut PeerStream<S>> {
        self.streams.iter_mut().find(|s| s.state == StreamState::Unused && s.has_news)
    }
}

impl<S: Stream, C: Clock, const N: usize> Link for Streams<S, C, N> {
    fn now(&mut self) -> Instant {
        self.clock.now()
    }

    fn refresh(&mut self) {
        for s in self.streams.iter_mut().filter(|s| s.state != StreamState::Spent) {
            s.has_news =
                s.wants_to_read && s.stream.can_read() || s.wants_to_write && s.stream.can_write();
        }
    }

    fn ready(&mut self) -> Option<ChannelId> {
        self.streams.iter_mut().find_map(|s| match s.state {
            StreamState::Open(channel) if core::mem::take(&mut s.has_news) => {
                (s.wants_to_read, s.wants_to_write) = (false, false);
                Some(channel)
            }
            _ => None,
        })
    }

    fn poll_at(&self) -> Instant {
        Instant::NEVER
    }

    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError> {
        let stream =
            self.streams.iter_mut().find(|s| s.peer == peer && s.state == StreamState::Unused);
        stream.ok_or(LinkError::Unreachable)?.state = StreamState::Open(channel);
        Ok(())
    }

    fn incoming(&mut self) -> Option<Incoming> {
        self.calling().map(|s| Incoming::Wired(s.peer))
    }

    fn accept(&mut self, channel: ChannelId) {
        if let Some(s) = self.calling() {
            (s.state, s.is_begun) = (StreamState::Open(channel), true);
        }
    }

    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError> {
        let (PeerStream { stream, wants_to_read, is_begun, .. }, mut total) =
            (self.open(channel)?, 0);
        for mut buffer in buffers {
            while !buffer.is_empty() && stream.can_read() {
                *is_begun = true;
                match stream.read(buffer) {
                    Ok(len) => (total, buffer) = (total + len, &mut buffer[len..]),
                    Err(error) if total == 0 => return Err(error),
                    Err(_) => break,
                }
            }
            if !buffer.is_empty() {
                *wants_to_read = true;
                break;
            }
        }
        Ok(total)
    }

    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError> {
        let (s, mut total) = (self.open(channel)?, 0);
        for mut bytes in buffers {
            while !bytes.is_empty() {
                s.wants_to_write = !s.stream.can_write();
                if s.wants_to_write {
                    return Ok(total);
                }
                s.is_begun = true;
                let len = s.stream.write(bytes)?;
                (total, bytes) = (total + len, &bytes[len..]);
            }
        }
        Ok(total)
    }

    fn close(&mut self, channel: ChannelId) {
        if let Ok(s) = self.open(channel) {
            (s.state, s.has_news) =
                (if s.is_begun { StreamState::Spent } else { StreamState::Unused }, false);
            (s.wants_to_read, s.wants_to_write) = (true, false);
        }
    }
}

impl<S: Stream, C: Clock, const N: usize> Idle for Streams<S, C, N> {
    fn sleep(&mut self, until: Instant) -> Result<()> {
        self.refresh();
        if !self.streams.iter().any(|s| s.has_news) {
            self.clock.sleep(until);
        }
        Ok(())
    }

    fn wake_at(&mut self, until: Instant, waker: &Waker) {
        self.streams.iter_mut().for_each(|s| s.stream.watch(waker));
        self.refresh();
        let has_news = self.streams.iter().any(|s| s.has_news);
        self.clock.wake_at(if has_news { Instant::ZERO } else { until }, waker);
    }
}
