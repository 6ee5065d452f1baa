//! Sending and receiving slices.

use core::task::{Poll, ready};

use super::{Claim, Join, Operation, Turn, future};
use crate::endpoint::Endpoint;
use crate::engine::{Outgoing, Part, Sequel, Wanted};
use crate::{Comm, Result, Status};

/// A send of a slice, made by [`Comm::send`] or [`Comm::ssend`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Sending<'c, 'b> {
    comm: &'c Comm<'c>,
    claim: Claim<&'c dyn Endpoint>,
    outgoing: Outgoing,
    payload: &'b [u8],
}

impl<'c, 'b> Sending<'c, 'b> {
    #[inline]
    pub(crate) fn new(comm: &'c Comm<'c>, outgoing: Outgoing, payload: &'b [u8]) -> Self {
        Self { comm, claim: Claim::new(comm.endpoint), outgoing, payload }
    }
}

impl<'c> Operation for Sending<'c, '_> {
    type Value = ();
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.claim.port
    }

    #[inline]
    fn at_once(&mut self, turn: Option<&Turn<'_>>) -> Option<()> {
        let sequel = if turn.is_some() { Sequel::More } else { Sequel::End };
        self.claim.at_once(turn, |_| self.comm.send_at_once(&self.outgoing, self.payload, sequel))
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.claim.poll(turn, |ticket, caller| {
            self.comm.poll_send(ticket, &self.outgoing, Part::whole(self.payload), caller)
        })
    }

    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }
}

future!([] Sending<'_, '_>);

/// A receive into a slice, made by [`Comm::recv`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Receiving<'c, 'b> {
    comm: &'c Comm<'c>,
    claim: Claim<&'c dyn Endpoint>,
    wanted: Wanted,
    buffer: &'b mut [u8],
}

impl<'c, 'b> Receiving<'c, 'b> {
    #[inline]
    pub(crate) fn new(comm: &'c Comm<'c>, wanted: Wanted, buffer: &'b mut [u8]) -> Self {
        Self { comm, claim: Claim::new(comm.endpoint), wanted, buffer }
    }
}

impl<'c> Operation for Receiving<'c, '_> {
    type Value = Status;
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.claim.port
    }

    #[inline]
    fn at_once(&mut self, turn: Option<&Turn<'_>>) -> Option<Status> {
        self.claim
            .at_once(turn, |sequel| self.comm.receive_at_once(&self.wanted, self.buffer, sequel))
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        self.claim.poll(turn, |ticket, caller| {
            self.comm.poll_receive(ticket, &self.wanted, self.buffer, caller)
        })
    }

    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }
}

future!([] Receiving<'_, '_>);

/// A send joined with a receive, made by [`Comm::sendrecv`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Exchanging<'c, 'b>(pub(crate) Join<Sending<'c, 'b>, Receiving<'c, 'b>>);

impl<'c> Operation for Exchanging<'c, '_> {
    type Value = Status;
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.0.port().0
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        Poll::Ready(ready!(self.0.advance(turn)).map(|((), status)| status))
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

future!([] Exchanging<'_, '_>);
