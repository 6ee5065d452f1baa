//! Going through the runs that differ: a depth-first search with sleep sets, which merges equal states.
//!
//! At each point it picks one fork, and tries each of its steps. That alone would miss the steps
//! that a fork gains while others go first. So an *open* fork has one more branch, in which its
//! steps *sleep*: they are not taken until a step that does not commute with them has been.
//!
//! A fork is opened only for a reason: a run shows a message or an ending that it might have
//! waited for, or a step elsewhere that disturbs its rank. Buffering a send decides nothing, and
//! only lets other things happen sooner, so it is tried only for the sake of a sleeping step.
//!
//! A run that comes to a known state ends there, and shows no more reasons. So it opens every fork for which there might be one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

use fastrand::Rng;

use super::forks::Offer;
use super::path::{End, Path, Terms};
use super::run::Run;
use super::setup::{Buffering, Refinement};
use super::state::{Abort, Effects, State};
use super::step::{Action, Fork, Ranks, Step};
use super::tree::{Branch, Footprint, Tree, lock};

/// How often in one run ranks may begin to miss what is there. With no hints, only a loop that tries
/// something anew gets that far.
const RETRIES: usize = 100;

pub(super) struct Search {
    pub(super) terms: Terms,
    pub(super) tree: Tree,
    memory: Mutex<Memory>,
    /// A planted bug, to show that the tests of soundness can fail.
    #[cfg(test)]
    pub(super) forgets: fn(&mut Effects),
}

#[derive(Default)]
struct Memory {
    states: HashMap<u64, Visit, foldhash::fast::FixedState>,
    /// The ranks that any step has disturbed, and whether a run has ended in reliance on that.
    disturbed: Ranks,
    has_merged: bool,
    is_cut: bool,
}

struct Visit {
    /// The steps that have slept whenever the state was explored.
    asleep: Box<[u64]>,
    /// The results that the ranks had been given then. No cycle keeps that from growing.
    results: u32,
    is_known_to_end: bool,
}

/// Why a run leaves the tree.
pub(super) enum Exit {
    Ended(End),
    /// This rank's streak must be analysed, before the branch is taken again.
    Analyse(usize, Branch),
}

/// One run's way through the tree.
struct Descent<'a, 'r> {
    search: &'a Search,
    run: &'a mut Run<'r>,
    path: &'a mut Path,
    trail: Vec<Branch>,
    asleep: Vec<Footprint>,
    /// The place of the latest state that has been looked up, and the hints before it.
    looked_up: (usize, u32),
    retries: usize,
}

impl Search {
    pub(super) fn new(terms: Terms, disturbed: Ranks) -> Self {
        Self {
            terms,
            tree: Tree::new(),
            memory: Mutex::new(Memory { disturbed, ..Memory::default() }),
            #[cfg(test)]
            forgets: |_| (),
        }
    }

    /// How many states have been told apart.
    pub(super) fn states(&self) -> usize {
        lock(&self.memory).states.len()
    }

    /// Whether a bound has cut off a run.
    pub(super) fn is_cut(&self) -> bool {
        lock(&self.memory).is_cut
    }

    pub(super) fn buffering(trail: &[Branch]) -> Buffering {
        Buffering::of(trail.iter().filter_map(Branch::step).map(|(step, _)| step))
    }

    /// Takes the steps of the `trail`, of which the last is new, and then the first of each new node.
    pub(super) fn descend(&self, run: &mut Run<'_>, path: &mut Path, trail: Vec<Branch>) -> Exit {
        let (asleep, looked_up) = (Vec::new(), (0, 0));
        Descent { search: self, run, path, trail, asleep, looked_up, retries: 0 }.descend()
    }
}

/// The awake steps of the first fork that has one which must be taken, or else any send to buffer.
fn pick<'f>(forks: &'f [Fork], asleep: &[Footprint]) -> Option<(&'f Fork, Vec<Step>)> {
    let awake = |fork: &'f Fork| {
        fork.steps.iter().copied().filter(|&step| asleep.iter().all(|sleeper| sleeper.step != step))
    };
    let due = forks.iter().find(|fork| awake(fork).any(|step| step.action != Action::Buffer));
    due.map(|fork| (fork, awake(fork).collect()))
        .or_else(|| forks.iter().find_map(|fork| Some((fork, vec![awake(fork).next()?]))))
}

impl Descent<'_, '_> {
    fn descend(mut self) -> Exit {
        let known = self.trail.len();
        for place in 0.. {
            match self.path.end(self.run) {
                Some(end @ End::Abort(Abort::Refine(_) | Abort::Impossible)) => {
                    return Exit::Ended(end);
                }
                Some(end) => return Exit::Ended(if place < known { End::Diverged } else { end }),
                None => {}
            }
            if place == self.trail.len()
                && let Err(exit) = self.grow()
            {
                return exit;
            }
            if let Err(end) = self.take(place, place + 1 >= known) {
                return Exit::Ended(end);
            }
        }
        unreachable!("a run has a limit on its steps")
    }

    /// Takes the branch at `place`. What it shows is known already, unless it `is_new`.
    fn take(&mut self, place: usize, is_new: bool) -> Result<(), End> {
        let branch = &self.trail[place];
        if branch.node.record != self.run.state().record {
            return Err(End::Diverged);
        }
        let Some(chosen @ (step, _)) = branch.step() else {
            self.asleep = if is_new { branch.sleepers() } else { Vec::new() };
            return Ok(());
        };
        if step.is_idle() && branch.node.steps[0].is_progress() {
            self.retries +=
                usize::from(self.run.state().members[step.own.rank].streak.turns.is_empty());
        }
        #[cfg_attr(not(test), allow(unused_mut, reason = "only a test plants a bug"))]
        let mut effects = self.path.take_at(self.run, chosen, place);
        #[cfg(test)]
        (self.search.forgets)(&mut effects);
        if is_new {
            let footprint = Footprint::new(chosen, &effects);
            let sleepers = branch.node.asleep.iter().filter(|it| it.commutes_with(&footprint));
            self.asleep = sleepers.copied().collect();
            self.search.tree.note_taken(branch, footprint);
            self.open(place, &effects)?;
        }
        let is_unbounded = self.retries > RETRIES && self.run.state().hints == 0;
        if is_unbounded { Err(End::Unbounded) } else { Ok(()) }
    }

    /// Opens the forks that the step at `place` has shown to be incomplete.
    fn open(&self, place: usize, effects: &Effects) -> Result<(), End> {
        let (tree, mut ranks) = (&self.search.tree, effects.racing_ranks);
        effects.incomplete_forks.iter().for_each(|&fork| tree.open(&self.trail[fork]));
        if effects.disturbs != Ranks::NONE {
            tree.open(&self.trail[place]);
            self.open_steps_of(effects.disturbs, |earlier| !effects.past.contains(earlier));
        }
        ranks |= effects.disturbs;
        if ranks != Ranks::NONE {
            let memory = &mut *lock(&self.search.memory);
            if memory.has_merged && !memory.disturbed.covers(ranks) {
                return Err(End::Abort(Abort::Refine(Refinement::RanksAreDisturbed)));
            }
            memory.disturbed |= ranks;
        }
        Ok(())
    }

    fn open_steps_of(&self, ranks: Ranks, is_concurrent: impl Fn(usize) -> bool) {
        let is_theirs = |it: &&Branch| it.step().is_some_and(|(step, _)| ranks.has(step.own.rank));
        let branches = self.trail.iter().filter(is_theirs).filter(|it| is_concurrent(it.place));
        branches.for_each(|branch| self.search.tree.open(branch));
    }

    /// Adds a node to the trail.
    fn grow(&mut self) -> Result<(), Exit> {
        let pruned = Exit::Ended(End::Pruned);
        let unanalysed_rank =
            self.run.state().members.iter().position(|it| it.streak.loop_id.is_some());
        if let Some((rank, branch)) = unanalysed_rank.zip(self.trail.last()) {
            return Err(Exit::Analyse(rank, branch.clone()));
        }
        let offer = self.run.offer(self.search.terms.rules);
        if offer.is_cut {
            lock(&self.search.memory).is_cut = true;
        }
        let is_closing = self.run.state().members.iter().any(|it| it.streak.idling.closings > 0);
        match offer.first().map(|(step, _)| step.action) {
            // A fork in an earlier turn of the loop has waited for that.
            _ if is_closing
                && offer.steps().any(|(step, scope)| step.is_progress() && !scope.is_job()) =>
            {
                return Err(pruned);
            }
            Some(Action::Hang) if offer.is_folded => {
                return Err(Exit::Ended(self.path.finish(self.run)));
            }
            _ => {}
        }
        let Some((fork, _)) = pick(&offer.forks, &self.asleep) else { return Err(pruned) };
        let has_moved = self.trail.last().is_some_and(|last| last.step().is_some());
        let has_hints = self.run.state().hints > self.looked_up.1;
        if has_moved && (fork.is_choice() || has_hints) && !fork.scope.is_job() {
            self.look_up().map_err(Exit::Ended)?;
        }
        self.add_node(&offer).ok_or(pruned)
    }

    /// Gives nothing if the run ends here.
    fn add_node(&mut self, offer: &Offer) -> Option<()> {
        let (fork, steps) = pick(&offer.forks, &self.asleep)?;
        let (asleep, own) = (std::mem::take(&mut self.asleep), steps.clone());
        let is_other = |step| !own.contains(&step) && asleep.iter().all(|it| it.step != step);
        let others = offer.steps().filter(|&(step, _)| is_other(step));
        let buffers = steps[0].action == Action::Buffer;
        let is_open = fork.is_open || buffers;
        let surroundings = (asleep.clone(), self.run.state().record);
        let branch =
            Branch::first(self.trail.last().cloned(), (steps, fork.scope), surroundings, others);
        if is_open {
            self.search.tree.open(&branch);
        }
        match buffers {
            true => self.search.tree.push(branch),
            false => self.trail.push(branch),
        }
        (!buffers).then_some(())
    }

    /// Fails if all that can follow has been explored from the same state, or will be.
    fn look_up(&mut self) -> Result<(), End> {
        let state = self.run.state();
        let Some(fingerprint) = state.fingerprint(self.search.terms.rules.bounds) else {
            return Ok(());
        };
        let since = std::mem::replace(&mut self.looked_up, (self.trail.len(), state.hints)).0;
        let name = |sleeper: &Footprint| fingerprint.name(&state, sleeper.step);
        let (asleep, results) = (self.asleep.iter().map(name).collect::<Box<_>>(), state.results);
        let mut memory = lock(&self.search.memory);
        let visit = match memory.states.entry(fingerprint.hash) {
            Entry::Vacant(place) => {
                place.insert(Visit { asleep, results, is_known_to_end: false });
                return Ok(());
            }
            Entry::Occupied(place) => place.into_mut(),
        };
        if !visit.asleep.iter().all(|sleeper| asleep.contains(sleeper)) {
            visit.asleep = asleep.iter().copied().filter(|it| visit.asleep.contains(it)).collect();
            self.asleep.retain(|sleeper| visit.asleep.contains(&name(sleeper)));
            return Ok(());
        }
        let may_cycle = state.hints > 0 && visit.results < results;
        let may_never_end = may_cycle && !std::mem::replace(&mut visit.is_known_to_end, true);
        memory.has_merged = true;
        let disturbed = memory.disturbed;
        drop(memory);
        self.open_for_any_future(&state, disturbed);
        if may_cycle {
            // Else the ranks on the cycle might keep the others waiting for ever.
            self.open_steps_of(Ranks::ALL, |place| place + 1 >= since);
        }
        drop(state);
        Err(match may_never_end {
            true => self.path.random_walk(self.run, &mut Rng::with_seed(fingerprint.hash)),
            false => End::Pruned,
        })
    }

    /// Any rank may yet send anything, and any step may disturb those that some step has.
    fn open_for_any_future(&self, state: &State, disturbed: Ranks) {
        let living = || state.members.iter().enumerate().filter(|(_, it)| !it.activity.has_ended());
        for listener in state.listeners.iter().flatten() {
            let may_race =
                |rank| listener.sources.has(rank) && !state.will_know(rank, listener.place);
            if living().any(|(rank, _)| may_race(rank)) {
                self.search.tree.open(&self.trail[listener.place]);
            }
        }
        self.open_steps_of(disturbed, |place| {
            living().any(|(_, member)| {
                !member.past.contains(place)
                    || member.live().any(|(_, it)| !it.past.contains(place))
            })
        });
    }
}
