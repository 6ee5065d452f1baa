//! Between a communicator's operations and the endpoint: checking and translating ranks, and putting
//! what arrived into words.

use core::task::{Poll, ready};

use crate::engine::{Arrival, Caller, Intent, Outgoing, Part, Sequel, Taken, Ticket, Wanted};
use crate::origin::Origin;
use crate::wire::frame::{Context, Envelope};
use crate::{
    Call, Comm, Destination, ElementType, Error, Rank, Result, Source, Status, Tag, TagFilter,
};

/// With a rank that does not exist, it marks a transfer with nobody. No message has this context.
const VOID: Context = Context::JOB;

impl Comm<'_> {
    #[inline]
    fn address(
        &self,
        peer: Destination,
        tag: Tag,
        element: ElementType,
        len: usize,
    ) -> (Rank, Envelope) {
        let (peer, context) = peer.0.map_or((Rank::NOBODY, VOID), |rank| (rank, self.context));
        (
            peer,
            Envelope { context, tag: tag.0, len: len as u64, call: Call::point_to_point(element) },
        )
    }

    #[inline]
    #[track_caller]
    pub(crate) fn outgoing(
        &self,
        to: Destination,
        tag: Tag,
        element: ElementType,
        len: usize,
    ) -> Outgoing {
        let (to, envelope) = self.address(to, tag, element, len);
        Outgoing { to, envelope, synchronous: false, origin: Origin::here() }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn wanted(
        &self,
        from: Source,
        tag: TagFilter,
        element: ElementType,
        len: usize,
    ) -> Wanted {
        let peer = from.0.unwrap_or(self.rank.into());
        let (peer, envelope) = self.address(peer, tag.0.unwrap_or_default(), element, len);
        Wanted {
            from: from.0.and(Some(peer)),
            envelope,
            any_tag: tag.0.is_none(),
            origin: Origin::here(),
        }
    }

    pub(crate) fn check_rank(&self, rank: Rank) -> Result<()> {
        if rank.0 < self.size { Ok(()) } else { Err(Error::NoSuchRank { rank, size: self.size }) }
    }

    /// Ends a transfer with nobody, and returns whether this is one.
    #[inline]
    fn is_void(
        &self,
        ticket: &mut Ticket,
        peer: Option<Rank>,
        envelope: &Envelope,
    ) -> Result<bool> {
        match self.check_rank(peer.unwrap_or_default()) {
            Err(_) if envelope.context == VOID => {
                *ticket = Ticket::Finished;
                Ok(true)
            }
            checked => checked.map(|()| false),
        }
    }

    #[inline]
    pub(crate) fn send_at_once(
        &self,
        outgoing: &Outgoing,
        payload: &[u8],
        sequel: Sequel,
    ) -> Option<()> {
        let Outgoing { to, envelope, synchronous, .. } = outgoing;
        let is_plain = !synchronous && to.0 < self.size;
        (is_plain && self.endpoint.send_at_once(self.in_job(*to), envelope, payload, sequel))
            .then_some(())
    }

    #[inline]
    pub(crate) fn receive_at_once(
        &self,
        wanted: &Wanted,
        buffer: &mut [u8],
        sequel: Sequel,
    ) -> Option<Status> {
        let source = wanted.from.filter(|from| from.0 < self.size)?;
        let Taken { tag, len } =
            self.endpoint.receive_at_once(self.in_job(source), wanted, buffer, sequel)?;
        let element = wanted.envelope.call.element;
        Some(Status { source, tag: Tag(tag), count: len as usize / element.size(), element })
    }

    pub(crate) fn poll_send(
        &self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        if self.is_void(ticket, Some(outgoing.to), &outgoing.envelope)? {
            return Poll::Ready(Ok(()));
        }
        self.endpoint.send(
            ticket,
            &Outgoing { to: self.in_job(outgoing.to), ..*outgoing },
            part,
            caller,
        )
    }

    pub(crate) fn poll_receive(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Status>> {
        if self.is_void(ticket, wanted.from, &wanted.envelope)? {
            return Poll::Ready(Ok(silence(wanted)));
        }
        let arrival =
            ready!(self.endpoint.receive(ticket, &self.in_job_terms(wanted), buffer, caller))?;
        let (status @ Status { tag, element: sent, .. }, from) =
            (self.status(wanted, &arrival), arrival.source);
        let (to, expected) = (self.in_job(self.rank), wanted.envelope.call.element);
        Poll::Ready(if arrival.taken {
            Ok(status)
        } else if sent != expected {
            Err(Error::WrongType { from, to, tag, sent, expected })
        } else {
            Err(Error::TooLong {
                from,
                to,
                tag,
                sent: arrival.envelope.count(),
                room: wanted.envelope.count(),
            })
        })
    }

    pub(crate) fn poll_probe(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        intent: Intent,
        caller: Caller<'_>,
    ) -> Poll<Result<Option<Status>>> {
        if self.is_void(ticket, wanted.from, &wanted.envelope)? {
            return Poll::Ready(Ok(Some(silence(wanted))));
        }
        let seen = ready!(self.endpoint.probe(ticket, &self.in_job_terms(wanted), intent, caller))?;
        Poll::Ready(Ok(seen.map(|arrival| self.status(wanted, &arrival))))
    }

    #[inline]
    fn in_job_terms(&self, wanted: &Wanted) -> Wanted {
        Wanted { from: wanted.from.map(|from| self.in_job(from)), ..*wanted }
    }

    fn status(&self, wanted: &Wanted, &Arrival { source, envelope, .. }: &Arrival) -> Status {
        let source = wanted.from.or_else(|| self.here(source)).unwrap_or(Rank::NOBODY);
        // A board may be offered more than it can count.
        let count = envelope.count().try_into().unwrap_or(usize::MAX);
        Status { source, tag: Tag(envelope.tag), count, element: envelope.call.element }
    }
}

fn silence(&Wanted { envelope, .. }: &Wanted) -> Status {
    Status {
        source: Rank::NOBODY,
        tag: Tag(envelope.tag),
        count: 0,
        element: envelope.call.element,
    }
}
