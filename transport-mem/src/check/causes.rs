//! Which steps lead to which, and so which messages a fork might have waited for.

use convoke_core::endpoint::Intent;

use super::state::{Activity, Listener, Operation, OperationStage, State};
use super::step::{Action, Id, Ranks, Scope, Step};

/// Notes which messages the step's fork might have waited for.
pub(super) fn listen(state: &mut State, step: Step, scope: Scope, place: usize) {
    let (rank, member) = (step.own.rank, &state.members[step.own.rank]);
    let mut listeners = std::mem::take(&mut state.listeners[rank]);
    for (serial, operation) in
        member.live().filter(|(_, operation)| operation.stage == OperationStage::Held)
    {
        let Some((&wanted, intent)) = operation.wanted() else { continue };
        let has_choice = match scope {
            Scope::Operation => {
                serial == step.own.serial && (wanted.from.is_none() || intent == Intent::TryProbe)
            }
            Scope::Rank => {
                operation.is_attended && operation.owner.is_none()
                    || member.activity == Activity::Dropping(serial)
            }
            Scope::Job => false,
        };
        if has_choice {
            let all = wanted.from.map_or(Ranks::ALL, |from| Ranks::only(from.index()));
            let present = state.candidates(Id { rank, serial }, &wanted);
            let sources = present.fold(all, |sources, one| sources.without(one.message.rank));
            let hears_returns = scope == Scope::Rank && operation.is_attended;
            listeners.extend((sources != Ranks::NONE).then_some(Listener {
                place,
                wanted,
                sources,
                hears_returns,
            }));
        }
    }
    state.listeners[rank] = listeners;
}

/// Works out the step's past, and adds it to that of its rank or its request.
pub(super) fn remember(
    state: &mut State,
    Step { action, own, other }: Step,
    scope: Scope,
    place: usize,
) {
    if matches!(action, Action::Tick | Action::Hang) {
        return;
    }
    let operation =
        (!matches!(action, Action::Begin | Action::Lapse | Action::Crash)).then(|| state.get(own));
    let collective = operation.and_then(|operation| operation.collective());
    let owner = operation.and_then(|it| it.owner).filter(|_| scope == Scope::Operation);
    let mut past = operation.map(|operation| operation.past.clone()).unwrap_or_default();
    if scope != Scope::Operation {
        past.union_with(&state.members[own.rank].past);
    }
    past.grow_and_insert(place);

    // The engine has matched a collective's receive by itself.
    let arrival =
        operation.and_then(|operation| operation.outcome?.ok()?).filter(|_| collective.is_some());
    let is_source = |message: &Id| {
        arrival.is_some_and(|a| a.source.index() == message.rank)
            && state.get(*message).collective() == collective
    };
    let received =
        arrival.and_then(|_| state.members[own.rank].mail.iter().copied().find(is_source));
    let message = received.or(action.has_message().then_some(other));
    if let Some(message) = message {
        past.union_with(&state.get(message).past);
        state.members[own.rank].clock = state.members[own.rank].clock.max(state.get(message).since);
    }
    if matches!(action, Action::Take | Action::Advance) {
        state.get_mut(other).receipt = Some(place);
    }
    if let Some(message) = received {
        state.get_mut(own).message = received;
        state.discard(message);
    }
    match action {
        // It could not have been buffered, so its end comes of this.
        Action::Take | Action::Bind | Action::Advance
            if state.get(other).outgoing().is_some_and(|it| it.synchronous)
                && !state.get(other).is_lost =>
        {
            let takes = state.get(own).wanted().is_some_and(|wanted| wanted.1 == Intent::Receive);
            state.get_mut(other).cause = takes.then(|| past.clone());
        }
        Action::End => {
            state.get_mut(own).cause.take().into_iter().for_each(|cause| past.union_with(&cause));
            state.grant(own, &mut past);
        }
        Action::Perform | Action::Repeat => {
            state.perform(own, place, &mut past, action == Action::Repeat);
            state.get_mut(own).past.clone_from(&past);
        }
        _ => {}
    }
    if matches!(action, Action::Bind | Action::Advance) {
        state.get_mut(own).past.union_with(&past);
    }

    let member = &mut state.members[own.rank];
    owner
        .map_or(&mut member.past, |request| &mut member.operations[request].past)
        .union_with(&past);
    member.open_collective(collective).into_iter().for_each(|open| open.past.union_with(&past));
    state.effects.past = past;
}

impl State {
    /// Whether the step at that `place` is in the past of all that the rank will yet send.
    pub(super) fn will_know(&self, rank: usize, place: usize) -> bool {
        let member = &self.members[rank];
        // It goes on only once it has a message that is still to be sent.
        let is_told = |(serial, operation): (usize, &Operation)| {
            let wanted = operation.wanted().filter(|it| it.1 != Intent::TryProbe).map(|it| it.0);
            wanted.filter(|_| operation.stage == OperationStage::Held).is_some_and(|wanted| {
                wanted.from.is_some_and(|from| self.members[from.index()].past.contains(place))
                    && self.candidates(Id { rank, serial }, wanted).next().is_none()
            })
        };
        member.past.contains(place)
            || member.activity == Activity::Waiting
                && member.live.len() == 1
                && member.live().all(is_told)
    }
}
