//! A run as a line of text: where it departs from always taking the first step on offer.
//!
//! `r3-7t0.1.2.0` is a run of 3 ranks, in which step 7 lets operation 1 of rank 0 take the message
//! of operation 0 of rank 2. One that starts with `b` has every send buffered.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::run::{Bench, Buffering, Run};
use super::search::{End, Path, Terms};
use super::step::{Action, Fork, Id, Ranks, Scope, Step};

/// A step as a token has it: its action's letter, and its two operations.
type Spelling = (u8, Id, Id);

pub(super) struct Token {
    ranks: usize,
    buffers_all: bool,
    departures: BTreeMap<usize, Spelling>,
}

fn spelling(step: Step) -> Spelling {
    (step.action as u8, step.own, step.other)
}

fn find(forks: &[Fork], test: impl Fn(Step) -> bool) -> Option<(Step, Scope)> {
    let mut steps = forks.iter().flat_map(|fork| fork.steps.iter().map(|&step| (step, fork.scope)));
    steps.find(|&(step, _)| test(step))
}

impl Token {
    /// The run that takes the first step every time, with [`Buffering::All`].
    pub(super) fn all_buffered(ranks: usize) -> Self {
        Self { ranks, buffers_all: true, departures: BTreeMap::new() }
    }

    /// Runs the program again, to learn where `steps` depart. The last one is not taken, so that a
    /// panic is not repeated.
    pub(super) fn of(bench: &mut Bench, terms: &Terms<'_>, steps: &[Step]) -> Self {
        let mut token = Self { buffers_all: false, ..Self::all_buffered(bench.ranks()) };
        bench.run(terms.program, &Buffering::of(steps.iter().copied()), |run| {
            for (place, &step) in steps.iter().enumerate() {
                let forks = run.forks(terms.budget, terms.victims);
                if find(&forks, |step| !step.is_optional()).is_none_or(|(first, _)| first != step) {
                    token.departures.insert(place, spelling(step));
                }
                match find(&forks, |other| other == step) {
                    Some((_, scope)) if place + 1 < steps.len() => {
                        drop(run.take(step, scope, place))
                    }
                    _ => return,
                }
            }
        });
        token
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().split('-');
        let (mode, ranks) = parts.next()?.split_at_checked(1)?;
        let departure = |part: &str| {
            let (place, rest) = part.split_at(part.find(|c: char| c.is_ascii_lowercase())?);
            let numbers: Option<Vec<usize>> =
                rest[1..].split('.').map(|n| n.parse().ok()).collect();
            let [rank, serial, peer, message] = numbers?.try_into().ok()?;
            let (own, other) = (Id { rank, serial }, Id { rank: peer, serial: message });
            Some((place.parse().ok()?, (rest.as_bytes()[0], own, other)))
        };
        let departures = parts.map(departure).collect::<Option<_>>()?;
        let token = Self { ranks: ranks.parse().ok()?, buffers_all: mode == "b", departures };
        ["b", "r"].contains(&mode).then_some(token)
    }

    pub(super) fn text(&self) -> String {
        let mut text = format!("{}{}", if self.buffers_all { 'b' } else { 'r' }, self.ranks);
        for (place, &(letter, own, other)) in &self.departures {
            let (letter, Id { rank, serial }) = (char::from(letter), own);
            let _ = write!(text, "-{place}{letter}{rank}.{serial}.{}.{}", other.rank, other.serial);
        }
        text
    }

    fn subjects(&self, action: Action) -> impl Iterator<Item = Id> {
        self.departures.values().filter(move |step| step.0 == action as u8).map(|step| step.1)
    }

    pub(super) fn victims(&self) -> Ranks {
        let ranks = self.ranks.min(Ranks::LIMIT as usize);
        Ranks::of(self.subjects(Action::Crash).map(|id| id.rank).filter(|&rank| rank < ranks))
    }

    /// Makes the run, and shows its end to `judge`. It is `Pruned` if the token does not fit.
    pub(super) fn run<R>(
        &self,
        bench: &mut Bench,
        terms: &Terms<'_>,
        judge: impl FnOnce(&Run<'_>, End) -> R,
    ) -> R {
        let buffering = match self.buffers_all {
            true => Buffering::All,
            false => Buffering::Only(self.subjects(Action::Buffer).collect()),
        };
        let fits = self.ranks == bench.ranks();
        bench.run(terms.program, &buffering, |run| {
            let mut path = Path::default();
            while fits && path.end(run, terms).is_none() {
                let (place, forks) = (path.steps.len(), run.forks(terms.budget, terms.victims));
                let wanted = self.departures.get(&place);
                let test =
                    |step: Step| wanted.map_or(!step.is_optional(), |&w| w == spelling(step));
                let Some((step, scope)) = find(&forks, test) else { break };
                path.take(run, step, scope, place);
            }
            let is_used_up = self.departures.range(path.steps.len()..).next().is_none();
            judge(run, path.end(run, terms).filter(|_| is_used_up).unwrap_or(End::Pruned))
        })
    }
}
