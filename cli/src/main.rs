//! The `convoke` command.

#![forbid(unsafe_code)]

#[cfg(not(unix))]
compile_error!("the convoke command needs Unix; the library does not");

mod bench;
#[allow(dead_code, unused_imports)]
mod graph;
mod key;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Message passing from the microcontroller to the cluster.
#[derive(Parser)]
#[command(name = "convoke", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start N copies of a program on this host, as the ranks of one job
    #[command(after_help = "Example:\n  convoke run -n 4 target/release/examples/pi 1000000")]
    Run(run::Arguments),
    /// Measure latency and bandwidth between N ranks on this host
    #[command(after_help = "Example:\n  convoke bench -n 2 pingpong allreduce")]
    Bench(bench::Arguments),
    /// Make a key, for a job whose ranks are not all started by one command
    #[command(after_help = "Example:\n  convoke keygen job.key")]
    Keygen(key::Arguments),
    #[command(hide = true)]
    Supervise(run::Supervision),
    #[command(hide = true)]
    BenchRank(bench::Selection),
}

fn main() -> ExitCode {
    let status = match Cli::parse().command {
        Command::Run(arguments) => run::launch(&arguments),
        Command::Bench(arguments) => bench::launch(arguments),
        Command::Keygen(arguments) => key::generate(arguments).map(|()| 0),
        Command::Supervise(supervision) => run::supervise(&supervision),
        Command::BenchRank(selection) => bench::rank(&selection).map(|()| 0),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("convoke: {error:#}");
        1
    }))
}

/// The word by which the command line names `value`.
fn word(value: &impl clap::ValueEnum) -> String {
    value.to_possible_value().map(|word| word.get_name().to_owned()).unwrap_or_default()
}
