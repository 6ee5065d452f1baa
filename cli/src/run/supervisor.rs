//! The process that starts the ranks, watches them, and ends them.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IsTerminal};
use std::net::Ipv4Addr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use convoke::{Rank, variables};
use convoke_core::transport::Config;
use convoke_tcp::{Coordinator, fresh_key};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpgid, getppid, kill_process, wait};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::output::{Output, Stream};
use super::{Arguments, descendants, exit_code, runtime, signal_code};

/// How long ranks have between SIGTERM and SIGKILL: after one has failed, and after an interrupt.
const FAILURE_GRACE: Duration = Duration::from_millis(300);
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// How long processes that the ranks left behind may go on writing, after a job that went well.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);
/// How often to see whether the launcher is still there.
const LOOK: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(crate) struct Supervision {
    /// The launcher's process id.
    launcher: i32,
    #[command(flatten)]
    arguments: Arguments,
}

enum Ending {
    Success,
    Failure { code: u8, reason: String },
    Interrupted,
    OutputBroken,
}

/// Runs the job, and returns the status to exit with.
pub(crate) fn supervise(supervision: &Supervision) -> Result<u8> {
    descendants::adopt_orphans()?;
    // `killall convoke` should leave somebody to clean up.
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(c"rank-supervisor")?;
    let launcher = Pid::from_raw(supervision.launcher).context("no such launcher")?;
    runtime()?.block_on(run(&supervision.arguments, launcher))
}

async fn run(arguments: &Arguments, launcher: Pid) -> Result<u8> {
    let mut interrupt = Interrupt { launcher, sigterm: signal(SignalKind::terminate())? };
    let mut output = Output::start(arguments.tag_output)?;
    let mut ranks = Ranks::new(arguments, getpgid(Some(launcher))?)?;

    let mut ending = tokio::select! {
        biased;
        () = interrupt.wait() => Ending::Interrupted,
        ending = ranks.run(&mut output) => ending,
    };
    // Ctrl-C reaches the ranks before word of it comes from the launcher.
    if matches!(ending, Ending::Failure { code, .. } if code == signal_code(Signal::INT.as_raw()))
        && timeout(LOOK, interrupt.wait()).await.is_ok()
    {
        ending = Ending::Interrupted;
    }
    match ending {
        Ending::Success => _ = timeout(STRAGGLER_GRACE, output.closed()).await,
        Ending::Interrupted => ranks.terminate(INTERRUPT_GRACE).await,
        _ => ranks.terminate(FAILURE_GRACE).await,
    }
    descendants::kill(ranks.running.keys().copied());
    descendants::kill_all_but(&[]);

    let interrupted = matches!(ending, Ending::Interrupted);
    let (code, reason) = match ending {
        Ending::Failure { code, reason } => (code, Some(reason)),
        Ending::Interrupted => (signal_code(Signal::TERM.as_raw()), None),
        Ending::Success | Ending::OutputBroken => (0, None),
    };
    // A slow reader may take as long as it likes, unless the user wants out.
    let impatience = async {
        if !interrupted {
            interrupt.wait().await;
        }
        sleep(STRAGGLER_GRACE).await;
    };
    tokio::select! {
        written = output.finish(reason) => match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(signal_code(Signal::PIPE.as_raw())),
            other => other.map(|()| code).context("cannot write the ranks' output"),
        },
        () = impatience => Ok(signal_code(Signal::TERM.as_raw())),
    }
}

struct Interrupt {
    launcher: Pid,
    sigterm: unix::Signal,
}

impl Interrupt {
    /// Completes when the launcher asks for the end, or is gone.
    async fn wait(&mut self) {
        while getppid() == Some(self.launcher) && timeout(LOOK, self.sigterm.recv()).await.is_err()
        {
        }
    }
}

/// Two pipes and a socket for each rank.
fn files_for(ranks: u32) -> u64 {
    3 * u64::from(ranks) + 256
}

struct Ranks<'a> {
    arguments: &'a Arguments,
    command: Command,
    coordinator: Coordinator,
    running: HashMap<Pid, Rank>,
    stopped: Vec<Pid>,
    sigchld: unix::Signal,
}

impl<'a> Ranks<'a> {
    /// The ranks join the launcher's process `group`, so that rank 0 may read from the terminal.
    fn new(arguments: &'a Arguments, group: Pid) -> Result<Self> {
        let size = arguments.placement.ranks;
        // If that is refused, starting a rank says so.
        let _ = rlimit::increase_nofile_limit(files_for(size));
        let join_timeout = arguments.join_timeout.as_deref().and_then(variables::parse_time_limit);
        let join_timeout =
            join_timeout.map_or(Config::JOIN_TIMEOUT, |limit| limit.unwrap_or(Duration::MAX));
        let key = fresh_key()?;
        let coordinator =
            Coordinator::start((Ipv4Addr::LOCALHOST, 0).into(), key.clone(), size, join_timeout)?;

        let (program, words) = arguments.command.split_first().context("no program")?;
        let mut command = Command::new(program);
        command
            .args(words)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(group.as_raw_pid());
        command
            .env(variables::SIZE, size.to_string())
            .env(variables::KEY, hex::encode(key.reveal()));
        command.env(variables::LAUNCHER, coordinator.address().to_string());
        command.envs(arguments.liveness.iter().map(|limit| (variables::LIVENESS, limit)));
        command.envs(arguments.join_timeout.iter().map(|limit| (variables::JOIN_TIMEOUT, limit)));
        Ok(Self {
            arguments,
            command,
            coordinator,
            running: HashMap::new(),
            stopped: Vec::new(),
            sigchld: signal(SignalKind::child())?,
        })
    }

    /// Starts the ranks, and waits until all have ended or one has failed.
    async fn run(&mut self, output: &mut Output) -> Ending {
        let mut unstarted = (0..self.arguments.placement.ranks).map(Rank);
        loop {
            if let Some(failure) = self.reap() {
                return failure;
            } else if let Some(rank) = unstarted.next() {
                if let Err(error) = self.start(rank, output) {
                    return self.cannot_start(rank, &error);
                }
                tokio::task::yield_now().await;
            } else if self.running.is_empty() {
                return Ending::Success;
            } else {
                tokio::select! {
                    _ = self.sigchld.recv() => {}
                    () = output.broken() => return Ending::OutputBroken,
                }
            }
        }
    }

    #[allow(clippy::zombie_processes, reason = "`reap` waits for every child, orphans too")]
    fn start(&mut self, rank: Rank, output: &mut Output) -> io::Result<()> {
        let input = if rank == Rank(0) { Stdio::inherit() } else { Stdio::null() };
        let mut child = self.command.env(variables::RANK, rank.to_string()).stdin(input).spawn()?;
        self.running.insert(Pid::from_child(&child), rank);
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
        let (program, size) = (self.command.get_program(), self.arguments.placement.ranks);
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
    fn reap(&mut self) -> Option<Ending> {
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
                    let mut reason = format!("rank {rank} failed with {status}");
                    if let Some(other) = self.stopped.iter().find_map(|pid| self.running.get(pid)) {
                        reason += &format!(
                            ", while rank {other} was stopped: for a debugger, give --liveness off"
                        );
                    }
                    return Some(Ending::Failure { code: exit_code(status), reason });
                }
                None => {}
            }
        }
        None
    }

    /// Asks the ranks to end, and waits for them for at most `grace`.
    async fn terminate(&mut self, grace: Duration) {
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
