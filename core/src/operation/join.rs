//! Two operations that advance together.

use core::task::Poll;

use super::{FINISHED, Operation, Turn, future};
use crate::Result;

/// Runs two operations together, starting `first` first, and gives both values. If either
/// fails, so does the join, at once, and the other is cancelled.
///
/// ```
/// # use convoke_core::*;
/// # async fn f(world: &Comm<'_>, peer: Rank, mine: &[f64], theirs: &mut [f64]) -> Result<()> {
/// // MPI_Irecv, MPI_Send, MPI_Wait:
/// let (status, ()) = join(world.recv(peer, Tag(0), theirs), world.send(peer, Tag(0), mine)).await?;
/// # Ok(()) }
/// ```
pub fn join<A: Operation, B: Operation>(first: A, second: B) -> Join<A, B> {
    Join {
        port: (first.port(), second.port()),
        first: Half::Running(first),
        second: Half::Running(second),
    }
}

/// Two operations that advance together, made by [`join`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Join<A: Operation, B: Operation> {
    port: (A::Port, B::Port),
    first: Half<A>,
    second: Half<B>,
}

enum Half<O: Operation> {
    Running(O),
    Done(O::Value),
    Gone,
}

impl<O: Operation> Half<O> {
    /// Returns whether it no longer runs.
    fn advance(&mut self, turn: &Turn<'_>) -> Result<bool> {
        if let Self::Running(operation) = self {
            let at_once = operation.at_once(Some(turn)).map(|value| Poll::Ready(Ok(value)));
            let outcome = at_once.unwrap_or_else(|| operation.advance(turn));
            let Poll::Ready(value) = outcome? else { return Ok(false) };
            *self = Self::Done(value);
        }
        Ok(true)
    }

    fn take(&mut self) -> Option<O::Value> {
        match core::mem::replace(self, Self::Gone) {
            Self::Done(value) => Some(value),
            _ => None,
        }
    }
}

impl<A: Operation, B: Operation> Operation for Join<A, B> {
    type Value = (A::Value, B::Value);
    type Port = (A::Port, B::Port);

    fn port(&self) -> Self::Port {
        self.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<Self::Value>> {
        let done = self
            .first
            .advance(&turn.followed())
            .and_then(|first| Ok(self.second.advance(turn)? && first));
        if matches!(done, Ok(false)) {
            return Poll::Pending;
        }
        let values = self.first.take().zip(self.second.take());
        Poll::Ready(done.and(values.ok_or(FINISHED)))
    }

    fn is_finished(&self) -> bool {
        matches!(self.first, Half::Gone)
    }
}

future!([A: Operation, B: Operation] Join<A, B>);
