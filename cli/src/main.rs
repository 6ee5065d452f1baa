//! The `convoke` command.

// Those macros panic if their stream is full or closed.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]
#![forbid(unsafe_code)]

#[cfg(not(unix))]
compile_error!("the convoke command needs Unix; the library does not");

mod agent;
mod bench;
mod check;
mod executor;
mod farm;
mod flow;
mod graph;
mod key;
mod lab;
mod mpiexec;
mod remote;
mod run;
mod signals;
mod survey;
mod table;
mod values;
mod waits;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use clap_complete::Shell;
use convoke_runtime::warn;

/// Message passing from the microcontroller to the cluster.
#[derive(Parser)]
#[allow(clippy::large_enum_variant, reason = "there is one")]
#[command(name = "convoke", version)]
enum Cli {
    #[command(flatten)]
    Public(Command),
    #[command(hide = true)]
    Supervise {
        launcher: i32,
        #[command(flatten)]
        arguments: run::Arguments,
    },
    #[command(hide = true)]
    BenchRank(bench::Selection),
}

#[derive(Subcommand)]
enum Command {
    /// Start N copies of a program, here or on many hosts, as the ranks of one job
    #[command(after_help = "Examples:\n  convoke run -n 4 target/release/examples/pi 1000000\n  \
        convoke run -n 16 --hosts lab.txt --send target/release/examples/pi")]
    Run(run::Arguments),
    /// Run many commands, each in the next free slot of this machine or of many
    #[command(after_help = "Examples:\n  convoke farm gzip -k ::: *.log\n  \
        find . -name '*.wav' -print0 | convoke farm -0 'lame {} {.}.mp3'\n  \
        convoke farm --hosts lab.txt --joblog log --resume tasks.txt")]
    Farm(farm::Arguments),
    /// Stay on this host, and run tasks and ranks for whoever holds the key
    #[command(after_help = "Example:\n  convoke agent --key-file lab.key --listen 0.0.0.0")]
    Agent(agent::Arguments),
    /// List machines: what each is, how fast, and how far from here
    #[command(
        after_help = "Examples:\n  convoke hosts --hosts lab.txt\n  convoke hosts --key-file lab.key"
    )]
    Hosts(survey::hosts::Arguments),
    /// Show what the resident agents run and have run, or start or kill a task
    #[command(after_help = "Examples:\n  convoke tasks --key-file lab.key\n  \
        convoke tasks --key-file lab.key start node2 make all\n  \
        convoke tasks --key-file lab.key kill node2 17")]
    Tasks(survey::tasks::Arguments),
    /// Show the dataflow of a job that runs, or change it
    #[command(
        after_help = "Examples:\n  convoke flow --job demo --key-file job.key status --watch\n  \
        convoke flow --job demo --key-file job.key replicate smooth\n  \
        convoke flow --job demo --key-file job.key limit source smooth 50"
    )]
    Flow(flow::Arguments),
    /// Show what each rank of a job that runs is waiting for
    #[command(after_help = "Examples:\n  convoke waits --key-file job.key --job sensors\n  \
        convoke waits --key-file job.key 192.0.2.11:7401 192.0.2.12:7401\n\n\
        `convoke run` prints the same when it gets SIGQUIT.")]
    Waits(waits::Arguments),
    /// Measure latency and bandwidth between N ranks on this host
    #[command(after_help = "Example:\n  convoke bench -n 2 pingpong allreduce")]
    Bench(bench::Arguments),
    /// Run a distributed algorithm on a simulated network, and show its result and cost
    #[command(after_help = "Examples:\n  convoke sim lcr --ids 3,1,4,2 --trace\n  \
        convoke sim mst --topology grid:4x5 --weights 9 --svg tree.svg\n  \
        convoke sim bfs --graph edges.csv --root 7 --json")]
    Sim(lab::sim::Arguments),
    /// Prove an MPI program, or a distributed algorithm on a small network, for every order of delivery
    #[command(
        after_help = "Examples:\n  convoke check hs --ids 1,3,2,4\n  convoke check -n 3 -- ./program\n\n\
        The options above are for an algorithm. `convoke check -n 3 --help` lists those for a program."
    )]
    Check(lab::check::Arguments),
    /// Make a key, for a job whose ranks are not all started by one command
    #[command(after_help = "Example:\n  convoke keygen job.key")]
    Keygen(key::Arguments),
    /// Print the script with which a shell completes these commands and their options
    #[command(
        after_help = "Examples:\n  convoke completions bash >~/.local/share/bash-completion/completions/convoke\n  \
        convoke completions fish >~/.config/fish/completions/convoke.fish"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

fn execute(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Farm(arguments) => farm::run(arguments.amended(parse_farm)),
        Command::Agent(arguments) => agent::run(&arguments),
        Command::Hosts(arguments) => survey::hosts::run(&arguments),
        Command::Tasks(arguments) => survey::tasks::run(&arguments),
        Command::Flow(arguments) => flow::run(&arguments).map(|()| 0),
        Command::Waits(arguments) => waits::run(&arguments).map(|()| 0),
        Command::Bench(arguments) => bench::launch(arguments),
        Command::Sim(arguments) => lab::sim::run(&arguments).map(|()| 0),
        Command::Check(arguments) => lab::check::run(&arguments),
        Command::Keygen(arguments) => key::generate(arguments).map(|()| 0),
        Command::Completions { shell } => complete(shell).map(|()| 0),
    }
}

fn parse_farm(line: &[OsString]) -> Option<farm::Arguments> {
    match Cli::parse_from(line) {
        Cli::Public(Command::Farm(arguments)) => Some(arguments),
        _ => None,
    }
}

fn complete(shell: Shell) -> anyhow::Result<()> {
    let public = clap::Command::new("convoke").version(env!("CARGO_PKG_VERSION"));
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Command::augment_subcommands(public),
        "convoke",
        &mut script,
    );
    Ok(io::stdout().write_all(&script)?)
}

fn main() -> ExitCode {
    signals::survive_file_limit();
    let status =
        mpiexec::if_called().or_else(check::if_called).unwrap_or_else(|| match Cli::parse() {
            Cli::Public(command) => execute(command),
            Cli::Supervise { launcher, arguments } => run::supervise(launcher, &arguments),
            Cli::BenchRank(selection) => bench::rank(&selection).map(|()| 0),
        });
    ExitCode::from(status.unwrap_or_else(|error| {
        // The reader of a report has left, as `head` does.
        if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe) {
            return 141;
        }
        warn(format_args!("{error:#}"));
        1
    }))
}
