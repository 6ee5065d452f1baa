//! From searches to a verdict: which are made, and what counts as failing.

use std::panic::{self, AssertUnwindSafe};

use super::run::{Bench, Run};
use super::search::{End, SPINS, Search, Terms};
use super::state::{Activity, Mishap};
use super::step::Ranks;
use super::token::Token;
use super::{Conclusion, Failure, Fault, panic_message, trace};

const DIFFERS: &str = "the program behaves differently on replay. It must depend only on its \
    messages and on `world.now()`: not on the system's clock, random numbers (`select!` draws \
    them), the order of a HashMap, or what an earlier run left behind";

/// `Err` ends the check.
type Ruling = Result<(), Conclusion>;

pub(super) struct Inquiry<'a> {
    pub(super) bench: Bench,
    pub(super) terms: Terms<'a>,
    /// The user's assertions on the latest run, given which ranks have crashed in it.
    pub(super) assertions: &'a mut dyn FnMut(&[bool]),
    pub(super) runs: u64,
    pub(super) max_runs: u64,
}

fn judge(run: &Run<'_>, end: End, assertions: &mut dyn FnMut(&[bool])) -> Ruling {
    let fail = |fault, summary| Err(Conclusion::Failed(Failure::new(fault, summary, &run.state())));
    let stop = |why: String| {
        let waits: String =
            trace::waits(&run.state()).iter().map(|line| format!("\n  {line}")).collect();
        Err(Conclusion::Stopped(why + &waits))
    };
    match end {
        End::Pruned | End::Mishap(Mishap::Impossible) => Ok(()),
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
        End::Hang if run.can_buffer() => fail(
            Fault::Deadlock,
            "deadlock, in a run where the sends that wait are not buffered".into(),
        ),
        End::Hang => fail(Fault::Deadlock, "deadlock".into()),
        End::Error => {
            let (rank, error) = run.state().error.clone().unwrap_or_default();
            fail(Fault::Error, format!("rank {rank} returns an error: {error}"))
        }
        End::Mishap(Mishap::Panic { rank, message }) => {
            fail(Fault::Panic, format!("rank {rank} panics: {message}"))
        }
        End::Diverged => fail(Fault::Nondeterminism, DIFFERS.into()),
        End::Mishap(Mishap::Uncheckable { rank, what }) => {
            Err(Conclusion::Stopped(format!("rank {rank} {what}")))
        }
        End::TooLong => stop("a run has more steps than `max_steps`, and may never end".into()),
        End::Spinning => stop(format!(
            "ranks have polled or timed out {SPINS} times with nothing to receive, and may do so for ever"
        )),
    }
}

fn with_token(mut conclusion: Conclusion, token: impl FnOnce() -> String) -> Conclusion {
    if let Conclusion::Failed(failure) = &mut conclusion {
        failure.token = token();
    }
    conclusion
}

impl Inquiry<'_> {
    pub(super) fn explore(&mut self, crashes: u32) -> Ruling {
        let ranks = self.bench.ranks();
        self.search(self.terms, true)?;
        // The proof is complete without this run, which may have any number of timeouts.
        self.follow(&Token::all_buffered(ranks), |end| match end {
            End::Spinning | End::TooLong => End::Pruned,
            end => end,
        })?;
        let crashes = ranks.min(crashes as usize);
        for victims in Ranks::choose(crashes, ranks).into_iter().filter(|_| crashes > 0) {
            self.search(Terms { victims, stops_at_error: false, ..self.terms }, false)?;
        }
        Ok(())
    }

    pub(super) fn replay(&mut self, text: &str) -> Ruling {
        let misfit = || {
            let why =
                format!("{text:?} is no token of this program, with these ranks and settings");
            Conclusion::Stopped(why)
        };
        let (token, mut fits) = (Token::parse(text).ok_or_else(misfit)?, true);
        self.terms.victims = token.victims();
        self.terms.stops_at_error &= self.terms.victims == Ranks::NONE;
        self.follow(&token, |end| {
            fits = !matches!(end, End::Pruned);
            end
        })?;
        Err(if fits {
            Conclusion::Stopped("only the token's run was made, and it passes".into())
        } else {
            misfit()
        })
    }

    fn follow(&mut self, token: &Token, review: impl FnOnce(End) -> End) -> Ruling {
        self.runs += 1;
        let ruling = token
            .run(&mut self.bench, &self.terms, |run, end| judge(run, review(end), self.assertions));
        ruling.map_err(|conclusion| with_token(conclusion, || token.text()))
    }

    /// Later runs repeat only a beginning of the first, so it `repeats` that once in full.
    fn search(&mut self, terms: Terms<'_>, mut repeats: bool) -> Ruling {
        let mut search = Search::new(terms);
        loop {
            if self.runs >= self.max_runs {
                return Err(Conclusion::Stopped(
                    "there are more runs than `max_runs`: try fewer ranks or messages".into(),
                ));
            }
            self.runs += 1;
            let (ruling, path) = search
                .run(&mut self.bench, |run, end, path| (judge(run, end, self.assertions), path));
            let token = || Token::of(&mut self.bench, &terms, &path.steps).text();
            ruling.map_err(|conclusion| with_token(conclusion, token))?;
            if !std::mem::take(&mut repeats) && !search.advance() {
                return Ok(());
            }
        }
    }
}
