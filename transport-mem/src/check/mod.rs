//! The exhaustive checker.
//!
//! A run is a sequence of *steps*, each of them one thing that timing decides. All that follows
//! from a step happens at once, in the real engines.
//!
//! | file | job |
//! |---|---|
//! | `proxy`, `waiting` | a rank's side: its operations, and how it waits |
//! | `wires` | what a rank runs on |
//! | `step`, `state`, `forks`, `run` | the steps: what they are, which are possible, what each does |
//! | `causes` | which steps depend on which |
//! | `search` | trying all that differ |
//! | `inquiry`, `verdict`, `trace`, `token` | judging the runs, and telling of one |

mod causes;
mod forks;
mod inquiry;
mod proxy;
mod run;
mod search;
#[cfg(test)]
mod soundness;
mod state;
mod step;
mod token;
mod trace;
mod verdict;
mod waiting;
mod wires;

use std::any::Any;
use std::cell::RefCell;
use std::fmt::Debug;
use std::rc::Rc;

use convoke_core::transport::Profile;
use convoke_core::{Comm, internals};
use convoke_heap::Limits;
pub use verdict::{Conclusion, Failure, Fault, Verdict};

use self::inquiry::Inquiry;
use self::proxy::Proxy;
use self::run::Bench;
use self::search::Terms;
use self::state::Spent;
use self::step::Ranks;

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
    budget: Spent,
    crashes: u32,
    max_runs: u64,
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
            budget: Spent { misses: 1, timeouts: 1 },
            crashes: 0,
            max_runs: 1_000_000,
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

    /// How often a `try_probe` or a `test` may miss each message that is, or could be, there: once,
    /// unless set.
    pub fn misses(self, misses: u32) -> Self {
        Self { budget: Spent { misses, ..self.budget }, ..self }
    }

    /// How often a deadline may pass although its operation could end: once, unless set. With 0,
    /// one passes only when nothing else can happen.
    pub fn timeouts(self, timeouts: u32) -> Self {
        Self { budget: Spent { timeouts, ..self.budget }, ..self }
    }

    /// Also lets any ranks crash, up to so many, at any point. The others may then return errors, but must
    /// neither hang nor panic.
    pub fn crashes(self, crashes: u32) -> Self {
        Self { crashes, ..self }
    }

    /// The runs after which it stops: a million, unless set.
    pub fn max_runs(self, max_runs: u64) -> Self {
        Self { max_runs, ..self }
    }

    /// The steps of one run after which it stops: 100,000, unless set. A message takes two.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Makes only the run that a [`Failure`] has named. The other settings must be the same.
    pub fn replay(self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// See [`check`].
    pub fn run<T, E: Debug>(&self, program: impl AsyncFn(&Comm<'_>) -> Result<T, E>) -> Verdict {
        self.verify(program, |_| ())
    }

    /// Also gives the ranks' values to `assertions`, after each run in which all return one.
    pub fn verify<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
        mut assertions: impl FnMut(&[T]),
    ) -> Verdict {
        self.inquire(program, true, |results| {
            let values: Option<Vec<_>> = results.into_iter().map(|result| result?.ok()).collect();
            values.iter().for_each(|values| assertions(values));
        })
    }

    /// Leaves it to `assertions` to judge errors too. A rank that has crashed has `None`.
    pub fn verify_results<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
        mut assertions: impl FnMut(&[Option<Result<T, E>>]),
    ) -> Verdict {
        self.inquire(program, false, |results| assertions(&results))
    }

    fn profile(&self) -> Profile {
        let narrow = |limit: usize| limit.try_into().unwrap_or(u32::MAX);
        let Limits { segment, scratch, connections, .. } = self.limits;
        let profile = Profile::new(narrow(segment.min(scratch)), narrow(connections));
        if self.as_if_large { internals::as_if_large(profile) } else { profile }
    }

    fn inquire<T, E: Debug>(
        &self,
        program: impl AsyncFn(&Comm<'_>) -> Result<T, E>,
        stops_at_error: bool,
        mut assertions: impl FnMut(Vec<Option<Result<T, E>>>),
    ) -> Verdict {
        let Self { ranks, budget, crashes, max_runs, max_steps: steps, .. } = *self;
        let profile = self.profile();
        let results: Vec<_> = (0..ranks).map(|_| RefCell::new(None)).collect();
        let program = &|proxy: &Rc<Proxy>| {
            results[proxy.rank].take();
            let result = proxy.block_on(program(&proxy.world(profile)))?;
            let summary = result.as_ref().map(drop).map_err(|error| format!("{error:?}"));
            results[proxy.rank].replace(Some(result));
            Some(summary)
        };
        let assertions = &mut |crashed: &[bool]| {
            let results = results.iter().zip(crashed);
            assertions(
                results.map(|(result, &crashed)| result.take().filter(|_| !crashed)).collect(),
            );
        };
        let terms = Terms { program, budget, victims: Ranks::NONE, stops_at_error, steps };
        let bench = Bench::new(ranks as usize, self.limits, profile);
        let mut inquiry = Inquiry { bench, terms, assertions, runs: 0, max_runs };
        let ruling = match &self.token {
            Some(token) => inquiry.replay(token),
            None => inquiry.explore(crashes),
        };
        let conclusion = ruling.err().unwrap_or(Conclusion::Proved);
        Verdict { conclusion, runs: inquiry.runs, ranks, budget, crashes }
    }
}

fn panic_message(payload: &dyn Any) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("with no message").into()
}
