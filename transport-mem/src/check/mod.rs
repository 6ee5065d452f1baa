//! The exhaustive checker.
//!
//! A run is a sequence of *steps*, each of them one thing that timing decides. All that follows
//! from a step happens at once, in the real engines.
//!
//! | file | job |
//! |---|---|
//! | `proxy`, `inspecting`, `waiting`, `wires` | a rank's side: what its program calls, how it waits, and what it runs on |
//! | `setup`, `state`, `operations` | what a run begins with, and what is recorded of it |
//! | `step`, `forks`, `run`, `path` | the steps: what they are, which are possible, what each does, and those taken |
//! | `losses` | the messages that a dropped receive takes with it |
//! | `causes`, `regions` | which steps depend on which |
//! | `history`, `fingerprint` | which states are the same |
//! | `polling`, `joins`, `closures` | what takes runs of its own to find out |
//! | `search`, `tree` | trying all runs that differ |
//! | `exploration`, `worker`, `budget` | the searches of a check, on its threads and within its limits |
//! | `subject`, `verdict`, `trace`, `token` | judging the runs, and telling of one |

mod budget;
mod causes;
mod closures;
mod exploration;
mod fingerprint;
mod forks;
mod history;
mod inspecting;
mod joins;
mod losses;
mod operations;
mod path;
mod polling;
mod proxy;
mod regions;
mod run;
mod search;
mod setup;
#[cfg(test)]
mod soundness;
mod state;
mod step;
mod subject;
mod token;
mod trace;
mod tree;
mod verdict;
mod waiting;
mod wires;
mod worker;

use std::any::Any;
use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use convoke_core::transport::Profile;
use convoke_core::{Comm, internals};
use convoke_heap::Limits;
pub use verdict::{Conclusion, Failure, Fault, Verdict};

use self::budget::Budget;
use self::exploration::{Exploration, Task, ThreadPool};
use self::forks::{Bounds, Rules};
use self::joins::Order;
use self::path::Terms;
use self::setup::Classes;
use self::step::Ranks;
use self::subject::{Assertions, Checked, Gather};
use self::verdict::Assumption;

/// Runs `program` on so many `ranks` in every way that timing allows, and checks that every rank
/// returns `Ok` and that no message is left over. [`Checker`] has the settings.
///
/// ```
/// use convoke_core::{Comm, Result, Tag};
/// use convoke_mem::{Fault, check};
///
/// /// It works on a PC, until the messages grow.
/// async fn shift(world: &Comm<'_>) -> Result<()> {
///     world.send(world.neighbour(1), Tag(0), &[1u8]).await?;
///     world.recv(world.neighbour(-1), Tag(0), &mut [0u8]).await.map(drop)
/// }
///
/// assert_eq!(check(3, shift).failure().unwrap().fault, Fault::Deadlock);
/// check(3, async |world| world.barrier().await).assert_proved();
/// ```
pub fn check<T, E: Debug>(ranks: u32, program: impl AsyncFn(&Comm<'_>) -> Result<T, E>) -> Verdict {
    Checker::new(ranks).run(program)
}

/// [`check`], with other settings or with assertions on the results.
///
/// The program is run many times, and must do the same whenever it gets the same messages.
#[derive(Clone, Debug)]
#[must_use = "a checker does nothing until it is run"]
pub struct Checker {
    ranks: u32,
    limits: Limits,
    as_if_large: bool,
    is_lossless: bool,
    bounds: Bounds,
    crashes: u32,
    classes: Classes,
    max_runs: Option<u64>,
    time_limit: Option<Duration>,
    max_steps: usize,
    token: Option<String>,
}

impl Checker {
    /// For a job of `ranks`.
    ///
    /// # Panics
    /// Unless there are 1 to 64.
    #[track_caller]
    pub fn new(ranks: u32) -> Self {
        assert!(
            (1..=Ranks::LIMIT).contains(&ranks),
            "the checker takes 1 to {} ranks",
            Ranks::LIMIT
        );
        Self {
            ranks,
            limits: Limits::HOST,
            as_if_large: false,
            is_lossless: false,
            bounds: Bounds::default(),
            crashes: 0,
            classes: Classes::default(),
            max_runs: None,
            time_limit: None,
            max_steps: 100_000,
            token: None,
        }
    }

    /// Every rank's memory: a PC's, unless set. It decides which sends can be buffered, and which
    /// algorithms the collectives use.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Makes the collectives use the algorithms that a job of many ranks would.
    pub fn as_if_large(self) -> Self {
        Self { as_if_large: true, ..self }
    }

    /// Lets a `try_probe` or a `test` miss only so many times in a row, where something else could happen. If that cuts
    /// off a run, there is no proof.
    pub fn misses(self, misses: u32) -> Self {
        Self { bounds: Bounds { misses: Some(misses), ..self.bounds }, ..self }
    }

    /// The same for deadlines. But 0 is no bound: it says that they only guard against a hang. One then passes only when
    /// nothing else can happen, and a proof assumes that.
    pub fn timeouts(self, timeouts: u32) -> Self {
        Self { bounds: Bounds { timeouts: Some(timeouts), ..self.bounds }, ..self }
    }

    /// Says that these ranks could change places with nothing else changing, as workers can. Of runs that differ only
    /// in that, one is explored. Call it again for each further set.
    ///
    /// # Panics
    /// If one of them is not in the job, or is in another set.
    #[track_caller]
    pub fn alike(mut self, ranks: impl IntoIterator<Item = u32>) -> Self {
        let mut class = Ranks::NONE;
        for rank in ranks {
            assert!(rank < self.ranks, "a job of {} ranks has no rank {rank}", self.ranks);
            assert!(
                self.classes.of(rank as usize).is_none(),
                "rank {rank} is in two sets of alike ranks"
            );
            class |= Ranks::only(rank as usize);
        }
        self.classes.0.push(class);
        self
    }

    /// Also lets any ranks crash, up to so many, at any point. The others may then return errors, but must
    /// neither hang nor panic.
    pub fn crashes(self, crashes: u32) -> Self {
        Self { crashes, ..self }
    }

    /// The runs after which it stops: a million, unless this or a time limit is set.
    pub fn max_runs(self, max_runs: u64) -> Self {
        Self { max_runs: Some(max_runs), ..self }
    }

    /// The time after which it stops. As that nears, more and more of its runs are random.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// The steps of one run after which it stops: 100,000, unless set. A message takes two.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Makes only the run that a [`Failure`] has named. The other settings must be the same.
    pub fn replay(self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// The same checker with a thread for each core, for a program that is `Sync`.
    pub fn on_all_cores(self) -> ParallelChecker {
        ParallelChecker(self)
    }

    /// See [`check`].
    pub fn run<T, E: Debug>(&self, program: impl AsyncFn(&Comm<'_>) -> Result<T, E>) -> Verdict {
        self.inquire(true, &|job| job(&self.subject(&program, values, None)))
    }

    /// Also gives the ranks' values to `assertions`, after each run in which all return one.
    pub fn verify<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
        assertions: impl FnMut(&[T]),
    ) -> Verdict {
        let assertions = in_turn(assertions);
        self.inquire(true, &|job| job(&self.subject(&program, values, Some(&assertions))))
    }

    /// Leaves it to `assertions` to judge errors too. A rank that has crashed has `None`.
    pub fn verify_results<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
        assertions: impl FnMut(&[Option<Result<T, E>>]),
    ) -> Verdict {
        let assertions = in_turn(assertions);
        self.inquire(false, &|job| job(&self.subject(&program, Some, Some(&assertions))))
    }

    fn profile(&self) -> Profile {
        let narrow = |limit: usize| limit.try_into().unwrap_or(u32::MAX);
        let Limits { segment, scratch, connections, .. } = self.limits;
        let profile = Profile::new(narrow(segment.min(scratch)), narrow(connections));
        if self.as_if_large { internals::as_if_large(profile) } else { profile }
    }

    fn subject<'a, P, T, E, V>(
        &self,
        program: &'a P,
        gather: Gather<T, E, V>,
        assertions: Option<Assertions<'a, V>>,
    ) -> Checked<'a, P, T, E, V> {
        let results = (0..self.ranks).map(|_| RefCell::new(None)).collect();
        let (profile, kept) = (self.profile(), RefCell::default());
        Checked { program, profile, gather, assertions, results, kept }
    }

    /// For MPI's rules, under which a cancelled receive leaves its message to the next.
    #[doc(hidden)]
    pub fn lossless(self) -> Self {
        Self { is_lossless: true, ..self }
    }

    fn exploration(&self, stops_at_error: bool) -> Exploration {
        let Self { bounds, is_lossless, .. } = *self;
        let rules = Rules { bounds, is_lossless, folds: true, ..Rules::default() };
        let usual = if self.time_limit.is_some() { u64::MAX } else { 1_000_000 };
        Exploration {
            ranks: self.ranks as usize,
            limits: self.limits,
            profile: self.profile(),
            terms: Terms { rules, stops_at_error, steps: self.max_steps },
            budget: Budget::new(self.max_runs.unwrap_or(usual), self.time_limit),
            classes: Arc::new(self.classes.clone()),
            order: Some(Order::default()),
            refinements: Arc::default(),
            loops: Arc::default(),
            findings: Mutex::default(),
            #[cfg(test)]
            forgets: |_| (),
        }
    }

    fn inquire(&self, stops_at_error: bool, pool: ThreadPool<'_>) -> Verdict {
        let Self { ranks, bounds, crashes, .. } = *self;
        let mut exploration = self.exploration(stops_at_error);
        let conclusion = match &self.token {
            Some(token) => exploration.replay(pool, token),
            None => exploration.explore(pool, crashes),
        };
        let mut assumptions = std::mem::take(&mut tree::lock(&exploration.findings).assumptions);
        assumptions.extend((!self.classes.0.is_empty()).then_some(Assumption::RanksAreAlike));
        assumptions.extend((bounds.timeouts == Some(0)).then_some(Assumption::DeadlinesAreKept));
        let assumptions = assumptions.into_iter().map(Assumption::text).collect();
        let (runs, random_runs) = exploration.budget.runs();
        Verdict { conclusion, runs, random_runs, ranks, bounds, crashes, assumptions }
    }
}

/// A [`Checker`] with a thread for each core, made by [`Checker::on_all_cores`].
///
/// Each thread makes whole runs, so runs of the program overlap. Which failure is found first may differ from one check to
/// the next, and so may the number of runs.
#[derive(Clone, Debug)]
#[must_use = "a checker does nothing until it is run"]
pub struct ParallelChecker(Checker);

impl ParallelChecker {
    /// See [`Checker::run`].
    pub fn run<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E> + Sync,
    ) -> Verdict {
        self.inquire(true, &|job| job(&self.0.subject(&program, values, None)))
    }

    /// See [`Checker::verify`]. One thread at a time is in the `assertions`.
    pub fn verify<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E> + Sync,
        assertions: impl FnMut(&[T]) + Send,
    ) -> Verdict {
        let assertions = in_turn(assertions);
        self.inquire(true, &|job| job(&self.0.subject(&program, values, Some(&assertions))))
    }

    /// See [`Checker::verify_results`].
    pub fn verify_results<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E> + Sync,
        assertions: impl FnMut(&[Option<Result<T, E>>]) + Send,
    ) -> Verdict {
        let assertions = in_turn(assertions);
        self.inquire(false, &|job| job(&self.0.subject(&program, Some, Some(&assertions))))
    }

    /// `member` is one thread's part in a job.
    fn inquire(&self, stops_at_error: bool, member: &(dyn Fn(Task<'_>) + Sync)) -> Verdict {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        self.0.inquire(stops_at_error, &|job| {
            thread::scope(|scope| {
                (1..cores).for_each(|_| _ = scope.spawn(|| member(job)));
                member(job);
            })
        })
    }
}

fn values<T, E>(results: Vec<Option<Result<T, E>>>) -> Option<Vec<T>> {
    results.into_iter().map(|result| result?.ok()).collect()
}

/// Assertions that have panicked are called again.
fn in_turn<V>(assertions: impl FnMut(&[V])) -> impl Fn(&[V]) {
    let assertions = Mutex::new(assertions);
    move |values| assertions.lock().unwrap_or_else(PoisonError::into_inner)(values)
}

fn panic_message(payload: &dyn Any) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("with no message").into()
}
