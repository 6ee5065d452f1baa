//! `convoke run`: starting the ranks of a job, and making sure that all of them end.
//!
//! It takes two processes, so that either can clean up if the other is killed. The *launcher* is
//! the one that the user started, and only waits. Its child, the *supervisor*, starts the ranks,
//! introduces them, forwards their output and ends them.

mod children;
mod descendants;
mod input;
mod launcher;
mod output;
pub(crate) mod plan;
mod ranks;
mod relay;
mod remote_ranks;
mod serial;
mod stats;
mod supervisor;
mod vote_files;

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum, value_parser};
use convoke::Rank;
use convoke::variables::{MAX_RANKS, parse_ports};
use serde_json::{Value, json};

use self::plan::Plan;
use crate::executor::runtime;
use crate::remote::{Reach, RemoteEnvironment};
use crate::values::{address, name, time_limit};

pub(crate) use launcher::launch;
pub(crate) use ranks::is_this_machine;
pub(crate) use supervisor::supervise;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Transport {
    /// Shared memory within a host, and TCP between hosts and to boards
    Auto,
    /// Shared memory alone, for the ranks of one Linux host
    Shm,
    /// TCP, even within a host
    Tcp,
    /// Reliable datagrams, through one socket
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
    /// Whether what leaves a host is encrypted and authenticated. Turn it off only on a network that you trust
    #[arg(long, value_name = "on|off", env = convoke::variables::SEALING, default_value = "on", value_parser = ["on", "off"], ignore_case = true, hide_possible_values = true)]
    sealing: String,
    /// The key of the job and of any resident agents, from `convoke keygen` [default: a fresh key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("location").multiple(true).args(["job", "listen"])))]
#[command(group(ArgGroup::new("report").multiple(true).args(["stats", "dry_run"])))]
pub(crate) struct Arguments {
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    environment: RemoteEnvironment,
    /// Copy the program to each host, for this job
    #[arg(long, requires = "hosts")]
    send: bool,
    /// Print each rank and its host, and start nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Wait for this many more ranks, which are started elsewhere: boards, or other PCs
    #[arg(long, value_name = "N", requires_all = ["location", "key_file"], value_parser = value_parser!(u32).range(..i64::from(MAX_RANKS)))]
    external: Option<u32>,
    /// The board at this serial port is one more rank. Repeat it for more boards, which get their ranks in this order
    #[arg(long, value_name = "DEVICE", requires = "key_file")]
    serial: Vec<PathBuf>,
    /// The bits a second of the serial ports
    #[arg(long, value_name = "RATE", default_value_t = 115_200, requires = "serial", value_parser = value_parser!(u32).range(1..))]
    baud: u32,
    /// The job's name, by which external ranks and `convoke flow` find it on the local network
    #[arg(long, value_name = "NAME", value_parser = name)]
    job: Option<String>,
    /// The HOST:PORT at which the external ranks apply; 0.0.0.0 is every address of this host [default with --job: 0.0.0.0:0]
    #[arg(long, value_name = "ADDR", requires = "external", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The HOST:PORT at which a flow's conductor takes requests from `convoke flow`; 0.0.0.0:0 is any [default: loopback, unless the job spans hosts]
    #[arg(long, value_name = "ADDR", requires_all = ["job", "key_file"], value_parser = address)]
    control: Option<SocketAddr>,
    /// The interface or subnet on which ranks on several hosts listen, like eth1 or 10.1.0.0/16; or a list, of which each host takes the first that it has
    #[arg(long, value_name = "NAME", env = convoke::variables::INTERFACE, value_parser = name)]
    interface: Option<String>,
    /// The ports at which the ranks and this command may listen, like 7400-7499
    #[arg(long, value_name = "FIRST-LAST", env = convoke::variables::PORTS, value_parser = ports)]
    ports: Option<String>,
    /// Put "[RANK] " before each line of output
    #[arg(long)]
    tag_output: bool,
    /// When a rank fails, say so and let the others run to their own end
    #[arg(long)]
    keep_going: bool,
    /// Start a rank that fails again, up to N times for each rank
    #[arg(long, value_name = "N", default_value_t = 0)]
    restart: u32,
    /// Keep the ranks' addresses in this file, so that this command can be restarted and rejoin the job
    #[arg(long, value_name = "FILE", env = convoke::variables::ROSTER)]
    roster: Option<PathBuf>,
    /// At the end, print each rank's messages, bytes, and time computing and waiting, on standard error
    #[arg(long)]
    stats: bool,
    /// Print the report of --stats or --dry-run as one JSON object
    #[arg(long, requires = "report")]
    json: bool,
    /// Seconds of silence after which a rank counts as lost, or "off" for a debugger [default: 10]
    #[arg(long, value_name = "SECONDS", env = convoke::variables::LIVENESS, value_parser = time_limit)]
    liveness: Option<String>,
    /// Seconds that ranks wait for each other at the start, or "off" [default: no limit for the ranks that this command starts, and 60 for external ones]
    #[arg(long, value_name = "SECONDS", env = convoke::variables::JOIN_TIMEOUT, value_parser = time_limit)]
    join_timeout: Option<String>,
    /// The program, and its arguments, which are passed on unchanged
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// `mpiexec` gives this in place of the command and the hosts file.
    #[arg(skip)]
    pub(crate) plan: Option<Plan>,
}

fn ranks(text: &str) -> Result<u32, String> {
    match text.parse() {
        Ok(ranks @ 1..=MAX_RANKS) => Ok(ranks),
        _ if text == "p" => Err("mpirun's -np is -n here".into()),
        _ => Err(format!("give a number from 1 to {MAX_RANKS}")),
    }
}

fn ports(text: &str) -> Result<String, &'static str> {
    parse_ports(text).map(|_| text.to_owned()).ok_or("give a range of ports, like 7400-7499")
}

impl Arguments {
    /// The number of ranks in the job.
    fn size(&self) -> u32 {
        self.placement.ranks + self.serial.len() as u32 + self.external.unwrap_or(0)
    }
}

impl Placement {
    /// The same, as a command line.
    pub(crate) fn words(&self) -> Vec<OsString> {
        let (ranks, transport) = (self.ranks.to_string(), crate::values::word(&self.transport));
        let key_file = self.key_file.iter().flat_map(|path| ["--key-file".into(), path.into()]);
        ["-n", &ranks, "--transport", &transport, "--sealing", &self.sealing]
            .map(OsString::from)
            .into_iter()
            .chain(key_file)
            .collect()
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<u8> {
    if !arguments.dry_run {
        return launch("supervise", std::env::args_os().skip(2), arguments.reach.hosts.is_some());
    }
    show(arguments)
}

/// Prints each rank and its host.
pub(crate) fn show(arguments: &Arguments) -> Result<u8> {
    let plan = arguments.plan()?;
    let rows = (0..arguments.placement.ranks).map(|rank| (rank, plan.host(Rank(rank)).login()));
    let object = |(rank, host)| json!({ "rank": rank, "host": host });
    let text: String = match arguments.json {
        true => format!("{}\n", json!({ "ranks": rows.map(object).collect::<Value>() })),
        false => rows.map(|(rank, host)| format!("{rank} {host}\n")).collect(),
    };
    Ok(io::stdout().write_all(text.as_bytes()).map(|()| 0)?)
}

/// The status that a shell gives a process that `signal` has killed.
fn signal_code(signal: i32) -> u8 {
    (128 + signal) as u8
}

fn exit_code(status: ExitStatus) -> u8 {
    status.signal().map(signal_code).or(status.code().map(|code| code as u8)).unwrap_or(1)
}
