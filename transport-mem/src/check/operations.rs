//! The life of an operation, as the checker records it: its start, its polls, and its end.

use convoke_core::endpoint::{Caller, Handle, Intent, Outgoing};
use convoke_core::internals::{Place, Transfer};
use convoke_core::{Error, Rank};

use super::setup::{Refinement, digest};
use super::state::{
    Abort, Hashes, Kind, OpenCollective, Operation, OperationStage, Outcome, Past, State,
};
use super::step::{Action, Id, Ranks, Step};
use super::trace::Event;

pub(super) const POLLED_ONCE: &str =
    "goes on after one poll of an operation that might have been complete at once: use `test`";

impl Operation {
    /// Whether a real one could have been complete at the only poll that the program has given it.
    pub(super) fn may_be_ready(&self) -> bool {
        self.is_just_awaited == Some(true) && !matches!(self.kind, Kind::Timer(_))
    }
}

/// All of an operation but its peer, and for a timer its time.
fn arguments(kind: &Kind, payload: u64) -> u64 {
    match kind {
        Kind::Transfer(Transfer::Send(it)) => {
            digest((0, it.envelope, it.synchronous, it.origin, payload))
        }
        Kind::Transfer(Transfer::Receive(it, intent)) => {
            digest((1, it.envelope, it.any_tag, it.from.is_none(), it.origin, intent))
        }
        Kind::Access(access) => digest((2, access, payload)),
        other => digest(std::mem::discriminant(other)),
    }
}

impl State {
    /// `payload` is a hash.
    pub(super) fn start(&mut self, rank: usize, kind: Kind, payload: u64) -> Id {
        let member = &mut self.members[rank];
        let id = Id { rank, serial: member.operations.len() };
        let owner = member.running.map(|(request, _)| request);
        let mut operation = Operation {
            kind,
            call: None,
            owner,
            stage: OperationStage::Running,
            handle: Handle::Unstarted,
            outcome: None,
            message: None,
            offset: 0,
            is_matched: false,
            seen_by: usize::MAX,
            is_eager: false,
            is_lost: false,
            is_overtaken: false,
            receipt: None,
            waker: None,
            place: Place::NONE,
            is_racing: false,
            is_ordered: false,
            is_futile: false,
            test: None,
            first_round: member.round,
            round: 0,
            is_attended: true,
            is_joined: false,
            is_just_awaited: (owner.is_none() && !matches!(kind, Kind::Request)).then_some(false),
            past: owner.map_or(&member.past, |request| &member.operations[request].past).clone(),
            cause: None,
            since: member.clock,
            hashes: Hashes { arguments: arguments(&kind, payload), ..Hashes::default() },
        };
        let collective = operation.collective();
        let begins = collective.filter(|_| member.open_collective(collective).is_none());
        match member.open_collective(collective) {
            Some(open) => operation.past.clone_from(&open.past),
            None if matches!(kind, Kind::Agreement) => {
                (self.effects.disturbs, self.has_shrunk) = (Ranks::ALL, true);
                self.events.push(Event::Started(id));
            }
            None if begins.is_some() || operation.outgoing().is_some() => {
                self.events.push(Event::Started(id))
            }
            None if operation.wanted().is_some() || operation.access().is_some() => {
                operation.stage = OperationStage::Held
            }
            None => {}
        }
        let open = |name| OpenCollective {
            name,
            past: operation.past.clone(),
            hashes: Hashes::default(),
            test: None,
        };
        member.open_collectives.extend(begins.map(open));

        // A request may begin with transfers, and go on with collectives, whose messages meet no others.
        let is_first_poll =
            member.requests.iter().any(|it| Some(it.serial) == owner && it.round.is_none());
        let is_plain = collective.is_some()
            || is_first_poll
                && operation.transfer().is_some()
                && operation.wanted().is_none_or(|wanted| wanted.1 != Intent::TryProbe);
        let (outgoing, peer) =
            (operation.outgoing().copied(), operation.transfer().and_then(Transfer::peer));
        let hash = digest((rank, operation.hashes.arguments, peer));
        member.operations.push(operation);
        member.live.push(id.serial);
        member.has_moved = true;
        self.record(hash);
        self.note_start(id, begins.is_some());
        match owner {
            Some(_) if !is_plain => self.refine(Refinement::StepsRace),
            Some(_) => {}
            None => self.refute_join(rank),
        }
        if let Some(Outgoing { to, envelope, .. }) = outgoing {
            // With no other rank left, a request's wildcard fails unless this send comes first.
            let is_wildcard = |(_, it): (_, &Operation)| {
                it.owner.is_some() && it.wanted().is_some_and(|wanted| wanted.0.from.is_none())
            };
            if to.index() == rank && self.members[rank].live().any(is_wildcard) {
                self.refine(Refinement::StepsRace);
            }
            let (from, past) = (Rank(rank as u32), self.get(id).past.clone());
            self.output = self.output.wrapping_add(hash);
            self.members[to.index()].mail.push(id);
            self.announce((rank, to.index()), &past, |l| l.wanted.selects(from, &envelope));
        }
        id
    }

    /// The operation is polled.
    pub(super) fn attend(&mut self, id: Id, caller: &Caller<'_>) {
        let member = &self.members[id.rank];
        if self.get(id).first_round == member.round
            && member.futures == 0
            && self.get(id).may_be_ready()
        {
            self.give_up(id.rank, POLLED_ONCE);
        }
        let member = &mut self.members[id.rank];
        let operation = &mut member.operations[id.serial];
        member.polling.has_polled |=
            std::mem::replace(&mut operation.round, member.round) != member.round;
        (operation.place, operation.is_racing) = (caller.place, caller.racing);
        operation.waker = Some(caller.waker.clone());
        self.setup.closures.polled = operation.collective().or(self.setup.closures.polled);
        let running = member.running.map(|(request, _)| request);
        if operation.owner != running || running.is_some() && caller.racing {
            self.refine(Refinement::StepsRace);
        }
    }

    fn retire(&mut self, id: Id) {
        let member = &mut self.members[id.rank];
        member.live.retain(|&serial| serial != id.serial);
        member.has_moved = true;
        let operation = &mut member.operations[id.serial];
        (operation.stage, operation.waker, operation.is_attended) =
            (OperationStage::Gone, None, false);
        let to = operation.outgoing().map(|outgoing| outgoing.to.index());
        if to.is_none_or(|to| !self.members[to].mail.contains(&id)) {
            self.get_mut(id).past = Past::new();
        }
    }

    /// Gives the program the operation's result, if a step has released it.
    pub(super) fn reveal(&mut self, id: Id) -> Option<Outcome> {
        let outcome =
            self.get(id).outcome.filter(|_| self.get(id).stage == OperationStage::Released)?;
        // The record is the same in whichever order held results are given.
        if !self.is_held(id) {
            self.record(id.serial as u64);
        }
        self.members[id.rank].joins.lets_go(id.serial).then_some(())?;
        self.retire(id);
        self.regions.ended = Some(id);
        let operation = self.get(id);
        let (message, is_joined) = (operation.message, operation.is_joined);
        let is_collective = operation.collective().is_some();
        let is_refused = match (operation.wanted(), outcome) {
            _ if operation.is_futile || matches!(operation.kind, Kind::Timer(_)) => {
                return Some(outcome);
            }
            (Some((_, Intent::TryProbe)), Ok(None)) => return Some(outcome),
            (Some((_, Intent::Receive)), Ok(Some(arrival))) => !arrival.taken,
            _ => outcome.is_err(),
        };
        match message.filter(|_| !is_collective) {
            Some(message) if operation.is_matched => self.discard(message),
            Some(message) => {
                let next = self.members[id.rank].operations.len();
                let send = self.get_mut(message);
                send.seen_by = send.seen_by.min(next);
            }
            None if is_refused => self.discard(id),
            _ => {}
        }
        if is_refused && is_joined {
            self.effects.disturbs |= Ranks::only(id.rank);
        }
        if is_refused && is_collective {
            self.note_failed_collective();
        }
        if outcome.is_err() || !is_collective && message.is_some() {
            self.events.push(Event::Ended(id));
        }
        self.members[id.rank].idleness = 0;
        self.note_result(id, &outcome);
        Some(outcome)
    }

    /// The rank takes this step, of all that it might. A send that is received, or a lock that is granted, is complete at
    /// that very poll, so no real rank goes on to drop it.
    pub(super) fn overtake(&mut self, Step { action, own, .. }: Step) {
        let member = &mut self.members[own.rank];
        for &serial in &member.live {
            let it = &mut member.operations[serial];
            let is_sent = it.outgoing().is_some() && it.collective().is_none() && !it.is_eager;
            it.is_overtaken |= (is_sent || it.is_lock())
                && it.is_attended
                && it.outcome.is_some_and(|outcome| outcome.is_ok())
                && (action, own.serial) != (Action::End, serial);
            let is_answered = it.receipt.is_some_and(|place| self.effects.past.contains(place));
            if it.is_overtaken && is_answered && action.has_message() {
                self.abort.get_or_insert(Abort::Redundant);
            }
        }
    }

    /// A receive of a request or of a join is matched and ends at once, although its send could be dropped in between.
    fn is_received_in_one_step(&self, send: Id) -> bool {
        let Some(outgoing) = self.get(send).outgoing() else { return false };
        let has_it =
            |it: &Operation| (it.owner.is_some() || it.is_joined) && it.message == Some(send);
        !self.setup.refinements.steps_race
            && self.get(send).receipt.is_some()
            && self.get(send).collective().is_none()
            && self.members[outgoing.to.index()].operations.iter().rev().any(has_it)
    }

    /// The operation is dropped before it has given its result.
    pub(super) fn cancel(&mut self, id: Id) {
        if self.is_held(id) {
            self.refute_join(id.rank);
        }
        // A request of its own might just have matched it.
        let is_to_itself = self.get(id).outgoing().is_some_and(|it| it.to.index() == id.rank);
        if is_to_itself && !self.members[id.rank].requests.is_empty()
            || self.is_received_in_one_step(id)
        {
            self.refine(Refinement::StepsRace);
        }
        if self.get(id).is_overtaken {
            self.abort.get_or_insert(Abort::Redundant);
        }
        self.record(id.serial as u64);
        self.retire(id);
        let operation = self.get(id);
        let (message, is_collective) = (operation.message, operation.collective().is_some());
        let (is_matched, has_siblings) = (operation.is_matched, operation.hashes.siblings != 0);
        let disturbs = match operation.kind {
            // Any of its steps might not have been taken.
            Kind::Request => Ranks::only(id.rank),
            Kind::Access(_) if operation.handle != Handle::Unstarted => Ranks::ALL,
            _ => operation.dependant(),
        };
        if operation.transfer().is_some()
            && !is_collective
            && !self.members[id.rank].streak.is_left_out_of_trace()
        {
            self.events.push(Event::Dropped(id));
        }
        if matches!(self.get(id).kind, Kind::Request) {
            self.note_result(id, &self.get(id).outcome.unwrap_or(Err(Error::Timeout)));
        }
        if has_siblings {
            self.note_sight(id.rank);
        }
        let has_loss = matches!(self.get(id).outcome, Some(Err(Error::Dropped { .. })));
        if let Some(lost) = message.filter(|_| has_loss && !is_matched) {
            self.lose(lost, self.members[lost.rank].operations.len());
        }
        match message.filter(|_| is_matched) {
            Some(message) if self.get(id).outcome.is_some_and(|got| got.is_ok()) => {
                self.discard(message);
                self.lose(message, message.serial + 1);
            }
            // A buffered message goes to the next receive.
            Some(message) if self.get(message).outcome.is_some_and(|sent| sent.is_ok()) => {
                self.get_mut(message).is_matched = false;
            }
            Some(message) => self.discard(message),
            None => self.discard(id),
        }
        match is_collective {
            true => self.note_failed_collective(),
            false => self.effects.disturbs |= disturbs,
        }
    }
}
