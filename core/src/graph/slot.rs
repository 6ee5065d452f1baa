//! A driver's storage for one neighbour, and the send and receive that it keeps going.

use core::task::{Poll, ready};

use heapless::Deque;

use super::Node;
use crate::vocabulary::origin::Origin;
use crate::vocabulary::{Caller, Handle};
use crate::wire::value;
use crate::{Comm, ElementType, Error, Limit, Rank, Result, Tag};

/// Room for one neighbour of a running node: what the node remembers of it, `QUEUE` messages that
/// wait to leave, and two of `BYTES` on their way.
///
/// A node takes no message while the queue to another neighbour is more than half full. A message
/// that then finds no room, or whose encoding and 4 bytes more do not fit, is an error.
#[derive(Clone)]
pub struct Slot<N: Node, const QUEUE: usize = 8, const BYTES: usize = 48> {
    pub(super) link: N::Link,
    pub(super) queue: Deque<N::Message, QUEUE>,
    pub(super) lane: Lane<[[u8; BYTES]; 2]>,
}

impl<N: Node> Slot<N> {
    /// A slot of the usual size. For another, name the type and call `default`.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<N: Node, const QUEUE: usize, const BYTES: usize> Default for Slot<N, QUEUE, BYTES> {
    fn default() -> Self {
        const { assert!(BYTES >= SEAL, "a slot's BYTES must be at least 4") };
        let lane = Lane {
            sending: Handle::Unstarted,
            receiving: Handle::Unstarted,
            outgoing: None,
            incoming: Incoming::Awaited,
            bytes: [[0; BYTES]; 2],
        };
        Self { link: N::Link::default(), queue: Deque::new(), lane }
    }
}

impl<N: Node, const QUEUE: usize, const BYTES: usize> Slot<N, QUEUE, BYTES> {
    /// What the node remembers of this neighbour.
    pub fn link(&self) -> &N::Link {
        &self.link
    }

    /// Sends what is queued, as far as that goes without waiting.
    pub(super) fn flush(&mut self, run: &Run<'_>, to: Rank, caller: &Caller<'_>) -> Result<()> {
        loop {
            if self.lane.outgoing.is_none() {
                let Some(message) = self.queue.pop_front() else { return Ok(()) };
                let (seal, rest) = self.lane.bytes[OUT].split_at_mut(SEAL);
                let shape = value::shape(&message).or(Err(Error::Encode))?;
                seal.copy_from_slice(&(run.seal ^ shape).to_le_bytes());
                let encoded = postcard::to_slice(&message, rest).map_err(|error| match error {
                    postcard::Error::SerializeBufferFull => Error::Exhausted(Limit::SlotBytes),
                    _ => Error::Encode,
                })?;
                self.lane.outgoing = Some(SEAL + encoded.len());
            }
            let Lane { sending, outgoing, bytes, .. } = &mut self.lane;
            match run.send(sending, to, &bytes[OUT][..outgoing.unwrap_or(0)], caller)? {
                Poll::Ready(()) => *outgoing = None,
                Poll::Pending => return Ok(()),
            }
        }
    }

    /// Receives a message, unless one is waiting for the node.
    pub(super) fn fetch(&mut self, run: &Run<'_>, from: Rank, caller: &Caller<'_>) -> Result<()> {
        let Lane { receiving, incoming, bytes, .. } = &mut self.lane;
        if *incoming == Incoming::Awaited
            && let Poll::Ready(news) = run.receive(receiving, from, &mut bytes[IN], caller)?
        {
            *incoming = news;
        }
        Ok(())
    }

    pub(super) fn decode(&self, run: &Run<'_>, from: Rank, len: usize) -> Result<N::Message> {
        let parts = self.lane.bytes[IN][..len].split_first_chunk();
        match parts.map(|(seal, encoding)| (u32::from_le_bytes(*seal), value::read(encoding))) {
            Some((seal, Ok((message, shape)))) if seal == run.seal ^ shape => Ok(message),
            Some((_, Err(postcard::Error::WontImplement))) => Err(Error::Usage(UNREADABLE)),
            _ => Err(Error::OtherAlgorithm {
                rank: run.comm.in_job(run.comm.rank),
                algorithm: N::NAME,
                other: run.comm.in_job(from),
            }),
        }
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.queue.len() > QUEUE / 2
    }
}

#[doc(hidden)]
pub const UNREADABLE: &str = "postcard does not read a node's message back as it was: use no untagged, flattened or skipped parts";

/// The bytes before each message, which stand for the algorithm, its terms and the message's shape.
const SEAL: usize = 4;
const OUT: usize = 0;
const IN: usize = 1;

#[derive(Clone)]
pub(super) struct Lane<B> {
    pub(super) sending: Handle,
    pub(super) receiving: Handle,
    /// The length of the message that is being sent.
    pub(super) outgoing: Option<usize>,
    pub(super) incoming: Incoming,
    bytes: B,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Incoming {
    Awaited,
    Arrived {
        len: usize,
    },
    /// The neighbour is gone, and the node has yet to hear of it.
    Ended,
    Closed,
}

/// What all links of a run share. It is not generic, so it is compiled once.
pub(super) struct Run<'g> {
    /// In the context of its nodes.
    pub(super) comm: Comm<'g>,
    pub(super) tag: Tag,
    pub(super) seal: u32,
    pub(super) halts: bool,
    pub(super) origin: Origin,
}

impl Run<'_> {
    fn send(
        &self,
        handle: &mut Handle,
        to: Rank,
        bytes: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let mut outgoing = self.comm.outgoing(to.into(), self.tag, ElementType::VALUE, bytes.len());
        outgoing.origin = self.origin;
        let sent = ready!(self.comm.poll_send(handle, &outgoing, bytes, caller));
        *handle = Handle::Unstarted;
        Poll::Ready(match sent {
            // The receive on the same link brings that news.
            Err(Error::Lost { .. } | Error::Finished { .. } | Error::Cancelled { .. })
                if !self.halts =>
            {
                Ok(())
            }
            Err(Error::Finished { rank }) => {
                Err(Error::Undelivered { from: self.comm.in_job(self.comm.rank), to: rank })
            }
            other => other,
        })
    }

    fn receive(
        &self,
        handle: &mut Handle,
        from: Rank,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Incoming>> {
        let mut wanted =
            self.comm.wanted(from.into(), self.tag.into(), ElementType::VALUE, buffer.len());
        wanted.origin = self.origin;
        loop {
            let received = ready!(self.comm.poll_receive(handle, &wanted, buffer, caller));
            *handle = Handle::Unstarted;
            return Poll::Ready(match received {
                Ok(status) => Ok(Incoming::Arrived { len: status.count }),
                Err(Error::TooLong { .. }) => Err(Error::Exhausted(Limit::SlotBytes)),
                // It has halted, and its program has returned.
                Err(Error::Finished { .. }) if self.halts => Ok(Incoming::Closed),
                Err(Error::Lost { .. } | Error::Finished { .. }) if !self.halts => {
                    Ok(Incoming::Ended)
                }
                Err(Error::Cancelled { .. }) if !self.halts => continue,
                Err(error) => Err(error),
            });
        }
    }
}
