//! Sending and receiving slices.

use core::task::Poll;

use super::{Claim, CommPort, Join, Operation, Tested, Turn, future};
use crate::comm::Comm;
use crate::vocabulary::{Error, Handle, Origin, Outgoing, Rank, Result, Status, Wanted};

/// How a longer message travels depends on whether its sender is receiving too.
const BRIEF: usize = 4096;

/// A send of a slice, made by [`Comm::send`] or [`Comm::ssend`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Sending<'c, 'b> {
    comm: &'c Comm<'c>,
    claim: Claim<CommPort<'c>>,
    outgoing: Outgoing,
    payload: &'b [u8],
    tested: Tested<()>,
}

impl<'c, 'b> Sending<'c, 'b> {
    #[inline]
    pub(crate) fn new(comm: &'c Comm<'c>, outgoing: Outgoing, payload: &'b [u8]) -> Self {
        Self { comm, claim: Claim::new(&comm.endpoint), outgoing, payload, tested: Tested::NONE }
    }
}

impl<'c> Operation for Sending<'c, '_> {
    type Value = ();
    type Port = CommPort<'c>;
    const IS_SINGLE: bool = true;

    #[inline]
    fn is_brief(&self) -> bool {
        self.payload.len() <= BRIEF
    }

    #[inline]
    fn port(&self) -> Self::Port {
        self.claim.port
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let outcome = self.claim.poll(
            turn,
            #[cfg_attr(not(target_os = "none"), inline(always))]
            |handle, caller| self.comm.poll_send(handle, &self.outgoing, self.payload, caller),
        );
        self.tested.keep(turn, outcome)
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }

    fn origin(&self) -> Origin {
        self.outgoing.origin
    }

    fn take_tested(&mut self) -> Option<()> {
        self.tested.take()
    }
}

future!([] Sending<'_, '_>);

/// A receive into a slice, made by [`Comm::recv`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Receiving<'c, 'b> {
    comm: &'c Comm<'c>,
    claim: Claim<CommPort<'c>>,
    wanted: Wanted,
    buffer: &'b mut [u8],
    tested: Tested<Status>,
}

impl<'c, 'b> Receiving<'c, 'b> {
    #[inline]
    pub(crate) fn new(comm: &'c Comm<'c>, wanted: Wanted, buffer: &'b mut [u8]) -> Self {
        Self { comm, claim: Claim::new(&comm.endpoint), wanted, buffer, tested: Tested::NONE }
    }

    pub(super) fn resuming(self, claim: Claim<CommPort<'c>>) -> Self {
        Self { claim, ..self }
    }
}

impl<'c> Operation for Receiving<'c, '_> {
    type Value = Status;
    type Port = CommPort<'c>;
    const IS_SINGLE: bool = true;
    const ONLY_RECEIVES: bool = true;

    #[inline]
    fn port(&self) -> Self::Port {
        self.claim.port
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        let outcome = self.claim.poll(
            turn,
            #[cfg_attr(not(target_os = "none"), inline(always))]
            |handle, caller| self.comm.poll_receive(handle, &self.wanted, self.buffer, caller),
        );
        self.tested.keep(turn, outcome)
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }

    #[inline]
    fn expected(&self) -> Option<Rank> {
        self.wanted
            .from
            .filter(|_| matches!(self.claim.handle, Handle::Started(_)))
            .map(|from| self.comm.in_job(from))
    }

    #[inline]
    fn accept(&mut self, turn: &Turn<'_>, entry: u32, payload: &[u8]) -> bool {
        let is_its = self.claim.handle == Handle::Started(entry) && turn.serves(self.port());
        let room = self.buffer.get_mut(..payload.len()).filter(|_| is_its);
        room.map(|room| (room.copy_from_slice(payload), self.claim.handle = Handle::Finished))
            .is_some()
    }

    fn origin(&self) -> Origin {
        self.wanted.origin
    }

    fn take_tested(&mut self) -> Option<Status> {
        self.tested.take()
    }
}

future!([] Receiving<'_, '_>);

/// The receive of a [`Message`](super::Message).
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct ReceivingMessage<'c, 'b> {
    pub(super) receive: Receiving<'c, 'b>,
    pub(super) mismatch_error: Option<Error>,
}

impl<'c> Operation for ReceivingMessage<'c, '_> {
    type Value = Status;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.receive.port()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        let Some(error) = self.mismatch_error else { return self.receive.advance(turn) };
        self.receive.claim.cancel();
        Poll::Ready(Err(error))
    }

    fn is_finished(&self) -> bool {
        self.receive.is_finished()
    }

    fn origin(&self) -> Origin {
        self.receive.origin()
    }

    fn take_tested(&mut self) -> Option<Status> {
        self.receive.take_tested()
    }
}

future!([] ReceivingMessage<'_, '_>);

/// A send joined with a receive, made by [`Comm::sendrecv`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Exchanging<'c, 'b>(pub(crate) Join<Sending<'c, 'b>, Receiving<'c, 'b>>);

impl<'c> Operation for Exchanging<'c, '_> {
    type Value = Status;
    type Port = CommPort<'c>;

    #[inline]
    fn port(&self) -> Self::Port {
        self.0.port().0
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        self.0.advance(turn).map_ok(|((), status)| status)
    }

    #[inline]
    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    fn take_tested(&mut self) -> Option<Status> {
        self.0.take_tested().map(|((), status)| status)
    }
}

future!([] Exchanging<'_, '_>);
