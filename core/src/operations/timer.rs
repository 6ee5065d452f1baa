//! Waiting for time to pass, alone or as a limit on another operation.

use core::task::{Poll, ready};
use core::time::Duration;

use super::{Claim, CommPort, Operation, Port, Tested, Turn, future, note, resume};
use crate::vocabulary::{Error, Event, FINISHED, Handle, Instant, Origin, Result};

/// How long, and how often, a cancellation is put off while a receive is about to complete.
pub(crate) const DELAY: Duration = Duration::from_millis(1);
pub(crate) const DELAYS: u8 = 20;

#[derive(Clone, Copy)]
pub(crate) enum When {
    At(Instant),
    /// Counted from the first poll.
    /// In nanoseconds.
    After(u64),
    Once(Event),
}

impl When {
    pub(super) fn after(duration: Duration) -> Self {
        Self::After((Instant::ZERO + duration).as_nanos())
    }
}

struct Timer<P: Port> {
    claim: Claim<P>,
    when: When,
    origin: Origin,
}

impl<P: Port> Timer<P> {
    #[track_caller]
    fn new(port: P, when: When) -> Self {
        Self { claim: Claim::new(port), when, origin: Origin::here() }
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        let port = self.claim.port.clone();
        let Some(endpoint) = port.endpoint() else { return Poll::Pending };
        self.claim.poll(turn, |handle, caller| {
            let at = match self.when {
                When::At(at) => at,
                When::After(nanos) => {
                    Instant::from_nanos(endpoint.now().as_nanos().saturating_add(nanos))
                }
                When::Once(event) => return endpoint.wait_for(handle, event, caller),
            };
            self.when = When::At(at);
            // Zero would ask only for a pause.
            endpoint.sleep(handle, at.max(Instant::from_nanos(1)), caller)
        })
    }
}

/// A wait for something other than a message, made by [`Comm::sleep`](crate::Comm::sleep) or
/// [`Comm::announce_absence`](crate::Comm::announce_absence).
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Waiting<'c>(Timer<CommPort<'c>>, Tested<()>);

impl<'c> Waiting<'c> {
    #[track_caller]
    pub(crate) fn after(endpoint: CommPort<'c>, duration: Duration) -> Self {
        Self(Timer::new(endpoint, When::after(duration)), Tested::NONE)
    }

    #[track_caller]
    pub(crate) fn until(endpoint: CommPort<'c>, event: Event) -> Self {
        Self(Timer::new(endpoint, When::Once(event)), Tested::NONE)
    }
}

impl<'c> Operation for Waiting<'c> {
    type Value = ();
    type Port = CommPort<'c>;

    fn port(&self) -> Self::Port {
        self.0.claim.port
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<()>> {
        self.1.keep(turn, self.0.advance(turn))
    }

    fn is_finished(&self) -> bool {
        self.0.claim.is_finished()
    }

    fn origin(&self) -> Origin {
        self.0.origin
    }

    fn take_tested(&mut self) -> Option<()> {
        self.1.take()
    }
}

future!([] Waiting<'_>);

/// An operation with a time limit, made by [`Operation::deadline`] or [`Operation::timeout`].
#[must_use = "an operation starts when it is awaited, waited for or tested"]
pub struct Deadline<O: Operation> {
    operation: Option<O>,
    timer: Timer<O::Port>,
    delays: u8,
    is_finished: bool,
}

impl<O: Operation> Deadline<O> {
    #[track_caller]
    pub(super) fn new(operation: O, when: When) -> Self {
        Self {
            timer: Timer::new(operation.port(), when),
            operation: Some(operation),
            delays: 0,
            is_finished: false,
        }
    }

    /// Sets the timer a little later if a receive, which may be this one, is about to complete. Returns whether so.
    fn puts_off(&mut self) -> bool {
        let endpoint = self.timer.claim.port.endpoint();
        let is_put_off = self.delays < DELAYS && endpoint.is_some_and(|it| it.expects_commit());
        if is_put_off {
            (self.timer.when, self.timer.claim.handle) = (When::after(DELAY), Handle::Unstarted);
            self.delays += 1;
        }
        is_put_off
    }
}

impl<O: Operation> Operation for Deadline<O> {
    type Value = O::Value;
    type Port = O::Port;

    fn port(&self) -> O::Port {
        self.timer.claim.port.clone()
    }

    fn advance(&mut self, turn: &Turn<'_>) -> Poll<Result<O::Value>> {
        let Some(operation) = &mut self.operation else { return Poll::Ready(Err(FINISHED)) };
        let mut outcome = resume(operation, turn);
        if outcome.is_pending() {
            let error = ready!(self.timer.advance(&turn.racing())).err().unwrap_or(Error::Timeout);
            if error == Error::Timeout && self.puts_off() {
                return self.advance(turn);
            }
            note(&error, self.timer.origin);
            outcome = Poll::Ready(Err(error));
        }
        self.is_finished = true;
        if !(turn.is_test && matches!(outcome, Poll::Ready(Ok(_)))) {
            self.operation = None;
        }
        self.timer.claim.cancel();
        outcome
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn take_tested(&mut self) -> Option<O::Value> {
        let value = self.operation.as_mut()?.take_tested();
        self.operation = None;
        value
    }
}

future!([O: Operation] Deadline<O>);
