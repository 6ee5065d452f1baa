//! `convoke hosts` and `convoke tasks`: asking every agent the same question.

pub(crate) mod hosts;
pub(crate) mod tasks;

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use convoke_farm::internals::Session;
use convoke_farm::{Host, Settings};
use serde_json::Value;

use crate::agent;
use crate::table::printable;

/// Time for a question by broadcast to be asked several times.
const SEARCH: Duration = Duration::from_secs(1);

/// The hosts of the file, or with none the agents on the local network that hold the key.
fn listed_or_found(settings: &Settings) -> Result<Vec<Host>> {
    if !settings.hosts.is_empty() {
        return Ok(settings.hosts.clone());
    }
    let key = settings.key.as_ref().context("give --hosts, or --key-file to search for agents")?;
    let mut found: Vec<_> =
        convoke_runtime::seek(&agent::name(key), SEARCH)?.iter().map(|one| one.address).collect();
    ensure!(
        !found.is_empty(),
        "no agent with this key answers on the local network: start one with --listen 0.0.0.0, \
         let UDP port 7399 through, or give --hosts"
    );
    found.sort();
    let host = |address: std::net::SocketAddrV4| {
        let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST } else { *address.ip() };
        Ok(format!("{ip} port={}", address.port()).parse()?)
    };
    found.into_iter().map(host).collect()
}

/// The answers of the `hosts`, asked one after another, and whether all gave one. Each other has a line on
/// the standard error.
fn ask_all<T>(
    hosts: &[Host],
    mut settings: Settings,
    ask: impl AsyncFn(&Session) -> Result<T>,
) -> Result<(Vec<(Host, T)>, bool)> {
    // Nothing is to run, so any directory will do.
    settings.workdir = Some("/".into());
    let mut answers = Vec::new();
    crate::executor::runtime()?.block_on(async {
        for opened in Session::open_all(hosts, &settings).await {
            let asked = async {
                let session = opened?;
                let answer = ask(&session).await;
                session.close().await;
                anyhow::Ok((session.host, answer?))
            };
            match asked.await {
                Ok(answer) => answers.push(answer),
                Err(error) => convoke_runtime::warn(printable(error.to_string())),
            }
        }
    });
    let is_complete = answers.len() == hosts.len();
    Ok((answers, is_complete))
}

/// Gives the status to exit with.
fn print(as_json: bool, json: Value, table: String, is_complete: bool) -> Result<u8> {
    io::stdout().write_all(if as_json { format!("{json}\n") } else { table }.as_bytes())?;
    Ok(u8::from(!is_complete))
}
