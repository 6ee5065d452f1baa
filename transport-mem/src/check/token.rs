//! A run as a line of text: where it departs from always taking the first step on offer.
//!
//! `r3-7t0.1.2.0` is a run of 3 ranks, in which step 7 lets operation 1 of rank 0 take the message
//! of operation 0 of rank 2. A fifth number says for how many more steps that rank stays idle.
//!
//! It starts with `b` if every send is buffered. Where requests race with all else, `q` and `d` stand for `r` and `b`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use super::forks::Offer;
use super::path::{End, Path, Terms};
use super::run::Run;
use super::setup::{Buffering, Refinements, Setup};
use super::step::{Action, Id, Ranks, Scope, Step};

const MODES: [&str; 4] = ["r", "b", "q", "d"];

/// A step as a token has it: its action's letter, and its two operations.
type Spelling = (u8, Id, Id);

pub(super) struct Token {
    pub(super) ranks: usize,
    buffers_all: bool,
    steps_race: bool,
    /// Each with the idle steps that follow it.
    departures: BTreeMap<usize, (Spelling, usize)>,
}

fn spelling(step: Step) -> Spelling {
    (step.action as u8, step.own, step.other)
}

impl Token {
    /// The run that takes the first step every time.
    pub(super) fn first(ranks: usize, buffers_all: bool, steps_race: bool) -> Self {
        Self { ranks, buffers_all, steps_race, departures: BTreeMap::new() }
    }

    /// A token's run owes nothing to other runs.
    pub(super) fn setup(&self, buffering: Buffering) -> Setup {
        let refinements =
            Arc::new(Refinements { steps_race: self.steps_race, ..Refinements::default() });
        let buffering = if self.buffers_all { Buffering::All } else { buffering };
        Setup { buffering, refinements, ..Setup::default() }
    }

    pub(super) fn buffering(&self) -> Buffering {
        Buffering::Only(self.subjects(Action::Buffer).collect())
    }

    /// Takes `steps` in a new run, to learn where they depart. The last one is not taken, so that a
    /// panic is not repeated.
    pub(super) fn departing(mut self, run: &mut Run<'_>, terms: Terms, steps: &[Step]) -> Self {
        let mut path = Path::new(terms);
        path.go_on(run, terms.rules.loosened(), {
            let mut steps = steps.iter().copied().enumerate().peekable();
            let departures = &mut self.departures;
            move |_, offer| {
                let (place, step) = steps.next()?;
                let is = |other: Option<(Step, Scope)>| other.is_some_and(|other| other.0 == step);
                match departures.iter_mut().next_back() {
                    Some((at, (last, more)))
                        if at + *more + 1 == place
                            && last.1.rank == step.own.rank
                            && is(offer.idle_step(step.own.rank)) =>
                    {
                        *more += 1
                    }
                    _ if is(offer.first()) => {}
                    _ => _ = departures.insert(place, (spelling(step), 0)),
                }
                steps.peek().and(offer.steps().find(|other| other.0 == step))
            }
        });
        self
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().split('-');
        let (mode, ranks) = parts.next()?.split_at_checked(1)?;
        let departure = |part: &str| {
            let (place, rest) = part.split_at(part.find(|c: char| c.is_ascii_lowercase())?);
            let numbers: Option<Vec<usize>> =
                rest[1..].split('.').map(|n| n.parse().ok()).collect();
            let (&[rank, serial, peer, message], more @ ([] | [_])) =
                numbers.as_ref()?.split_first_chunk()?
            else {
                return None;
            };
            let (own, other) = (Id { rank, serial }, Id { rank: peer, serial: message });
            Some((place.parse().ok()?, ((rest.as_bytes()[0], own, other), more.iter().sum())))
        };
        let departures = parts.map(departure).collect::<Option<_>>()?;
        let mode = MODES.iter().position(|&known| known == mode)?;
        Some(Self { departures, ..Self::first(ranks.parse().ok()?, mode % 2 == 1, mode >= 2) })
    }

    pub(super) fn text(&self) -> String {
        let mode = MODES[usize::from(self.buffers_all) + 2 * usize::from(self.steps_race)];
        let mut text = format!("{mode}{}", self.ranks);
        for (place, &((letter, own, other), more)) in &self.departures {
            let (letter, Id { rank, serial }) = (char::from(letter), own);
            let _ = write!(text, "-{place}{letter}{rank}.{serial}.{}.{}", other.rank, other.serial);
            if more > 0 {
                let _ = write!(text, ".{more}");
            }
        }
        text
    }

    fn subjects(&self, action: Action) -> impl Iterator<Item = Id> {
        let steps = self.departures.values().map(|departure| departure.0);
        steps.filter(move |step| step.0 == action as u8).map(|step| step.1)
    }

    pub(super) fn victims(&self) -> Ranks {
        let ranks = self.ranks.min(Ranks::LIMIT as usize);
        Ranks::of(self.subjects(Action::Crash).map(|id| id.rank).filter(|&rank| rank < ranks))
    }

    fn step(&self, place: usize, offer: &Offer) -> Option<(Step, Scope)> {
        match self.departures.range(..=place).next_back() {
            Some((&at, (wanted, _))) if at == place => {
                offer.steps().find(|it| spelling(it.0) == *wanted)
            }
            Some((&at, (wanted, more))) if place - at <= *more => offer.idle_step(wanted.1.rank),
            _ => offer.first(),
        }
    }

    /// Makes the run. It is `Pruned` if the token does not fit.
    pub(super) fn follow(&self, run: &mut Run<'_>, path: &mut Path, terms: Terms) -> End {
        let mut places = 0..;
        let end =
            path.go_on(run, terms.rules.loosened(), |_, offer| self.step(places.next()?, offer));
        let is_used_up = self.departures.range(path.moves.len()..).next().is_none();
        if is_used_up { end } else { End::Pruned }
    }
}
