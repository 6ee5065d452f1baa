//! One thread of a check. It makes the runs of the search, and those that each of them calls for.

use std::sync::Arc;

use fastrand::Rng;

use super::closures::Closures;
use super::exploration::{Exploration, Halt};
use super::joins::Order;
use super::path::{End, Path, Terms};
use super::polling::{Cycle, HORIZON, SPINS};
use super::run::{JobMemory, Run};
use super::search::{Exit, Search};
use super::setup::{Buffering, Refinement, Refinements, Setup};
use super::state::{Abort, State};
use super::step::Ranks;
use super::subject::Subject;
use super::token::Token;
use super::tree::{Branch, lock};
use super::verdict::Assumption;
use super::{Conclusion, Fault, trace};

/// After so many idle turns of a loop, runs are compared.
const TURNS: [usize; 14] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 16, 32, 64, 100];

/// The assertions get no more mixtures of several runs' values than this.
const MIXTURES: usize = 100_000;

pub(super) struct Worker<'a> {
    exploration: &'a Exploration,
    subject: &'a dyn Subject,
    memory: JobMemory,
    /// The random runs that are due.
    credit: f64,
}

/// What is left of a run that has passed.
struct Passed {
    path: Path,
    record: u64,
    output: u64,
    /// The other orders of what it has joined, and the ranks that have.
    orders: Vec<Order>,
    joiners: Vec<usize>,
    blame: Option<Refinement>,
    /// If they are yet to be compared.
    closures: Option<Closures>,
}

/// A streak, as far as it has gone when its rank went on missing.
struct LoopAnalysis {
    rank: usize,
    loop_id: u64,
    turns: Vec<(u64, u64)>,
    place: usize,
    cycle: Option<Cycle>,
    /// It has gone as far as it was let.
    is_long: bool,
    has_hint: bool,
}

impl<'a> Worker<'a> {
    pub(super) fn new(exploration: &'a Exploration, subject: &'a dyn Subject) -> Self {
        let memory = JobMemory::new(exploration.ranks, exploration.limits, exploration.profile);
        Self { exploration, subject, memory, credit: 0.0 }
    }

    fn setup(&self, buffering: Buffering, order: Option<Order>) -> Setup {
        let Exploration { refinements, loops, classes, .. } = self.exploration;
        let (refinements, loops, classes) = (refinements.clone(), loops.clone(), classes.clone());
        let (closures, ignores_values) = (Closures::default(), self.subject.ignores_values());
        Setup {
            buffering,
            refinements,
            loops,
            order,
            classes,
            closures,
            ignores_values,
            may_crash: false,
        }
    }

    /// Makes a run, in which `steer` takes the steps, and judges it.
    fn run(
        &mut self,
        (setup, terms): (Setup, Terms),
        steer: impl FnOnce(&mut Run<'_>, &mut Path) -> End,
    ) -> Result<Passed, Halt> {
        let Self { exploration, subject, .. } = *self;
        let may_crash = terms.rules.victims != Ranks::NONE;
        let setup = Setup { may_crash, ..setup };
        let is_random = matches!(setup.buffering, Buffering::Share { .. });
        let stop = |why: &str| Halt::Concluded(Conclusion::Stopped(why.into()));
        exploration.budget.spend(is_random).map_err(stop)?;
        let (is_on_time, refinements) =
            (setup.buffering == Buffering::All, setup.refinements.clone());
        let (ruling, passed) = self.memory.run(&|proxy| subject.run(proxy), setup, |run| {
            let mut path = Path::new(terms);
            let end = match steer(run, &mut path) {
                End::Abort(Abort::Impossible) if !refinements.is_credit_tight && !is_random => {
                    End::Abort(Abort::Refine(Refinement::CreditIsTight))
                }
                end => exploration.test_hints(&run.state()).unwrap_or(end),
            };
            let state = run.state();
            let ruling = match end {
                End::Abort(Abort::Refine(refinement)) => Err(Halt::Refine(refinement)),
                end => subject.judge(run, end).map_err(|conclusion| {
                    state.blame_joins().map_or(Halt::Concluded(conclusion), Halt::Refine)
                }),
            };
            state.assumptions.iter().for_each(|&assumption| exploration.assume(assumption));
            let (orders, is_all) = state.other_orders();
            if !is_all {
                exploration.assume(Assumption::JoinsAreApart);
            }
            let joiners =
                (0..exploration.ranks).filter(|&rank| state.members[rank].joins.has_held());
            let (record, output, joiners) = (state.record, state.output, joiners.collect());
            let (blame, closures) =
                (state.blame_joins(), exploration.uncompared(&state.setup.closures));
            (ruling, Passed { path, record, output, orders, joiners, blame, closures })
        });
        ruling.map_err(|mut halt| {
            if let Halt::Concluded(Conclusion::Failed(failure)) = &mut halt {
                let token = Token::first(exploration.ranks, is_on_time, refinements.steps_race);
                let setup = Setup { may_crash, ..token.setup(passed.path.buffering()) };
                let steps = passed.path.moves.iter().map(|taken| taken.step);
                let token = self.memory.run(&|proxy| subject.run(proxy), setup, |run| {
                    token.departing(run, terms, &Vec::from_iter(steps))
                });
                failure.token = token.text();
            }
            halt
        })?;
        Ok(passed)
    }

    /// Takes the steps of the `first` run again, which must lead to the same.
    fn repeat(&mut self, first: &Passed, setup: Setup, terms: Terms) -> Result<(), Halt> {
        let steer = |run: &mut Run<'_>, path: &mut Path| match path.retrace(run, &first.path) {
            Err(end) => end,
            Ok(()) => match path.end(run) {
                Some(end @ End::Abort(_)) => end,
                _ if run.state().record != first.record => End::Diverged,
                Some(End::TooLong) | None => End::Pruned,
                Some(end) => end,
            },
        };
        self.run((setup, terms), steer)?;
        lock(&self.exploration.findings).has_repeated = true;
        Ok(())
    }

    /// Makes a run, and repeats it with other orders of its joins, and to compare its closures.
    fn examine(
        &mut self,
        (setup, terms): (Setup, Terms),
        steer: impl FnOnce(&mut Run<'_>, &mut Path) -> End,
    ) -> Result<Passed, Halt> {
        self.subject.mix(&[]);
        let mut first = self.run((setup.clone(), terms), steer)?;
        for &order in &first.orders {
            self.repeat(&first, Setup { order: Some(order), ..setup.clone() }, terms)?;
        }
        let mixtures = (first.orders.len() + 1).saturating_pow(first.joiners.len() as u32);
        if mixtures > MIXTURES && !self.subject.ignores_values() {
            self.exploration.assume(Assumption::JoinsAreApart);
        }
        first.joiners.retain(|_| mixtures <= MIXTURES);
        if let (false, Some(refinement)) = (self.subject.mix(&first.joiners), &first.blame) {
            return Err(Halt::Refine(refinement.clone()));
        }
        if let Some(closures) = first.closures.take() {
            self.repeat(&first, Setup { closures, ..setup }, terms)?;
        }
        Ok(first)
    }

    /// Takes branches until there are none.
    pub(super) fn search(&mut self, search: &Search) -> Result<(), Halt> {
        while let Some(task) = search.tree.next() {
            self.descend(search, task.branch.as_ref()).inspect_err(|_| search.tree.close())?;
            self.exploration.budget.show(|| search.states());
            self.credit += self.exploration.budget.random_share();
            let runs = self.credit as u64;
            self.credit -= runs as f64;
            self.random_walk(search.terms, runs).inspect_err(|_| search.tree.close())?;
        }
        Ok(())
    }

    fn descend(&mut self, search: &Search, branch: Option<&Branch>) -> Result<(), Halt> {
        let next = branch.and_then(|branch| search.tree.look_ahead(branch));
        let trail = next.as_ref().or(branch).map(Branch::trail).unwrap_or_default();
        let setup = self.setup(Search::buffering(&trail), self.exploration.order);
        let horizon = if self.exploration.refinements.loops_are_long { SPINS } else { HORIZON };
        let (terms, mut loop_id) = (search.terms, None);
        let passed = self.examine((setup.clone(), terms), |run, path| {
            match search.descend(run, path, trail) {
                Exit::Ended(end) => end,
                Exit::Analyse(rank, branch) => {
                    loop_id = Some((LoopAnalysis::of(run, path, (rank, horizon), terms), branch));
                    path.finish(run)
                }
            }
        })?;
        // Later runs repeat only a beginning of this one.
        if branch.is_none() && !lock(&self.exploration.findings).has_repeated {
            self.repeat(&passed, setup, terms)?;
        }
        if let Some((analysis, branch)) = loop_id {
            self.settle(analysis, &passed.path, terms)?;
            search.tree.push(branch);
        }
        Ok(())
    }

    /// Folds a streak that is endless, after so many turns as the program can tell apart.
    fn settle(
        &mut self,
        mut analysis: LoopAnalysis,
        path: &Path,
        terms: Terms,
    ) -> Result<(), Halt> {
        let loops = &self.exploration.loops;
        if analysis.is_long {
            self.exploration.assume(Assumption::LoopsAreEndless);
        }
        if let Some(cycle) = analysis.cycle.filter(|_| analysis.is_long) {
            let pattern = cycle.pattern(&analysis.turns);
            let is_counted = match loops.is_counted(pattern) {
                // Its hints say that no two turns are alike.
                _ if analysis.has_hint => true,
                Some(is_counted) => is_counted,
                None => {
                    self.is_counted(&path.before(analysis.place), (analysis.rank, cycle), terms)?
                }
            };
            loops.set_counted(pattern, is_counted);
            if is_counted {
                analysis.cycle = Some(Cycle { lead: analysis.turns.len() - cycle.period, ..cycle });
            } else {
                self.exploration.assume(Assumption::TurnsAreAlike);
            }
        }
        loops.settle(analysis.loop_id, &analysis.turns, analysis.cycle);
        Ok(())
    }

    /// Whether the job's messages depend on how many turns the rank's loop takes, after `before`.
    fn is_counted(
        &mut self,
        before: &Path,
        (rank, cycle): (usize, Cycle),
        terms: Terms,
    ) -> Result<bool, Halt> {
        let mut outputs = Vec::new();
        for turns in TURNS {
            let setup = self.setup(before.buffering(), self.exploration.order);
            let passed = self.run((setup, terms), |run, path| {
                if let Err(end) = path.retrace(run, before) {
                    return end;
                }
                let mut steps = 0..cycle.lead + turns * cycle.period;
                path.go_on(run, terms.rules.loosened(), |_, offer| {
                    steps.next().and(offer.idle_step(rank))
                });
                run.reset_idling();
                path.finish(run)
            })?;
            outputs.push(passed.output);
        }
        Ok(outputs.iter().any(|&output| output != outputs[0]))
    }

    /// Makes so many random runs.
    pub(super) fn random_walk(&mut self, terms: Terms, runs: u64) -> Result<(), Halt> {
        for _ in 0..runs {
            let mut random = Rng::with_seed(self.exploration.budget.runs().0);
            let (seed, share) = (random.u64(..), [0, 128, 256][random.usize(..3)]);
            let setup = self.setup(Buffering::Share { seed, share }, None);
            self.examine((setup, terms), |run, path| {
                unless_too_long(path.random_walk(run, &mut random))
            })?;
            if runs == u64::MAX {
                self.exploration.budget.show(|| 0);
            }
        }
        Ok(())
    }

    /// The run in which every send is buffered and every timer is on time.
    pub(super) fn run_on_time(&mut self) -> Result<(), Halt> {
        let plan = (self.setup(Buffering::All, None), self.exploration.terms);
        self.examine(plan, |run, path| unless_too_long(path.finish(run))).map(drop)
    }

    pub(super) fn replay(&mut self, text: &str) -> Conclusion {
        let misfit = format!("{text:?} is no token of this program, with these ranks and settings");
        let Some(token) = Token::parse(text).filter(|token| token.ranks == self.exploration.ranks)
        else {
            return Conclusion::Stopped(misfit);
        };
        let (mut terms, mut fits) = (self.exploration.terms, true);
        terms.rules.victims = token.victims();
        terms.stops_at_error &= terms.rules.victims == Ranks::NONE;
        // A run that is asked for must not be taken for a sign of anything.
        let mut setup = token.setup(token.buffering());
        setup.refinements = Arc::new(Refinements {
            is_credit_tight: true,
            ..Refinements::clone(&setup.refinements)
        });
        let ruling = self.examine((setup, terms), |run, path| {
            let end = token.follow(run, path, terms);
            fits = !matches!(end, End::Pruned | End::Abort(Abort::Impossible));
            end
        });
        match ruling {
            Err(Halt::Concluded(conclusion)) => conclusion,
            Ok(_) if fits => {
                Conclusion::Stopped("only the token's run was made, and it passes".into())
            }
            _ => Conclusion::Stopped(misfit),
        }
    }
}

/// A run beside the search need not end.
fn unless_too_long(end: End) -> End {
    if matches!(end, End::TooLong) { End::Pruned } else { end }
}

impl LoopAnalysis {
    /// Lets the rank go on missing, for up to `horizon` looks.
    fn of(run: &mut Run<'_>, path: &mut Path, (rank, horizon): (usize, u32), terms: Terms) -> Self {
        let streak = |run: &Run<'_>| {
            let streak = &run.state().members[rank].streak;
            (
                streak.loop_id,
                streak.looks,
                streak.has_hint.then(|| Cycle::proved(&streak.turns)).flatten(),
            )
        };
        let loop_id = streak(run).0;
        path.go_on(run, terms.rules.loosened(), |run, offer| match streak(run) {
            (now, looks, proof) if now == loop_id && looks < horizon && proof.is_none() => {
                offer.idle_step(rank)
            }
            _ => None,
        });
        let ((_, looks, proof), state) = (streak(run), run.state());
        let streak = &state.members[rank].streak;
        let (is_long, has_hint) = (proof.is_none() && looks >= horizon, streak.has_hint);
        let cycle = if is_long { Cycle::assumed(&streak.turns) } else { proof };
        let (loop_id, turns) = (loop_id.unwrap_or_default(), streak.turns.clone());
        Self { rank, loop_id, turns, place: streak.place, cycle, is_long, has_hint }
    }
}

impl Exploration {
    fn uncompared(&self, closures: &Closures) -> Option<Closures> {
        let is_due = |&(hash, is_short): &_| lock(&self.findings).compared.insert(hash) && is_short;
        (closures.summaries().filter(is_due).count() > 0).then(|| closures.given())
    }

    /// Gives the failure, if in this run a rank has done other than in the same state before.
    fn test_hints(&self, state: &State) -> Option<End> {
        if state.claims.is_empty() {
            return None;
        }
        let findings = &mut *lock(&self.findings);
        findings.assumptions.extend((state.hints > 0).then_some(Assumption::HintsHold));
        let behaviours = &mut findings.behaviours;
        let claim = state
            .claims
            .iter()
            .find(|it| *behaviours.entry(it.situation).or_insert(it.behaviour) != it.behaviour)?;
        Some(End::Abort(Abort::Fault(Fault::Hint, trace::refutation(state, claim))))
    }
}
