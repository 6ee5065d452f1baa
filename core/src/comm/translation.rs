//! Between a communicator's operations and the endpoint: checking and translating ranks, and putting
//! what arrived into words.

use core::task::{Poll, ready};

use super::Comm;
use crate::vocabulary::linking::PROBES;
use crate::vocabulary::{
    AfterPoll, Arrival, Caller, Context, Destination, ElementType, Envelope, Error, HOSTED, Handle,
    Intent, Origin, Outgoing, Rank, Result, Source, Status, Tag, TagFilter, Wanted, repack,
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
        (peer, Envelope { context, tag: tag.0, signature: element.0, len: len as u64 })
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
        Outgoing { to, envelope, synchronous: false, offset: 0, origin: Origin::here() }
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

    /// Ends a transfer with a `peer` that does not exist, which is no error if that is nobody.
    #[cold]
    fn end_void(
        &self,
        handle: &mut Handle,
        peer: Rank,
        envelope: &Envelope,
        caller: &Caller<'_>,
    ) -> Result<()> {
        if caller.after_poll == AfterPoll::End {
            self.endpoint.flush();
        }
        *handle = Handle::Finished;
        if envelope.context == VOID { Ok(()) } else { self.check_rank(peer) }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn poll_send(
        &self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        payload: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        if outgoing.to.0 >= self.size {
            return repack(Poll::Ready(self.end_void(
                handle,
                outgoing.to,
                &outgoing.envelope,
                caller,
            )));
        }
        repack(match self.in_job(outgoing.to) {
            to if HOSTED && to == outgoing.to => {
                self.endpoint.send(handle, outgoing, payload, caller)
            }
            to => self.endpoint.send(handle, &Outgoing { to, ..*outgoing }, payload, caller),
        })
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn poll_receive(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Status>> {
        if let Some(from) = wanted.from.filter(|from| from.0 >= self.size) {
            return Poll::Ready(
                self.end_void(handle, from, &wanted.envelope, caller).map(|()| silence(wanted)),
            );
        }
        let translated;
        let own = match wanted.from {
            Some(from) if self.in_job(from) != from => {
                translated = self.in_job_terms(wanted);
                &translated
            }
            _ => wanted,
        };
        match &self.endpoint.receive(handle, own, buffer, caller) {
            Poll::Ready(Ok(arrival)) if arrival.taken => {
                Poll::Ready(Ok(self.status(wanted, arrival)))
            }
            Poll::Ready(Ok(arrival)) => Poll::Ready(Err(self.mismatch_error(
                &wanted.envelope,
                arrival.source,
                &arrival.envelope,
            ))),
            Poll::Ready(Err(error)) => Poll::Ready(Err(*error)),
            Poll::Pending => Poll::Pending,
        }
    }

    /// Why a receive that has `room` does not take a `message`, which is `from` that rank of the job.
    #[cold]
    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn mismatch_error(&self, room: &Envelope, from: Rank, message: &Envelope) -> Error {
        let (to, tag) = (self.in_job(self.rank), Tag(message.tag));
        match (ElementType(message.signature), ElementType(room.signature)) {
            (sent, expected) if sent != expected => {
                Error::WrongType { from, to, tag, sent, expected }
            }
            _ => Error::TooLong { from, to, tag, sent: message.count(), room: room.count() },
        }
    }

    /// A matched probe fails as a receive would, if the message does not fit.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn poll_probe(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Result<Option<Status>>> {
        PROBES.link();
        if let Some(from) = wanted.from.filter(|from| from.0 >= self.size) {
            return Poll::Ready(
                self.end_void(handle, from, &wanted.envelope, caller)
                    .map(|()| Some(silence(wanted))),
            );
        }
        let seen = self.endpoint.probe(handle, &self.in_job_terms(wanted), intent, caller);
        Poll::Ready(match ready!(repack(seen))? {
            Some(seen) if intent.takes() && !seen.taken => {
                Err(self.mismatch_error(&wanted.envelope, seen.source, &seen.envelope))
            }
            seen => Ok(seen.map(|arrival| self.status(wanted, &arrival))),
        })
    }

    #[inline]
    fn in_job_terms(&self, wanted: &Wanted) -> Wanted {
        Wanted { from: wanted.from.map(|from| self.in_job(from)), ..*wanted }
    }

    #[inline]
    fn status(&self, wanted: &Wanted, Arrival { source, envelope, .. }: &Arrival) -> Status {
        let source = wanted.from.or_else(|| self.here(*source)).unwrap_or(Rank::NOBODY);
        // A board may be offered more than it can count.
        let count = envelope.count().try_into().unwrap_or(usize::MAX);
        Status { source, tag: Tag(envelope.tag), count, element: ElementType(envelope.signature) }
    }
}

fn silence(&Wanted { envelope, .. }: &Wanted) -> Status {
    let element = Some(ElementType(envelope.signature)).filter(|element| element.size() > 0);
    Status {
        source: Rank::NOBODY,
        tag: Tag(envelope.tag),
        count: 0,
        element: element.unwrap_or(ElementType::VALUE),
    }
}
