//! `convoke flow`: looking at the dataflow of a job that runs, and changing it.

mod picture;
mod text;

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, Subcommand, ValueEnum};
use convoke::flow::Change;
use convoke::flow::remote::Line;
use convoke::{Rank, variables};
use itertools::Itertools;

use crate::table::printable;

type Report = convoke_core::flow::Report<Vec<u8>>;

const REFRESH: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(crate) struct Arguments {
    /// The job's name, by which its flow is found on the local network
    #[arg(long, global = true, value_name = "NAME", env = variables::JOB, value_parser = crate::values::name)]
    job: Option<String>,
    /// The HOST:PORT of the flow's conductor, where broadcast does not reach it: see `convoke run --control`
    #[arg(long, global = true, value_name = "ADDR", value_parser = crate::values::address)]
    at: Option<SocketAddr>,
    /// The job's key
    #[arg(long, global = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(subcommand)]
    request: Request,
}

#[derive(Args)]
struct Channel {
    /// The stage at the channel's start. NAME.first and NAME.second are the outputs of a branch
    from: String,
    /// The stage at its end. NAME.left and NAME.right are the inputs of a join
    to: String,
}

#[derive(Subcommand)]
enum Request {
    /// Show each stage, copy and channel, and the bottleneck
    Status(Status),
    /// Cut a channel. Its items wait, and none is lost
    Disconnect(Channel),
    /// Add a channel from FROM to TO, or lead a disconnected channel of FROM there
    Connect(Channel),
    /// Take a channel away for good. The items that are in it still arrive
    Remove(Channel),
    /// Lead a channel to another stage that takes the same type
    Redirect {
        #[command(flatten)]
        channel: Channel,
        /// The stage that it is to lead to
        instead: String,
    },
    /// Hold a channel to a rate
    Limit {
        #[command(flatten)]
        channel: Channel,
        /// Items a second, or "off"
        #[arg(value_parser = rate)]
        rate: std::option::Option<f32>,
    },
    /// Add a copy of a stage
    Replicate {
        stage: String,
        /// Its rank [default: the best spare one]
        rank: Option<u32>,
    },
    /// Move a copy of a stage to another rank
    Move {
        stage: String,
        /// Its new rank [default: the best spare one]
        rank: Option<u32>,
        /// The rank that it leaves [default: that of the slowest copy]
        #[arg(long, value_name = "RANK")]
        from: Option<u32>,
    },
    /// End a copy of a stage, once it has done what it has
    Retire {
        stage: String,
        /// Its rank [default: that of the slowest copy]
        rank: Option<u32>,
    },
    /// Switch automatic repair on or off. "on" also gives it back the stages that were changed by hand
    Balance { switch: Switch },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Args)]
struct Status {
    /// Show it again every second, until the flow ends
    #[arg(long)]
    watch: bool,
    /// Print each report as one line of JSON
    #[arg(long)]
    json: bool,
    /// Also draw the flow in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

fn rate(text: &str) -> Result<Option<f32>, &'static str> {
    match text.parse::<f32>() {
        Ok(rate) if rate.is_normal() && rate > 0.0 => Ok(Some(rate)),
        _ if text.eq_ignore_ascii_case("off") => Ok(None),
        _ => Err("give a positive number of items a second, or \"off\""),
    }
}

impl Arguments {
    fn conductor(&self, line: &Line) -> Result<SocketAddr> {
        let (None, Some(job)) = (self.at, &self.job) else {
            return self
                .at
                .context("give the job's name with --job, or its conductor's address with --at");
        };
        match line.find(job)?[..] {
            [address] => Ok(address),
            [] => bail!(
                "no flow answers to this name and key: none is running; or its job is all on another host, and needs \
                 `convoke run --control 0.0.0.0:0`; or broadcast does not reach it, and it needs --at"
            ),
            ref all => {
                bail!("several flows answer, so pick one with --at: {}", all.iter().join(", "))
            }
        }
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let key = crate::key::read(
        arguments.key_file.as_deref().context("give the job's key with --key-file")?,
    )?;
    let line = Line::new(&key, Default::default());
    let address = arguments.conductor(&line)?;
    let ask = |change| {
        let answer = line
            .ask(address, change)
            .with_context(|| format!("the flow at {address} does not answer"))?;
        answer.map_err(|refusal| anyhow!(printable(refusal)))
    };
    let change = match &arguments.request {
        Request::Status(status) => return status.show(|| ask(None)),
        Request::Disconnect(Channel { from, to }) => Change::Disconnect { from, to },
        Request::Connect(Channel { from, to }) => Change::Connect { from, to },
        Request::Remove(Channel { from, to }) => Change::Remove { from, to },
        Request::Redirect { channel: Channel { from, to }, instead } => {
            Change::Redirect { from, to, instead }
        }
        Request::Limit { channel: Channel { from, to }, rate } => {
            Change::Limit { from, to, rate: *rate }
        }
        Request::Replicate { stage, rank } => Change::Replicate { stage, rank: rank.map(Rank) },
        Request::Move { stage, rank, from } => {
            Change::Move { stage, from: from.map(Rank), to: rank.map(Rank) }
        }
        Request::Retire { stage, rank } => Change::Retire { stage, rank: rank.map(Rank) },
        Request::Balance { switch } => Change::Balance(*switch == Switch::On),
    };
    ask(Some(change)).map(drop)
}

impl Status {
    fn show(&self, ask: impl Fn() -> Result<Report>) -> Result<()> {
        let mut report = ask()?;
        loop {
            if let Some(path) = &self.svg {
                std::fs::write(path, picture::draw(&report))
                    .with_context(|| format!("cannot write {path:?}"))?;
            }
            let text = match (self.json, self.watch) {
                (true, _) => text::json(&report),
                (false, true) if io::stdout().is_terminal() => {
                    format!("\x1b[H\x1b[2J{}", text::tables(&report))
                }
                (false, watch) => text::tables(&report) + if watch { "\n" } else { "" },
            };
            io::stdout().write_all(text.as_bytes())?;
            if !self.watch {
                return Ok(());
            }
            std::thread::sleep(REFRESH);
            let Ok(next) = ask() else {
                convoke_runtime::warn("the flow has ended, or can no longer be reached");
                return Ok(());
            };
            report = next;
        }
    }
}
