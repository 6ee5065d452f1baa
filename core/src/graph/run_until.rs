//! Running a node for a while, and keeping it.

use core::task::{Poll, ready};

use super::{Node, Running};
use crate::operations::CommPort;
use crate::operations::{FINISHED, Turn, future, resume};
use crate::{Operation, Result};

/// A [`Running`], whatever the size of its slots.
pub(super) trait Drive<N> {
    /// Ready when the node has halted and all is sent, or when `stop` holds.
    fn drive(&mut self, turn: &Turn<'_>, stop: &mut dyn FnMut(&N) -> bool) -> Poll<Result<()>>;

    /// It will not be polled for some time.
    fn rest(&mut self);
}

struct RunUntil<'r, N> {
    running: &'r mut dyn Drive<N>,
    endpoint: CommPort<'r>,
}

impl<N> Drop for RunUntil<'_, N> {
    fn drop(&mut self) {
        self.running.rest();
    }
}

/// Between these, the node stands still and says nothing. One that does not halt then loses the
/// messages that are on their way. One that halts keeps them, and must soon be run on, like any
/// operation that has started.
impl<N: Node, const QUEUE: usize, const BYTES: usize> Running<'_, '_, N, QUEUE, BYTES> {
    /// Runs the node until `condition` holds, or until it has halted.
    ///
    /// Other nodes may still need this one by then. Before leaving for good, wait for them
    /// [`during`](Self::during) a barrier.
    pub fn until<F: FnMut(&N) -> bool>(&mut self, condition: F) -> Until<'_, N, F> {
        Until(Some(condition), RunUntil { endpoint: self.port(), running: self })
    }

    /// Runs the node for as long as `operation` takes, such as a barrier or a sleep, and gives that
    /// one's value.
    pub fn during<O: Operation>(&mut self, operation: O) -> During<'_, N, O> {
        During(Some(operation), RunUntil { endpoint: self.port(), running: self })
    }
}

/// A node that runs until a condition holds, made by [`Running::until`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Until<'r, N, F>(Option<F>, RunUntil<'r, N>);

impl<'r, N, F: FnMut(&N) -> bool> Operation for Until<'r, N, F> {
    type Value = ();
    type Port = CommPort<'r>;

    fn port(&self) -> Self::Port {
        self.1.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let outcome = ready!(self.1.running.drive(turn, self.0.as_mut().ok_or(FINISHED)?));
        self.0 = None;
        self.1.running.rest();
        Poll::Ready(outcome)
    }

    fn is_finished(&self) -> bool {
        self.0.is_none()
    }
}

future!([N, F: FnMut(&N) -> bool] Until<'_, N, F>);

/// A node that runs beside another operation, made by [`Running::during`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct During<'r, N, O>(Option<O>, RunUntil<'r, N>);

impl<'r, N, O: Operation> Operation for During<'r, N, O> {
    type Value = O::Value;
    type Port = CommPort<'r>;

    fn port(&self) -> Self::Port {
        self.1.endpoint
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<O::Value>> {
        let (operation, turn) = (self.0.as_mut().ok_or(FINISHED)?, &turn.racing());
        let outcome = match self.1.running.drive(turn, &mut |_| false) {
            Poll::Ready(Err(error)) => Err(error),
            _ => ready!(resume(operation, turn)),
        };
        self.0 = None;
        self.1.running.rest();
        Poll::Ready(outcome)
    }

    fn is_finished(&self) -> bool {
        self.0.is_none()
    }
}

future!([N, O: Operation] During<'_, N, O>);
