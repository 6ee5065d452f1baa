//! The send/receive/probe trait: all that communicators, collectives and graph algorithms see of a rank.
//!
//! Convoke's engine implements it over any [`Link`](crate::transport::Link), and the checker does so in front of an
//! engine. Implement it yourself if you have something that moves and buffers whole messages already, and give it to
//! [`Comm::over`](crate::Comm::over). The manual's page on transports has one over `std::sync::mpsc`.

mod abilities;
mod driven;
mod extension;
#[cfg(feature = "std")]
mod inspector;
pub(crate) mod observed;
mod reference;

use core::task::{Context, Poll, Waker};

#[doc(hidden)]
pub use self::abilities::Pager;
pub(crate) use self::abilities::Registration;
#[doc(hidden)]
pub use self::extension::{Action, Extension, Moved, RegionPoll};
#[cfg(feature = "std")]
#[doc(hidden)]
pub use self::inspector::{Inspector, Reducing};
#[doc(hidden)]
pub use self::reference::EndpointRef;
#[cfg(feature = "std")]
#[doc(hidden)]
pub use self::reference::Owned;
pub(crate) use self::reference::{Counter, Lent, Role, Runner};
#[cfg(feature = "std")]
pub(crate) use crate::engine::{Executor, Task};
pub use crate::vocabulary::{
    Arrival, Caller, Envelope, FixedScratch, Handle, Intent, Outgoing, Profile, Scratch, Wanted,
};
use crate::vocabulary::{Instant, Result};

/// One rank's way to send, receive and probe.
///
/// An operation is polled until it is ready, each time with the same arguments and the same [`Handle`]. That is
/// `Unstarted` at first. An endpoint that keeps something for the operation sets it to `Started`, and it sets it to
/// `Finished` with the result. Before it returns `Pending`, it arranges for the caller's waker to be woken.
///
/// A buffer is lent only for the call. Messages from one rank to another must be matched in the order in which their
/// sends started, with receives in the order in which those started. That holds even while only a later receive is
/// being polled. An operation starts at its first poll. A rank may send to itself.
///
/// Windows, shared memory, `shrink` and the search for deadlocks need Convoke's engine. On another endpoint the first
/// three fail with [`Error::Usage`](crate::Error::Usage).
pub trait Endpoint {
    /// Ready once `payload` is needed no more, and if the send is synchronous, once a receive has taken it.
    fn send(
        &self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        payload: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>>;

    /// Ready with the oldest message that `wanted` [selects](Wanted::selects). If that [fits](Wanted::fits), it has
    /// been copied to the start of `buffer`. If not, the result has `taken: false`, and the message stays queued.
    fn receive(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Arrival>>;

    /// Describes that message. The intent is never `Receive`. A matched probe that has taken the message leaves its
    /// handle `Started`, and that handle alone tells the later `receive` which message is meant. Only a `TryProbe` does
    /// not wait for a message.
    fn probe(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>>;

    /// The operation whose handle is `Started` with this number has been dropped, or has given an error.
    /// Free what is kept for it.
    fn cancel(&self, id: u32);

    /// The time, on a clock that never goes back.
    fn now(&self) -> Instant;

    /// Working memory for collectives and serde values: a [`FixedScratch`], or on a PC a `HeapScratch`.
    fn scratch(&self) -> &dyn Scratch;

    /// Counts up from 0, by one for each call. New communicators are named by it.
    fn fresh_number(&self) -> u32;

    /// Ready at the time `until`. [`Instant::ZERO`] asks only to be woken once others have had a turn. This default
    /// keeps waking its caller.
    fn sleep(&self, handle: &mut Handle, until: Instant, caller: &Caller<'_>) -> Poll<Result<()>> {
        caller.waker.wake_by_ref();
        if self.now() < until {
            return Poll::Pending;
        }
        *handle = Handle::Finished;
        Poll::Ready(Ok(()))
    }

    /// An operation is pending: look for news, for a moment if it `may_wait`. Returns whether to poll again at once.
    #[allow(unused_variables, reason = "most endpoints look for news when they are polled")]
    fn progress(&self, may_wait: bool) -> bool {
        false
    }

    /// The program's poll is over, so sends that have gathered must go.
    fn flush(&self) {}

    /// Calls `poll` until it is ready, for [`wait`](crate::Operation::wait). This default spins.
    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        while poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            core::hint::spin_loop();
        }
        Ok(())
    }

    /// What an engine can do beyond that.
    #[doc(hidden)]
    fn extension(&self) -> Option<&dyn Extension> {
        None
    }
}
