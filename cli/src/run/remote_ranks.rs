//! Ranks that are tasks of the agents on the hosts of a file.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use convoke::{Rank, variables};
use convoke_farm::internals::{
    CHUNK, Event, Incoming, Launch, Notice, Request, Session, Staged, Stream,
};
use convoke_farm::{Error, Settings, Status};
use futures_util::future::{join_all, try_join_all};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::{mpsc, watch};

use super::input::Piece;
use super::output::Output;
use super::plan::Plan;
use super::ranks::Exit;
use super::stats::Reports;
use super::{Arguments, signal_code};
use crate::table::printable;

/// As ssh exits when its connection fails.
const LOST: u8 = 255;

struct Site {
    session: Session,
    /// The path there of each of the plan's.
    programs: Vec<OsString>,
    /// A folder that goes with the session, unless the host can make none.
    scratch: Option<PathBuf>,
}

pub(super) struct RemoteRanks {
    sites: Vec<Arc<Site>>,
    plan: Plan,
    launch: Launch,
    /// How many processes have been started.
    starts: u64,
    /// The grace, once the ranks are to end.
    stop: watch::Sender<Option<Duration>>,
    exits: (mpsc::UnboundedSender<Exit>, mpsc::UnboundedReceiver<Exit>),
    unreaped: Option<Exit>,
}

impl Site {
    async fn prepare(session: Session, arguments: &Arguments, plan: &Plan) -> Result<Arc<Self>> {
        let mut programs: Vec<_> = plan.programs.iter().map(|it| it.command[0].clone()).collect();
        let scratch = match session.ask(Request::Scratch).await? {
            Event::Folder(folder) => Some(PathBuf::from(folder)),
            other if arguments.send || arguments.stats => {
                return Err(session.refusal(other).into());
            }
            _ => None,
        };
        let sent = scratch.iter().filter(|_| arguments.send).cycle();
        for (at, (program, scratch)) in programs.iter_mut().zip(sent).enumerate() {
            let here =
                which::which(&program).with_context(|| format!("cannot send {program:?}"))?;
            let there = scratch.join(format!("bin{at}")).join(here.file_name().unwrap_or_default());
            session.put(&here, &there).await?.map_err(|reason| anyhow!(reason))?;
            *program = there.into();
        }
        Ok(Arc::new(Self { session, programs, scratch }))
    }
}

impl RemoteRanks {
    /// `settings` has only the hosts that get a rank. It fails unless all are reached.
    pub(super) async fn open(
        arguments: &Arguments,
        (plan, settings): (Plan, &Settings),
        env: Vec<(OsString, OsString)>,
    ) -> Result<Self> {
        let (mut sessions, mut errors) = (Vec::new(), String::new());
        for opened in Session::open_all(&settings.hosts, settings).await {
            match opened {
                Ok(session) => sessions.push(session),
                Err(error) => errors += &format!("\n  {}", printable(error.to_string())),
            }
        }
        ensure!(errors.is_empty(), "the job cannot start on every host{errors}");
        Ok(Self {
            sites: try_join_all(
                sessions.into_iter().map(|one| Site::prepare(one, arguments, &plan)),
            )
            .await?,
            plan,
            launch: Launch { env, is_rank: true, ..Launch::default() },
            starts: 0,
            stop: watch::Sender::new(None),
            exits: mpsc::unbounded_channel(),
            unreaped: None,
        })
    }

    pub(super) fn start(
        &mut self,
        rank: Rank,
        (vote_file, reports): (&Path, Option<&Reports>),
        output: &mut Output,
    ) {
        let (site, mut launch) =
            (self.sites[self.plan.places[rank.index()]].clone(), self.launch.clone());
        let number = self.plan.program(rank);
        launch.words.clone_from(&self.plan.programs[number].command);
        launch.env.extend_from_slice(&self.plan.programs[number].env);
        (launch.words[0], launch.has_input) = (site.programs[number].clone(), rank == Rank(0));
        launch.env.push((variables::RANK.into(), rank.to_string().into()));
        // Each is written there, and comes back when the process has ended.
        self.starts += 1;
        let files = [
            (variables::VOTE_FILE, Some(vote_file.into())),
            (variables::STATS, reports.map(|it| it.file(rank))),
        ];
        let mut fetched = Vec::new();
        for (name, here) in files {
            let there = here
                .as_ref()
                .and(site.scratch.as_ref())
                .map(|it| it.join(format!("{name}-{}", self.starts)));
            launch.env.push((name.into(), there.clone().unwrap_or_default().into()));
            fetched.extend(here.filter(|_| there.is_some()));
            launch.fetches.extend(there.map(OsString::from));
        }
        let pipes = [Stream::Out, Stream::Error].map(|stream| {
            let (writer, reader) = duplex(CHUNK);
            output.forward(rank, stream, reader, rank == Rank(0) && io::stdout().is_terminal());
            writer
        });
        let (stop, exits) = (self.stop.subscribe(), self.exits.0.clone());
        tokio::spawn(async move {
            let host = &site.session.host;
            let (code, how) = match serve_host(&site.session, launch, pipes, &fetched, stop).await {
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

    pub(super) async fn signal(&self, notice: Notice) {
        join_all(self.sites.iter().map(|site| site.session.signal(notice))).await;
    }

    pub(super) async fn suspend(&self, is_suspended: bool) {
        join_all(self.sites.iter().map(|site| site.session.suspend(is_suspended))).await;
    }

    pub(super) async fn leave(&self) {
        join_all(self.sites.iter().map(|site| site.session.close())).await;
    }
}

async fn serve_host(
    session: &Session,
    launch: Launch,
    mut pipes: [DuplexStream; 2],
    fetched: &[PathBuf],
    mut stop: watch::Receiver<Option<Duration>>,
) -> Result<Status, Error> {
    let (mut exchange, mut file) = (session.exchange(), Incoming::default());
    let (mut coming, mut unread) = (launch.has_input.then(Piece::next), None);
    exchange.send(Request::Start(launch)).await;
    loop {
        tokio::select! {
            Ok(()) = stop.changed() => {
                let grace = stop.borrow().unwrap_or_default();
                exchange.send(Request::Stop(grace)).await;
            }
            Some(piece) = async { Some(coming.as_mut()?.await.unwrap_or_default()) } => {
                exchange.send(Request::Input(piece.bytes.clone())).await;
                (coming, unread) = (None, Some(piece));
            }
            event = exchange.next() => match event? {
                // If the output is broken, the job is about to end.
                Event::Output(stream, bytes) => _ = pipes[stream as usize].write_all(&bytes).await,
                Event::Fed(len) => {
                    unread.take().into_iter().for_each(|piece| piece.take(len));
                    coming = Some(Piece::next());
                }
                // Either can be done without.
                Event::File(place, piece) => if let Some(path) = fetched.get(place as usize) {
                    _ = file.take(path, piece).await.map(|it| it.and_then(Staged::keep));
                },
                Event::Ended { status, .. } => return Ok(status),
                _ => {}
            },
        }
    }
}
