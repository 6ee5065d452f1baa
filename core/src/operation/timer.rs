//! Waiting for time to pass, alone or as a limit on another operation.

use core::task::{Poll, ready};
use core::time::Duration;

use super::{Claim, FINISHED, Operation, Port, Turn, future};
use crate::endpoint::Endpoint;
use crate::engine::Condition;
use crate::{Error, Instant, Result};

#[derive(Clone, Copy)]
pub(crate) enum When {
    At(Instant),
    /// Counted from the first poll.
    After(Duration),
    Once(Condition),
}

struct Timer<P: Port> {
    claim: Claim<P>,
    when: When,
}

impl<P: Port> Timer<P> {
    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let port = self.claim.port;
        let Some(endpoint) = port.endpoint() else { return Poll::Pending };
        self.claim.poll(turn, |ticket, caller| {
            let condition = match self.when {
                When::At(at) => Condition::Time(at),
                When::After(duration) => Condition::Time(endpoint.now() + duration),
                When::Once(condition) => condition,
            };
            self.when = When::Once(condition);
            endpoint.wait_for(ticket, condition, caller)
        })
    }
}

/// A wait for something other than a message, made by [`Comm::sleep`](crate::Comm::sleep) or
/// [`Comm::announce_absence`](crate::Comm::announce_absence).
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Waiting<'c>(Timer<&'c dyn Endpoint>);

impl<'c> Waiting<'c> {
    pub(crate) fn after(endpoint: &'c dyn Endpoint, duration: Duration) -> Self {
        Self(Timer { claim: Claim::new(endpoint), when: When::After(duration) })
    }

    pub(crate) fn until(endpoint: &'c dyn Endpoint, condition: Condition) -> Self {
        Self(Timer { claim: Claim::new(endpoint), when: When::Once(condition) })
    }
}

impl<'c> Operation for Waiting<'c> {
    type Value = ();
    type Port = &'c dyn Endpoint;

    fn port(&self) -> Self::Port {
        self.0.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.0.advance(turn)
    }

    fn is_finished(&self) -> bool {
        self.0.claim.is_finished()
    }
}

future!([] Waiting<'_>);

/// An operation with a time limit, made by [`Operation::deadline`] or [`Operation::timeout`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Deadline<O: Operation> {
    operation: Option<O>,
    timer: Timer<O::Port>,
}

impl<O: Operation> Deadline<O> {
    pub(super) fn new(operation: O, when: When) -> Self {
        Self {
            timer: Timer { claim: Claim::new(operation.port()), when },
            operation: Some(operation),
        }
    }
}

impl<O: Operation> Operation for Deadline<O> {
    type Value = O::Value;
    type Port = O::Port;

    fn port(&self) -> O::Port {
        self.timer.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<O::Value>> {
        let result = match self.operation.as_mut().ok_or(FINISHED)?.advance(turn) {
            Poll::Ready(result) => result,
            Poll::Pending => ready!(self.timer.advance(&turn.racing())).and(Err(Error::Timeout)),
        };
        self.operation = None;
        self.timer.claim.cancel();
        Poll::Ready(result)
    }

    fn is_finished(&self) -> bool {
        self.operation.is_none()
    }
}

future!([O: Operation] Deadline<O>);
