//! What the command prints, and its status.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{process, thread};

use anyhow::Result;
use convoke_mem::{Conclusion, Fault, Verdict};

use super::trace::{Finding, Trace};
use super::{Arguments, folders};

const PROVED: u8 = 0;
const FAILED: u8 = 1;
pub(super) const MISUSED: u8 = 2;
const NO_ANSWER: u8 = 3;

pub(super) const UNREPEATABLE: &str = "the program does something else when it is given the same messages again. \
    It must not depend on the system's clock, on its process's id, or on what an earlier run has left behind";

/// Gives the status to exit with.
pub(super) fn report(
    arguments: &Arguments,
    verdict: &Verdict,
    trace: &Trace,
    token: Option<String>,
) -> Result<u8> {
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    let (status, words) = match (&trace.finding, &verdict.conclusion) {
        (Some(Finding::Fault(words)), _) => (FAILED, format!("{words}\n{}", trace.events())),
        (Some(Finding::NoAnswer(words)), _) => (NO_ANSWER, format!("{words}\n")),
        (Some(Finding::Needs(_)), _) => {
            (NO_ANSWER, "the token is not one of this program\n".into())
        }
        (None, Conclusion::Proved) => {
            let assumptions: String = verdict
                .assumptions()
                .iter()
                .map(|it| format!("  It assumes that {it}.\n"))
                .collect();
            (
                PROVED,
                format!("no order of messages, and no buffering, shows a mistake\n{assumptions}"),
            )
        }
        (None, Conclusion::Failed(failure)) => {
            match (failure.fault, first_line(&failure.to_string())) {
                (Fault::Deadlock, summary) => {
                    (FAILED, format!("{summary}\n{}{}", trace.waits(), trace.events()))
                }
                (Fault::Nondeterminism, _) => (NO_ANSWER, format!("{UNREPEATABLE}\n")),
                (_, summary) => (NO_ANSWER, format!("the checker itself has failed: {summary}\n")),
            }
        }
        (None, Conclusion::Stopped(why)) => (NO_ANSWER, format!("{}\n", first_line(why))),
        (None, _) => (NO_ANSWER, format!("{verdict}\n")),
    };
    let count =
        |number: u64, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let (ranks, runs) = (count(arguments.ranks.into(), "rank"), count(verdict.runs, "run"));
    let conclusion = match status {
        PROVED => "proved",
        FAILED => "failed",
        _ => "no answer",
    };
    let mut out = io::stdout().lock();
    write!(out, "{conclusion} for {ranks} in {runs}: {words}")?;
    if let Some(token) = token.filter(|_| status == FAILED) {
        writeln!(
            out,
            "To make this run alone, add --replay {token}, and for a debugger --debug RANK"
        )?;
    }
    Ok(status)
}

/// Ends the command unless the `search` ends within that `time`. With thousands of requests, one run can take far longer.
pub(super) fn within<T>(time: Duration, search: impl FnOnce() -> T) -> T {
    let (_searching, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        if ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout) {
            let _ = writeln!(io::stdout(), "no answer: the time limit has passed");
            folders::close(|| process::exit(NO_ANSWER.into()));
        }
    });
    search()
}
