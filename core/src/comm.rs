//! Communicators, and the point-to-point operations on them.

use core::fmt;
use core::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::collective::Profile;
use crate::endpoint::Endpoint;
use crate::engine::{Condition, Intent, Outgoing};
use crate::group::{Members, Place};
use crate::operation::{
    Exchanging, Probing, Receiving, ReceivingValue, Replacing, Sending, SendingValue, TryProbing,
    Waiting,
};
use crate::time::millis;
use crate::wire::frame::Context;
use crate::{Destination, Element, ElementType, Instant, Rank, Source, Tag, TagFilter, join};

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
    pub(crate) members: Members<'e>,
    /// Its ranks that are the first on their hosts, if collectives go by that.
    pub(crate) leaders: Members<'e>,
    pub(crate) _place: Option<Place<'e>>,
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
    pub fn send<'b, T: Element>(
        &self,
        to: impl Into<Destination>,
        tag: Tag,
        data: &'b [T],
    ) -> Sending<'_, 'b> {
        Sending::new(
            self,
            self.outgoing(to.into(), tag, T::TYPE, size_of_val(data)),
            cast_slice(data),
        )
    }

    /// A synchronous [`send`](Self::send): it is complete only when a receive has taken it.
    #[track_caller]
    pub fn ssend<'b, T: Element>(
        &self,
        to: impl Into<Destination>,
        tag: Tag,
        data: &'b [T],
    ) -> Sending<'_, 'b> {
        let outgoing = self.outgoing(to.into(), tag, T::TYPE, size_of_val(data));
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
        to: impl Into<Destination>,
        tag: Tag,
        value: &'b T,
    ) -> SendingValue<'_, 'b, T> {
        SendingValue::new(self, self.outgoing(to.into(), tag, ElementType::VALUE, 0), value)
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
        to: impl Into<Destination>,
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
        to: impl Into<Destination>,
        send_tag: Tag,
        from: impl Into<Source>,
        recv_tag: impl Into<TagFilter>,
        buffer: &'b mut [T],
    ) -> Replacing<'_, 'b> {
        let outgoing = self.outgoing(to.into(), send_tag, T::TYPE, size_of_val(buffer));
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

impl fmt::Debug for Comm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank).field("size", &self.size).finish()
    }
}
