//! Sending and receiving serde values, which postcard encodes in a scratch block.

use core::cell::RefMut;
use core::marker::PhantomData;
use core::task::{Poll, ready};

use postcard::ser_flavors::Size;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Claim, Operation, Turn, future};
use crate::endpoint::Endpoint;
use crate::engine::{Outgoing, Part, Ticket, Wanted};
use crate::{Comm, Error, Limit, Result, Status};

/// A send of a serde value, made by [`Comm::send_value`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct SendingValue<'c, 'b, T: ?Sized> {
    comm: &'c Comm<'c>,
    claim: Claim<&'c dyn Endpoint>,
    outgoing: Outgoing,
    value: &'b T,
    encoded: Option<RefMut<'c, [u8]>>,
}

impl<'c, 'b, T: ?Sized> SendingValue<'c, 'b, T> {
    pub(crate) fn new(comm: &'c Comm<'c>, outgoing: Outgoing, value: &'b T) -> Self {
        Self { comm, claim: Claim::new(comm.endpoint), outgoing, value, encoded: None }
    }
}

fn encode<'c, T: Serialize + ?Sized>(
    endpoint: &'c dyn Endpoint,
    value: &T,
) -> Result<RefMut<'c, [u8]>> {
    let len = postcard::serialize_with_flavor(value, Size::default()).map_err(|_| Error::Encode)?;
    let block = endpoint.blocks().lend(len).map_err(Error::Exhausted)?;
    RefMut::filter_map(block, |block| postcard::to_slice(value, block).ok())
        .map_err(|_| Error::Encode)
}

impl<'c, T: Serialize + ?Sized> Operation for SendingValue<'c, '_, T> {
    type Value = ();
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let result = ready!(self.claim.poll(turn, |ticket, caller| {
            let bytes = match &mut self.encoded {
                Some(bytes) => bytes,
                none => none.insert(encode(self.comm.endpoint, self.value)?),
            };
            self.outgoing.envelope.len = bytes.len() as u64;
            self.comm.poll_send(ticket, &self.outgoing, Part::whole(bytes), caller)
        }));
        self.encoded = None;
        Poll::Ready(result)
    }

    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }
}

future!([T: Serialize + ?Sized] SendingValue<'_, '_, T>);

/// A receive of a serde value, made by [`Comm::recv_value`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct ReceivingValue<'c, T> {
    bytes: ReceivingBytes<'c>,
    value: PhantomData<fn() -> T>,
}

/// The part that is the same for every type. It takes a block only once it knows the length.
struct ReceivingBytes<'c> {
    comm: &'c Comm<'c>,
    claim: Claim<&'c dyn Endpoint>,
    wanted: Wanted,
    block: Option<RefMut<'c, [u8]>>,
}

impl<'c, T> ReceivingValue<'c, T> {
    pub(crate) fn new(comm: &'c Comm<'c>, mut wanted: Wanted) -> Self {
        wanted.envelope.len = comm.endpoint.blocks().max_block_size() as u64;
        let bytes = ReceivingBytes { comm, claim: Claim::new(comm.endpoint), wanted, block: None };
        Self { bytes, value: PhantomData }
    }
}

impl ReceivingBytes<'_> {
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        let endpoint = self.comm.endpoint;
        let outcome = self.claim.poll(turn, |ticket, caller| {
            loop {
                let buffer = self.block.as_deref_mut().unwrap_or_default();
                let outcome = self.comm.poll_receive(ticket, &self.wanted, buffer, caller);
                let len = match *ticket {
                    Ticket::Started(id) if self.block.is_none() => endpoint.matched_len(id),
                    _ => None,
                };
                let Some(len) = len else { return outcome };
                self.block = Some(endpoint.blocks().lend(len as usize).map_err(Error::Exhausted)?);
            }
        });
        outcome.map_err(|error| match error {
            Error::TooLong { .. } => Error::Exhausted(Limit::Scratch),
            other => other,
        })
    }
}

impl<'c, T: DeserializeOwned> Operation for ReceivingValue<'c, T> {
    type Value = (T, Status);
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.bytes.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<(T, Status)>> {
        let status = ready!(self.bytes.advance(turn));
        let (block, status) = (self.bytes.block.take(), status?);
        Poll::Ready(match postcard::take_from_bytes(block.as_deref().unwrap_or_default()) {
            Ok((value, [])) => Ok((value, status)),
            _ => Err(Error::Decode {
                from: status.source,
                to: self.bytes.comm.rank(),
                tag: status.tag,
                expected: core::any::type_name::<T>(),
            }),
        })
    }

    fn is_finished(&self) -> bool {
        self.bytes.claim.is_finished()
    }
}

future!([T: DeserializeOwned] ReceivingValue<'_, T>);
