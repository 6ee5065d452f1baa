//! Loops that poll.
//!
//! A rank's idle steps in a row are a *streak*, and those that miss something are its *looks*. When a look comes twice, the
//! streak is analysed: the rank goes on missing. If that never ends, its turns are *folded* into one cycle of identities.
//! The step that would *close* the cycle is then left out, since the rank might as well have waited a turn earlier.

use std::collections::{HashMap, HashSet};
use std::sync::RwLock;
use std::time::Duration;

use convoke_core::Instant;

use super::setup::{Refinement, digest};
use super::state::{Kind, Member, Operation, OperationStage, State};
use super::step::{Action, Id, Step};
use super::trace::Event;

/// The looks after which a streak is taken for endless.
pub(super) const HORIZON: u32 = 1000;
/// The same, before a deadlock is reported.
pub(super) const SPINS: u32 = 10_000;
/// The idle steps of a streak that a trace has one by one.
const TOLD: usize = 4;

/// A rank's identity, and the idle step that it has taken with it.
type Turn = (u64, u64);

#[derive(Default)]
pub(super) struct Streak {
    pub(super) turns: Vec<Turn>,
    /// Of its first step, in the run.
    pub(super) place: usize,
    pub(super) looks: u32,
    pub(super) misses: u32,
    pub(super) timeouts: u32,
    /// The identities on its cycle that it has left since its operations last moved.
    pub(super) lap: Vec<u64>,
    /// Its latest step is on a cycle.
    is_folded: bool,
    is_analysed: bool,
    pub(super) has_hint: bool,
    /// The identity with which it has turned out to need analysis.
    pub(super) loop_id: Option<u64>,
    /// Where the trace counts its further looks.
    event: Option<usize>,
    pub(super) idling: Idling,
}

/// What a rank has done since the job last moved.
#[derive(Clone, Copy, Default)]
pub(super) struct Idling {
    pub(super) steps: u32,
    pub(super) looks: u32,
    /// The closing steps that it has taken, since the job was stuck.
    pub(super) closings: usize,
}

impl Streak {
    pub(super) fn end(&mut self) {
        if !self.turns.is_empty() {
            *self = Self::default();
        }
    }

    /// Whether a trace would only be longer for what it does now.
    pub(super) fn is_left_out_of_trace(&self) -> bool {
        self.turns.len() > TOLD
    }
}

/// The end of a streak that repeats itself.
#[derive(Clone, Copy)]
pub(super) struct Cycle {
    /// The turns before it, and in it.
    pub(super) lead: usize,
    pub(super) period: usize,
}

impl Cycle {
    /// Hints have brought the rank back to an earlier identity, with the last of the `turns`.
    pub(super) fn proved(turns: &[Turn]) -> Option<Self> {
        let (last, earlier) = turns.split_last()?;
        let lead = earlier.iter().position(|turn| turn == last)?;
        Some(Self { lead, period: earlier.len() - lead })
    }

    /// The steps of the second half repeat themselves.
    pub(super) fn assumed(turns: &[Turn]) -> Option<Self> {
        (1..=turns.len() / 4).find_map(|period| {
            let differs = |&at: &usize| turns[at].1 != turns[at + period].1;
            let lead = (0..turns.len() - period).rev().find(differs).map_or(0, |at| at + 1);
            (lead <= turns.len() / 2).then_some(Self { lead, period })
        })
    }

    /// What it looks for, whatever the rank has seen before.
    pub(super) fn pattern(self, turns: &[Turn]) -> u64 {
        digest(Vec::from_iter(turns[self.lead..][..self.period].iter().map(|turn| turn.1)))
    }
}

/// What is known of the streaks of all runs.
#[derive(Default)]
pub(super) struct Loops(RwLock<Knowledge>);

#[derive(Default)]
struct Knowledge {
    /// The identity to which a turn leads, if it is on a cycle.
    folds: HashMap<Turn, u64, foldhash::fast::FixedState>,
    analysed: HashSet<u64>,
    /// For each pattern, whether the number of turns shows in what the job sends.
    counted: HashMap<u64, bool>,
}

impl Loops {
    fn read<R>(&self, look: impl FnOnce(&Knowledge) -> R) -> R {
        look(&self.0.read().expect("nothing panics under this lock"))
    }

    fn change(&self, change: impl FnOnce(&mut Knowledge)) {
        change(&mut self.0.write().expect("nothing panics under this lock"));
    }

    pub(super) fn is_counted(&self, pattern: u64) -> Option<bool> {
        self.read(|known| known.counted.get(&pattern).copied())
    }

    pub(super) fn set_counted(&self, pattern: u64, is_counted: bool) {
        self.change(|known| _ = known.counted.insert(pattern, is_counted));
    }

    /// A streak with that `loop_id` has been analysed.
    pub(super) fn settle(&self, loop_id: u64, turns: &[Turn], cycle: Option<Cycle>) {
        self.change(|known| {
            known.analysed.insert(loop_id);
            let cycle = cycle.map_or(&[][..], |cycle| &turns[cycle.lead..][..cycle.period]);
            let successors = cycle.iter().cycle().skip(1).map(|next| next.0);
            known.folds.extend(cycle.iter().copied().zip(successors));
        });
    }
}

/// When a rank that has found nothing looks again. It grows, so that deadlines are soon reached.
pub(super) fn next_look(member: &Member) -> Instant {
    member.clock + Duration::from_micros(1 << member.idleness.min(32))
}

impl Member {
    /// Whether something else may end the wait before this timer does.
    pub(super) fn is_deadline(&self, serial: usize) -> bool {
        self.operations[serial].is_racing || self.awaits_several()
    }

    pub(super) fn is_look(&self, step: Step) -> bool {
        match step.action {
            Action::Fire => self.is_deadline(step.own.serial),
            // Whatever could change what a read finds would conflict with it.
            Action::Repeat => !self.operations[step.own.serial].is_read(),
            action => action != Action::Withdraw,
        }
    }

    fn turn(&self, step: Step) -> Turn {
        let subject = match step.action {
            Action::Lapse => self.awaited().find_map(|(_, operation)| operation.test),
            _ => {
                let operation = &self.operations[step.own.serial];
                let peer = operation.transfer().and_then(|transfer| transfer.peer());
                let mut earlier = self.operations[..step.own.serial].iter().rev();
                let is_same = |it: &&Operation| it.hashes.arguments == operation.hashes.arguments;
                // A loop that goes on with one value may end with another.
                let found = operation.access().and_then(|_| earlier.find(is_same));
                Some(digest((operation.hashes.arguments, peer, found.map(|it| it.hashes.content))))
            }
        };
        (self.history.identity, digest((step.action, subject)))
    }

    /// Marks what it waits for in a `test`, so that the next test of the same is known, however far that has got.
    pub(super) fn name_test(&mut self) {
        let of_collective =
            |name| self.open_collectives.iter().find(|it| Some(it.name) == name)?.test;
        let known =
            self.awaited().find_map(|(_, it)| it.test.or_else(|| of_collective(it.collective())));
        let first =
            self.live().enumerate().find(|(_, (_, it))| it.is_attended && it.owner.is_none());
        let fresh = first.map(|(place, (_, operation))| {
            let older = self.live().take(place).filter(|(_, it)| it.owner.is_none()).count();
            digest((operation.hashes.arguments, older))
        });
        for serial in Vec::from_iter(self.awaited().map(|(serial, _)| serial)) {
            let test = *self.operations[serial].test.insert(known.or(fresh).unwrap_or_default());
            let name = self.operations[serial].collective();
            self.open_collective(name).into_iter().for_each(|open| open.test = Some(test));
        }
    }
}

impl State {
    fn fold(&self, turn: Turn) -> Option<u64> {
        self.setup.loops.read(|known| known.folds.get(&turn).copied())
    }

    /// Whether the idle `step` would only bring its rank back to where it has just been.
    pub(super) fn is_closing(&self, step: Step) -> bool {
        let member = &self.members[step.own.rank];
        let turn = member.turn(step);
        self.fold(turn)
            .filter(|_| !member.history.is_visible)
            .is_some_and(|next| next == turn.0 || member.streak.lap.contains(&next))
    }

    /// The job has moved.
    pub(super) fn reset_idling(&mut self) {
        self.has_ticked = false;
        self.members.iter_mut().for_each(|member| member.streak.idling = Idling::default());
    }

    /// The operation has got further, so its rank's loop may find something else in another turn.
    pub(super) fn note_move(&mut self, id: Id) {
        let member = &mut self.members[id.rank];
        let operation = &member.operations[id.serial];
        if operation.owner.is_none() && operation.stage != OperationStage::Gone {
            member.streak.lap.clear();
        }
    }

    /// The rank does something that others can see.
    pub(super) fn act(&mut self, rank: usize) {
        if self.members[rank].streak.is_folded {
            self.refine(Refinement::LoopEnds);
        }
        self.members[rank].streak.end();
        self.reset_idling();
    }

    fn request_analysis(&mut self, rank: usize) {
        let member = &mut self.members[rank];
        let identity = member.history.identity;
        let is_known = self.setup.loops.read(|known| known.analysed.contains(&identity));
        (member.streak.is_analysed, member.streak.loop_id) =
            (true, (!is_known).then_some(identity));
    }

    pub(super) fn note_hint_in_streak(&mut self, rank: usize) {
        let Member { streak, history, .. } = &mut self.members[rank];
        streak.has_hint = !streak.turns.is_empty();
        if !streak.is_analysed && streak.turns.iter().any(|turn| turn.0 == history.identity) {
            self.request_analysis(rank);
        }
    }

    /// Counts an idle step, which has that `place` in the run, and moves its rank's clock on.
    pub(super) fn idle(&mut self, step: Step, place: usize) {
        let (rank, member) = (step.own.rank, &self.members[step.own.rank]);
        let (turn, is_look) = (member.turn(step), member.is_look(step));
        let (fold, is_closing) = (self.fold(turn), self.is_closing(step));
        let member = &mut self.members[rank];
        match member.operations.get(step.own.serial).map(|operation| operation.kind) {
            Some(Kind::Timer(at)) if step.action == Action::Fire => {
                member.clock = member.clock.max(at)
            }
            _ if is_look => {
                (member.clock, member.idleness) = (next_look(member), member.idleness + 1)
            }
            _ => {}
        }
        member.history.idle(fold.unwrap_or_else(|| digest(turn)));

        let streak = &mut member.streak;
        streak.is_folded = fold.is_some();
        streak.is_analysed |= streak.is_folded;
        let is_repeated = is_look
            && !streak.is_analysed
            && streak.turns.iter().any(|earlier| earlier.1 == turn.1);
        if streak.turns.is_empty() {
            streak.place = place;
        }
        streak.turns.push(turn);
        if streak.is_folded && !streak.lap.contains(&turn.0) {
            streak.lap.push(turn.0);
        }
        streak.looks += u32::from(is_look);
        streak.misses += u32::from(matches!(step.action, Action::Miss | Action::Lapse));
        streak.timeouts += u32::from(is_look && step.action == Action::Fire);
        streak.idling.steps += 1;
        streak.idling.looks += u32::from(is_look);
        streak.idling.closings = if is_closing { streak.idling.closings + 1 } else { 0 };
        if is_repeated {
            self.request_analysis(rank);
        }
        if is_look {
            self.tell_of_look(step);
        }
    }

    fn tell_of_look(&mut self, Step { action, own, .. }: Step) {
        let member = &mut self.members[own.rank];
        if member.streak.is_left_out_of_trace() {
            let at = *member.streak.event.get_or_insert(self.events.len());
            match self.events.get_mut(at) {
                Some(Event::Idled(_, count)) => *count += 1,
                _ => self.events.push(Event::Idled(own.rank, 1)),
            }
            return;
        }
        // A request is told of by what it waits for.
        let is_awaited = |serial: usize| member.operations[serial].is_attended;
        let subject = member.attended().find(|&(serial, operation)| match action {
            Action::Miss | Action::Repeat => serial == own.serial,
            _ => operation.transfer().is_some() && operation.owner.is_none_or(is_awaited),
        });
        self.events.extend(subject.map(|(serial, _)| Event::Missed(action, Id { serial, ..own })));
    }
}
