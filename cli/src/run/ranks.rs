//! The supervisor's children: starting, introducing and collecting them.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IsTerminal};
use std::net::Ipv4Addr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use convoke::Rank;
use convoke::variables::{self, MAX_RANKS};
use convoke_tcp::{Coordinator, News, Terms, fresh_key};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::output::{Output, Stream};
use super::stats::Reports;
use super::supervisor::LOOK;
use super::{Arguments, descendants, exit_code, signal_code};
use crate::key;

pub(super) enum Ending {
    Success,
    Failure { code: u8, reason: String },
    Interrupted,
    OutputBroken,
}

/// A rank that has ended with another status than 0.
struct Failure {
    rank: Rank,
    code: u8,
    how: String,
}

/// Two pipes and a socket for each rank.
fn files_for(ranks: u32) -> u64 {
    3 * u64::from(ranks) + 256
}

pub(super) struct Ranks<'a> {
    arguments: &'a Arguments,
    command: Command,
    coordinator: Coordinator,
    /// What is to be said as soon as the output has room for it.
    news: mpsc::UnboundedReceiver<String>,
    reporter: mpsc::UnboundedSender<String>,
    running: HashMap<Pid, Rank>,
    stopped: Vec<Pid>,
    sigchld: unix::Signal,
    reports: Option<Reports>,
}

impl<'a> Ranks<'a> {
    /// The ranks join the launcher's process `group`, so that rank 0 may read from the terminal.
    pub(super) fn new(arguments: &'a Arguments, group: Pid) -> Result<Self> {
        let size = arguments.size();
        ensure!(size <= MAX_RANKS, "a job has at most {MAX_RANKS} ranks, and this one has {size}");
        // If that is refused, starting a rank says so.
        let _ = rlimit::increase_nofile_limit(files_for(size));
        let key_file = arguments.placement.key_file.as_deref();
        let key = key_file.map_or_else(|| Ok(fresh_key()?), key::read)?;
        let mut terms = Terms::new(key.clone(), size);
        terms.local = arguments.placement.ranks;
        if let Some(limit) = arguments.join_timeout.as_deref().and_then(variables::parse_time_limit)
        {
            terms.join_timeout = limit.unwrap_or(Duration::MAX);
        }
        let is_open = size > terms.local;
        terms.name = arguments.job.clone().filter(|_| is_open);
        let ip = if is_open { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
        let address = arguments.listen.unwrap_or((ip, 0).into());
        let (reporter, news) = mpsc::unbounded_channel();
        let listener = arguments.external.map(|_| reporter.clone());
        let report = move |news: News| _ = listener.as_ref().map(|to| to.send(news.to_string()));
        let coordinator =
            Coordinator::start(address, terms, report).with_context(|| format!("at {address}"))?;

        let (program, words) = arguments.command.split_first().context("no program")?;
        let mut command = Command::new(program);
        command
            .args(words)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(group.as_raw_pid());
        command.env(variables::SIZE, size.to_string()).env(variables::KEY, key::text(&key));
        command.env(variables::TRANSPORT, crate::word(&arguments.placement.transport));
        command.env(variables::LAUNCHER, coordinator.address().to_string());
        command.envs(arguments.job.iter().map(|name| (variables::JOB, name)));
        command.envs(arguments.liveness.iter().map(|limit| (variables::LIVENESS, limit)));
        command.envs(arguments.join_timeout.iter().map(|limit| (variables::JOIN_TIMEOUT, limit)));
        Ok(Self {
            arguments,
            command,
            coordinator,
            news,
            reporter,
            running: HashMap::new(),
            stopped: Vec::new(),
            sigchld: signal(SignalKind::child())?,
            reports: arguments.stats.then(|| Reports::new(arguments.json)).transpose()?,
        })
    }

    /// Starts the ranks, and waits until all have ended or, without `--keep-going`, one has failed.
    pub(super) async fn run(&mut self, output: &mut Output) -> Ending {
        let mut unstarted = (0..self.arguments.placement.ranks).map(Rank);
        let (mut first_failure, mut waited_for_interrupt) = (None, false);
        loop {
            if let Some(Failure { rank, code, how }) = self.reap() {
                let reason = format!("rank {rank} failed with {how}");
                if !self.arguments.keep_going {
                    return Ending::Failure { code, reason };
                }
                // Ctrl-C reaches the ranks before it reaches us, and is no failure of theirs.
                if code == signal_code(Signal::INT.as_raw()) && !waited_for_interrupt {
                    waited_for_interrupt = true;
                    sleep(LOOK).await;
                }
                self.coordinator.rank_has_ended(rank);
                _ = self.reporter.send(reason);
                first_failure.get_or_insert_with(|| {
                    let reason = format!("rank {rank} was the first to fail, with {how}");
                    Ending::Failure { code, reason }
                });
            } else if let Some(rank) = unstarted.next() {
                if let Err(error) = self.start(rank, output) {
                    return self.cannot_start(rank, &error);
                }
                tokio::task::yield_now().await;
            } else if self.have_ended() && (first_failure.is_none() || self.news.is_empty()) {
                return first_failure.unwrap_or(Ending::Success);
            } else {
                tokio::select! {
                    biased;
                    Some((room, news)) = async { Some((output.room().await?, self.news.recv().await?)) } => {
                        room.say(&news);
                    }
                    _ = self.sigchld.recv() => {}
                    () = output.broken() => return Ending::OutputBroken,
                }
            }
        }
    }

    pub(super) fn have_ended(&self) -> bool {
        self.running.is_empty()
    }

    #[allow(clippy::zombie_processes, reason = "`reap` waits for every child, orphans too")]
    fn start(&mut self, rank: Rank, output: &mut Output) -> io::Result<()> {
        let input = if rank == Rank(0) { Stdio::inherit() } else { Stdio::null() };
        match &self.reports {
            Some(reports) => self.command.env(variables::STATS, reports.file(rank)),
            // This launcher may itself be a rank of another job.
            None => self.command.env_remove(variables::STATS),
        };
        let mut child = self.command.env(variables::RANK, rank.to_string()).stdin(input).spawn()?;
        self.running.insert(Pid::from_child(&child), rank);
        self.reports.iter_mut().for_each(|reports| reports.expect(rank));
        let prompts = rank == Rank(0) && io::stdin().is_terminal() && io::stdout().is_terminal();
        let pipes = [
            (Stream::Out, child.stdout.take().map(Into::into)),
            (Stream::Error, child.stderr.take().map(Into::into)),
        ];
        for (stream, pipe) in pipes {
            output.forward(rank, stream, pipe.ok_or(ErrorKind::BrokenPipe)?, prompts)?;
        }
        Ok(())
    }

    fn cannot_start(&self, rank: Rank, error: &io::Error) -> Ending {
        let (program, size) = (self.command.get_program(), self.arguments.size());
        let not_found = error.kind() == ErrorKind::NotFound;
        let advice = if Errno::from_io_error(error) == Some(Errno::MFILE) {
            format!("; {size} ranks need `ulimit -n` to be {}", files_for(size))
        } else if not_found && !program.as_bytes().contains(&b'/') && Path::new(program).is_file() {
            format!("; the one in this directory is {:?}", Path::new(".").join(program))
        } else {
            String::new()
        };
        let reason = format!("cannot start {program:?} as rank {rank}: {error}{advice}");
        Ending::Failure { code: if not_found { 127 } else { 126 }, reason }
    }

    /// Collects the children that have ended, as far as the first rank that failed.
    fn reap(&mut self) -> Option<Failure> {
        let changes = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        while let Ok(Some((pid, status))) = wait(changes) {
            self.stopped.retain(|&stopped| stopped != pid);
            if status.stopped() || status.continued() {
                self.stopped.extend(status.stopped().then_some(pid));
                continue;
            }
            let status = ExitStatus::from_raw(status.as_raw());
            match self.running.remove(&pid) {
                Some(rank) if status.success() => self.coordinator.rank_has_ended(rank),
                Some(rank) => {
                    let mut how = status.to_string();
                    if let Some(other) = self.stopped.iter().find_map(|pid| self.running.get(pid)) {
                        how += &format!(
                            ", while rank {other} was stopped: for a debugger, give --liveness off"
                        );
                    }
                    return Some(Failure { rank, code: exit_code(status), how });
                }
                None => {}
            }
        }
        None
    }

    /// With `--stats`, completes when every rank that still runs has reported.
    pub(super) async fn reported(&self) {
        if let Some(reports) = &self.reports {
            reports.wait_for(self.running.values().copied()).await;
        }
    }

    /// What `--stats` prints.
    pub(super) fn summary(&self) -> Option<String> {
        self.reports.as_ref().map(Reports::summary)
    }

    pub(super) fn kill(&self) {
        descendants::kill(self.running.keys().copied());
    }

    /// Asks the ranks to end, and waits for them for at most `grace`.
    pub(super) async fn terminate(&mut self, grace: Duration) {
        for &pid in self.running.keys() {
            // One that we may not signal is passed over by SIGKILL too.
            let _ = kill_process(pid, Signal::TERM);
        }
        let all_ended = async {
            while !self.running.is_empty() {
                if self.reap().is_none() && !self.running.is_empty() {
                    self.sigchld.recv().await;
                }
            }
        };
        // Those that are late are killed next.
        let _ = timeout(grace, all_ended).await;
    }
}
