//! The endpoint that a checked program talks to.
//!
//! It passes everything on to a real engine, and controls only the timing. A receive is held back
//! until a step gives it a source, a send waits for its receive unless a step will buffer it, and
//! a result is kept from the program until a step releases it.

use std::cell::{RefCell, RefMut};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use convoke_core::internals::{
    AnyThread, Arrival, Caller, Condition, Endpoint, Intent, Machine, Outgoing, Part, RegionPoll,
    Ticket, Transfer, Wanted,
};
use convoke_core::transport::Scratch;
use convoke_core::{Error, Instant, Limit, Rank, Result};

use super::fiber::Pause;
use super::run::Buffering;
use super::state::{Activity, Kind, Mishap, Operation, Outcome, Past, Stage, State};
use super::step::{Id, Ranks};
use super::trace::Event;
use super::waiting::Alarm;

/// What it takes to look at the clock, so that a loop which watches it comes to an end.
const GLANCE: Duration = Duration::from_micros(1);

pub(super) struct Proxy<'a> {
    pub(super) rank: usize,
    pub(super) state: &'a RefCell<State>,
    pub(super) engine: &'a dyn Endpoint,
    pub(super) scratch: &'a dyn Scratch,
    /// The limit of that name.
    pub(super) operations: usize,
    pub(super) buffering: &'a Buffering,
    pub(super) alarm: &'a Alarm,
    pub(super) pause: &'a Pause,
}

impl Proxy<'_> {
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
            stage: Stage::Running,
            ticket: Ticket::Unstarted,
            outcome: None,
            message: None,
            is_matched: false,
            is_streaming: false,
            seen_by: usize::MAX,
            is_eager: false,
            waker: None,
            group: self.caller().group,
            is_racing: false,
            round: 0,
            is_attended: true,
            is_joined: false,
            is_hasty: Some(false),
            past: member.past.clone(),
            since: member.clock,
        };
        let collective = operation.collective();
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
        (ticket, caller): (&mut Ticket, Caller<'_>),
        (kind, payload): (Kind, &[u8]),
        advance: impl FnOnce(&mut Operation, Id) -> Poll<Outcome>,
    ) -> Poll<Outcome> {
        let state = &mut *self.state.borrow_mut();
        if state.is_over || state.members[self.rank].activity == Activity::Crashed {
            return Poll::Pending;
        }
        let id = match *ticket {
            Ticket::Started(serial) => self.id(serial),
            // The engine cannot count the receives that are held back.
            _ if state.members[self.rank].live.len() >= self.operations => {
                *ticket = Ticket::Finished;
                return Poll::Ready(Err(Error::Exhausted(Limit::Operations)));
            }
            _ => self.start(state, kind, payload),
        };
        let member = &mut state.members[self.rank];
        let operation = &mut member.operations[id.serial];
        member.has_polled |= std::mem::replace(&mut operation.round, member.round) != member.round;
        (operation.group, operation.is_racing) = (caller.group, caller.racing);
        if operation.outcome.is_none()
            && matches!(operation.stage, Stage::Running | Stage::Released)
            && let Poll::Ready(outcome) = advance(operation, id)
        {
            operation.outcome = Some(outcome);
        }
        match operation.outcome.filter(|_| operation.stage == Stage::Released) {
            Some(outcome) => {
                *ticket = Ticket::Finished;
                reveal(state, id, &outcome);
                Poll::Ready(outcome)
            }
            None => {
                (*ticket, operation.waker) =
                    (Ticket::Started(id.serial as u32), Some(caller.waker.clone()));
                Poll::Pending
            }
        }
    }

    fn agree(&self, ticket: &mut Ticket, caller: Caller<'_>) -> Poll<Result<()>> {
        let advance = |wait: &mut Operation, _| {
            self.engine
                .wait_for(&mut wait.ticket, Condition::Verdict, self.caller())
                .map_ok(|()| None)
        };
        let outcome = self.poll((ticket, caller), (Kind::Agreement, &[]), advance);
        if outcome.is_ready() {
            // No wildcard reports those that are voted out.
            let kept: Vec<_> = self.engine.engine(|machine| machine.survivors().collect());
            let out =
                (0..Ranks::LIMIT).filter(|rank| !kept.contains(rank)).map(|rank| rank as usize);
            self.state.borrow_mut().members[self.rank].reported |= Ranks::of(out);
        }
        outcome.map_ok(drop)
    }

    fn engine_entry(&self, serial: u32) -> Option<u32> {
        match self.state.borrow().get(self.id(serial)).ticket {
            Ticket::Started(entry) => Some(entry),
            _ => None,
        }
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
        (Some((_, Intent::Peek)), Ok(None)) => return,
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

impl Endpoint for Proxy<'_> {
    fn send(
        &self,
        ticket: &mut Ticket,
        outgoing: &Outgoing,
        part: Part<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        let advance = |send: &mut Operation, id| {
            let is_first = send.ticket == Ticket::Unstarted;
            send.is_eager |= is_first && self.buffering.covers(id);
            let synchronous = outgoing.synchronous || !send.is_eager;
            let outgoing = Outgoing { synchronous, ..*outgoing };
            let outcome = self.engine.send(&mut send.ticket, &outgoing, part, self.caller());
            if *self.buffering == Buffering::All {
                send.is_eager = false;
                if is_first && outcome == Poll::Ready(Ok(())) {
                    send.stage = Stage::Released;
                }
            }
            outcome.map_ok(|()| None)
        };
        let kind = Kind::Transfer(Transfer::Send(*outgoing));
        self.poll((ticket, caller), (kind, part.bytes), advance).map_ok(drop)
    }

    fn receive(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        buffer: &mut [u8],
        caller: Caller<'_>,
    ) -> Poll<Result<Arrival>> {
        let advance = |receive: &mut Operation, _| {
            self.engine.receive(&mut receive.ticket, wanted, buffer, self.caller()).map_ok(Some)
        };
        let kind = Kind::Transfer(Transfer::Receive(*wanted, Intent::Receive));
        self.poll((ticket, caller), (kind, &[]), advance).map(arrival)
    }

    fn probe(
        &self,
        ticket: &mut Ticket,
        wanted: &Wanted,
        intent: Intent,
        caller: Caller<'_>,
    ) -> Poll<Outcome> {
        let advance = |probe: &mut Operation, _| {
            self.engine.probe(&mut probe.ticket, wanted, Intent::Probe, self.caller())
        };
        let kind = Kind::Transfer(Transfer::Receive(*wanted, intent));
        self.poll((ticket, caller), (kind, &[]), advance)
    }

    fn wait_for(
        &self,
        ticket: &mut Ticket,
        condition: Condition,
        caller: Caller<'_>,
    ) -> Poll<Result<()>> {
        if condition == Condition::Verdict {
            return self.agree(ticket, caller);
        }
        let Condition::Time(at) = condition else {
            // Nobody is timed here, so nobody needs a turn, or warning of an absence.
            *ticket = Ticket::Finished;
            return Poll::Ready(Ok(()));
        };
        self.poll((ticket, caller), (Kind::Timer(at), &[]), |_, _| Poll::Pending).map_ok(drop)
    }

    fn poll_region(&self, _: &mut Ticket, _: RegionPoll<'_>) -> Poll<Result<()>> {
        let what = "uses a window or shared memory, which only the simulator runs";
        self.state.borrow_mut().mishap.get_or_insert(Mishap::Uncheckable { rank: self.rank, what });
        Poll::Pending
    }

    fn for_any_thread(&self) -> Option<&dyn AnyThread> {
        None
    }

    fn withdraw(&self, serial: u32) {
        let id = self.id(serial);
        if self.live_state().is_some() {
            self.linger(id);
        }
        let Some(mut state) = self.live_state() else { return };
        retire(&mut state, id);
        let operation = state.get(id);
        let (message, is_collective) = (operation.message, operation.collective().is_some());
        let (dependant, is_matched) = (operation.dependant(), operation.is_matched);
        if let Ticket::Started(entry) = operation.ticket {
            self.engine.withdraw(entry);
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

    fn moved(&self, serial: u32) -> u64 {
        let all = self.state.borrow().get(self.id(serial)).outgoing().map_or(0, |o| o.envelope.len);
        self.engine_entry(serial).map_or(all, |entry| self.engine.moved(entry))
    }

    fn matched_len(&self, serial: u32) -> Option<u64> {
        self.engine.matched_len(self.engine_entry(serial)?)
    }

    /// All that have not been polled in this round, since that is how the checker learns of them.
    fn take_woken(&self, group: usize, indices: &mut [usize]) -> usize {
        let member = &mut self.state.borrow_mut().members[self.rank];
        let mut count = 0;
        for &serial in &member.live {
            let operation = &mut member.operations[serial];
            if operation.group.id == group
                && operation.round != member.round
                && count < indices.len()
            {
                indices[count] = operation.group.index;
                (operation.group, count) = (self.caller().group, count + 1);
            }
        }
        count
    }

    fn now(&self) -> Instant {
        let clock = &mut self.state.borrow_mut().members[self.rank].clock;
        *clock = *clock + GLANCE;
        *clock
    }

    fn pump(&self) -> bool {
        false
    }

    fn settle(&self) {}

    fn with_machine(&self, action: &mut dyn FnMut(&mut Machine<'_>)) {
        self.engine.with_machine(action);
    }

    fn keep_served(&self, _: &Waker) {
        let member = &mut self.state.borrow_mut().members[self.rank];
        member.awaited += u32::from(std::mem::take(&mut member.has_polled));
        for &serial in &member.live {
            member.operations[serial].is_hasty.iter_mut().for_each(|hasty| *hasty = true);
        }
    }

    fn blocks(&self) -> &dyn Scratch {
        self.scratch
    }

    fn block_until(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<()> {
        self.block_within_program(poll, Activity::Waiting);
        Ok(())
    }

    fn attempt(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        self.block_within_program(poll, Activity::Testing);
    }
}
