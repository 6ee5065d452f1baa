//! The methods of a communicator that build point-to-point operations.

use core::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Exchanging, MatchedProbing, Probing, Receiving, ReceivingValue, Replacing, Sending,
    SendingValue, TryProbing, Waiting, join,
};
use crate::comm::Comm;
use crate::vocabulary::time::millis;
use crate::vocabulary::{
    Destination, Element, ElementType, Envelope, Event, Intent, Outgoing, Source, Tag, TagFilter,
};

/// # Sending, receiving and waiting
impl Comm<'_> {
    /// Waits for `duration` on this rank's clock, answering peers meanwhile.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) -> Waiting<'_> {
        Waiting::after(&self.endpoint, duration)
    }

    /// Tells the connected peers that this rank may not answer for `duration`, beyond their
    /// liveness time. A board does so before a long computation; a host has no need to.
    #[track_caller]
    pub fn announce_absence(&self, duration: Duration) -> Waiting<'_> {
        Waiting::until(&self.endpoint, Event::Announced(millis(duration)))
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

    /// Receives a message of any length, up to the limit `scratch`, into a new `Vec`.
    #[cfg(feature = "std")]
    #[track_caller]
    pub fn recv_vec<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> super::ReceivingVec<'_, T> {
        let room = self.endpoint.scratch().max_block_size();
        super::ReceivingVec::new(self, self.wanted(from.into(), tag.into(), T::TYPE, room))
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
    /// A value of another shape than a `T` is an [`Error::Decode`](crate::Error::Decode). The message then stays if its
    /// send was complete before this started to take it, and is used up if not. Names are no part of a shape.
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

    /// Waits for a message and takes it, so that no other thread or request can receive it while you make room.
    ///
    /// ```
    /// # use convoke_core::*;
    /// # async fn f(world: &Comm<'_>, room: &mut [f64]) -> Result<()> {
    /// let message = world.matched_probe(Any, Tag(0)).await?;
    /// let samples = &mut room[..message.status().count];
    /// message.recv(samples).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn matched_probe(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> MatchedProbing<'_> {
        let mut wanted =
            self.wanted(from.into(), tag.into(), ElementType(Envelope::ANY_SIGNATURE), 0);
        wanted.envelope.len = u64::MAX;
        MatchedProbing(TryProbing::new(self, wanted, Intent::MatchedProbe))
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
            Intent::TryProbe,
        )
    }
}
