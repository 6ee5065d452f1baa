//! Looking at a message without receiving it.

use core::task::{Poll, ready};

use super::{Claim, CommPort, Operation, Receiving, ReceivingMessage, Tested, Turn, future};
use crate::comm::Comm;
use crate::vocabulary::{
    Element, Envelope, FINISHED, Handle, Intent, Origin, Rank, Result, Status, Wanted,
};

/// A probe that does not wait for a message, made by [`Comm::try_probe`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct TryProbing<'c> {
    comm: &'c Comm<'c>,
    claim: Claim<CommPort<'c>>,
    wanted: Wanted,
    intent: Intent,
    tested: Tested<Option<Status>>,
}

impl<'c> TryProbing<'c> {
    pub(crate) fn new(comm: &'c Comm<'c>, wanted: Wanted, intent: Intent) -> Self {
        Self { comm, claim: Claim::new(&comm.endpoint), wanted, intent, tested: Tested::NONE }
    }
}

impl<'c> Operation for TryProbing<'c> {
    type Value = Option<Status>;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.claim.port
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Option<Status>>> {
        let outcome = self.claim.poll(turn, |handle, caller| {
            self.comm.poll_probe(handle, &self.wanted, self.intent, caller)
        });
        self.tested.keep(turn, outcome)
    }

    fn is_finished(&self) -> bool {
        self.claim.is_finished()
    }

    fn origin(&self) -> Origin {
        self.wanted.origin
    }

    fn take_tested(&mut self) -> Option<Option<Status>> {
        self.tested.take()
    }
}

future!([] TryProbing<'_>);

/// A probe that waits for a message, made by [`Comm::probe`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Probing<'c>(pub(crate) TryProbing<'c>);

impl<'c> Operation for Probing<'c> {
    type Value = Status;
    type Port = CommPort<'c>;
    const IS_SINGLE: bool = true;

    fn port(&self) -> Self::Port {
        self.0.port()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        Poll::Ready(ready!(self.0.advance(turn))?.ok_or(FINISHED))
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    fn origin(&self) -> Origin {
        self.0.origin()
    }

    fn take_tested(&mut self) -> Option<Status> {
        self.0.take_tested()?
    }
}

future!([] Probing<'_>);

/// A probe that takes its message, made by [`Comm::matched_probe`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct MatchedProbing<'c>(pub(crate) TryProbing<'c>);

impl<'c> Operation for MatchedProbing<'c> {
    type Value = Message<'c>;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.0.port()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Message<'c>>> {
        let status = ready!(self.0.advance(turn))?.ok_or(FINISHED)?;
        let TryProbing { comm, wanted, claim: Claim { port, .. }, .. } = self.0;
        let handle = match core::mem::replace(&mut self.0.claim.handle, Handle::Finished) {
            // It is from nobody.
            Handle::Finished => Handle::Unstarted,
            started => started,
        };
        Poll::Ready(Ok(Message { comm, claim: Claim { port, handle }, wanted, status }))
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    fn origin(&self) -> Origin {
        self.0.origin()
    }
}

future!([] MatchedProbing<'_>);

/// A message that a [matched probe](Comm::matched_probe) has taken, and that only this can receive.
///
/// To drop it is to cancel a receive that has its match: a short message goes back to the queue, and the send of a
/// long one fails.
#[must_use = "a message that has been matched must be received"]
pub struct Message<'c> {
    comm: &'c Comm<'c>,
    claim: Claim<CommPort<'c>>,
    wanted: Wanted,
    status: Status,
}

impl<'c> Message<'c> {
    /// Its sender, tag, type and length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Receives it into the start of `buffer`. If it does not fit, the receive fails as if this were dropped.
    #[track_caller]
    pub fn recv<'b, T: Element>(self, buffer: &'b mut [T]) -> ReceivingMessage<'c, 'b> {
        let Self { comm, claim, wanted, status } = self;
        let room =
            Envelope { signature: T::TYPE.0, len: size_of_val(buffer) as u64, ..wanted.envelope };
        let len = status.count as u64 * status.element.size() as u64;
        let message = Envelope { tag: status.tag.0, signature: status.element.0, len, ..room };
        let fits = status.source == Rank::NOBODY || room.has_room_for(&message);
        let mismatch_error =
            (!fits).then(|| comm.mismatch_error(&room, comm.in_job(status.source), &message));
        let wanted = Wanted { envelope: room, origin: Origin::here(), ..wanted };
        ReceivingMessage {
            receive: Receiving::new(comm, wanted, bytemuck::cast_slice_mut(buffer)).resuming(claim),
            mismatch_error,
        }
    }
}
