//! The bottom of the stack: byte streams to peers.

use super::{Broadcaster, Lender};
use crate::{Cause, Instant, Rank};

/// The engine's number for a connection, below the number of its storage's channels.
/// A number is used again once it has been closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelId(pub(crate) u32);

impl ChannelId {
    /// For using a link with no engine, as the coordinator does.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// The number, as an index into the link's own table.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// Why a connection is of no further use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkError {
    /// It has ended. If that was before the handshake, the peer is dialled again.
    Closed,
    /// The peer is not there, and dialling again will not help.
    Unreachable,
    /// This side cannot open another connection.
    NoSocket,
    /// The peer will not have it, for this reason.
    Refused(Cause),
}

/// A connection that the other side has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Incoming {
    /// From whoever found the listener.
    Stranger,
    /// On a stream that leads to this rank alone, and that both ends may open at once.
    Wired(Rank),
}

/// Reliable, ordered byte streams to the other ranks. No method may block.
///
/// A read or write that moves fewer bytes than it was offered tells the engine to leave that
/// direction alone until [`ready`](Self::ready) names the channel.
pub trait Link {
    /// The time, on a clock that never goes back.
    fn now(&mut self) -> Instant;

    /// The same for running timers, which may be some milliseconds late while bytes are moving.
    fn lately(&mut self) -> Instant {
        self.now()
    }

    /// Looks for news, to be handed over by [`ready`](Self::ready) and
    /// [`incoming`](Self::incoming).
    fn refresh(&mut self);

    /// Takes the next channel that may have become readable or writable, or has ended.
    fn ready(&mut self) -> Option<ChannelId>;

    /// When the link needs refreshing even if nothing arrives: now, while it has news.
    fn poll_at(&self) -> Instant;

    /// Starts to connect `channel` to `peer`. A later failure shows in [`read`](Self::read).
    fn dial(&mut self, channel: ChannelId, peer: Rank) -> Result<(), LinkError>;

    /// The connection that is waiting to be accepted, if any.
    fn incoming(&mut self) -> Option<Incoming>;

    /// Makes the waiting connection `channel`.
    fn accept(&mut self, channel: ChannelId);

    /// Reads what has arrived into the buffers, in order, and returns how many bytes that was.
    /// An error comes only after every byte that arrived has been read.
    fn read(&mut self, channel: ChannelId, buffers: [&mut [u8]; 2]) -> Result<usize, LinkError>;

    /// The program expects bytes on this channel. A link for which that costs next to nothing can
    /// [`read`](Self::read) it unasked, and if it `may_spin`, wait a moment for them first.
    #[allow(unused_variables, reason = "other links ignore it")]
    fn read_soon(
        &mut self,
        channel: ChannelId,
        into: &mut [u8],
        may_spin: bool,
    ) -> Result<usize, LinkError> {
        Ok(0)
    }

    /// Writes what fits from the buffers, in order, and returns how many bytes that was.
    fn write(&mut self, channel: ChannelId, buffers: [&[u8]; 2]) -> Result<usize, LinkError>;

    /// How many bytes a write would take now, as far as the link knows: what it refuses costs a copy.
    /// It may say 0 until there is room for `wanted`, or for a good part of that, and then names the channel.
    fn room(&mut self, _channel: ChannelId, wanted: usize) -> usize {
        wanted
    }

    /// Whether a write takes no system call. Short messages then gather for less long, so that the peer can start.
    #[doc(hidden)]
    fn writes_cheaply(&self, _channel: ChannelId) -> bool {
        false
    }

    /// The ability to read a long message from the memory of this channel's peer.
    #[doc(hidden)]
    fn lender(&mut self, _channel: ChannelId) -> Option<Lender<'_>> {
        None
    }

    /// No more is written for now, so a link that gathers writes should send them.
    fn transmit(&mut self) {}

    /// A number that `rank` shares with the ranks on its host, and with few others if any. A grid keeps
    /// neighbours together by it. If all links give the same numbers, collectives spare the network by them.
    fn host(&self, rank: Rank) -> u32 {
        rank.0
    }

    /// Whether this host has more ranks than cores. Collectives then send as few messages as they can.
    fn is_crowded(&self) -> bool {
        false
    }

    /// The ability to send a broadcast's data once, for all ranks. A link that has a
    /// [`Reliable`](super::Reliable) one inside passes on that one's.
    fn broadcaster(&mut self) -> Option<Broadcaster<'_>> {
        None
    }

    /// Whether a connection that has been closed still has bytes to deliver, which would be lost with
    /// the link. A job does not end before they have arrived, or the link has given up.
    fn is_lingering(&mut self) -> bool {
        false
    }

    /// Closes the connection. What has been written should still arrive.
    fn close(&mut self, channel: ChannelId);
}
