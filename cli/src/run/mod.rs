//! `convoke run`: starting the ranks of a job, and making sure that all of them end.
//!
//! It takes two processes, so that either can clean up if the other is killed. The *launcher* is
//! the one that the user started, and only waits. Its child, the *supervisor*, starts the ranks,
//! introduces them, forwards their output and ends them.

mod descendants;
mod launcher;
mod output;
mod ranks;
mod stats;
mod supervisor;

use std::ffi::{OsStr, OsString};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use clap::{ArgGroup, Args, ValueEnum, value_parser};
use convoke::variables::{MAX_RANKS, parse_name};

use crate::remote::time_limit;
use crate::runtime;

pub(crate) use launcher::launch;
pub(crate) use supervisor::{Supervision, supervise};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Transport {
    /// The best that there is, which is TCP
    Auto,
    Tcp,
    /// Reliable datagrams, each authenticated with the job's key
    Udp,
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
    /// The job's key, from `convoke keygen` [default: a fresh key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("whereabouts").multiple(true).args(["job", "listen"])))]
pub(crate) struct Arguments {
    #[command(flatten)]
    placement: Placement,
    /// Wait for this many more ranks, which are started elsewhere: boards, or other PCs
    #[arg(long, value_name = "N", requires_all = ["whereabouts", "key_file"], value_parser = value_parser!(u32).range(..i64::from(MAX_RANKS)))]
    external: Option<u32>,
    /// The job's name, by which external ranks find it on the local network
    #[arg(long, value_name = "NAME", value_parser = name)]
    job: Option<String>,
    /// The HOST:PORT at which the external ranks apply; 0.0.0.0 is every address of this host [default with --job: 0.0.0.0:0]
    #[arg(long, value_name = "ADDR", requires = "external", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Put "[RANK] " before each line of output
    #[arg(long)]
    tag_output: bool,
    /// When a rank fails, say so and let the others run to their own end
    #[arg(long)]
    keep_going: bool,
    /// At the end, print each rank's messages, bytes, and time computing and waiting, on standard error
    #[arg(long)]
    stats: bool,
    /// Print the figures of --stats as one JSON object
    #[arg(long, requires = "stats")]
    json: bool,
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

pub(crate) fn address(text: &str) -> std::io::Result<SocketAddr> {
    let all: Vec<_> = text.to_socket_addrs()?.collect();
    // Boards speak IPv4.
    let best = all.into_iter().min_by_key(SocketAddr::is_ipv6);
    best.ok_or(std::io::Error::other("the host has no address"))
}

fn name(text: &str) -> Result<String, &'static str> {
    parse_name(text).ok_or("give a name that is not blank")
}

impl Arguments {
    pub(crate) fn plain(placement: Placement, command: Vec<OsString>) -> Self {
        let (external, listen, liveness, join_timeout) = (None, None, None, None);
        let (tag_output, keep_going, stats, json) = (false, false, false, false);
        Self {
            placement,
            external,
            job: None,
            listen,
            tag_output,
            keep_going,
            stats,
            json,
            liveness,
            join_timeout,
            command,
        }
    }

    /// The number of ranks in the job.
    fn size(&self) -> u32 {
        self.placement.ranks + self.external.unwrap_or(0)
    }

    /// The same, as a command line.
    fn words(&self) -> impl Iterator<Item = OsString> {
        let options = [
            Some(format!("--ranks={}", self.placement.ranks)),
            Some(format!("--transport={}", crate::word(&self.placement.transport))),
            self.tag_output.then(|| "--tag-output".into()),
            self.keep_going.then(|| "--keep-going".into()),
            self.stats.then(|| "--stats".into()),
            self.json.then(|| "--json".into()),
            self.liveness.as_ref().map(|limit| format!("--liveness={limit}")),
            self.join_timeout.as_ref().map(|limit| format!("--join-timeout={limit}")),
            self.external.map(|ranks| format!("--external={ranks}")),
            self.job.as_ref().map(|name| format!("--job={name}")),
            self.listen.map(|address| format!("--listen={address}")),
        ];
        let key_file = self
            .placement
            .key_file
            .iter()
            .map(|path| [OsStr::new("--key-file="), path.as_os_str()].into_iter().collect());
        let options = options.into_iter().flatten().map(OsString::from).chain(key_file);
        options.chain(["--".into()]).chain(self.command.iter().cloned())
    }
}

/// The status that a shell gives a process that `signal` has killed.
fn signal_code(signal: i32) -> u8 {
    (128 + signal) as u8
}

fn exit_code(status: ExitStatus) -> u8 {
    status.signal().map(signal_code).or(status.code().map(|code| code as u8)).unwrap_or(1)
}
