//! The endpoint that a checked program talks to.
//!
//! It passes everything on to a real engine, and controls only the timing. A receive is held back
//! until a step gives it a source, a send waits for its receive unless a step will buffer it, and
//! a result is kept from the program until a step releases it.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use convoke_core::endpoint::{
    Arrival, Caller, Endpoint, Handle, Intent, Outgoing, Profile, Scratch, Wanted,
};
use convoke_core::internals::{
    self, Action, AnyThread, Executor, Extension, Inspector, Machine, Moved, Owned, RegionPoll,
    Transfer,
};
use convoke_core::{Comm, Error, Instant, Limit, Rank, Result};
use convoke_heap::HeapScratch;

use super::operations::POLLED_ONCE;
use super::run::Node;
use super::setup::{Buffering, digest};
use super::state::{Activity, Kind, Operation, OperationStage, Outcome, State};
use super::step::{Id, Ranks};
use super::waiting::Alarm;

/// What it takes to look at the clock, so that a loop which watches it comes to an end.
const GLANCE: Duration = Duration::from_micros(1);

pub(super) struct Proxy {
    pub(super) rank: usize,
    pub(super) state: Rc<RefCell<State>>,
    pub(super) engine: Node,
    pub(super) scratch: Rc<HeapScratch>,
    pub(super) executor: Executor,
    /// The limit of that name.
    pub(super) operations: usize,
    pub(super) alarm: Rc<Alarm>,
}

impl Proxy {
    pub(super) fn world(self: &Rc<Self>, profile: Profile) -> Comm<'static> {
        let size = self.state.borrow().members.len() as u32;
        let world = Comm::over(&**self, Rank(self.rank as u32), size, profile)
            .expect("the profile is made of the limits");
        internals::owning(&world, Owned::on_this_thread(self.clone()))
    }

    fn machine<R>(&self, action: impl FnMut(&mut Machine<'_>) -> R) -> R {
        (&self.engine as &dyn Extension).engine(action)
    }

    pub(super) fn id(&self, serial: u32) -> Id {
        Id { rank: self.rank, serial: serial as usize }
    }

    /// For polling the engine.
    fn caller(&self) -> Caller<'_> {
        Caller::new(&self.alarm.waker)
    }

    pub(super) fn start(&self, state: &mut State, kind: Kind, payload: u64) -> Id {
        let id = state.start(self.rank, kind, payload);
        let call = |(context, number)| self.machine(|machine| machine.call_of(context, number));
        state.get_mut(id).call = state.get(id).collective().and_then(call);
        id
    }

    /// One poll of any operation. `advance` polls the engine's side of it.
    pub(super) fn poll(
        &self,
        (handle, caller): (&mut Handle, &Caller<'_>),
        (kind, payload): (Kind, &[u8]),
        advance: impl FnOnce(&mut Operation, Id, &Buffering) -> Poll<Outcome>,
    ) -> Poll<Outcome> {
        let state = &mut *self.state.borrow_mut();
        if state.is_over || state.members[self.rank].activity == Activity::Crashed {
            return Poll::Pending;
        }
        let member = &state.members[self.rank];
        let id = match *handle {
            Handle::Started(serial) => self.id(serial),
            // The engine cannot count the receives that are held back.
            _ if member.live.len() - member.requests.len() >= self.operations => {
                *handle = Handle::Finished;
                return Poll::Ready(Err(Error::Exhausted(Limit::Operations)));
            }
            _ => self.start(state, kind, digest(payload)),
        };
        state.attend(id, caller);
        let operation = &mut state.members[self.rank].operations[id.serial];
        if operation.outcome.is_none()
            && matches!(operation.stage, OperationStage::Running | OperationStage::Released)
            && let Poll::Ready(outcome) = advance(operation, id, &state.setup.buffering)
        {
            let is_futile = operation.is_futile;
            state.get_mut(id).outcome = Some(state.commit(id, outcome));
            if !is_futile {
                state.note_move(id);
            }
        }
        let outcome = state.reveal(id);
        *handle =
            if outcome.is_some() { Handle::Finished } else { Handle::Started(id.serial as u32) };
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    fn agree(&self, handle: &mut Handle, caller: &Caller<'_>) -> Poll<Result<()>> {
        let advance = |wait: &mut Operation, _, _: &_| {
            self.engine
                .wait_for(&mut wait.handle, internals::Event::Verdict, &self.caller())
                .map_ok(|()| None)
        };
        let outcome = self.poll((handle, caller), (Kind::Agreement, &[]), advance);
        if outcome.is_ready() {
            // No wildcard reports those that are voted out.
            let mut kept = Vec::new();
            self.machine(|machine| machine.survivors(&mut |rank| kept.push(rank)));
            let out =
                (0..Ranks::LIMIT).filter(|rank| !kept.contains(rank)).map(|rank| rank as usize);
            self.state.borrow_mut().members[self.rank].reported |= Ranks::of(out);
        }
        outcome.map_ok(drop)
    }

    /// Lets a step decide how far the operation had got just before it is dropped.
    fn linger(&self, id: Id) {
        let mut state = self.state.borrow_mut();
        let operation = state.get(id);
        let may_match = match operation.wanted() {
            Some((_, intent)) => {
                let matched = operation.message.filter(|_| operation.is_matched);
                operation.stage == OperationStage::Held && intent == Intent::Receive
                    || matched.is_some_and(|message| state.may_lose(message))
            }
            None => {
                operation.outgoing().is_some()
                    && operation.collective().is_none()
                    && !operation.is_matched
            }
        };
        if operation.is_just_awaited == Some(true) {
            state.give_up(self.rank, POLLED_ONCE);
        } else if may_match && !std::thread::panicking() {
            state.members[self.rank].round += 1;
            drop(state);
            self.pause(Activity::Dropping(id.serial));
        }
    }

    /// The state, unless nothing that this rank does matters any more.
    pub(super) fn live_state(&self) -> Option<RefMut<'_, State>> {
        let state = self.state.borrow_mut();
        (!state.is_over && state.members[self.rank].activity != Activity::Crashed).then_some(state)
    }
}

fn arrival(outcome: Outcome) -> Result<Arrival> {
    outcome?.ok_or(Error::Usage("the checker ended a receive that has no message"))
}

impl Endpoint for Proxy {
    fn send(
        &self,
        handle: &mut Handle,
        outgoing: &Outgoing,
        payload: &[u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        let advance = |send: &mut Operation, id, buffering: &Buffering| {
            let is_first = send.handle == Handle::Unstarted;
            send.is_eager |=
                is_first && buffering.covers(id) && self.machine(|it| it.may_buffer(outgoing));
            if std::mem::replace(&mut send.offset, outgoing.offset) != outgoing.offset {
                send.hashes.content = digest((send.hashes.content, payload));
            }
            let synchronous = outgoing.synchronous || !send.is_eager;
            let outgoing = Outgoing { synchronous, ..*outgoing };
            let outcome = self.engine.send(&mut send.handle, &outgoing, payload, &self.caller());
            if *buffering == Buffering::All {
                send.is_eager = false;
                if is_first && outcome == Poll::Ready(Ok(())) {
                    send.stage = OperationStage::Released;
                }
            }
            outcome.map_ok(|()| None)
        };
        let kind = Kind::Transfer(Transfer::Send(*outgoing));
        self.poll((handle, caller), (kind, payload), advance).map_ok(drop)
    }

    fn receive(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: &Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let advance = |receive: &mut Operation, _, _: &_| {
            self.engine.receive(&mut receive.handle, wanted, buffer, &self.caller()).map_ok(Some)
        };
        let kind = Kind::Transfer(Transfer::Receive(*wanted, Intent::Receive));
        self.poll((handle, caller), (kind, &[]), advance).map(arrival)
    }

    fn probe(
        &self,
        handle: &mut Handle,
        wanted: &Wanted,
        intent: Intent,
        caller: &Caller<'_>,
    ) -> Poll<Outcome> {
        // A matched probe is the first half of a receive.
        let (own, engines) =
            if intent.takes() { (Intent::Receive, intent) } else { (intent, Intent::Probe) };
        let mut matched = None;
        let advance = |probe: &mut Operation, _, _: &_| match self.engine.probe(
            &mut probe.handle,
            wanted,
            engines,
            &self.caller(),
        ) {
            Poll::Ready(Ok(Some(arrival))) if arrival.taken => {
                matched = Some(arrival);
                Poll::Pending
            }
            other => other,
        };
        let outcome = self.poll(
            (&mut *handle, caller),
            (Kind::Transfer(Transfer::Receive(*wanted, own)), &[]),
            advance,
        );
        if let (Some(arrival), Handle::Started(serial), Some(mut state)) =
            (matched, *handle, self.live_state())
        {
            state.members[self.rank].has_moved = true;
            state.refute_join(self.rank);
            state.note_result(self.id(serial), &Ok(Some(arrival)));
        }
        matched.map_or(outcome, |arrival| Poll::Ready(Ok(Some(arrival))))
    }

    fn cancel(&self, serial: u32) {
        let id = self.id(serial);
        if self.live_state().is_some() {
            self.linger(id);
        }
        let Some(mut state) = self.live_state() else { return };
        if let Handle::Started(entry) = state.get(id).handle {
            self.engine.cancel(entry);
        }
        state.cancel(id);
    }

    fn now(&self) -> Instant {
        let clock = &mut self.state.borrow_mut().members[self.rank].clock;
        *clock = *clock + GLANCE;
        *clock
    }

    fn scratch(&self) -> &dyn Scratch {
        &*self.scratch
    }

    fn fresh_number(&self) -> u32 {
        self.engine.fresh_number()
    }

    fn sleep(&self, handle: &mut Handle, until: Instant, caller: &Caller<'_>) -> Poll<Result<()>> {
        if until == Instant::ZERO {
            // Nobody is timed here, so nobody needs a turn.
            caller.waker.wake_by_ref();
            *handle = Handle::Finished;
            return Poll::Ready(Ok(()));
        }
        self.poll((handle, caller), (Kind::Timer(until), &[]), |_, _, _| Poll::Pending).map_ok(drop)
    }

    fn block(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        self.block_within_program(poll, Activity::Waiting);
        Ok(())
    }

    fn extension(&self) -> Option<&dyn Extension> {
        Some(self)
    }
}

impl Extension for Proxy {
    fn wait_for(
        &self,
        handle: &mut Handle,
        event: internals::Event,
        caller: &Caller<'_>,
    ) -> Poll<Result<()>> {
        if event == internals::Event::Verdict {
            return self.agree(handle, caller);
        }
        // Nor does anybody need warning of an absence.
        self.sleep(handle, Instant::ZERO, caller)
    }

    fn poll_region(
        &self,
        handle: &mut Handle,
        caller: &Caller<'_>,
        poll: RegionPoll<'_>,
    ) -> Poll<Result<()>> {
        let Some((access, operands)) = self.state.borrow_mut().regions.polled.take() else {
            return self.engine.poll_region(handle, caller, poll);
        };
        let advance = |access: &mut Operation, _, _: &_| {
            self.engine.poll_region(&mut access.handle, caller, poll).map_ok(|()| None)
        };
        let kind = (Kind::Access(access), &operands.to_le_bytes()[..]);
        self.poll((handle, caller), kind, advance).map_ok(drop)
    }

    fn entry(&self, serial: u32) -> Option<u32> {
        match self.live_state()?.get(self.id(serial)).handle {
            Handle::Started(entry) => Some(entry),
            _ => None,
        }
    }

    fn moved(&self, serial: u32) -> Moved {
        let state = self.state.borrow();
        let operation = state.get(self.id(serial));
        match (operation.handle, operation.outgoing()) {
            (Handle::Started(entry), _) => self.engine.moved(entry),
            (_, Some(outgoing)) => {
                Moved { done: outgoing.envelope.len, len: outgoing.envelope.len }
            }
            (_, None) => Moved { done: 0, len: 0 },
        }
    }

    /// All that have not been polled in this round, since that is how the checker learns of them.
    fn take_woken(&self, set: usize, indices: &mut [usize]) -> usize {
        let member = &mut self.state.borrow_mut().members[self.rank];
        let mut count = 0;
        for &serial in &member.live {
            let operation = &mut member.operations[serial];
            if operation.place.set == set
                && operation.round != member.round
                && count < indices.len()
            {
                indices[count] = operation.place.index;
                (operation.place, count) = (self.caller().place, count + 1);
            }
        }
        count
    }

    fn with_machine(&self, action: &mut dyn Action) {
        self.engine.with_machine(action);
    }

    fn any_thread(&self) -> Option<&dyn AnyThread> {
        None
    }

    fn executor(&self) -> Option<&Executor> {
        Some(&self.executor)
    }

    fn inspector(&self) -> Option<&dyn Inspector> {
        Some(self)
    }

    fn watch(&self, waker: &Waker, is_request: bool) {
        let state = &mut *self.state.borrow_mut();
        let (races, member) = (state.setup.refinements.steps_race, &mut state.members[self.rank]);
        let polling = &mut member.polling;
        polling.has_request |= is_request && races;
        polling.awaited +=
            u32::from(std::mem::take(&mut polling.has_polled)) << u32::from(is_request && races);
        for &serial in &member.live {
            let operation = &mut member.operations[serial];
            if !is_request {
                operation.is_just_awaited.iter_mut().for_each(|it| *it = true);
            } else if operation.waker.as_ref().is_some_and(|its| its.data() == waker.data()) {
                // Whoever drops a request never sees its result.
                operation.is_just_awaited = None;
            }
        }
    }

    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        // A result that is held would never be missed.
        self.state.borrow_mut().refute_join(self.rank);
        self.block_within_program(poll, Activity::Testing);
    }
}
