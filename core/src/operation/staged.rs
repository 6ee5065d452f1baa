//! A send and a receive whose payload lies in a scratch block, for serde values and for views.

use core::cell::RefMut;
use core::task::{Poll, ready};

use super::{Claim, Turn};
use crate::endpoint::Endpoint;
use crate::engine::{Outgoing, Part, Ticket, Wanted};
use crate::{Comm, Error, Result, Status};

type Block<'c> = RefMut<'c, [u8]>;

pub(super) struct StagedSend<'c> {
    comm: &'c Comm<'c>,
    pub(super) claim: Claim<&'c dyn Endpoint>,
    outgoing: Outgoing,
    block: Option<Block<'c>>,
}

impl<'c> StagedSend<'c> {
    pub(super) fn new(comm: &'c Comm<'c>, outgoing: Outgoing) -> Self {
        Self { comm, claim: Claim::new(comm.endpoint), outgoing, block: None }
    }

    /// `stage` makes the payload, at the first poll.
    pub(super) fn advance(
        &mut self,
        turn: &Turn<'_>,
        stage: &dyn Fn(&'c dyn Endpoint) -> Result<Block<'c>>,
    ) -> Poll<Result<()>> {
        let result = ready!(self.claim.poll(turn, |ticket, caller| {
            let bytes = match &mut self.block {
                Some(bytes) => bytes,
                none => none.insert(stage(self.comm.endpoint)?),
            };
            self.outgoing.envelope.len = bytes.len() as u64;
            self.comm.poll_send(ticket, &self.outgoing, Part::whole(bytes), caller)
        }));
        self.block = None;
        Poll::Ready(result)
    }
}

/// It takes a block only once it knows the length.
pub(super) struct StagedReceive<'c> {
    pub(super) comm: &'c Comm<'c>,
    pub(super) claim: Claim<&'c dyn Endpoint>,
    wanted: Wanted,
    block: Option<Block<'c>>,
}

impl<'c> StagedReceive<'c> {
    pub(super) fn new(comm: &'c Comm<'c>, wanted: Wanted) -> Self {
        Self { comm, claim: Claim::new(comm.endpoint), wanted, block: None }
    }

    /// An empty message may have no block.
    pub(super) fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<(Status, Option<Block<'c>>)>> {
        let endpoint = self.comm.endpoint;
        let status = ready!(self.claim.poll(turn, |ticket, caller| {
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
        }));
        let block = self.block.take();
        Poll::Ready(status.map(|status| (status, block)))
    }
}
