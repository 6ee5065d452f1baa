//! The search must reach the same outcomes as brute force, and all that a simulation does.

mod script;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use convoke_heap::Limits;
use fastrand::Rng;

use self::script::Script;
use super::Checker;
use super::proxy::Proxy;
use super::run::{Bench, Buffering, Run};
use super::search::{End, Path, Search, Terms};
use super::state::{Activity, Effects, Setback, Spent};
use super::step::{Ranks, Scope, Step};
use crate::Simulation;

/// What each rank has seen, and how it has ended.
type Outcome = Vec<(Vec<String>, String)>;

struct Trial {
    script: Script,
    logs: Vec<RefCell<Vec<String>>>,
    budget: Spent,
    victims: Ranks,
}

impl Trial {
    fn new(script: Script, budget: u32, victims: Ranks) -> Self {
        let logs = script.0.iter().map(|_| RefCell::default()).collect();
        Self { script, logs, budget: Spent { misses: budget, timeouts: budget }, victims }
    }

    fn on_bench<R>(&self, explore: impl FnOnce(&mut Bench, Terms<'_>) -> R) -> R {
        let profile = Checker::new(1).profile();
        let program = &|proxy: &std::rc::Rc<Proxy>| {
            let world = proxy.world(profile);
            let result = proxy.block_on(self.script.run(&world, &self.logs[proxy.rank]))?;
            Some(result.map_err(|error| error.to_string()))
        };
        let (budget, victims) = (self.budget, self.victims);
        let terms = Terms { program, budget, victims, stops_at_error: false, steps: 1000 };
        explore(&mut Bench::new(self.logs.len(), Limits::HOST, profile), terms)
    }

    fn log(&self, run: &Run<'_>, rank: usize) -> Vec<String> {
        let has_begun = run.state().members[rank].round > 0;
        if has_begun { self.logs[rank].borrow().clone() } else { Vec::new() }
    }

    fn outcome(&self, run: &Run<'_>, end: &End) -> Option<Outcome> {
        assert!(matches!(end, End::Done | End::Hang | End::Pruned), "{end:?} in {:?}", self.script);
        let ending = |rank: usize| match run.state().members[rank].activity {
            Activity::Returned => (self.log(run, rank), "Ok".into()),
            Activity::Failed => (self.log(run, rank), "Err".into()),
            Activity::Crashed => (Vec::new(), "crashed".into()),
            _ => (self.log(run, rank), "hangs".into()),
        };
        (!matches!(end, End::Pruned)).then(|| (0..self.logs.len()).map(ending).collect())
    }

    fn by_search(&self) -> BTreeSet<Outcome> {
        self.by_search_that(|_| ())
    }

    fn by_search_that(&self, forgets: fn(&mut Effects)) -> BTreeSet<Outcome> {
        self.on_bench(|bench, terms| {
            let (mut search, mut outcomes) = (Search::new(terms), BTreeSet::new());
            search.forgets = forgets;
            loop {
                outcomes.extend(search.run(bench, |run, end, _| self.outcome(run, &end)));
                if !search.advance() {
                    return outcomes;
                }
            }
        })
    }

    /// All that the future can depend on.
    fn fingerprint(&self, run: &Run<'_>) -> u64 {
        let (state, mut hasher) = (run.state(), DefaultHasher::new());
        let pasts = || {
            state.members.iter().flat_map(|member| {
                let operations = member.operations.iter().map(|operation| &operation.past);
                operations
                    .chain(member.strands.iter().map(|strand| &strand.1))
                    .chain([&member.past])
            })
        };
        for (rank, member) in state.members.iter().enumerate() {
            (self.log(run, rank), member.activity, member.reported, member.clock, member.idleness)
                .hash(&mut hasher);
            for operation in &member.operations {
                let outcome =
                    operation.outcome.map(|outcome| outcome.map(|seen| seen.map(|s| s.source)));
                (operation.selector(), operation.stage, format!("{outcome:?}"), operation.message)
                    .hash(&mut hasher);
                (operation.is_matched, operation.is_attended, operation.seen_by).hash(&mut hasher);
            }
            for Setback { selector, is_timeout, place } in &member.setbacks {
                (selector, is_timeout).hash(&mut hasher);
                pasts().for_each(|past| past.contains(*place).hash(&mut hasher));
            }
        }
        (state.has_ticked, run.wires.borrow().now).hash(&mut hasher);
        hasher.finish()
    }

    /// Every step that is possible, in every state that can be reached.
    fn by_brute_force(&self) -> BTreeSet<Outcome> {
        let (mut seen, mut outcomes) = (HashSet::new(), BTreeSet::new());
        let mut paths: Vec<Vec<(Step, Scope)>> = vec![Vec::new()];
        self.on_bench(|bench, terms| {
            while let Some(steps) = paths.pop() {
                bench.run(terms.program, &Buffering::of(steps.iter().map(|step| step.0)), |run| {
                    let mut path = Path::default();
                    for (place, &(step, scope)) in steps.iter().enumerate() {
                        path.take(run, step, scope, place);
                    }
                    if let Some(end) = path.end(run, &terms) {
                        outcomes.extend(self.outcome(run, &end));
                    } else if seen.insert(self.fingerprint(run)) {
                        for fork in run.forks(terms.budget, terms.victims) {
                            let longer = |&step| [&steps[..], &[(step, fork.scope)]].concat();
                            paths.extend(fork.steps.iter().map(longer));
                        }
                    }
                });
            }
        });
        outcomes
    }
}

/// `PROPTEST_CASES` sets how many programs are tried, as for the property tests.
fn seeds(usual: u64) -> impl Iterator<Item = (u64, Rng)> {
    let cases = std::env::var("PROPTEST_CASES").map_or(usual, |text| text.parse().unwrap());
    (0..cases).map(|seed| (seed, Rng::with_seed(seed)))
}

fn compare(cases: u64, trial: impl Fn(&mut Rng) -> Trial) {
    let (mut with_choice, mut with_hang) = (0, 0);
    for (seed, mut random) in seeds(cases) {
        let trial = trial(&mut random);
        let (found, all) = (trial.by_search(), trial.by_brute_force());
        let difference = found.symmetric_difference(&all).next();
        assert!(
            found == all,
            "seed {seed}: {:?}\n{} of {} outcomes, as {difference:#?}",
            trial.script,
            found.len(),
            all.len()
        );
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
        Trial::new(Script::random(random, ranks, 5, 0), 1, Ranks::NONE)
    });
}

#[test]
fn probes_tests_deadlines_races_and_errors() {
    compare(80, |random| {
        let (ranks, budget) = (random.u32(2..=3), random.u32(..5).div_ceil(3));
        Trial::new(Script::random(random, ranks, 3, 6), budget, Ranks::NONE)
    });
}

#[test]
fn crashes() {
    compare(50, |random| {
        let wildness = random.u8(..4);
        Trial::new(Script::random(random, 3, 3, wildness), 1, Ranks::only(0))
    });
    compare(30, |random| Trial::new(Script::random(random, 3, 2, 2), 1, Ranks::of([0, 2])));
}

#[test]
fn a_search_that_prunes_too_much_is_found_out() {
    let bugs: [fn(&mut Effects); 2] =
        [|effects| effects.hasty.clear(), |effects| effects.disturbs = Ranks::NONE];
    for bug in bugs {
        let mut trials = (0..200).map(|seed| {
            Trial::new(Script::random(&mut Rng::with_seed(seed), 3, 3, 6), 1, Ranks::NONE)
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
        let trial = Trial::new(Script::random(&mut random, 3, 4, wildness), 9, Ranks::NONE);
        let all = trial.by_search();
        if trial.script.has_plain_futures() || all.iter().flatten().any(|rank| rank.1 != "Ok") {
            continue;
        }
        compared += 1;
        for (schedule, credit) in (0..12).zip([0, 100, 1000].into_iter().cycle()) {
            let mut limits = Limits::SMALLEST;
            limits.credit = credit;
            Simulation::new(3).seed(schedule).limits(limits).run(async |world| {
                trial.script.run(world, &trial.logs[world.rank().index()]).await
            });
            let outcome: Outcome = trial.logs.iter().map(|log| (log.take(), "Ok".into())).collect();
            assert!(
                all.contains(&outcome),
                "seed {seed}, {schedule}: {:?}\n{outcome:#?}",
                trial.script
            );
        }
    }
    assert!(compared > 50, "{compared}");
}
