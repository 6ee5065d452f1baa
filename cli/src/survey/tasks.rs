//! `convoke tasks`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use convoke_farm::internals::{Event, Launch, Listing, Request, Session};
use convoke_farm::{Host, Settings, Status};
use serde_json::{Value, json};

use crate::remote::RemoteEnvironment;
use crate::table::table;
use crate::values::duration;
use crate::{agent, key};

const HEADINGS: [&str; 7] = ["host", ">task", "state", "why", ">seconds", "client", "command"];

#[derive(Args)]
pub(crate) struct Arguments {
    /// The hosts, whose agents listen at port 7402 unless a line says port=N [default: those found on the local network]
    #[arg(long, value_name = "FILE", global = true)]
    hosts: Option<PathBuf>,
    /// The agents' key
    #[arg(long, value_name = "FILE", global = true)]
    key_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// A task counts as hung once it has written nothing and used no processor for this long
    #[arg(long, value_name = "TIME", default_value = "10", value_parser = duration)]
    idle: Duration,
    /// Or once it has run for this long
    #[arg(long, value_name = "TIME", value_parser = duration)]
    limit: Option<Duration>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Start a task that runs on by itself, and print its number
    Start {
        /// End it once it has run for this long
        #[arg(long, value_name = "TIME", value_parser = duration)]
        timeout: Option<Duration>,
        #[command(flatten)]
        environment: RemoteEnvironment,
        /// HOST or HOST:PORT
        host: String,
        /// The program and its arguments, which are passed on unchanged
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        words: Vec<OsString>,
    },
    /// End a task, with SIGTERM and a second later SIGKILL
    Kill {
        /// HOST or HOST:PORT
        host: String,
        /// Its number on that host
        task: u64,
    },
}

/// Only a resident agent knows of other clients' tasks.
fn resident(host: &Host) -> Result<Host> {
    let (name, port) = (host.name().unwrap_or("127.0.0.1"), host.port().unwrap_or(agent::PORT));
    Ok(format!("{name} port={port}").parse()?)
}

/// With no port of its own, it has the one that the file gives it.
fn chosen(text: &str, listed: &[Host]) -> Result<Host> {
    let split = text
        .rsplit_once(':')
        .filter(|(name, _)| name.ends_with(']') || !name.is_empty() && !name.contains(':'));
    let host: Host =
        split.map_or(text.into(), |(name, port)| format!("{name} port={port}")).parse()?;
    let matches =
        listed.iter().filter(|other| host.port().is_none() && other.name() == host.name());
    match matches.collect::<Vec<_>>()[..] {
        [] => resident(&host),
        [only] => resident(only),
        _ => bail!("the hosts file has {host} with several ports: write {host}:PORT"),
    }
}

impl Arguments {
    fn state(&self, task: &Listing) -> (&'static str, String) {
        match &task.status {
            Some(status) if status.is_success() => ("done", String::new()),
            Some(Status::TimedOut) => ("hung", "ended at its timeout".into()),
            Some(status) => ("failed", status.to_string()),
            None if self.limit.is_some_and(|limit| task.time > limit) => {
                ("hung", "past its time".into())
            }
            None if task.idle >= self.idle => {
                ("hung", format!("silent and idle for {} s", task.idle.as_secs()))
            }
            None => ("running", String::new()),
        }
    }

    fn list(&self, settings: Settings) -> Result<u8> {
        let hosts: Vec<_> =
            super::listed_or_found(&settings)?.iter().map(resident).collect::<Result<_>>()?;
        let ask = async |session: &Session| match session.ask(Request::List).await? {
            Event::Tasks(tasks) => Ok(tasks),
            other => Err(session.refusal(other).into()),
        };
        let (all, is_complete) = super::ask_all(&hosts, settings, ask)?;
        let tasks = || {
            all.iter()
                .flat_map(|(host, tasks)| tasks.iter().map(move |task| (host.to_string(), task)))
        };
        let object = |(host, task): (String, &Listing)| {
            let (state, why) = self.state(task);
            json!({
                "host": host, "task": task.number, "state": state, "why": why, "status": task.status,
                "seconds": task.time.as_secs_f64(), "client": task.client, "command": task.command,
                "last_output": task.last_output,
            })
        };
        let row = |(host, task): (String, &Listing)| {
            let ((state, why), seconds) =
                (self.state(task), format!("{:.1}", task.time.as_secs_f64()));
            vec![
                host,
                task.number.to_string(),
                state.into(),
                why,
                seconds,
                task.client.clone(),
                task.command.clone(),
            ]
        };
        let json: Value = tasks().map(object).collect();
        super::print(self.json, json, table(&HEADINGS, tasks().map(row)), is_complete)
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<u8> {
    let mut settings = Settings::default();
    settings.key = Some(key::read(
        arguments.key_file.as_ref().context("give the agents' key with --key-file")?,
    )?);
    settings.hosts = arguments.hosts.as_ref().map(Host::read_file).transpose()?.unwrap_or_default();
    let (host, request) = match &arguments.action {
        None => return arguments.list(settings),
        Some(Action::Start { timeout, environment, host, words }) => {
            environment.apply(&mut settings, false);
            let launch = Launch {
                words: words.clone(),
                timeout: *timeout,
                is_detached: true,
                ..Launch::default()
            };
            (host, Request::Start(launch))
        }
        Some(Action::Kill { host, task }) => {
            settings.workdir = Some("/".into());
            (host, Request::Kill(*task))
        }
    };
    let host = chosen(host, &settings.hosts)?;
    crate::executor::runtime()?.block_on(async {
        let session = Session::open_all(&[host], &settings).await.remove(0)?;
        match session.ask(request).await? {
            Event::Detached(task) => {
                super::print(arguments.json, json!({ "task": task }), format!("{task}\n"), true)
            }
            Event::Done => Ok(0),
            other => Err(session.refusal(other).into()),
        }
    })
}
