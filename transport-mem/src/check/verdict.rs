//! What a check has found.

use std::fmt;

use super::forks::Bounds;
use super::state::State;
use super::trace::{self, Line};

/// The end of a trace that is printed.
const SHOWN: usize = 30;

/// What a check has found. It prints as a report.
#[must_use = "a check fails no test by itself: call `assert_proved`"]
#[non_exhaustive]
pub struct Verdict {
    /// Proved, failed or stopped.
    pub conclusion: Conclusion,
    /// How often the program was run, in whole or in part.
    pub runs: u64,
    pub(super) random_runs: u64,
    pub(super) ranks: u32,
    pub(super) bounds: Bounds,
    pub(super) crashes: u32,
    pub(super) assumptions: Vec<&'static str>,
}

/// What a proof rests on that the checker can only test, or has been told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Assumption {
    LoopsAreEndless,
    TurnsAreAlike,
    JoinsAreApart,
    HintsHold,
    RanksAreAlike,
    DeadlinesAreKept,
    ClockIsIdeal,
    AccumulatesAreInstant,
}

impl Assumption {
    pub(super) fn text(self) -> &'static str {
        const _: () =
            assert!(super::polling::HORIZON == 1000, "a text and the manual give this number");
        match self {
            Self::LoopsAreEndless => {
                "a loop that has missed 1,000 times in a row would go on for ever"
            }
            Self::TurnsAreAlike => "such a loop does the same after any number of idle turns",
            Self::JoinsAreApart => {
                "the order in which another crate's join ends makes no difference, as it has made none in those tried"
            }
            Self::HintsHold => "`note_state` is given all that matters",
            Self::RanksAreAlike => "the ranks that are said to be alike are so",
            Self::DeadlinesAreKept => "no deadline passes while anything else can happen",
            Self::ClockIsIdeal => {
                "the program does the same if `now` shows that computing or a message has taken time"
            }
            Self::AccumulatesAreInstant => {
                "a fetch sees all of an accumulate or none, and sees one that is not flushed as soon as its rank has gone on"
            }
        }
    }
}

/// How a check has ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Conclusion {
    /// No bound has cut off a run, and none fails. It may rest on [assumptions](Verdict::assumptions).
    Proved,
    /// This run fails.
    Failed(Failure),
    /// No run has failed so far, and **the rest is not known**. This is why it stopped.
    Stopped(String),
}

/// What is wrong with a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Some rank waits or polls for ever, unless a send is buffered.
    Deadlock,
    /// A rank returns an error.
    Error,
    /// A rank panics.
    Panic,
    /// Every rank returns, but a message is left over, or they disagreed on a collective.
    Leftover,
    /// The assertions on the results fail.
    Assertion,
    /// The program does something else when it is given the same messages again.
    Nondeterminism,
    /// Ranks give one reduction closures that compute different things.
    Mismatch,
    /// Two accesses to one place of a window or a shared memory conflict, and nothing orders them.
    Conflict,
    /// A state that a rank has noted leaves out something that matters, or ranks are not alike.
    Hint,
}

/// A run that fails.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// What is wrong.
    pub fault: Fault,
    /// For [`Checker::replay`](super::Checker::replay).
    pub token: String,
    summary: String,
    ranks: usize,
    trace: Vec<Line>,
    waits: Vec<Line>,
}

impl Failure {
    pub(super) fn new(fault: Fault, summary: String, state: &State) -> Self {
        let waits = if fault == Fault::Deadlock { trace::waits(state) } else { Vec::new() };
        let (ranks, trace) = (state.members.len(), trace::lines(state));
        Self { fault, token: String::new(), summary, ranks, trace, waits }
    }

    /// The whole run as a Mermaid sequence diagram.
    pub fn mermaid(&self) -> String {
        trace::mermaid(self.ranks, self.trace.iter().chain(&self.waits))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary)?;
        self.waits.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        let skipped = self.trace.len().saturating_sub(SHOWN);
        match skipped {
            _ if self.trace.is_empty() => {}
            0 => writeln!(f, "How it came to that:")?,
            _ => writeln!(f, "How it came to that, after {skipped} earlier events:")?,
        }
        self.trace[skipped..].iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        write!(f, "To make this run alone, give the checker .replay({:?})", self.token)
    }
}

impl Verdict {
    /// Whether every run was explored, and none fails.
    pub fn is_proved(&self) -> bool {
        matches!(self.conclusion, Conclusion::Proved)
    }

    /// What a proof rests on, each as a clause. The report has them too.
    pub fn assumptions(&self) -> &[&'static str] {
        &self.assumptions
    }

    /// The run that fails, if one was found.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.conclusion {
            Conclusion::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    /// # Panics
    /// With the report, if the check has failed or was stopped.
    #[track_caller]
    pub fn assert_proved(&self) {
        assert!(self.is_proved(), "{self}");
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { runs, random_runs, ranks, bounds: Bounds { misses, timeouts }, crashes, .. } =
            *self;
        let count =
            |number: u64, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
        let mut scope = format!("{} in {}", count(ranks.into(), "rank"), count(runs, "run"));
        let bounds = [
            ("misses", misses),
            ("timeouts", timeouts),
            ("crashes", Some(crashes).filter(|&it| it > 0)),
        ];
        let bounds = Vec::from_iter(
            bounds.iter().filter_map(|&(name, it)| Some(format!("{name} ≤ {}", it?))),
        );
        if !bounds.is_empty() {
            scope += &format!(" ({})", bounds.join(", "));
        }
        match &self.conclusion {
            Conclusion::Proved => {
                write!(f, "proved for {scope}")?;
                self.assumptions.iter().try_for_each(|it| write!(f, "\n  assuming that {it}"))
            }
            Conclusion::Failed(failure) => write!(f, "failed for {scope}: {failure}"),
            Conclusion::Stopped(why) => {
                write!(f, "stopped at a bound, with no proof, for {scope}")?;
                if random_runs > 0 {
                    write!(f, ", {random_runs} of them random")?;
                }
                write!(f, ": {why}")
            }
        }
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
