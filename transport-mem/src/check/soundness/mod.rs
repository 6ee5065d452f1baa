//! The search must reach the same outcomes as brute force, and all that a simulation does.

mod script;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use convoke_core::Comm;
use convoke_heap::Limits;
use fastrand::Rng;

use self::script::{Fate, Receive, Script, Send, Statement, WaitStyle};
use super::forks::Rules;
use super::path::{End, Path};
use super::proxy::Proxy;
use super::run::{JobMemory, Run};
use super::setup::{Buffering, Refinements, Setup, digest};
use super::state::{Abort, Activity, Effects};
use super::step::{Ranks, Scope, Step};
use super::subject::Subject;
use super::{Checker, Conclusion};
use crate::Simulation;

/// What each rank has seen, and how it has ended.
type Outcome = Vec<(Vec<String>, String)>;

struct Trial {
    script: Script,
    logs: Vec<RefCell<Vec<String>>>,
    checker: Checker,
    victims: Ranks,
    /// Its runs need not end.
    is_cut_short: bool,
    outcomes: RefCell<BTreeSet<Outcome>>,
}

impl Subject for Trial {
    fn run(&self, proxy: &Rc<Proxy>) -> Option<Result<(), String>> {
        let world = proxy.world(self.checker.profile());
        let result = proxy.block_on(self.script.run(&world, &self.logs[proxy.rank]))?;
        Some(result.map_err(|error| error.to_string()))
    }

    fn ignores_values(&self) -> bool {
        false
    }

    fn judge(&self, run: &Run<'_>, end: End) -> Result<(), Conclusion> {
        let ending = |rank: usize| match run.state().members[rank].activity {
            Activity::Returned => (self.log(run, rank), "Ok".into()),
            Activity::Failed => (self.log(run, rank), "Err".into()),
            Activity::Crashed => (Vec::new(), "crashed".into()),
            _ => (self.log(run, rank), "hangs".into()),
        };
        match end {
            End::Pruned | End::Abort(Abort::Impossible) => {}
            End::TooLong if self.is_cut_short => {}
            End::Done | End::Hang => {
                self.outcomes.borrow_mut().insert((0..self.logs.len()).map(ending).collect());
            }
            _ => panic!("{end:?} in {:?}", self.script),
        }
        Ok(())
    }

    fn mix(&self, _: &[usize]) -> bool {
        true
    }
}

impl Trial {
    /// Unless it `is_patient`, nothing is missed and no deadline passes while anything else can happen.
    fn new(script: Script, is_patient: bool, victims: Ranks) -> Self {
        let logs = script.0.iter().map(|_| RefCell::default()).collect();
        let checker = Checker::new(script.0.len() as u32).max_steps(1000);
        let checker = if is_patient { checker } else { checker.misses(0).timeouts(0) };
        Self { script, logs, checker, victims, is_cut_short: false, outcomes: RefCell::default() }
    }

    fn log(&self, run: &Run<'_>, rank: usize) -> Vec<String> {
        let has_begun = run.state().members[rank].round > 0;
        if has_begun { self.logs[rank].borrow().clone() } else { Vec::new() }
    }

    fn by_search(&self) -> BTreeSet<Outcome> {
        self.by_search_that(|_| ())
    }

    fn by_search_that(&self, forgets: fn(&mut Effects)) -> BTreeSet<Outcome> {
        let mut exploration = self.checker.exploration(false);
        (exploration.forgets, exploration.terms.rules.victims) = (forgets, self.victims);
        // Held results give each rank all its outcomes, but not in every combination.
        exploration.order = None;
        exploration.search_alone(self);
        self.outcomes.take()
    }

    /// Fails unless the search and brute force agree.
    fn by_both(&self) -> BTreeSet<Outcome> {
        let (found, all) = (self.by_search(), self.by_brute_force());
        let (missed, extra) = (all.difference(&found).next(), found.difference(&all).next());
        // Only in the search does a request move while its rank does not wait, as it does on a PC.
        let extra = extra.filter(|_| !self.script.has_requests());
        assert!(
            missed.or(extra).is_none(),
            "{:?}\nmissed {missed:?}\nextra {extra:?}",
            self.script
        );
        all
    }

    /// All that the future can depend on.
    fn fingerprint(&self, run: &Run<'_>) -> u64 {
        let (state, mut hash) = (run.state(), 0);
        for (rank, member) in state.members.iter().enumerate() {
            let spent = (member.streak.misses, member.streak.timeouts);
            let time = (member.clock, member.idleness);
            hash =
                digest((hash, self.log(run, rank), member.activity, member.reported, time, spent));
            let losses = Vec::from_iter(member.losses.iter().map(|it| (it.message, it.precedes)));
            hash = digest((hash, &member.mail, losses, member.history.identity));
            for it in &member.operations {
                let outcome = it.outcome.map(|outcome| outcome.map(|seen| seen.map(|s| s.source)));
                let peer = it.transfer().map(|transfer| transfer.peer());
                hash = digest((hash, it.hashes.arguments, peer, it.stage, format!("{outcome:?}")));
                hash = digest((
                    hash,
                    it.message,
                    it.is_matched,
                    it.is_attended,
                    it.seen_by,
                    it.is_eager,
                    it.is_lost,
                    it.is_overtaken,
                ));
            }
        }
        digest((hash, state.has_ticked, run.wires.borrow().now))
    }

    /// Every step that is possible, in every state that can be reached. Every step of a request races with all else.
    fn by_brute_force(&self) -> BTreeSet<Outcome> {
        let mut terms = self.checker.exploration(false).terms;
        terms.rules = Rules { victims: self.victims, ..terms.rules };
        let mut memory = JobMemory::new(self.logs.len(), Limits::HOST, self.checker.profile());
        let refinements = Arc::new(Refinements { steps_race: true, ..Refinements::default() });
        let (mut seen, mut paths) = (HashSet::new(), vec![Vec::<(Step, Scope)>::new()]);
        while let Some(steps) = paths.pop() {
            let buffering = Buffering::of(steps.iter().map(|step| step.0));
            let may_crash = self.victims != Ranks::NONE;
            let setup = Setup {
                buffering,
                refinements: refinements.clone(),
                may_crash,
                ..Setup::default()
            };
            memory.run(&|proxy| self.run(proxy), setup, |run| {
                let mut path = Path::new(terms);
                steps.iter().for_each(|&step| path.take(run, step));
                if let Some(end) = path.end(run) {
                    let _ = self.judge(run, end);
                } else if seen.insert(self.fingerprint(run)) {
                    let longer = |step| [&steps[..], &[step]].concat();
                    paths.extend(run.offer(terms.rules).steps().map(longer));
                }
            });
        }
        self.outcomes.take()
    }
}

/// `PROPTEST_CASES` sets how many programs are tried, as for the property tests.
fn seeds(usual: u64) -> impl Iterator<Item = (u64, Rng)> {
    let cases = std::env::var("PROPTEST_CASES").map_or(usual, |text| text.parse().unwrap());
    (0..cases).map(|seed| (seed, Rng::with_seed(seed)))
}

fn compare(cases: u64, trial: impl Fn(&mut Rng) -> Trial) {
    let (mut with_choice, mut with_hang) = (0, 0);
    for (_, mut random) in seeds(cases) {
        let all = trial(&mut random).by_both();
        with_choice += u64::from(all.len() > 1);
        with_hang += u64::from(all.iter().flatten().any(|rank| rank.1 == "hangs"));
    }
    assert!(
        with_choice > cases / 5 && with_hang > cases / 20,
        "{with_choice} and {with_hang} of {cases}"
    );
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn wildcards_joins_and_collectives() {
    compare(20, |random| {
        let ranks = random.u32(3..=4);
        Trial::new(Script::random(random, ranks, 5, 0), true, Ranks::NONE)
    });
}

#[test]
fn probes_tests_deadlines_races_and_errors() {
    compare(25, |random| {
        let (ranks, is_patient) = (random.u32(2..=3), random.u32(..5) > 0);
        Trial::new(Script::random(random, ranks, 3, 6), is_patient, Ranks::NONE)
    });
}

#[test]
fn crashes() {
    compare(15, |random| {
        let wildness = random.u8(..4);
        Trial::new(Script::random(random, 3, 3, wildness), true, Ranks::only(0))
    });
    compare(10, |random| Trial::new(Script::random(random, 3, 2, 2), true, Ranks::of([0, 2])));
}

#[test]
fn a_send_may_be_dropped_when_a_request_has_matched_it() {
    let send = |to, synchronous| Send { to: Some(to), tag: 1, synchronous };
    let from_one = Receive(Some(1), Some(1));
    let script = Script(vec![
        vec![Statement::All(vec![Receive(None, Some(1))], vec![], WaitStyle::Await)],
        vec![Statement::All(vec![], vec![send(2, false); 2], WaitStyle::Await)],
        vec![
            Statement::Request(Ok(from_one), false, Fate::Awaited),
            Statement::All(vec![from_one], vec![send(0, true)], WaitStyle::Timeout),
        ],
    ]);
    let all = Trial::new(script, true, Ranks::only(0)).by_both();
    assert!(all.iter().any(|it| it[2].0.concat().contains("rank 1 cancelled")));
}

#[test]
fn a_send_may_be_dropped_when_a_join_has_matched_it() {
    let sends = [false, true].map(|synchronous| Send { to: Some(1), tag: 0, synchronous });
    let script = Script(vec![
        vec![Statement::First(vec![], sends.into(), false)],
        vec![Statement::All(vec![Receive(Some(0), Some(0)); 2], vec![], WaitStyle::Await)],
    ]);
    let all = Trial::new(script, true, Ranks::NONE).by_both();
    let is_late = |it: &Outcome| it[0].0[0] == "1" && it[1].0[0].contains("rank 0 cancelled");
    assert!(all.iter().any(is_late), "{all:?}");
}

#[test]
fn a_request_may_find_no_sender_before_its_own_rank_sends() {
    let to_itself = Send { to: Some(0), tag: 0, synchronous: true };
    let statements = vec![
        Statement::Request(Ok(Receive(None, Some(0))), false, Fate::Tested),
        Statement::All(vec![], vec![to_itself], WaitStyle::TestThenWait),
    ];
    let all = Trial::new(Script(vec![statements, vec![]]), true, Ranks::NONE).by_both();
    assert!(all.iter().any(|it| it[0].1 == "hangs"));
}

#[test]
fn a_search_that_prunes_too_much_is_found_out() {
    let bugs: [fn(&mut Effects); 2] =
        [|effects| effects.incomplete_forks.clear(), |effects| effects.disturbs = Ranks::NONE];
    for bug in bugs {
        let mut trials = (0..200).map(|seed| {
            Trial::new(Script::random(&mut Rng::with_seed(seed), 3, 3, 6), true, Ranks::NONE)
        });
        assert!(trials.any(|trial| trial.by_search_that(bug) != trial.by_brute_force()));
    }
}

/// Brute force shares the checker's idea of a step. The simulation has none: it moves bytes.
#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn a_simulation_finds_nothing_new() {
    let mut compared = 0;
    for (seed, mut random) in seeds(300) {
        let wildness = random.u8(..6);
        let trial = Trial::new(Script::random(&mut random, 3, 4, wildness), true, Ranks::NONE);
        let all = trial.by_search();
        if trial.script.has_plain_futures() || all.iter().flatten().any(|rank| rank.1 != "Ok") {
            continue;
        }
        compared += 1;
        for (schedule, credit) in (0..12).zip([0, 100, 1000].into_iter().cycle()) {
            let mut limits = Limits::SMALLEST;
            limits.credit = credit;
            // The job's own end may fail as well, which the search does not count as a rank's ending.
            let endings = RefCell::new(vec!["hangs"; 3]);
            Simulation::new(3).seed(schedule).limits(limits).run(async |world| {
                let result = trial.script.run(world, &trial.logs[world.rank().index()]).await;
                endings.borrow_mut()[world.rank().index()] =
                    if result.is_ok() { "Ok" } else { "Err" };
                result
            });
            let logs = trial.logs.iter().map(RefCell::take);
            let outcome: Outcome = logs.zip(endings.take().into_iter().map(String::from)).collect();
            assert!(
                all.contains(&outcome),
                "seed {seed}, {schedule}: {:?}\n{outcome:?}",
                trial.script
            );
        }
    }
    assert!(compared > 50, "{compared}");
}

/// The same through the whole check, with joins held and results judged: each way in which a simulation ends is made a
/// fault, which the check must find.
#[test]
fn whatever_fails_under_some_seed_fails_the_check() {
    let mut faults = 0;
    for (seed, mut random) in seeds(200) {
        let wildness = random.u8(1..8);
        let script = match seed % 4 {
            0 => Script::random(&mut random, 3, 2, wildness).with_task(&mut random),
            _ => Script::random(&mut random, 3, 4, wildness).with_loops(&mut random),
        };
        let program = async |world: &Comm<'_>| {
            let log = RefCell::default();
            script.run(world, &log).await.map(|()| log.take())
        };
        let ends_well = |all: &[Vec<String>]| !all.concat().concat().contains("Err(");
        // A simulation that hangs would fail the test.
        if script.has_plain_futures()
            || !Checker::new(3).verify(program, |all| assert!(ends_well(all))).is_proved()
        {
            continue;
        }
        let outcomes = (0..12).zip([0, 100, 1000].into_iter().cycle()).map(|(schedule, credit)| {
            let mut limits = Limits::SMALLEST;
            limits.credit = credit;
            let results = Simulation::new(3).seed(schedule).limits(limits).run(program);
            results.into_iter().collect::<Result<Vec<_>, _>>().ok().filter(|all| ends_well(all))
        });
        for outcome in BTreeSet::from_iter(outcomes) {
            let outcome =
                outcome.unwrap_or_else(|| panic!("seed {seed} is proved, and fails: {script:?}"));
            let verdict = Checker::new(3).verify(program, |all| assert!(all != outcome));
            assert!(verdict.failure().is_some(), "seed {seed}: {script:?}\n{outcome:?}\n{verdict}");
            faults += 1;
        }
    }
    assert!(faults > 20, "{faults}");
}

#[test]
#[ignore = "one of the longest: `.ci/run slow`"]
fn loops_that_are_folded_end_in_all_the_ways_that_they_do_in_a_few_turns() {
    let mut with_choice = 0;
    for (seed, mut random) in seeds(25) {
        let wildness = random.u8(..3);
        let script = Script::random(&mut random, 3, 2, wildness).with_loops(&mut random);
        let mut trial = Trial::new(script, true, Ranks::NONE);
        trial.checker = trial.checker.max_steps(100_000);
        let found = trial.by_search();
        trial.checker = trial.checker.misses(2).max_steps(20);
        trial.is_cut_short = true;
        let all = trial.by_brute_force();
        let missed = all.difference(&found).next();
        assert!(missed.is_none(), "seed {seed}: {:?}\nmissed {missed:?}", trial.script);
        with_choice += u32::from(all.len() > 1);
    }
    assert!(with_choice > 3, "{with_choice}");
}
