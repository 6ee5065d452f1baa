//! The program that is checked, and what counts as its failing.

use std::cell::RefCell;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use convoke_core::Comm;
use convoke_core::transport::Profile;

use super::path::End;
use super::polling::SPINS;
use super::proxy::Proxy;
use super::run::Run;
use super::state::{Abort, Activity};
use super::{Conclusion, Failure, Fault, panic_message, trace};

const DIFFERS: &str = "the program behaves differently on replay. It must depend only on its \
    messages and on `world.now()`: not on the system's clock, random numbers (`select!` draws \
    them), the order of a HashMap, or what an earlier run left behind";

/// One thread's hold on the program.
pub(super) trait Subject {
    /// Runs it on one rank. It gives nothing if the run ends first.
    fn run(&self, proxy: &Rc<Proxy>) -> Option<Result<(), String>>;

    fn ignores_values(&self) -> bool;

    /// An `Err` ends the check. Values that pass are kept, until they are mixed.
    fn judge(&self, run: &Run<'_>, end: End) -> Result<(), Conclusion>;

    /// Forgets the values that are kept. Returns whether they pass, when each of the `ranks` may have that of any run.
    fn mix(&self, ranks: &[usize]) -> bool;
}

/// Makes a run's results into values, unless those are not to be judged. A rank that has crashed has none.
pub(super) type Gather<T, E, V> = fn(Vec<Option<Result<T, E>>>) -> Option<Vec<V>>;
pub(super) type Assertions<'a, V> = &'a dyn Fn(&[V]);

/// A user's program and assertions.
pub(super) struct Checked<'a, P, T, E, V> {
    pub(super) program: &'a P,
    pub(super) profile: Profile,
    pub(super) gather: Gather<T, E, V>,
    pub(super) assertions: Option<Assertions<'a, V>>,
    pub(super) results: Vec<RefCell<Option<Result<T, E>>>>,
    pub(super) kept: RefCell<Vec<Vec<V>>>,
}

impl<P, T, E: Debug, V> Subject for Checked<'_, P, T, E, V>
where
    P: AsyncFn(&Comm<'_>) -> Result<T, E>,
{
    fn run(&self, proxy: &Rc<Proxy>) -> Option<Result<(), String>> {
        self.results[proxy.rank].take();
        let result = proxy.block_on((self.program)(&proxy.world(self.profile)))?;
        let summary = result.as_ref().map(drop).map_err(|error| format!("{error:?}"));
        self.results[proxy.rank].replace(Some(result));
        Some(summary)
    }

    fn ignores_values(&self) -> bool {
        self.assertions.is_none() || size_of::<V>() == 0
    }

    fn judge(&self, run: &Run<'_>, end: End) -> Result<(), Conclusion> {
        judge(run, end, &mut |crashed| {
            let results = self.results.iter().zip(crashed);
            let results = results.map(|(result, &crashed)| result.take().filter(|_| !crashed));
            if let Some((values, assertions)) =
                (self.gather)(results.collect()).zip(self.assertions)
            {
                assertions(&values);
                self.kept.borrow_mut().push(values);
            }
        })
    }

    fn mix(&self, ranks: &[usize]) -> bool {
        let mut kept = self.kept.take();
        let is_needless = ranks.len() < 2 || kept.len() < 2;
        let mix = AssertUnwindSafe(|| self.assertions.map(|it| mix(&mut kept, ranks, it)));
        is_needless || panic::catch_unwind(mix).is_ok()
    }
}

fn mix<V>(runs: &mut [Vec<V>], ranks: &[usize], assertions: &dyn Fn(&[V])) {
    let [rank, rest @ ..] = ranks else { return assertions(&runs[0]) };
    mix(runs, rest, assertions);
    // This leaves the rank's values in another order, which changes nothing.
    for other in 1..runs.len() {
        let (first, others) = runs.split_at_mut(other);
        std::mem::swap(&mut first[0][*rank], &mut others[0][*rank]);
        mix(runs, rest, assertions);
    }
}

/// `assertions` are given which ranks have crashed.
fn judge(run: &Run<'_>, end: End, assertions: &mut dyn FnMut(&[bool])) -> Result<(), Conclusion> {
    let fail = |fault, summary| Err(Conclusion::Failed(Failure::new(fault, summary, &run.state())));
    let stop = |why: &str| {
        let waits: String =
            trace::waits(&run.state()).iter().map(|line| format!("\n  {line}")).collect();
        Err(Conclusion::Stopped(format!("{why}{waits}")))
    };
    match end {
        End::Pruned | End::Abort(Abort::Impossible | Abort::Redundant | Abort::Refine(_)) => Ok(()),
        End::Done => {
            let ends: Vec<_> = run.state().members.iter().map(|member| member.activity).collect();
            if !ends.iter().any(|end| end.is_lost()) {
                run.leftovers().or_else(|error| fail(Fault::Leftover, error.to_string()))?;
            }
            let crashed: Vec<_> = ends.iter().map(|&end| end == Activity::Crashed).collect();
            panic::catch_unwind(AssertUnwindSafe(|| assertions(&crashed))).or_else(|payload| {
                fail(
                    Fault::Assertion,
                    format!("the results are wrong: {}", panic_message(&*payload)),
                )
            })
        }
        End::Hang => {
            let mut summary = String::from("deadlock");
            if run.state().members.iter().any(|member| member.streak.idling.looks >= SPINS) {
                summary += &format!(", with ranks that have polled in vain {SPINS} times in a row");
            }
            if run.can_buffer() {
                summary += ", in a run where the sends that wait are not buffered";
            }
            fail(Fault::Deadlock, summary)
        }
        End::Error => {
            let (rank, error) = run.state().error.clone().unwrap_or_default();
            fail(Fault::Error, format!("rank {rank} returns an error: {error}"))
        }
        End::Abort(Abort::Fault(fault, summary)) => fail(fault, summary),
        End::Diverged => fail(Fault::Nondeterminism, DIFFERS.into()),
        End::Abort(Abort::Uncheckable { rank, what }) => {
            Err(Conclusion::Stopped(format!("rank {rank} {what}")))
        }
        End::TooLong => stop("a run has more steps than `max_steps`, and may never end"),
        End::Unbounded => stop(
            "a rank tries something anew each time that it misses or times out, so there is no end to \
             the runs: call `note_state` at the top of its loop",
        ),
    }
}
