//! Which steps can be taken, and which of them exclude each other.

use std::time::Duration;

use convoke_core::endpoint::{Intent, Outgoing, Wanted};
use convoke_core::{Error, Instant, Rank};

use super::state::{Activity, Kind, Member, Operation, Past, Setback, Spent, Stage, State};
use super::step::{Action, Fork, Id, Ranks, Scope, Step};

/// What may happen in a run, beside the program's own doings.
pub(super) struct Rules<'a> {
    /// How often an operation may miss, or time out, when something else could happen.
    pub(super) budget: Spent,
    /// Nothing takes any time, so a timer ends only when all else is done, and the earliest first.
    pub(super) is_punctual: bool,
    pub(super) victims: Ranks,
    pub(super) may_buffer: &'a dyn Fn(&Outgoing) -> bool,
}

/// When a rank that has found nothing looks again. It grows, so that deadlines are soon reached.
pub(super) fn next_look(member: &Member) -> Instant {
    member.clock + Duration::from_micros(1 << member.idleness.min(32))
}

/// The oldest message that a held operation selects, from one source.
pub(super) struct Candidate {
    pub(super) message: Id,
    /// An older operation selects it too, and comes first.
    is_blocked: bool,
}

impl State {
    pub(super) fn candidates(&self, id: Id, wanted: &Wanted) -> impl Iterator<Item = Candidate> {
        let (member, mut seen) = (&self.members[id.rank], Ranks::NONE);
        member.mail.iter().filter_map(move |&message| {
            let send = self.get(message);
            let (source, envelope) = (Rank(message.rank as u32), &send.outgoing()?.envelope);
            let is_told = wanted.from.is_none() && member.reported.has(message.rank);
            let is_void = match send.outcome {
                Some(Ok(_)) => false,
                outcome => outcome.is_some() || is_told,
            };
            if send.is_matched
                || is_void
                || seen.has(message.rank)
                || !wanted.selects(source, envelope)
            {
                return None;
            }
            seen |= Ranks::only(message.rank);
            let mut older = member.live().take_while(|&(serial, _)| serial < id.serial);
            let is_blocked = older.any(|(_, older)| {
                older.stage == Stage::Held
                    && older.wanted().is_some_and(|w| w.0.selects(source, envelope))
            });
            Some(Candidate { message, is_blocked })
        })
    }

    /// Whether a receive that has this message can end without its sender taking a step.
    fn can_deliver(&self, message: Id) -> bool {
        let send = self.get(message);
        send.is_attended
            || send.stage == Stage::Gone
            || self.members[message.rank].activity.is_lost()
    }

    /// Every fork, with those that involve no choice first. A stuck job's is its only step that
    /// is not optional.
    pub(super) fn forks(&self, rules: &Rules<'_>) -> Vec<Fork> {
        let (mut forks, mut last_resort) = (Vec::new(), None);
        for (rank, member) in self.members.iter().enumerate() {
            let mut survey = Survey {
                state: self,
                rules,
                rank,
                member,
                forks: &mut forks,
                last_resort: &mut last_resort,
            };
            survey.add_forks();
        }
        forks.sort_by_key(|fork| fork.steps.len() > 1 || fork.is_open || fork.listens);
        let steps = || forks.iter().flat_map(|fork| &fork.steps);
        let waits = |member: &Member| !member.activity.has_ended();
        if steps().all(|step| step.is_optional()) && self.members.iter().any(waits) {
            let mut live =
                self.members.iter().filter(|member| waits(member)).flat_map(Member::live);
            let step = match last_resort {
                _ if !self.has_ticked && live.any(|(_, o)| o.collective().is_some()) => {
                    Step::new(Action::Tick, Id::default())
                }
                Some((_, step)) => step,
                None => Step::new(Action::Hang, Id::default()),
            };
            let is_open = steps().next().is_some();
            forks.push(Fork { steps: vec![step], scope: Scope::Job, is_open, listens: false });
        }
        let may_crash = |&rank: &usize| rules.victims.has(rank) && waits(&self.members[rank]);
        for victim in (0..self.members.len()).filter(may_crash) {
            forks.iter_mut().for_each(|fork| fork.is_open |= fork.steps[0].own.rank == victim);
            let steps = vec![Step::new(Action::Crash, Id::of_rank(victim))];
            forks.insert(0, Fork { steps, scope: Scope::Rank, is_open: true, listens: false });
        }
        forks
    }
}

/// Finds the forks of one rank.
struct Survey<'a> {
    state: &'a State,
    rules: &'a Rules<'a>,
    rank: usize,
    member: &'a Member,
    forks: &'a mut Vec<Fork>,
    /// The earliest miss or timeout that is over its budget.
    last_resort: &'a mut Option<(Instant, Step)>,
}

fn fork(scope: Scope) -> Fork {
    Fork { steps: Vec::new(), scope, is_open: false, listens: false }
}

impl Survey<'_> {
    fn id(&self, serial: usize) -> Id {
        Id { rank: self.rank, serial }
    }

    fn add_forks(&mut self) {
        let mut whole = fork(Scope::Rank);
        match self.member.activity {
            Activity::Unborn => whole.steps.push(Step::new(Action::Begin, Id::of_rank(self.rank))),
            Activity::Dropping(serial) => self.dropping(&mut whole, self.id(serial)),
            Activity::Waiting | Activity::Testing => self.waiting(&mut whole),
            _ => {}
        }
        self.add(whole);
    }

    fn add(&mut self, fork: Fork) {
        if !fork.steps.is_empty() {
            self.forks.push(fork);
        }
    }

    fn dropping(&self, fork: &mut Fork, own: Id) {
        fork.steps.push(Step::new(Action::Withdraw, own));
        let Some((wanted, _)) = self.state.get(own).wanted() else { return };
        fork.listens = true;
        for Candidate { message: other, is_blocked } in self.state.candidates(own, wanted) {
            let send = self.state.get(other);
            let fits = send.outgoing().is_some_and(|sent| wanted.fits(&sent.envelope));
            if fits && !is_blocked && send.stage != Stage::Gone {
                fork.steps.push(Step { action: Action::Spoil, own, other });
            }
        }
    }

    fn waiting(&mut self, whole: &mut Fork) {
        let member = self.member;
        let blocked = self.last_blocked();
        // Where it matters when an operation is matched, that is a step of its own.
        let binds = |&(serial, operation): &(usize, &Operation)| {
            operation.stage == Stage::Held && serial < blocked
        };
        let (timer, gives_up) = (self.timer(), self.lapse());
        let is_open_race =
            |(_, operation): (_, &Operation)| operation.is_racing && operation.transfer().is_some();
        // A message that is still to come may renew a budget that is spent.
        let budget = self.rules.budget;
        let is_deadline = |(serial, o): (usize, &Operation)| {
            matches!(o.kind, Kind::Timer(_)) && self.is_deadline(serial)
        };
        let races = member.awaited > 1
            || member.live().filter(binds).any(|(_, operation)| !operation.is_attended)
            || gives_up.is_some()
            || member.activity == Activity::Testing && budget.misses > 0
            || timer.is_some_and(|step| self.is_deadline(step.own.serial))
            || member.attended().any(is_deadline) && budget.timeouts > 0
            || member.attended().any(is_open_race) && member.attended().nth(1).is_some();
        for (serial, operation) in member.attended() {
            let mut own = fork(Scope::Operation);
            let target = if races { &mut *whole } else { &mut own };
            target.steps.extend(timer.filter(|step| step.own.serial == serial));
            let is_settled = self.add_steps(target, self.id(serial), operation);
            target.is_open |= races && !is_settled;
            self.add(own);
        }
        whole.steps.extend(gives_up);
        for (serial, operation) in member.live().filter(|held| races && binds(held)) {
            let Some((wanted, _)) = operation.wanted() else { continue };
            whole.is_open |= !operation.is_attended;
            let own = self.id(serial);
            for candidate in self.state.candidates(own, wanted).filter(|c| !c.is_blocked) {
                let step = Step { action: Action::Bind, own, other: candidate.message };
                whole.steps.extend(Some(step).filter(|step| !whole.steps.contains(step)));
            }
        }
    }

    /// The last awaited operation that an older one keeps from a message, or 0.
    fn last_blocked(&self) -> usize {
        let is_blocked = |&(serial, operation): &(usize, &Operation)| {
            let wanted = operation
                .wanted()
                .filter(|_| operation.stage == Stage::Held && serial != self.member.live[0]);
            wanted.is_some_and(|(w, _)| {
                self.state.candidates(self.id(serial), w).any(|c| c.is_blocked)
            })
        };
        self.member.attended().filter(is_blocked).last().map_or(0, |(serial, _)| serial)
    }

    /// Whether the operation may miss, or time out, once more. A setback does not count against a
    /// message that was sent only because of it.
    fn has_budget(&self, serial: usize, is_timeout: bool) -> bool {
        let (operation, Spent { misses, timeouts }) =
            (&self.member.operations[serial], self.rules.budget);
        let is_within = |past: &Past| {
            let counts = |setback: &&Setback| {
                (setback.selector, setback.is_timeout) == (operation.selector(), is_timeout)
                    && !past.contains(setback.place)
            };
            let spent = self.member.setbacks.iter().filter(counts).count();
            spent < if is_timeout { timeouts } else { misses } as usize
        };
        let held = operation.wanted().filter(|_| operation.stage == Stage::Held).into_iter();
        let candidates =
            held.flat_map(|(wanted, _)| self.state.candidates(self.id(serial), wanted));
        let mut messages = candidates.map(|candidate| candidate.message).chain(operation.message);
        is_within(&Past::new()) || messages.any(|message| is_within(&self.state.get(message).past))
    }

    /// Gives a miss or timeout that is within its budget. Any other is kept for a stuck job.
    fn ration(&mut self, step: Step, is_within: bool, at: Instant) -> Option<Step> {
        if !is_within && self.last_resort.is_none_or(|(earliest, _)| at < earliest) {
            *self.last_resort = Some((at, step));
        }
        is_within.then_some(step)
    }

    /// Whether something else may end the wait before this timer does.
    fn is_deadline(&self, serial: usize) -> bool {
        self.member.operations[serial].is_racing || self.member.awaited > 1
    }

    /// Only a rank's earliest timer can end.
    fn timer(&mut self) -> Option<Step> {
        let due = |(serial, operation): (usize, &Operation)| match operation.kind {
            Kind::Timer(at) => Some((at, serial)),
            Kind::Transfer(_) | Kind::Agreement => None,
        };
        let (at, serial) = self.member.attended().filter_map(due).min()?;
        let mut transfers = self.member.attended().filter(|(_, o)| o.transfer().is_some());
        let is_within = !self.rules.is_punctual
            && (!self.is_deadline(serial)
                || transfers.all(|(other, _)| self.has_budget(other, true)));
        self.ration(Step::new(Action::Fire, self.id(serial)), is_within, at)
    }

    fn lapse(&mut self) -> Option<Step> {
        if self.member.activity != Activity::Testing {
            return None;
        }
        let is_within = self.member.attended().all(|(serial, _)| self.has_budget(serial, false));
        self.ration(
            Step::new(Action::Lapse, Id::of_rank(self.rank)),
            is_within,
            next_look(self.member),
        )
    }

    /// Returns whether only a message or an ending can give the operation more steps.
    fn add_steps(&mut self, fork: &mut Fork, own: Id, operation: &Operation) -> bool {
        let can_end = match (operation.stage, operation.wanted(), operation.message) {
            _ if matches!(operation.kind, Kind::Timer(_)) => return true,
            (Stage::Held, Some((wanted, intent)), _) => {
                self.add_matches(fork, own, wanted, intent);
                return true;
            }
            (Stage::Bound, _, Some(message)) => {
                !operation.is_matched || self.state.can_deliver(message)
            }
            (Stage::Running, ..) => operation.outcome.is_some() && !operation.is_eager,
            _ => false,
        };
        fork.steps.extend(can_end.then_some(Step::new(Action::End, own)));
        let action = match operation.outcome {
            _ if !operation.outgoing().is_some_and(self.rules.may_buffer) => None,
            _ if operation.is_eager => Some(Action::Buffer),
            _ if operation.is_matched => None,
            None => Some(Action::Buffer),
            Some(Ok(_) | Err(Error::Cancelled { .. } | Error::Exhausted(_))) => None,
            Some(Err(_)) => Some(Action::Pardon),
        };
        fork.steps.extend(action.map(|action| Step::new(action, own)));
        can_end
    }

    fn add_matches(&mut self, fork: &mut Fork, own: Id, wanted: &Wanted, intent: Intent) {
        let (mut sources, mut is_seen) = (Ranks::NONE, false);
        for Candidate { message: other, is_blocked } in self.state.candidates(own, wanted) {
            sources |= Ranks::only(other.rank);
            fork.is_open |= is_blocked;
            is_seen |= !is_blocked && self.state.get(other).seen_by <= own.serial;
            let takes = intent != Intent::Receive || self.state.can_deliver(other);
            let action = if takes { Action::Take } else { Action::Bind };
            fork.steps.extend((!is_blocked).then_some(Step { action, own, other }));
        }
        fork.listens |= wanted.from.is_none() || fork.scope == Scope::Rank;
        self.add_endings(fork, own, (wanted, intent), sources);
        if intent == Intent::TryProbe && !is_seen {
            let is_within = self.has_budget(own.serial, false);
            fork.listens |= is_within;
            fork.steps.extend(self.ration(
                Step::new(Action::Miss, own),
                is_within,
                next_look(self.member),
            ));
        }
    }

    /// What it may learn of ranks other than the `sources` that have a message for it.
    fn add_endings(
        &self,
        fork: &mut Fork,
        own: Id,
        (wanted, intent): (&Wanted, Intent),
        sources: Ranks,
    ) {
        let activity = |rank: usize| self.state.members[rank].activity;
        let notice = |rank| Step { action: Action::Notice, own, other: Id::of_rank(rank) };
        let is_away = |rank: usize| {
            activity(rank).has_ended()
                || self.state.members[rank].is_shrinking() && !self.member.is_shrinking()
        };
        if let Some(from) = wanted.from.map(Rank::index) {
            let fails = activity(from).is_lost() || is_away(from) && intent != Intent::TryProbe;
            return fork.steps.extend((fails && !sources.has(from)).then(|| notice(from)));
        }
        let others = || (0..self.state.members.len()).filter(|&rank| rank != self.rank);
        let is_news = |&rank: &usize| activity(rank).is_lost() && !self.member.reported.has(rank);
        // A loss is reported to the oldest wildcard.
        let is_wildcard = |o: &Operation| {
            o.stage == Stage::Held && o.wanted().is_some_and(|w| w.0.from.is_none())
        };
        if self.member.attended().any(|(serial, older)| serial < own.serial && is_wildcard(older)) {
            fork.is_open |= others().any(|rank| is_news(&rank));
            return;
        }
        fork.steps.extend(others().filter(is_news).filter(|&rank| !sources.has(rank)).map(notice));
        let is_silent = |rank| is_away(rank) && !is_news(&rank);
        if intent != Intent::TryProbe && sources == Ranks::NONE && others().all(is_silent) {
            fork.steps.push(Step::new(Action::Despair, own));
        }
    }
}
