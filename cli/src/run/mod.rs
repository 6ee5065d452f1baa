//! `convoke run`: starting the ranks of a job, and making sure that all of them end.
//!
//! It takes two processes, so that either can clean up if the other is killed. The *launcher* is
//! the one that the user started, and only waits. Its child, the *supervisor*, starts the ranks,
//! introduces them, forwards their output and ends them.

mod descendants;
mod launcher;
mod output;
mod supervisor;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use clap::{Args, ValueEnum};
use convoke::variables::{MAX_RANKS, parse_time_limit};

pub(crate) use launcher::launch;
pub(crate) use supervisor::{Supervision, supervise};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Transport {
    /// The best that there is, which is TCP
    Auto,
    Tcp,
}

/// What `run` and `bench` share.
#[derive(Args)]
pub(crate) struct Placement {
    /// The number of ranks
    #[arg(short = 'n', long, value_name = "N", value_parser = ranks)]
    pub(crate) ranks: u32,
    /// How the ranks exchange messages
    #[arg(long, value_enum, default_value = "auto")]
    transport: Transport,
}

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    placement: Placement,
    /// Put "[RANK] " before each line of output
    #[arg(long)]
    tag_output: bool,
    /// Seconds of silence after which a rank counts as lost, or "off" for a debugger [default: 10]
    #[arg(long, value_name = "SECONDS", env = convoke::variables::LIVENESS, value_parser = time_limit)]
    liveness: Option<String>,
    /// Seconds that ranks wait for each other at the start, or "off" [default: 60]
    #[arg(long, value_name = "SECONDS", env = convoke::variables::JOIN_TIMEOUT, value_parser = time_limit)]
    join_timeout: Option<String>,
    /// The program, and its arguments, which are passed on unchanged
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn ranks(text: &str) -> Result<u32, String> {
    match text.parse() {
        Ok(ranks @ 1..=MAX_RANKS) => Ok(ranks),
        _ if text == "p" => Err("mpirun's -np is -n here".into()),
        _ => Err(format!("give a number from 1 to {MAX_RANKS}")),
    }
}

fn time_limit(text: &str) -> Result<String, &'static str> {
    parse_time_limit(text)
        .map(|_| text.to_owned())
        .ok_or("give a positive number of seconds, or \"off\"")
}

impl Arguments {
    pub(crate) fn plain(placement: Placement, command: Vec<OsString>) -> Self {
        Self { placement, tag_output: false, liveness: None, join_timeout: None, command }
    }

    /// The same, as a command line.
    fn words(&self) -> impl Iterator<Item = OsString> {
        let options = [
            Some(format!("--ranks={}", self.placement.ranks)),
            Some(format!("--transport={}", crate::word(&self.placement.transport))),
            self.tag_output.then(|| "--tag-output".into()),
            self.liveness.as_ref().map(|limit| format!("--liveness={limit}")),
            self.join_timeout.as_ref().map(|limit| format!("--join-timeout={limit}")),
            Some("--".into()),
        ];
        options.into_iter().flatten().map(OsString::from).chain(self.command.iter().cloned())
    }
}

/// The status that a shell gives a process that `signal` has killed.
fn signal_code(signal: i32) -> u8 {
    (128 + signal) as u8
}

fn exit_code(status: ExitStatus) -> u8 {
    status.signal().map(signal_code).or(status.code().map(|code| code as u8)).unwrap_or(1)
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
