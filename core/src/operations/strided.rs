//! Sending and receiving views, which are packed in a scratch block.

use core::task::{Poll, ready};

use super::staged::{StagedReceive, StagedSend};
use super::{CommPort, Operation, Tested, Turn, future};
use crate::vocabulary::element::{elements, elements_mut};
use crate::vocabulary::{Block, Origin};
use crate::{Comm, Destination, Element, Result, Source, Status, Tag, TagFilter, View, ViewMut};

/// # Views
impl Comm<'_> {
    /// A [`send`](Self::send) of a strided part of an array. It is packed when the send starts, and
    /// takes a scratch block until the send is complete.
    #[track_caller]
    pub fn send_view<'b, T: Element, const D: usize>(
        &self,
        to: impl Into<Destination>,
        tag: Tag,
        view: impl Into<View<'b, T, D>>,
    ) -> SendingView<'_, 'b, T, D> {
        let outgoing = self.outgoing(to.into(), tag, T::TYPE, 0);
        SendingView { send: StagedSend::new(self, outgoing), view: view.into() }
    }

    /// A [`recv`](Self::recv) into a strided part of an array. It takes a scratch block once it has
    /// a match, and writes the view only when it is complete.
    #[track_caller]
    pub fn recv_view<'b, T: Element, const D: usize>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
        view: ViewMut<'b, T, D>,
    ) -> ReceivingView<'_, 'b, T, D> {
        let wanted = self.wanted(from.into(), tag.into(), T::TYPE, view.len() * size_of::<T>());
        ReceivingView { receive: StagedReceive::new(self, wanted), view, tested: Tested::NONE }
    }
}

/// A send of a view, made by [`Comm::send_view`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct SendingView<'c, 'b, T, const D: usize> {
    send: StagedSend<'c>,
    view: View<'b, T, D>,
}

impl<'c, T: Element, const D: usize> Operation for SendingView<'c, '_, T, D> {
    type Value = ();
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.send.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.send.advance(turn, &|endpoint| {
            let len = self.view.len() * size_of::<T>();
            let mut block = endpoint.lend(len)?;
            self.view.copy_to(elements_mut(&mut block));
            Ok((block, len))
        })
    }

    fn is_finished(&self) -> bool {
        self.send.claim.is_finished()
    }

    fn origin(&self) -> Origin {
        self.send.outgoing.origin
    }

    fn take_tested(&mut self) -> Option<()> {
        self.send.tested.take()
    }
}

future!([T: Element, const D: usize] SendingView<'_, '_, T, D>);

/// A receive into a view, made by [`Comm::recv_view`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct ReceivingView<'c, 'b, T, const D: usize> {
    receive: StagedReceive<'c, Block<'c>>,
    tested: Tested<Status>,
    view: ViewMut<'b, T, D>,
}

impl<'c, T: Element, const D: usize> Operation for ReceivingView<'c, '_, T, D> {
    type Value = Status;
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.receive.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Status>> {
        let (status, block) = ready!(self.receive.advance_in_block(turn, None))?;
        self.view.copy_from(elements(block.as_deref().unwrap_or_default()));
        self.tested.keep(turn, Poll::Ready(Ok(status)))
    }

    fn is_finished(&self) -> bool {
        self.receive.claim.is_finished()
    }

    fn origin(&self) -> Origin {
        self.receive.wanted.origin
    }

    fn take_tested(&mut self) -> Option<Status> {
        self.tested.take()
    }
}

future!([T: Element, const D: usize] ReceivingView<'_, '_, T, D>);
