//! Ranks that are tasks of the agents on the hosts of a file.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use convoke::{Rank, variables};
use convoke_farm::internals::{CHUNK, Event, Incoming, Launch, Request, Session, Stream};
use convoke_farm::{Error, Host, Settings, Status};
use futures_util::future::{join_all, try_join_all};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::{mpsc, watch};

use super::output::Output;
use super::ranks::Exit;
use super::stats::Reports;
use super::{Arguments, signal_code};
use crate::table::printable;

/// As ssh exits when its connection fails.
const LOST: u8 = 255;

/// Each rank's host, by its place: they fill the slots in order, and wrap round.
pub(super) fn places(hosts: &[Host], ranks: u32) -> Vec<usize> {
    let slots =
        hosts.iter().enumerate().flat_map(|(place, host)| (0..host.slots(1)).map(move |_| place));
    slots.cycle().take(ranks as usize).collect()
}

struct Site {
    session: Session,
    program: OsString,
    /// A folder that goes with the session, if one is needed.
    scratch: PathBuf,
}

pub(super) struct Abroad {
    sites: Vec<Arc<Site>>,
    places: Vec<usize>,
    launch: Launch,
    /// The grace, once the ranks are to end.
    stop: watch::Sender<Option<Duration>>,
    exits: (mpsc::UnboundedSender<Exit>, mpsc::UnboundedReceiver<Exit>),
    unreaped: Option<Exit>,
}

impl Site {
    async fn prepare(session: Session, arguments: &Arguments) -> Result<Arc<Self>> {
        let (mut program, mut scratch) = (arguments.command[0].clone(), PathBuf::new());
        if arguments.send || arguments.stats {
            match session.ask(Request::Scratch).await? {
                Event::Folder(folder) => scratch = folder.into(),
                other => return Err(session.refusal(other).into()),
            }
        }
        if arguments.send {
            let here =
                which::which(&program).with_context(|| format!("cannot send {program:?}"))?;
            let there = scratch.join("bin").join(here.file_name().unwrap_or_default());
            session.put(&here, &there).await?.map_err(|reason| anyhow!(reason))?;
            program = there.into();
        }
        Ok(Arc::new(Self { session, program, scratch }))
    }
}

impl Abroad {
    /// `settings` has only the hosts that get a rank. It fails unless all are reached.
    pub(super) async fn open(
        arguments: &Arguments,
        settings: &Settings,
        env: Vec<(OsString, OsString)>,
    ) -> Result<Self> {
        let (mut sessions, mut errors) = (Vec::new(), String::new());
        for opened in Session::open_all(&settings.hosts, settings).await {
            match opened {
                Ok(session) => sessions.push(session),
                Err(error) => errors += &format!("\n  {}", printable(error.to_string())),
            }
        }
        anyhow::ensure!(errors.is_empty(), "the job cannot start on every host{errors}");
        Ok(Self {
            sites: try_join_all(sessions.into_iter().map(|one| Site::prepare(one, arguments)))
                .await?,
            places: places(&settings.hosts, arguments.placement.ranks),
            launch: Launch { words: arguments.command.clone(), env, ..Launch::default() },
            stop: watch::Sender::new(None),
            exits: mpsc::unbounded_channel(),
            unreaped: None,
        })
    }

    pub(super) fn start(&mut self, rank: Rank, reports: Option<&Reports>, output: &mut Output) {
        let (site, mut launch) =
            (self.sites[self.places[rank.index()]].clone(), self.launch.clone());
        let report = reports.map(|_| site.scratch.join(rank.to_string()).into_os_string());
        (launch.words[0], launch.has_input) = (site.program.clone(), rank == Rank(0));
        launch.env.push((variables::RANK.into(), rank.to_string().into()));
        launch.env.push((variables::STATS.into(), report.clone().unwrap_or_default()));
        launch.fetches.extend(report);
        let pipes = [Stream::Out, Stream::Error].map(|stream| {
            let (writer, reader) = duplex(CHUNK);
            output.forward(rank, stream, reader, rank == Rank(0) && io::stdout().is_terminal());
            writer
        });
        let report = reports.map(|reports| reports.file(rank)).unwrap_or_default();
        let (stop, exits) = (self.stop.subscribe(), self.exits.0.clone());
        tokio::spawn(async move {
            let host = &site.session.host;
            let (code, how) = match attend(&site.session, launch, pipes, &report, stop).await {
                Ok(status @ Status::Exited(code)) => (code, format!("{status} on {host}")),
                Ok(status @ Status::Killed(signal)) => {
                    (signal_code(signal), format!("{status} on {host}"))
                }
                Ok(status) => (1, format!("this on {host}: {status}")),
                Err(error) => (LOST, format!("the loss of its host {error}")),
            };
            exits.send(Exit { rank, code, how: printable(how) })
        });
    }

    pub(super) fn reap(&mut self) -> Option<Exit> {
        self.unreaped.take().or_else(|| self.exits.1.try_recv().ok())
    }

    pub(super) async fn changed(&mut self) {
        if self.unreaped.is_none() {
            self.unreaped = self.exits.1.recv().await;
        }
    }

    pub(super) fn terminate(&self, grace: Duration) {
        self.stop.send_replace(Some(grace));
    }

    pub(super) async fn leave(&self) {
        join_all(self.sites.iter().map(|site| site.session.close())).await;
    }
}

/// The standard input, in pieces, and last an empty one. A thread reads it, since that may block for ever.
fn input() -> mpsc::Receiver<Vec<u8>> {
    let (pieces, input) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut room = vec![0; CHUNK];
        while let Ok(len @ 1..) = io::stdin().read(&mut room) {
            pieces.blocking_send(room[..len].into())?;
        }
        pieces.blocking_send(Vec::new())
    });
    input
}

async fn attend(
    session: &Session,
    launch: Launch,
    mut pipes: [DuplexStream; 2],
    report: &Path,
    mut stop: watch::Receiver<Option<Duration>>,
) -> Result<Status, Error> {
    let (mut exchange, mut file) = (session.exchange(), Incoming::default());
    let (mut input, mut is_hungry) = (launch.has_input.then(input), true);
    exchange.send(Request::Start(launch)).await;
    loop {
        tokio::select! {
            Ok(()) = stop.changed() => {
                let grace = stop.borrow().unwrap_or_default();
                exchange.send(Request::Stop(grace)).await;
            }
            Some(bytes) = async { input.as_mut()?.recv().await }, if is_hungry => {
                is_hungry = false;
                exchange.send(Request::Input(bytes)).await;
            }
            event = exchange.next() => match event? {
                // If the output is broken, the job is about to end.
                Event::Output(stream, bytes) => _ = pipes[stream as usize].write_all(&bytes).await,
                Event::Fed => is_hungry = true,
                // A report that is missing is shown as such.
                Event::File(_, piece) => _ = file.take(report, piece).await,
                Event::Ended { status, .. } => return Ok(status),
                _ => {}
            },
        }
    }
}
