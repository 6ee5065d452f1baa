//! What the core tells a checked rank's endpoint beside its transfers: of hints, requests, accesses and closures.
//!
//! A request's own operations take their steps as if they were another rank's. Only its end is something that the program
//! waits for, and that races with what else it waits for.

use std::hash::{BuildHasher, Hasher};
use std::task::{Poll, Waker};

use convoke_core::endpoint::{Caller, Handle, Wanted};
use convoke_core::internals::{Inspector, Origin, Reducing, RegionAccess};

use super::proxy::Proxy;
use super::setup::{Refinement, digest};
use super::state::{Abort, Kind, OperationStage, Request, State};
use super::step::Id;
use super::verdict::{Assumption, Fault};

impl Proxy {
    /// Unless requests race, or the run is over.
    fn with_request<R>(
        &self,
        serial: usize,
        action: impl FnOnce(&mut State, Id) -> R,
    ) -> Option<R> {
        let mut state = self.live_state().filter(|state| !state.setup.refinements.steps_race)?;
        Some(action(&mut state, Id { rank: self.rank, serial }))
    }
}

impl State {
    fn request(&mut self, id: Id) -> Option<&mut Request> {
        self.members[id.rank].requests.iter_mut().find(|request| request.serial == id.serial)
    }

    /// Whether a later receive may have got by one of the request's, which had been matched and had not ended.
    fn has_rival(&self, id: Id) -> bool {
        let later = &self.members[id.rank].operations[id.serial..];
        let receives = |is_its: bool| {
            let owned = later.iter().filter(move |it| (it.owner == Some(id.serial)) == is_its);
            owned.filter(|it| it.collective().is_none()).filter_map(|it| Some(it.wanted()?.0))
        };
        let overlap = |a: &Wanted, b: &Wanted| {
            a.envelope.context == b.envelope.context
                && (a.any_tag || b.any_tag || a.envelope.tag == b.envelope.tag)
                && a.from.zip(b.from).is_none_or(|(a, b)| a == b)
        };
        receives(true).any(|own| receives(false).any(|other| overlap(own, other)))
    }

    fn forget_request(&mut self, id: Id) {
        self.members[id.rank].requests.retain(|request| request.serial != id.serial);
    }
}

impl Inspector for Proxy {
    fn note_state(&self, hash: &dyn Fn(&mut dyn Hasher), origin: Origin) {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        hash(&mut hasher);
        if let Some(mut state) = self.live_state() {
            state.note_hint(self.rank, hasher.finish(), origin);
        }
    }

    fn note_clock(&self) {
        self.state.borrow_mut().assumptions.insert(Assumption::ClockIsIdeal);
    }

    fn steps_race(&self) -> bool {
        self.live_state().is_some_and(|state| state.setup.refinements.steps_race)
    }

    fn poll_yield(&self, handle: &mut Handle, waker: &Waker) -> Poll<()> {
        let polling = (handle, &Caller::new(waker));
        self.poll(polling, (Kind::Yield, &[]), |_, _, _| Poll::Ready(Ok(None))).map(drop)
    }

    fn next_request(&self) -> usize {
        self.state.borrow().members[self.rank].operations.len()
    }

    fn add_request(&self) -> usize {
        self.state.borrow_mut().members[self.rank].futures += 1;
        self.next_request()
    }

    fn enter_request(&self, number: usize) {
        self.with_request(number, |state, id| {
            if number == state.members[id.rank].operations.len() {
                self.start(state, Kind::Request, 0);
                state.get_mut(id).is_attended = false;
                let request =
                    Request { serial: number, waker: None, round: None, has_waited: false };
                state.members[id.rank].requests.push(request);
            }
            let member = &mut state.members[id.rank];
            let outer = std::mem::take(&mut member.polling);
            if member.running.replace((number, outer)).is_some() {
                state.refine(Refinement::StepsRace);
            }
        });
    }

    fn leave_request(&self, number: usize, has_ended: bool, waker: &Waker) -> bool {
        let leave = |state: &mut State, id: Id| {
            let member = &mut state.members[id.rank];
            let outer = member.running.take().map(|(_, outer)| outer).unwrap_or_default();
            let round = member.round;
            if std::mem::replace(&mut member.polling, outer).awaited > 1 {
                state.refine(Refinement::StepsRace);
            }
            let Some(request) = state.request(id) else { return has_ended };
            request.waker = Some(waker.clone());
            let is_first_poll = request.round.replace(round).is_none();
            if has_ended {
                state.get_mut(id).outcome = Some(Ok(None));
            }
            if has_ended && is_first_poll {
                state.get_mut(id).stage = OperationStage::Released;
            }
            let may_end = state.reveal(id).is_some();
            if may_end {
                state.forget_request(id);
            }
            may_end
        };
        self.with_request(number, leave).unwrap_or(has_ended)
    }

    fn await_request(&self, number: usize, caller: &Caller<'_>) {
        self.with_request(number, |state, id| {
            if state.request(id).is_some() {
                state.attend(id, caller);
            }
        });
    }

    fn drop_request(&self, number: usize) {
        self.state.borrow_mut().members[self.rank].futures -= 1;
        self.with_request(number, |state, id| {
            if let Some(&mut Request { has_waited, .. }) = state.request(id) {
                state.forget_request(id);
                state.cancel(id);
                if !has_waited || state.has_rival(id) {
                    state.refine(Refinement::StepsRace);
                }
            }
        });
    }

    fn note_access(&self, access: RegionAccess, operands: &[u8]) {
        self.state.borrow_mut().regions.polled = Some((access, digest(operands)));
    }

    fn note_unchanged(&self) {
        self.state.borrow_mut().regions.note_unchanged();
    }

    fn drop_access(&self, serial: u32) -> Option<u32> {
        let (id, handle) = (self.id(serial), self.state.borrow().get(self.id(serial)).handle);
        self.live_state().into_iter().for_each(|mut state| state.cancel(id));
        match handle {
            Handle::Started(entry) => Some(entry),
            _ => None,
        }
    }

    fn note_operands(&self, left: &[u8], right: &[u8]) {
        self.state.borrow_mut().setup.closures.operands.push([left.into(), right.into()]);
    }

    fn reduce(&self, reduction: Reducing<'_>, poll: &mut dyn FnMut()) {
        self.state.borrow_mut().setup.closures.polled = None;
        let identity = self.state.borrow().members[self.rank].history.identity;
        poll();
        // The closure may look at its communicator.
        let Some(mut closures) =
            self.live_state().map(|mut it| std::mem::take(&mut it.setup.closures))
        else {
            return;
        };
        let outcome = closures.compare((self.rank, identity), reduction);
        let state = &mut *self.state.borrow_mut();
        state.setup.closures = closures;
        if let Err(summary) = outcome {
            state.abort.get_or_insert(Abort::Fault(Fault::Mismatch, summary));
        }
    }
}
