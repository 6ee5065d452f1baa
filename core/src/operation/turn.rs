//! The one loop that drives every operation, however it is waited for.

use core::task::{Poll, Waker};

use super::Operation;
use crate::endpoint::Endpoint;
use crate::engine::{Caller, HAS_SHORTCUT, Sequel, Ticket};
use crate::{Error, Result};

pub(crate) const FINISHED: Error = Error::Usage("this operation has already given its result");

/// How often one poll goes back and forth between an operation and the link.
const ROUNDS: usize = 16;

/// Leads to an operation's endpoint without borrowing the operation.
pub trait Port: Copy + Unpin {
    /// There is none if the operation is made of no others, like a `wait_all` of nothing.
    fn endpoint(&self) -> Option<&dyn Endpoint>;
}

impl Port for &dyn Endpoint {
    fn endpoint(&self) -> Option<&dyn Endpoint> {
        Some(*self)
    }
}

impl<P: Port> Port for Option<P> {
    fn endpoint(&self) -> Option<&dyn Endpoint> {
        self.as_ref()?.endpoint()
    }
}

impl<A: Port, B: Port> Port for (A, B) {
    fn endpoint(&self) -> Option<&dyn Endpoint> {
        self.0.endpoint().or(self.1.endpoint())
    }
}

/// One poll, as it is handed down through joined operations. Short messages wait for its end, or for
/// a receive that would spin, so that those of one turn share a system call.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub(crate) caller: Caller<'a>,
    pub(crate) endpoint: Option<&'a dyn Endpoint>,
    /// No send comes later in the turn, so a receive holds up nothing if it spins for a moment.
    pub(crate) may_wait: bool,
    /// It is for one operation, which [settles](Operation::SETTLES).
    pub(crate) is_alone: bool,
}

impl<'a> Turn<'a> {
    /// For operations whose order of ending the program will see.
    pub(crate) fn racing(&self) -> Self {
        Self { caller: Caller { racing: true, ..self.caller }, ..*self }
    }

    /// For an operation that others follow.
    pub(crate) fn followed(&self) -> Self {
        Self { may_wait: false, ..*self }
    }

    /// Fails if `endpoint` is not the one that this turn serves.
    #[inline]
    pub(crate) fn caller_at(&self, endpoint: &dyn Endpoint) -> Result<Caller<'a>> {
        match self.serves(endpoint) {
            true => Ok(self.caller),
            false => {
                Err(Error::Usage("operations of different jobs are joined as futures, not here"))
            }
        }
    }

    #[inline]
    pub(crate) fn serves(&self, endpoint: &dyn Endpoint) -> bool {
        self.endpoint.is_some_and(|served| core::ptr::addr_eq(served, endpoint))
    }
}

/// One poll. An error goes to `failure`, so that a value is returned in registers.
#[inline(never)]
fn take_turn<O: Operation>(
    operation: &mut O,
    (waker, may_wait): (&Waker, bool),
    failure: &mut Option<Error>,
) -> Option<O::Value> {
    let port = operation.port();
    let (caller, endpoint) = (Caller::new(waker), port.endpoint());
    let turn = Turn { caller, endpoint, may_wait, is_alone: O::SETTLES };
    let mut value = None;
    for round in 1.. {
        match operation.advance(&turn) {
            Poll::Ready(Ok(ready)) => value = Some(ready),
            Poll::Ready(Err(error)) => *failure = Some(error),
            Poll::Pending if round < ROUNDS && turn.endpoint.is_some_and(Endpoint::pump) => {
                continue;
            }
            Poll::Pending => {}
        }
        break;
    }
    if let Some(endpoint) = endpoint.filter(|_| !(O::SETTLES && value.is_some())) {
        endpoint.settle();
    }
    value
}

/// Unless it `may_wait`, no receive spins for its message.
#[inline]
pub(crate) fn drive<O: Operation>(
    operation: &mut O,
    waker: &Waker,
    may_wait: bool,
) -> Poll<Result<O::Value>> {
    let mut failure = None;
    let at_once = if may_wait { operation.at_once(None) } else { None };
    match at_once.or_else(|| take_turn(operation, (waker, may_wait), &mut failure)) {
        Some(value) => Poll::Ready(Ok(value)),
        None => failure.map_or(Poll::Pending, |error| Poll::Ready(Err(error))),
    }
}

/// A poll by an executor, which knows nothing of the link.
#[inline]
pub(crate) fn poll<O: Operation>(operation: &mut O, waker: &Waker) -> Poll<Result<O::Value>> {
    let outcome = drive(operation, waker, true);
    if outcome.is_pending()
        && let Some(endpoint) = operation.port().endpoint()
    {
        endpoint.keep_served(waker);
    }
    outcome
}

/// Makes an operation a future: `future!([generic parameters] Type)`.
macro_rules! future {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> Unpin for $type {}

        impl<$($generics)*> Future for $type {
            type Output = $crate::Result<<Self as $crate::Operation>::Value>;

            #[inline]
            fn poll(
                self: core::pin::Pin<&mut Self>,
                cx: &mut core::task::Context<'_>,
            ) -> core::task::Poll<Self::Output> {
                $crate::operation::poll(self.get_mut(), cx.waker())
            }
        }
    };
}

pub(crate) use future;

/// A ticket that is cancelled when dropped. It alone has a destructor, and borrows no buffer.
pub(crate) struct Claim<P: Port> {
    pub(crate) port: P,
    pub(crate) ticket: Ticket,
}

impl<P: Port> Claim<P> {
    pub(crate) fn new(port: P) -> Self {
        Self { port, ticket: Ticket::Unstarted }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.ticket == Ticket::Finished
    }

    pub(crate) fn cancel(&mut self) {
        if let Some(endpoint) = self.port.endpoint() {
            endpoint.cancel(&mut self.ticket);
        }
    }

    /// Tries the shortcut, if it has not started and `turn` is one of its endpoint's.
    #[inline]
    pub(crate) fn at_once<T>(
        &mut self,
        turn: Option<&Turn<'_>>,
        attempt: impl FnOnce(Sequel) -> Option<T>,
    ) -> Option<T> {
        let own =
            self.port.endpoint().filter(|_| HAS_SHORTCUT && self.ticket == Ticket::Unstarted)?;
        let value = attempt(match turn {
            None => Sequel::End,
            Some(turn) if !turn.serves(own) => return None,
            Some(Turn { may_wait: true, .. }) => Sequel::Wait,
            Some(_) => Sequel::More,
        })?;
        self.ticket = Ticket::Finished;
        Some(value)
    }

    /// Runs one poll. An error ends the operation, wherever it arose.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        turn: &Turn<'_>,
        step: impl FnOnce(&mut Ticket, Caller<'_>) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        let caller = self.port.endpoint().map_or(Ok(turn.caller), |own| turn.caller_at(own));
        let outcome = match caller {
            _ if self.is_finished() => Poll::Ready(Err(FINISHED)),
            Ok(caller) => step(&mut self.ticket, caller),
            Err(error) => Poll::Ready(Err(error)),
        };
        if matches!(outcome, Poll::Ready(Err(_))) {
            self.cancel();
        }
        outcome
    }
}

impl<P: Port> Drop for Claim<P> {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.ticket, Ticket::Started(_)) {
            self.cancel();
        }
    }
}
