//! Communicators, and the point-to-point operations on them.

use core::fmt;
use core::task::{Poll, ready};
use core::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::collective::Profile;
use crate::endpoint::Endpoint;
use crate::engine::{Arrival, Caller, Condition, Intent, Outgoing, Part, Ticket, Wanted};
use crate::operation::{
    Exchanging, Probing, Receiving, ReceivingValue, Replacing, Sending, SendingValue, TryProbing,
    Waiting,
};
use crate::origin::Origin;
use crate::time::millis;
use crate::wire::frame::{Context, Envelope};
use crate::{
    Call, Element, ElementType, Error, Instant, Rank, Result, Source, Status, Tag, TagFilter, join,
};

/// A group of ranks that exchange messages, as one of them sees it.
///
/// Its methods build [operations](crate::Operation), which start when they are first polled.
/// Messages from one rank to another are matched in the order in which their sends started, with
/// receives in the order in which those started.
pub struct Comm<'e> {
    pub(crate) endpoint: &'e dyn Endpoint,
    pub(crate) context: Context,
    pub(crate) rank: Rank,
    pub(crate) size: u32,
    pub(crate) profile: Profile,
}

impl Comm<'_> {
    /// This rank.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// Every rank, in order, this one included.
    pub fn ranks(
        &self,
    ) -> impl DoubleEndedIterator<Item = Rank> + ExactSizeIterator + Clone + use<> {
        (0..self.size).map(Rank)
    }

    /// The rank `steps` further round the ring of all ranks: 1 is the next, −1 the previous.
    pub fn neighbour(&self, steps: i32) -> Rank {
        let steps = steps.rem_euclid(self.size as i32) as u32;
        Rank((self.rank.0 + steps) % self.size)
    }

    /// The time on this rank's clock, which in a simulation is virtual.
    pub fn now(&self) -> Instant {
        self.endpoint.now()
    }

    /// Waits for `duration` on this rank's clock, answering peers meanwhile.
    pub fn sleep(&self, duration: Duration) -> Waiting<'_> {
        Waiting::after(self.endpoint, duration)
    }

    /// Tells the connected peers that this rank may not answer for `duration`, beyond their
    /// liveness time. A board does so before a long computation; a host has no need to.
    pub fn announce_absence(&self, duration: Duration) -> Waiting<'_> {
        Waiting::until(self.endpoint, Condition::Announced(millis(duration)))
    }

    /// Sends `data` to rank `to`, which may be this one.
    ///
    /// A short message is complete as soon as it is on its way, if the receiver has room for it.
    /// Any other waits for its receive, so two ranks that both send before they receive may wait
    /// for ever: use [`sendrecv`](Self::sendrecv) or [`join`].
    #[track_caller]
    pub fn send<'b, T: Element>(&self, to: Rank, tag: Tag, data: &'b [T]) -> Sending<'_, 'b> {
        Sending::new(self, self.outgoing(to, tag, T::TYPE, size_of_val(data)), cast_slice(data))
    }

    /// A synchronous [`send`](Self::send): it is complete only when a receive has taken it.
    #[track_caller]
    pub fn ssend<'b, T: Element>(&self, to: Rank, tag: Tag, data: &'b [T]) -> Sending<'_, 'b> {
        let outgoing = self.outgoing(to, tag, T::TYPE, size_of_val(data));
        Sending::new(self, Outgoing { synchronous: true, ..outgoing }, cast_slice(data))
    }

    /// Receives a message into the start of `buffer`. `from` and `tag` may be [`Any`](crate::Any).
    ///
    /// If the message has another element type or is too long, the receive fails and the message
    /// stays. A receive from any source fails once for each peer that is lost.
    #[track_caller]
    pub fn recv<'b, T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
        buffer: &'b mut [T],
    ) -> Receiving<'_, 'b> {
        let wanted = self.wanted(from.into(), tag.into(), T::TYPE, size_of_val(buffer));
        Receiving::new(self, wanted, cast_slice_mut(buffer))
    }

    /// Sends any serde value. Its encoding takes a scratch block until the send is complete.
    #[track_caller]
    pub fn send_value<'b, T: Serialize + ?Sized>(
        &self,
        to: Rank,
        tag: Tag,
        value: &'b T,
    ) -> SendingValue<'_, 'b, T> {
        SendingValue::new(self, self.outgoing(to, tag, ElementType::VALUE, 0), value)
    }

    /// Receives a value that was sent with [`send_value`](Self::send_value).
    ///
    /// postcard does not say what type it encoded. Bytes that are too few, too many or invalid
    /// for `T` are an error, but another type with a valid encoding goes unnoticed.
    #[track_caller]
    pub fn recv_value<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> ReceivingValue<'_, T> {
        ReceivingValue::new(self, self.wanted(from.into(), tag.into(), ElementType::VALUE, 0))
    }

    /// Sends `data` while receiving into `buffer`, so that a ring or a pair cannot deadlock.
    #[track_caller]
    pub fn sendrecv<'b, T: Element, U: Element>(
        &self,
        to: Rank,
        send_tag: Tag,
        data: &'b [T],
        from: impl Into<Source>,
        recv_tag: impl Into<TagFilter>,
        buffer: &'b mut [U],
    ) -> Exchanging<'_, 'b> {
        Exchanging(join(self.send(to, send_tag, data), self.recv(from, recv_tag, buffer)))
    }

    /// A [`sendrecv`](Self::sendrecv) whose incoming message replaces the outgoing one.
    ///
    /// It takes a scratch block. A buffer too long for the largest block is received only as
    /// fast as it is sent, so the rank `to` must then be receiving without waiting for us.
    #[track_caller]
    pub fn sendrecv_replace<'b, T: Element>(
        &self,
        to: Rank,
        send_tag: Tag,
        from: impl Into<Source>,
        recv_tag: impl Into<TagFilter>,
        buffer: &'b mut [T],
    ) -> Replacing<'_, 'b> {
        let outgoing = self.outgoing(to, send_tag, T::TYPE, size_of_val(buffer));
        let wanted = self.wanted(from.into(), recv_tag.into(), T::TYPE, size_of_val(buffer));
        Replacing::new(self, outgoing, wanted, cast_slice_mut(buffer))
    }

    /// Waits for a message that [`recv`](Self::recv) would take, and describes it.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Probing<'_> {
        let wanted = self.wanted(from.into(), tag.into(), ElementType::VALUE, 0);
        Probing(TryProbing::new(self, wanted, Intent::Probe))
    }

    /// Describes the message that [`recv`](Self::recv) would take now, if there is one.
    ///
    /// It waits for no message, but for one round trip to a sender that is out of credit. Unlike
    /// a receive, it does not fail if `from` has finished.
    #[track_caller]
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> TryProbing<'_> {
        TryProbing::new(
            self,
            self.wanted(from.into(), tag.into(), ElementType::VALUE, 0),
            Intent::Peek,
        )
    }
}

/// Between the operations and the endpoint: checking ranks, and putting what arrived into words.
impl Comm<'_> {
    fn envelope(&self, tag: Tag, element: ElementType, len: usize) -> Envelope {
        Envelope {
            context: self.context,
            tag: tag.0,
            len: len as u64,
            call: Call::point_to_point(element),
        }
    }

    #[track_caller]
    pub(crate) fn outgoing(
        &self,
        to: Rank,
        tag: Tag,
        element: ElementType,
        len: usize,
    ) -> Outgoing {
        let envelope = self.envelope(tag, element, len);
        Outgoing { to, envelope, synchronous: false, origin: Origin::here() }
    }

    #[track_caller]
    pub(crate) fn wanted(
        &self,
        from: Source,
        tag: TagFilter,
        element: ElementType,
        len: usize,
    ) -> Wanted {
        let envelope = self.envelope(tag.0.unwrap_or_default(), element, len);
        Wanted { from: from.0, envelope, any_tag: tag.0.is_none(), origin: Origin::here() }
    }

    pub(crate) fn check_rank(&self, rank: Rank) -> Result<()> {
        if rank.0 < self.size { Ok(()) } else { Err(Error::NoSuchRank { rank, size: self.size }) }
    }

    pub(crate) fn poll_send(
        &self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        self.check_rank(outgoing.to)?;
        self.endpoint.send(ticket, outgoing, part, caller)
    }

    pub(crate) fn poll_receive(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Status>> {
        self.check_rank(wanted.from.unwrap_or_default())?;
        let arrival = ready!(self.endpoint.receive(ticket, wanted, buffer, caller))?;
        let Status { source: from, tag, element: sent, .. } = status(&arrival);
        let (to, expected) = (self.rank, wanted.envelope.call.element);
        Poll::Ready(if arrival.taken {
            Ok(status(&arrival))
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
        self.check_rank(wanted.from.unwrap_or_default())?;
        self.endpoint.probe(ticket, wanted, intent, caller).map_ok(|seen| seen.as_ref().map(status))
    }
}

fn status(&Arrival { source, envelope, .. }: &Arrival) -> Status {
    // A board may be offered more than it can count.
    let count = envelope.count().try_into().unwrap_or(usize::MAX);
    Status { source, tag: Tag(envelope.tag), count, element: envelope.call.element }
}

impl fmt::Debug for Comm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank).field("size", &self.size).finish()
    }
}
