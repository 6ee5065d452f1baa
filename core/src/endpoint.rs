//! The send/receive/probe trait: all that communicators and collectives see of a transport.
//!
//! It hides the driver's type, so a program is compiled once for every transport. Each call takes
//! the driver's lock and gives it back, and a buffer is lent only for the call.

use core::task::{Context, Poll, Waker};

use crate::Result;
use crate::engine::{Arrival, Caller, Intent, Machine, Outgoing, Part, Ticket, Wanted};
use crate::transport::{Driver, Scratch};

pub trait Endpoint {
    fn send(
        &self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>>;

    fn receive(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Arrival>>;

    fn probe(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        intent: Intent,
        caller: Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>>;

    /// Writes, reads and runs timers. Returns whether an operation can go on.
    fn pump(&self) -> bool;

    /// Ends a turn: writes what has gathered, and wakes the operations that were not polled.
    fn settle(&self);

    /// For all that is not a message's own path. Use [`engine`](#method.engine).
    fn with_machine(&self, action: &mut dyn FnMut(&mut Machine<'_>));

    /// The task that `waker` wakes is about to wait in an executor.
    fn keep_served(&self, waker: &Waker);

    fn blocks(&self) -> &dyn Scratch;

    fn block_until(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()>;
}

impl<D: Driver> Endpoint for D {
    fn send(
        &self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        self.with_engine(|engine| engine.machine().send(ticket, outgoing, part, caller))
    }

    fn receive(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        self.with_engine(|engine| engine.machine().receive(ticket, wanted, buffer, caller))
    }

    fn probe(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        intent: Intent,
        caller: Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        self.with_engine(|engine| engine.machine().probe(ticket, wanted, intent, caller))
    }

    fn pump(&self) -> bool {
        self.with_engine(|engine| engine.machine().pump())
    }

    fn settle(&self) {
        let wakers = self.with_engine(|engine| engine.machine().settle());
        wakers.wake(|| self.with_engine(|engine| engine.take_wakers()));
    }

    fn with_machine(&self, action: &mut dyn FnMut(&mut Machine<'_>)) {
        self.with_engine(|engine| action(&mut engine.machine()));
    }

    fn keep_served(&self, waker: &Waker) {
        self.watch(waker);
    }

    fn blocks(&self) -> &dyn Scratch {
        self.scratch()
    }

    fn block_until(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        self.block(poll)
    }
}

impl dyn Endpoint + '_ {
    pub(crate) fn engine<R>(&self, mut action: impl FnMut(&mut Machine<'_>) -> R) -> R {
        let mut result = None;
        self.with_machine(&mut |machine| result = Some(action(machine)));
        match result {
            Some(result) => result,
            None => unreachable!("`with_machine` calls its action"),
        }
    }

    /// Ends an operation that is not complete.
    pub(crate) fn cancel(&self, ticket: &mut Ticket) {
        if let Ticket::Started(id) = core::mem::replace(ticket, Ticket::Finished) {
            self.engine(|machine| machine.cancel(id));
            self.settle();
        }
    }
}
