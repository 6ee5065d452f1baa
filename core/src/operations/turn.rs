//! The one loop that drives every operation, however it is waited for.
//!
//! One poll by the program is a *turn*. A receive spins for some microseconds, unless a send is still to come in the
//! same turn.

use core::task::{Poll, Waker};

use super::Operation;
use crate::endpoint::{EndpointRef, Role};
use crate::vocabulary::{
    AfterPoll, Caller, Error, FINISHED, HOSTED, Handle, Origin, Result, lines, repack,
};

/// How often one poll goes back and forth between an operation and the link.
const ROUNDS: u8 = 16;

/// Leads to an operation's endpoint without borrowing the operation.
pub trait Port: Clone + Unpin {
    /// There is none if the operation is made of no others, like a `wait_all` of nothing.
    fn endpoint(&self) -> Option<&EndpointRef<'_>>;
}

/// The port of an operation that borrows its communicator.
pub(crate) type CommPort<'c> = &'c EndpointRef<'c>;

impl Port for &EndpointRef<'_> {
    #[inline]
    fn endpoint(&self) -> Option<&EndpointRef<'_>> {
        Some(self)
    }
}

impl Port for EndpointRef<'_> {
    fn endpoint(&self) -> Option<&EndpointRef<'_>> {
        Some(self)
    }
}

impl<P: Port> Port for Option<P> {
    fn endpoint(&self) -> Option<&EndpointRef<'_>> {
        self.as_ref()?.endpoint()
    }
}

impl<A: Port, B: Port> Port for (A, B) {
    fn endpoint(&self) -> Option<&EndpointRef<'_>> {
        self.0.endpoint().or(self.1.endpoint())
    }
}

/// One poll, as it is handed down through joined operations. Short messages wait for its end, or for
/// a receive that would spin, so that those of one turn share a system call.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub(crate) caller: Caller<'a>,
    pub(crate) endpoint: Option<&'a EndpointRef<'a>>,
    /// It is a [`test`](Operation::test), after which the program may still await the operation.
    pub(crate) is_test: bool,
}

impl<'a> Turn<'a> {
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn new(
        endpoint: Option<&'a EndpointRef<'a>>,
        waker: &'a Waker,
        is_test: bool,
        is_single: bool,
    ) -> Self {
        let after_poll = match endpoint.filter(|own| !is_test && own.role() == Role::Program) {
            Some(own) if is_single && own.has_extension => AfterPoll::End,
            Some(_) => AfterPoll::Wait,
            None => AfterPoll::More,
        };
        Self { caller: Caller { after_poll, ..Caller::new(waker) }, endpoint, is_test }
    }

    /// For operations whose order of ending the program will see.
    pub(crate) fn racing(&self) -> Self {
        Self { caller: Caller { racing: true, ..self.caller }, ..*self }
    }

    /// For an operation that others follow.
    #[inline]
    pub(crate) fn followed(&self) -> Self {
        Self { caller: Caller { after_poll: AfterPoll::More, ..self.caller }, ..*self }
    }

    /// Fails if `endpoint` is not the one that this turn serves.
    #[inline]
    pub(crate) fn caller_at(&self, endpoint: &EndpointRef<'_>) -> Result<&Caller<'a>> {
        match self.serves(endpoint) {
            true => Ok(&self.caller),
            false => {
                Err(Error::Usage("operations of different jobs are joined as futures, not here"))
            }
        }
    }

    #[inline]
    pub(crate) fn serves(&self, endpoint: &EndpointRef<'_>) -> bool {
        use core::ptr::addr_eq;
        self.endpoint
            .is_some_and(|served| addr_eq(served, endpoint) || addr_eq(&**served, &**endpoint))
    }

    /// The operation is pending, so the link and the rank's requests move. Returns whether to advance it again.
    fn go_on(&self) -> bool {
        // Whoever runs a request does the same for it.
        let Some(endpoint) = self.endpoint.filter(|own| own.role() == Role::Program) else {
            return false;
        };
        let may_wait = self.caller.after_poll.is_last();
        #[cfg(feature = "std")]
        if let Some(executor) = endpoint.executor().filter(|executor| executor.is_busy()) {
            let has_news = endpoint.progress(may_wait && !executor.has_queued());
            endpoint.flush();
            return executor.run() | self.run_scope(endpoint) | has_news;
        }
        endpoint.progress(may_wait) | self.run_scope(endpoint)
    }

    #[inline]
    fn run_scope(&self, endpoint: &EndpointRef<'_>) -> bool {
        endpoint.runner().is_some_and(|runner| runner.run(self.caller.waker))
    }

    #[cfg_attr(not(target_os = "none"), inline)]
    fn end(&self) {
        if let Some(endpoint) = self.endpoint {
            endpoint.flush();
            if endpoint.role() == Role::NewRequest {
                endpoint.set_role(Role::Request);
            }
        }
    }
}

/// Advances an operation that is a part of another, or has a turn to itself.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) fn resume<O: Operation>(operation: &mut O, turn: &Turn<'_>) -> Poll<Result<O::Value>> {
    if operation.is_finished() {
        return repack(Poll::Ready(repeat(operation, turn)));
    }
    match operation.advance(turn) {
        Poll::Ready(Err(error)) => {
            note(&{ error }, operation.origin());
            Poll::Ready(Err(error))
        }
        other => repack(other),
    }
}

#[cold]
fn repeat<O: Operation>(operation: &mut O, turn: &Turn<'_>) -> Result<O::Value> {
    let value = if turn.is_test { None } else { operation.take_tested() };
    or_finished(value, operation.origin())
}

#[inline(never)]
fn or_finished<T>(value: Option<T>, origin: Origin) -> Result<T> {
    value.ok_or(FINISHED).inspect_err(|error| note(error, origin))
}

#[inline]
pub(crate) fn note(error: &Error, origin: Origin) {
    if origin.is_the_programs() {
        lines::note(error, origin);
    }
}

/// One poll.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) fn drive<O: Operation>(
    operation: &mut O,
    waker: &Waker,
    is_test: bool,
) -> Poll<Result<O::Value>> {
    let port = operation.port();
    let turn = Turn::new(port.endpoint(), waker, is_test, O::IS_SINGLE);
    #[cfg(not(target_os = "none"))]
    return take(turn, operation);
    // A board has one loop for all operations that give the same type.
    #[cfg(target_os = "none")]
    take(turn, operation as &mut dyn Resume<O::Value>)
}

trait Resume<T> {
    fn resume(&mut self, turn: &Turn<'_>) -> Poll<Result<T>>;
}

impl<O: Operation> Resume<O::Value> for O {
    #[inline(always)]
    fn resume(&mut self, turn: &Turn<'_>) -> Poll<Result<O::Value>> {
        resume(self, turn)
    }
}

#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline(always))]
fn take<T>(turn: Turn<'_>, operation: &mut (impl Resume<T> + ?Sized)) -> Poll<Result<T>> {
    let mut rounds = ROUNDS;
    loop {
        let outcome = operation.resume(&turn);
        rounds -= 1;
        match outcome {
            Poll::Pending if rounds > 0 && turn.go_on() => continue,
            Poll::Ready(Ok(value)) if HOSTED => {
                if turn.caller.after_poll != AfterPoll::End {
                    turn.end();
                }
                return Poll::Ready(Ok(value));
            }
            Poll::Ready(Ok(_)) if turn.caller.after_poll == AfterPoll::End => {}
            _ => turn.end(),
        }
        return repack(outcome);
    }
}

/// A poll by an executor, which knows nothing of the link.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) fn poll<O: Operation>(operation: &mut O, waker: &Waker) -> Poll<Result<O::Value>> {
    let outcome = match drive(operation, waker, false) {
        Poll::Ready(Ok(value)) if HOSTED => return Poll::Ready(Ok(value)),
        other => other,
    };
    if outcome.is_pending()
        && let Some(endpoint) = operation.port().endpoint()
    {
        watch(endpoint, waker);
    }
    repack(outcome)
}

fn watch(endpoint: &EndpointRef<'_>, waker: &Waker) {
    if let Some(extension) = endpoint.extension() {
        extension.watch(waker, endpoint.role() != Role::Program);
    }
}

/// Makes an operation a future: `future!([generic parameters] Type)`.
macro_rules! future {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> Unpin for $type {}

        impl<$($generics)*> Future for $type {
            type Output = $crate::Result<<Self as $crate::Operation>::Value>;

            #[cfg_attr(not(target_os = "none"), inline)]
            fn poll(
                self: core::pin::Pin<&mut Self>,
                cx: &mut core::task::Context<'_>,
            ) -> core::task::Poll<Self::Output> {
                $crate::operations::poll(self.get_mut(), cx.waker())
            }
        }
    };
}

pub(crate) use future;

/// What a [`test`](Operation::test) has found, for a program that awaits the operation all the same.
pub(crate) struct Tested<T>(Option<T>);

impl<T: Clone> Tested<T> {
    pub(crate) const NONE: Self = Self(None);

    #[inline(always)]
    pub(crate) fn keep(&mut self, turn: &Turn<'_>, outcome: Poll<Result<T>>) -> Poll<Result<T>> {
        if let (true, Poll::Ready(Ok(value))) = (turn.is_test, &outcome) {
            self.0 = Some(value.clone());
        }
        outcome
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        self.0.take()
    }
}

/// A handle that is cancelled when dropped. It alone has a destructor, and borrows no buffer.
pub(crate) struct Claim<P: Port> {
    pub(crate) port: P,
    pub(crate) handle: Handle,
}

impl<P: Port> Claim<P> {
    #[inline]
    pub(crate) fn new(port: P) -> Self {
        Self { port, handle: Handle::Unstarted }
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.handle == Handle::Finished
    }

    pub(crate) fn cancel(&mut self) {
        if let Some(endpoint) = self.port.endpoint() {
            endpoint.withdraw(&mut self.handle);
        }
    }

    /// Runs one poll of an operation that has not finished. An error ends it, wherever that arose.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn poll<T>(
        &mut self,
        turn: &Turn<'_>,
        step: impl FnOnce(&mut Handle, &Caller<'_>) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        let outcome = match self.port.endpoint().map_or(Ok(&turn.caller), |own| turn.caller_at(own))
        {
            Ok(caller) => step(&mut self.handle, caller),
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
        if matches!(self.handle, Handle::Started(_)) {
            self.cancel();
        }
    }
}
