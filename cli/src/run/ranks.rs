//! Starting, introducing and collecting the ranks, wherever they run.
//!
//! Under `--keep-going`, a rank that fails before it has joined makes the others fail to join, at once.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use convoke::Rank;
use convoke::variables::{self, MAX_RANKS, address_list, key_text, parse_ports};
use convoke_core::Key;
use convoke_farm::Host;
use convoke_farm::internals::make_room_for_files;
use convoke_runtime::{
    Coordinator, CoordinatorEvent, Terms, address_on, datagram_socket, every_address, fresh_key,
    report_waits,
};
use rustix::process::{Pid, Signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::children::Children;
use super::output::Output;
use super::relay::{Relay, Relayed};
use super::remote_ranks::RemoteRanks;
use super::serial::{self, Bridge};
use super::stats::Reports;
use super::supervisor::LOOK;
use super::vote_files::VoteFiles;
use super::{Arguments, signal_code};

/// Time for word that a rank has been killed to come from its host.
const REPORT_DELAY: Duration = Duration::from_millis(500);

pub(super) enum Ending {
    Success,
    Failure { code: u8, reason: String },
    Interrupted,
    OutputBroken,
}

/// A rank has ended. `how` follows "failed with".
pub(super) struct Exit {
    pub(super) rank: Rank,
    pub(super) code: u8,
    pub(super) how: String,
}

/// Two pipes and a socket.
const FILES_OF_A_RANK: u64 = 3;

pub(super) fn files_for(ranks: u32) -> u64 {
    FILES_OF_A_RANK * u64::from(ranks) + 256
}

enum Processes {
    Local(Box<Children>),
    Remote(Box<RemoteRanks>),
}

impl Processes {
    async fn pass_on(&self, relayed: Relayed) {
        match (self, relayed) {
            (Self::Local(children), Relayed::Notice(notice)) => children.signal(notice.signal()),
            (Self::Local(_), Relayed::Suspension(_)) => {}
            (Self::Remote(remote), Relayed::Notice(notice)) => remote.signal(notice).await,
            (Self::Remote(remote), Relayed::Suspension(is)) => remote.suspend(is).await,
        }
    }

    /// Completes when a rank may have ended.
    async fn changed(&mut self) {
        match self {
            Self::Local(children) => children.changed().await,
            Self::Remote(remote) => remote.changed().await,
        }
    }
}

pub(super) struct Ranks<'a> {
    arguments: &'a Arguments,
    processes: Processes,
    key: Key,
    coordinator: Coordinator,
    /// What is to be said as soon as the output has room for it.
    news: mpsc::UnboundedReceiver<String>,
    reporter: mpsc::UnboundedSender<String>,
    running: BTreeSet<Rank>,
    reports: Option<Reports>,
    vote_files: VoteFiles,
    /// How often each rank has been started again.
    restarts: Vec<u32>,
    /// The first rank to exit with success in the middle of its job, which is no failure unless others miss it.
    early_exit: Option<Rank>,
}

fn ip_of(host: &Host) -> Option<IpAddr> {
    host.name()?.parse().ok()
}

pub(crate) fn is_this_machine(host: &Host) -> bool {
    host.name().is_none_or(|name| name == "localhost")
        || ip_of(host).is_some_and(|ip| ip.is_loopback())
}

/// Where the coordinator listens for ranks on other hosts. A login node may lack the ranks' interface.
fn outward_address(arguments: &Arguments, hosts: &[Host]) -> Result<IpAddr> {
    let is_v6 = |host| !is_this_machine(host) && ip_of(host).is_some_and(|ip| ip.is_ipv6());
    Ok(match arguments.interface.as_deref().map(address_on).transpose()?.flatten() {
        Some(ip) => ip,
        None if hosts.iter().any(is_v6) => Ipv6Addr::UNSPECIFIED.into(),
        None if arguments.external.is_some() => Ipv4Addr::UNSPECIFIED.into(),
        None => every_address()?,
    })
}

impl<'a> Ranks<'a> {
    /// `group` is the launcher's process group.
    pub(super) async fn new(arguments: &'a Arguments, group: Pid) -> Result<Self> {
        let (size, placement) = (arguments.size(), &arguments.placement);
        ensure!(size <= MAX_RANKS, "a job has at most {MAX_RANKS} ranks, and this one has {size}");
        let mut settings = arguments
            .reach
            .settings_but_hosts(placement.key_file.as_deref(), arguments.liveness.as_deref())?;
        arguments.environment.apply(&mut settings, arguments.send);
        let plan = arguments.plan()?;
        settings.hosts.clone_from(&plan.hosts);
        settings.workdir = settings.workdir.or(plan.programs[0].workdir.clone());
        make_room_for_files(settings.hosts.len(), FILES_OF_A_RANK * u64::from(size));

        let key = settings.key.clone().map_or_else(fresh_key, Ok)?;
        let mut terms = Terms::new(key.clone(), size);
        let is_spread = !settings.hosts.iter().all(is_this_machine);
        (terms.local, terms.is_spread) = (placement.ranks, is_spread);
        if let Some(limit) = arguments.join_timeout.as_deref().and_then(variables::parse_time_limit)
        {
            terms.join_timeout = limit.unwrap_or(Duration::MAX);
        }
        terms.watches_local = arguments.join_timeout.is_none();
        let is_open = arguments.external.is_some_and(|ranks| ranks > 0);
        terms.name = arguments.job.clone().filter(|_| is_open);
        terms.ports = arguments.ports.as_deref().and_then(parse_ports);
        terms.roster = arguments.roster.clone();
        let ip = match is_open || is_spread {
            true => outward_address(arguments, &settings.hosts)?,
            false => Ipv4Addr::LOCALHOST.into(),
        };
        let address = arguments.listen.unwrap_or((ip, 0).into());
        let (reporter, news) = mpsc::unbounded_channel();
        let (listener, tells_all) = (reporter.clone(), size > terms.local);
        let report = move |news: CoordinatorEvent| {
            if tells_all || matches!(news, CoordinatorEvent::Late { .. }) {
                _ = listener.send(news.to_string());
            }
        };
        let bridges = arguments.serial.iter().map(|path| {
            Bridge::new(path, arguments.baud, datagram_socket(address.ip(), terms.ports.clone())?)
        });
        let bridges = bridges.collect::<Result<Vec<_>>>()?;
        terms.bridges = bridges.iter().map(|bridge| bridge.port).collect();
        let coordinator =
            Coordinator::start(address, terms, report).with_context(|| format!("at {address}"))?;
        for (bridge, rank) in bridges.into_iter().zip((placement.ranks..).map(Rank)) {
            let (directory, reporter) = (coordinator.directory(), reporter.clone());
            let job = serial::Job {
                rank,
                key: key.clone(),
                coordinator: coordinator.address_from_here(),
                directory,
            };
            thread::Builder::new()
                .spawn(move || bridge.carry(&job, |news| _ = reporter.send(news)))?;
        }

        let addresses =
            if is_spread { coordinator.addresses()? } else { vec![coordinator.address()] };
        let env = [
            (variables::SIZE, Some(size.to_string())),
            (variables::KEY, Some(key_text(&key))),
            (variables::TRANSPORT, Some(crate::values::word(&placement.transport))),
            (variables::SEALING, Some(placement.sealing.clone())),
            (variables::LAUNCHER, Some(address_list(&addresses))),
            (variables::INTERFACE, arguments.interface.clone()),
            (variables::CONTROL, arguments.control.map(|address| address.to_string())),
            (variables::PORTS, arguments.ports.clone()),
            (variables::JOB, arguments.job.clone()),
            (variables::LIVENESS, arguments.liveness.clone()),
            (variables::JOIN_TIMEOUT, arguments.join_timeout.clone()),
        ];
        let env = env
            .into_iter()
            .filter_map(|(name, value)| Some((OsString::from(name), value?.into())))
            .collect();
        let processes = match settings.hosts.is_empty() {
            true => Processes::Local(Children::new(arguments, plan, env, group)?.into()),
            false => Processes::Remote(
                RemoteRanks::open(arguments, (plan, &settings), env).await?.into(),
            ),
        };
        let reports = arguments.stats.then(|| Reports::new(arguments.json)).transpose()?;
        let (vote_files, restarts) = (VoteFiles::new(), vec![0; placement.ranks as usize]);
        Ok(Self {
            arguments,
            processes,
            key,
            coordinator,
            news,
            reporter,
            running: BTreeSet::new(),
            reports,
            vote_files,
            restarts,
            early_exit: None,
        })
    }

    /// Starts the ranks, and waits until all have ended or, without `--keep-going`, one has failed.
    pub(super) async fn run(&mut self, output: &mut Output, relay: &mut Relay) -> Ending {
        let mut unstarted = (0..self.arguments.placement.ranks).map(Rank);
        let (mut first_failure, mut waited_for_interrupt) = (None, false);
        let mut awaited = self.arguments.placement.ranks as usize;
        loop {
            if let Some(Exit { rank, code, mut how }) = self.reap() {
                if let Some(early_exit) = self.early_exit {
                    how +=
                        &format!(", after rank {early_exit} had exited in the middle of its job");
                }
                let reason = format!("rank {rank} failed with {how}");
                let (count, limit) = (self.restarts[rank.index()], self.arguments.restart);
                if !self.arguments.keep_going && count == limit {
                    return Ending::Failure { code, reason };
                }
                // Ctrl-C reaches the ranks before it reaches us, and is no failure of theirs.
                if code == signal_code(Signal::INT.as_raw()) && !waited_for_interrupt {
                    waited_for_interrupt = true;
                    sleep(LOOK).await;
                }
                self.announce_end(rank, count == limit);
                if count < limit {
                    self.restarts[rank.index()] += 1;
                    _ = self.reporter.send(format!("{reason}; restart {} of {limit}", count + 1));
                    if let Err(ending) = self.start(rank, output) {
                        return ending;
                    }
                    continue;
                }
                _ = self.reporter.send(reason);
                first_failure.get_or_insert_with(|| {
                    let reason = format!("rank {rank} was the first to fail, with {how}");
                    Ending::Failure { code, reason }
                });
            } else if let Some(rank) = unstarted.next() {
                if let Err(ending) = self.start(rank, output) {
                    return ending;
                }
                tokio::task::yield_now().await;
            } else if self.have_ended() {
                return first_failure.unwrap_or(Ending::Success);
            } else {
                // Only as a rank ends, since Ctrl-Z stops them all too.
                if std::mem::replace(&mut awaited, self.running.len()) > self.running.len() {
                    self.report_stopped();
                }
                tokio::select! {
                    biased;
                    Some((room, news)) = async { Some((output.room().await?, self.news.recv().await?)) } => {
                        room.say(&news);
                    }
                    () = self.processes.changed() => {}
                    relayed = relay.next() => match relayed {
                        Some(relayed) => self.processes.pass_on(relayed).await,
                        None => self.report_waits(),
                    },
                    () = output.broken() => return Ending::OutputBroken,
                }
            }
        }
    }

    /// A job that keeps going may have voted that rank out. In any other it has only paused.
    fn report_stopped(&self) {
        if self.arguments.keep_going
            && let Processes::Local(children) = &self.processes
            && let Some(rank) = children.stopped_remainder()
        {
            let news = format!("waiting for rank {rank}, which is stopped: continue it or kill it");
            _ = self.reporter.send(news);
        }
    }

    /// A rank may take seconds to answer.
    fn report_waits(&self) {
        let (key, listeners, reporter) =
            (self.key.clone(), self.coordinator.directory().listeners(), self.reporter.clone());
        let report = move || {
            report_waits(&key, &listeners).into_iter().for_each(|line| _ = reporter.send(line))
        };
        if let Err(error) = thread::Builder::new().spawn(report) {
            _ = self.reporter.send(format!("cannot ask the ranks what they wait for: {error}"));
        }
    }

    pub(super) fn have_ended(&self) -> bool {
        self.running.is_empty()
    }

    fn start(&mut self, rank: Rank, output: &mut Output) -> Result<(), Ending> {
        let files = (&*self.vote_files.file(rank), self.reports.as_ref());
        match &mut self.processes {
            Processes::Local(children) => children.start(rank, files, output)?,
            Processes::Remote(remote) => remote.start(rank, files, output),
        }
        self.running.insert(rank);
        self.reports.iter_mut().for_each(|reports| reports.expect(rank));
        Ok(())
    }

    /// Collects the ranks that have ended, as far as the first that failed.
    fn reap(&mut self) -> Option<Exit> {
        loop {
            let exit = match &mut self.processes {
                Processes::Local(children) => children.reap()?,
                Processes::Remote(remote) => remote.reap()?,
            };
            self.running.remove(&exit.rank);
            if exit.code != 0 {
                return Some(exit);
            }
            if self.announce_end(exit.rank, true) {
                self.early_exit.get_or_insert(exit.rank);
            }
        }
    }

    /// Tells the other ranks, and returns whether that one has ended in the middle of its job.
    fn announce_end(&self, rank: Rank, is_final: bool) -> bool {
        let is_sole =
            is_final && self.restarts[rank.index()] == 0 && self.arguments.roster.is_none();
        let vote_record = self.vote_files.take(rank, is_sole);
        self.coordinator.rank_has_ended(convoke_runtime::Ending { rank, is_final, vote_record });
        vote_record.is_some_and(|it| it.is_abrupt())
    }

    /// With `--stats`, completes when every rank that still runs has reported.
    pub(super) async fn reported(&self) {
        if let Some(reports) = &self.reports {
            reports.wait_for(self.running.iter().copied()).await;
        }
    }

    /// The news that has not been said yet.
    pub(super) fn unreported(&mut self) -> impl Iterator<Item = String> {
        std::iter::from_fn(|| self.news.try_recv().ok())
    }

    /// What `--stats` prints.
    pub(super) fn summary(&self) -> Option<String> {
        self.reports.as_ref().map(Reports::summary)
    }

    pub(super) async fn kill(&self) {
        match &self.processes {
            Processes::Local(children) => children.kill(),
            Processes::Remote(remote) => remote.leave().await,
        }
    }

    /// Asks the ranks to end, and gives them the `grace` for it.
    pub(super) async fn terminate(&mut self, mut grace: Duration) {
        match &self.processes {
            Processes::Local(children) => children.signal(Signal::TERM),
            Processes::Remote(remote) => {
                remote.terminate(grace);
                grace += REPORT_DELAY;
            }
        }
        let all_ended = async {
            while !self.running.is_empty() {
                if self.reap().is_none() && !self.running.is_empty() {
                    self.processes.changed().await;
                }
            }
        };
        // Those that are late are killed next.
        let _ = timeout(grace, all_ended).await;
    }
}
