//! `convoke waits`: asking each rank of a running job what it waits for.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use convoke_core::internals::{Listener, Query};
use convoke_core::transport::Application;
use convoke_runtime::{Listening, Roster, fresh_seed, report_waits};

use crate::values::{address, name};

/// For finding the coordinator.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(group(ArgGroup::new("location").required(true).args(["job", "at", "ranks"])))]
pub(crate) struct Arguments {
    /// The job's key
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
    /// The job's name, by which its coordinator is found on the local network
    #[arg(long, value_name = "NAME", value_parser = name)]
    job: Option<String>,
    /// The HOST:PORT of its coordinator: see `convoke run --listen`
    #[arg(long, value_name = "ADDR", value_parser = address)]
    at: Option<SocketAddr>,
    /// For a job of boards alone, the HOST:PORT of each rank, in order
    #[arg(value_name = "ADDR", value_parser = address)]
    ranks: Vec<SocketAddr>,
    /// Those boards use UDP
    #[arg(long, conflicts_with_all = ["job", "at"])]
    udp: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let key = crate::key::read(&arguments.key_file)?;
    let mut application = Application::new(Some(Query::OBSERVER), key.clone(), fresh_seed()?);
    application.join_timeout = PATIENCE;
    let mut board = Listener::NOWHERE;
    (board.streams, board.datagrams) = (!arguments.udp, arguments.udp);
    let listeners = match (&arguments.job, arguments.at) {
        (Some(job), _) => {
            Roster::by_name(job, &application, &Listening::default())?.0.listeners().to_vec()
        }
        (_, Some(at)) => Roster::from_coordinator(at, &application, &Listening::default())?
            .0
            .listeners()
            .to_vec(),
        _ => arguments.ranks.iter().map(|&address| board.at(address)).collect(),
    };
    Ok(writeln!(io::stdout(), "{}", report_waits(&key, &listeners).join("\n"))?)
}
