//! Sending and receiving serde values, which postcard encodes in a scratch block.

use core::cell::RefMut;
use core::marker::PhantomData;
use core::task::{Poll, ready};

use postcard::ser_flavors::Size;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::staged::{StagedReceive, StagedSend};
use super::{Operation, Turn, future};
use crate::endpoint::Endpoint;
use crate::engine::{Outgoing, Wanted};
use crate::{Comm, Error, Limit, Result, Status};

/// A send of a serde value, made by [`Comm::send_value`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct SendingValue<'c, 'b, T: ?Sized> {
    send: StagedSend<'c>,
    value: &'b T,
}

impl<'c, 'b, T: ?Sized> SendingValue<'c, 'b, T> {
    pub(crate) fn new(comm: &'c Comm<'c>, outgoing: Outgoing, value: &'b T) -> Self {
        Self { send: StagedSend::new(comm, outgoing), value }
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
        self.send.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.send.advance(turn, &|endpoint| encode(endpoint, self.value))
    }

    fn is_finished(&self) -> bool {
        self.send.claim.is_finished()
    }
}

future!([T: Serialize + ?Sized] SendingValue<'_, '_, T>);

/// A receive of a serde value, made by [`Comm::recv_value`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct ReceivingValue<'c, T> {
    receive: StagedReceive<'c>,
    value: PhantomData<fn() -> T>,
}

impl<'c, T> ReceivingValue<'c, T> {
    pub(crate) fn new(comm: &'c Comm<'c>, mut wanted: Wanted) -> Self {
        wanted.envelope.len = comm.endpoint.blocks().max_block_size() as u64;
        Self { receive: StagedReceive::new(comm, wanted), value: PhantomData }
    }
}

impl<'c, T: DeserializeOwned> Operation for ReceivingValue<'c, T> {
    type Value = (T, Status);
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.receive.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<(T, Status)>> {
        let (status, block) = ready!(self.receive.advance(turn)).map_err(|error| match error {
            Error::TooLong { .. } => Error::Exhausted(Limit::Scratch),
            other => other,
        })?;
        let comm = self.receive.comm;
        Poll::Ready(match postcard::take_from_bytes(block.as_deref().unwrap_or_default()) {
            _ if status.source == crate::Rank::NOBODY => {
                Err(Error::Usage("a value cannot be received from nobody"))
            }
            Ok((value, [])) => Ok((value, status)),
            _ => Err(Error::Decode {
                from: comm.in_job(status.source),
                to: comm.in_job(comm.rank),
                tag: status.tag,
                expected: core::any::type_name::<T>(),
            }),
        })
    }

    fn is_finished(&self) -> bool {
        self.receive.claim.is_finished()
    }
}

future!([T: DeserializeOwned] ReceivingValue<'_, T>);
