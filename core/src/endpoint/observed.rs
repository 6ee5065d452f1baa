//! An endpoint in front of another, which tells an observer what passes.

use core::ops::Deref;
use core::task::{Context, Poll, Waker};

use super::{Action, Endpoint, Extension, RegionPoll};
use crate::engine::AnyThread;
#[cfg(feature = "std")]
use crate::engine::Executor;
use crate::vocabulary::{
    AfterPoll, Arrival, Caller, Event, Handle, Instant, Intent, Outgoing, Result, Scratch, Wanted,
};

/// What [`Observed`] tells. A pair of handles is an operation's before and after a poll.
#[allow(unused_variables, reason = "an observer heeds only what it needs")]
pub trait Observer {
    /// A send, receive, probe or wait is about to be polled. The turn lasts until `flushed`.
    fn polling(&self) {}

    /// Any of those has been polled.
    fn polled(&self, handles: [Handle; 2]) {}

    /// A send is about to start.
    fn starting(&self, outgoing: &Outgoing, payload: &[u8]) {}

    /// A send has been polled.
    fn sending(&self, handles: [Handle; 2], outgoing: &Outgoing, outcome: Poll<Result<()>>) {}

    /// A receive has taken a message.
    fn received(&self, arrival: &Arrival) {}

    /// A started operation has been cancelled.
    fn cancelled(&self, id: u32) {}

    /// A turn has ended.
    fn flushed(&self) {}

    /// The thread begins or ceases to block. That may nest.
    fn blocking(&self, begins: bool) {}
}

/// For [`through`](crate::internals::through).
pub struct Observed<I, O> {
    /// Points to the endpoint that does the work, which is an engine's.
    pub inner: I,
    /// Who is told.
    pub observer: O,
}

impl<I: Deref<Target: Endpoint + Extension>, O: Observer> Observed<I, O> {
    fn poll<T>(
        &self,
        (handle, caller): (&mut Handle, &Caller<'_>),
        poll: impl FnOnce(&mut Handle) -> Poll<T>,
    ) -> Poll<T> {
        self.observer.polling();
        let (before, outcome) = (*handle, poll(handle));
        self.observer.polled([before, *handle]);
        if caller.after_poll == AfterPoll::End && outcome.is_ready() {
            self.observer.flushed();
        }
        outcome
    }
}

impl<I: Deref<Target: Endpoint + Extension>, O: Observer> Endpoint for Observed<I, O> {
    fn send(
        &self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        payload: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        self.poll((handle, caller), |handle| {
            let before = *handle;
            if before == Handle::Unstarted {
                self.observer.starting(outgoing, payload);
            }
            let outcome = self.inner.send(handle, outgoing, payload, caller);
            self.observer.sending([before, *handle], outgoing, outcome);
            outcome
        })
    }

    fn receive(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        self.poll((handle, caller), |handle| {
            let outcome = self.inner.receive(handle, wanted, buffer, caller);
            if let Poll::Ready(Ok(arrival @ Arrival { taken: true, .. })) = &outcome {
                self.observer.received(arrival);
            }
            outcome
        })
    }

    fn probe(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        self.poll((handle, caller), |handle| self.inner.probe(handle, wanted, intent, caller))
    }

    fn cancel(&self, id: u32) {
        self.observer.cancelled(id);
        self.inner.cancel(id);
    }

    fn now(&self) -> Instant {
        self.inner.now()
    }

    fn scratch(&self) -> &dyn Scratch {
        self.inner.scratch()
    }

    fn fresh_number(&self) -> u32 {
        self.inner.fresh_number()
    }

    fn sleep(&self, handle: &mut Handle, until: Instant, caller: &Caller<'_>) -> Poll<Result<()>> {
        self.poll((handle, caller), |handle| self.inner.sleep(handle, until, caller))
    }

    fn progress(&self, may_wait: bool) -> bool {
        self.inner.progress(may_wait)
    }

    fn flush(&self) {
        self.inner.flush();
        self.observer.flushed();
    }

    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        self.observer.blocking(true);
        let outcome = self.inner.block(poll);
        self.observer.blocking(false);
        outcome
    }

    fn extension(&self) -> Option<&dyn Extension> {
        Some(self)
    }
}

impl<I: Deref<Target: Endpoint + Extension>, O: Observer> Extension for Observed<I, O> {
    fn wait_for(&self, handle: &mut Handle, event: Event, caller: &Caller<'_>) -> Poll<Result<()>> {
        self.poll((handle, caller), |handle| self.inner.wait_for(handle, event, caller))
    }

    fn poll_region(
        &self,
        handle: &mut Handle,
        caller: &Caller<'_>,
        poll: RegionPoll<'_>,
    ) -> Poll<Result<()>> {
        self.poll((handle, caller), |handle| self.inner.poll_region(handle, caller, poll))
    }

    fn entry(&self, id: u32) -> Option<u32> {
        self.inner.entry(id)
    }

    #[cfg(not(target_os = "none"))]
    fn moved(&self, id: u32) -> super::Moved {
        self.inner.moved(id)
    }

    #[cfg(not(target_os = "none"))]
    fn take_woken(&self, set: usize, indices: &mut [usize]) -> usize {
        self.inner.take_woken(set, indices)
    }

    fn with_machine(&self, action: &mut dyn Action) {
        self.inner.with_machine(action);
    }

    #[cfg(not(target_os = "none"))]
    fn note_begin(
        &self,
        context: crate::vocabulary::Context,
        latest: &super::Counter,
        call: &crate::Call,
    ) -> Option<u32> {
        self.inner.note_begin(context, latest, call)
    }

    #[cfg(not(target_os = "none"))]
    fn note_end(&self, name: super::extension::Name) -> bool {
        self.inner.note_end(name)
    }

    fn any_thread(&self) -> Option<&dyn AnyThread> {
        self.inner.any_thread()
    }

    #[cfg(feature = "std")]
    fn executor(&self) -> Option<&Executor> {
        self.inner.executor()
    }

    #[cfg(feature = "std")]
    fn inspector(&self) -> Option<&dyn super::Inspector> {
        self.inner.inspector()
    }

    fn watch(&self, waker: &Waker, is_request: bool) {
        self.inner.watch(waker, is_request);
    }

    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        self.inner.attempt(poll);
    }
}
