//! Receiving into a `Vec` of the sender's length.

use core::task::{Poll, ready};
use std::vec::Vec;

use super::staged::StagedReceive;
use super::{CommPort, Operation, Tested, Turn, future};
use crate::comm::Comm;
use crate::vocabulary::{Element, Origin, Result, Status, Wanted};

/// A receive into a new `Vec`, made by [`Comm::recv_vec`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct ReceivingVec<'c, T> {
    receive: StagedReceive<'c, Vec<T>>,
    tested: Tested<(Vec<T>, Status)>,
}

impl<'c, T: Element> ReceivingVec<'c, T> {
    pub(super) fn new(comm: &'c Comm<'c>, wanted: Wanted) -> Self {
        Self { receive: StagedReceive::new(comm, wanted), tested: Tested::NONE }
    }
}

impl<'c, T: Element> Operation for ReceivingVec<'c, T> {
    type Value = (Vec<T>, Status);
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.receive.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>> {
        let make = |_, len| Ok(std::vec![T::zeroed(); len / size_of::<T>()]);
        let outcome = ready!(self.receive.advance(
            turn,
            make,
            |elements| bytemuck::cast_slice_mut(elements),
            None
        ));
        let (status, elements) = outcome.map_err(super::value::past_the_limit)?;
        self.tested.keep(turn, Poll::Ready(Ok((elements.unwrap_or_default(), status))))
    }

    fn is_finished(&self) -> bool {
        self.receive.claim.is_finished()
    }

    fn origin(&self) -> Origin {
        self.receive.wanted.origin
    }

    fn take_tested(&mut self) -> Option<Self::Value> {
        self.tested.take()
    }
}

future!([T: Element] ReceivingVec<'_, T>);
