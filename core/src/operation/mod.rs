//! The state machines that a [`Comm`](crate::Comm) builds, and the ways to combine them.
//!
//! An operation's `'c` borrows its communicator and `'b` its buffers. The buffers are free again
//! after the operation's last use, even if it has not been dropped.

mod join;
mod probe;
mod replace;
mod staged;
mod strided;
mod timer;
mod transfer;
mod turn;
mod value;
mod wait;

use core::task::{Context, Poll, Waker};
use core::time::Duration;

pub use join::{Join, join};
pub use probe::{Probing, TryProbing};
pub use replace::Replacing;
pub use strided::{ReceivingView, SendingView};
pub use timer::{Deadline, Waiting};
pub use transfer::{Exchanging, Receiving, Sending};
use turn::drive;
pub(crate) use turn::{Claim, FINISHED, Port, Turn, future, poll};
pub use value::{ReceivingValue, SendingValue};
pub use wait::{WaitAll, WaitAny, wait_all, wait_any};

pub use crate::collective::{Collective, Reduction, Tiling};
pub use crate::group::{Duplicating, Gridding, Splitting};
pub use crate::recovery::Shrinking;
use crate::{Instant, Result};

/// A send, a receive, a collective, or several of them joined.
///
/// **It starts at its first poll, and moves only while it is polled**: by `.await`, by
/// [`wait`](Self::wait) or by [`test`](Self::test). Operations that must advance together are
/// joined, with [`join`], [`wait_all`] or [`wait_any`].
///
/// Dropping an operation cancels it. Before it has been matched nothing is lost. After that the
/// peer's side fails with [`Error::Cancelled`](crate::Error::Cancelled), and the two ranks can go
/// on talking. A cancelled collective spoils its communicator for further collectives.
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

    /// If it succeeds in a turn that it has to itself, it has ended that turn.
    #[doc(hidden)]
    const SETTLES: bool = false;

    #[doc(hidden)]
    fn port(&self) -> Self::Port;

    /// Its value, if it can start and end with no waiting. Without a `turn` it is one of its own.
    #[doc(hidden)]
    #[inline]
    fn at_once(&mut self, _turn: Option<&Turn<'_>>) -> Option<Self::Value> {
        None
    }

    /// Does what can be done without reading the link.
    #[doc(hidden)]
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>>;

    /// Whether it has given its value or its error. Polling it again is an error.
    fn is_finished(&self) -> bool;

    /// Blocks until it is complete. Other futures of the same task stand still meanwhile.
    fn wait(mut self) -> Result<Self::Value> {
        let (port, mut result) = (self.port(), Err(FINISHED));
        let Some(endpoint) = port.endpoint() else {
            return self.test()?.ok_or(FINISHED);
        };
        endpoint.block_until(&mut |cx| {
            drive(&mut self, cx.waker(), true).map(|ready| result = ready)
        })?;
        result
    }

    /// Moves it on without blocking, and returns its value if it is complete.
    ///
    /// Keep the operation and test it again: one that is built anew for each test is cancelled
    /// each time.
    fn test(&mut self) -> Result<Option<Self::Value>> {
        let (port, mut result) = (self.port(), Ok(None));
        let mut poll = |cx: &mut Context<'_>| {
            drive(self, cx.waker(), false).map(|ready| result = ready.map(Some))
        };
        match port.endpoint() {
            Some(endpoint) => endpoint.attempt(&mut poll),
            None => _ = poll(&mut Context::from_waker(Waker::noop())),
        }
        result
    }

    /// Cancels it, with [`Error::Timeout`](crate::Error::Timeout), if it is not complete by `at`
    /// on the clock of [`Comm::now`](crate::Comm::now).
    ///
    /// To give up the wait and keep the operation, use `(&mut operation).deadline(at)`.
    fn deadline(self, at: Instant) -> Deadline<Self> {
        Deadline::new(self, timer::When::At(at))
    }

    /// A [`deadline`](Self::deadline) that comes `limit` after the first poll.
    fn timeout(self, limit: Duration) -> Deadline<Self> {
        Deadline::new(self, timer::When::After(limit))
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

    fn is_finished(&self) -> bool {
        (**self).is_finished()
    }
}
