//! The processes of one run. They are a real job, on this host.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use std::time::{Duration, Instant};

use convoke::variables::{self, address_list, key_text};
use convoke_runtime::check_protocol::{self, Action, Record, Reply};
use convoke_runtime::{Coordinator, Terms, fresh_key};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tempfile::TempDir;

use super::trace::Finding;
use super::{Purpose, Search, folders};

/// How often it looks whether a process that has no connection has ended, and whether the time is up.
const POLL_INTERVAL: Duration = Duration::from_micros(500);
const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// How many of its last lines of standard error are shown for a process that fails.
const LAST_LINES: usize = 5;

struct Process {
    child: RefCell<Option<Child>>,
    listener: UnixListener,
    stream: OnceCell<UnixStream>,
    /// The call of its latest record, and whether it awaits the reply.
    call: RefCell<Option<String>>,
    is_waiting: Cell<bool>,
    errors: PathBuf,
}

pub(super) struct Processes {
    all: Vec<Process>,
    debugged: Option<u32>,
    deadline: Option<Instant>,
    _coordinator: Coordinator,
    _folder: TempDir,
}

fn nested(rank: usize) -> Finding {
    Finding::NoAnswer(format!("rank {rank} communicates from within another call"))
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = self.child.get_mut() {
            // It may have ended already.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Process {
    fn start(
        search: &Search<'_>,
        rank: u32,
        folder: &TempDir,
        job: &[(&str, String)],
    ) -> io::Result<Self> {
        let (arguments, path) =
            (search.arguments, |kind| folder.path().join(format!("{rank}.{kind}")));
        let is_debugged = arguments.debug == Some(rank);
        let debugger =
            shlex::split(&arguments.debugger).into_iter().flatten().filter(|_| is_debugged);
        let mut words = debugger.map(OsString::from).chain(arguments.command.iter().cloned());
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).envs(job.iter().cloned()).env(variables::RANK, rank.to_string());
        command.env(check_protocol::SOCKET, path("socket"));
        let flags = [
            (check_protocol::LINES, search.purpose != Purpose::Search),
            (check_protocol::THOROUGH, search.is_thorough()),
            (check_protocol::DEBUGGED, is_debugged),
            (check_protocol::LEAKS, arguments.allow_leaks),
        ];
        command.envs(flags.into_iter().filter(|flag| flag.1).map(|(name, _)| (name, "1")));
        command.stdin(if is_debugged { Stdio::inherit() } else { Stdio::null() });
        match search.purpose {
            Purpose::Search => command.stdout(Stdio::null()).stderr(Stdio::null()),
            Purpose::Report => command.stdout(Stdio::null()).stderr(File::create(path("errors"))?),
            Purpose::Replay => &mut command,
        };
        let (listener, (stream, call, is_waiting)) =
            (UnixListener::bind(path("socket"))?, Default::default());
        let child = Some(command.spawn()?).into();
        Ok(Self { child, listener, stream, call, is_waiting, errors: path("errors") })
    }

    fn socket(&self) -> BorrowedFd<'_> {
        self.stream.get().map_or(self.listener.as_fd(), AsFd::as_fd)
    }

    fn status(&self) -> io::Result<Option<ExitStatus>> {
        self.child.borrow_mut().as_mut().map_or(Ok(None), Child::try_wait)
    }

    fn last_words(&self) -> String {
        let bytes = fs::read(&self.errors).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().skip(text.lines().count().saturating_sub(LAST_LINES));
        lines.map(|line| format!("\n  | {line}")).collect()
    }
}

impl Processes {
    pub(super) fn start(search: &Search<'_>) -> Result<Self, Finding> {
        let (ranks, key, folder) = (search.arguments.ranks, fresh_key()?, folders::make()?);
        let mut terms = Terms::new(key.clone(), ranks);
        (terms.local, terms.watches_local) = (ranks, true);
        let coordinator = Coordinator::start((Ipv4Addr::LOCALHOST, 0).into(), terms, drop)?;
        let job = [
            (variables::SIZE, ranks.to_string()),
            (variables::KEY, key_text(&key)),
            (variables::LAUNCHER, address_list(&[coordinator.address()])),
            (variables::TRANSPORT, "auto".into()),
            (variables::LIVENESS, "off".into()),
            (variables::JOIN_TIMEOUT, "off".into()),
        ];
        let all = (0..ranks).map(|rank| Process::start(search, rank, &folder, &job));
        let (all, debugged) = (all.collect::<io::Result<_>>()?, search.arguments.debug);
        Ok(Self {
            all,
            debugged,
            deadline: search.deadline,
            _coordinator: coordinator,
            _folder: folder,
        })
    }

    /// It is then not killed with the others.
    pub(super) fn take_debugger(&self) -> Option<Child> {
        self.all[self.debugged? as usize].child.take()
    }

    fn check_time(&self, rank: usize) -> Result<(), Finding> {
        if self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            return Ok(());
        }
        let latest = self.all[rank].call.borrow().as_ref().map(|call| format!(", after {call}"));
        Err(Finding::NoAnswer(format!(
            "the time limit has passed while rank {rank} runs{}",
            latest.unwrap_or_default()
        )))
    }

    pub(super) fn reply(&self, rank: u32, reply: &Reply) {
        let process = &self.all[rank as usize];
        process.is_waiting.set(false);
        // If it has ended, that shows when it is next heard.
        let _ = process.stream.get().map(|stream| check_protocol::write(stream, reply));
    }

    /// Lets a process run up to its next record. It gives none if the process ends well, as it may once it `is_finalised`.
    pub(super) fn hear(&self, rank: u32, is_finalised: bool) -> Result<Option<Record>, Finding> {
        let (rank, own) = (rank as usize, &self.all[rank as usize]);
        loop {
            let has_ended = own.stream.get().is_none() && own.status()?.is_some();
            match self.look(&[rank])? {
                Some(_) if own.stream.get().is_some() => return self.read(rank, is_finalised),
                Some(_) => _ = own.stream.set(own.listener.accept()?.0),
                None if has_ended => return self.judge_end(rank, false).map(|()| None),
                None => {}
            }
        }
    }

    /// Lets these processes make the real call of a collective, and waits until all have returned.
    pub(super) fn perform(&self, ranks: BTreeSet<u32>) -> Result<(), Finding> {
        ranks.iter().for_each(|&rank| self.reply(rank, &Reply::default()));
        let mut running = Vec::from_iter(ranks.iter().map(|&rank| rank as usize));
        while !running.is_empty() {
            let Some(rank) = self.look(&running)? else { continue };
            let Some(Record { action: Action::Returned, .. }) = self.read(rank, false)? else {
                return Err(nested(rank));
            };
            running.retain(|&other| other != rank);
        }
        Ok(())
    }

    /// Gives one of the `running` processes, if it has something to say within a moment.
    ///
    /// One that awaits a reply only has if it fails, and the others may then wait for it for ever.
    fn look(&self, running: &[usize]) -> Result<Option<usize>, Finding> {
        self.check_time(running[0])?;
        let waiting = (0..self.all.len()).filter(|&other| self.all[other].is_waiting.get());
        let ranks: Vec<_> = running.iter().copied().chain(waiting).collect();
        let watch =
            |&rank: &usize| PollFd::from_borrowed_fd(self.all[rank].socket(), PollFlags::IN);
        let mut sockets: Vec<_> = ranks.iter().map(watch).collect();
        rustix::io::retry_on_intr(|| poll(&mut sockets, Some(&LOOK))).map_err(io::Error::from)?;
        match sockets.iter().position(|socket| !socket.revents().is_empty()) {
            Some(at) if at >= running.len() => self.read(ranks[at], false).map(|_| None),
            at => Ok(at.map(|at| ranks[at])),
        }
    }

    fn read(&self, rank: usize, is_finalised: bool) -> Result<Option<Record>, Finding> {
        let process = &self.all[rank];
        match check_protocol::read(process.stream.get().expect("it has connected")) {
            Ok(Record { call, action: Action::Fault(words), .. }) => {
                Err(Finding::Fault(format!("rank {rank}, in {call}:\n  {words}")))
            }
            Ok(Record { call, action: Action::GiveUp(words), .. }) => {
                Err(Finding::NoAnswer(format!("rank {rank}, in {call}: {words}")))
            }
            Ok(_) if process.is_waiting.replace(true) => Err(nested(rank)),
            Ok(record) => {
                process.call.replace(Some(record.call.clone()));
                Ok(Some(record))
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(Finding::NoAnswer(
                "the program's MPI library is of another version of Convoke".into(),
            )),
            Err(_) => self.judge_end(rank, is_finalised).map(|()| None),
        }
    }

    fn judge_end(&self, rank: usize, is_finalised: bool) -> Result<(), Finding> {
        let process = &self.all[rank];
        let status = loop {
            match process.status()? {
                Some(status) => break status,
                None => self.check_time(rank).map(|()| std::thread::sleep(POLL_INTERVAL))?,
            }
        };
        let Some(call) = process.call.take() else {
            return Err(Finding::NoAnswer(format!(
                "rank {rank} ends ({status}) with no call of Convoke's MPI. Is the program linked to that?"
            )));
        };
        let how = match (status.signal(), status.code()) {
            (Some(signal), _) => {
                format!(
                    "is killed by {}",
                    signal_hook::low_level::signal_name(signal).unwrap_or("a signal")
                )
            }
            (_, Some(code @ 1..)) => format!("exits with the status {code}"),
            _ if is_finalised => return Ok(()),
            _ => "ends without MPI_Finalize".into(),
        };
        let when = if process.is_waiting.get() { "in" } else { "after" };
        Err(Finding::Fault(format!("rank {rank} {how}, {when} {call}{}", process.last_words())))
    }
}
