//! Sending a buffer while receiving into it.
//!
//! The outgoing data is moved to a scratch block, one blockful at a time, and the receive is lent
//! only the part of the buffer that has been moved. On the wire both are ordinary messages.

use core::ops::Range;
use core::task::{Poll, ready};

use super::{Claim, CommPort, Operation, Tested, Turn, future};
use crate::comm::Comm;
use crate::vocabulary::{Block, FINISHED, Handle, Origin, Outgoing, Result, Status, Wanted};

/// A send and a receive that share one buffer, made by [`Comm::sendrecv_replace`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Replacing<'c, 'b> {
    comm: &'c Comm<'c>,
    send: Claim<CommPort<'c>>,
    outgoing: Outgoing,
    receive: Claim<CommPort<'c>>,
    wanted: Wanted,
    buffer: &'b mut [u8],
    block: Option<Block<'c>>,
    /// The part of the buffer that is in the block.
    staged: Range<usize>,
    status: Option<Status>,
    tested: Tested<Status>,
}

impl<'c, 'b> Replacing<'c, 'b> {
    pub(crate) fn new(
        comm: &'c Comm<'c>,
        outgoing: Outgoing,
        wanted: Wanted,
        buffer: &'b mut [u8],
    ) -> Self {
        let (send, receive) = (Claim::new(&comm.endpoint), Claim::new(&comm.endpoint));
        Self {
            comm,
            send,
            outgoing,
            receive,
            wanted,
            buffer,
            block: None,
            staged: 0..0,
            status: None,
            tested: Tested::NONE,
        }
    }

    fn advance_send(&mut self, turn: &Turn<'_>) -> Result<()> {
        let (endpoint, len) = (&self.comm.endpoint, self.buffer.len());
        let block = match &mut self.block {
            Some(block) => block,
            none => {
                let scratch = endpoint.scratch();
                self.outgoing.synchronous =
                    len > scratch.max_block_size() && endpoint.has_extension;
                let size = if self.outgoing.synchronous { scratch.block_size() } else { len };
                none.insert(endpoint.lend(size)?)
            }
        };
        let mut polled = false;
        while !self.send.is_finished() {
            let sent = match (self.send.handle, endpoint.extension()) {
                (Handle::Started(id), Some(extension)) => extension.moved(id).done as usize,
                _ => 0,
            };
            if sent == self.staged.end && sent < len && !block.is_empty() {
                self.staged = sent..len.min(sent + block.len());
                block[..self.staged.len()].copy_from_slice(&self.buffer[self.staged.clone()]);
            } else if polled {
                break;
            }
            polled = true;
            self.outgoing.offset = self.staged.start as u64;
            let part = &block[..self.staged.len()];
            let _ = self.send.poll(turn, |handle, caller| {
                self.comm.poll_send(handle, &self.outgoing, part, caller)
            })?;
        }
        Ok(())
    }

    fn advance_both(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        if !self.send.is_finished() {
            self.advance_send(turn)?;
        }
        if !self.receive.is_finished() {
            // A send to nobody is complete with only its first part moved.
            let end = if self.send.is_finished() { self.buffer.len() } else { self.staged.end };
            let free = &mut self.buffer[..end];
            let status = self.receive.poll(turn, |handle, caller| {
                self.comm.poll_receive(handle, &self.wanted, free, caller)
            });
            self.status = Some(ready!(status)?);
        }
        if self.send.is_finished() {
            Poll::Ready(self.status.take().ok_or(FINISHED))
        } else {
            Poll::Pending
        }
    }
}

impl<'c> Operation for Replacing<'c, '_> {
    type Value = Status;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        &self.comm.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        let result = ready!(self.advance_both(turn));
        self.send.cancel();
        self.receive.cancel();
        (self.block, self.status) = (None, None);
        self.tested.keep(turn, Poll::Ready(result))
    }

    fn is_finished(&self) -> bool {
        self.send.is_finished() && self.receive.is_finished()
    }

    fn origin(&self) -> Origin {
        self.wanted.origin
    }

    fn take_tested(&mut self) -> Option<Status> {
        self.tested.take()
    }
}

future!([] Replacing<'_, '_>);
