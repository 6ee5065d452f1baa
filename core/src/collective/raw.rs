//! Bytes that need not be whole elements, as messages of a collective.

use core::task::{Poll, ready};

use crate::endpoint::EndpointRef;
use crate::vocabulary::{
    Call, Caller, ElementType, Envelope, Error, Handle, Origin, Outgoing, Rank, Result, Wanted,
};

/// To and from one peer.
pub(super) struct Raw<'a> {
    pub(super) endpoint: &'a EndpointRef<'a>,
    pub(super) peer: Rank,
    pub(super) me: Rank,
    pub(super) envelope: Envelope,
    pub(super) call: Call,
    pub(super) origin: Origin,
    pub(super) caller: &'a Caller<'a>,
}

impl Raw<'_> {
    pub(super) fn send(&self, bytes: &[u8], handle: &mut Handle) -> Poll<Result<()>> {
        let envelope = Envelope { len: bytes.len() as u64, ..self.envelope };
        let outgoing = Outgoing {
            to: self.peer,
            envelope,
            synchronous: false,
            offset: 0,
            origin: self.origin,
        };
        self.endpoint.send(handle, &outgoing, bytes, self.caller)
    }

    pub(super) fn receive(&self, bytes: &mut [u8], handle: &mut Handle) -> Poll<Result<()>> {
        let envelope = Envelope { len: bytes.len() as u64, ..self.envelope };
        let wanted =
            Wanted { from: Some(self.peer), envelope, any_tag: false, origin: self.origin };
        let arrival = ready!(self.endpoint.receive(handle, &wanted, bytes, self.caller))?;
        Poll::Ready(match arrival.taken && arrival.envelope == envelope {
            true => Ok(()),
            false if envelope.signature != ElementType::VALUE.0 => {
                Err(self.mismatch(Call::UNKNOWN))
            }
            false => {
                let element = ElementType(arrival.envelope.signature);
                Err(self.mismatch(Call { element, ..self.call }.counting(arrival.envelope.count())))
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
