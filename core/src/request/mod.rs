//! Requests: work that starts at once, and moves by itself.
//!
//! A request is an async function of a communicator and some buffers. It may be one send, one collective, or a whole
//! exchange of your own. It holds the buffers until it is complete, and then gives them back with its value.
//!
//! ```
//! # use convoke_core::*;
//! # async fn f(world: &Comm<'_>, peer: Rank) -> Result<()> {
//! // MPI_Irecv, MPI_Send, MPI_Wait:
//! let halo = world.start(vec![0.0; 50_000], async move |world, halo| world.recv(peer, Tag(0), halo).await);
//! world.send(peer, Tag(0), &[1.0f64; 50_000]).await?;
//! let (halo, status) = halo.await?;
//! # Ok(()) }
//! ```
//!
//! | | made by | moves | may borrow |
//! |---|---|---|---|
//! | `Request` | `Comm::start`, on a PC | whenever the rank waits, and while it computes | nothing |
//! | [`Scoped`] | [`Scope::request`], anywhere | whenever the scope's body waits | what outlives the scope |
//!
//! Both are [operations](crate::Operation), so they are awaited, tested, joined and given deadlines like any other.
//! Dropping one cancels it.
//!
//! A collective with which a request begins takes its place in the communicator's order there and then. Its later
//! collectives meet only those of the same request at the other ranks, so they cannot be mixed up with any others.

#[cfg(feature = "std")]
mod inspected;
#[cfg(feature = "std")]
mod owned;
mod scope;

use core::future::poll_fn;
use core::pin::pin;
use core::task::{Context, Poll};

#[cfg(feature = "std")]
pub use self::owned::{Request, SendBody};
pub use self::scope::{Scope, Scoped, Slot, Unstarted};
use crate::comm::Comm;
#[cfg(feature = "std")]
use crate::endpoint::Inspector;
use crate::endpoint::Role;
use crate::operations::{DELAY, DELAYS, Operation, Turn};
use crate::vocabulary::{Caller, FINISHED, Result};

/// What a request leaves: its buffers, and unless it was cancelled, its body's result.
#[doc(hidden)]
pub type Remains<B, T> = (B, Option<Result<T>>);

/// Polls `body`, which uses `comm`, until it is ready or `is_cancelled`.
async fn supervise<T>(
    comm: &Comm<'_>,
    body: impl Future<Output = T>,
    is_cancelled: impl Fn(&Context<'_>) -> bool,
) -> Option<T> {
    let mut body = pin!(body);
    let poll = |cx: &mut Context<'_>| {
        let outcome =
            if is_cancelled(cx) { Poll::Ready(None) } else { body.as_mut().poll(cx).map(Some) };
        comm.endpoint.set_role(Role::Request);
        outcome
    };
    #[cfg(feature = "std")]
    let poll = inspected::inspected(comm, poll, &is_cancelled);
    poll_fn(poll).await
}

/// A request is about to be cancelled, and must not refuse a message that has come by now. `run` polls it, and returns
/// whether it has ended.
fn catch_up(comm: &Comm<'_>, run: &dyn Fn() -> bool) {
    let (Some(extension), mut has_ended) = (comm.endpoint.extension(), false) else { return };
    for delays in 0.. {
        extension.attempt(&mut |_| {
            comm.endpoint.progress(false);
            comm.endpoint.flush();
            has_ended = run();
            if has_ended { Poll::Ready(()) } else { Poll::Pending }
        });
        if has_ended
            || delays == DELAYS
            || !comm.endpoint.expects_commit()
            || comm.sleep(DELAY).wait().is_err()
        {
            return;
        }
    }
}

/// A request that has ended, from its program's side.
struct Outcome<B, T> {
    remains: Option<Remains<B, T>>,
    /// The program has been told that it has ended; and has been given its value or its error.
    is_settled: bool,
    is_finished: bool,
}

impl<B, T> Outcome<B, T> {
    const NONE: Self = Self { remains: None, is_settled: false, is_finished: false };

    /// The buffers of one that has failed stay here.
    fn settle(&mut self) -> Result<()> {
        self.is_settled = true;
        let result = self.remains.as_ref().and_then(|(_, result)| result.as_ref());
        let result = result
            .map_or(Err(FINISHED), |result| result.as_ref().map(drop).map_err(|error| *error));
        self.is_finished = result.is_err();
        result
    }

    fn take(&mut self) -> Result<(B, T)> {
        self.settle()?;
        let (buffers, value) = self.take_remains()?;
        Ok((buffers, value.ok_or(FINISHED)?))
    }

    fn take_remains(&mut self) -> Result<(B, Option<T>)> {
        self.is_finished = true;
        self.remains
            .take()
            .map(|(buffers, result)| (buffers, result.and_then(Result::ok)))
            .ok_or(FINISHED)
    }
}

/// Counts a request that began with no collective, until the program has seen its end.
struct Unplaced<'e> {
    comm: Comm<'e>,
    after: Option<u32>,
    /// As the checker numbers it.
    #[cfg(feature = "std")]
    number: Option<usize>,
}

impl<'e> Unplaced<'e> {
    /// `start` gives the request its first poll.
    fn around<R>(comm: Comm<'e>, after: u32, start: impl FnOnce() -> R) -> (R, Self) {
        #[cfg(feature = "std")]
        let number = comm.endpoint.inspector().map(Inspector::next_request);
        let started = start();
        let unplaced = Self {
            after: comm.count_request(after).then_some(after),
            comm,
            #[cfg(feature = "std")]
            number,
        };
        #[cfg(feature = "std")]
        inspected::let_requests_run(&unplaced.comm);
        (started, unplaced)
    }

    /// Who looks whether the request has ended.
    #[inline]
    fn caller<'t>(&self, turn: &'t Turn<'t>) -> Result<&'t Caller<'t>> {
        let caller = turn.caller_at(&self.comm.endpoint)?;
        #[cfg(feature = "std")]
        if let Some(number) = self.number {
            let inspector = self.comm.endpoint.inspector();
            inspector.into_iter().for_each(|it| it.await_request(number, caller));
        }
        Ok(caller)
    }
}

impl Drop for Unplaced<'_> {
    fn drop(&mut self) {
        self.after.into_iter().for_each(|after| self.comm.forget_request(after));
    }
}
