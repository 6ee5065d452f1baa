//! Which steps lead to which, and so which messages a fork might have waited for.

use convoke_core::endpoint::Intent;

use super::state::{Activity, Listener, Stage, State};
use super::step::{Action, Id, Ranks, Scope, Step};

/// Notes which messages the step's fork might have waited for.
pub(super) fn listen(state: &mut State, step: Step, scope: Scope, place: usize) {
    let (rank, member) = (step.own.rank, &state.members[step.own.rank]);
    let mut listeners = std::mem::take(&mut state.listeners[rank]);
    for (serial, operation) in member.live().filter(|(_, operation)| operation.stage == Stage::Held)
    {
        let Some((&wanted, intent)) = operation.wanted() else { continue };
        let has_choice = match scope {
            Scope::Operation => {
                serial == step.own.serial && (wanted.from.is_none() || intent == Intent::TryProbe)
            }
            Scope::Rank => operation.is_attended || member.activity == Activity::Dropping(serial),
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

/// Works out the step's past, and adds it to its rank's.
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
    let mut past = match operation {
        Some(operation) if scope == Scope::Operation => operation.past.clone(),
        _ => state.members[own.rank].past.clone(),
    };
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
    let message =
        received.or(matches!(action, Action::Take | Action::Bind | Action::Spoil).then_some(other));
    if let Some(message) = message {
        past.union_with(&state.get(message).past);
        state.members[own.rank].clock = state.members[own.rank].clock.max(state.get(message).since);
    }
    received.into_iter().for_each(|message| state.discard(message));

    let member = &mut state.members[own.rank];
    member.past.union_with(&past);
    let mut strands = member.strands.iter_mut();
    strands
        .find(|(strand, _)| Some(*strand) == collective)
        .into_iter()
        .for_each(|(_, strand)| strand.union_with(&past));
    state.effects.past = past;
}
