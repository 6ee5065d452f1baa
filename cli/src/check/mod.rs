//! `convoke check -n N -- PROGRAM`: the model checker, on a program that is linked to Convoke's MPI.
//!
//! Each of the program's ranks has a *proxy*: a checked rank that does what the process tells it of. A process runs only
//! while its proxy listens, so the checker decides all that timing would. Each run starts the processes anew.
//!
//! | file | job |
//! |---|---|
//! | `processes`, `folders` | starting, hearing and ending the processes; their files |
//! | `run`, `trace`, `clock` | what the proxies of a run share; what is told of it; what happens before what |
//! | `proxy`, `messages`, `requests` | a proxy's life; its sends and receives; its waits and tests |
//! | `attached` | when a buffered send gives its room back |
//! | `collectives` | comparing the members' calls, and making them wait for each other |
//! | `windows`, `arbiter` | accesses that conflict; the order of locks and atomics |
//! | `verdict` | what the command prints, and its status |

mod arbiter;
mod attached;
mod clock;
mod collectives;
mod folders;
mod messages;
mod processes;
mod proxy;
mod requests;
mod run;
mod trace;
mod verdict;
mod windows;

use std::ffi::OsString;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use convoke::Comm;
use convoke_mem::{Checker, Verdict};

use self::arbiter::Arbitration;
use self::run::Run;
use self::trace::{Finding, Trace};
use self::verdict::{MISUSED, UNREPEATABLE, report, within};
use crate::values::duration;

/// How long after the time limit a run may still end.
const GRACE: Duration = Duration::from_secs(2);
/// How many runs have the slow checks, if the order of locks varies.
const THOROUGH_WITH_LOCKS: u64 = 16;

/// Run an MPI program in every way that timing and buffering allow, and report the first mistake
#[derive(Parser)]
#[command(name = "convoke check", bin_name = "convoke check")]
#[command(after_help = "Example:\n  mpicc -g ring.c -o ring && convoke check -n 3 -- ./ring\n\n\
    The status is 0 if the program is proved, 1 if it fails, and 3 if there is no answer.")]
struct Arguments {
    /// The number of ranks
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=32))]
    ranks: u32,
    /// Stop with no answer after this many seconds, or a time like 5m
    #[arg(long, value_name = "TIME", default_value = "30", value_parser = duration)]
    time_limit: Duration,
    /// Let the program end without freeing its communicators, datatypes and other objects
    #[arg(long)]
    allow_leaks: bool,
    /// Make only the run that a report has named, with no time limit, and show the program's output
    #[arg(long, value_name = "TOKEN")]
    replay: Option<String>,
    /// Run this rank under the debugger, which stops where the run ends
    #[arg(long, value_name = "RANK", requires = "replay")]
    debug: Option<u32>,
    /// The command that is put before that rank's
    #[arg(long, value_name = "COMMAND", default_value = "gdb -q --args", requires = "debug")]
    debugger: String,
    /// The program, and its arguments, which are passed on unchanged
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// What a run is for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Search,
    /// It has failed in the search, and is repeated to learn its lines.
    Report,
    Replay,
}

/// What all runs of one search have in common.
struct Search<'a> {
    arguments: &'a Arguments,
    purpose: Purpose,
    arbitration: Arbitration,
    deadline: Option<Instant>,
    /// How many have come to their end.
    whole_runs: AtomicU64,
    /// Of the first run that has had a finding, or else of the latest.
    trace: Mutex<Trace>,
}

/// Runs it, if the command line is that of `check` for a program, and not for an algorithm.
pub(crate) fn if_called() -> Option<Result<u8>> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let is_its = |word: &str| word == "--" || word.starts_with("-n") || word.starts_with("--ranks");
    (words.first()? == "check" && words.iter().filter_map(|it| it.to_str()).any(is_its)).then(
        || {
            let outcome = check(&Arguments::parse_from(words));
            folders::close(|| outcome).or_else(|error| {
                convoke_runtime::warn(format_args!("{error:#}"));
                Ok(MISUSED)
            })
        },
    )
}

impl<'a> Search<'a> {
    fn new(
        arguments: &'a Arguments,
        purpose: Purpose,
        arbitration: Arbitration,
        left: Duration,
    ) -> Self {
        let deadline = Instant::now().checked_add(left.saturating_add(GRACE));
        let deadline = deadline.filter(|_| purpose != Purpose::Replay);
        Self {
            arguments,
            purpose,
            arbitration,
            deadline,
            whole_runs: 0.into(),
            trace: Mutex::default(),
        }
    }

    /// Watchpoints and the checks of variables take several times as long as a short run, and what they find seldom depends
    /// on the order of events, unless that is the order of locks. So only the first runs have them, and those that repeat one
    /// which has failed.
    fn is_thorough(&self) -> bool {
        let first = if self.arbitration >= Arbitration::Locks { THOROUGH_WITH_LOCKS } else { 1 };
        self.whole_runs.load(Relaxed) < first
            || self.purpose != Purpose::Search
            || self.trace.lock().is_ok_and(|trace| trace.finding.is_some())
    }

    /// Only the time limit bounds a run.
    fn checker(&self) -> Checker {
        let arbiters = if self.arbitration == Arbitration::None { 0 } else { self.arguments.ranks };
        Checker::new(self.arguments.ranks + arbiters).max_steps(usize::MAX).lossless()
    }

    /// The life of any of the checker's ranks: the proxies, and after them the arbiters.
    async fn live(&self, world: &Comm<'_>) -> Result<(), ()> {
        let run = Run::join(self, world.rank().0);
        let outcome = match &run.processes {
            Err(finding) => Err(finding.clone()),
            Ok(_) if world.rank().0 >= self.arguments.ranks => arbiter::serve(world).await,
            Ok(processes) => proxy::live(self, (&run, processes), world).await,
        };
        outcome.map_err(|finding| run.find(finding))
    }

    fn conclude(self, verdict: Verdict) -> (Verdict, Trace) {
        (verdict, Run::take_trace(self))
    }

    fn explore(self, left: Duration) -> (Verdict, Trace) {
        let checker = self.checker().time_limit(left).on_all_cores();
        let search = || checker.run(async |world| self.live(world).await);
        let verdict = within(left.saturating_add(2 * GRACE), search);
        self.conclude(verdict)
    }

    fn replay(self, token: &str) -> (Verdict, Trace) {
        let verdict = self.checker().replay(token).run(async |world| self.live(world).await);
        self.conclude(verdict)
    }
}

fn check(arguments: &Arguments) -> Result<u8> {
    let program = &arguments.command[0];
    which::which(program).with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(
        arguments.debug.is_none_or(|rank| rank < arguments.ranks),
        "--debug names no rank of the job"
    );
    folders::open().context("cannot make a temporary folder")?;
    if let Some(token) = &arguments.replay {
        let (arbitration, token) = Arbitration::of_token(token);
        let (verdict, mut trace) =
            Search::new(arguments, Purpose::Replay, arbitration, Duration::ZERO).replay(token);
        let status = report(arguments, &verdict, &trace, None);
        trace.debugger.take().map(|mut debugger| debugger.wait()).transpose()?;
        return status;
    }
    // Arbiters multiply the runs, so there are only those that the program proves to need.
    let (start, mut arbitration) = (Instant::now(), Arbitration::least(arguments.ranks));
    let (verdict, mut trace) = loop {
        let left = arguments.time_limit.saturating_sub(start.elapsed());
        match Search::new(arguments, Purpose::Search, arbitration, left).explore(left) {
            (_, Trace { finding: Some(Finding::Needs(more)), .. }) => arbitration = more,
            outcome => break outcome,
        }
    };
    let failure =
        verdict.failure().filter(|_| !matches!(trace.finding, Some(Finding::NoAnswer(_))));
    if let Some(failure) = failure {
        let search = Search::new(arguments, Purpose::Report, arbitration, arguments.time_limit);
        match search.replay(&failure.token) {
            (again, fuller) if again.failure().is_some() => trace = fuller,
            _ if trace.finding.is_some() => {}
            _ => trace.finding = Some(Finding::NoAnswer(UNREPEATABLE.into())),
        }
    }
    let token = failure.map(|failure| arbitration.token(&failure.token));
    report(arguments, &verdict, &trace, token)
}
