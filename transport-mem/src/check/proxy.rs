//! The endpoint that a checked program talks to.
//!
//! It passes everything on to a real engine, and controls only the timing. A receive is held back
//! until a step gives it a source, a send waits for its receive unless a step will buffer it, and
//! a result is kept from the program until a step releases it.

use std::cell::{RefCell, RefMut};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use convoke_core::endpoint::{
    Arrival, Caller, Endpoint, Handle, Intent, Outgoing, Profile, Scratch, Wanted,
};
use convoke_core::internals::{
    self, Action, AnyThread, Executor, Extension, Machine, Moved, Owned, RegionPoll, Transfer,
};
use convoke_core::{Comm, Error, Instant, Limit, Rank, Result};
use convoke_heap::HeapScratch;

use super::run::{Buffering, Node};
use super::state::{Activity, Kind, Mishap, Operation, Outcome, Past, Stage, State};
use super::step::{Id, Ranks};
use super::trace::Event;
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
    pub(super) buffering: Buffering,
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

    fn id(&self, serial: u32) -> Id {
        Id { rank: self.rank, serial: serial as usize }
    }

    /// For polling the engine.
    fn caller(&self) -> Caller<'_> {
        Caller::new(&self.alarm.waker)
    }

    fn start(&self, state: &mut State, kind: Kind, payload: &[u8]) -> Id {
        let member = &mut state.members[self.rank];
        let id = Id { rank: self.rank, serial: member.operations.len() };
        let mut operation = Operation {
            kind,
            call: None,
            stage: Stage::Running,
            handle: Handle::Unstarted,
            outcome: None,
            message: None,
            is_matched: false,
            seen_by: usize::MAX,
            is_eager: false,
            waker: None,
            place: self.caller().place,
            is_racing: false,
            round: 0,
            is_attended: true,
            is_joined: false,
            is_hasty: Some(false),
            past: member.past.clone(),
            since: member.clock,
        };
        let collective = operation.collective();
        operation.call =
            collective.and_then(|(context, number)| self.machine(|it| it.call_of(context, number)));
        match (member.strands.iter().find(|(strand, _)| Some(*strand) == collective), collective) {
            (Some((_, past)), _) => operation.past.clone_from(past),
            (None, Some(strand)) => {
                member.strands.push((strand, member.past.clone()));
                state.events.push(Event::Started(id));
            }
            (None, None) if matches!(kind, Kind::Agreement) => {
                state.effects.disturbs = Ranks::ALL;
                state.events.push(Event::Started(id));
            }
            (None, None) if operation.wanted().is_some() => operation.stage = Stage::Held,
            (None, None) => state.events.extend(operation.outgoing().map(|_| Event::Started(id))),
        }
        let mut hasher = DefaultHasher::new();
        (self.rank, operation.selector(), payload).hash(&mut hasher);

        let outgoing = operation.outgoing().copied();
        member.operations.push(operation);
        member.live.push(id.serial);
        member.has_moved = true;
        state.record(hasher.finish());
        if let Some(Outgoing { to, envelope, .. }) = outgoing {
            let (from, past) = (Rank(self.rank as u32), state.get(id).past.clone());
            state.members[to.index()].mail.push(id);
            state.announce((self.rank, to.index()), &past, |l| l.wanted.selects(from, &envelope));
        }
        id
    }

    /// One poll of any operation. `advance` polls the engine's side of it.
    fn poll(
        &self,
        (handle, caller): (&mut Handle, &Caller<'_>),
        (kind, payload): (Kind, &[u8]),
        advance: impl FnOnce(&mut Operation, Id) -> Poll<Outcome>,
    ) -> Poll<Outcome> {
        let state = &mut *self.state.borrow_mut();
        if state.is_over || state.members[self.rank].activity == Activity::Crashed {
            return Poll::Pending;
        }
        let id = match *handle {
            Handle::Started(serial) => self.id(serial),
            // The engine cannot count the receives that are held back.
            _ if state.members[self.rank].live.len() >= self.operations => {
                *handle = Handle::Finished;
                return Poll::Ready(Err(Error::Exhausted(Limit::Operations)));
            }
            _ => self.start(state, kind, payload),
        };
        let member = &mut state.members[self.rank];
        let operation = &mut member.operations[id.serial];
        member.has_polled |= std::mem::replace(&mut operation.round, member.round) != member.round;
        (operation.place, operation.is_racing) = (caller.place, caller.racing);
        if operation.outcome.is_none()
            && matches!(operation.stage, Stage::Running | Stage::Released)
            && let Poll::Ready(outcome) = advance(operation, id)
        {
            operation.outcome = Some(outcome);
        }
        match operation.outcome.filter(|_| operation.stage == Stage::Released) {
            Some(outcome) => {
                *handle = Handle::Finished;
                reveal(state, id, &outcome);
                Poll::Ready(outcome)
            }
            None => {
                (*handle, operation.waker) =
                    (Handle::Started(id.serial as u32), Some(caller.waker.clone()));
                Poll::Pending
            }
        }
    }

    fn agree(&self, handle: &mut Handle, caller: &Caller<'_>) -> Poll<Result<()>> {
        let advance = |wait: &mut Operation, _| {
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

    /// Lets a step decide whether the operation was matched just before it is dropped.
    fn linger(&self, id: Id) {
        let mut state = self.state.borrow_mut();
        let operation = state.get(id);
        let may_match = match operation.wanted() {
            Some((_, intent)) => operation.stage == Stage::Held && intent == Intent::Receive,
            None => {
                operation.outgoing().is_some()
                    && operation.collective().is_none()
                    && !operation.is_matched
            }
        };
        if operation.is_hasty == Some(true) {
            let what = "drops an operation that it has polled once, and that might have been \
                        complete at once: use `test`";
            state.mishap.get_or_insert(Mishap::Uncheckable { rank: self.rank, what });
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

fn retire(state: &mut State, id: Id) {
    state.record(id.serial as u64);
    let member = &mut state.members[id.rank];
    member.live.retain(|&serial| serial != id.serial);
    member.has_moved = true;
    let operation = &mut member.operations[id.serial];
    (operation.stage, operation.waker, operation.is_attended) = (Stage::Gone, None, false);
    let to = operation.outgoing().map(|outgoing| outgoing.to.index());
    if to.is_none_or(|to| !state.members[to].mail.contains(&id)) {
        state.get_mut(id).past = Past::new();
    }
}

/// The program is given an operation's result.
fn reveal(state: &mut State, id: Id, outcome: &Outcome) {
    retire(state, id);
    let operation = state.get(id);
    let (message, selector) = (operation.message, operation.selector());
    let (is_collective, is_joined) = (operation.collective().is_some(), operation.is_joined);
    let is_refused = match (operation.wanted(), outcome) {
        (Some((_, Intent::TryProbe)), Ok(None)) => return,
        (Some((_, Intent::Receive)), Ok(Some(arrival))) => !arrival.taken,
        _ => outcome.is_err(),
    };
    match message {
        Some(message) if state.get(id).is_matched => state.discard(message),
        Some(message) => {
            let next = state.members[id.rank].operations.len();
            let send = state.get_mut(message);
            send.seen_by = send.seen_by.min(next);
        }
        None if is_refused => state.discard(id),
        _ => {}
    }
    if is_refused && is_joined {
        state.effects.disturbs |= Ranks::only(id.rank);
    }
    if is_refused && is_collective {
        state.spoil();
    }
    if outcome.is_err() || !is_collective && message.is_some() {
        state.events.push(Event::Ended(id));
    }
    let member = &mut state.members[id.rank];
    member.setbacks.retain(|setback| setback.selector != selector);
    member.idleness = if selector.is_some() { 0 } else { member.idleness };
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
        let advance = |send: &mut Operation, id| {
            let is_first = send.handle == Handle::Unstarted;
            send.is_eager |= is_first && self.buffering.covers(id);
            let synchronous = outgoing.synchronous || !send.is_eager;
            let outgoing = Outgoing { synchronous, ..*outgoing };
            let outcome = self.engine.send(&mut send.handle, &outgoing, payload, &self.caller());
            if self.buffering == Buffering::All {
                send.is_eager = false;
                if is_first && outcome == Poll::Ready(Ok(())) {
                    send.stage = Stage::Released;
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
        let advance = |receive: &mut Operation, _| {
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
        let advance = |probe: &mut Operation, _| match self.engine.probe(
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
            (handle, caller),
            (Kind::Transfer(Transfer::Receive(*wanted, own)), &[]),
            advance,
        );
        if let (Some(_), Some(mut state)) = (matched, self.live_state()) {
            state.members[self.rank].has_moved = true;
        }
        matched.map_or(outcome, |arrival| Poll::Ready(Ok(Some(arrival))))
    }

    fn cancel(&self, serial: u32) {
        let id = self.id(serial);
        if self.live_state().is_some() {
            self.linger(id);
        }
        let Some(mut state) = self.live_state() else { return };
        retire(&mut state, id);
        let operation = state.get(id);
        let (message, is_collective) = (operation.message, operation.collective().is_some());
        let (dependant, is_matched) = (operation.dependant(), operation.is_matched);
        if let Handle::Started(entry) = operation.handle {
            self.engine.cancel(entry);
        }
        if operation.transfer().is_some() && !is_collective {
            state.events.push(Event::Dropped(id));
        }
        match message.filter(|_| is_matched) {
            // A buffered message goes to the next receive.
            Some(message) if state.get(message).outcome.is_some_and(|sent| sent.is_ok()) => {
                state.get_mut(message).is_matched = false;
            }
            Some(message) => state.discard(message),
            None => state.discard(id),
        }
        match is_collective {
            true => state.spoil(),
            false => state.effects.disturbs |= dependant,
        }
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
        self.poll((handle, caller), (Kind::Timer(until), &[]), |_, _| Poll::Pending).map_ok(drop)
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

    fn poll_region(&self, _: &mut Handle, _: &Caller<'_>, _: RegionPoll<'_>) -> Poll<Result<()>> {
        let what = "uses a window or shared memory, which only the simulator runs";
        self.state.borrow_mut().mishap.get_or_insert(Mishap::Uncheckable { rank: self.rank, what });
        Poll::Pending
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

    fn watch(&self, waker: &Waker, is_request: bool) {
        let member = &mut self.state.borrow_mut().members[self.rank];
        // The program can see at any time whether a request has ended, so that races with all else.
        member.awaited +=
            u32::from(std::mem::take(&mut member.has_polled)) << u32::from(is_request);
        for &serial in &member.live {
            let operation = &mut member.operations[serial];
            if !is_request {
                operation.is_hasty.iter_mut().for_each(|hasty| *hasty = true);
            } else if operation.waker.as_ref().is_some_and(|its| its.data() == waker.data()) {
                // Whoever drops a request never sees its result.
                operation.is_hasty = None;
            }
        }
    }

    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        self.block_within_program(poll, Activity::Testing);
    }
}
