//! Which steps can be taken, and which of them exclude each other.

use convoke_core::endpoint::{Intent, Outgoing, Wanted};
use convoke_core::{Error, Instant, Rank};

use super::polling::{SPINS, next_look};
use super::state::{Activity, Kind, Member, Operation, OperationStage, State};
use super::step::{Action, Fork, Id, Ranks, Scope, Step};

/// How often in a row a rank may miss, or time out, when something else could happen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds {
    pub(super) misses: Option<u32>,
    pub(super) timeouts: Option<u32>,
}

/// What may happen in a run, beside the program's own doings.
#[derive(Clone, Copy, Default)]
pub(super) struct Rules {
    pub(super) bounds: Bounds,
    /// Nothing takes any time, so a timer ends only when all else is done, and the earliest first.
    pub(super) is_punctual: bool,
    /// A step that closes a loop is taken only when the job is stuck.
    pub(super) folds: bool,
    /// A receive that is dropped never takes its message with it.
    pub(super) is_lossless: bool,
    pub(super) victims: Ranks,
}

impl Rules {
    /// Those under which a token is read: they leave out no run that a user would call real.
    pub(super) fn loosened(self) -> Self {
        let bounds = Bounds { misses: None, timeouts: self.bounds.timeouts.filter(|&it| it == 0) };
        Self { bounds, folds: false, ..self }
    }
}

/// All that can happen next.
#[derive(Default)]
pub(super) struct Offer {
    /// Those that involve no choice come first, and those that are idle last.
    pub(super) forks: Vec<Fork>,
    /// A bound has left out a step.
    pub(super) is_cut: bool,
    /// A step has been left out because it closes a loop.
    pub(super) is_folded: bool,
    /// One of those, if its rank has yet to go round its loop, now that the job is stuck.
    closing: Option<Step>,
    /// The earliest miss or timeout that is over its bound.
    last_resort: Option<(Instant, Step)>,
}

impl Offer {
    pub(super) fn steps(&self) -> impl Iterator<Item = (Step, Scope)> + Clone {
        self.forks.iter().flat_map(|fork| fork.steps.iter().map(|&step| (step, fork.scope)))
    }

    /// The step that a run takes unless there is a reason for another. Under it, no rank keeps another waiting.
    pub(super) fn first(&self) -> Option<(Step, Scope)> {
        let progress = self.steps().find(|(step, _)| step.is_progress());
        progress.or_else(|| self.steps().find(|(step, _)| step.is_idle()))
    }

    pub(super) fn idle_step(&self, rank: usize) -> Option<(Step, Scope)> {
        self.steps().find(|(step, _)| step.is_idle() && step.own.rank == rank)
    }
}

/// The oldest message that a held operation selects, from one source, or a lost one.
pub(super) struct Candidate {
    pub(super) message: Id,
    /// An older operation selects it too, and comes first.
    is_blocked: bool,
}

impl State {
    pub(super) fn candidates(&self, id: Id, wanted: &Wanted) -> impl Iterator<Item = Candidate> {
        let (member, mut seen) = (&self.members[id.rank], Ranks::NONE);
        let losses = move || self.losses_for(id.rank, wanted);
        let is_oldest = move |message: &Id| {
            let (send, source) = (self.get(*message), Rank(message.rank as u32));
            let is_told = wanted.from.is_none() && member.reported.has(message.rank);
            let is_void = match send.outcome {
                Some(Ok(_)) => false,
                outcome => outcome.is_some() || is_told,
            };
            if send.is_matched
                || is_void
                || seen.has(message.rank)
                || !send.outgoing().is_some_and(|it| wanted.selects(source, &it.envelope))
            {
                return false;
            }
            seen |= Ranks::only(message.rank);
            !losses().any(|it| it.message.rank == message.rank && it.precedes <= message.serial)
        };
        let messages = member.mail.iter().copied().filter(is_oldest);
        messages.chain(losses().map(|loss| loss.message)).filter_map(move |message| {
            let (source, envelope) =
                (Rank(message.rank as u32), &self.get(message).outgoing()?.envelope);
            let mut older = member.live().take_while(|&(serial, _)| serial < id.serial);
            let is_blocked = older.any(|(_, older)| {
                older.stage == OperationStage::Held
                    && older.wanted().is_some_and(|w| w.0.selects(source, envelope))
            });
            Some(Candidate { message, is_blocked })
        })
    }

    /// Whether a receive that has this message can end without its sender taking a step.
    fn can_deliver(&self, message: Id) -> bool {
        let send = self.get(message);
        send.is_attended
            || send.stage == OperationStage::Gone
            || self.members[message.rank].activity.is_lost()
    }

    /// A stuck job's only step that is not optional is of the whole job.
    pub(super) fn offer(&self, rules: &Rules, may_buffer: &dyn Fn(&Outgoing) -> bool) -> Offer {
        let mut offer = Offer::default();
        for (rank, member) in self.members.iter().enumerate() {
            Survey { state: self, rules, may_buffer, rank, member, offer: &mut offer }.add_forks();
        }
        offer.forks.iter_mut().for_each(|fork| fork.steps.sort_by_key(|step| !step.is_progress()));
        offer.forks.sort_by_key(|fork| match fork.steps.iter().any(|step| step.is_idle()) {
            true if !fork.steps.iter().any(|step| step.is_progress()) => {
                2 + self.members[fork.steps[0].own.rank].streak.idling.steps
            }
            _ => u32::from(fork.is_choice()),
        });
        let waits = |member: &Member| !member.activity.has_ended();
        let is_stuck = offer.steps().all(|(step, _)| step.is_optional());
        let is_slow = !rules.folds && !offer.steps().any(|(step, _)| step.is_progress());
        let mut live = self.members.iter().filter(|member| waits(member)).flat_map(Member::live);
        let step = match (offer.closing, offer.last_resort) {
            (Some(step), _) if is_stuck => Some(step),
            _ if (is_stuck || is_slow)
                && !self.has_ticked
                && live.any(|(_, operation)| operation.collective().is_some()) =>
            {
                Some(Step::new(Action::Tick, Id::default()))
            }
            _ if !is_stuck || !self.members.iter().any(waits) => None,
            (_, Some((_, step))) => Some(step),
            (_, None) => Some(Step::new(Action::Hang, Id::default())),
        };
        let is_open = step != offer.closing && offer.steps().next().is_some();
        offer.is_cut &= !offer.forks.is_empty();
        let forks = &mut offer.forks;
        forks.extend(step.map(|step| Fork { steps: vec![step], is_open, ..fork(Scope::Job) }));

        let may_crash = |&rank: &usize| rules.victims.has(rank) && waits(&self.members[rank]);
        for victim in (0..self.members.len()).filter(may_crash) {
            forks.iter_mut().for_each(|fork| fork.is_open |= fork.steps[0].own.rank == victim);
            let steps = vec![Step::new(Action::Crash, Id::of_rank(victim))];
            forks.insert(0, Fork { steps, is_open: true, ..fork(Scope::Rank) });
        }
        offer
    }
}

/// Finds the forks of one rank.
struct Survey<'a> {
    state: &'a State,
    rules: &'a Rules,
    may_buffer: &'a dyn Fn(&Outgoing) -> bool,
    rank: usize,
    member: &'a Member,
    offer: &'a mut Offer,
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
            Activity::Unstarted => {
                whole.steps.push(Step::new(Action::Begin, Id::of_rank(self.rank)))
            }
            Activity::Dropping(serial) => self.dropping(&mut whole, self.id(serial)),
            Activity::Waiting | Activity::Testing => self.waiting(&mut whole),
            _ => {}
        }
        self.add(whole);
    }

    fn add(&mut self, fork: Fork) {
        if !fork.steps.is_empty() {
            self.offer.forks.push(fork);
        }
    }

    fn dropping(&mut self, fork: &mut Fork, own: Id) {
        fork.steps.extend(self.within_bounds(Step::new(Action::Withdraw, own), self.member.clock));
        let Some((wanted, _)) = self.state.get(own).wanted() else { return };
        let may_lose = |message| !self.rules.is_lossless && self.state.may_lose(message);
        let lose = |other| may_lose(other).then_some(Step { action: Action::Lose, own, other });
        if let Some(message) = self.state.get(own).message {
            return fork.steps.extend(lose(message));
        }
        fork.listens = true;
        for Candidate { message: other, is_blocked } in self.state.candidates(own, wanted) {
            let send = self.state.get(other);
            let fits = send.outgoing().is_some_and(|sent| wanted.fits(&sent.envelope));
            if fits && !is_blocked && !send.is_lost && send.stage != OperationStage::Gone {
                fork.steps.push(Step { action: Action::Spoil, own, other });
                fork.steps.extend(lose(other));
            }
        }
    }

    fn waiting(&mut self, whole: &mut Fork) {
        let member = self.member;
        let blocked = self.last_blocked();
        // Where it matters when an operation is matched, that is a step of its own.
        let binds = |&(serial, operation): &(usize, &Operation)| {
            operation.stage == OperationStage::Held && serial < blocked && operation.owner.is_none()
        };
        let (timer, gives_up) = (self.timer(), self.lapse());
        let is_open_race =
            |(_, o): (_, &Operation)| o.is_racing && !matches!(o.kind, Kind::Timer(_));
        // A step that is left out now may be back after one of the others.
        let Bounds { misses, timeouts } = self.rules.bounds;
        let is_deadline = |(serial, o): (usize, &Operation)| {
            matches!(o.kind, Kind::Timer(_)) && member.is_deadline(serial)
        };
        let is_refined = self.state.setup.refinements.steps_race;
        let races = member.awaits_several()
            || member.live().filter(binds).any(|(_, it)| !it.is_attended || is_refined)
            || gives_up.is_some()
            || member.activity == Activity::Testing && misses != Some(0)
            || timer.is_some_and(|step| member.is_deadline(step.own.serial))
            || member.awaited().any(is_deadline) && timeouts != Some(0)
            || member.awaited().any(is_open_race) && member.awaited().nth(1).is_some();
        for (serial, operation) in member.attended() {
            let (mut own, races) = (fork(Scope::Operation), races && operation.owner.is_none());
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
            let wanted = operation.wanted().filter(|_| {
                operation.stage == OperationStage::Held && serial != self.member.live[0]
            });
            wanted.is_some_and(|(w, _)| {
                self.state.candidates(self.id(serial), w).any(|c| c.is_blocked)
            })
        };
        self.member.attended().filter(is_blocked).last().map_or(0, |(serial, _)| serial)
    }

    /// Gives an idle step that is due `at` that time, unless it is kept for a job that is stuck.
    fn within_bounds(&mut self, step: Step, at: Instant) -> Option<Step> {
        let (streak, Rules { bounds, is_punctual, folds, .. }) = (&self.member.streak, self.rules);
        let is_look = self.member.is_look(step);
        let bound = match step.action {
            Action::Fire if *is_punctual => Some((0, 0)),
            Action::Fire if is_look => bounds.timeouts.map(|bound| (bound, streak.timeouts)),
            Action::Miss | Action::Lapse => bounds.misses.map(|bound| (bound, streak.misses)),
            _ => None,
        };
        if is_look && streak.idling.looks >= SPINS {
            return None;
        } else if *folds && self.state.is_closing(step) {
            self.offer.is_folded = true;
            let is_due = streak.idling.closings < streak.lap.len();
            self.offer.closing = self.offer.closing.or(is_due.then_some(step));
            return None;
        }
        let Some((bound, _)) = bound.filter(|(bound, spent)| spent >= bound) else {
            return Some(step);
        };
        // No timeouts at all is something that the user knows of the program, and no bound.
        self.offer.is_cut |= step.action != Action::Fire || bound > 0;
        if self.offer.last_resort.is_none_or(|(earliest, _)| at < earliest) {
            self.offer.last_resort = Some((at, step));
        }
        None
    }

    /// Only a rank's earliest timer can end.
    fn timer(&mut self) -> Option<Step> {
        let due = |(serial, operation): (usize, &Operation)| match operation.kind {
            Kind::Timer(at) => Some((at, serial)),
            _ => None,
        };
        let (at, serial) = self.member.attended().filter_map(due).min()?;
        self.within_bounds(Step::new(Action::Fire, self.id(serial)), at)
    }

    fn lapse(&mut self) -> Option<Step> {
        let step = Step::new(Action::Lapse, Id::of_rank(self.rank));
        (self.member.activity == Activity::Testing)
            .then(|| self.within_bounds(step, next_look(self.member)))?
    }

    /// Returns whether only a message or an ending can give the operation more steps.
    fn add_steps(&mut self, fork: &mut Fork, own: Id, operation: &Operation) -> bool {
        let can_end = match (operation.stage, operation.wanted(), operation.message) {
            _ if matches!(operation.kind, Kind::Timer(_)) => return true,
            (OperationStage::Held, Some((wanted, intent)), _) => {
                self.add_matches(fork, own, wanted, intent);
                return true;
            }
            (OperationStage::Held, None, _) => {
                let is_futile = operation.access().is_some_and(|it| self.state.is_futile(own, it));
                fork.listens |= is_futile;
                fork.steps.extend(match is_futile {
                    true => {
                        self.within_bounds(Step::new(Action::Repeat, own), next_look(self.member))
                    }
                    false => Some(Step::new(Action::Perform, own)),
                });
                return !is_futile;
            }
            (OperationStage::Bound, _, Some(message)) => {
                fork.steps.extend(self.advance(fork.scope, own, message));
                !operation.is_matched || self.state.can_deliver(message)
            }
            (OperationStage::Running, ..) => operation.outcome.is_some() && !operation.is_eager,
            _ => false,
        };
        fork.steps.extend(can_end.then_some(Step::new(Action::End, own)));
        let action = match operation.outcome {
            _ if !operation.outgoing().is_some_and(self.may_buffer) => None,
            _ if operation.is_eager => Some(Action::Buffer),
            _ if operation.is_matched => None,
            None => Some(Action::Buffer),
            Some(Ok(_) | Err(Error::Cancelled { .. } | Error::Exhausted(_))) => None,
            Some(Err(_)) => Some(Action::Pardon),
        };
        fork.steps.extend(action.map(|action| Step::new(action, own)));
        can_end
    }

    /// What the sender does next may reach the rank before this receive's result. If the send can be buffered, that step
    /// shows as much.
    fn advance(&self, scope: Scope, own: Id, other: Id) -> Option<Step> {
        let (send, (wanted, intent)) = (self.state.get(other), self.state.get(own).wanted()?);
        let outgoing = send.outgoing().filter(|it| wanted.fits(&it.envelope))?;
        let waits = !(self.may_buffer)(outgoing) || self.state.setup.refinements.is_credit_tight;
        let completes = intent == Intent::Receive && send.is_attended && send.outcome.is_none();
        (scope == Scope::Rank && completes && waits && !send.is_lost).then_some(Step {
            action: Action::Advance,
            own,
            other,
        })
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
            fork.steps.extend(self.advance(fork.scope, own, other).filter(|_| !is_blocked));
        }
        fork.listens |= wanted.from.is_none() || fork.scope == Scope::Rank;
        self.add_endings(fork, own, (wanted, intent), sources);
        if intent == Intent::TryProbe && !is_seen {
            let miss = self.within_bounds(Step::new(Action::Miss, own), next_look(self.member));
            fork.listens |= miss.is_some();
            fork.steps.extend(miss);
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
            o.stage == OperationStage::Held && o.wanted().is_some_and(|w| w.0.from.is_none())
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
