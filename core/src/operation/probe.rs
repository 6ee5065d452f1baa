//! Looking at a message without receiving it.

use core::task::{Poll, ready};

use super::{Claim, FINISHED, Operation, Turn, future};
use crate::endpoint::Endpoint;
use crate::engine::{Intent, Wanted};
use crate::{Comm, Result, Status};

/// A probe that does not wait for a message, made by [`Comm::try_probe`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct TryProbing<'c> {
    comm: &'c Comm<'c>,
    claim: Claim<&'c dyn Endpoint>,
    wanted: Wanted,
    intent: Intent,
}

impl<'c> TryProbing<'c> {
    pub(crate) fn new(comm: &'c Comm<'c>, wanted: Wanted, intent: Intent) -> Self {
        Self { comm, claim: Claim::new(comm.endpoint), wanted, intent }
    }
}

impl<'c> Operation for TryProbing<'c> {
    type Value = Option<Status>;
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Option<Status>>> {
        self.claim.poll(turn, |ticket, caller| {
            self.comm.poll_probe(ticket, &self.wanted, self.intent, caller)
        })
    }

    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }
}

future!([] TryProbing<'_>);

/// A probe that waits for a message, made by [`Comm::probe`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Probing<'c>(pub(crate) TryProbing<'c>);

impl<'c> Operation for Probing<'c> {
    type Value = Status;
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.0.port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        Poll::Ready(ready!(self.0.advance(turn))?.ok_or(FINISHED))
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

future!([] Probing<'_>);
