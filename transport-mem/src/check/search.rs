//! Going through the runs that differ: a depth-first search with sleep sets.
//!
//! At each point it picks one fork, and tries each of its steps. That alone would miss the steps
//! that a fork gains while others go first. So an *open* fork has one more branch, in which its
//! steps *sleep*: they are not taken until a step that does not commute with them has been.
//!
//! A fork is opened only for a reason: a run shows a message or an ending that it might have
//! waited for, or a step elsewhere that disturbs its rank. Buffering a send decides nothing, and
//! only lets other things happen sooner, so it is tried only for the sake of a sleeping step.

use super::run::{Bench, Buffering, Program, Run};
use super::state::{Effects, Mishap, Spent};
use super::step::{Action, Fork, Ranks, Scope, Step};

/// The last resorts in a row, with nothing received, after which a job is taken to spin for ever.
pub(super) const SPINS: u32 = 1000;

/// How a run has ended.
#[derive(Clone, Debug)]
pub(super) enum End {
    /// Every rank has.
    Done,
    Hang,
    /// A rank has returned an error, and that ends the search.
    Error,
    Mishap(Mishap),
    TooLong,
    Spinning,
    /// The same steps have led somewhere else than before.
    Diverged,
    /// All that could follow is seen in other runs.
    Pruned,
}

/// What is the same for all the runs of a search.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub(super) program: Program<'a>,
    pub(super) budget: Spent,
    pub(super) victims: Ranks,
    pub(super) stops_at_error: bool,
    pub(super) steps: usize,
}

/// The steps that a run has taken, and whether it may go on.
#[derive(Default)]
pub(super) struct Path {
    pub(super) steps: Vec<Step>,
    spins: u32,
}

impl Path {
    pub(super) fn take(
        &mut self,
        run: &mut Run<'_>,
        step: Step,
        scope: Scope,
        place: usize,
    ) -> Effects {
        self.steps.push(step);
        self.spins = match step.action {
            Action::Take | Action::End => 0,
            _ => self.spins + u32::from(scope == Scope::Job),
        };
        run.take(step, scope, place)
    }

    pub(super) fn end(&self, run: &Run<'_>, terms: &Terms<'_>) -> Option<End> {
        let state = run.state();
        match &state.mishap {
            Some(Mishap::Impossible) => Some(End::Pruned),
            Some(mishap) => Some(End::Mishap(mishap.clone())),
            None if terms.stops_at_error && state.error.is_some() => Some(End::Error),
            None if state.members.iter().all(|member| member.activity.has_ended()) => {
                Some(End::Done)
            }
            None if self.steps.last().is_some_and(|step| step.action == Action::Hang) => {
                Some(End::Hang)
            }
            None if self.spins >= SPINS => Some(End::Spinning),
            None => (self.steps.len() >= terms.steps).then_some(End::TooLong),
        }
    }
}

/// A step, with all that decides whether another commutes with it.
#[derive(Clone, Copy)]
struct Footprint {
    step: Step,
    scope: Scope,
    disturbs: Ranks,
}

impl Footprint {
    fn commutes_with(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.step.own, other.step.own);
        let shares_fork = match (self.scope, other.scope) {
            (Scope::Job, _) | (_, Scope::Job) => true,
            (Scope::Operation, Scope::Operation) => mine == theirs,
            _ => mine.rank == theirs.rank,
        };
        !(shares_fork
            || self.disturbs.has(theirs.rank)
            || other.disturbs.has(mine.rank)
            || self.disturbs.meets(other.disturbs))
    }
}

struct Node {
    /// The fork's steps that were awake.
    steps: Vec<Footprint>,
    /// The one being explored. After the last comes the branch in which they sleep.
    branch: usize,
    is_open: bool,
    history: u64,
}

impl Node {
    /// The first fork that has an awake step which must be taken, or else any send to buffer.
    fn pick(forks: &[Fork], asleep: &[Footprint], history: u64) -> Option<Self> {
        let is_awake = |step: &&Step| asleep.iter().all(|sleeper| sleeper.step != **step);
        let node = |fork: &Fork, steps: &mut dyn Iterator<Item = &Step>, is_open| {
            let footprint = |&step| Footprint { step, scope: fork.scope, disturbs: Ranks::NONE };
            Self { steps: steps.map(footprint).collect(), branch: 0, is_open, history }
        };
        let is_due = |fork: &&Fork| {
            fork.steps.iter().filter(is_awake).any(|step| step.action != Action::Buffer)
        };
        match forks.iter().find(is_due) {
            Some(fork) => Some(node(fork, &mut fork.steps.iter().filter(is_awake), fork.is_open)),
            None => forks.iter().find_map(|fork| {
                Some(node(fork, &mut std::iter::once(fork.steps.iter().find(is_awake)?), true))
            }),
        }
    }

    fn chosen(&self) -> Option<&Footprint> {
        self.steps.get(self.branch)
    }
}

pub(super) struct Search<'a> {
    pub(super) terms: Terms<'a>,
    stack: Vec<Node>,
    /// The run was broken off to buffer a send, and is to be begun again.
    repeats: bool,
    /// A planted bug, to show that the tests of soundness can fail.
    #[cfg(test)]
    pub(super) forgets: fn(&mut Effects),
}

impl<'a> Search<'a> {
    pub(super) fn new(terms: Terms<'a>) -> Self {
        Self {
            terms,
            stack: Vec::new(),
            repeats: false,
            #[cfg(test)]
            forgets: |_| (),
        }
    }

    /// Makes the next run, and shows its end to `judge`.
    pub(super) fn run<R>(
        &mut self,
        bench: &mut Bench,
        judge: impl FnOnce(&Run<'_>, End, Path) -> R,
    ) -> R {
        let buffering =
            Buffering::of(self.stack.iter().filter_map(Node::chosen).map(|chosen| chosen.step));
        bench.run(self.terms.program, &buffering, |run| {
            let mut path = Path::default();
            let end = self.steer(run, &mut path);
            judge(run, end, path)
        })
    }

    /// Returns whether there is another run to make.
    pub(super) fn advance(&mut self) -> bool {
        if std::mem::take(&mut self.repeats) {
            return true;
        }
        while let Some(node) = self.stack.last_mut() {
            node.branch += 1;
            if node.branch < node.steps.len() + usize::from(node.is_open) {
                return true;
            }
            self.stack.pop();
        }
        false
    }

    fn steer(&mut self, run: &mut Run<'_>, path: &mut Path) -> End {
        let (mut asleep, mut forks) = (Vec::new(), None);
        for place in 0.. {
            if let Some(end) = path.end(run, &self.terms) {
                return if place < self.stack.len() && !matches!(end, End::Pruned) {
                    End::Diverged
                } else {
                    end
                };
            }
            let history = run.state().history;
            if place == self.stack.len() {
                let forks =
                    forks.get_or_insert_with(|| run.forks(self.terms.budget, self.terms.victims));
                let Some(node) = Node::pick(forks, &asleep, history) else { break };
                self.repeats = node.steps[0].step.action == Action::Buffer;
                self.stack.push(node);
                if self.repeats {
                    break;
                }
            }
            let node = &mut self.stack[place];
            if node.history != history {
                return End::Diverged;
            }
            let Some(chosen) = node.steps.get_mut(node.branch) else {
                asleep.extend(&node.steps);
                continue;
            };
            let effects = &mut path.take(run, chosen.step, chosen.scope, place);
            #[cfg(test)]
            (self.forgets)(effects);
            (chosen.disturbs, forks) = (effects.disturbs, None);
            asleep.retain(|sleeper: &Footprint| sleeper.commutes_with(chosen));
            self.open(place, effects);
        }
        End::Pruned
    }

    /// Opens the forks that the step at `place` has shown to be incomplete.
    fn open(&mut self, place: usize, effects: &Effects) {
        effects.hasty.iter().for_each(|&hasty| self.stack[hasty].is_open = true);
        if effects.disturbs == Ranks::NONE {
            return;
        }
        self.stack[place].is_open = true;
        for (earlier, node) in self.stack[..place].iter_mut().enumerate() {
            let is_disturbed =
                node.chosen().is_some_and(|chosen| effects.disturbs.has(chosen.step.own.rank));
            node.is_open |= is_disturbed && !effects.past.contains(earlier);
        }
    }
}
