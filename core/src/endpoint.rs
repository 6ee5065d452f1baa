//! The send/receive/probe trait: all that communicators and collectives see of a transport.
//!
//! It hides the driver's type, so a program is compiled once for every transport. Each call takes
//! the driver's lock and gives it back, and a buffer is lent only for the call. The checker has its
//! own implementation, in front of a driver's, and so sees every choice that timing would make.

use core::task::{Context, Poll, Waker};

use crate::engine::{
    Arrival, Caller, Condition, HAS_SHORTCUT, Intent, Machine, Outgoing, Part, Sequel, Taken,
    Ticket, Wanted,
};
use crate::shared::pager::AnyThread;
use crate::transport::{Driver, Scratch};
use crate::wire::frame::Envelope;
use crate::{Instant, Rank, Result};

#[doc(hidden)]
pub type RegionPoll<'a> = &'a mut dyn FnMut(&mut Machine<'_>, &mut Ticket) -> Poll<Result<()>>;

#[doc(hidden)]
pub trait Endpoint {
    /// Sends a short message if that takes no waiting. If not, nothing has happened.
    fn send_at_once(&self, _to: Rank, _: &Envelope, _payload: &[u8], _: Sequel) -> bool {
        false
    }

    /// The same for a receive, whose source is `from` whatever `wanted` says.
    fn receive_at_once(&self, _from: Rank, _: &Wanted, _: &mut [u8], _: Sequel) -> Option<Taken> {
        None
    }

    /// Lends the machine for several such shortcuts, if they may be taken.
    fn with_shortcuts(&self, _action: &mut dyn FnMut(&mut Machine<'_>)) {}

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

    fn wait_for(
        &self,
        ticket: &mut Ticket,
        condition: Condition,
        caller: Caller<'_>,
    ) -> Poll<Result<()>>;

    /// One poll of anything that concerns a window or a shared memory.
    fn poll_region(&self, ticket: &mut Ticket, poll: RegionPoll<'_>) -> Poll<Result<()>>;

    fn for_any_thread(&self) -> Option<&dyn AnyThread>;

    /// Ends a started operation that is not complete.
    fn withdraw(&self, id: u32);

    /// How much of a started transfer's payload has left or reached the caller's buffer.
    fn moved(&self, id: u32) -> u64;

    /// The length of the message that a started receive has matched, if it has.
    fn matched_len(&self, id: u32) -> Option<u64>;

    /// Fills `indices` with places in a `wait_all` that can go on, and returns how many.
    fn take_woken(&self, group: usize, indices: &mut [usize]) -> usize;

    fn now(&self) -> Instant;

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

    /// Like `block_until`, but it may give up at any time, and on a real link does so at once.
    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        let _ = poll(&mut Context::from_waker(Waker::noop()));
    }
}

/// Tries a shortcut, and if that ends the turn, settles under the same lock.
#[inline(always)]
fn shortcut<T>(
    driver: &impl Driver,
    sequel: Sequel,
    attempt: impl FnOnce(&mut Machine<'_>) -> Option<T>,
) -> Option<T> {
    if !HAS_SHORTCUT {
        return None;
    }
    let (value, has_woken) = driver.with_engine(|engine| {
        let machine = &mut engine.machine();
        Some((attempt(machine)?, sequel == Sequel::End && machine.settle()))
    })?;
    if has_woken {
        wake_all(driver);
    }
    Some(value)
}

fn wake_all(driver: &impl Driver) {
    let take = || driver.with_engine(|engine| engine.take_wakers());
    take().wake(take);
}

impl<D: Driver> Endpoint for D {
    fn send_at_once(&self, to: Rank, envelope: &Envelope, payload: &[u8], sequel: Sequel) -> bool {
        let send = |machine: &mut Machine<'_>| {
            machine.send_at_once(to, envelope, payload, sequel).then_some(())
        };
        shortcut(self, sequel, send).is_some()
    }

    fn receive_at_once(
        &self,
        from: Rank,
        wanted: &Wanted,
        into: &mut [u8],
        sequel: Sequel,
    ) -> Option<Taken> {
        shortcut(self, sequel, |machine| machine.receive_at_once(from, wanted, into, sequel))
    }

    fn with_shortcuts(&self, action: &mut dyn FnMut(&mut Machine<'_>)) {
        self.with_machine(action);
    }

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

    fn wait_for(
        &self,
        ticket: &mut Ticket,
        condition: Condition,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        self.with_engine(|engine| engine.machine().watch(ticket, condition, caller))
    }

    fn poll_region(&self, ticket: &mut Ticket, poll: RegionPoll<'_>) -> Poll<Result<()>> {
        self.with_engine(|engine| poll(&mut engine.machine(), ticket))
    }

    fn for_any_thread(&self) -> Option<&dyn AnyThread> {
        self.any_thread()
    }

    fn withdraw(&self, id: u32) {
        self.with_engine(|engine| engine.machine().cancel(id));
    }

    fn moved(&self, id: u32) -> u64 {
        self.with_engine(|engine| engine.machine().moved(id))
    }

    fn matched_len(&self, id: u32) -> Option<u64> {
        self.with_engine(|engine| engine.machine().matched_len(id))
    }

    fn take_woken(&self, group: usize, indices: &mut [usize]) -> usize {
        self.with_engine(|engine| engine.machine().take_woken(group, indices))
    }

    fn now(&self) -> Instant {
        self.with_engine(|engine| engine.machine().now())
    }

    fn pump(&self) -> bool {
        self.with_engine(|engine| engine.machine().pump())
    }

    fn settle(&self) {
        if self.with_engine(|engine| engine.machine().settle()) {
            wake_all(self);
        }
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
    #[doc(hidden)]
    #[inline]
    pub fn engine<R>(&self, mut action: impl FnMut(&mut Machine<'_>) -> R) -> R {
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
            self.withdraw(id);
            self.settle();
        }
    }
}
