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
use convoke_farm::{Error, Host, Settings, Status};
use futures_util::future::{join_all, try_join_all};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::{mpsc, watch};

use super::input::Piece;
use super::output::Output;
use super::ranks::Exit;
use super::stats::Reports;
use super::{Arguments, signal_code};
use crate::table::printable;

/// As ssh exits when its connection fails.
const LOST: u8 = 255;

/// Each rank's host, by its place: they fill the slots in order, and wrap round past hosts that are full.
pub(super) fn places(hosts: &[Host], ranks: u32) -> Result<Vec<usize>> {
    let (mut places, mut room) = (Vec::new(), Vec::new());
    room.extend(hosts.iter().map(|host| host.max_slots().unwrap_or(u32::MAX)).enumerate());
    while let left @ 1.. = ranks - places.len() as u32 {
        ensure!(!room.is_empty(), "the hosts' max_slots leave no room for {left} of the ranks");
        room.retain_mut(|(place, room)| {
            let count = hosts[*place].slots(1).min(*room).min(ranks - places.len() as u32);
            places.extend(std::iter::repeat_n(*place, count as usize));
            *room -= count;
            *room > 0
        });
    }
    Ok(places)
}

struct Site {
    session: Session,
    program: OsString,
    /// A folder that goes with the session, unless the host can make none.
    scratch: Option<PathBuf>,
}

pub(super) struct Abroad {
    sites: Vec<Arc<Site>>,
    places: Vec<usize>,
    launch: Launch,
    /// How many processes have been started.
    starts: u64,
    /// The grace, once the ranks are to end.
    stop: watch::Sender<Option<Duration>>,
    exits: (mpsc::UnboundedSender<Exit>, mpsc::UnboundedReceiver<Exit>),
    unreaped: Option<Exit>,
}

impl Site {
    async fn prepare(session: Session, arguments: &Arguments) -> Result<Arc<Self>> {
        let mut program = arguments.command[0].clone();
        let scratch = match session.ask(Request::Scratch).await? {
            Event::Folder(folder) => Some(PathBuf::from(folder)),
            other if arguments.send || arguments.stats => {
                return Err(session.refusal(other).into());
            }
            _ => None,
        };
        if let Some(scratch) = scratch.as_ref().filter(|_| arguments.send) {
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
        ensure!(errors.is_empty(), "the job cannot start on every host{errors}");
        Ok(Self {
            sites: try_join_all(sessions.into_iter().map(|one| Site::prepare(one, arguments)))
                .await?,
            places: places(&settings.hosts, arguments.placement.ranks)?,
            launch: Launch {
                words: arguments.command.clone(),
                env,
                is_rank: true,
                ..Launch::default()
            },
            starts: 0,
            stop: watch::Sender::new(None),
            exits: mpsc::unbounded_channel(),
            unreaped: None,
        })
    }

    pub(super) fn start(
        &mut self,
        rank: Rank,
        (testament, reports): (&Path, Option<&Reports>),
        output: &mut Output,
    ) {
        let (site, mut launch) =
            (self.sites[self.places[rank.index()]].clone(), self.launch.clone());
        (launch.words[0], launch.has_input) = (site.program.clone(), rank == Rank(0));
        launch.env.push((variables::RANK.into(), rank.to_string().into()));
        // Each is written there, and comes back when the process has ended.
        self.starts += 1;
        let files = [
            (variables::TESTAMENT, Some(testament.into())),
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
            let (code, how) = match attend(&site.session, launch, pipes, &fetched, stop).await {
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

async fn attend(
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
