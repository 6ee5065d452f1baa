//! The endpoint of a [`Driver`]. Each call takes the driver's lock and gives it back.
//!
//! A waker is the program's code. So it is cloned, called and dropped here, between two holds of the lock.

use core::task::{Context, Poll, Waker};

use super::{Action, Endpoint, Extension, RegionPoll};
#[cfg(not(target_os = "none"))]
use super::{Moved, extension::Name};
#[cfg(feature = "std")]
use crate::engine::Executor;
use crate::engine::{AnyThread, Driver, Engine, Machine, Start, wake};
use crate::link::Link;
use crate::vocabulary::linking::PROBES;
use crate::vocabulary::{
    AfterPoll, Arrival, Caller, Error, Event, HOSTED, Handle, Instant, Intent, Outgoing, Result,
    Scratch, Wanted,
};

/// What is left to do once the lock is free.
struct Deferred {
    spent: Option<Waker>,
    wants_waker: bool,
    must_wake: bool,
}

impl Deferred {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn after(machine: &mut Machine<'_>, ends_turn: bool) -> Self {
        if ends_turn {
            machine.end_turn();
        }
        let (wants_waker, table) = (machine.wants_waker, &mut *machine.matching.table.state);
        Self { spent: table.spent.take(), wants_waker, must_wake: ends_turn && table.has_woken() }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn finish(self, driver: &impl Driver, handle: Handle, waker: &Waker) {
        drop(self.spent);
        if let (true, Handle::Started(id)) = (self.wants_waker, handle)
            && !driver.is_own(waker)
        {
            register(driver, id, waker.clone());
        }
        if self.must_wake {
            wake(driver, driver.with_engine(Engine::take_wakers));
        }
    }
}

#[inline(never)]
fn register(driver: &impl Driver, id: u32, waker: Waker) {
    if let Some(due) = driver.with_engine(|engine| engine.operations().register(id, waker)) {
        due.wake();
    }
}

#[inline(always)]
fn poll<T: Copy>(
    driver: &impl Driver,
    handle: &mut Handle,
    caller: &Caller<'_>,
    step: impl FnOnce(&mut Machine<'_>, &mut Handle) -> Poll<Result<T>>,
) -> Poll<Result<T>> {
    if !HOSTED {
        return poll_on_board(driver, handle, caller, step);
    }
    let mut failure = None;
    let (outcome, deferred) = driver.with_engine(
        #[cfg_attr(not(target_os = "none"), inline(always))]
        |engine| {
            let machine = &mut engine.machine();
            let outcome = set_aside(step(machine, handle), &mut failure);
            (
                outcome,
                Deferred::after(machine, caller.after_poll == AfterPoll::End && outcome.is_ready()),
            )
        },
    );
    deferred.finish(driver, *handle, caller.waker);
    match (outcome, &failure) {
        (Poll::Ready(Some(value)), _) => Poll::Ready(Ok(value)),
        (_, Some(error)) => Poll::Ready(Err(*error)),
        _ => Poll::Pending,
    }
}

/// To set an error aside saves time, and costs flash.
#[inline(always)]
fn poll_on_board<T>(
    driver: &impl Driver,
    handle: &mut Handle,
    caller: &Caller<'_>,
    step: impl FnOnce(&mut Machine<'_>, &mut Handle) -> Poll<Result<T>>,
) -> Poll<Result<T>> {
    let mut deferred = Deferred { spent: None, wants_waker: false, must_wake: false };
    let outcome = driver.with_engine(|engine| {
        let machine = &mut engine.machine();
        let outcome = step(machine, handle);
        deferred =
            Deferred::after(machine, caller.after_poll == AfterPoll::End && outcome.is_ready());
        outcome
    });
    deferred.finish(driver, *handle, caller.waker);
    outcome
}

#[inline(always)]
fn set_aside<T>(outcome: Poll<Result<T>>, failure: &mut Option<Error>) -> Poll<Option<T>> {
    match outcome {
        Poll::Ready(Ok(value)) => Poll::Ready(Some(value)),
        Poll::Pending => Poll::Pending,
        Poll::Ready(Err(error)) => {
            *failure = Some(error);
            Poll::Ready(None)
        }
    }
}

#[cfg_attr(not(target_os = "none"), inline(never))]
fn send_slowly(
    driver: &impl Driver,
    handle: &mut Handle,
    outgoing: &Outgoing,
    payload: &[u8],
    caller: &Caller<'_>,
) -> Poll<Result<()>> {
    poll(driver, handle, caller, |machine, handle| machine.send(handle, outgoing, payload, caller))
}

#[cfg_attr(not(target_os = "none"), inline(never))]
fn receive_slowly(
    driver: &impl Driver,
    handle: &mut Handle,
    wanted: &Wanted,
    buffer: &mut [u8],
    caller: &Caller<'_>,
) -> Poll<Result<Arrival>> {
    poll(driver, handle, caller, |machine, handle| machine.receive(handle, wanted, buffer, caller))
}

/// Gives nothing if the poll has to go on.
#[inline(always)]
fn start_receive(
    driver: &impl Driver,
    handle: &mut Handle,
    wanted: &Wanted,
    buffer: Option<&mut [u8]>,
    caller: &Caller<'_>,
) -> Option<Poll<Arrival>> {
    let (source, taken) = (wanted.from?, buffer.is_some());
    let start = driver.with_engine(
        #[inline(always)]
        |engine| engine.start_receive(wanted, buffer, caller),
    );
    match start {
        Start::Found { message, must_flush } => {
            *handle = Handle::Finished;
            if must_flush {
                driver.flush();
            }
            Some(Poll::Ready(Arrival { source, envelope: message.repack(), taken }))
        }
        Start::Posted(id) => {
            *handle = Handle::Started(id);
            if !driver.is_own(caller.waker) {
                register(driver, id, caller.waker.clone());
            }
            Some(Poll::Pending)
        }
        Start::Not => None,
    }
}

#[inline(never)]
fn receive_anew(
    driver: &impl Driver,
    handle: &mut Handle,
    wanted: &Wanted,
    buffer: &mut [u8],
    caller: &Caller<'_>,
) -> Poll<Result<Arrival>> {
    match start_receive(driver, handle, wanted, Some(buffer), caller) {
        Some(Poll::Ready(arrival)) => Poll::Ready(Ok(arrival)),
        Some(Poll::Pending) => Poll::Pending,
        None => receive_slowly(driver, handle, wanted, buffer, caller),
    }
}

#[inline(never)]
fn receive_again(
    driver: &impl Driver,
    (handle, id): (&mut Handle, u32),
    wanted: &Wanted,
    buffer: &mut [u8],
    caller: &Caller<'_>,
) -> Poll<Result<Arrival>> {
    let arrival = driver.with_engine(
        #[inline(always)]
        |engine| engine.resume_receive(id, buffer),
    );
    match arrival {
        Some(Arrival { source, envelope, taken }) => {
            *handle = Handle::Finished;
            Poll::Ready(Ok(Arrival { source, envelope: envelope.repack(), taken }))
        }
        None => receive_slowly(driver, handle, wanted, buffer, caller),
    }
}

impl<D: Driver> Endpoint for D {
    fn send(
        &self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        payload: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let is_sent = HOSTED
            && *handle == Handle::Unstarted
            && self.with_engine(|engine| engine.start_send(outgoing, payload, caller.after_poll));
        if !is_sent {
            return send_slowly(self, handle, outgoing, payload, caller);
        }
        *handle = Handle::Finished;
        Poll::Ready(Ok(()))
    }

    fn receive(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        match *handle {
            Handle::Unstarted if HOSTED => receive_anew(self, handle, wanted, buffer, caller),
            Handle::Started(id) if HOSTED && caller.after_poll != AfterPoll::End => {
                receive_again(self, (handle, id), wanted, buffer, caller)
            }
            _ => receive_slowly(self, handle, wanted, buffer, caller),
        }
    }

    fn probe(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Result<Option<Arrival>>> {
        PROBES.enter();
        if HOSTED
            && (intent, *handle) == (Intent::Probe, Handle::Unstarted)
            && let Some(Poll::Ready(arrival)) = start_receive(self, handle, wanted, None, caller)
        {
            return Poll::Ready(Ok(Some(arrival)));
        }
        poll(self, handle, caller, |machine, handle| machine.probe(handle, wanted, intent, caller))
    }

    fn cancel(&self, id: u32) {
        let deferred = self.with_engine(|engine| {
            let machine = &mut engine.machine();
            machine.cancel(id);
            Deferred::after(machine, true)
        });
        deferred.finish(self, Handle::Finished, Waker::noop());
    }

    fn now(&self) -> Instant {
        self.with_engine(|engine| engine.link().now())
    }

    fn scratch(&self) -> &dyn Scratch {
        Driver::scratch(self)
    }

    fn fresh_number(&self) -> u32 {
        self.with_engine(|engine| engine.machine().fresh_number())
    }

    fn sleep(&self, handle: &mut Handle, until: Instant, caller: &Caller<'_>) -> Poll<Result<()>> {
        self.poll_region(handle, caller, &mut |machine, handle| {
            machine.wait(handle, (None, until), caller)
        })
    }

    fn progress(&self, may_wait: bool) -> bool {
        self.with_engine(|engine| engine.machine().progress(may_wait))
    }

    fn flush(&self) {
        let end = |engine: &mut Engine<_, _>| {
            (!engine.end_quiet_turn()).then(|| Deferred::after(&mut engine.machine(), true))
        };
        if let Some(deferred) = self.with_engine(end) {
            deferred.finish(self, Handle::Finished, Waker::noop());
        }
    }

    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        Driver::block(self, poll)
    }

    fn extension(&self) -> Option<&dyn Extension> {
        Some(self)
    }
}

impl<D: Driver> Extension for D {
    fn wait_for(&self, handle: &mut Handle, event: Event, caller: &Caller<'_>) -> Poll<Result<()>> {
        let what = (Some(event), Instant::NEVER);
        self.poll_region(handle, caller, &mut |machine, handle| machine.wait(handle, what, caller))
    }

    fn poll_region(
        &self,
        handle: &mut Handle,
        caller: &Caller<'_>,
        step: RegionPoll<'_>,
    ) -> Poll<Result<()>> {
        poll(self, handle, caller, |machine, handle| {
            let outcome = step(machine, handle);
            self.note_regions(machine.has_urgent_regions());
            outcome
        })
    }

    #[cfg(not(target_os = "none"))]
    fn moved(&self, id: u32) -> Moved {
        self.with_engine(|engine| {
            let (done, len) = engine.machine().matching.entry(id).moved();
            Moved { done, len }
        })
    }

    #[cfg(not(target_os = "none"))]
    fn take_woken(&self, set: usize, indices: &mut [usize]) -> usize {
        self.with_engine(|engine| engine.operations().take_woken(set, indices))
    }

    #[cfg(not(target_os = "none"))]
    fn deliver(
        &self,
        set: usize,
        expected: (crate::Rank, bool),
        sink: crate::vocabulary::Sink<'_>,
    ) {
        self.with_engine(
            #[inline(always)]
            |engine| engine.lend().matching.deliver(set, expected, sink),
        );
    }

    fn with_machine(&self, action: &mut dyn Action) {
        self.with_engine(|engine| {
            let machine = &mut engine.machine();
            action.act(machine);
            machine.spread_changes();
            self.note_regions(machine.has_urgent_regions());
        });
    }

    #[cfg(not(target_os = "none"))]
    fn note_begin(
        &self,
        context: crate::vocabulary::Context,
        latest: &super::Counter,
        call: &crate::Call,
    ) -> Option<u32> {
        self.with_engine(|engine| {
            let number = latest.get().wrapping_add(1);
            engine.lend().audit().note_begin(context, number, call).then(|| latest.set(number))?;
            Some(number)
        })
    }

    #[cfg(not(target_os = "none"))]
    fn note_end(&self, (context, number): Name) -> bool {
        self.with_engine(|engine| engine.lend().audit().note_end(context, number))
    }

    fn any_thread(&self) -> Option<&dyn AnyThread> {
        Driver::any_thread(self)
    }

    #[cfg(feature = "std")]
    fn executor(&self) -> Option<&Executor> {
        Driver::executor(self)
    }

    fn watch(&self, waker: &Waker, is_request: bool) {
        if !is_request {
            Driver::watch(self, waker);
        }
    }

    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        if poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.give_way();
        }
    }
}
