//! From a round's transfers to sends and receives.

use core::task::{Poll, ready};

use super::line::Line;
use super::memory::Memory;
use super::schedule::{Direction, Transfer};
use super::shape::Span;
use super::subset::Subset;
use crate::endpoint::Endpoint;
use crate::engine::{Caller, Machine, Outgoing, Part, Sequel, Ticket, Wanted};
use crate::origin::Origin;
use crate::wire::frame::{Context, Envelope};
use crate::{Call, Comm, Error, Rank, Result};

/// Carries out rounds, for one poll.
pub(crate) struct Mover<'a, 'c> {
    pub(super) comm: &'a Comm<'a>,
    pub(super) subset: Option<&'a Subset<'a>>,
    pub(super) context: Context,
    pub(super) number: u32,
    pub(super) call: &'a Call,
    pub(super) origin: Origin,
    pub(super) memory: Memory<'a, 'c>,
    pub(super) caller: &'a Caller<'a>,
    pub(super) sequel: Sequel,
}

impl<'a> Mover<'a, '_> {
    /// The job's rank for the schedule's.
    #[inline]
    fn in_job(&self, peer: u32) -> Rank {
        self.comm.in_job(self.subset.map_or(Rank(peer), |subset| subset.get(peer as usize)))
    }

    pub(super) fn endpoint(&self) -> &'a dyn Endpoint {
        self.comm.endpoint
    }

    /// This rank, in the job.
    pub(super) fn rank(&self) -> Rank {
        self.comm.in_job(self.comm.rank)
    }

    pub(super) fn line(&self, peer: usize) -> Line<'a> {
        let Self { context, number, call: &call, origin, caller: &caller, .. } = *self;
        let label = self.subset.map_or(call, |_| Call::NONE);
        let envelope = Envelope { context, tag: number, len: 0, call: label };
        let (peer, me) = (self.in_job(peer as u32), self.rank());
        Line { endpoint: self.endpoint(), peer, me, envelope, call, origin, caller }
    }

    /// `peer` says that it made this call.
    pub(super) fn agree(&self, peer: usize, theirs: Call) -> Result<()> {
        if theirs == *self.call { Ok(()) } else { Err(self.line(peer).mismatch(theirs)) }
    }

    pub(super) fn transfer_all(
        &mut self,
        transfers: &[Transfer],
        tickets: &mut [Ticket],
    ) -> Poll<Result<()>> {
        let mut outcome = Poll::Ready(Ok(()));
        // Sends go first, so that none waits while a message that is there already is copied.
        for sends in [true, false] {
            for (transfer, ticket) in transfers.iter().zip(&mut *tickets) {
                let is_due =
                    (transfer.direction == Direction::Send) == sends && *ticket != Ticket::Finished;
                if is_due && self.transfer(*transfer, true, ticket)?.is_pending() {
                    outcome = Poll::Pending;
                }
            }
        }
        outcome
    }

    #[inline(always)]
    fn envelope(&self, span: Span) -> Envelope {
        // Among some ranks the engine has no call to compare, and only the element's type travels.
        let call = if self.subset.is_none() {
            *self.call
        } else {
            Call::point_to_point(self.call.element)
        };
        Envelope {
            context: self.context,
            tag: self.number,
            len: (span.len * self.memory.width) as u64,
            call,
        }
    }

    /// Takes the engine's shortcut, in the same order, for as long as it can. Returns a bit for each
    /// transfer that is done.
    #[inline(always)]
    pub(super) fn transfer_at_once(
        &mut self,
        machine: &mut Machine<'_>,
        transfers: &[Transfer],
    ) -> u32 {
        let mut done = 0;
        for (at, transfer) in transfers.iter().enumerate() {
            if transfer.direction == Direction::Send {
                let is_twin = |next: &Transfer| {
                    (next.direction, next.peer) == (Direction::Send, transfer.peer)
                };
                let has_twin = transfers.get(at + 1).is_some_and(is_twin);
                let sequel = if has_twin { Sequel::More } else { self.sequel };
                let (rank, envelope) = (self.in_job(transfer.peer), self.envelope(transfer.span));
                let send = |bytes| machine.send_at_once(rank, &envelope, bytes, sequel);
                if !self.memory.read(transfer.span).is_ok_and(send) {
                    return done;
                }
                done |= 1 << at;
            }
        }
        for (at, transfer) in transfers.iter().enumerate() {
            if transfer.direction != Direction::Send {
                let (rank, envelope) = (self.in_job(transfer.peer), self.envelope(transfer.span));
                let wanted = Wanted { from: None, envelope, any_tag: false, origin: self.origin };
                let take =
                    |bytes| machine.receive_at_once(rank, &wanted, bytes, self.sequel).is_some();
                if !self.memory.write(transfer.span).is_ok_and(take) {
                    return done;
                }
                done |= 1 << at;
            }
        }
        done
    }

    /// Gives the number of elements moved, which with `exact` must be the span's.
    pub(super) fn transfer(
        &mut self,
        transfer: Transfer,
        exact: bool,
        ticket: &mut Ticket,
    ) -> Poll<Result<usize>> {
        let Transfer { direction, peer, span } = transfer;
        let Self { number, call: &call, origin, .. } = *self;
        let (endpoint, peer, envelope) = (self.endpoint(), self.in_job(peer), self.envelope(span));
        let Direction::Receive { origin: owner } = direction else {
            let outgoing = Outgoing { to: peer, envelope, synchronous: false, origin };
            let payload = Part::whole(self.memory.read(span)?);
            return endpoint.send(ticket, &outgoing, payload, *self.caller).map_ok(|()| span.len);
        };
        let wanted = Wanted { from: Some(peer), envelope, any_tag: false, origin };
        let arrival =
            ready!(endpoint.receive(ticket, &wanted, self.memory.write(span)?, *self.caller))?;
        let (theirs, count) = (arrival.envelope.call, arrival.envelope.count());
        if arrival.taken && (count == span.len as u64 || !exact) {
            return Poll::Ready(Ok(count as usize));
        }
        let (rank, theirs, mine) = match theirs == envelope.call || self.subset.is_some() {
            true => (
                self.in_job(owner),
                Call { count, element: theirs.element, ..call },
                Call { count: span.len as u64, ..call },
            ),
            false => (peer, theirs, call),
        };
        Poll::Ready(Err(Error::Mismatch {
            number: self.subset.map_or(number, |_| 0),
            rank,
            call: theirs,
            other: self.rank(),
            other_call: Some(mine),
        }))
    }
}
