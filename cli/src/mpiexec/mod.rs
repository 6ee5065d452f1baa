//! `mpiexec` and `mpirun`: `convoke run`, with the command line of the standard, of MPICH and of Open MPI.

mod options;
mod placing;
mod slurm;
#[cfg(test)]
mod tests;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches};
use rustix::process::{Signal, getpid, kill_process};

use self::options::{Invocation, Options};
use crate::run::{self, Arguments};

const SUPERVISOR: &str = "supervise-mpiexec";

/// Runs it, if that is the name by which this program was called.
pub(crate) fn if_called() -> Option<Result<u8>> {
    let words: Vec<_> = env::args_os().collect();
    match Path::new(words.first()?).file_name()?.to_str() {
        Some("mpiexec" | "mpirun") => Some(launch(&words[1..])),
        _ if words.len() > 2 && words[1] == SUPERVISOR => Some(supervise(&words[2], &words[3..])),
        _ => None,
    }
}

fn launch(words: &[OsString]) -> Result<u8> {
    let text = match options::parse(words)? {
        Invocation::Help => include_str!("help.txt").into(),
        Invocation::Version => format!("mpiexec (Convoke) {}\n", env!("CARGO_PKG_VERSION")),
        Invocation::Job(options) => {
            options
                .timeout
                .clone()
                .or(env::var("MPIEXEC_TIMEOUT").ok())
                .map_or(Ok(()), end_after)?;
            let arguments = arguments(*options)?;
            let has_hosts = arguments.plan.as_ref().is_some_and(|plan| !plan.hosts.is_empty());
            return if arguments.dry_run {
                run::show(&arguments)
            } else {
                run::launch(SUPERVISOR, words.to_vec(), has_hosts)
            };
        }
    };
    Ok(io::stdout().write_all(text.as_bytes()).map(|()| 0)?)
}

/// The job then ends as it does on `SIGTERM`.
fn end_after(seconds: String) -> Result<()> {
    let limit: i64 = seconds.parse().ok().with_context(|| {
        format!("the timeout is {seconds:?}, and not a whole number of seconds")
    })?;
    let end = move || {
        thread::sleep(Duration::from_secs(limit.unsigned_abs()));
        convoke_runtime::warn(format_args!("the job has run for {limit} s, which is its timeout"));
        kill_process(getpid(), Signal::TERM)
    };
    Ok((limit > 0).then(|| thread::Builder::new().spawn(end)).transpose().map(drop)?)
}

fn supervise(launcher: &OsString, words: &[OsString]) -> Result<u8> {
    let launcher = launcher.to_str().and_then(|id| id.parse().ok()).context("no such launcher")?;
    let Invocation::Job(options) = options::parse(words)? else { return Ok(0) };
    run::supervise(launcher, &arguments(*options)?)
}

/// The command line of `convoke run`.
fn run_command() -> clap::Command {
    let command = Arguments::augment_args(clap::Command::new("mpiexec").no_binary_name(true));
    // The hosts are in the plan.
    ["send", "ssh"]
        .into_iter()
        .fold(command, |command, name| {
            command.mut_arg(name, |it| it.requires(clap::builder::Resettable::Reset))
        })
        .args_override_self(true)
}

fn arguments(mut options: Options) -> Result<Arguments> {
    slurm::use_allocation(&mut options)?;
    let (plan, mut words) = (placing::plan(&options)?, Vec::new());
    words.extend(
        env::var_os(convoke::variables::TRANSPORT)
            .into_iter()
            .flat_map(|name| ["--transport".into(), name]),
    );
    let ranks: u32 = plan.programs.iter().map(|program| program.ranks).sum();
    words.extend(options.of_run.into_iter().chain([
        "-n".into(),
        ranks.to_string().into(),
        "program".into(),
    ]));
    let mut arguments = Arguments::from_arg_matches(&run_command().get_matches_from(words))?;
    arguments.plan = Some(plan);
    Ok(arguments)
}
