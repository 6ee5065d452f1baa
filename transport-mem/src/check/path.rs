//! The steps that a run has taken, and ways to take more without a search.

use fastrand::Rng;

use super::forks::{Offer, Rules};
use super::run::Run;
use super::setup::Buffering;
use super::state::{Abort, Effects};
use super::step::{Action, Scope, Step};

/// How a run has ended.
#[derive(Clone, Debug)]
pub(super) enum End {
    /// Every rank has.
    Done,
    Hang,
    /// A rank has returned an error, and that ends the search.
    Error,
    Abort(Abort),
    TooLong,
    /// A rank tries something anew whenever it has missed, so there is no end to the runs.
    Unbounded,
    /// The same steps have led somewhere else than before.
    Diverged,
    /// All that could follow is seen in other runs.
    Pruned,
}

/// What is the same for all the runs of a search.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) rules: Rules,
    pub(super) stops_at_error: bool,
    pub(super) steps: usize,
}

/// A step that has been taken, and the run's record before it.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub(super) step: Step,
    scope: Scope,
    place: usize,
    record: u64,
}

pub(super) struct Path {
    terms: Terms,
    pub(super) moves: Vec<Move>,
}

impl Path {
    pub(super) fn new(terms: Terms) -> Self {
        Self { terms, moves: Vec::new() }
    }

    /// What a run needs that takes the same steps.
    pub(super) fn buffering(&self) -> Buffering {
        Buffering::of(self.moves.iter().map(|taken| taken.step))
    }

    /// The moves before the one at that `place`.
    pub(super) fn before(&self, place: usize) -> Self {
        let moves = self.moves.iter().take_while(|taken| taken.place < place);
        Self { terms: self.terms, moves: moves.copied().collect() }
    }

    pub(super) fn take_at(
        &mut self,
        run: &mut Run<'_>,
        (step, scope): (Step, Scope),
        place: usize,
    ) -> Effects {
        self.moves.push(Move { step, scope, place, record: run.state().record });
        run.take(step, scope, place)
    }

    pub(super) fn take(&mut self, run: &mut Run<'_>, step: (Step, Scope)) {
        self.take_at(run, step, self.moves.last().map_or(0, |last| last.place + 1));
    }

    pub(super) fn end(&self, run: &Run<'_>) -> Option<End> {
        let state = run.state();
        match &state.abort {
            Some(Abort::Redundant) => Some(End::Pruned),
            Some(abort) => Some(End::Abort(abort.clone())),
            None if self.terms.stops_at_error && state.error.is_some() => Some(End::Error),
            None if state.members.iter().all(|member| member.activity.has_ended()) => {
                Some(End::Done)
            }
            None if self.moves.last().is_some_and(|last| last.step.action == Action::Hang) => {
                Some(End::Hang)
            }
            None => (self.moves.len() >= self.terms.steps).then_some(End::TooLong),
        }
    }

    /// Takes the steps of an `earlier` run.
    pub(super) fn retrace(&mut self, run: &mut Run<'_>, earlier: &Self) -> Result<(), End> {
        earlier.moves.iter().try_for_each(|&Move { step, scope, place, record }| {
            match self.end(run) {
                Some(end @ End::Abort(_)) => Err(end),
                None if run.state().record == record => {
                    Ok(_ = self.take_at(run, (step, scope), place))
                }
                _ => Err(End::Diverged),
            }
        })
    }

    /// Goes on with the steps that `pick` gives, until the run ends or there is none.
    pub(super) fn go_on(
        &mut self,
        run: &mut Run<'_>,
        rules: Rules,
        mut pick: impl FnMut(&Run<'_>, &Offer) -> Option<(Step, Scope)>,
    ) -> End {
        loop {
            if let Some(end) = self.end(run) {
                return end;
            }
            let Some(step) = pick(run, &run.offer(rules)) else { return End::Pruned };
            self.take(run, step);
        }
    }

    /// Goes on to the end, with no rank keeping another waiting.
    pub(super) fn finish(&mut self, run: &mut Run<'_>) -> End {
        self.go_on(run, self.terms.rules.loosened(), |_, offer| offer.first())
    }

    /// Goes on to the end, by lot.
    pub(super) fn random_walk(&mut self, run: &mut Run<'_>, random: &mut Rng) -> End {
        let mut walk = Walk::new(random, run.state().members.len());
        let rules = Rules { folds: false, ..self.terms.rules };
        self.go_on(run, rules, |run, offer| walk.pick(run, offer))
    }
}

/// A random run. Most faults need only a few things to happen out of turn, such as one rank being late for everything. So
/// ranks go by priority, which in most runs seldom changes: Burckhardt and others' probabilistic concurrency testing.
struct Walk<'r> {
    random: &'r mut Rng,
    priorities: Vec<u32>,
    /// The chances, at each step, that its rank gets a new priority, and that a rank is left to miss.
    change: f32,
    miss: f32,
}

impl<'r> Walk<'r> {
    fn new(random: &'r mut Rng, ranks: usize) -> Self {
        let change = [0.0, 0.02, 0.02, 0.1, 0.3, 1.0][random.usize(..6)];
        let miss = [0.0, 0.1, 0.5, 0.9, 0.98][random.usize(..5)];
        Self { priorities: (0..ranks).map(|_| random.u32(..)).collect(), random, change, miss }
    }

    fn pick(&mut self, run: &Run<'_>, offer: &Offer) -> Option<(Step, Scope)> {
        let state = run.state();
        let mut is_due = |step: Step| match step.action {
            Action::Buffer => state.get(step.own).is_eager,
            Action::Spoil => self.random.bool(),
            Action::Lose => self.random.f32() < 0.25,
            action => action == Action::Crash && self.random.f32() < 0.03,
        };
        if let Some(step) = offer.steps().find(|&(step, _)| is_due(step)) {
            return Some(step);
        }
        // More turns of an endless loop seldom show anything new.
        let lot = self.random.f32();
        let may_miss = |rank: usize| {
            lot < self.miss && (lot < 0.5 || state.members[rank].streak.lap.is_empty())
        };
        let is_open =
            |(step, _): &(Step, _)| step.is_progress() || step.is_idle() && may_miss(step.own.rank);
        if !offer.steps().any(|(step, _)| step.is_progress()) {
            return offer.first();
        }
        let ranks = offer.steps().filter(is_open).map(|(step, _)| step.own.rank);
        let rank = ranks.max_by_key(|&rank| self.priorities[rank])?;
        if self.random.f32() < self.change {
            self.priorities[rank] = self.random.u32(..);
        }
        let own = Vec::from_iter(offer.steps().filter(|it| is_open(it) && it.0.own.rank == rank));
        let misses = own.iter().copied().filter(|(step, _)| step.is_idle()).collect::<Vec<_>>();
        self.random.choice(if misses.is_empty() { own } else { misses })
    }
}
