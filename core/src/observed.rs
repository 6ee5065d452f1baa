//! An endpoint in front of another, which tells an observer what passes. So that all does, it takes no shortcuts.

use core::task::{Context, Poll, Waker};

use crate::endpoint::{Endpoint, RegionPoll};
use crate::engine::{Arrival, Caller, Condition, Intent, Machine, Outgoing, Part, Ticket, Wanted};
use crate::shared::pager::AnyThread;
use crate::transport::Scratch;
use crate::{Instant, Result};

/// What [`Observed`] tells. A pair of tickets is an operation's before and after a poll.
#[allow(unused_variables, reason = "an observer heeds only what it needs")]
pub trait Observer {
    /// A send, receive, probe or wait is about to be polled. The turn lasts until `settled`.
    fn polling(&self) {}

    /// Any of those has been polled.
    fn polled(&self, tickets: [Ticket; 2]) {}

    /// A send is about to start.
    fn starting(&self, outgoing: &Outgoing, part: Part<'_>) {}

    /// A send has been polled.
    fn sending(&self, tickets: [Ticket; 2], outgoing: &Outgoing, outcome: Poll<Result<()>>) {}

    /// A receive has taken a message.
    fn received(&self, arrival: &Arrival) {}

    /// A started operation has been cancelled.
    fn withdrawn(&self, id: u32) {}

    /// A turn has ended.
    fn settled(&self) {}

    /// The thread begins or ceases to block. That may nest.
    fn blocking(&self, begins: bool) {}
}

/// For [`through`](crate::internals::through).
pub struct Observed<'a, O> {
    /// The endpoint that does the work.
    pub inner: &'a dyn Endpoint,
    /// Who is told.
    pub observer: O,
}

impl<O: Observer> Observed<'_, O> {
    fn poll<T>(&self, ticket: &mut Ticket, poll: impl FnOnce(&mut Ticket) -> T) -> T {
        self.observer.polling();
        let (before, outcome) = (*ticket, poll(ticket));
        self.observer.polled([before, *ticket]);
        outcome
    }
}

impl<O: Observer> Endpoint for Observed<'_, O> {
    fn send(
        &self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        let before = *ticket;
        if before == Ticket::Unstarted {
            self.observer.starting(outgoing, part);
        }
        let outcome = self.poll(ticket, |ticket| self.inner.send(ticket, outgoing, part, caller));
        self.observer.sending([before, *ticket], outgoing, outcome);
        outcome
    }

    fn receive(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let outcome =
            self.poll(ticket, |ticket| self.inner.receive(ticket, wanted, buffer, caller));
        if let Poll::Ready(Ok(arrival @ Arrival { taken: true, .. })) = &outcome {
            self.observer.received(arrival);
        }
        outcome
    }

    fn probe(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        intent: Intent,
        caller: Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        self.poll(ticket, |ticket| self.inner.probe(ticket, wanted, intent, caller))
    }

    fn wait_for(
        &self,
        ticket: &mut Ticket,
        condition: Condition,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        self.poll(ticket, |ticket| self.inner.wait_for(ticket, condition, caller))
    }

    fn poll_region(&self, ticket: &mut Ticket, poll: RegionPoll<'_>) -> Poll<Result<()>> {
        self.poll(ticket, |ticket| self.inner.poll_region(ticket, poll))
    }

    fn for_any_thread(&self) -> Option<&dyn AnyThread> {
        self.inner.for_any_thread()
    }

    fn withdraw(&self, id: u32) {
        self.observer.withdrawn(id);
        self.inner.withdraw(id);
    }

    fn moved(&self, id: u32) -> u64 {
        self.inner.moved(id)
    }

    fn matched_len(&self, id: u32) -> Option<u64> {
        self.inner.matched_len(id)
    }

    fn take_woken(&self, group: usize, indices: &mut [usize]) -> usize {
        self.inner.take_woken(group, indices)
    }

    fn now(&self) -> Instant {
        self.inner.now()
    }

    fn pump(&self) -> bool {
        self.inner.pump()
    }

    fn settle(&self) {
        self.inner.settle();
        self.observer.settled();
    }

    fn with_machine(&self, action: &mut dyn FnMut(&mut Machine<'_>)) {
        self.inner.with_machine(action);
    }

    fn keep_served(&self, waker: &Waker) {
        self.inner.keep_served(waker);
    }

    fn blocks(&self) -> &dyn Scratch {
        self.inner.blocks()
    }

    fn block_until(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        self.observer.blocking(true);
        let outcome = self.inner.block_until(poll);
        self.observer.blocking(false);
        outcome
    }

    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        self.inner.attempt(poll);
    }
}
