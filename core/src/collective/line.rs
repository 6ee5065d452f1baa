//! Bytes that need not be whole elements, as messages of a collective.

use core::task::{Poll, ready};

use crate::endpoint::Endpoint;
use crate::engine::{Caller, Outgoing, Part, Ticket, Wanted};
use crate::origin::Origin;
use crate::wire::frame::Envelope;
use crate::{Call, Error, Rank, Result};

/// To and from one peer.
pub(super) struct Line<'a> {
    pub(super) endpoint: &'a dyn Endpoint,
    pub(super) peer: Rank,
    pub(super) me: Rank,
    pub(super) envelope: Envelope,
    pub(super) call: Call,
    pub(super) origin: Origin,
    pub(super) caller: Caller<'a>,
}

impl Line<'_> {
    pub(super) fn send(&self, bytes: &[u8], ticket: &mut Ticket) -> Poll<Result<()>> {
        let envelope = Envelope { len: bytes.len() as u64, ..self.envelope };
        let outgoing =
            Outgoing { to: self.peer, envelope, synchronous: false, origin: self.origin };
        self.endpoint.send(ticket, &outgoing, Part::whole(bytes), self.caller)
    }

    pub(super) fn receive(&self, bytes: &mut [u8], ticket: &mut Ticket) -> Poll<Result<()>> {
        let envelope = Envelope { len: bytes.len() as u64, ..self.envelope };
        let wanted =
            Wanted { from: Some(self.peer), envelope, any_tag: false, origin: self.origin };
        let arrival = ready!(self.endpoint.receive(ticket, &wanted, bytes, self.caller))?;
        let Envelope { context, call, .. } = arrival.envelope;
        Poll::Ready(match arrival.taken && arrival.envelope == envelope {
            true => Ok(()),
            false if context.is_collective() => Err(self.mismatch(call)),
            false => {
                let (count, element) = (arrival.envelope.count(), call.element);
                Err(self.mismatch(Call { count, element, ..self.call }))
            }
        })
    }

    pub(super) fn mismatch(&self, theirs: Call) -> Error {
        let Envelope { context, tag, .. } = self.envelope;
        let number = if context.is_collective() { tag } else { 0 };
        let (rank, other, other_call) = (self.peer, self.me, Some(self.call));
        Error::Mismatch { number, rank, call: theirs, other, other_call }
    }
}
