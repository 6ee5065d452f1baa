//! Operations, the point-to-point ones among them, and the ways to combine any.

mod join;
mod methods;
mod probe;
mod replace;
mod staged;
mod strided;
mod timer;
mod transfer;
mod turn;
mod value;
#[cfg(feature = "std")]
mod vector;
mod wait;

use core::task::{Context, Poll, Waker};
use core::time::Duration;

pub use join::{Join, join};
pub use probe::{MatchedProbing, Message, Probing, TryProbing};
pub use replace::Replacing;
pub use strided::{ReceivingView, SendingView};
pub(crate) use timer::{DELAY, DELAYS};
pub use timer::{Deadline, Waiting};
pub use transfer::{Exchanging, Receiving, ReceivingMessage, Sending};
use turn::drive;
pub(crate) use turn::{Claim, CommPort, Port, Tested, Turn, future, note, poll, resume};
pub use value::{ReceivingValue, SendingValue};
#[cfg(feature = "std")]
pub use vector::ReceivingVec;
pub use wait::{WaitAll, WaitAny, WaitSome, wait_all, wait_any, wait_some};

pub(crate) use crate::vocabulary::FINISHED;
use crate::vocabulary::{Instant, Origin, Rank, Result};

/// A send, a receive, a collective, or several of them joined.
///
/// **It starts at its first poll, and moves only while it is polled**: by `.await`, by
/// [`wait`](Self::wait) or by [`test`](Self::test). Operations that must advance together are
/// joined, with [`join`], [`wait_all`] or [`wait_any`]. What must move by itself is a [request](crate::request).
///
/// Dropping an operation cancels it. Before it has been matched nothing is lost. After that the
/// peer's side fails with [`Error::Cancelled`](crate::Error::Cancelled), and the two ranks can go
/// on talking. A cancelled collective poisons its communicator for further collectives.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of Convoke's operations",
    note = "an operation is what a method of `Comm` returns, before `.await`",
    note = "async functions of your own are joined as futures, by `futures::join!` or the like"
)]
pub trait Operation: Future<Output = Result<<Self as Operation>::Value>> + Unpin + Sized {
    /// What it gives when it succeeds.
    type Value;

    #[doc(hidden)]
    type Port: Port;

    /// It is one call of the endpoint's, which can end the turn too.
    #[doc(hidden)]
    const IS_SINGLE: bool = false;

    /// It sends nothing.
    #[doc(hidden)]
    const ONLY_RECEIVES: bool = false;

    /// Whether it is nothing but short sends, which make no difference to a receive that starts after them.
    #[doc(hidden)]
    #[inline]
    fn is_brief(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn port(&self) -> Self::Port;

    /// Does what can be done now, for an operation that has not finished.
    #[doc(hidden)]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>>;

    /// Its value, if it can be had with no call of the endpoint's. Otherwise this changes nothing that shows.
    #[doc(hidden)]
    #[inline(always)]
    fn at_once(&mut self) -> Option<Self::Value> {
        None
    }

    /// The same as `advance` for a `wait_all`, which does not want the value. A request keeps that.
    #[doc(hidden)]
    #[inline]
    fn settle(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        resume(self, turn).map_ok(drop)
    }

    /// If it is a receive that is pending and can [`accept`](Self::accept) its message: from which rank of the job.
    #[doc(hidden)]
    #[inline]
    fn expected(&self) -> Option<Rank> {
        None
    }

    /// It is settled by this message, which fits, if it is the receive with that entry at the turn's endpoint.
    #[doc(hidden)]
    #[inline]
    fn accept(&mut self, _turn: &Turn<'_>, _entry: u32, _payload: &[u8]) -> bool {
        false
    }

    /// Whether it has been settled.
    #[doc(hidden)]
    #[inline]
    fn is_settled(&self) -> bool {
        self.is_finished()
    }

    /// The line that its errors name. One that is made of others has none.
    #[doc(hidden)]
    fn origin(&self) -> Origin {
        Origin::NONE
    }

    /// A copy of the value with which a test has finished it.
    #[doc(hidden)]
    fn take_tested(&mut self) -> Option<Self::Value> {
        None
    }

    /// Whether it has given its value or its error. Polling it again is an error, except as [`test`](Self::test) says.
    fn is_finished(&self) -> bool;

    /// Blocks until it is complete. Other futures of the same task stand still meanwhile, but requests do not.
    fn wait(mut self) -> Result<Self::Value> {
        if let Some(value) = self.at_once() {
            return Ok(value);
        }
        let (port, mut result) = (self.port(), Err(FINISHED));
        let mut poll =
            |cx: &mut Context<'_>| drive(&mut self, cx.waker(), false).map(|ready| result = ready);
        match port.endpoint() {
            Some(endpoint) => endpoint.block(&mut poll)?,
            None => _ = poll(&mut Context::from_waker(Waker::noop())),
        }
        result
    }

    /// Moves it on without blocking, and returns its value if it is complete.
    ///
    /// Keep the operation and test it again: one that is built anew for each test is cancelled each time.
    ///
    /// If a test has finished it, awaiting it gives the same value once more. That is an error only where there can be
    /// no second: a communicator, a window, a matched message, a request's buffers, and on a board a serde value.
    fn test(&mut self) -> Result<Option<Self::Value>> {
        let (port, mut result) = (self.port(), Ok(None));
        let mut poll = |cx: &mut Context<'_>| {
            drive(self, cx.waker(), true).map(|ready| result = ready.map(Some))
        };
        match port.endpoint().and_then(|endpoint| endpoint.extension()) {
            Some(extension) => extension.attempt(&mut poll),
            None => _ = poll(&mut Context::from_waker(Waker::noop())),
        }
        result
    }

    /// Cancels it, with [`Error::Timeout`](crate::Error::Timeout), if it is not complete by `at`
    /// on the clock of [`Comm::now`](crate::Comm::now).
    ///
    /// To give up the wait and keep the operation, use `(&mut operation).deadline(at)`.
    #[track_caller]
    fn deadline(self, at: Instant) -> Deadline<Self> {
        Deadline::new(self, timer::When::At(at))
    }

    /// A [`deadline`](Self::deadline) that comes `limit` after the first poll.
    #[track_caller]
    fn timeout(self, limit: Duration) -> Deadline<Self> {
        Deadline::new(self, timer::When::after(limit))
    }
}

impl<O: Operation> Operation for &mut O {
    type Value = O::Value;
    type Port = O::Port;

    fn port(&self) -> O::Port {
        (**self).port()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<O::Value>> {
        (**self).advance(turn)
    }

    fn settle(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        (**self).settle(turn)
    }

    fn is_settled(&self) -> bool {
        (**self).is_settled()
    }

    fn origin(&self) -> Origin {
        (**self).origin()
    }

    fn take_tested(&mut self) -> Option<O::Value> {
        (**self).take_tested()
    }

    fn is_finished(&self) -> bool {
        (**self).is_finished()
    }
}
